// An operator pauses and unpauses one activity, while its jobs and steps keep coming.
import { Effect, Fiber } from "effect"
import { Activity, TaskList, Workflow } from "../../src/index.ts"
import { retried, startProcess } from "./processes.ts"

const Held = Activity.make("Held", { retry: { maxAttempts: 5, delay: 200, maxDelay: 500 } })
const Holding = Workflow.make("Holding")

export const pauses = (world) => {
  const { referee, roll } = world
  let isPaused = false
  const handlers = [
    Held.implement((_, { run }) => {
      referee.onFacts({ "an attempt started after its pause had returned": !isPaused }, run.id)
      return Effect.sleep(roll(700))
    }),
    Holding.implement(() => Effect.replicateEffect(Held.execute(), 3, { discard: true }))
  ]

  const operate = Effect.gen(function* () {
    yield* Effect.sleep(roll(3000))
    yield* retried(TaskList.pause("default", { activity: "Held" }))
    isPaused = true
    referee.count("Paused")
    yield* Effect.sleep(roll(6000))
    isPaused = false
    yield* retried(TaskList.unpause("default", { activity: "Held" }))
  })

  const runOne = Effect.fnUntraced(function* (n) {
    const [id, definition] = [`held-${n}`, n % 2 === 0 ? Held : Holding]
    yield* Effect.sleep(roll(15_000))
    yield* retried(definition.start(undefined, { id, ...(n === 0 && { limit: { concurrency: 1 } }) }))
    yield* Effect.ignore(retried(definition.result(id)))
  })

  const start = Effect.gen(function* () {
    const operator = yield* (yield* startProcess(world)).fork(Effect.replicateEffect(operate, 2))
    const runs = yield* world.client.fork(Effect.forEach([0, 1, 2, 3], runOne, { concurrency: "unbounded" }))
    const stuck = Effect.sync(() => referee.onFacts({ "paused work did not end": false }, "Held"))
    return Effect.timeoutOrElse(Fiber.joinAll([operator, runs]), { duration: "3 minutes", orElse: () => stuck })
  })
  return { handlers: () => handlers, start }
}
