// What a call means is the same under layerLocal and in a workflow.
import { describe, expect, it } from "@effect/vitest"
import { Effect, Schedule, Schema } from "effect"
import { Activity, RestClient, Sftp, Workflow } from "effect-pulse"
import { TestEngine, TestRest, TestSftp } from "effect-pulse/testing"
import { Flow } from "../support/flows.ts"
import { exactly, now, startWorker, withEngine } from "../support/world.ts"

const Chore = Activity.make("Chore", { payload: Schema.Int })
const job = Chore.implement((millis) => (millis < 0 ? Effect.fail({ status: 503 }) : Effect.sleep(millis)))

/** How a call ends, and when. */
const ending = (call) =>
  Effect.all({ outcome: Effect.match(call, { onSuccess: () => "done", onFailure: (error) => error.code }), at: now })

const places = {
  "under layerLocal": (handlers, body) =>
    TestEngine.run(Effect.provide(body, Activity.layerLocal(handlers))).pipe(Effect.provide(TestEngine.layer([]))),
  "in a workflow": (handlers, body) =>
    Effect.provide(TestEngine.run(Flow.execute()), TestEngine.layer([...handlers, Flow.implement(() => body)]))
}

describe.each(Object.entries(places))("a call %s", (_, run) => {
  const behind = (limit, ...calls) =>
    run(
      [job],
      Effect.all(
        calls.map(([at, millis, options]) => Effect.delay(ending(Chore.execute(millis, { limit, ...options })), at)),
        { concurrency: "unbounded" }
      )
    )

  it.effect.each([
    [{ scheduleToStart: 1000 }, 1, { outcome: "SCHEDULE_TO_START_TIMEOUT", at: 1010 }],
    [{ scheduleToClose: 1000 }, 1, { outcome: "SCHEDULE_TO_CLOSE_TIMEOUT", at: 1010 }],
    [{ scheduleToStart: 1000, scheduleToClose: 1000 }, 1, { outcome: "SCHEDULE_TO_CLOSE_TIMEOUT", at: 1010 }],
    [{ scheduleToClose: 6000 }, 2000, { outcome: "SCHEDULE_TO_CLOSE_TIMEOUT", at: 6010 }],
    [{ scheduleToStart: 6000, startToClose: 3000 }, 2000, { outcome: "done", at: 7000 }]
  ])("counts the wait for its limit against %j", ([timeouts, millis, expected]) =>
    Effect.gen(function* () {
      const ends = yield* behind({ concurrency: 1 }, [0, 5000], [10, millis, { timeouts }], [20, 0])
      expect(ends).toEqual([
        { outcome: "done", at: 5000 },
        expected,
        { outcome: "done", at: Math.max(5000, expected.at) }
      ])
    })
  )

  it.effect("counts that wait for a retry from the end of its backoff", () =>
    Effect.gen(function* () {
      const options = { retry: exactly(100), timeouts: { scheduleToStart: 1000 } }
      const [first] = yield* behind({ concurrency: 1 }, [0, -1, options], [10, 5000])
      expect(first).toEqual({ outcome: "SCHEDULE_TO_START_TIMEOUT", at: 1100 })
    })
  )

  it.effect("uses none of a rate if it gives up waiting", () =>
    Effect.gen(function* () {
      const impatient = [10, 0, { timeouts: { scheduleToStart: 100 } }]
      expect((yield* behind({ ratePerSecond: 1 }, [0, 0], impatient, impatient, [20, 0])).at(-1)).toEqual({
        outcome: "done",
        at: 1000
      })
    })
  )

  it.effect("has its own idempotency key on each attempt, and its inner calls follow from that", () =>
    Effect.gen(function* () {
      const keys = []
      const [Outer, Inner] = [Activity.make("Outer", { retry: exactly(1, 1) }), Activity.make("Inner")]
      const note = (_, { idempotencyKey }) => Effect.sync(() => void keys.push(idempotencyKey))
      const outer = Outer.implement((_, attempt) =>
        Effect.all([note(_, attempt), Inner.execute(), Effect.fail({ status: 503 })])
      )
      const call = Effect.retry(Outer.execute(undefined, { idempotencyKey: "batch 7" }), { times: 1 })
      yield* run([outer, Inner.implement(note)], ending(call))
      expect(keys).toEqual(Array(4).fill(["batch 7", keys[1]]).flat())
      expect(keys[1]).toMatch(/^batch 7-/)
    })
  )

  it.effect.each(["", "a\nb", "x".repeat(1001), 7])(
    "fails, and does not park, on a key that is invalid: %#",
    (idempotencyKey) =>
      Effect.gen(function* () {
        expect(yield* run([job], ending(Chore.execute(0, { idempotencyKey })))).toEqual({
          outcome: "INVALID_IDEMPOTENCY_KEY",
          at: 0
        })
      })
  )

  it.effect("sends its key to a REST API, and waits for an earlier call that still has it in use", () =>
    Effect.gen(function* () {
      const [Api, keys] = [RestClient.make("api", { retry: exactly(5) }), []]
      const api = TestRest.implement(Api, ({ headers }) => ({
        status: keys.push(headers["idempotency-key"]) === 1 ? 409 : 201
      }))
      expect(yield* run([api], ending(Api.post("/rows", { idempotencyKey: "März.csv:7 %" })))).toEqual({
        outcome: "done",
        at: 5
      })
      expect(keys).toEqual(Array(2).fill("M%C3%A4rz.csv:7%20%25"))
    })
  )
})

