// The workflows of feeds.ts. Temporal bundles this file, so it imports nothing of Node's.
import { Effect, Schema } from "effect"
import { Activity, Signal, Workflow } from "../../src/index.ts"

/** `says` has the words of each attempt. feeds.ts has the words that are orders. */
const says = Schema.Array(Schema.Array(Schema.String))
export const Say = Activity.make("Say", { payload: { says }, retry: { maxAttempts: 2, delay: 10, maxJitter: 0 } })
export const Next = Signal.make("Next")

/** The steps of one round run together. Each later round waits for `Next`, and the run continues as new before it. */
export const Talk = Workflow.make("Talk", { payload: Schema.Array(Schema.Array(says)) })

export const talk = Talk.implement(
  Effect.fnUntraced(function* ([steps, ...later]) {
    yield* Effect.forEach(steps, (each) => Say.execute({ says: each }), { concurrency: "unbounded" })
    if (later.length > 0) yield* Effect.andThen(Next.receive, Talk.continueAsNew(later))
  })
)
