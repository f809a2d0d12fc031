// Documents that are edited while workers die. Each edit starts a debounced job.
import { appendFileSync } from "node:fs"
import { Effect, Fiber, Random, Schema } from "effect"
import { Activity, RetryPolicy } from "effect-pulse"
import { readLedger } from "../support/app.ts"

const Index = Activity.make("Index", {
  payload: { document: Schema.Int, edit: Schema.Int },
  success: Schema.Int,
  retry: RetryPolicy.make({ maxAttempts: 20, delay: 20, maxDelay: 100, maxJitter: 20 }, { attemptLimit: 20 })
})

/** It writes its edit into a ledger, and gives it back. */
export const index = (ledger) =>
  Index.implement(
    Effect.fnUntraced(function* ({ document, edit }, { idempotencyKey: key }) {
      const [from, takes] = [Date.now(), yield* Random.nextIntBetween(0, 200)]
      // A timer may fire a millisecond early.
      appendFileSync(`${ledger}.edits`, `${JSON.stringify({ document, edit, key, from, until: from + takes - 2 })}\n`)
      return yield* Effect.as(Effect.sleep(takes), edit)
    })
  )

/** How many runs had two payloads or an older one than the run before, or began before that had ended. */
const countOutOfOrder = (entries) => {
  const runs = [...Map.groupBy(entries, ({ key }) => key).values()].sort(([a], [b]) => a.from - b.from)
  return runs.filter(([first, ...others], n) => {
    // Only a run's last execution is sure to have kept its claim.
    const before = runs[n - 1]?.at(-1)
    return others.some(({ edit }) => edit !== first.edit) || first.edit < before?.edit || first.from < before?.until
  }).length
}

/** Makes so many edits to each of five documents. `retried` repeats a call that could not reach the store. */
export const editAll = Effect.fnUntraced(function* (count, ledger, retried) {
  const editOne = Effect.fnUntraced(function* (document, edit) {
    yield* Effect.sleep(yield* Random.nextIntBetween(0, 200))
    const options = { id: `document-${document}`, debounce: { quiet: 100, atMost: 400 } }
    const { result } = yield* retried(Index.start({ document, edit }, options))
    const isFollowed = Effect.map(Effect.timeout(retried(result), "3 minutes"), (indexed) => indexed >= edit)
    return yield* Effect.forkChild(Effect.orElseSucceed(isFollowed, () => false))
  })
  const editMany = (_, document) =>
    Effect.flatMap(
      Effect.forEach(Array(count), (_, edit) => editOne(document, edit)),
      Fiber.joinAll
    )
  const followed = (yield* Effect.forEach(Array(5), editMany, { concurrency: 5 })).flat()
  const byDocument = [...Map.groupBy(readLedger(`${ledger}.edits`), ({ document }) => document).values()]
  return {
    edits: followed.length,
    editsWithoutRun: followed.filter((isFollowed) => !isFollowed).length,
    debouncedOutOfOrder: byDocument.reduce((sum, entries) => sum + countOutOfOrder(entries), 0)
  }
})
