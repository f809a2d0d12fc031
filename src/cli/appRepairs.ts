// `pulse outbox` and `pulse exactly-once`, which repair our tables in the app's own database and need no engine.
import * as Command from "effect/cli/Command"
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import * as Struct from "effect/Struct"
import { oneLine } from "../internal/text.ts"
import { causeOf, type Sql } from "../outbox/appTables.ts"
import { openCalls } from "../outbox/once/calls.ts"
import { openTable } from "../outbox/table.ts"
import { StoreError } from "../runtime/model/WorkflowError.ts"
import { table } from "./format.ts"
import { name } from "./inputs.ts"
import { appFlags, openAppTables } from "./outbox.ts"
import { printResult, UsageError } from "./root.ts"

/** Uses the table that the flags name. A missing table is not created, so a wrong name fails. */
const withTable = Effect.fnUntraced(function* <A>(
  flag: string,
  flags: Parameters<typeof openAppTables>[0],
  use: (sql: SqlClient, name: string) => Sql<A>
) {
  const [found] = yield* openAppTables(flags)
  if (found === undefined) return yield* new UsageError({ message: `Name the app's database with ${flag}.` })
  return yield* Effect.mapError(
    Effect.andThen(found.id, use(found.sql, found.name)),
    (error) => new StoreError({ message: `${found.title} cannot be used. ${causeOf(error)}` })
  )
}, Effect.scoped)

const outboxFlags = Struct.pick(appFlags, ["outbox", "outboxTable"])

const listRefused = Effect.fnUntraced(function* (flags: Command.Command.Config.Infer<typeof outboxFlags>) {
  const rows = yield* withTable("--outbox", flags, (sql, own) =>
    Effect.flatMap(openTable(sql, own), ({ refused }) => refused)
  )
  const cells = rows.map(({ id, reason, run }) => [id, run, oneLine(reason, 1000)])
  yield* printResult(rows, rows.length === 0 ? ["No row is refused."] : table([["ROW", "RUN", "REASON"], ...cells]))
})

const parent = Command.make("outbox").pipe(Command.withSharedFlags(outboxFlags), Command.withHandler(listRefused))

const settle = (verb: "retry" | "discard", description: string) =>
  Command.make(
    verb,
    { id: name("row") },
    Effect.fnUntraced(function* ({ id }) {
      const accepted = yield* withTable("--outbox", yield* parent, (sql, own) =>
        Effect.flatMap(openTable(sql, own), (rows) => rows[verb](id))
      )
      const words = accepted ? `A process with Outbox.layer will ${verb} it.` : "No refused row has that id."
      yield* printResult({ id, accepted }, [words], accepted)
    })
  ).pipe(Command.withDescription(description))

const outbox = parent.pipe(
  Command.withDescription("List the refused rows of an outbox, with their reasons"),
  Command.withSubcommands([
    settle("retry", "Hand a refused row to the engine again"),
    settle("discard", "Drop a refused row, so that the rows behind it go on")
  ])
)

const allow = Command.make(
  "allow",
  { id: name("call"), ...Struct.pick(appFlags, ["exactlyOnce", "exactlyOnceTable"]) },
  Effect.fnUntraced(function* ({ id, ...flags }) {
    // A run's id, given here by mistake, would be stored too and would allow nothing.
    if (!/^[\da-f]{32}$/.test(id))
      return yield* new UsageError({ message: "Give the id in the REPEAT_TOO_LATE error, which has 32 characters." })
    const accepted = yield* withTable("--exactly-once", flags, (sql, own) =>
      Effect.flatMap(openCalls(sql, own, { retention: Infinity, idleTimeout: Infinity }), (calls) => calls.allow(id))
    )
    const words = accepted ? "Allowed. Now resume its run." : "It has committed or been allowed already."
    yield* printResult({ id, accepted }, [words], accepted)
  })
).pipe(Command.withDescription("Confirm that a call which has failed with REPEAT_TOO_LATE has never committed"))

const exactlyOnce = Command.make("exactly-once").pipe(
  Command.withDescription("Repair a call of ExactlyOnce"),
  Command.withSubcommands([allow])
)

/** The commands on the app's own database. */
export const appRepairs = [outbox, exactlyOnce] as const
