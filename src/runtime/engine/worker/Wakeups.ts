import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { StoreTime } from "../client/StoreTime.ts"
import { Wakeup } from "../client/Wakeup.ts"

type Loop = "poll" | "collect" | "rescue" | "jobs" | "endings" | "pauses" | "gauges" | "purge"

/** The `Wakeup` of each of a worker's loops. */
export class Wakeups extends Context.Service<Wakeups, Readonly<Record<Loop, Wakeup>>>()("effect-pulse/worker/Wakeups") {
  static readonly layer: Layer.Layer<Wakeups, never, StoreTime> = Layer.effect(
    Wakeups,
    Effect.map(StoreTime, ({ clock }) => {
      const make = (): Wakeup => new Wakeup(clock)
      return {
        poll: make(),
        collect: make(),
        rescue: make(),
        jobs: make(),
        endings: make(),
        pauses: make(),
        gauges: make(),
        purge: make()
      }
    })
  )
}
