// A small app for tests with real processes. Its activities write what they do into a ledger file.
import { appendFileSync, existsSync, readFileSync } from "node:fs"
import { Effect, Option, Schema } from "effect"
import { Activity, Workflow } from "effect-pulse"
import * as Postgres from "effect-pulse/Postgres"
import * as Sqlite from "effect-pulse/Sqlite"

export const engineFor = (place) => (place.filename ? Sqlite.layer(place) : Postgres.layer(place))

export const readLedger = (path) =>
  existsSync(path) ? readFileSync(path, "utf8").split("\n").slice(0, -1).map(JSON.parse) : []

/** A step pauses for each of its `gaps`, and beats after each. It resumes from its checkpoint, and gives its attempt's number. */
const Step = Schema.Struct({
  gaps: Schema.Array(Schema.Int),
  exits: Schema.optionalKey(Schema.Boolean),
  options: Schema.optionalKey(Schema.Json)
})
const Work = Activity.make("Work", {
  payload: Step,
  success: Schema.Int,
  checkpoint: Schema.Int,
  timeouts: { startToClose: "1 hour" },
  retry: { delay: 50, maxJitter: 0 }
})
export const Steps = Workflow.make("Steps", { payload: Schema.Array(Step), success: Schema.Array(Schema.Int) })

export const stepsHandler = Steps.implement((steps) =>
  Effect.forEach(steps, (step) => Work.execute(step, step.options))
)

export const workHandler = (ledger, worker) =>
  Work.implement(
    Effect.fnUntraced(function* ({ exits, gaps }, { checkpoint, heartbeat, idempotencyKey: key, number }) {
      const from = Option.getOrElse(checkpoint, () => 0)
      appendFileSync(ledger, `${JSON.stringify({ worker, key, number, from, at: Date.now() })}\n`)
      if (exits) process.exit(7)
      for (let done = from; done < gaps.length; done++) yield* Effect.delay(heartbeat(done + 1), gaps[done])
      return number
    })
  )
