// `pulse watches` and its verbs.
import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import * as Effect from "effect/Effect"
import * as Watches from "../activities/watch/Watches.ts"
import { utc } from "../diagnosis/narrate.ts"
import { statusOf, waitingInWords } from "../diagnosis/watches.ts"
import { engineTime } from "../runtime/contract/time.ts"
import { describeWatches, watchNames } from "../runtime/watches/describe.ts"
import { table } from "./format.ts"
import { printResult, withEngine, withReader } from "./root.ts"

const name = Argument.String("name").pipe(Argument.withDescription("The name of the watch"))

const pause = Command.make("pause", { name }, ({ name }) =>
  withEngine(Effect.andThen(Watches.pause(name), printResult({ name, paused: true }, ["Paused."])))
).pipe(Command.withDescription("Stop its looks; the runs of its files go on"))

const unpause = Command.make("unpause", { name }, ({ name }) =>
  withEngine(Effect.andThen(Watches.unpause(name), printResult({ name, paused: false }, ["Unpaused."])))
).pipe(Command.withDescription("Look now, and go on"))

const remove = Command.make(
  "remove",
  { name },
  Effect.fnUntraced(function* ({ name }) {
    const removed = yield* Watches.remove(name)
    yield* printResult({ name, removed }, [removed ? "Removed." : "It had been removed already."], removed)
  }, withEngine)
).pipe(Command.withDescription("End a watch, until it is created again or a worker that has it starts"))

/** Lists the watches, unless a verb follows. */
export const watches = Command.make(
  "watches",
  {},
  Effect.fnUntraced(function* () {
    const now = yield* engineTime
    const all = yield* describeWatches(yield* watchNames(), now)
    const rows = all.map((each) =>
      "unreadable" in each
        ? [each.name, "-", "unreadable", "-", "-", each.unreadable]
        : [
            each.name,
            each.path,
            statusOf(each, now),
            each.lastLookAt === undefined ? "never" : utc(each.lastLookAt),
            waitingInWords(each).join("; ") || "-",
            each.lastError?.message ?? "-"
          ]
    )
    const head = ["NAME", "FOLDER", "STATUS", "LAST GOOD LOOK", "WAITING", "LAST ERROR"]
    yield* printResult(all, all.length === 0 ? ["No watches."] : table([head, ...rows]))
  }, withReader)
).pipe(Command.withDescription("List the watches"), Command.withSubcommands([pause, unpause, remove]))
