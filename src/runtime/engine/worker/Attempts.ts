import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Result from "effect/Result"
import { messageOf } from "../../../internal/text.ts"
import { interruptGrace } from "../../../policy/timeouts.ts"
import type { OpenActivity } from "../../decider/Steps.ts"
import { read, type Report, type TaskSpec } from "../../model/messages.ts"
import { type Conclusion, HostedAttempt } from "../../supervisor/HostedAttempt.ts"
import type { Claim, TaskRow } from "../store/Store.ts"
import { Meter } from "./statistics.ts"
import { endTask, noHandler, orNever, storedDeadline, unreadable } from "./tasks.ts"
import type { WorkerContext } from "./WorkerContext.ts"

/** Hands a report straight to its run, if this worker owns that, and says whether it was stored. */
export type Tell = (run: string, report: Report) => Effect.Effect<boolean>

const nameOf = (task: { readonly run: string; readonly id: number }): string => `${task.run}/${task.id}`

/** The tasks that a worker holds, each from its claim until its report is stored. */
export class Attempts {
  readonly arrivals = new Meter()
  readonly completions = new Meter()
  /** How many are running. */
  running = 0
  readonly #host: WorkerContext
  readonly #fibers: FiberSet.FiberSet<void, never>
  readonly #tell: Tell
  readonly #held = new Map<string, HostedAttempt | undefined>()

  constructor(host: WorkerContext, fibers: FiberSet.FiberSet<void, never>, tell: Tell) {
    this.#host = host
    this.#fibers = fibers
    this.#tell = tell
  }

  /** Takes a slot for a new attempt that can start here and now, without passing through the queue. */
  reserve({ dueAt, scheduled }: OpenActivity, now: number): Claim | null {
    const { id, isOpen, newClaim, registry, settings, slots } = this.#host
    const { activity, limit, pin, taskList } = scheduled
    const isForHere =
      taskList === settings.taskList && registry.activities.has(activity) && (typeof pin !== "string" || pin === id)
    // Only the store can count a limit.
    const fits = dueAt <= now && isForHere && limit === undefined
    return fits && !slots.backlog && isOpen() && slots.take(1) === 1 ? newClaim() : null
  }

  /**
   * Runs a task that is stored as started and has a slot. It is handed back if the lease has lapsed since `term`, or if
   * the store's answer came so late that others could take it for timed out before this worker does.
   */
  start(task: TaskRow, term: number, known?: TaskSpec): void {
    const { backend, context, isOpen, lease } = this.#host
    const isFresh = backend.clock.currentTimeMillisUnsafe() - task.startedAt! < interruptGrace
    this.#held.set(nameOf(task), undefined)
    const work = Effect.suspend(() =>
      isOpen() && lease.holds(term) && isFresh && !task.cancelled ? this.#perform(task, known) : this.#decline(task)
    )
    const forget = Effect.sync(() => this.#held.delete(nameOf(task)))
    FiberSet.addUnsafe(this.#fibers, Effect.runForkWith(context)(Effect.ensuring(work, forget)))
  }

  holds(task: TaskRow): boolean {
    return this.#held.has(nameOf(task))
  }

  interrupt(task: { readonly run: string; readonly id: number }): void {
    this.#held.get(nameOf(task))?.interrupt()
  }

  interruptAll(): void {
    for (const attempt of this.#held.values()) attempt?.interrupt()
  }

  #decline(task: TaskRow): Effect.Effect<void> {
    const { backend, identity, slots } = this.#host
    slots.refund(1)
    const at = backend.clock.currentTimeMillisUnsafe()
    return this.#report(task, { _tag: "Report", at, task: task.id, worker: identity, end: { _tag: "Interrupted" } })
  }

  #perform(task: TaskRow, known: TaskSpec | undefined): Effect.Effect<void> {
    const { backend, id: pin, identity, slots } = this.#host
    const startedAt = backend.clock.currentTimeMillisUnsafe()
    this.arrivals.mark(task.dueAt, startedAt)
    this.running++
    const conclusion = Result.match(
      Result.try(() => known ?? read.taskSpec(task.spec)),
      {
        onSuccess: (spec) => this.#run(task, spec, startedAt),
        onFailure: (error) => Effect.succeed<Conclusion>({ end: unreadable(messageOf(error)) })
      }
    )
    return Effect.flatMap(conclusion, (concluded) => {
      const at = backend.clock.currentTimeMillisUnsafe()
      this.running--
      this.completions.mark(at, at)
      slots.release()
      return this.#report(task, { _tag: "Report", at, task: task.id, worker: identity, pin, startedAt, ...concluded })
    })
  }

  #run(task: TaskRow, spec: TaskSpec, startedAt: number): Effect.Effect<Conclusion> {
    const { backend, context, identity, registry } = this.#host
    const code = registry.activities.get(task.activity)
    if (code === undefined) return Effect.succeed({ end: noHandler(identity) })
    const attempt = new HostedAttempt({
      code,
      spec,
      callKey: `${task.run}-${spec.call}`,
      context,
      save: (newest) =>
        backend.retry.retryForever(
          Effect.suspend(() => {
            const progress = newest()
            return backend.submit({
              _tag: "Beat",
              key: task.run,
              id: task.id,
              token: task.claim!.token,
              progress: JSON.stringify(progress),
              deadline: orNever(storedDeadline(spec, startedAt, progress.at))
            })
          })
        )
    })
    this.#held.set(nameOf(task), attempt)
    return attempt.run()
  }

  #report(task: TaskRow, report: Report): Effect.Effect<void> {
    const { retry, submit } = this.#host.backend
    // The end of a task frees its limit, so every worker must hear of it.
    return Effect.flatMap(task.limit === null ? this.#tell(task.run, report) : Effect.succeed(false), (stored) =>
      stored ? Effect.void : retry.retryForever(submit(endTask(task, report)))
    )
  }
}
