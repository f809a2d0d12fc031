import { describe, expect, it } from "@effect/vitest"
import { Effect, Schedule, Schema } from "effect"
import { Activity, RetryPolicy, Runs, Signal, Workflow } from "effect-pulse"
import { isSameData } from "../../src/internal/roundTrip.ts"
import { Flow, withRestarts } from "../support/flows.ts"
import { exactly, onJumpingClock, recordLogs, startWorker, withEngine } from "../support/world.ts"

const test = (name, body) => it.effect(name, () => withEngine(body))
const nest = (depth, inner = "") => JSON.parse("[".repeat(depth) + inner + "]".repeat(depth))
const tooDeep = "is nested too deeply: the limit is 1000 levels"

/** Runs a call that fails, in a body that is replayed afterwards, and gives its error's message. */
const failureInBody = (call, handlers = []) =>
  withRestarts(
    Flow,
    () =>
      Effect.tap(
        Effect.map(Effect.flip(call), (error) => error.message),
        Effect.sleep(2000)
      ),
    handlers
  )

describe("an invalid option", () => {
  const Sync = Activity.make("Sync", {
    payload: Schema.Unknown,
    limit: { concurrency: 2, key: (payload) => payload.tenant }
  })
  const Child = Workflow.make("Child")
  const Ping = Signal.make("Ping")
  const sync = (options) => Sync.execute({ tenant: "a" }, options)
  const calls = [
    [Sync.execute({ tenant: "" }), "INVALID_OPTION (VALIDATION): limit.key must be a string that is not empty"],
    [Sync.execute({ tenant: "a\nb" }), "limit.key must not contain control characters"],
    [Sync.execute({ tenant: "a".repeat(1001) }), "limit.key has 1001 characters"],
    [Sync.execute(null), "limit.key threw: Cannot read properties of null"],
    [sync({ limit: { concurrency: 0 } }), "limit.concurrency must be a whole number"],
    [sync({ limit: { ratePerSecond: 1e-320 } }), "limit.ratePerSecond must be above zero"],
    [sync({ taskList: "" }), "A task list's name must be a string"],
    [sync({ timeouts: { startToClose: -1 } }), "timeouts.startToClose must be a duration above zero"],
    [sync({ retry: { maxAttempts: 99 } }), "Invalid retry policy: maxAttempts"],
    [sync({ retry: 3 }), "Invalid retry policy"],
    [sync({ retry: "" }), "A policy's name must be a string"],
    [Child.start(undefined, { id: "" }), "its id must be a string"],
    [Child.start(undefined, { delay: -5 }), "delay must be a duration"],
    [Child.execute(undefined, { timeout: "soon" }), "timeout must be a duration"],
    [Child.start(undefined, { taskList: "\0" }), "its task list's name must not contain"],
    [Child.start(undefined, { ifExists: "replace" }), "ifExists must be one of"],
    [Ping.send("run", undefined, { key: "" }), "the signal's key must be a string"]
  ]
  for (const [call, message] of calls) {
    test(`fails its call with "${message}"`, function* () {
      expect(yield* failureInBody(call)).toContain(message)
    })
  }

  test("is stored in a form that can be replayed, if it only has the wrong type", function* () {
    const call = sync({ atMostOnce: "yes", autoHeartbeat: 1, limit: { ratePerSecond: "5" } })
    const body = () => Effect.as(Effect.andThen(call, Effect.sleep(2000)), "done")
    expect(yield* withRestarts(Flow, body, [Sync.implement(() => Effect.void)])).toBe("done")
  })
})

const Tree = Schema.Array(Schema.suspend(() => Tree))

