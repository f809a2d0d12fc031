// What a run has not taken note of yet, and what holds up a large family.
import { expect } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { Activity, Diagnosis, Runs, Schedules, Workflow } from "effect-pulse"
import { Flow } from "../support/flows.ts"
import { onEveryStore } from "../support/stores.ts"
import { startWorker } from "../support/world.ts"

const Work = Activity.make("Work")
const work = Work.implement(() => Effect.sleep(1000))
const Child = Workflow.make("Child", { payload: Schema.Int })
const causesOf = (id) => Effect.map(Diagnosis.ofRun(id), (findings) => findings.map(({ cause }) => cause))

const parentOf = (count, lost) =>
  Flow.implement(() => {
    const start = (n) => Child.execute(n, { id: `child ${n}`, ...(n === lost && { taskList: "nobody" }) })
    return Effect.as(
      Effect.all(
        Array.from({ length: count }, (_, n) => start(n)),
        { concurrency: "unbounded" }
      ),
      null
    )
  })

onEveryStore((test) => {
  test("names the call that a termination has cut off", function* () {
    yield* startWorker([
      Flow.implement(() => Effect.as(Effect.andThen(Work.execute(), Effect.sleep(5000)), null)),
      work
    ])
    yield* Effect.forEach(["early", "late"], (id) => Flow.start(undefined, { id }))
    yield* Effect.delay(Runs.terminate("early"), 500)
    yield* Effect.delay(Runs.terminate("late"), 1000)
    expect(yield* Effect.all({ early: causesOf("early"), late: causesOf("late") })).toEqual({
      early: ["CALLS_CUT_OFF"],
      late: []
    })
  })

  test("finds only RUN_PARKED if a body throws after an activity, and shows that as ended", function* () {
    yield* startWorker([Flow.implement(() => Effect.map(Work.execute(), () => JSON.parse("{"))), work], {
      identity: "w"
    })
    yield* Effect.andThen(Flow.start(undefined, { id: "run" }), Effect.sleep(20_000))
    const { activities, reported, startedAt } = yield* Runs.describe("run")
    expect({ causes: yield* causesOf("run"), activities, reported }).toEqual({
      causes: ["RUN_PARKED"],
      activities: [],
      reported: [
        {
          step: 1,
          activity: "Work",
          attempt: 1,
          result: "succeeded",
          worker: "w",
          startedAt,
          endedAt: startedAt + 1000
        }
      ]
    })
  })

  test("shows the cancellation that waits for a parked run", function* () {
    const before = yield* startWorker([Flow.implement(() => Effect.sleep("1 day"))])
    yield* Effect.andThen(Flow.start(undefined, { id: "run" }), Effect.delay(before.stop, 1000))
    yield* startWorker([Flow.implement(() => JSON.parse("{"))])
    yield* Effect.andThen(Runs.cancel("run"), Effect.sleep(1000))
    expect(yield* Runs.describe("run")).toMatchObject({ status: "parked", cancelRequested: true })
  })

  test("blames the workflow's list if its activity has ended elsewhere, and not for a run that sleeps", function* () {
    const body = Effect.flatMap(Workflow.runId, (id) =>
      id === "asleep" ? Effect.sleep("1 day") : Work.execute(undefined, { taskList: "other" })
    )
    const worker = yield* startWorker([Flow.implement(() => Effect.as(body, null))])
    yield* startWorker([work], { taskList: "other" })
    for (const id of ["run", "asleep"]) yield* Flow.start(undefined, { id })
    yield* Effect.sleep(500).pipe(Effect.andThen(worker.stop), Effect.andThen(Effect.sleep(20_500)))
    expect({ ofRun: yield* Diagnosis.ofRun("run"), ofAsleep: yield* causesOf("asleep") }).toEqual({
      ofRun: [
        expect.objectContaining({
          evidence: 'The workflow "Flow" waited 20s on task list "default", which no worker served.'
        })
      ],
      ofAsleep: []
    })
  })

  test("keeps an attempt among the activities while its report is on its way", function* () {
    const worker = yield* startWorker([
      Flow.implement(() => Effect.as(Work.execute(undefined, { taskList: "other" }), null))
    ])
    yield* startWorker([work], { taskList: "other" })
    yield* Flow.start(undefined, { id: "run" })
    yield* Effect.andThen(Effect.sleep(500), worker.stop)
    const counts = Effect.map(Runs.describe("run"), ({ activities, reported = [] }) => [
      activities.length,
      reported.length
    ])
    expect({
      afterOneSecond: yield* Effect.delay(counts, 1000),
      afterThreeSeconds: yield* Effect.delay(counts, 2000)
    }).toEqual({ afterOneSecond: [1, 0], afterThreeSeconds: [0, 1] })
  })

  test("does not call a resumed activity running before a worker has it", function* () {
    const worker = yield* startWorker([
      Flow.implement(() => Effect.as(Work.execute(), null)),
      Work.implement(() => Effect.fail({ status: 404 }))
    ])
    yield* Effect.flip(Flow.execute(undefined, { id: "run" }))
    yield* Effect.andThen(worker.stop, Runs.resume("run"))
    expect((yield* Runs.describe("run")).activities.map(({ state }) => state)).toEqual(["queued"])
  })

  test("calls a schedule overdue once its tick is five seconds late, unless it waits for a run", function* () {
    const options = { workflow: Flow, cron: "* * * * *" }
    const schedules = [Schedules.make("skips", options), Schedules.make("waits", { ...options, overlap: "wait" })]
    const worker = yield* startWorker([Flow.implement(() => Effect.as(Effect.sleep("1 day"), null)), ...schedules])
    const overdue = Effect.map(Schedules.list, (all) => all.map((each) => each.overdue))
    expect(yield* Effect.delay(overdue, 150_000)).toEqual([undefined, undefined])
    yield* worker.stop
    expect((yield* Effect.delay(overdue, 34_000))[0]).toBe(undefined)
    expect(yield* Effect.delay(overdue, 2000)).toEqual([true, true])
  })
})

onEveryStore(
  (test) => {
    for (const [count, lost] of [
      [200, 117],
      [600, 417]
    ]) {
      test(`finds the one of ${count} children that is on an unserved list`, function* () {
        yield* startWorker([parentOf(count, lost), Child.implement(() => Effect.sleep("1 day"))])
        yield* Effect.andThen(Flow.start(undefined, { id: "run" }), Effect.sleep(20_000))
        expect(yield* Diagnosis.ofRun("run")).toMatchObject([
          {
            cause: "MISSING_POLLERS",
            evidence: expect.stringMatching(`^In child "child ${lost}": .*served.$`),
            runs: [`child ${lost}`]
          }
        ])
      })
    }
  },
  ["memory", "SQLite"]
)
