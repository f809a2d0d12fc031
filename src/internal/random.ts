import type * as Random from "effect/Random"

/**
 * A run's own `Random`: the sfc32 generator, seeded from the run's key. Stored runs replay against its output, so it
 * must never change.
 */
export const seededRandom = (seed: string): Random.Random => {
  let state: Int32Array | undefined

  const next = (s: Int32Array): number => {
    const result = (s[0]! + s[1]! + s[3]!++) | 0
    s[0] = s[1]! ^ (s[1]! >>> 9)
    s[1] = s[2]! + (s[2]! << 3)
    s[2] = ((s[2]! << 21) | (s[2]! >>> 11)) + result
    return result >>> 0
  }

  // Most runs draw nothing, so seeding waits for the first draw.
  const seeded = (): Int32Array => {
    const s = new Int32Array(4)
    for (let i = 0; i < seed.length + 16; i++) {
      s[0]! ^= seed.charCodeAt(i)
      next(s)
    }
    return s
  }

  const nextDoubleUnsafe = (): number => {
    state ??= seeded()
    return ((next(state) >>> 5) * 2 ** 26 + (next(state) >>> 6)) / 2 ** 53
  }

  return {
    nextDoubleUnsafe,
    nextIntUnsafe: () => Math.trunc((nextDoubleUnsafe() * 2 - 1) * Number.MAX_SAFE_INTEGER)
  }
}
