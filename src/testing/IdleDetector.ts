import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type * as Scheduler from "effect/Scheduler"
import type * as Supervisor from "effect/Supervisor"

/** Watches fibers, to tell when they are idle: only moving the clock could make any of them run. */
export class IdleDetector {
  /** A scheduler that counts the tasks which have yet to run. */
  readonly scheduler: Scheduler.Scheduler
  /** Tracks the fibers that wait for I/O. Unlike Effect's own waits, a wait for I/O has no `blockedOn`. */
  readonly supervisor: Supervisor.Supervisor
  readonly #waitingOnIo = new Set<Fiber.Fiber<unknown, unknown>>()
  readonly #uncounted: Scheduler.SchedulerDispatcher
  #scheduled = 0
  #onIdle: Array<() => void> = []

  constructor(parent: Scheduler.Scheduler) {
    this.#uncounted = parent.makeDispatcher()
    this.scheduler = {
      executionMode: parent.executionMode,
      shouldYield: (fiber) => parent.shouldYield(fiber),
      makeDispatcher: () => {
        const dispatcher = parent.makeDispatcher()
        return {
          flush: () => dispatcher.flush(),
          scheduleTask: (task, priority) => {
            this.#scheduled++
            dispatcher.scheduleTask(() => {
              task()
              this.#scheduled--
              this.#check()
            }, priority)
          }
        }
      }
    }
    const forget = (fiber: Fiber.Fiber<unknown, unknown>): void =>
      void (this.#waitingOnIo.delete(fiber) && this.#check())
    this.supervisor = {
      onStart: () => {},
      onBlock: (fiber, blockedOn) => void (blockedOn === undefined && this.#waitingOnIo.add(fiber)),
      onUnblock: forget,
      onEnd: forget
    }
  }

  /** Waits until no fiber is scheduled and none waits for I/O. */
  readonly awaitIdle: Effect.Effect<void> = Effect.callback(
    (resume) => {
      this.#onIdle.push(() => resume(Effect.void))
      this.#check()
    },
    { blockedOn: this }
  )

  get #isIdle(): boolean {
    return this.#scheduled === 0 && this.#waitingOnIo.size === 0
  }

  /**
   * Resumes the waiters if the fibers are still idle one task later, since the fiber that called this may be running
   * yet.
   */
  #check(): void {
    if (!this.#isIdle || this.#onIdle.length === 0) return
    this.#uncounted.scheduleTask(() => {
      if (this.#isIdle) for (const resume of this.#onIdle.splice(0)) resume()
    }, 0)
  }
}
