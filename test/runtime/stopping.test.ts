// What a cancellation or a termination does before any worker has seen it.
import { Effect, Option, Schema } from "effect"
import { Activity, Runs, Signal, TaskList, Workflow } from "effect-pulse"
import { expect } from "vitest"
import { breakable, Flow, Step, step, stepHandler } from "../support/flows.ts"
import { onEveryStore } from "../support/stores.ts"
import { exactly, intercept, now, startWorker } from "../support/world.ts"

const Child = Workflow.make("Child", { success: Schema.Unknown })
const Note = Signal.make("Note", Schema.String)
const [elsewhere, once] = [{ taskList: "other" }, { retry: { maxAttempts: 0 } }]
const statusOf = (id) => Effect.map(Runs.describe(id), ({ status }) => status)
const job = (name, options) =>
  Effect.flatMap(Step.start({ name, takes: 0 }, { id: "child", ...options }), ({ result }) => result)

/** Starts the run "run", and stops its worker a second later. */
const leftWaiting = Effect.fnUntraced(function* (handlers) {
  const worker = yield* startWorker(handlers)
  yield* Flow.start(undefined, { id: "run", labels: { batch: "1" } })
  yield* Effect.delay(worker.stop, 1000)
})

onEveryStore((test) => {
  test("ends a cancelled workflow that has not begun, and never begins it", function* () {
    const events = []
    yield* Flow.start(undefined, { id: "run" })
    expect(yield* Runs.cancel("run", { note: "A mistake." })).toBe(true)
    expect((yield* Runs.describe("run")).outcome.reason).toEqual({ _tag: "Cancelled", note: "A mistake." })
    yield* startWorker([Flow.implement(() => Effect.uninterruptible(step("charge"))), stepHandler(events)])
    yield* Effect.sleep(1000)
    expect(events).toEqual([])
  })

  test("ends a cancelled workflow that waits out its delay, but none that sleeps or has a signal", function* () {
    const worker = yield* startWorker([Flow.implement(() => Effect.sleep("1 day"))])
    yield* Effect.all([
      Flow.start(undefined, { id: "delayed", delay: "1 day" }),
      Flow.start(undefined, { id: "asleep" })
    ])
    yield* Effect.delay(worker.stop, 1000)
    yield* Effect.andThen(Flow.start(undefined, { id: "signalled" }), Note.send("signalled", "hello"))
    yield* Runs.cancelAll({ workflow: "Flow" })
    expect(yield* Effect.forEach(["delayed", "asleep", "signalled"], statusOf)).toEqual([
      "cancelled",
      "running",
      "running"
    ])
  })

  test("ends a cancelled job whose retry an operator has hastened", function* () {
    const worker = yield* startWorker([breakable([])])
    yield* Step.start({ name: "bad", takes: 0 }, { id: "job", retry: exactly("1 hour") })
    yield* Effect.delay(worker.stop, 1000)
    yield* Effect.andThen(Runs.retryNow("job"), Runs.cancel("job"))
    expect(yield* statusOf("job")).toBe("cancelled")
  })

  test("ends a cancelled child job, and tells its parent", function* () {
    const parent = Flow.implement(() =>
      Effect.catch(job("mail", elsewhere), ({ reason }) => Effect.succeed(reason._tag))
    )
    yield* leftWaiting([parent])
    yield* Runs.cancel("child")
    expect(yield* statusOf("child")).toBe("cancelled")
    yield* startWorker([parent])
    expect(yield* Flow.result("run")).toBe("Cancelled")
  })

  test("starts no queued step of a cancelled run, although only that step has a worker", function* () {
    const [events, flow] = [[], Flow.implement(() => step("charge", 0, elsewhere))]
    yield* leftWaiting([flow])
    yield* Effect.andThen(Runs.cancel("run"), startWorker([stepHandler(events)], elsewhere))
    yield* Effect.delay(startWorker([flow]), 1000)
    expect({ ending: (yield* Effect.flip(Flow.result("run"))).reason._tag, events }).toEqual({
      ending: "Cancelled",
      events: []
    })
  })

  test("starts no queued step of a child that its parent has cancelled", function* () {
    const events = []
    yield* startWorker([Flow.implement(() => Child.execute(undefined, { taskList: "children" }))])
    const worker = yield* startWorker([Child.implement(() => step("charge", 0, elsewhere))], { taskList: "children" })
    yield* Flow.start(undefined, { id: "run" })
    yield* Effect.andThen(Effect.delay(worker.stop, 1000), Runs.cancel("run"))
    yield* Effect.andThen(Effect.delay(startWorker([stepHandler(events)], elsewhere), 1000), Effect.sleep(1000))
    expect(events).toEqual([])
  })

  test("lets a step that a cancellation cannot interrupt wait out its backoff", function* () {
    const [broken, start] = [{ now: true }, yield* now]
    const body = Effect.uninterruptible(step("bad", 0, { retry: exactly("1 minute") }))
    yield* startWorker([Flow.implement(() => body), breakable([], broken)])
    yield* Flow.start(undefined, { id: "run" })
    yield* Effect.delay(Runs.cancel("run"), 1000)
    broken.now = false
    yield* Effect.flip(Flow.result("run"))
    const { attempt } = (yield* Runs.history("run")).find(({ _tag }) => _tag === "ActivitySucceeded")
    expect({ number: attempt.number, after: attempt.startedAt - start }).toEqual({ number: 2, after: 60_000 })
  })

  test("terminates all attached descendants of a run, so that none of their work starts", function* () {
    const events = []
    const work = [
      step("step", 0, elsewhere),
      job("mail", elsewhere),
      job("detached", { ...elsewhere, id: "own", detached: true })
    ]
    yield* leftWaiting([
      Flow.implement(() => Child.execute()),
      Child.implement(() => Effect.all(work, { concurrency: 3 }))
    ])
    yield* Runs.terminate("run")
    expect(yield* Runs.count({ status: "terminated" })).toBe(3)
    yield* Effect.andThen(startWorker([stepHandler(events)], elsewhere), Effect.sleep(1000))
    expect(events).toEqual(["detached"])
  })
})

