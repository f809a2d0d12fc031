// Calls inside a handler: their own retries, their rate, and their keys.
import { expect, it } from "@effect/vitest"
import { Effect, Option, Schedule, Schema, Stream } from "effect"
import { Activity, RestClient } from "effect-pulse"
import { TestEngine, TestRest } from "effect-pulse/testing"
import { exactly, now } from "../support/world.ts"

const Api = RestClient.make("api", { honoursIdempotencyKeys: true })

/** Runs `work` as the handler of a job with a short heartbeat timeout. It gives the result or the error's code. */
const inHandler = (work, answer, options = {}) => {
  const Outer = Activity.make("Outer", {
    success: Schema.Json,
    timeouts: { heartbeat: 1000 },
    retry: exactly(0, 0),
    ...options
  })
  const handlers = [Outer.implement((_, attempt) => work(attempt)), TestRest.implement(Api, answer)]
  return Effect.flatMap(Outer.start(), ({ result }) => result).pipe(
    Effect.catch((error) => Effect.succeed(error.code)),
    TestEngine.run,
    Effect.provide(TestEngine.layer(handlers))
  )
}

it.effect("retries in place under one key, and beats during a wait that is longer than the heartbeat timeout", () =>
  Effect.gen(function* () {
    const keys = []
    const answer = ({ headers }) => ({ status: keys.push(headers["idempotency-key"]) < 3 ? 503 : 200 })
    const endedAt = yield* inHandler(() => Effect.andThen(Api.post("/", { retry: exactly(60_000) }), now), answer)
    expect({ endedAt, sent: keys.length, keys: new Set(keys).size }).toEqual({ endedAt: 120_000, sent: 3, keys: 1 })
  })
)

it.effect.each([
  ["gets one try if it gives no policy", undefined, {}, { code: "HTTP_500", sent: 1 }],
  ["gets one try inside an atMostOnce activity", exactly(0), { atMostOnce: true }, { code: "HTTP_500", sent: 1 }],
  ["is refused if its policy does not exist", "unknown", {}, { code: "INVALID_OPTION", sent: 0 }],
  ["is refused if it gives a Schedule", Schedule.recurs(3), {}, { code: "INVALID_OPTION", sent: 0 }]
])("%s", ([_, retry, options, expected]) =>
  Effect.gen(function* () {
    let sent = 0
    const code = yield* inHandler(
      () => Api.post("/", { retry }),
      () => (sent++, { status: 500 }),
      options
    )
    expect({ code, sent }).toEqual(expected)
  })
)

it.effect("paces each call by its rate, for each tenant on its own, and beats meanwhile", () =>
  Effect.gen(function* () {
    const call = (tenant) => Effect.andThen(Api.for(tenant).get("/", { limit: { ratePerSecond: 0.2 } }), now)
    const times = yield* inHandler(
      () => Effect.forEach(["a", "a", "b", "a"], call, { concurrency: 4 }),
      () => ({})
    )
    expect(times).toEqual([0, 5000, 0, 10_000])
  })
)

it.effect("knows that a 404 to a DELETE that it has repeated in place is a success", () =>
  Effect.gen(function* () {
    const remove = () => Effect.map(Api.delete("/", { retry: exactly(0) }), ({ status }) => status)
    const after = (error) => inHandler(remove, ({ attempt }) => (attempt === 1 ? { error } : { status: 404 }))
    expect({ afterReset: yield* after("ECONNRESET"), afterRefusal: yield* after("ECONNREFUSED") }).toEqual({
      afterReset: 404,
      afterRefusal: "HTTP_404"
    })
  })
)

it.effect("gives large bytes the same key on each attempt, and another key if one byte differs", () =>
  Effect.gen(function* () {
    const keys = []
    const bodies = [0xfe, 0xff].map((last) => Buffer.alloc(2_200_000).fill(last, 2_199_999))
    const post = ({ number }) =>
      Effect.forEach(number === 1 ? bodies : [bodies[1]], (body) => Api.post("/", { body }), { discard: true })
    const answer = ({ headers }) => ({ status: keys.push(headers["idempotency-key"]) === 2 ? 503 : 200 })
    yield* inHandler((attempt) => Effect.as(post(attempt), null), answer, { retry: exactly(0) })
    expect(keys.map((key) => keys.indexOf(key))).toEqual([0, 1, 1])
  })
)

it.effect("goes on after the cursor in its checkpoint, also after the last page", () =>
  Effect.gen(function* () {
    const [asked, handled] = [[], []]
    const answer = ({ query }) => {
      const page = Number(query.page ?? 1)
      if (asked.push(page) === 2) return { status: 503 }
      return { body: page, headers: page < 3 ? { link: `<?page=${page + 1}>; rel="next"` } : {} }
    }
    const work = ({ checkpoint, heartbeat, number }) =>
      Api.pages("/orders", { schema: Schema.Int, next: "link", from: Option.getOrUndefined(checkpoint) }).pipe(
        Stream.runForEach(({ body, cursor }) => (handled.push(body), heartbeat(cursor))),
        Effect.andThen(number < 3 ? Effect.fail({ status: 500 }) : Effect.succeed(number))
      )
    const attempts = yield* inHandler(work, answer, { retry: exactly(0) })
    expect({ attempts, asked, handled }).toEqual({ attempts: 3, asked: [1, 2, 2, 3], handled: [1, 2, 3] })
  })
)
