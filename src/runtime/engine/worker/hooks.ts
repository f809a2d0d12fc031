// Starts the runs of a worker's hooks, for the endings that the store keeps for them.
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { monotonicMillis } from "../../../internal/duration.ts"
import { counted, messageOf, oneLine } from "../../../internal/text.ts"
import { withError } from "../../contract/hooks.ts"
import { type Ended, type ServedHook, servedOn } from "../../model/hook.ts"
import { readToShow } from "../../model/messages.ts"
import type { WorkflowError } from "../../model/WorkflowError.ts"
import { persistently } from "../client/calls.ts"
import { checkHooks } from "../client/hooks.ts"
import type { Services } from "../client/services.ts"
import { create, toCreateRun } from "../client/starting.ts"
import { StoreTime } from "../client/StoreTime.ts"
import type { EndingRow } from "../store/hooks.ts"
import { saveHooks } from "./hookFilters.ts"
import { Self } from "./Self.ts"
import { Wakeups } from "./Wakeups.ts"

/**
 * When a worker first checks for hooks that no worker has, and how often after that. The delay lets a deploy finish.
 */
const [firstCheck, checkInterval] = [10 * 60_000, 60 * 60_000]

/** The wait before endings that could not start their runs are tried again. */
const retryAfter = "10 seconds"

/** If an ending's error cannot be read, the hook's run still starts, with the reason in place of the error. */
const toEnded = ({ ended, outcome }: EndingRow): Ended => {
  if (ended.status === "succeeded") return ended
  if (outcome === null) return { ...ended, error: `Run ${JSON.stringify(ended.id)} has been purged, with its error.` }
  const error = Result.try(() => withError(ended.id, readToShow.outcome(outcome)))
  return {
    ...ended,
    ...Result.getOrElse(error, (cause) => ({ error: `Its outcome cannot be read: ${messageOf(cause)}` }))
  }
}

/** Starts a hook's run for one ending. Several workers may try at once, and the store accepts only the first. */
const startRun = Effect.fnUntraced(function* (
  hook: ServedHook,
  ending: EndingRow
): Effect.fn.Return<void, WorkflowError, Services> {
  const [{ number, run }, time] = [ending, yield* StoreTime]
  const request = yield* hook.startFor(toEnded(ending), `${run}-${number}`, hook.taskList)
  const write = toCreateRun(request, { key: time.nextKey() }, null, time.now())
  yield* create({ ...write, answers: { run, hook: hook.name, number } })
})

/**
 * Starts a run for each ending that waits for a hook. Returns whether all started. A failed start holds up no other.
 */
const startRuns = Effect.fnUntraced(function* (hook: ServedHook): Effect.fn.Return<boolean, never, Services> {
  let [left, problem] = [0, ""]
  const each = (ending: EndingRow): Effect.Effect<void, never, Services> =>
    Effect.catchCause(startRun(hook, ending), (cause) =>
      Effect.sync(() => {
        if (left++ === 0) problem = `For run "${oneLine(ending.ended.id)}": ${messageOf(Cause.squash(cause))}`
      })
    )
  let page: ReadonlyArray<EndingRow> = []
  while ((page = yield* persistently((store) => store.endings(hook.name, page.at(-1)))).length > 0)
    yield* Effect.forEach(page, each, { concurrency: "unbounded", discard: true })
  if (left > 0)
    yield* Effect.logError(`onEnd "${hook.name}" cannot start ${counted(left, "run")}, and will try again. ${problem}`)
  return left === 0
})

/** Stores the worker's hooks, and serves them until the Scope closes. */
export const serveHooks = Effect.gen(function* () {
  const [{ registry, settings }, { clock }, { endings: wakeup }] = [
    yield* Self.Service,
    yield* StoreTime,
    yield* Wakeups
  ]
  const hooks = servedOn(settings.taskList, registry.hooks)
  const saveAgain = yield* saveHooks(hooks)
  let checkAt = monotonicMillis(clock) + firstCheck
  const pass = Effect.gen(function* () {
    yield* wakeup.wait
    yield* saveAgain
    if ((yield* Effect.forEach(hooks, startRuns)).includes(false)) {
      yield* Effect.sleep(retryAfter)
      wakeup.now()
    }
    if (monotonicMillis(clock) < checkAt) return
    checkAt = monotonicMillis(clock) + checkInterval
    yield* Effect.ignore(checkHooks)
  })
  yield* Effect.forkScoped(Effect.forever(pass))
})
