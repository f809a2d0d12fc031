import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type * as Scheduler from "effect/Scheduler"
import type * as Supervisor from "effect/Supervisor"

/** Watches fibers, to tell when nothing but the clock could move any of them. */
export class IdleDetector {
  /** Counts the work that is scheduled. */
  readonly scheduler: Scheduler.Scheduler
  /** Notes the fibers that wait for the outside world. Effect's own waits name what they wait for, and these do not. */
  readonly supervisor: Supervisor.Supervisor
  readonly #outside = new Set<Fiber.Fiber<unknown, unknown>>()
  readonly #plain: Scheduler.SchedulerDispatcher
  #scheduled = 0
  #onStill: Array<() => void> = []

  constructor(parent: Scheduler.Scheduler) {
    this.#plain = parent.makeDispatcher()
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
    const forget = (fiber: Fiber.Fiber<unknown, unknown>): void => void (this.#outside.delete(fiber) && this.#check())
    this.supervisor = {
      onStart: () => {},
      onBlock: (fiber, blockedOn) => void (blockedOn === undefined && this.#outside.add(fiber)),
      onUnblock: forget,
      onEnd: forget
    }
  }

  /** Waits until no fiber is scheduled and none waits for the outside world. */
  readonly reached: Effect.Effect<void> = Effect.callback(
    (resume) => {
      this.#onStill.push(() => resume(Effect.void))
      this.#check()
    },
    { blockedOn: this }
  )

  get #isStill(): boolean {
    return this.#scheduled === 0 && this.#outside.size === 0
  }

  /** Looks again a moment later, because the fiber that led here may still be running. */
  #check(): void {
    if (!this.#isStill || this.#onStill.length === 0) return
    this.#plain.scheduleTask(() => {
      if (this.#isStill) for (const resume of this.#onStill.splice(0)) resume()
    }, 0)
  }
}
