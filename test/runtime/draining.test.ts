// What a backlog costs, and what must not wait behind one. The counts do not depend on the machine's load.
import { expect } from "@effect/vitest"
import { Effect, Fiber, Logger, Schema } from "effect"
import { Activity, Diagnosis, Runs, Schedules, TaskList, Update, Workflow } from "effect-pulse"
import { TestEngine } from "effect-pulse/testing"
import { onEveryStore } from "../support/stores.ts"
import { exactly, intercept, now, shared, startProcess, startWorker, tags, unavailable } from "../support/world.ts"

const Chore = Activity.make("Chore", { payload: Schema.String, success: Schema.String, retry: exactly(10) })
const [Steps, Quick, Nap] = ["Steps", "Quick", "Nap"].map((name) => Workflow.make(name, { payload: Schema.Int }))
const job = Chore.implement((what) => (what === "hangs" ? Effect.never : Effect.as(Effect.sleep(20), what)))
const steps = Steps.implement((count) => Effect.asVoid(Effect.replicateEffect(Chore.execute("step"), count)))
const handlers = [job, steps, Quick.implement(() => Effect.void), Nap.implement((millis) => Effect.sleep(millis))]

const many = (definition, count, payload, options) => definition.startMany(Array(count).fill({ payload, ...options }))
const finish = (runs) => Effect.forEach(runs, ({ result }) => result)
const took = (effect) => Effect.flatMap(now, (start) => Effect.map(Effect.andThen(effect, now), (end) => end - start))

/** Options for a test, with counts of what its engine asks of the store. */
const counting = () => {
  const counts = { writes: 0, tasks: 0, queuedTasks: 0, commitsOfStarts: 0, entryReads: 0 }
  const note = (method, writes) => {
    if (method === "entries") counts.entryReads++
    if (method !== "commit") return
    const own = writes.filter(({ _tag }) => _tag === "AdvanceRun" || _tag === "EndTask")
    const tasks = own.flatMap(({ addTasks = [] }) => addTasks)
    counts.writes += own.length
    counts.tasks += tasks.length
    counts.queuedTasks += tasks.filter(({ claim }) => claim === null).length
    counts.commitsOfStarts += Number(writes.some(({ _tag }) => _tag === "CreateRun"))
  }
  return { counts, wrap: (store) => intercept(store, (call, method, [writes]) => (note(method, writes), call)) }
}

