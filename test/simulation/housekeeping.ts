// What removes runs and keys while others may still need them.
import { Effect, Fiber, Schema } from "effect"
import { Activity, Runs } from "../../src/index.ts"
import { retried, startProcess } from "./processes.ts"

/** Someone purges every run that has ended, again and again. */
export const purges = (world) => {
  const purge = Effect.suspend(() => Effect.delay(Effect.ignore(Runs.purge({ olderThan: 0 })), world.roll(3000)))
  const start = Effect.suspend(() => world.client.fork(Effect.repeat(purge, { until: () => world.calm })))
  return { start: Effect.as(start, Effect.void) }
}

/** One process has a `retention` of seconds. */
export const retention = (world) => {
  world.retention = 1000 + world.roll(15_000)
  return { start: Effect.as(startProcess(world, { retention: world.retention }), Effect.void) }
}

/** Jobs whose definition has a retention. Nothing may remove one sooner, and the workers must remove each in the end. */
export const ownRetention = (world) => {
  const { referee, roll, time } = world
  const retention = { succeeded: 1000 + roll(10_000), failed: 1000 + roll(30_000) }
  const Kept = Activity.make("Kept", { payload: Schema.Boolean, retry: { maxAttempts: 1 }, retention })
  const handler = Kept.implement((fails) => Effect.delay(fails ? Effect.fail({ status: 400 }) : Effect.void, roll(700)))
  const [stored, keptUntil] = [new Set(), new Map()]
  referee.observe(({ _tag, at, ending, key, run }) => {
    if (_tag === "CreateRun" && run.workflow === Kept.name && !keptUntil.has(run.key)) {
      stored.add(run.key)
      keptUntil.set(run.key, Infinity)
    }
    if (!keptUntil.has(key)) return
    if (ending) keptUntil.set(key, at + retention[ending.status === "succeeded" ? "succeeded" : "failed"])
    if (_tag !== "PurgeRun") return
    referee.onFacts({ "a run was purged before its own retention was over": time.now >= keptUntil.get(key) }, key)
    referee.count("Expired")
    stored.delete(key)
  })
  const starts = Array.from({ length: 4 }, (_, n) => ({ id: `kept-${n}`, payload: n % 2 === 0 }))
  const start = Effect.gen(function* () {
    const started = yield* world.client.fork(Effect.delay(retried(Kept.startMany(starts)), roll(10_000)))
    const gone = Effect.repeat(Effect.sleep(1000), { until: () => stored.size === 0, times: 180 })
    return Effect.map(Effect.andThen(Fiber.join(started), gone), () =>
      referee.onFacts({ "a run outlasted its own retention": stored.size === 0 }, [...stored].join())
    )
  })
  return { handlers: () => [handler], start }
}
