// Three steps, each of which writes what it was given into a ledger before it answers.
import { appendFileSync } from "node:fs"
import { Effect, Random, Schema } from "effect"
import { Activity, RetryPolicy, Workflow } from "effect-pulse"

const Mix = Activity.make("Mix", {
  payload: { id: Schema.String, step: Schema.Int, input: Schema.Int },
  success: Schema.Int,
  retry: RetryPolicy.make({ maxAttempts: 20, delay: 20, maxDelay: 100, maxJitter: 20 }, { attemptLimit: 20 })
})

export const Chain = Workflow.make("Chain", { payload: Schema.Int, success: Schema.Int })

/** A step's result is random, so a step that ran again after it was recorded shows in what the next one is given. */
export const handlers = (ledger) => [
  Chain.implement(
    Effect.fnUntraced(function* (input) {
      const id = yield* Workflow.runId
      for (const step of [0, 1, 2]) input = yield* Effect.delay(Mix.execute({ id, step, input }), step * 20)
      return input
    })
  ),
  Mix.implement(
    Effect.fnUntraced(function* (payload, { idempotencyKey: key }) {
      const output = yield* Random.nextIntBetween(0, 1e9)
      appendFileSync(ledger, `${JSON.stringify({ ...payload, output, key })}\n`)
      yield* Effect.sleep(output % 200)
      return output
    })
  )
]