// No store has a part of its own in these.
onEveryStore(
  (test) => {
    const children = {
      "a job": job("mail", { ...elsewhere, atMostOnce: true, timeouts: { scheduleToClose: "1 minute" } }),
      "a delayed job": job("mail", { ...elsewhere, delay: "1 minute", timeouts: { scheduleToStart: "1 minute" } }),
      "a workflow": Child.execute(undefined, { id: "child", ...elsewhere })
    }
    for (const [name, child] of Object.entries(children))
      for (const isLoaded of [false, true])
        test(`cancels ${name} that ${isLoaded ? "a worker has seen" : "has no worker"}, and resumes it with its parent`, function* () {
          const [events, broken] = [[], { now: true }]
          const body = Effect.all([child, step("bad", 2000, once)], { concurrency: 2 })
          const ofChild = [Child.implement(() => step("mail")), stepHandler(events)]
          yield* startWorker([Flow.implement(() => body), breakable([], broken)])
          if (isLoaded) yield* Effect.andThen(TaskList.pause("other"), startWorker(ofChild, elsewhere))
          yield* Effect.flip(Flow.execute(undefined, { id: "run" }))
          yield* Effect.andThen(Runs.resume("run"), Effect.flip(Flow.result("run")))
          expect(yield* statusOf("child")).toBe("cancelled")
          broken.now = false
          yield* Effect.delay(Runs.resume("run"), "1 hour")
          yield* isLoaded ? TaskList.unpause("other") : startWorker(ofChild, elsewhere)
          expect({ result: yield* Flow.result("run"), events }).toEqual({ result: ["mail", "bad"], events: ["mail"] })
        })

    test("keeps the checkpoint of a child job that is cancelled again before a worker has resumed it", function* () {
      const [Copy, broken] = [Activity.make("Copy", { success: Schema.Int, checkpoint: Schema.Int }), { now: true }]
      const copy = Copy.implement((_, { checkpoint, heartbeat }) =>
        Option.isSome(checkpoint)
          ? Effect.succeed(checkpoint.value)
          : Effect.andThen(heartbeat(7), Effect.sleep(5000)).pipe(Effect.as(0))
      )
      const child = Effect.flatMap(Copy.start(undefined, elsewhere), ({ result }) => result)
      yield* startWorker([
        Flow.implement(() => Effect.all({ child, step: step("bad", 100, once) }, { concurrency: 2 })),
        breakable([], broken)
      ])
      const worker = yield* startWorker([copy], elsewhere)
      yield* Effect.andThen(Effect.flip(Flow.execute(undefined, { id: "run" })), worker.stop)
      yield* Effect.andThen(Runs.resume("run"), Effect.flip(Flow.result("run")))
      broken.now = false
      yield* Effect.andThen(Runs.resume("run"), startWorker([copy], elsewhere))
      expect(yield* Flow.result("run")).toEqual({ child: 7, step: "bad" })
    })

    /** The parent, which is the first run, takes longer to end than its child. */
    const slowForParent = (store) => {
      let parent
      return intercept(store, (call, method, [writes]) => {
        if (method === "commit") parent ??= writes.find(({ _tag }) => _tag === "CreateRun")?.run.key
        const isSlow =
          method === "inbox"
            ? writes === parent
            : method === "commit" && writes.some(({ _tag, key }) => _tag === "Post" && key === parent)
        return isSlow ? Effect.delay(call, 100) : call
      })
    }
    for (const [verb, endAll] of Object.entries({ cancelAll: Runs.cancelAll, terminateAll: Runs.terminateAll }))
      test(
        `has ${verb} reach a parent before its child, so that it runs no fallback`,
        function* () {
          const events = []
          yield* startWorker([
            Flow.implement(() => Effect.catch(job("mail", elsewhere), () => step("fallback"))),
            stepHandler(events)
          ])
          yield* Flow.start(undefined, { id: "run", labels: { batch: "1" } })
          yield* Effect.delay(endAll({ labels: { batch: "1" } }), 1000)
          yield* Effect.flip(Flow.result("run"))
          expect({ events, running: yield* Runs.count({ status: "running" }) }).toEqual({ events: [], running: 0 })
        },
        { wrap: slowForParent }
      )

    test("refuses to resume a child whose parent has yet to learn of its failure", function* () {
      yield* leftWaiting([
        Flow.implement(() => Effect.catch(job("bad", { ...elsewhere, ...once }), () => step("fallback")))
      ])
      yield* Effect.andThen(startWorker([breakable([])], elsewhere), Effect.flip(Step.result("child")))
      const { message, reason } = yield* Effect.flip(Runs.resume("child"))
      expect({ message, needs: reason.needs }).toEqual({
        message: expect.stringContaining('its parent "run" has yet to learn of its failure'),
        needs: undefined
      })
    })
  },
  ["memory"]
)
