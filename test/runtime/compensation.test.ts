import { expect } from "@effect/vitest"
import { Effect } from "effect"
import { RetryPolicy, Runs, Workflow } from "effect-pulse"
import { breakable, Flow, step, withRestarts } from "../support/flows.ts"
import { onEveryStore } from "../support/stores.ts"
import { startWorker } from "../support/world.ts"

const once = { retry: RetryPolicy.none }
const undoable = (name, takes = 0, undo = "undo") =>
  Workflow.withCompensation(step(name, takes), (value) => step(`${undo} ${value}`, 600, once))

onEveryStore((test) => {
  const started = Effect.fnUntraced(function* (body, options) {
    const events = []
    yield* startWorker([Flow.implement(() => body), breakable(events)])
    return { events, ...(yield* Flow.start(undefined, options)) }
  })

  test("undoes steps last first when the body fails, and not on a handover", function* () {
    const events = []
    const body = () => Effect.all([undoable("a", 700), undoable("b", 700), step("bad", 700, once)])
    expect((yield* Effect.flip(withRestarts(Flow, body, [breakable(events)])))._tag).toBe("ActivityError")
    expect(events).toEqual(["a", "b", "bad", "undo b", "undo a"])
    expect((yield* Effect.flip(Runs.resume("run"))).message).toBe(
      'Run "run" cannot be resumed: compensation has undone earlier steps, with activity "Step". Start a new run.'
    )
  })

  test("undoes nothing on success, or outside the block that failed", function* () {
    const block = Effect.ignore(Effect.scoped(Effect.all([undoable("b"), step("bad", 0, once)])))
    const { events, result } = yield* started(Effect.as(Effect.all([undoable("a"), block]), 1))
    expect({ result: yield* result, events }).toEqual({ result: 1, events: ["a", "b", "bad", "undo b"] })
  })

  test("lets a step finish on cancellation, and then undoes it", function* () {
    const { events, id, result } = yield* started(Effect.all([undoable("a", 1000), step("b")]))
    yield* Effect.delay(Runs.cancel(id), 500)
    expect({ reason: (yield* Effect.flip(result)).reason._tag, events }).toEqual({
      reason: "Cancelled",
      events: ["a", "undo a"]
    })
  })

  test("goes on undoing after an undo step fails, and reports both failures", function* () {
    const { events, result } = yield* started(
      Effect.all([undoable("a"), undoable("b", 0, "bad undo"), step("bad", 0, once)])
    )
    const { message, reason } = yield* Effect.flip(result)
    expect({ reason: reason._tag, lastEvents: events.slice(3) }).toEqual({
      reason: "CompensationFailed",
      lastEvents: ["bad undo b", "undo a"]
    })
    expect(message).toMatch(/bad undo b is down.*being undone after this.*bad is down/)
  })

  test("undoes on the run's timeout and on Effect.timeout, and not on terminate", function* () {
    const body = Effect.all([undoable("a"), Effect.timeout(Effect.sleep("1 day"), 2000)])
    const { events, id, result } = yield* started(body)
    yield* Effect.flip(Flow.execute(undefined, { timeout: 500 }))
    yield* Effect.andThen(Runs.terminate(id), Effect.flip(result))
    yield* Effect.flip(Flow.execute())
    expect(events).toEqual(["a", "a", "undo a", "a", "undo a"])
  })
})