onEveryStore((test) => {
  const counted = (name, body) => {
    const { counts, wrap } = counting()
    test(name, () => body(counts), { wrap })
  }

  for (const [what, options] of Object.entries({ plain: {}, ranked: { priority: 2, fairness: "acme" } })) {
    counted(`stores one write and no task for each ${what} job of a backlog`, function* (counts) {
      const jobs = yield* many(Chore, 40, "bulk".repeat(5000), options)
      yield* startWorker(handlers, { concurrency: 4 })
      expect({ took: yield* took(finish(jobs)), ...counts }).toMatchObject({ took: 200, writes: 40, tasks: 0 })
      expect(counts.commitsOfStarts).toBeLessThanOrEqual(2)
      expect(tags(yield* Runs.history(jobs[0].id))).toEqual([
        "RunStarted",
        "ActivityScheduled",
        "ActivitySucceeded",
        "RunEnded"
      ])
      expect(yield* TestEngine.replay([], yield* Runs.exportHistory(jobs[0].id))).toBeUndefined()
    })

    counted(`queues no step of a backlog of short ${what} workflows`, function* (counts) {
      const runs = yield* many(Steps, 20, 3, options)
      yield* startWorker(handlers, { concurrency: 4 })
      expect({ took: yield* took(finish(runs)), ...counts }).toMatchObject({ took: 300, writes: 80, queuedTasks: 0 })
    })
  }

  const waits = {
    "a timer": [() => Nap.start(100), 100],
    "a workflow with no step": [() => Quick.start(0), 0],
    "an urgent job": [() => Chore.start("urgent", { priority: 1 }), 30],
    "another key's job": [() => Chore.start("small", { fairness: "small" }), 30]
  }
  for (const [what, [start, millis]] of Object.entries(waits)) {
    test(`keeps ${what} from waiting behind a backlog of jobs`, function* () {
      yield* many(Chore, 100, "bulk")
      yield* startWorker(handlers, { concurrency: 2 })
      yield* Effect.sleep(10)
      expect(yield* took(Effect.flatMap(start(), ({ result }) => result))).toBe(millis)
    })
  }

  test("cancels the last job of a backlog at once, and times one out on time", function* () {
    const last = (yield* many(Chore, 100, "bulk")).at(-1)
    const late = yield* Chore.start("late", { timeouts: { scheduleToStart: 90 } })
    yield* startWorker(handlers, { concurrency: 2 })
    yield* Runs.cancel(last.id)
    expect({ last: yield* took(Effect.flip(last.result)), late: yield* took(Effect.flip(late.result)) }).toEqual({
      last: 0,
      late: 90
    })
  })

  test("says that a new run waits for a slot, also once it has timed out", function* () {
    yield* startWorker(handlers, { concurrency: 1 })
    const waiting = (yield* many(Chore, 2, "hangs")).at(-1)
    const late = (yield* many(Steps, 30, 1, { timeout: 3000 })).at(-1)
    yield* Effect.sleep(6000)
    const causes = yield* Effect.forEach([waiting, late], ({ id }) =>
      Effect.map(Diagnosis.ofRun(id), ([first]) => first?.cause)
    )
    expect(causes).toEqual(["BACKLOG", "BACKLOG"])
  })

  test("runs workflows with no step while every slot hangs", function* () {
    yield* many(Chore, 5, "hangs")
    const runs = yield* many(Quick, 150, 0)
    yield* startWorker(handlers, { concurrency: 2 })
    expect(yield* took(finish(runs))).toBe(0)
  })

  test("gives a job its turn behind runs of many steps", function* () {
    yield* many(Steps, 2, 100)
    yield* startWorker(handlers, { concurrency: 2 })
    yield* Effect.sleep(10)
    expect(yield* took(Effect.flatMap(Chore.start("plain"), ({ result }) => result))).toBe(210)
  })

  test("takes turns between tenants that have a limit for each account", function* () {
    const started = []
    const start = (tenant, count) =>
      Chore.startMany(
        Array.from({ length: count }, (_, account) => ({
          payload: tenant,
          fairness: tenant,
          limit: { concurrency: 1, key: `${tenant}/${account}` }
        }))
      )
    yield* startWorker([Chore.implement((tenant) => (started.push(tenant), Effect.as(Effect.sleep(1000), tenant)))], {
      concurrency: 1
    })
    yield* start("big", 40)
    yield* finish(yield* Effect.delay(start("small", 3), 500))
    expect(started.slice(0, 6)).toEqual(["big", "small", "big", "small", "big", "small"])
  })

  test("takes turns beside a worker of the same process that has other handlers", function* () {
    const [Other, order] = [Activity.make("Other"), []]
    const jobs = yield* Effect.forEach(["x", "y", "z"], (key) => many(Chore, 4, key, { fairness: key }))
    yield* many(Other, 200)
    yield* startWorker([Other.implement(() => Effect.sleep(3))], { concurrency: 1 })
    yield* startWorker([Chore.implement((key) => Effect.as(Effect.sleep(20), (order.push(key), key)))], {
      concurrency: 1
    })
    yield* finish(jobs.flat())
    expect(order.join("")).toBe(order.slice(0, 3).join("").repeat(4))
    expect(new Set(order.slice(0, 3)).size).toBe(3)
  })

  test("runs a job at once whose start was interrupted during its commit", function* () {
    yield* Effect.andThen(startWorker(handlers), Effect.sleep(1))
    yield* Fiber.interrupt(yield* Effect.forkChild(Chore.start("cut", { id: "cut" }), { startImmediately: true }))
    expect((yield* Effect.delay(Runs.describe("cut"), 25)).status).toBe("succeeded")
  })

  const urgentJobs = {
    limit: { concurrency: 1000 },
    atMostOnce: true,
    timeouts: { scheduleToClose: "1 hour" },
    delay: 1
  }
  for (const [option, value] of Object.entries(urgentJobs)) {
    test(`gives every slot to urgent jobs with ${option}, and none to others`, function* () {
      const order = []
      const urgent = yield* many(Chore, 10, "urgent", { priority: 1, [option]: value })
      yield* Effect.andThen(many(Chore, 10, "low", { priority: 5 }), Effect.sleep(5))
      yield* startWorker([Chore.implement((what) => (order.push(what), Effect.as(Effect.sleep(20), what)))], {
        concurrency: 10
      })
      yield* finish(urgent)
      expect(order.slice(0, 10)).toEqual(Array(10).fill("urgent"))
    })
  }

  test("counts the runs that wait for a slot as arrivals", function* () {
    yield* many(Steps, 30, 1)
    expect((yield* TaskList.describe("default")).arrivalsPerMinute).toBe(30)
  })

  test("retries a job whose first attempt has failed at once", function* () {
    yield* startWorker([
      Chore.implement((_, { number }) => (number < 3 ? Effect.fail(unavailable) : Effect.succeed("third")))
    ])
    const { id, result } = yield* Chore.start("")
    expect(yield* result).toBe("third")
    expect(tags(yield* Runs.history(id)).filter((tag) => tag === "AttemptFailed")).toHaveLength(2)
  })

  for (const [what, stop] of Object.entries({ cancelled: Runs.cancel, terminated: Runs.terminate })) {
    test(`interrupts a job that is ${what} in its first moments`, function* () {
      const stoppedAt = []
      const noteStop = Effect.map(now, (at) => stoppedAt.push(at))
      yield* startWorker([Chore.implement(() => Effect.onInterrupt(Effect.never, () => noteStop))])
      const { id, result } = yield* Chore.start("")
      yield* Effect.delay(stop(id), 50)
      yield* Effect.andThen(Effect.flip(result), Effect.sleep(1000))
      expect({ status: (yield* Runs.describe(id)).status, stoppedAt }).toEqual({ status: what, stoppedAt: [50] })
    })
  }

  test(
    "counts a job's attempt that dies with its worker before it has a task",
    function* (store) {
      let attempts = 0
      const dies = Chore.implement(() => Effect.suspend(() => ((attempts++, (process.cut = true)), Effect.never)))
      const process = yield* Effect.provide(
        startProcess(store, [dies], { identity: "first", lease: 1000 }),
        Logger.layer([])
      )
      const { result } = yield* Chore.start("", { retry: { maxAttempts: 0 } })
      yield* Effect.delay(startWorker([Chore.implement(() => Effect.succeed(`attempt ${++attempts}`))]), 1500)
      expect({ reason: (yield* Effect.flip(result)).reason, attempts }).toEqual({
        reason: { _tag: "WorkerLost", worker: "first" },
        attempts: 1
      })
    },
    { wrap: shared }
  )

  test("starts many in order, attaches to those that exist, and stores none if one is invalid", function* () {
    yield* startWorker(handlers)
    yield* Chore.start("b", { id: "b" })
    const jobs = yield* Chore.startMany(["a", "b", "c", "a"].map((id) => ({ payload: id, id })))
    const invalid = yield* Effect.flip(Chore.startMany([{ payload: "d" }, { payload: "e", priority: 9 }]))
    const clash = yield* Effect.flip(Chore.startMany([{ payload: "other", id: "a" }]))
    expect({
      results: yield* finish(jobs),
      refusals: [invalid.reason._tag, clash.reason._tag],
      stored: (yield* Runs.list()).length,
      none: yield* Chore.startMany([])
    }).toEqual({ results: ["a", "b", "c", "a"], refusals: ["Invalid", "AlreadyExists"], stored: 3, none: [] })
  })

  test("starts many children from a body", function* () {
    const Parent = Workflow.make("Parent", { success: Schema.Array(Schema.String) })
    const parent = Parent.implement(() => Effect.flatMap(Chore.startMany([{ payload: "a" }, { payload: "b" }]), finish))
    yield* startWorker([parent, job])
    expect(yield* Parent.execute()).toEqual(["a", "b"])
  })

  counted("wakes only the caller whose request has been answered", function* (counts) {
    const Book = Update.make("Book", { success: Schema.String })
    const serve = Nap.implement(() =>
      Effect.andThen(
        Book.serve(() => Effect.orDie(Chore.execute("seat"))),
        Effect.sleep("1 day")
      )
    )
    yield* startWorker([serve, job])
    const { id } = yield* Nap.start(0)
    yield* Effect.replicateEffect(Book.execute(id), 30, { concurrency: 30 })
    expect(counts.entryReads).toBeLessThanOrEqual(3 * 30)
  })

  test("leaves a user's run alone whose id is like a schedule's", function* () {
    yield* startWorker(handlers)
    yield* Nap.start(60_000, { id: "schedule:42" })
    const refusals = yield* Effect.forEach(
      [
        Schedules.remove("42"),
        Schedules.pause("42"),
        Schedules.create("42", { workflow: Nap, payload: 0, cron: "@daily" })
      ],
      (change) => Effect.map(Effect.flip(change), ({ reason }) => reason._tag)
    )
    expect({ refusals, listed: yield* Schedules.list, status: (yield* Runs.describe("schedule:42")).status }).toEqual({
      refusals: ["NotFound", "NotFound", "AlreadyExists"],
      listed: [],
      status: "running"
    })
  })
})

