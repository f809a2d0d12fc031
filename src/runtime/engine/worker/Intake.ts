import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { RunRow } from "../store/Store.ts"
import { Self } from "./Self.ts"
import { Slots } from "./Slots.ts"
import { Wakeups } from "./Wakeups.ts"

/** A workflow that has had no new run taken up for so many milliseconds gets one all the same: that may need no slot. */
export const starvedAfter = 250

const needs = Effect.all({ self: Self.Service, slots: Slots.Service, wakeups: Wakeups })

/**
 * Decides which new runs a worker takes up. Most begin with an attempt, so they are taken only for free slots. Any more
 * would only fill the cache, and send each of their steps through the queue.
 */
export class Intake {
  static readonly Service = Context.Service<Intake>("effect-pulse/worker/Intake")
  static readonly layer = Layer.effect(
    Intake.Service,
    Effect.map(needs, (parts) => new Intake(parts))
  )
  readonly #parts: Effect.Success<typeof needs>
  /** The workflows whose latest run here began without asking for a slot. */
  readonly #slotless = new Set<string>()
  /** By workflow: when a new run of it was last taken up. */
  readonly #takenAt = new Map<string, number>()
  /** How many runs it has agreed to take from this process's own starts, and has not been given yet. */
  #promised = 0

  constructor(parts: Effect.Success<typeof needs>) {
    this.#parts = parts
  }

  get slotless(): Array<string> {
    return [...this.#slotless]
  }

  starved(now: number): Array<string> {
    return this.#parts.self.handles.workflows.filter((workflow) => this.#isStarved(workflow, now))
  }

  onTaken({ job, workflow }: RunRow, now: number): void {
    if (!job) this.#takenAt.set(workflow, now)
  }

  /** Learns from the first thing that a new run's body has done. */
  onBegun({ job, workflow }: RunRow, hasAskedForSlot: boolean): void {
    if (hasAskedForSlot) this.#slotless.delete(workflow)
    else if (!job && !this.#slotless.has(workflow)) {
      this.#slotless.add(workflow)
      if (this.#parts.slots.backlog?.hasWorkflows) this.#parts.wakeups.poll.now()
    }
  }

  /** Whether a run that starts in this process is taken at once, on the terms of a claim. If so, `settle` must follow. */
  promise(run: RunRow): "withSlot" | "withoutSlot" | undefined {
    const { job, startedAt, workflow } = run
    const isSlotless = !job && this.#slotless.has(workflow)
    const hasSlot = !isSlotless && this.#parts.slots.free > this.#promised && this.#parts.slots.isAhead(run, false)
    if (!hasSlot && !isSlotless && (job || !this.#isStarved(workflow, startedAt))) return undefined
    this.onTaken(run, startedAt)
    if (hasSlot) this.#promised++
    return hasSlot ? "withSlot" : "withoutSlot"
  }

  /** A run that was promised a slot has been given to the worker, or never will be. */
  settle(): void {
    this.#promised--
  }

  #isStarved(workflow: string, now: number): boolean {
    return Math.abs(now - (this.#takenAt.get(workflow) ?? -Infinity)) >= starvedAfter
  }
}
