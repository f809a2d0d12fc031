import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type { Rules } from "../model/formats/rules.ts"
import type { Outcome } from "../model/history.ts"
import { heldByAncestor, lineOf } from "../model/line.ts"
import type { SignalRequest, StartedRun, StarterService, StartRequest } from "../model/Starter.ts"
import { WorkflowError } from "../model/WorkflowError.ts"
import type { StepContext, StepEnd } from "./commands.ts"

interface Child {
  readonly step: number
  readonly id: Deferred.Deferred<string, WorkflowError>
  readonly outcome: Deferred.Deferred<Outcome, WorkflowError>
  /** Whether a body that succeeds or continues as new waits for this child. */
  readonly isAwaited: boolean
  cancelled: boolean
}

const awaitEnds = (children: ReadonlyArray<Child>): Effect.Effect<void> =>
  Effect.forEach(children, (child) => Effect.exit(Deferred.await(child.outcome)), { discard: true })

/** How a workflow's body starts other runs, and signals them. */
export class Children implements StarterService {
  readonly #decider: StepContext
  /** The children that have not ended and are not detached. */
  readonly #attached = new Set<Child>()
  /** The detached children that have neither started nor been refused. */
  readonly #starting = new Set<Child>()
  readonly #waitsByDefault: boolean
  readonly #heldLines: ReadonlyArray<string>

  constructor(decider: StepContext, { waitsForChildren }: Rules, heldLines: ReadonlyArray<string>) {
    this.#heldLines = heldLines
    this.#decider = decider
    this.#waitsByDefault = waitsForChildren
  }

  start(request: StartRequest): Effect.Effect<StartedRun, WorkflowError> {
    return this.#withChild(request, this.#waitsByDefault && request.onParentEnd !== "cancel", (child) =>
      Effect.map(this.#waitFor(child, child.id), (id) => ({
        id,
        workflow: request.workflow,
        job: request.job,
        outcome: this.#waitFor(child, child.outcome)
      }))
    )
  }

  execute(request: StartRequest): Effect.Effect<readonly [string, Outcome], WorkflowError> {
    return this.#withChild(request.detached ? { ...request, executed: true } : request, false, (child) =>
      Effect.onInterrupt(Effect.zip(this.#waitFor(child, child.id), this.#waitFor(child, child.outcome)), () =>
        this.#stop(this.#attached.has(child) ? [child] : [])
      )
    )
  }

  /** A signal cannot be taken back, so an interruption waits until it is sent. */
  signal(request: SignalRequest): Effect.Effect<void, WorkflowError> {
    return Effect.withFiber((fiber) => {
      const step = this.#decider.nextStep()
      this.#decider.commands.push({ _tag: "SendSignal", step, request, flags: this.#decider.flagsOf(fiber) })
      return Effect.flatMap(Effect.uninterruptible(this.#decider.wait(step)), (end) => {
        if (end._tag !== "Refused") return Effect.void
        this.#decider.failures.stepFailed(step)
        return new WorkflowError({ id: end.id, reason: end.reason })
      })
    })
  }

  /** Waits until the awaited children have ended, including children that the body starts during the wait. */
  awaitAll(): Effect.Effect<void> {
    const awaited = this.#attached.size === 0 ? [] : [...this.#attached].filter(({ isAwaited }) => isAwaited)
    return awaited.length === 0 ? Effect.void : Effect.flatMap(awaitEnds(awaited), () => this.awaitAll())
  }

  /**
   * Cancels the attached children and waits until they have ended. An awaited child whose step is later than
   * `sparedAfter` keeps running.
   */
  stopAll(sparedAfter = Infinity): Effect.Effect<void> {
    if (this.#attached.size === 0) return Effect.void
    return this.#stop([...this.#attached].filter(({ isAwaited, step }) => !isAwaited || step <= sparedAfter))
  }

  /** Waits until history says of each detached child whether it has started, which a resume must know. */
  awaitStarts(): Effect.Effect<void> {
    if (this.#starting.size === 0) return Effect.void
    return Effect.forEach([...this.#starting], (child) => Effect.exit(Deferred.await(child.id)), { discard: true })
  }

  /** Waits for a child's start or end, and notes a failure as that of its step. */
  #waitFor<A extends string | Outcome>(
    { step }: Child,
    input: Deferred.Deferred<A, WorkflowError>
  ): Effect.Effect<A, WorkflowError> {
    return Effect.flatMap(Effect.result(Deferred.await(input)), (result) => {
      if (Result.isFailure(result) || (typeof result.success !== "string" && result.success._tag !== "Succeeded"))
        this.#decider.failures.stepFailed(step)
      return Result.isFailure(result) ? Effect.fail(result.failure) : Effect.succeed(result.success)
    })
  }

  #stop(children: ReadonlyArray<Child>): Effect.Effect<void> {
    for (const child of children) {
      if (!child.cancelled) this.#decider.commands.push({ _tag: "CancelChild", step: child.step })
      child.cancelled = true
    }
    return awaitEnds(children)
  }

  #withChild<A>(
    request: StartRequest,
    isAwaited: boolean,
    use: (child: Child) => Effect.Effect<A, WorkflowError>
  ): Effect.Effect<A, WorkflowError> {
    const { detached, id = request.workflow, inOrder } = request
    if (inOrder && !detached && this.#heldLines.includes(lineOf(inOrder)))
      return Effect.fail(new WorkflowError({ id, reason: { _tag: "Invalid", message: heldByAncestor } }))
    return Effect.withFiber((fiber) => {
      const decider = this.#decider
      const step = decider.nextStep()
      const child: Child = {
        step,
        id: Deferred.makeUnsafe(),
        outcome: Deferred.makeUnsafe(),
        isAwaited,
        cancelled: false
      }
      decider.commands.push({ _tag: "StartChild", step, request, flags: decider.flagsOf(fiber) })
      decider.waiting.set(step, (end) => this.#onStepEnd(child, end))
      if (request.detached) this.#starting.add(child)
      else this.#attached.add(child)
      return use(child)
    })
  }

  #onStepEnd(child: Child, end: StepEnd): void {
    this.#starting.delete(child)
    if (end._tag === "ChildStarted") return void Deferred.doneUnsafe(child.id, Effect.succeed(end.id))
    this.#attached.delete(child)
    if (end._tag === "ChildEnded") Deferred.doneUnsafe(child.outcome, Effect.succeed(end.outcome))
    if (end._tag !== "Refused") return
    const refusal = Effect.fail(new WorkflowError({ id: end.id, reason: end.reason }))
    Deferred.doneUnsafe(child.id, refusal)
    Deferred.doneUnsafe(child.outcome, refusal)
  }
}