onEveryStore(
  (test) => {
    const die = (process) => Effect.provide(Effect.forkScoped(((process.cut = true), process.stop)), Logger.layer([]))

    for (const [what, delay] of Object.entries({ "its time has passed": 3000, "it has been cancelled": 300 })) {
      test(
        `runs no job under a claim whose answer comes after ${what}`,
        function* (store) {
          const runs = { late: 0, attempts: 0 }
          const slow = intercept(store, (call, method) =>
            method === "claim"
              ? Effect.tap(call, (claimed) =>
                  claimed.runs.length > 0 && runs.late++ === 0 ? Effect.sleep(delay) : Effect.void
                )
              : call
          )
          const { id } = yield* Chore.start("once")
          yield* startProcess(slow, [Chore.implement((text) => Effect.sync(() => (runs.attempts++, text)))], {
            lease: 1000
          })
          if (delay === 300) yield* Effect.delay(Runs.cancel(id), 10)
          const history = yield* Effect.delay(Runs.history(id), 10_000)
          expect(runs.attempts).toBe(
            history.filter(({ attempt, startedAt }) => (attempt?.startedAt ?? startedAt) !== undefined).length
          )
          expect(history.at(-1)._tag).toBe("RunEnded")
        },
        { wrap: shared }
      )
    }

    test(
      "names the worker that has died with a job in its first moments",
      function* (store) {
        const process = yield* startProcess(store, handlers, { lease: 1000, identity: "doomed" })
        const { id } = yield* Chore.start("hangs")
        yield* Effect.delay(
          Effect.suspend(() => die(process)),
          100
        )
        const { activities } = yield* Effect.delay(Runs.describe(id), 5000)
        expect(activities).toMatchObject([{ activity: "Chore", worker: "doomed" }])
        expect((yield* Diagnosis.ofRun(id)).map(({ cause }) => cause)).toContain("WORKER_DIED")
      },
      { wrap: shared }
    )

    test(
      "charges a job in its first moments no retry for a worker that dies with a call which was lost before",
      function* (store) {
        const first = yield* startProcess(store, handlers, { lease: 1000 })
        yield* Chore.start("hangs")
        yield* Effect.delay(
          Effect.suspend(() => die(first)),
          100
        )
        const second = yield* startProcess(store, handlers, { lease: 1000 })
        const innocent = yield* Effect.delay(Chore.start("innocent"), 5000)
        yield* Effect.delay(
          Effect.suspend(() => die(second)),
          10
        )
        yield* startProcess(store, handlers, { lease: 1000 })
        yield* innocent.result
        expect(tags(yield* Runs.history(innocent.id)).filter((tag) => tag.startsWith("Attempt"))).toEqual([
          "AttemptHandedOver"
        ])
      },
      { wrap: shared }
    )

    for (const [what, limit] of Object.entries({ "no limit": undefined, "a limit": { concurrency: 50 } })) {
      test(
        `runs all healthy calls with ${what} again, some leases after two blameless crashes`,
        function* (store) {
          const Export = Activity.make("Export", { limit, timeouts: { startToClose: "6 hours" } })
          const live = Effect.fnUntraced(function* (millis) {
            let running = 0
            const handler = Export.implement(() => Effect.suspend(() => (running++, Effect.never)))
            const process = yield* startProcess(store, [handler], { lease: 1000 })
            yield* Effect.sleep(millis)
            process.cut = true
            yield* Effect.forkScoped(process.stop)
            return running
          })
          yield* many(Export, 20, undefined)
          const lives = yield* Effect.provide(Effect.forEach([3000, 8000, 15_000], live), Logger.layer([]))
          expect(lives).toEqual([20, 20, 20])
        },
        { wrap: shared }
      )
    }
  },
  ["memory", "SQLite"]
)
