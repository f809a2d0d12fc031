import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Option, Schema } from "effect"
import { Activity, Runs, TaskList, Worker, Workflow } from "effect-pulse"
import { onEveryStore } from "../support/stores.ts"
import { exactly, intercept, now, shared, startProcess, startWorker, tags, unavailable } from "../support/world.ts"

const Work = Activity.make("Work", {
  payload: Schema.Int,
  success: Schema.Unknown,
  checkpoint: Schema.Int,
  retry: exactly(1000)
})
const Flow = Workflow.make("Flow", { payload: Schema.Int, success: Schema.Unknown })
const calling = (options) => Flow.implement((n) => Work.execute(n, options))
const many = (count) => Effect.forEach(Array(count).keys(), (n) => Flow.execute(n), { concurrency: "unbounded" })
const attemptsOf = (id) => Effect.map(Runs.history(id), (events) => events.flatMap((event) => event.attempt ?? []))

/** Counts to `last`, a number a second, from its checkpoint. */
const counting = (counted = []) =>
  Work.implement(
    Effect.fnUntraced(function* (last, { checkpoint, heartbeat, number }) {
      for (let next = Option.getOrElse(checkpoint, () => 0) + 1; next <= last; next++) {
        yield* Effect.sleep(1000)
        counted.push(next)
        yield* heartbeat(next)
      }
      return number
    })
  )

it.each([{ concurrency: 0 }, { pollers: 1.5 }, { ratePerSecond: 0 }, { lease: 0 }, { shutdownGrace: "soon" }])(
  "names the invalid option in %j",
  (option) => {
    expect(() => Worker.layer({ handlers: [], ...option })).toThrow(`${Object.keys(option)[0]} must be`)
  }
)

