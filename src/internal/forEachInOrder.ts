import * as Effect from "effect/Effect"

/** Like `Effect.forEach`, but the items that share a key go one after another. An item with no key waits for no other. */
export const forEachInOrder = <A, B, E, R>(
  items: ReadonlyArray<A>,
  orderKeyOf: (item: A) => string | undefined,
  act: (item: A) => Effect.Effect<B, E, R>,
  concurrency: number
): Effect.Effect<Array<B>, E, R> =>
  Effect.suspend(() => {
    const results = Array.from<B>({ length: items.length })
    const byKey = Map.groupBy(items.keys(), (index) => orderKeyOf(items[index]!) ?? index)
    const one = (index: number) => Effect.map(act(items[index]!), (result) => void (results[index] = result))
    const each = (indexes: Array<number>) => Effect.forEach(indexes, one, { discard: true })
    return Effect.as(Effect.forEach(byKey.values(), each, { concurrency, discard: true }), results)
  })
