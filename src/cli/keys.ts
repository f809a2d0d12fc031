// `pulse keys` and `pulse keys reencrypt`.
import * as Arr from "effect/Array"
import * as Command from "effect/cli/Command"
import * as Flag from "effect/cli/Flag"
import * as Console from "effect/Console"
import * as Effect from "effect/Effect"
import { counted, oneLine } from "../internal/text.ts"
import { Engine } from "../runtime/contract/service.ts"
import * as Keys from "../runtime/Keys.ts"
import { table } from "./format.ts"
import { toggle } from "./inputs.ts"
import { appFlags, openAppTables } from "./outbox.ts"
import { printResult, withEngine, withReader } from "./root.ts"

const keyFlags = {
  ...appFlags,
  skipOutboxes: Flag.String("skip-outbox").pipe(
    Flag.withDescription("The id of a table of the app that is gone, or that another call covers"),
    Flag.atLeast(0)
  )
}

/** Makes the engine's keys cover the tables that the flags name. */
const includeAppTables = Effect.fnUntraced(function* (flags: Parameters<typeof openAppTables>[0]) {
  for (const { id, values } of yield* openAppTables(flags)) {
    // A wrong table name should fail before the whole store has been read.
    yield* values.read({ after: undefined, skip: "" })
    // An outbox of format 2 has no id yet, and no store knows of it.
    yield* (yield* Engine).keys!.include(values, yield* Effect.orElseSucceed(id, () => undefined))
  }
})

const warnOfOutboxes = (ids: ReadonlyArray<string>): Effect.Effect<void> =>
  Effect.forEach(
    ids.map((id) => oneLine(id)),
    (id) =>
      Console.error(
        `The table ${id} is not covered, so drop no key yet. Name its database with --outbox or --exactly-once, or if it is gone, add --skip-outbox ${id}.`
      ),
    { discard: true }
  )

const usageLines = (usage: ReadonlyArray<Keys.KeyUsage>): Array<string> =>
  usage.length === 0
    ? ["No values."]
    : table([
        ["KEY", "VALUES", "UNBOUND", "WORKERS"],
        ...usage.map(({ key, unbound, values, workers }) => [
          key ?? "(plain)",
          values,
          unbound,
          workers.join(", ") || "-"
        ])
      ])

const count = (flags: Command.Command.Config.Infer<typeof keyFlags>) =>
  Effect.gen(function* () {
    yield* includeAppTables(flags)
    const usage = yield* Keys.usage
    const others = Arr.difference(yield* (yield* Engine).keys!.otherOutboxes, flags.skipOutboxes)
    yield* printResult(usage, usageLines(usage), others.length === 0)
    yield* warnOfOutboxes(others)
  }).pipe(Effect.scoped, withReader)

const parent = Command.make("keys").pipe(Command.withSharedFlags(keyFlags), Command.withHandler(count))

const reencrypt = Command.make(
  "reencrypt",
  {
    rewrite: toggle("rewrite", "Rewrite a store above 128 MiB too, which holds up its writes meanwhile")
  },
  Effect.fnUntraced(
    function* ({ rewrite }) {
      const { skipOutboxes, ...flags } = yield* parent
      yield* includeAppTables(flags)
      const result = yield* Keys.reencrypt({ rewrite, skipOutboxes })
      const { erased, left, moved, otherOutboxes, usage, whyNotErased } = result
      const notes = [
        `Moved ${counted(moved, "value")}.`,
        left > otherOutboxes.length &&
          `Left ${counted(left - otherOutboxes.length, "value")}: a process still writes with another key, or PULSE_KEYS cannot decrypt them. Drop no key yet.`,
        !erased &&
          `The store has not been rewritten, so its free space may keep earlier forms of values. ${whyNotErased}`
      ]
      const lines = [...notes.filter((note) => note !== false), ...usageLines(usage)]
      yield* printResult(result, lines, left === 0 && (erased || !rewrite))
      yield* warnOfOutboxes(otherOutboxes)
    },
    Effect.scoped,
    withEngine
  )
).pipe(Command.withDescription("Move every value to the first key in PULSE_KEYS, beside running workers"))

/** Counts the values of each key, unless a verb follows. */
export const keys = parent.pipe(
  Command.withDescription("Show how many values each encryption key holds"),
  Command.withSubcommands([reencrypt])
)
