import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { RunRow } from "../store/Store.ts"
import { Self } from "./Self.ts"
import { Slots } from "./Slots.ts"
import { Wakeups } from "./Wakeups.ts"

/**
 * If no new run of a workflow has been taken for this many milliseconds, one is taken without a slot: it may need none.
 */
export const starvedAfter = 250

const needs = Effect.all({ self: Self.Service, slots: Slots.Service, wakeups: Wakeups })

/**
 * Decides which new runs a worker takes. Most runs begin with an attempt, so they are taken only for free slots. Taking
 * more would only fill the cache, and send each of their steps through the queue.
 *
 * A run that begins with a timer or a wait needs no slot. Once a workflow has shown that, all its new runs are taken
 * without a slot, until one of them asks for a slot.
 */
export class Intake {
  static readonly Service = Context.Service<Intake>("effect-pulse/worker/Intake")
  static readonly layer = Layer.effect(
    Intake.Service,
    Effect.map(needs, (parts) => new Intake(parts))
  )
  readonly #parts: Effect.Success<typeof needs>
  /** The workflows whose latest run on this worker began without asking for a slot. */
  readonly #slotless = new Set<string>()
  /** By workflow: when the worker last took one of its new runs. */
  readonly #takenAt = new Map<string, number>()
  /** How many slots are promised to runs that this process is starting, and that the worker has not received yet. */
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

  /** Records whether the first thing that a new run's body did was to ask for a slot. */
  onBegun({ job, workflow }: RunRow, hasAskedForSlot: boolean): void {
    if (hasAskedForSlot) this.#slotless.delete(workflow)
    else if (!job && !this.#slotless.has(workflow)) {
      this.#slotless.add(workflow)
      if (this.#parts.slots.backlog?.hasWorkflows) this.#parts.wakeups.poll.now()
    }
  }

  /**
   * Decides whether the worker takes a run that starts in this process, by the same rules as a claim. After "withSlot",
   * the caller must call `settle`.
   */
  promise(run: RunRow): "withSlot" | "withoutSlot" | undefined {
    const { job, startedAt, workflow } = run
    const isSlotless = !job && this.#slotless.has(workflow)
    const hasSlot = !isSlotless && this.#parts.slots.free > this.#promised && this.#parts.slots.isAhead(run, false)
    if (!hasSlot && !isSlotless && (job || !this.#isStarved(workflow, startedAt))) return undefined
    this.onTaken(run, startedAt)
    if (hasSlot) this.#promised++
    return hasSlot ? "withSlot" : "withoutSlot"
  }

  /** Ends a promise of a slot, because the run has reached the worker or never will. */
  settle(): void {
    this.#promised--
  }

  #isStarved(workflow: string, now: number): boolean {
    return Math.abs(now - (this.#takenAt.get(workflow) ?? -Infinity)) >= starvedAfter
  }
}
