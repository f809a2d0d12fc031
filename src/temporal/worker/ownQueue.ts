// A task that waits for a whole lease in a worker's own queue counts as having lost its worker. So the worker takes
// each such task at once, and the attempt waits for its slot here, where it sends heartbeats.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import type { WorkerSettings } from "../../runtime/contract/workerOptions.ts"
import type { Admission } from "../gates/admission.ts"

/** How many attempts of `onOneWorker` blocks a worker holds at most, running or waiting. */
export const mostPinned = 10_000

/** An admission that first makes an attempt wait for one of the worker's slots, and for the worker's rate. */
export const withSlots = (admission: Admission, { concurrency, ratePerSecond }: WorkerSettings): Admission => {
  const slots = Semaphore.makeUnsafe(concurrency)
  let nextStart = 0
  const awaitRate = Effect.flatMap(Clock.currentTimeMillis, (now) => {
    const start = Math.max(now, nextStart)
    nextStart = start + 1000 / ratePerSecond
    return Effect.sleep(start - now)
  })
  const slot = Effect.acquireRelease(slots.take(1), () => slots.release(1), { interruptible: true })
  return {
    ...admission,
    isFree: () => false,
    admit: (input, onLapse) => Effect.andThen(Effect.andThen(slot, awaitRate), admission.admit(input, onLapse))
  }
}
