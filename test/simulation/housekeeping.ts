// What removes runs and keys while others may still need them.
import { Effect } from "effect"
import { Runs } from "../../src/index.ts"
import { startProcess } from "./processes.ts"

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
