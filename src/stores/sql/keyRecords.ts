// What a database records for key rotation: which key each id stands for, and which outboxes also hold encrypted
// values.
import * as Effect from "effect/Effect"
import type { Statement } from "effect/sql/Statement"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import type { Dialect } from "./Dialect.ts"

/** The record of an encryption key that a process has been given. */
export interface KeyRecord {
  readonly id: string
  /** `null` for an id of format 2, until a key has decrypted one of its values. */
  readonly fingerprint: string | null
  /** Rises with each key that is used for writing for the first time. It is `null` until then. */
  readonly generation: number | null
}

/** The records of a database. */
export interface KeyRecords {
  readonly keys: Effect.Effect<ReadonlyArray<KeyRecord>, StoreError>
  /** Ties an id to a fingerprint, unless the id already has a fingerprint. */
  readonly addKey: (id: string, fingerprint: string) => Effect.Effect<unknown, StoreError>
  /** Gives the next generation to each of these keys that has no generation yet. */
  readonly promote: (ids: ReadonlyArray<string>) => Effect.Effect<unknown, StoreError>
  /** The ids of the outboxes that processes with keys have opened. */
  readonly outboxes: Effect.Effect<ReadonlyArray<string>, StoreError>
  readonly addOutbox: (id: string) => Effect.Effect<unknown, StoreError>
}

const outboxFlag = "outbox "

/** Reads and writes the records. */
export const keyRecordsIn = ({ read, sql, table, write }: Dialect): KeyRecords => {
  const [keys, flags] = [table("encryption_keys"), table("flags")]
  const select = <Row extends object>(statement: Statement<Row>): Effect.Effect<ReadonlyArray<Row>, StoreError> =>
    Effect.suspend(() => Effect.map(read({ rows: statement }), ({ rows }) => rows))
  return {
    keys: select(sql<KeyRecord>`SELECT id, fingerprint, generation FROM ${keys}`),
    addKey: (id, fingerprint) =>
      write(sql`INSERT INTO ${keys} AS stored (id, fingerprint) VALUES (${id}, ${fingerprint})
        ON CONFLICT (id) DO UPDATE SET fingerprint = coalesce(stored.fingerprint, excluded.fingerprint)`),
    promote: (ids) =>
      write(sql`UPDATE ${keys} SET generation = (SELECT coalesce(max(generation), 0) + 1 FROM ${keys})
        WHERE id IN ${sql.in(ids)} AND generation IS NULL`),
    outboxes: Effect.map(select(sql<{ name: string }>`SELECT name FROM ${flags} ORDER BY name`), (rows) =>
      rows.flatMap(({ name }) => (name.startsWith(outboxFlag) ? name.slice(outboxFlag.length) : []))
    ),
    addOutbox: (id) => write(sql`INSERT INTO ${flags} (name) VALUES (${outboxFlag + id}) ON CONFLICT DO NOTHING`)
  }
}
