// A body's time is the time of its latest input, and its random numbers are seeded by its run's key. So a replay sees
// the same values.
import type * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Random from "effect/Random"
import { seededRandom } from "../../internal/random.ts"
import type { SandboxOptions } from "./Sandbox.ts"

/** The `Clock` of a body, given its time and its sleep in milliseconds. */
export const makeClock = (now: () => number, sleep: (millis: number) => Effect.Effect<void>): Clock.Clock => {
  const nanos = (): bigint => BigInt(Math.floor(now())) * 1_000_000n
  return {
    currentTimeMillisUnsafe: now,
    currentTimeMillis: Effect.sync(now),
    currentTimeNanosUnsafe: nanos,
    currentTimeNanos: Effect.sync(nanos),
    monotonicTimeNanosUnsafe: nanos,
    monotonicTimeNanos: Effect.sync(nanos),
    sleep: (duration) => Effect.suspend(() => sleep(Duration.toMillis(duration)))
  }
}

/**
 * The values behind a body's `Date`, `Math.random` and UUIDs. Effect calls `Math.random` when it first hashes an
 * object, which a replay may not need to do. So `Math.random` is seeded again at each step, and shares no generator
 * with the UUIDs or with `Random`.
 */
export const makeGlobals = (seed: string, now: () => number, steps: () => number): SandboxOptions["globals"] => {
  let chance: { readonly step: number; readonly random: Random.Random } | undefined
  const random = (): number => {
    const step = steps()
    if (chance?.step !== step) chance = { step, random: seededRandom(`${seed}/random/${step}`) }
    return chance.random.nextDoubleUnsafe()
  }
  return { now: () => Math.floor(now()), random, uuids: seededRandom(`${seed}/uuids`) }
}
