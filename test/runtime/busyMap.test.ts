import { expect, it } from "@effect/vitest"
import { Effect, Random } from "effect"
import { BusyMap } from "../../src/internal/BusyMap.ts"

it.effect("has the entries of a Map, in its order, through many replacements of its table", () =>
  Effect.gen(function* () {
    const [busy, plain] = [new BusyMap(), new Map()]
    for (let step = 0; step < 5000; step++) {
      const key = yield* Random.nextIntBetween(0, 40)
      if (yield* Random.nextBoolean) for (const map of [busy, plain]) map.set(key, step)
      else expect(busy.delete(key)).toBe(plain.delete(key))
      if (step % 100 === 0)
        expect({ entries: [...busy], size: busy.size }).toEqual({ entries: [...plain], size: plain.size })
    }
  }).pipe(Random.withSeed(1))
)

it("leaves the entries that are deleted during a loop out of that loop", () => {
  const [busy, met] = [new BusyMap(), []]
  for (let key = 0; key < 1000; key++) busy.set(key, true)
  for (const key of busy.keys()) {
    met.push(key)
    for (let next = key; next < key + 250; next++) busy.delete(next)
  }
  expect(met).toEqual([0, 250, 500, 750])
})
