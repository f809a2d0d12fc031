// One supervised Effect, with no engine. It hangs on page 3, and its retry carries on from there.
import { Effect, Option } from "effect"
import { Activity, RetryPolicy } from "effect-pulse"

const loadPages = Activity.superviseWith(
  { name: "load-pages", timeouts: { heartbeat: "500 millis" }, retry: RetryPolicy.quick },
  Effect.fnUntraced(function* (attempt: Activity.Attempt<number>) {
    for (let page = Option.getOrElse(attempt.checkpoint, () => 0) + 1; page <= 4; page++) {
      if (page === 3 && attempt.number === 1) return yield* Effect.never
      yield* Effect.log(`Loaded page ${page} on attempt ${attempt.number}`)
      yield* attempt.heartbeat(page)
    }
  })
)

await Effect.runPromise(loadPages)
