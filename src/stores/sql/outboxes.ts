import * as Effect from "effect/Effect"
import type { OutboxReport } from "../../runtime/contract/outboxes.ts"
import type { Store } from "../../runtime/engine/store/Store.ts"
import { recordLife } from "../../runtime/engine/store/writes.ts"
import type { Dialect } from "./Dialect.ts"

/** The reports of outboxes. Saving a report deletes every report that has not been renewed for `recordLife`. */
export const outboxMethods = (dialect: Dialect): Pick<Store, "saveOutbox" | "outboxes"> => {
  const { sql, table } = dialect
  return {
    saveOutbox: ({ at, held, name, refused, unreadable }) =>
      Effect.andThen(
        dialect.write(sql`INSERT INTO ${table("outboxes")} (name, counted_at, refused, unreadable, held)
          VALUES (${name}, ${at}, ${refused}, ${unreadable}, ${held}) ON CONFLICT (name) DO UPDATE
          SET counted_at = excluded.counted_at, refused = excluded.refused, unreadable = excluded.unreadable, held = excluded.held`),
        Effect.asVoid(dialect.write(sql`DELETE FROM ${table("outboxes")} WHERE counted_at < ${at - recordLife}`))
      ),
    outboxes: () =>
      Effect.map(
        dialect.read({
          rows: sql<OutboxReport>`SELECT name, counted_at AS at, refused, unreadable, held FROM ${table("outboxes")}`
        }),
        ({ rows }) => rows
      )
  }
}
