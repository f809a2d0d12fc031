// An unknown option may be a misspelt safeguard.
import { expect, it } from "@effect/vitest"
import { Cause, Effect, Layer } from "effect"
import { Activity, Engine, Runs, Schedules, Signal, Update, Worker, Workflow } from "effect-pulse"
import * as Outbox from "effect-pulse/Outbox"
import { TestEngine } from "effect-pulse/testing"
import { builtInTicker } from "../../src/runtime/schedules/ticker.ts"

const [Flow, Step, Go, Ask] = [Workflow.make("Flow"), Activity.make("Step"), Signal.make("Go"), Update.make("Ask")]
const daily = { workflow: Flow, cron: "@daily" }

const problemOf = (make) =>
  Effect.suspend(make).pipe(
    Effect.provide([Engine.layerMemory, Activity.layerLocal([Step.implement(() => Effect.void)])]),
    Effect.matchCause({ onSuccess: () => "taken", onFailure: (cause) => Cause.squash(cause).message })
  )

it.effect.each([
  ["a start", "ifExist", "ifExists", (given) => Flow.start(undefined, given)],
  ["an execute", "timeouts", "timeout", (given) => Flow.execute(undefined, given)],
  ["a job", "idempotencykey", "idempotencyKey", (given) => Step.start(undefined, given)],
  ["a job's limit", "concurency", "concurrency", (limit) => Step.start(undefined, { limit })],
  ["a call", "atmostOnce", "atMostOnce", (given) => Step.execute(undefined, given)],
  ["a call's limit", "ratePerSec", "ratePerSecond", (limit) => Step.execute(undefined, { limit })],
  ["a signal", "keys", "key", (given) => Go.send("run", undefined, given)],
  ["a request", "Key", "key", (given) => Ask.execute("run", undefined, given)],
  ["startOrSignal", "keys", "key", (given) => Flow.startOrSignal(undefined, { id: "run", signal: Go, ...given })],
  ["an activity", "timeout", "timeouts", (given) => Activity.make("A", given)],
  ["an activity's limit", "concurrent", "concurrency", (limit) => Activity.make("A", { limit })],
  ["a workflow", "succes", "success", (given) => Workflow.make("A", given)],
  ["an update", "errors", "error", (given) => Update.make("A", given)],
  ["supervise", "retries", "retry", (given) => Activity.supervise(Effect.void, { name: "A", ...given })],
  [
    "superviseWith",
    "timeout",
    "timeouts",
    (given) => Activity.superviseWith({ name: "A", ...given }, () => Effect.void)
  ],
  ["a worker", "tasklist", "taskList", (given) => Worker.layer({ handlers: [], ...given })],
  ["a resume", "fromstep", "fromStep", (given) => Runs.resume("run", given)],
  ["a cancellation", "notes", "note", (given) => Runs.cancel("run", given)],
  ["a listing", "label", "labels", (given) => Runs.list(given)],
  ["a bulk resume", "workflows", "workflow", (given) => Runs.resumeAll(given)],
  ["a bulk retry", "prefix", "idPrefix", (given) => Runs.retryNowAll(given)],
  ["a purge", "older", "olderThan", (given) => Runs.purge({ olderThan: 0, ...given })],
  ["a schedule", "timezone", "timeZone", (given) => Schedules.make("a", { ...daily, ...given })],
  ["a created schedule", "overlaps", "overlap", (given) => Schedules.create("a", { ...daily, ...given })],
  ["the outbox", "tableName", "table", (given) => Outbox.layer(given)],
  ["a test engine", "replays", "replay", (given) => Effect.scoped(Layer.build(TestEngine.layer([], given)))]
])("refuses an unknown option on %s, and names the nearest", ([, unknown, nearest, make]) =>
  Effect.map(
    problemOf(() => make({ [unknown]: 1 })),
    (problem) => expect(problem).toContain(`has no option "${unknown}". Did you mean "${nearest}"?`)
  )
)

it.effect("refuses an option that would be ignored where it is given", () =>
  Effect.gen(function* () {
    expect({
      bulkLimit: yield* problemOf(() => Runs.resumeAll({ limit: 10 })),
      purgeFilter: yield* problemOf(() => Runs.purge({ olderThan: 0, workflow: "Flow" })),
      timeout: yield* problemOf(() => Step.execute(undefined, { timeouts: { heartBeat: 1 } })),
      idOfCall: yield* problemOf(() => Step.execute(undefined, { id: "a" })),
      idAsText: yield* problemOf(() => Flow.start(undefined, "order:17"))
    }).toEqual({
      bulkLimit: expect.stringContaining('has no option "limit"'),
      purgeFilter: expect.stringContaining('has no option "workflow". It has olderThan.'),
      timeout: expect.stringContaining("There is no timeouts.heartBeat"),
      idOfCall: expect.stringContaining('has no option "id"'),
      idAsText: expect.stringContaining("takes its options as an object")
    })
  })
)

it.effect.each([
  [{ timeZone: "BST" }, '"Europe/London"'],
  [{ timeZone: "ist" }, '"Asia/Kolkata"'],
  [{ timeZone: "CEST" }, '"Europe/Berlin"'],
  [{ cron: "0 12 * * ? *" }, 'Write "0 12 * * *"'],
  [{ cron: "cron(15 10 ? * 2-6 *)" }, 'Write "15 10 * * MON-FRI"'],
  [{ cron: "0/15 * ? * MON *" }, 'Write "0/15 * * * MON"'],
  [{ cron: "0 8 1 * * 2030" }, 'Write "0 8 1 * *". A schedule has no year'],
  [{ cron: "0 0 12 * * ? *" }, 'Write "0 12 * * *"'],
  [{ cron: "0 0 12 ? * 2" }, 'as in "0 0 12 * * MON"'],
  [{ cron: "0 12 * * * *" }, 'write "12 * * * *". If it ends with a year, write "0 12 * * *"'],
  [{ cron: "30 9 * * 1 *" }, 'write "30 9 * * 1 ?". If it ends with a year, write "30 9 * * 1"']
])("refuses a schedule with %o, and says what to write", ([given, fix]) =>
  Effect.gen(function* () {
    expect({
      make: yield* problemOf(() => Schedules.make("a", { ...daily, ...given })),
      create: yield* problemOf(() => Schedules.create("a", { ...daily, ...given }))
    }).toEqual({ make: expect.stringContaining(fix), create: expect.stringContaining(fix) })
  })
)

it.each([
  "*/5 * * * * *",
  "0 30 9 * * *",
  "0 0 12 * * ?",
  "0 0 12 ? * MON",
  "30 9 * * 1 ?",
  "0 9 * * 1-5",
  "0 9 ? * MON-FRI/2"
])("takes the expression %s", (cron) =>
  expect(() => Schedules.make("a", { ...daily, cron, timeZone: "Japan" })).not.toThrow()
)

it.effect("keeps a stored schedule running, although a new one like it would be refused", () =>
  Effect.gen(function* () {
    const plan = { workflow: "Flow", cron: "0 12 * * ? *", timeZone: "BST", overlap: "skip", missed: "latest" }
    yield* builtInTicker.workflow.start(
      { plan, tick: 720_000, start: { workflow: "Flow", payload: null } },
      { id: "schedule:old" }
    )
    yield* Effect.sleep("2 hours")
    expect((yield* Runs.list({ workflow: "Flow" })).map(({ id }) => id)).toEqual([
      "old@1970-01-01T01:12:00Z",
      "old@1970-01-01T00:12:00Z"
    ])
  }).pipe(TestEngine.run, Effect.provide(TestEngine.layer([Flow.implement(() => Effect.void)])))
)
