import * as Cause from "effect/Cause"
import type * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import * as Result from "effect/Result"
import type * as Schema from "effect/Schema"
import * as Scope from "effect/Scope"
import type { Rules } from "../model/formats/rules.ts"
import type { WorkflowCode } from "../model/handler.ts"
import type { Cancellation, Outcome } from "../model/history.ts"
import type { Children } from "./Children.ts"
import type { StepContext } from "./commands.ts"
import type { FailureOnset } from "./FailureOnset.ts"
import type { Forks } from "./Forks.ts"
import type { Mailbox } from "./Mailbox.ts"
import { cancelledBy, toOutcome } from "./outcome.ts"
import type { Receiver } from "./Receiver.ts"
import type { Sandbox } from "./Sandbox.ts"

/** What the end of a body needs from its decider. */
export interface EndingContext extends Pick<StepContext, "commands" | "encode" | "failures"> {
  readonly forks: Forks
  readonly mailbox: Mailbox
  readonly sandbox: Sandbox
}

/** The private parts of a decider that the end of its body uses. */
export interface EndingParts {
  readonly definition: WorkflowCode["definition"]
  readonly rules: Rules
  readonly children: Children
  readonly onset: FailureOnset
  readonly receiver: Receiver
}

const losesReadAhead = (signal: string): string =>
  `The workflow's body would continue as new while a Stream or a Queue holds a signal "${signal}" that it has read ahead, ` +
  "which would be lost. Put Stream.take before any operator that buffers or runs concurrently, or receive in a plain loop."

/**
 * Holds a body's root fiber. When the body ends, this class waits for its children, runs its finalizers and issues the
 * last command.
 */
export class Ending {
  /** Set while the body has finished its own work and only waits for its children. */
  isAwaitingChildren = false
  /** Set while the finalizers of a body that has failed are running. */
  isUnwinding = false
  hasFinished = false
  readonly #decider: EndingContext
  readonly #parts: EndingParts
  #root: Fiber.Fiber<unknown, unknown> | undefined
  #cancellation: Outcome | undefined
  #continuation: { readonly payload: Schema.Json } | undefined
  /** A cancellation completes this, to end the wait for children that comes before `continueAsNew`. */
  #cancelled: Deferred.Deferred<void> | undefined

  constructor(decider: EndingContext, parts: EndingParts) {
    this.#decider = decider
    this.#parts = parts
  }

  get isContinuing(): boolean {
    return this.#continuation !== undefined
  }

  /** Forks the body, with the services that `contextOf` gives for its Scope. */
  fork(
    body: Effect.Effect<unknown, unknown, unknown>,
    contextOf: (scope: Scope.Scope) => Context.Context<unknown>
  ): void {
    const scope = Scope.makeUnsafe()
    const done = Effect.tap(body, () => {
      this.#stopReceiving(false)
      return this.#awaitChildren()
    })
    this.#root = Effect.runForkWith(contextOf(scope))(Effect.onExit(done, (exit) => this.#unwind(scope, exit)))
  }

  cancel(cancellation: Cancellation): void {
    this.#cancellation = cancelledBy(cancellation)
    this.#continuation = undefined
    this.#root?.interruptUnsafe()
    if (this.#cancelled) Deferred.doneUnsafe(this.#cancelled, Effect.void)
  }

  continueAsNew(payload: Schema.Json): Effect.Effect<never> {
    const held = this.#parts.rules.stopsSideEffects && this.#cancellation === undefined && this.#decider.forks.readAhead
    if (held) this.#decider.sandbox.halt(losesReadAhead(held))
    if (this.#cancellation === undefined) this.#continuation ??= { payload }
    this.#stopReceiving(true)
    this.#decider.sandbox.later(() => this.#root?.interruptUnsafe())
    return Effect.interrupt
  }

  /** Issues the last command if the body has ended. The decider calls this whenever every fiber waits. */
  check(): void {
    const exit = this.#root?.pollUnsafe()
    if (exit !== undefined) this.#finish(exit)
  }

  /** Waits for the children of a body that succeeds or continues as new. */
  #awaitChildren(): Effect.Effect<void> {
    const awaited = this.#parts.children.awaitAll()
    this.isAwaitingChildren = awaited !== Effect.void
    return awaited
  }

  /**
   * Runs the body's finalizers. A body that continues as new first waits for its children, as a successful body already
   * has. Other children are cancelled before any step is undone. Children that the body started while failing, or that
   * a finalizer starts, are awaited at the very end.
   */
  #unwind(scope: Scope.Closeable, exit: Exit.Exit<unknown, unknown>): Effect.Effect<void> {
    const { children, onset } = this.#parts
    const awaited = this.#continuation === undefined ? Effect.void : this.#awaitChildren()
    const stop =
      awaited === Effect.void
        ? children.stopAll(onset.fatal)
        : Effect.flatMap(Effect.race(awaited, Deferred.await((this.#cancelled = Deferred.makeUnsafe()))), () =>
            children.stopAll()
          )
    const close = Effect.suspend(() => {
      this.isUnwinding = Exit.isFailure(exit) && this.#continuation === undefined
      this.isAwaitingChildren = false
      this.#decider.mailbox.isHolding = false
      return Scope.close(scope, this.#continuation === undefined ? exit : Exit.void)
    })
    return Effect.onExit(Effect.andThen(stop, close), () => {
      this.isUnwinding = false
      const stopRest = Effect.flatMap(children.awaitAll(), () => children.stopAll())
      return Effect.flatMap(stopRest, () => children.awaitStarts())
    })
  }

  #finish(exit: Exit.Exit<unknown, unknown>): void {
    this.hasFinished = true
    this.#parts.receiver.end()
    if (this.#continuation !== undefined && !(Exit.isFailure(exit) && Cause.hasDies(exit.cause))) {
      return void this.#decider.commands.push({ _tag: "Continue", payload: this.#continuation.payload })
    }
    Result.match(toOutcome(this.#parts.definition, exit, this.#cancellation, this.#decider), {
      onSuccess: (outcome) => void this.#decider.commands.push({ _tag: "Finish", outcome }),
      onFailure: (problem) => this.#decider.sandbox.halt(problem)
    })
  }

  /** The body's result or next payload is fixed, so a signal that a forked fiber took now would be lost. */
  #stopReceiving(isContinuing: boolean): void {
    this.#parts.receiver.stop(isContinuing)
    if (this.#parts.rules.waitsForChildren) this.#decider.mailbox.hold()
  }
}
