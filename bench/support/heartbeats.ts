import { Effect } from "effect"
import { Activity, RetryPolicy } from "../../dist/index.js"
import { seconds } from "./measure.ts"
import { watchMemory } from "./memory.ts"

const options = { name: "beat", timeouts: { heartbeat: "30 seconds" }, retry: RetryPolicy.none }
const beating = Activity.superviseWith(
  options,
  Effect.fnUntraced(function* (attempt) {
    for (let beat = 0; beat < 45; beat++) {
      yield* Effect.sleep(1000)
      yield* attempt.heartbeat(beat)
    }
  })
)

const peak = watchMemory()
let timeouts = 0
const counted = Effect.catch(beating, () => Effect.sync(() => timeouts++))
const took = await seconds(() =>
  Effect.runPromise(Effect.forEach(Array(100_000), () => counted, { concurrency: "unbounded", discard: true }))
)
process.send({ timeouts, seconds: took, megabytes: peak() }, () => process.disconnect())