onEveryStore((test) => {
  test("runs as many attempts as it has slots, oldest first", function* () {
    const started = []
    yield* startWorker([calling(), Work.implement((n) => Effect.delay(Effect.succeed(started.push(n)), 1000))], {
      concurrency: 3
    })
    yield* many(12)
    // Those that get their slots at one moment start in any order.
    expect({ batches: started.map((n) => Math.floor(n / 3)).join(""), now: yield* now }).toEqual({
      batches: "000111222333",
      now: 4000
    })
  })

  test("holds no slot during a backoff or a timer", function* () {
    const flaky = Work.implement((_, { number }) => (number === 1 ? Effect.fail(unavailable) : Effect.succeed(null)))
    yield* startWorker([Flow.implement((n) => Effect.delay(Work.execute(n), 5000)), flaky], { concurrency: 1 })
    yield* many(20)
    expect(yield* now).toBe(6000)
  })

  test("starts attempts no faster than ratePerSecond", function* () {
    yield* startWorker([calling(), Work.implement(() => now)], { ratePerSecond: 4 })
    expect(yield* many(6)).toEqual([0, 250, 500, 750, 1000, 1250])
  })

  test("lets tasks wait for a worker, describes the backlog, and drains it as workers come", function* () {
    const work = Work.implement(() => Effect.delay(Effect.succeed(null), 1000))
    yield* startWorker([calling({ taskList: "heavy" })])
    const all = yield* Effect.forkChild(many(10))
    yield* Effect.sleep(5000)
    expect(yield* TaskList.describe("heavy")).toEqual({
      name: "heavy",
      workers: [],
      backlog: 10,
      oldestAge: 5000,
      pauses: [],
      waiting: [{ kind: "activity", name: "Work", size: 10, oldestAge: 5000, limited: false }],
      arrivalsPerMinute: 10,
      completionsPerMinute: 0
    })
    yield* startWorker([work], { taskList: "heavy", identity: "one", concurrency: 2 })
    yield* Effect.sleep(1500)
    expect(yield* TaskList.describe("heavy")).toMatchObject({
      workers: [{ identity: "one", activities: ["Work"], slots: 2, slotsInUse: 2, lastSeenAt: 6500 }],
      backlog: 6,
      arrivalsPerMinute: 10,
      completionsPerMinute: 2
    })
    yield* startWorker([work], { taskList: "heavy" })
    yield* Fiber.join(all)
    expect(yield* now).toBe(7500)
  })

  test("leaves a task to the worker that has its handler, at no cost of an attempt", function* () {
    yield* startWorker([calling()], { identity: "old" })
    const run = yield* Flow.start(1)
    yield* Effect.delay(startWorker([calling(), counting()], { identity: "new" }), 5000)
    yield* run.result
    expect(yield* attemptsOf(run.id)).toMatchObject([
      { number: 1, worker: "new", dueAt: 0, startedAt: 5000, endedAt: 6000 }
    ])
  })

  test("lets attempts finish within shutdownGrace, and takes no new ones", function* () {
    const worker = yield* startWorker(
      [Flow.implement((n) => Effect.andThen(Work.execute(n), Work.execute(n))), counting()],
      { shutdownGrace: "10 seconds" }
    )
    const run = yield* Flow.start(3)
    yield* Effect.delay(worker.stop, 500)
    expect({ now: yield* now, activities: (yield* Runs.describe(run.id)).activities }).toMatchObject({
      now: 3000,
      activities: [{ step: 2, state: "queued" }]
    })
    expect((yield* TaskList.describe("default")).workers).toEqual([])
  })

  test("hands an attempt over with its checkpoint through five restarts, spending no attempt and running no finalizer", function* () {
    const counted = []
    let finalized = 0
    const handlers = [
      Flow.implement((n) => Effect.onInterrupt(Work.execute(n), () => Effect.sync(() => finalized++))),
      counting(counted)
    ]
    const run = yield* Flow.start(12)
    for (let restart = 0; restart < 5; restart++) yield* Effect.delay((yield* startWorker(handlers)).stop, 2500)
    yield* startWorker(handlers)
    expect({ result: yield* run.result, counted, finalized }).toEqual({
      result: 1,
      counted: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12],
      finalized: 0
    })
    expect(tags(yield* Runs.history(run.id)).filter((tag) => tag === "AttemptHandedOver")).toHaveLength(5)
  })

  test("ends the handover of an atMostOnce activity as WorkerLost", function* () {
    const handlers = [calling({ atMostOnce: true }), counting()]
    const first = yield* startWorker(handlers, { identity: "first" })
    const run = yield* Flow.start(5)
    yield* Effect.delay(first.stop, 1500)
    yield* startWorker(handlers)
    expect((yield* Effect.flip(run.result)).reason).toEqual({ _tag: "WorkerLost", worker: "first" })
  })

  const beatsStored = []
  test(
    "stores few of many heartbeats, and gives the newest to the next attempt",
    function* () {
      beatsStored.length = 0
      const chatty = Work.implement((_, { checkpoint, heartbeat, number }) =>
        number > 1
          ? Effect.succeed(Option.getOrNull(checkpoint))
          : Effect.andThen(
              Effect.forEach(Array(100).keys(), (n) => Effect.delay(heartbeat(n + 1), 10)),
              Effect.fail(unavailable)
            )
      )
      yield* startWorker([calling(), chatty])
      expect({ result: yield* Flow.execute(0), beatsStored }).toEqual({ result: 100, beatsStored: [1] })
    },
    {
      wrap: (store) =>
        intercept(store, (call, method, [writes]) => {
          if (method === "commit")
            for (const write of writes)
              if (write._tag === "Beat") beatsStored.push(JSON.parse(write.progress).checkpoint)
          return call
        })
    }
  )

  test("returns from a flushed heartbeat once its checkpoint is stored", function* () {
    const flushing = Work.implement((_, { heartbeat }) =>
      Effect.all([heartbeat(1), Effect.sleep(10), heartbeat(2, { flush: true })]).pipe(
        Effect.andThen(Runs.describe("run")),
        Effect.map((run) => run.activities[0].checkpoint)
      )
    )
    yield* startWorker([calling(), flushing])
    expect(yield* Flow.execute(0, { id: "run" })).toBe(2)
  })

  test("fails an attempt whose checkpoint does not fit its Schema", function* () {
    yield* startWorker([
      calling(),
      Work.implement((_, { heartbeat }) => Effect.andThen(heartbeat("one"), Effect.never))
    ])
    expect({ code: (yield* Effect.flip(Flow.execute(0))).code, now: yield* now }).toEqual({
      code: "INVALID_CHECKPOINT",
      now: 0
    })
  })

  const onSharedStore = (name, body) => test(name, body, { wrap: shared })

  onSharedStore("retries a dead worker's attempt on another, from the last stored checkpoint", function* (store) {
    const flow = calling({ timeouts: { startToClose: "1 hour" } })
    const [onFirst, onSecond] = [[], []]
    const first = yield* startProcess(store, [flow, counting(onFirst)], { identity: "first" })
    const run = yield* Flow.start(30)
    yield* Effect.sleep(8000)
    yield* startProcess(store, [flow, counting(onSecond)], { identity: "second" })
    first.cut = true
    expect(yield* run.result).toBe(2)
    const [lost, retried] = yield* attemptsOf(run.id)
    expect({ cause: lost.cause, retriedOn: retried.worker, resumedFrom: onSecond[0] }).toEqual({
      cause: { _tag: "WorkerLost", worker: "first" },
      retriedOn: "second",
      resumedFrom: 6
    })
    // The first stopped its own work before its lease ended.
    expect(onFirst.length * 1000 + lost.startedAt).toBeLessThan(lost.endedAt)
    expect(retried.startedAt).toBeLessThanOrEqual(8000 + 10_000 + 1000 + 1000)
  })

  onSharedStore("takes nothing from a live worker, though its attempt lasts five leases", function* (store) {
    yield* startProcess(store, [calling(), counting()], { identity: "first" })
    const run = yield* Flow.start(50)
    yield* Effect.delay(startProcess(store, [calling(), counting()]), 2000)
    yield* run.result
    expect(yield* attemptsOf(run.id)).toMatchObject([{ number: 1, worker: "first" }])
  })

  onSharedStore("does not time out another worker's attempt over beats that are not stored yet", function* (store) {
    const beating = Work.implement((_, { heartbeat, number }) =>
      Effect.as(
        Effect.forEach([0, 10, 990, 900], (gap) => Effect.delay(heartbeat(), gap)),
        number
      )
    )
    yield* startProcess(store, [calling({ timeouts: { heartbeat: 1000 } }), beating])
    yield* startProcess(store, [])
    expect(yield* Flow.execute(0)).toBe(1)
  })

  onSharedStore(
    "hands its work back during an outage of the store, and recovers with no attempt spent",
    function* (store) {
      const processes = [
        yield* startProcess(store, [calling(), counting()]),
        yield* startProcess(store, [calling(), counting()])
      ]
      const run = yield* Flow.start(20)
      yield* Effect.sleep(3000)
      for (const process of processes) process.cut = true
      yield* Effect.sleep("1 minute")
      for (const process of processes) process.cut = false
      expect(yield* run.result).toBe(1)
      expect(tags(yield* Runs.history(run.id))).toContain("AttemptHandedOver")
    }
  )
})
