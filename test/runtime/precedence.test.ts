// Priority and fairness, as a user sees them.
import { expect, it } from "@effect/vitest"
import { Duration, Effect, Schema } from "effect"
import { Activity, Diagnosis, Runs, Schedules, TaskList, Workflow } from "effect-pulse"
import { Flow, Step, step, stepHandler } from "../support/flows.ts"
import { onEveryStore } from "../support/stores.ts"
import { startWorker } from "../support/world.ts"

const job = (name, options, takes = 1000) => Step.start({ name, takes }, options)
const jobs = (count, name, options) =>
  Effect.forEach(Array(count), () => job(name, options), { concurrency: "unbounded" })
const finish = (...all) => Effect.forEach(all.flat(), (run) => run.result, { concurrency: "unbounded", discard: true })

onEveryStore((test) => {
  const ways = {
    "a worker's slots": {},
    "a limit": { limit: { concurrency: 1 } },
    "a rate": { limit: { ratePerSecond: 0.5 } }
  }
  for (const [way, own] of Object.entries(ways)) {
    const worker = (started) => startWorker([stepHandler(started)], { concurrency: own.limit ? 10 : 1, pollers: 1 })

    test(`lets priorities through ${way} in order, and keys in turn`, function* () {
      const started = []
      yield* worker(started)
      const first = yield* Effect.tap(job("-", own), Effect.sleep(10))
      const waiting = yield* Effect.all([
        jobs(2, "5", { ...own, priority: 5 }),
        jobs(4, "a", { ...own, fairness: "a" }),
        jobs(2, "d", own),
        jobs(3, "b", { ...own, fairness: "b" }),
        jobs(2, "1", { ...own, priority: 1 })
      ])
      yield* finish(first, ...waiting)
      const order = started.join("")
      const rounds = [order.slice(3, 6), order.slice(6, 9), order.slice(9, 11)].map((round) =>
        [...round].sort().join("")
      )
      expect({ first: order.slice(0, 3), rounds, last: order.slice(11) }).toEqual({
        first: "-11",
        rounds: ["abd", "abd", "ab"],
        last: "a55"
      })
    })

    test(`gives a key that comes late its turn at ${way} within a round, and no more than its turn`, function* () {
      const started = []
      yield* worker(started)
      const early = yield* Effect.all([
        jobs(20, "a", { ...own, fairness: "a" }),
        jobs(20, "b", { ...own, fairness: "b" })
      ])
      yield* Effect.sleep(10_500)
      const before = started.length
      yield* finish(...early, yield* jobs(5, "c", { ...own, fairness: "c" }))
      const at = started.flatMap((name, index) => (name === "c" ? index - before : []))
      expect(at[0]).toBeLessThanOrEqual(2)
      expect(at.map((index) => index - at[0])).toEqual([0, 3, 6, 9, 12])
    })
  }

  test("takes turns between tenants that each have a limit of their own", function* () {
    const started = []
    yield* startWorker([stepHandler(started)], { concurrency: 1, pollers: 1 })
    const of = (count, key) => jobs(count, key, { fairness: key, limit: { concurrency: 5, key } })
    const early = yield* Effect.all([of(20, "a"), of(20, "b")])
    yield* Effect.sleep(10_500)
    yield* finish(...early, yield* of(3, "c"))
    expect(started.slice(11, 20).sort().join("")).toBe("aaabbbccc")
  })

  test("leaves no slot idle for a key that has nothing to do yet", function* () {
    const started = []
    yield* startWorker([stepHandler(started)], { concurrency: 3 })
    yield* job("later", { fairness: "later", priority: 1, delay: "1 hour" })
    const [took] = yield* Effect.timed(Effect.flatMap(jobs(9, "a", { fairness: "a" }), finish))
    expect(Duration.toMillis(took)).toBe(3000)
  })

  test("takes up runs that have waited for a worker by priority and in turn", function* () {
    const started = []
    const Note = Workflow.make("Note", { payload: Schema.String })
    const many = yield* Effect.forEach(Array(250), () => Note.start("a", { fairness: "a" }), {
      concurrency: "unbounded"
    })
    const few = yield* Effect.all([Note.start("b", { fairness: "b" }), Note.start("1", { priority: 1 })])
    yield* startWorker([Note.implement((name) => Effect.sync(() => void started.push(name)))], { pollers: 1 })
    yield* finish(many, few)
    expect({ first: started[0], round: started.slice(1, 3).sort() }).toEqual({ first: "1", round: ["a", "b"] })
  })

  test("gives a new worker's first slots to the urgent jobs of a short backlog", function* () {
    const started = []
    const waiting = yield* Effect.all([jobs(3, "5", { priority: 5 }), jobs(3, "1", { priority: 1 })])
    yield* startWorker([stepHandler(started)], { concurrency: 2 })
    yield* finish(...waiting)
    expect(started.join("")).toBe("111555")
  })

  test("hands both down to steps and children, unless they or their definitions say otherwise", function* () {
    const Child = Workflow.make("Child", { priority: 4 })
    const Urgent = Activity.make("Urgent", { priority: 1 })
    const body = Effect.all([
      step("a"),
      step("b", 0, { fairness: "own" }),
      Urgent.execute(),
      Child.execute(undefined, { id: "child" })
    ])
    const child = Child.implement(() => Effect.asVoid(step("c")))
    yield* startWorker([
      Flow.implement(() => Effect.as(body, null)),
      child,
      stepHandler(),
      Urgent.implement(() => Effect.void)
    ])
    yield* Flow.execute(undefined, { id: "run", priority: 2, fairness: "acme" })
    const events = [...(yield* Runs.history("run")), ...(yield* Runs.history("child"))]
    expect(
      events.flatMap(({ _tag, fairness, priority }) => (_tag === "ActivityScheduled" ? `${priority} ${fairness}` : []))
    ).toEqual(["2 acme", "2 own", "1 acme", "4 acme"])
  })

  test("gives them to the runs of a schedule", function* () {
    const nightly = Schedules.make("n", { workflow: Flow, cron: "0 2 * * *", priority: 5, fairness: "reports" })
    yield* startWorker([nightly, Flow.implement(() => Effect.succeed(null))])
    const [run] = yield* Effect.delay(Runs.list({ workflow: "Flow" }), "3 hours")
    expect(yield* Runs.describe(run.id)).toMatchObject({ priority: 5, fairness: "reports" })
  })

  test("says that a priority is starved, while it waits and when it times out", function* () {
    yield* startWorker([stepHandler()], { concurrency: 1 })
    yield* jobs(30, "urgent", { priority: 1 })
    const low = yield* job("low", { priority: 5, timeouts: { scheduleToStart: 20_500 } })
    yield* Effect.sleep(10_500)
    expect((yield* TaskList.describe("default")).waiting[0].priorities).toEqual([
      { priority: 1, size: 19, oldestAge: 10_500 },
      { priority: 5, size: 1, oldestAge: 10_500 }
    ])
    const starved = (ahead) => ({
      cause: "BACKLOG",
      evidence: expect.stringContaining(`Its priority 5 was starved: ${ahead} tasks of a higher priority`)
    })
    expect({ ofTaskList: yield* Diagnosis.ofTaskList("default"), ofRun: yield* Diagnosis.ofRun(low.id) }).toMatchObject(
      { ofTaskList: [starved(19)], ofRun: [starved(19)] }
    )
    expect((yield* Effect.flip(low.result)).message).toContain("Its priority 5 was starved: 9 tasks")
  })
})

it("refuses an invalid priority or fairness key in a definition", () => {
  expect(() => Workflow.make("W", { priority: 6 })).toThrow(
    "priority must be a whole number from 1 (first) to 5, but is 6."
  )
  expect(() => Activity.make("A", { priority: 1.5 })).toThrow("but is 1.5.")
  expect(() => Activity.make("A", { fairness: "x".repeat(1001) })).toThrow("fairness has 1001 characters")
})
