// A batch of jobs, most of them brief, so that a worker may die with an attempt of which it has stored nothing.
import { Effect, Fiber, Schema } from "effect"
import { Activity, Runs } from "../../src/index.ts"
import { retried } from "./processes.ts"

/** It gives the number of its execution, counted over all jobs. */
const Brief = Activity.make("Brief", { success: Schema.Int, retry: { maxAttempts: 2, delay: 200 } })

export const jobs = (world) => {
  const { referee, roll } = world
  const executions = []
  const handler = Brief.implement((_, { idempotencyKey, run }) => {
    const number = executions.push({ key: idempotencyKey, id: run.id }) - 1
    return Effect.delay(roll(6) === 0 ? Effect.fail({ status: 503 }) : Effect.succeed(number), roll(700))
  })

  /** An operator may purge a job at any time, and nothing can be said of it then. */
  const follow = Effect.fnUntraced(
    function* (id) {
      const number = yield* retried(Brief.result(id))
      const history = yield* retried(Runs.history(id))
      if (history[0]._tag !== "RunStarted") return { "a history lacks its start": false }
      const { key } = executions[number]
      return {
        "a job got the result of another": executions[number].id === id,
        "a job ran again after its success": executions.findLastIndex((other) => other.key === key) === number,
        "a job's history lacks an attempt":
          executions.filter((other) => other.key === key).length <= history.filter(({ attempt }) => attempt).length
      }
    },
    Effect.catch((error) =>
      Effect.succeed({
        "a job ended wrongly":
          error._tag === "ActivityError" || (error.reason._tag === "NotFound" && referee.seen.Purged > 0)
      })
    )
  )

  const start = Effect.gen(function* () {
    const isFair = roll(2) === 0
    const starts = Array.from({ length: 6 }, (_, n) => ({
      id: `brief-${n}`,
      ...(isFair && { fairness: `tenant ${n % 2}` })
    }))
    const followed = yield* world.client.fork(
      Effect.andThen(
        Effect.delay(retried(Brief.startMany(starts)), roll(10_000)),
        Effect.forEach(starts, ({ id }) => Effect.map(follow(id), (facts) => referee.onFacts(facts, id)), {
          concurrency: "unbounded"
        })
      )
    )
    const stuck = Effect.sync(() => referee.onFacts({ "a job did not end": false }, "the batch"))
    return Effect.timeoutOrElse(Fiber.join(followed), { duration: "3 minutes", orElse: () => stuck })
  })
  return { handlers: () => [handler], start }
}
