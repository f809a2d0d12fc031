// Limits across workers, and blocks that stay on one.
import { expect, it } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { Activity, Workflow } from "effect-pulse"
import { Flow } from "../support/flows.ts"
import { onEveryStore } from "../support/stores.ts"
import { exactly, now, onJumpingClock, startWorker } from "../support/world.ts"

const all = (items, call) => Effect.forEach(items, (item) => call(item), { concurrency: "unbounded" })
const limited = (limit) =>
  Activity.make("Call", { payload: Schema.String, success: Schema.Int, limit: { ...limit, key: (tenant) => tenant } })
const startTime = (Call, takes) => Call.implement(() => Effect.tap(now, Effect.sleep(takes)))

const Where = Activity.make("Where", { payload: Schema.Int, success: Schema.String, retry: exactly(10) })
const workerNamed = (identity, concurrency = 1) =>
  startWorker([Where.implement((takes) => Effect.as(Effect.sleep(takes), identity))], { identity, concurrency })

onEveryStore((test) => {
  test("holds a key to its concurrency across workers, and lets other keys past", function* () {
    const Call = limited({ concurrency: 2 })
    for (let n = 0; n < 3; n++)
      yield* startWorker([startTime(Call, 1000), Flow.implement(() => all("aaaaab", Call.execute))], { concurrency: 1 })
    expect(yield* Flow.execute()).toEqual([0, 0, 1000, 1000, 2000, 0])
  })

  test("spaces the starts of a key evenly, retries included", function* () {
    const Call = limited({ ratePerSecond: 10 })
    const starts = []
    const handler = Call.implement((_, { number }) =>
      Effect.flatMap(now, (at) => (starts.push(at), number === 1 ? Effect.fail({ status: 503 }) : Effect.succeed(at)))
    )
    for (let n = 0; n < 2; n++)
      yield* startWorker([handler, Flow.implement(() => all("aaa", (key) => Call.execute(key, { retry: exactly(0) })))])
    yield* Flow.execute()
    expect(starts).toEqual([0, 100, 200, 300, 400, 500])
  })

  test("keeps a block on one worker although others are free", function* () {
    yield* Effect.forEach("abc", (name) => workerNamed(name))
    yield* startWorker([Flow.implement(() => Workflow.onOneWorker(all([100, 100, 100], Where.execute)))])
    expect({ workers: new Set(yield* Flow.execute()).size, now: yield* now }).toEqual({ workers: 1, now: 300 })
  })

  for (const [when, stopAt] of [
    ["in a step", 1500],
    ["between steps", 500]
  ]) {
    test(`fails a block whose worker goes ${when}, so that it starts over on another`, function* () {
      const errors = []
      const steps = Effect.all([
        Where.execute(100),
        Effect.delay(
          Effect.orElseSucceed(Where.execute(1000), () => "caught"),
          900
        )
      ])
      const block = Effect.tapError(Workflow.onOneWorker(steps), (error) =>
        Effect.sync(() => errors.push({ error: error._tag, worker: error.worker }))
      )
      const first = yield* workerNamed("a")
      yield* startWorker([Flow.implement(() => Effect.retry(block, { times: 1 }))])
      const run = yield* Flow.start()
      yield* Effect.delay(Effect.andThen(workerNamed("b"), first.stop), stopAt)
      expect({ result: yield* run.result, errors }).toEqual({
        result: ["b", "b"],
        errors: [{ error: "WorkerLostError", worker: "a" }]
      })
    })
  }

  test("fails a step for which its block's worker has no handler", function* () {
    const Absent = Activity.make("Absent")
    yield* workerNamed("a")
    yield* startWorker([Flow.implement(() => Workflow.onOneWorker(Effect.andThen(Where.execute(0), Absent.execute())))])
    expect((yield* Effect.flip(Flow.execute())).code).toBe("MISSING_HANDLER")
  })
})

it.effect("applies a limit within the process under layerLocal", () => {
  const Call = limited({ concurrency: 2, ratePerSecond: 10 })
  const calls = Effect.provide(all("aaab", Call.execute), Activity.layerLocal([startTime(Call, 1000)]))
  return Effect.map(onJumpingClock(calls), (starts) => expect(starts).toEqual([0, 100, 1000, 0]))
})
