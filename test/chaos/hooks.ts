// Each child that succeeds sets off a hook, and so does each job that an operator cancels.
import { Effect, Schedule } from "effect"
import { Runs } from "effect-pulse"
import { Noted, Unwanted } from "./app.ts"

/** `retried` repeats a call that could not reach the store. */
export const makeHookCheck = (retried) => {
  const until = (read, isDone) => Effect.repeat(retried(read), { until: isDone, schedule: Schedule.spaced(200) })
  const all = Effect.fnUntraced(function* (filter) {
    const runs = []
    for (let page; (page = yield* retried(Runs.list({ ...filter, after: runs.at(-1)?.key }))).length > 0;)
      runs.push(...page)
    return runs
  })
  return {
    whenStored: until(Runs.hooks, ({ length }) => length === 2),
    cancelSome: (count) =>
      Effect.andThen(
        retried(Unwanted.startMany(Array.from({ length: count }, (_, n) => ({ id: `unwanted-${n}` })))),
        until(Runs.cancelAll({ workflow: Unwanted.name }), ({ refused }) => refused.length === 0)
      ),
    /** How many endings there were, and how many of them did not start exactly one run. */
    count: Effect.gen(function* () {
      yield* Effect.timeoutOption(
        until(Runs.hooks, (hooks) => hooks.every(({ waiting }) => waiting === 0)),
        "1 minute"
      )
      const ended = [
        ...(yield* all({ workflow: "Last", status: "succeeded" })),
        ...(yield* all({ status: "cancelled" }))
      ]
      const started = yield* Effect.forEach(yield* all({ workflow: Noted.name }), ({ id }) =>
        retried(Runs.describe(id))
      )
      const byEnding = Map.groupBy(started, ({ payload }) => payload.id)
      const wrong = ended.filter(({ id }) => byEnding.get(id)?.length !== 1).length
      return { endings: ended.length, endingsWithoutOneRun: wrong + Math.max(0, byEnding.size - ended.length) }
    })
  }
}
