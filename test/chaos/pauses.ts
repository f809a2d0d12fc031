// An operator pauses the one activity for a second, again and again.
import { Clock, Effect } from "effect"
import { TaskList } from "effect-pulse"

/** `retried` repeats a call that could not reach the store. */
export const makePauses = (activity, retried) => {
  const pauses = []
  const pauseOnce = Effect.gen(function* () {
    yield* retried(TaskList.pause("default", { activity }))
    const from = yield* Clock.currentTimeMillis
    yield* Effect.sleep("1 second")
    pauses.push({ from, until: yield* Clock.currentTimeMillis })
    yield* retried(TaskList.unpause("default", { activity }))
  })
  return {
    pauses,
    keepPausing: Effect.forever(Effect.delay(pauseOnce, "8 seconds")),
    countStartedInPause: (entries) =>
      entries.filter((entry) => pauses.some(({ from, until }) => from < entry.from && entry.from < until)).length
  }
}
