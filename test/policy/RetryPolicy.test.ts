import { describe, expect, it } from "@effect/vitest"
import { Duration, Effect, Schedule } from "effect"
import { Classification, RetryPolicy } from "effect-pulse"
import { waitAfter } from "../../src/policy/backoff.ts"
import { now, onJumpingClock, unavailable } from "../support/world.ts"

const waitsOf = Effect.fnUntraced(function* (policy) {
  const step = yield* Schedule.toStep(RetryPolicy.toSchedule(policy))
  const waits = []
  yield* Effect.ignore(
    Effect.forever(Effect.map(step(0, undefined), ([, wait]) => waits.push(Duration.toMillis(wait))))
  )
  return waits
})

describe("a policy's fields", () => {
  it("has three presets", () => {
    const numbers = ({ delay, maxAttempts, maxDelay, maxJitter }) => ({ maxAttempts, delay, maxDelay, maxJitter })
    expect([RetryPolicy.default, RetryPolicy.quick, RetryPolicy.patient].map(numbers)).toEqual([
      { maxAttempts: 3, delay: 3000, maxDelay: 10_000, maxJitter: 500 },
      { maxAttempts: 2, delay: 1000, maxDelay: 3000, maxJitter: 200 },
      { maxAttempts: 3, delay: 5000, maxDelay: 20_000, maxJitter: 1000 }
    ])
  })

  it("refuses more than five retries unless code moves the limit", () => {
    expect(() => RetryPolicy.make({ maxAttempts: 6 })).toThrow("maxAttempts is 6, above the limit of 5")
    expect(() => RetryPolicy.make({ maxAttempts: 4 }, { attemptLimit: 3 })).toThrow("above the limit of 3")
    expect(RetryPolicy.make({ maxAttempts: 50 }, { attemptLimit: 50 }).maxAttempts).toBe(50)
  })

  it.each([-1, 1.5, NaN, Infinity, null, "many"])("refuses a count of %s", (maxAttempts) => {
    expect(() => RetryPolicy.make({ maxAttempts })).toThrow("maxAttempts must be a whole number, 0 or more")
  })

  it.each([-1, NaN, Infinity, null, "soon", "-5s"])("refuses a delay of %s", (delay) => {
    expect(() => RetryPolicy.make({ delay })).toThrow("delay must be whole milliseconds")
  })
})

describe("the waits", () => {
  it.effect("double up to the cap", () =>
    Effect.gen(function* () {
      const policy = RetryPolicy.make({ maxAttempts: 5, delay: "1 second", maxDelay: "5 seconds", maxJitter: 0 })
      expect(yield* waitsOf(policy)).toEqual([1000, 2000, 4000, 5000, 5000])
      expect(yield* waitsOf(RetryPolicy.none)).toEqual([])
    })
  )

  it.effect.each([0, 1, 3000])(
    "stay whole and within cap plus jitter over 10,000 retries from a delay of %s",
    (delay) =>
      Effect.gen(function* () {
        const policy = RetryPolicy.make({ maxAttempts: 10_000, delay }, { attemptLimit: 10_000 })
        const scheduled = yield* waitsOf(policy)
        const resumed = yield* Effect.forEach(scheduled, (_, index) => waitAfter(policy, index + 1))
        expect(scheduled).toHaveLength(10_000)
        expect(
          [...scheduled, ...resumed].filter((wait) => !(Number.isInteger(wait) && wait >= 0 && wait <= 10_500))
        ).toEqual([])
        expect(yield* waitAfter(policy, 10_001)).toBeUndefined()
      })
  )

  it.effect("work in a plain Effect.retry", () =>
    Effect.gen(function* () {
      const policy = RetryPolicy.make({ maxJitter: 0 })
      const times = []
      const call = Effect.flatMap(now, (at) => Effect.fail(times.push(at) < 3 ? unavailable : { status: 404 }))
      const error = yield* Effect.flip(
        Effect.retry(call, { schedule: RetryPolicy.toSchedule(policy), while: RetryPolicy.isRetryable(policy) })
      )
      expect({ times, error }).toEqual({ times: [0, 3000, 9000], error: { status: 404 } })
    }).pipe(onJumpingClock)
  )
})

describe("the six rules", () => {
  it.each([
    [{ retryableErrorCodes: [404], retryableCategories: ["NOT_FOUND"] }, 404, false, 1],
    [{ retryableErrorCodes: [400] }, 400, false, 1],
    [{ retryableErrorCodes: [503], nonRetryableErrorCodes: [503] }, 503, false, 2],
    [{ retryableErrorCodes: [503], nonRetryableCategories: ["SERVICE_UNAVAILABLE"] }, 503, true, 3],
    [{ retryableCategories: ["RATE_LIMITED"], nonRetryableCategories: ["RATE_LIMITED"] }, 429, false, 4],
    [{ retryableCategories: ["AUTHENTICATION"] }, 401, true, 5],
    [{}, 500, true, 6],
    [{}, 401, false, 6]
  ])("under %j, status %i gives retry %s by rule %i", (fields, status, retry, rule) => {
    expect(RetryPolicy.decide(RetryPolicy.make(fields), Classification.fromStatus(status))).toEqual({ retry, rule })
  })

  it("retry five categories by default", () => {
    const retried = Classification.categories.filter(
      (category) => RetryPolicy.decide(RetryPolicy.default, { category, code: "X" }).retry
    )
    expect(retried).toEqual(["NETWORK", "TIMEOUT", "SERVER_ERROR", "SERVICE_UNAVAILABLE", "RATE_LIMITED"])
  })
})
