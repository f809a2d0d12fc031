import { setTimeout } from "node:timers/promises"
import { expect, it } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { Activity, RestClient, Runs, Sftp, Workflow } from "effect-pulse"
import { TestEngine, TestRest, TestSftp } from "effect-pulse/testing"
import { now, unavailable } from "../support/world.ts"

const Work = Activity.make("Work", { success: Schema.Int })
const Flow = Workflow.make("Flow", { success: Schema.Unknown })
const run = (effect, handlers, options) => Effect.provide(TestEngine.run(effect), TestEngine.layer(handlers, options))
const flaky = Work.implement((_, { number }) => (number < 4 ? Effect.fail(unavailable) : Effect.succeed(number)))
const monthly = [flaky, Flow.implement(() => Effect.tap(Work.execute(), Effect.sleep("30 days")))]
const historyWith = (seed) =>
  run(Effect.andThen(Flow.execute(undefined, { id: "a" }), Effect.all([Runs.list(), Runs.history("a")])), monthly, {
    seed
  })

it.effect("gets through three default retries and a 30-day sleep", () =>
  Effect.gen(function* () {
    expect(yield* run(Flow.execute(), monthly)).toBe(4)
    expect(Math.floor(((yield* now) - 30 * 86_400_000) / 1000)).toBeOneOf([19, 20])
  })
)

it("gives the same history for the same seed, with no test framework's clock", async () => {
  const [first, again, other] = await Promise.all([1, 1, 2].map((seed) => Effect.runPromise(historyWith(seed))))
  expect(again).toEqual(first)
  expect(other).not.toEqual(first)
})

it.effect("does not jump during real I/O", () =>
  Effect.gen(function* () {
    const slow = Work.implement((_, { number }) => Effect.promise(() => setTimeout(30, number)))
    expect({
      result: yield* run(Flow.execute(), [
        slow,
        Flow.implement(() => Work.execute(undefined, { timeouts: { startToClose: 1 } }))
      ]),
      now: yield* now
    }).toEqual({ result: 1, now: 0 })
  })
)

it.effect("serves every task list, and lets a test call an activity directly", () =>
  Effect.gen(function* () {
    const calls = Effect.all([Flow.execute(undefined, { taskList: "a" }), Work.execute()])
    expect(yield* run(calls, [flaky, Flow.implement(() => Work.execute(undefined, { taskList: "b" }))])).toEqual([4, 4])
  })
)

it.effect("lets a test stop halfway, and shuts down under an attempt that cannot be interrupted", () =>
  Effect.gen(function* () {
    const halfway = Effect.flatMap(Flow.start(), ({ id }) => Effect.delay(Runs.describe(id), "10 seconds"))
    const described = yield* run(halfway, [
      Work.implement(() => Effect.uninterruptible(Effect.never)),
      Flow.implement(() => Work.execute())
    ])
    expect(described.activities[0].state).toBe("running")
  })
)

it.effect.each([
  [[], 'Workflow "Flow" has no handler'],
  [[Flow.implement(() => Work.execute())], 'Activity "Work" has no handler'],
  [[Flow.implement(() => Effect.promise(() => setTimeout(1)))], "is parked. The workflow's body waits for something"]
])("fails with the cause where it would hang (%#)", ([handlers, cause]) =>
  Effect.gen(function* () {
    expect((yield* Effect.flip(run(Flow.execute(), handlers))).message).toContain(cause)
  })
)

it.effect("stands in for a REST API", () =>
  Effect.gen(function* () {
    const Shop = RestClient.make("shop", { honoursIdempotencyKeys: true })
    const seen = []
    const replies = [
      { error: "ECONNRESET" },
      Effect.never,
      { status: 429, headers: { "retry-after": "60" } },
      { status: 201, body: { id: 7 } }
    ]
    const shop = TestRest.implement(Shop, (request) => (seen.push(request), replies[request.attempt - 1]))
    const post = Shop.post("/orders/{kind}", {
      path: { kind: "a b" },
      query: { dry: true },
      body: { count: 2 },
      schema: Schema.Struct({ id: Schema.Int })
    })
    expect(yield* run(Flow.execute(), [shop, Flow.implement(() => post)])).toMatchObject({
      status: 201,
      body: { id: 7 }
    })
    expect(seen[3]).toMatchObject({ method: "POST", path: "/orders/a%20b", query: { dry: "true" }, body: { count: 2 } })
    expect(Math.floor((yield* now) / 1000)).toBeOneOf([99, 100])
  })
)

it.effect("stands in for an SFTP server", () =>
  Effect.gen(function* () {
    const Bank = Sftp.make("bank")
    const server = TestSftp.make({ "/in/": "", "/out/old.ack": "old" })
    server.failNext({ operation: "write", times: 2 })
    server.failNext({ operation: "read", hang: true })
    const body = Effect.fnUntraced(function* () {
      yield* Bank.write({ path: "/in/a.csv", content: "1,2" })
      const refusals = yield* Effect.forEach(["/in/a.csv", "/nowhere/a.csv"], (path) =>
        Effect.flip(Bank.write({ path, content: "" }))
      )
      yield* Bank.waitFor({ path: "/out/a.ack", every: "1 minute", timeout: "2 hours" })
      yield* Bank.makeDirectory({ path: "/done/2026" })
      yield* Bank.rename({ from: "/out/a.ack", to: "/done/2026/a.ack" })
      yield* Bank.remove({ path: "/out/old.ack" })
      const listed = yield* Bank.list({ path: "/", recursive: true, pattern: "*.ack" })
      return { refusals: refusals.map((error) => error.code), text: yield* Bank.read({ path: listed[0].path }) }
    })
    const acknowledge = Effect.delay(
      Effect.sync(() => server.put("/out/a.ack", "ok")),
      "1 hour"
    )
    const [result] = yield* run(Effect.all([Flow.execute(), acknowledge], { concurrency: 2 }), [
      server.implement(Bank),
      Flow.implement(body)
    ])
    expect(result).toEqual({ refusals: ["FILE_EXISTS", "NO_SUCH_FILE"], text: "ok" })
    expect({ paths: server.paths(), text: server.text("/in/a.csv") }).toEqual({
      paths: ["/done/2026/a.ack", "/in/a.csv"],
      text: "1,2"
    })
  })
)
