// A workflow and an activity for any test.
import { Effect, Schema } from "effect"
import { Activity, Workflow } from "effect-pulse"
import { startWorker } from "./world.ts"

export const Flow = Workflow.make("Flow", { success: Schema.Unknown })
export const Step = Activity.make("Step", {
  payload: { name: Schema.String, takes: Schema.Int },
  success: Schema.String
})
export const step = (name, takes = 0, options) => Step.execute({ name, takes }, options)
export const stepHandler = (events = []) =>
  Step.implement(({ name, takes }) =>
    Effect.sync(() => events.push(name)).pipe(
      Effect.andThen(Effect.sleep(takes)),
      Effect.as(name),
      Effect.onInterrupt(() => Effect.sync(() => events.push(`${name} interrupted`)))
    )
  )

/** Runs a body on workers that are replaced twice a second, while activities stay on one worker. */
export const withRestarts = Effect.fnUntraced(function* (workflow, body, activities) {
  yield* startWorker(activities)
  const run = yield* workflow.start(undefined, { id: "run" })
  const oneLife = Effect.scoped(Effect.andThen(startWorker([workflow.implement(body)]), Effect.sleep(500)))
  return yield* Effect.raceFirst(run.result, Effect.forever(oneLife))
})

/** A step whose name starts with "bad" fails for as long as `broken.now` is set. */
export const breakable = (events, broken = { now: true }) =>
  Step.implement(({ name, takes }, { idempotencyKey }) => {
    events.push(name)
    broken.keys?.push(idempotencyKey)
    const failure = Effect.fail({ status: 503, message: `${name} is down` })
    return Effect.delay(
      Effect.suspend(() => (broken.now && name.startsWith("bad") ? failure : Effect.succeed(name))),
      takes
    )
  })
