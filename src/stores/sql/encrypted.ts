// A store records that it is encrypted. A process that does not encrypt checks that flag whenever it writes a value or
// claims work. So even a process that was running before encryption was enabled is refused.
import * as Effect from "effect/Effect"
import { memoize } from "effect/Function"
import type { Fragment } from "effect/sql/Statement"
import { holdsSecrets } from "../../encryption/cipher.ts"
import type { Write } from "../../runtime/engine/store/writes.ts"
import { StoreError } from "../../runtime/model/WorkflowError.ts"
import type { Dialect } from "./Dialect.ts"
import { type Bound, prepare } from "./prepared.ts"

const flag = ({ sql, table }: Dialect): Fragment => sql`FROM ${table("flags")} WHERE name = 'encrypted'`

/** A statement that gives a row if the store is encrypted. */
export const selectEncrypted: (dialect: Dialect) => Bound<object> = memoize((dialect: Dialect) =>
  prepare<void>(dialect, dialect.sql`SELECT name ${flag(dialect)}`)()
)

/** Whether the store is encrypted now. */
export const isEncrypted = (dialect: Dialect): Effect.Effect<boolean, StoreError> =>
  Effect.map(dialect.read({ rows: selectEncrypted(dialect) }), ({ rows }) => rows.length > 0)

/** Records whether the store is encrypted. */
export const setEncrypted = (dialect: Dialect, isOn: boolean): Effect.Effect<unknown, StoreError> => {
  const { sql, table, write } = dialect
  return write(
    isOn
      ? sql`INSERT INTO ${table("flags")} (name) VALUES ('encrypted') ON CONFLICT DO NOTHING`
      : sql`DELETE ${flag(dialect)}`
  )
}

/** The SQL condition that the store is encrypted while this process does not encrypt. */
export const lacksKey = (dialect: Dialect): Fragment =>
  dialect.encrypts ? dialect.sql`false` : dialect.sql`EXISTS (SELECT 1 ${flag(dialect)})`

/**
 * Whether an encrypted store accepts this write only from a process that encrypts. Stopping and purging runs need no
 * key.
 */
export const needsKey = (write: Write): boolean => {
  switch (write._tag) {
    case "Post":
      return write.kind !== "operator" || holdsSecrets(write.message)
    case "EndRun":
      return holdsSecrets(write.ending.outcome) || write.successor !== undefined
    // A worker that cannot store its results must lose its lease, so that other workers take over its work.
    case "SaveWorker":
      return write.lease !== 0
    case "CreateRun":
    case "AdvanceRun":
    case "ReopenRun":
    case "EndTask":
    case "Beat":
    case "AppendToFeed":
      return true
    case "EndTrial":
    case "DismissRun":
    case "DeferTask":
    case "BeginPause":
    case "EndPause":
    case "PurgeRun":
    case "WakeParked":
    case "SettleReceipt":
    case "Follow":
      return false
  }
}

/** The refusal of a process that does not encrypt. */
export const keyRequired = ({ name }: Dialect): StoreError =>
  new StoreError({
    message:
      `${name} is encrypted, and this process does not encrypt. Give it the key in encryption.keys, or in PULSE_KEYS for pulse. ` +
      "Without the key it can read, purge, and cancel or terminate with no note.",
    permanent: true
  })