describe.each(Object.entries({ "any JSON": Schema.Unknown, "a recursive Schema": Tree }))("depth of %s", (_, Value) => {
  const Echo = Activity.make("Echo", { payload: Value, success: Value })
  const Make = Activity.make("Make", { payload: Schema.String, success: Value, error: Value, checkpoint: Value })
  const Deep = Workflow.make("Deep", { payload: Value, success: Value, error: Value })
  const Note = Signal.make("Note", Value)

  test("may be 1,000", function* () {
    yield* startWorker([Deep.implement((value) => Echo.execute(value)), Echo.implement(Effect.succeed)], {
      cachedRuns: 0
    })
    expect(JSON.stringify(yield* Deep.execute(nest(1000)))).toHaveLength(2000)
  })

  for (const depth of [1001, 100_000]) {
    const value = nest(depth)

    test(`is refused at ${depth} in a start and a signal`, function* () {
      expect((yield* Effect.flip(Deep.start(value))).message).toContain(`its payload ${tooDeep}`)
      expect((yield* Effect.flip(Note.send("run", value))).message).toContain(`its signal ${tooDeep}`)
    })

    test(`is refused at ${depth} in a call, also on replay`, function* () {
      expect(yield* failureInBody(Echo.execute(value))).toContain(`Its payload ${tooDeep}`)
    })

    for (const what of ["result", "error", "checkpoint"]) {
      test(`is refused at ${depth} in an activity's ${what}`, function* () {
        const make = Make.implement((_, { heartbeat }) => {
          if (what === "checkpoint") return Effect.andThen(heartbeat(value), Effect.never)
          return what === "result" ? Effect.succeed(value) : Effect.fail(value)
        })
        expect(yield* failureInBody(Make.execute(what), [make])).toContain(`Its ${what} ${tooDeep}`)
      })
    }

    for (const [what, end] of Object.entries({ result: Effect.succeed, error: Effect.fail })) {
      test(`fails a run at ${depth} in its ${what}`, function* () {
        yield* startWorker([Deep.implement(() => end(value))])
        expect((yield* Effect.flip(Deep.execute([], { id: "run" }))).message).toContain(`its ${what} ${tooDeep}`)
        expect((yield* Runs.describe("run")).status).toBe("failed")
      })
    }
  }
})

it("compares stored data at any depth", () => {
  expect({
    same: isSameData(nest(50_000, 1), nest(50_000, 1)),
    different: isSameData(nest(50_000, 1), nest(50_000, 2))
  }).toEqual({ same: true, different: false })
})

describe("size", () => {
  const startWith = (payload, value) => Workflow.make("Large", { payload }).start(value)

  test("is refused without reading the whole of a value that is far too large", function* () {
    let reads = 0
    const item = Object.defineProperty({}, "text", { enumerable: true, get: () => (reads++, "x".repeat(1000)) })
    for (const schema of [Schema.Unknown, Schema.Json, Schema.Array(Schema.Struct({ text: Schema.String }))]) {
      reads = 0
      const { reason } = yield* Effect.flip(startWith(schema, Array(1_000_000).fill(item)))
      expect(reason).toMatchObject({ _tag: "PayloadTooLarge", isEstimate: true })
      expect(reads).toBeLessThan(5000)
    }
  })

  test("may be exactly 2 MiB, and counts no key that the Schema leaves out", function* () {
    const text = "x".repeat(2 ** 21 - 2)
    yield* startWith(Schema.String, text)
    yield* startWith({ id: Schema.Int }, { id: 1, bulk: text.repeat(3), deep: nest(5000) })
    expect((yield* Effect.flip(startWith(Schema.String, `${text}x`))).reason).toMatchObject({ size: 2 ** 21 + 1 })
  })
})

describe("a supervised call", () => {
  const failureOf = (retry, attempt) =>
    Activity.superviseWith({ name: "Poll", retry, timeouts: { startToClose: 10 } }, attempt).pipe(
      Effect.flip,
      Effect.provide(recordLogs().layer),
      onJumpingClock
    )
  const numbers = ({ attempts }) => attempts.map(({ number }) => number)
  const upTo = (from, to) => Array.from({ length: to - from + 1 }, (_, i) => from + i)

  it.effect("keeps the first and the latest ten of many attempts under a Schedule, and counts them all", () =>
    Effect.gen(function* () {
      const error = yield* failureOf(Schedule.recurs(149), () => Effect.never)
      expect(numbers(error)).toEqual([1, ...upTo(141, 150)])
      expect(error.message).toContain("on attempt 150 of 150")
    })
  )

  it.effect("keeps 100 attempts under a Schedule, and all under a policy", () =>
    Effect.gen(function* () {
      expect(numbers(yield* failureOf(Schedule.recurs(99), () => Effect.never))).toEqual(upTo(1, 100))
      const policy = RetryPolicy.make(exactly(1, 119), { attemptLimit: 119 })
      expect(numbers(yield* failureOf(policy, () => Effect.never))).toEqual(upTo(1, 120))
    })
  )
})