it.effect("keeps the files of two transfers apart that share a key", () =>
  Effect.gen(function* () {
    const [Bank, server] = [Sftp.make("bank"), TestSftp.make()]
    const write = (name) => Bank.write({ path: `/${name}`, content: name.repeat(100_000), idempotencyKey: "day 1" })
    const both = Effect.all([write("a"), write("b")], { concurrency: 2 })
    yield* places["in a workflow"]([server.implement(Bank)], Effect.as(both, null))
    expect([server.text("/a"), server.text("/b")]).toEqual(["a".repeat(100_000), "b".repeat(100_000)])
  })
)

it.effect("gives inner calls the same keys under a chosen one, however their payloads are spelled", () =>
  Effect.gen(function* () {
    const [Outer, Inner, keys] = [
      Activity.make("Outer", { payload: Schema.Json }),
      Activity.make("Inner", { payload: Schema.Json }),
      new Set()
    ]
    const handlers = [
      Outer.implement((payload) => Inner.execute(payload)),
      Inner.implement((_, attempt) => Effect.sync(() => void keys.add(attempt.idempotencyKey)))
    ]
    const calls = Effect.forEach([{ a: 1, b: 2 }, { b: 2, a: 1, c: null }, { a: 2 }], (payload) =>
      Outer.execute(payload, { idempotencyKey: "k" })
    )
    yield* places["under layerLocal"](handlers, calls)
    expect(keys.size).toBe(2)
  })
)

it.effect("gives a supervised Effect the key that it names", () =>
  Effect.gen(function* () {
    const { idempotencyKey } = yield* Activity.supervise(Activity.attempt, { name: "one", idempotencyKey: "k" })
    expect(idempotencyKey).toBe("k")
  })
)

it("refuses a key on a definition, which every call would share", () => {
  expect(() => Activity.make("Pay", { idempotencyKey: "k" })).toThrow("Pass it to each call")
  expect(() => RestClient.make("api", { idempotencyKey: "k" })).toThrow("Pass it to each call")
})

it.effect("keeps the keys of a block that starts over on another worker", () =>
  withEngine(function* () {
    const posted = new Set()
    const Post = Activity.make("Post")
    const post = Post.implement((_, { idempotencyKey }) =>
      Effect.delay(
        Effect.sync(() => void posted.add(idempotencyKey)),
        100
      )
    )
    const block = Effect.forEach([1, 2, 3], (batch) => Post.execute(undefined, { idempotencyKey: `batch ${batch}` }), {
      discard: true
    })
    const handlers = [
      post,
      Flow.implement(() => Effect.as(Effect.retry(Workflow.onOneWorker(block), { times: 1 }), null))
    ]
    const first = yield* startWorker(handlers)
    const { result } = yield* Flow.start()
    yield* Effect.all([Effect.delay(first.stop, 250), startWorker(handlers), result])
    expect([...posted]).toEqual(["batch 1", "batch 2", "batch 3"])
  })
)

it("says what to write in place of a Schedule, which cannot be stored", () => {
  expect(() => Activity.make("Pay", { retry: Schedule.exponential(100) })).toThrow(
    /it is a Schedule, which is code.*stored with each call.*write \{ delay: 100 \}/
  )
})

it.effect("says what to do about a call that nothing can run", () =>
  Effect.map(Effect.catchDefect(Activity.make("Charge").execute(), Effect.succeed), ({ message }) =>
    expect(message).toMatch(/^Activity "Charge" was executed where nothing can run it. Call it in a workflow/)
  )
)
