import { ExponentialBackoff, handleAll, retry, timeout, TimeoutStrategy, wrap } from "cockatiel"
import { Effect, Schedule } from "effect"
import { Activity } from "../dist/index.js"
import { child, interleaved, report, seconds, verdict } from "./support/measure.ts"

const calls = 20_000
const work = async () => 1
const body = Effect.promise(work)
const backoff = Schedule.jittered(Schedule.exponential("3 seconds"))
const cockatiel = wrap(
  retry(handleAll, { maxAttempts: 3, backoff: new ExponentialBackoff() }),
  timeout(30_000, TimeoutStrategy.Aggressive)
)

const perCall = (run) => async () => ((await seconds(run)) / calls) * 1e6
const inEffect = (call) => perCall(() => Effect.runPromise(Effect.forEach(Array(calls), call, { discard: true })))

export const parts = {
  async call() {
    const costs = await interleaved(
      {
        "Activity.supervise": inEffect(() =>
          Activity.supervise(body, { name: "work", timeouts: { startToClose: "30 seconds" } })
        ),
        "Effect.timeout + retry + withSpan": inEffect(() =>
          body.pipe(
            Effect.timeout("30 seconds"),
            Effect.retry({ schedule: backoff, times: 3 }),
            Effect.withSpan("work")
          )
        ),
        "cockatiel retry + timeout": perCall(async () => {
          for (let i = 0; i < calls; i++) await cockatiel.execute(work)
        })
      },
      15
    )
    report("One call that succeeds", "µs", costs)
    verdict("supervise over hand-written", costs["Activity.supervise"] / costs["Effect.timeout + retry + withSpan"], {
      atMost: 1
    })
  },

  async heartbeats() {
    const { message } = await child(new URL("support/heartbeats.ts", import.meta.url), [], ["--max-old-space-size=800"])
    console.log(`100,000 activities that beat once a second for 45 s under a 30 s heartbeat timeout, in an 800 MB heap`)
    console.log(
      `  took ${message.seconds.toFixed(0)} s, and at most ${message.megabytes.toFixed(0)} MB of resident memory`
    )
    verdict("false timeouts", message.timeouts, { atMost: 0 })
  }
}
