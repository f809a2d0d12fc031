// `pulse hooks` and `pulse hooks remove`.
import * as Command from "effect/cli/Command"
import * as Effect from "effect/Effect"
import { utc } from "../diagnosis/narrate.ts"
import { counted, oneLine } from "../internal/text.ts"
import * as Runs from "../runtime/Runs.ts"
import { table } from "./format.ts"
import { name } from "./inputs.ts"
import { printResult, withEngine, withReader } from "./root.ts"

const remove = Command.make(
  "remove",
  { name: name("hook") },
  Effect.fnUntraced(function* ({ name }) {
    const hook = (yield* Runs.hooks).find((each) => each.name === name)
    const whyNot = hook
      ? "A worker still has it. Take it out of the handlers first."
      : `No onEnd has the name "${name}".`
    if (hook === undefined || hook.served) return yield* printResult({ name, removed: false }, [oneLine(whyNot)], false)
    const dropped = yield* Runs.removeHook(name)
    yield* printResult({ name, removed: true, dropped }, [`Removed, with ${counted(dropped, "waiting ending")}.`])
  }, withEngine)
).pipe(Command.withDescription("Remove one that no worker has any more, with the endings that wait for it"))

/** Lists the `onEnd` handlers, unless a verb follows. */
export const hooks = Command.make(
  "hooks",
  {},
  Effect.fnUntraced(function* () {
    const all = yield* Runs.hooks
    const rows = all.map(({ name, oldestAt, retired, served, waiting }) => [
      name,
      served ? "served" : retired ? "retired" : "no worker",
      waiting,
      oldestAt === undefined ? "-" : utc(oldestAt)
    ])
    yield* printResult(
      all,
      all.length === 0 ? ["No onEnd is stored."] : table([["NAME", "STATE", "WAITING", "OLDEST"], ...rows])
    )
  }, withReader)
).pipe(
  Command.withDescription("List the onEnd handlers, with the endings that wait for each"),
  Command.withSubcommands([remove])
)
