import { expect, it } from "@effect/vitest"
import { Effect, Option, Schema } from "effect"
import { Activity, Diagnosis, RetryPolicy, Runs, TaskList, Workflow } from "effect-pulse"
import { TestEngine } from "effect-pulse/testing"
import { onEveryStore } from "../support/stores.ts"
import { exactly, now, startWorker, tags, unavailable } from "../support/world.ts"

class Bounced extends Schema.TaggedError()("Bounced", { to: Schema.String, at: Schema.Date }) {}

const Mail = Activity.make("Mail", {
  payload: { to: Schema.String },
  success: Schema.Date,
  error: Bounced,
  checkpoint: Schema.Int,
  retry: exactly(1000, 1)
})
const sentAt = Effect.map(now, (time) => new Date(time))
const mail = Mail.implement(() => sentAt)
const ada = { to: "ada" }
const execute = (options, payload = ada) => Effect.flatMap(Mail.start(payload, options), (job) => job.result)
const problem = (effect) => Effect.map(Effect.flip(effect), ({ message }) => message)

onEveryStore((test) => {
  test("runs a job after its delay, on a worker that has only its activity", function* () {
    const job = yield* Mail.start(ada, { id: "a", delay: "1 hour" })
    yield* startWorker([mail])
    expect({ id: job.id, result: yield* job.result, resultById: yield* Mail.result("a") }).toEqual({
      id: "a",
      result: new Date(3_600_000),
      resultById: new Date(3_600_000)
    })
    expect(yield* Runs.list({ workflow: "Mail" })).toMatchObject([
      { id: "a", workflow: "Mail", job: true, status: "succeeded" }
    ])
  })

  test("runs a stored job whose policy is above the default attemptLimit", function* () {
    const start = (delay) => Mail.start(ada, { delay, retry: RetryPolicy.forever })
    const jobs = yield* Effect.forEach([0, 1000], start)
    yield* startWorker([mail])
    expect(yield* Effect.forEach(jobs, (job) => job.result)).toEqual([new Date(0), new Date(1000)])
  })

  test("runs once for an id, and refuses that id to another payload or to a workflow of the same name", function* () {
    let sent = 0
    const Wrapper = Workflow.make("Mail", { payload: { to: Schema.String } })
    yield* startWorker([Mail.implement(() => (sent++, sentAt)), Wrapper.implement(() => Effect.void)])
    yield* Effect.all([execute({ id: "a" }), execute({ id: "a" }), Wrapper.execute(ada, { id: "w" })], {
      concurrency: 3
    })
    yield* execute({ id: "a" })
    const refused = [
      execute({ id: "a" }, { to: "bob" }),
      Wrapper.start(ada, { id: "a" }),
      execute({ id: "w" }),
      Mail.result("w"),
      Wrapper.result("a")
    ]
    expect(yield* Effect.forEach(refused, problem)).toEqual([
      expect.stringContaining("another payload"),
      expect.stringContaining('It is a job of "Mail".'),
      expect.stringContaining('It is a run of "Mail".'),
      expect.stringContaining('it is a run of "Mail", not a job of "Mail".'),
      expect.stringContaining('it is a job of "Mail", not a run of "Mail".')
    ])
    expect({ sent, listed: (yield* Runs.list({ workflow: "Mail" })).length }).toEqual({ sent: 1, listed: 2 })
  })

  test("has the activity's timeouts, policy and checkpoints, and can be resumed", function* () {
    const seen = []
    const stalling = Mail.implement((_, { checkpoint, heartbeat, idempotencyKey }) => {
      seen.push({ checkpoint: Option.getOrNull(checkpoint), idempotencyKey })
      return seen.length > 2 ? sentAt : Effect.andThen(heartbeat(seen.length), Effect.never)
    })
    yield* startWorker([stalling])
    const error = yield* Effect.flip(execute({ id: "a", timeouts: { heartbeat: 2000 }, idempotencyKey: "key" }))
    expect({ error: error._tag, code: error.code, now: yield* now }).toEqual({
      error: "ActivityError",
      code: "HEARTBEAT_TIMEOUT",
      now: 5000
    })
    expect((yield* Diagnosis.ofRun("a")).map(({ cause }) => cause)).toContain("HEARTBEAT_STALLED")
    yield* Runs.resume("a")
    expect({ result: yield* Mail.result("a"), seen }).toEqual({
      result: new Date(5000),
      seen: [
        { checkpoint: null, idempotencyKey: "key" },
        { checkpoint: 1, idempotencyKey: "key" },
        { checkpoint: 2, idempotencyKey: "key" }
      ]
    })
  })

  test("gives the declared error, and parks on a payload that the worker's Schema refuses", function* () {
    const bounced = new Bounced({ to: "ada", at: new Date(7) })
    yield* startWorker([Mail.implement(() => bounced)])
    expect(yield* Effect.flip(execute())).toEqual(bounced)
    const older = yield* Activity.make("Mail", { payload: Schema.Int }).start(5)
    expect((yield* Effect.delay(Runs.describe(older.id), 100)).parked).toContain("does not fit its Schema")
  })

  test("keeps to the activity's limit, by the key of each payload", function* () {
    const Limited = Activity.make("Limited", {
      payload: Schema.String,
      success: Schema.Int,
      limit: { concurrency: 1, key: (key) => key }
    })
    yield* startWorker([Limited.implement(() => Effect.delay(now, 1000))])
    const jobs = yield* Effect.forEach(["a", "a", "b"], (key) => Limited.start(key))
    expect(yield* Effect.forEach(jobs, (job) => job.result)).toEqual([1000, 2000, 1000])
  })

  test("counts the wait for a first worker against its timeouts, and says what it waits for", function* () {
    let sent = 0
    const options = [{ scheduleToStart: 5000 }, { scheduleToClose: 5000 }, { scheduleToStart: 20_000 }]
    const [queued, closed, patient] = yield* Effect.forEach(options, (timeouts) => Mail.start(ada, { timeouts }))
    yield* startWorker([Workflow.make("Mail").implement(() => Effect.void)])
    yield* Effect.sleep(10_000)
    expect((yield* TaskList.describe("default")).waiting).toEqual([
      { kind: "activity", name: "Mail", size: 3, oldestAge: 10_000, limited: false }
    ])
    expect(yield* Diagnosis.ofRun(queued.id)).toMatchObject([
      { cause: "MISSING_HANDLER", evidence: expect.stringContaining('The activity "Mail"') }
    ])
    yield* startWorker([Mail.implement(() => (sent++, sentAt))])
    const codes = yield* Effect.forEach([queued, closed], (job) =>
      Effect.map(Effect.flip(job.result), ({ code }) => code)
    )
    expect(yield* Diagnosis.ofRun(queued.id)).toMatchObject([{ cause: "MISSING_HANDLER" }])
    expect({ codes, result: yield* patient.result, sent }).toEqual({
      codes: ["SCHEDULE_TO_START_TIMEOUT", "SCHEDULE_TO_CLOSE_TIMEOUT"],
      result: new Date(10_000),
      sent: 1
    })
  })

  test("blames a timeout on the time without a worker, although one has come since", function* () {
    const job = yield* Mail.start(ada, { timeouts: { scheduleToStart: 500 } })
    const run = yield* Workflow.make("Late").start(undefined, { timeout: 500 })
    yield* Effect.delay(startWorker([mail, Workflow.make("Late").implement(() => Effect.void)]), 3000)
    yield* Effect.sleep(1000)
    for (const { id } of [job, run]) expect((yield* Diagnosis.ofRun(id))[0].cause).toBe("MISSING_POLLERS")
  })

  test("restarts a job that has failed at once", function* () {
    let tries = 0
    yield* startWorker([Mail.implement(({ to }) => (tries++ === 0 ? new Bounced({ to, at: new Date(0) }) : sentAt))])
    yield* Effect.flip(execute({ id: "a" }))
    expect(yield* execute({ id: "a", ifExists: "restartIfFailed" })).toEqual(new Date(0))
  })

  test("never runs a job that is cancelled before a worker has it", function* () {
    const job = yield* Effect.tap(Mail.start(ada), ({ id }) => Runs.cancel(id))
    yield* startWorker([Mail.implement(() => Effect.die("It ran."))])
    expect((yield* Effect.flip(job.result)).reason._tag).toBe("Cancelled")
    expect(tags(yield* Runs.history(job.id))).not.toContain("ActivityFailed")
  })

  test("goes on with another worker between two attempts, and replays", function* () {
    const first = yield* startWorker([Mail.implement(() => Effect.fail(unavailable))])
    const job = yield* Mail.start(ada, { delay: 100 })
    yield* Effect.delay(first.stop, 500)
    yield* startWorker([mail])
    expect(yield* job.result).toEqual(new Date(1100))
    expect(yield* TestEngine.replay([], yield* Runs.exportHistory(job.id))).toBeUndefined()
  })

  test("refuses invalid options, and stores nothing", function* () {
    const options = [
      { priority: 0 },
      { priority: "1" },
      { fairness: "" },
      { idempotencyKey: "\n" },
      { retry: { maxAttempts: 9 } }
    ]
    expect(yield* Effect.forEach(options, (own) => problem(Mail.start(ada, own)))).toEqual([
      'Run "Mail" is invalid: priority must be a whole number from 1 (first) to 5, but is 0.',
      'Run "Mail" is invalid: priority must be a whole number from 1 (first) to 5, but is "1".',
      'Run "Mail" is invalid: fairness must be a string that is not empty.',
      'Run "Mail" is invalid: its idempotencyKey must not contain control characters.',
      expect.stringContaining("maxAttempts")
    ])
    expect(yield* Runs.list()).toEqual([])
  })
})

it.effect("runs a job on TestEngine", () =>
  Effect.gen(function* () {
    const start = yield* TestEngine.run(now)
    expect(yield* TestEngine.run(execute({ delay: "1 day" }))).toEqual(new Date(start + 86_400_000))
  }).pipe(Effect.provide(TestEngine.layer([mail])))
)
