// The cases of the behaviour suite in which attempts wait for a limit.
import { Effect } from "effect"
import { Runs } from "effect-pulse"
import { tags } from "../support/world.ts"
import { Act, Call } from "./workflows.ts"

export const limits = (test, taskList) => {
  test("lets a limit's waiters time out, be cancelled, or go by priority once a run is terminated", function* (tools) {
    const { did, expect, tag, until } = tools
    const limit = { concurrency: 1, key: tag }
    const start = (does, options) => Call.start({ tag, does, options: { limit, ...options } }, { taskList })

    yield* start(["503"], { retry: { maxAttempts: 1, delay: 60_000, maxDelay: 60_000 } })
    yield* until(() => did().length === 1)
    const holder = yield* start(["hang"])
    yield* until(() => did().length === 2)
    const waiters = [yield* start(["second"]), yield* start(["first"], { priority: 1 })]
    const cancelled = yield* start(["cancelled"])
    yield* (yield* start(["other key"], { limit: { ...limit, key: `${tag} too` } })).result
    const late = yield* start(["late"], { priority: 5, timeouts: { scheduleToStart: 1500 }, retry: { maxAttempts: 0 } })
    expect((yield* Effect.flip(late.result)).code).toBe("SCHEDULE_TO_START_TIMEOUT")
    yield* Runs.cancel(cancelled.id)
    expect((yield* Effect.flip(cancelled.result)).reason._tag).toBe("Cancelled")
    expect((yield* Runs.describe(waiters[0].id)).activities).toMatchObject([{ state: "queued", attempt: 1 }])

    yield* Runs.terminate(holder.id)
    yield* Effect.all(waiters.map(({ result }) => result))
    expect(did()).toEqual(["503", "hang", "other key", "interrupted", "first", "second"])
    const histories = yield* Effect.forEach([waiters[0], late, cancelled], ({ id }) => Runs.history(id))
    expect(histories.map((events) => tags(events).filter((name) => name.startsWith("A")))).toEqual([
      ["ActivityScheduled", "ActivitySucceeded"],
      ["ActivityScheduled", "ActivityFailed"],
      ["ActivityScheduled", "ActivityCancelRequested", "ActivityCancelled"]
    ])
  })

  test("spaces the starts under a rate, retries included", function* ({ attempts, expect, tag }) {
    const limit = { ratePerSecond: 5, key: tag }
    const jobs = yield* Effect.replicateEffect(Act.start({ tag, does: ["503", "done"] }, { taskList, limit }), 3)
    yield* Effect.all(jobs.map(({ result }) => result))
    const starts = attempts().map(({ at }) => at)
    expect({ starts: starts.length, isSpaced: starts[5] - starts[0] > 4 * 200 }).toEqual({ starts: 6, isSpaced: true })
  })
}
