// A child that has failed while its parent went on is resumed on its own.
import { Effect, Schema } from "effect"
import { Runs, Signal, Workflow } from "effect-pulse"
import { expect } from "vitest"
import { breakable, Flow, Step, step } from "../support/flows.ts"
import { onEveryStore } from "../support/stores.ts"
import { startWorker } from "../support/world.ts"

const once = { retry: { maxAttempts: 0 } }
const Child = Workflow.make("Child", { success: Schema.String })
const Close = Signal.make("Close")
const startChild = Effect.asVoid(Child.start(undefined, { id: "child" }))
const refusal = (options) => Effect.map(Effect.flip(Runs.resume("child", options)), ({ message }) => message)

/** Runs a parent until its child has failed, and then mends the cause. */
const afterFailure = Effect.fnUntraced(function* (body) {
  const [events, broken] = [[], { now: true }]
  const child = Child.implement(() => Effect.andThen(step("charge"), step("bad ship", 1000, once)))
  yield* startWorker([Flow.implement(() => Effect.as(body, "done")), child, breakable(events, broken)])
  const run = yield* Flow.start(undefined, { id: "parent" })
  yield* Effect.sleep(5000)
  broken.now = false
  return { events, run }
})

onEveryStore((test) => {
  test("resumes the child of a parent that has succeeded, once an operator confirms", function* () {
    const { events, run } = yield* afterFailure(startChild)
    expect(yield* refusal()).toMatch(
      /its parent "parent", whose status is succeeded, has gone on without it.*set withoutParent/
    )
    yield* Runs.resume("child", { withoutParent: true })
    expect({ child: yield* Child.result("child"), parent: yield* run.result, events }).toEqual({
      child: "bad ship",
      parent: "done",
      events: ["charge", "bad ship", "bad ship"]
    })
  })

  test("resumes a job that its parent never awaited", function* () {
    yield* afterFailure(Step.start({ name: "bad mail", takes: 0 }, { id: "child", ...once }))
    yield* Runs.resume("child", { withoutParent: true })
    expect(yield* Step.result("child")).toBe("bad mail")
  })

  test("lets the resumed child finish although its parent ends meanwhile", function* () {
    const { run } = yield* afterFailure(Effect.andThen(startChild, Close.receive))
    yield* Runs.resume("child", { withoutParent: true })
    yield* Effect.delay(Close.send("parent"), 100)
    expect({ parent: yield* run.result, child: yield* Child.result("child") }).toEqual({
      parent: "done",
      child: "bad ship"
    })
  })

  test("leaves a parent that has used a fallback as it is", function* () {
    const withFallback = Effect.catch(Child.execute(undefined, { id: "child" }), () => step("courier"))
    const { events, run } = yield* afterFailure(Effect.andThen(withFallback, Close.receive))
    const others = { fromStep: 2, keepLaterSteps: true, ignoreFinalizers: true, repeatAtMostOnce: true }
    expect(yield* Runs.resumeAll({}, others)).toMatchObject({
      ids: [],
      refused: [{ reason: { needs: "withoutParent" } }]
    })
    expect(yield* refusal(others)).toContain("set withoutParent")
    const inBulk = yield* Effect.catchDefect(Runs.resumeAll({}, { withoutParent: true }), Effect.succeed)
    expect(inBulk.message).toContain('resumeAll has no option "withoutParent"')
    yield* Effect.all([Runs.resume("child", { withoutParent: true }), Child.result("child"), Close.send("parent")])
    expect({ parent: yield* run.result, events }).toEqual({
      parent: "done",
      events: ["charge", "bad ship", "courier", "bad ship"]
    })
  })

  test("sends the operator to a parent that has failed", function* () {
    yield* afterFailure(Child.execute(undefined, { id: "child" }))
    expect(yield* refusal({ withoutParent: true })).toContain('Resume its parent, "parent"')
  })

  const caught = Effect.catch(Child.execute(undefined, { id: "child" }), () => step("courier"))
  const endings = {
    failed: [Effect.andThen(caught, step("bad invoice", 0, once)), Effect.void],
    cancelled: [Effect.andThen(caught, Close.receive), Runs.cancel("parent")],
    terminated: [Effect.andThen(caught, Close.receive), Runs.terminate("parent")]
  }
  for (const [status, [body, end]] of Object.entries(endings)) {
    test(`resumes a child whose parent has caught its failure and is ${status}, once an operator confirms`, function* () {
      const { run } = yield* afterFailure(body)
      yield* Effect.andThen(end, Effect.flip(run.result))
      expect(yield* refusal()).toMatch(new RegExp(`whose status is ${status}.*set withoutParent`))
      yield* Runs.resume("child", { withoutParent: true })
      expect({ child: yield* Child.result("child"), parent: (yield* Runs.describe("parent")).status }).toEqual({
        child: "bad ship",
        parent: status
      })
    })
  }
})
