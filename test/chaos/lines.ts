// Jobs in five lines, each of which fails once in five attempts. Their attempts are in a ledger of their own.
import { appendFileSync } from "node:fs"
import { Effect, Schema } from "effect"
import { Activity, RetryPolicy } from "effect-pulse"
import { readLedger } from "../support/app.ts"

const keys = 5

const Entry = Activity.make("Entry", {
  payload: Schema.Int,
  retry: RetryPolicy.make({ maxAttempts: 20, delay: 20, maxDelay: 100, maxJitter: 20 }, { attemptLimit: 20 })
})

export const entry = (ledger) =>
  Entry.implement((n) => {
    appendFileSync(`${ledger}.lines`, `${n}\n`)
    return Effect.delay(Math.random() < 0.2 ? Effect.fail({ status: 503 }) : Effect.void, 20)
  })

/** Runs so many jobs, and counts those that had no attempt, or one after a later job of their key. */
export const runLines = Effect.fnUntraced(function* (count, ledger, retried) {
  const starts = Array.from({ length: count }, (_, n) => ({ payload: n, id: `entry-${n}`, inOrder: `key ${n % keys}` }))
  yield* retried(Entry.startMany(starts))
  const ended = Effect.forEach(starts, ({ id }) => retried(Entry.result(id)))
  yield* Effect.ignore(Effect.timeout(ended, 180_000 + 200 * count))
  const attempts = readLedger(`${ledger}.lines`)
  const late = [...Map.groupBy(attempts, (n) => n % keys).values()].flatMap((line) =>
    line.filter((n, index) => n < line[index - 1])
  )
  return late.length + count - new Set(attempts).size
})
