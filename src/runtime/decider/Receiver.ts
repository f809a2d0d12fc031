import * as Arr from "effect/Array"
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Result from "effect/Result"
import * as Exit from "effect/Exit"
import { asSentence } from "../../internal/text.ts"
import type { Codec, CodecError } from "../model/codec.ts"
import type { CurrentRun, UpdateDefinition } from "../model/CurrentRun.ts"
import type { Address, SignalMessage } from "../model/history.ts"
import { type Channel, channelOf } from "../model/update.ts"
import { referenceOf } from "../model/signalReference.ts"
import type { Answers } from "./Answers.ts"
import type { StepContext } from "./commands.ts"
import type { Forks } from "./Forks.ts"
import type { Mailbox } from "./Mailbox.ts"
import { aborted, cancelledBy, codecErrorReason, toOutcome } from "./outcome.ts"
import type { Sandbox } from "./Sandbox.ts"

/** What receiving needs from the decider. */
export interface ReceiverContext extends Pick<StepContext, "encode" | "failures" | "flagsOf"> {
  readonly mailbox: Mailbox
  readonly forks: Forks
  readonly sandbox: Sandbox
  readonly answers: Answers
  /**
   * Whether an operator has let the body go on without a signal. Only a signal that does not fit its Schema has a
   * `reference`. A marker records the discard, so later code that could decode the signal does not get it either.
   */
  isDiscarded(message: SignalMessage, reference: string | undefined): boolean
  /** Waits until all signals that have been sent on this channel are in the mailbox. */
  drain(channel: Channel): Effect.Effect<void>
}

const discarded: CodecError = { _tag: "Invalid", message: "it has been discarded." }

const cutShort = cancelledBy({ note: "its body stopped handling this request before it had an answer." })

/** Set inside the handler of a request. A body that succeeds lets such a handler finish. */
const IsHandling = Context.Reference<boolean>("effect-pulse/IsHandling", { defaultValue: () => false })

/** The message for a run that is parked by a stored signal, up to its first remedy. The caller ends the sentence. */
export const doesNotFit = ({ request, signal }: Address, error: CodecError): string => {
  const what = request ? `A request to "${signal}"` : `A signal "${signal}"`
  const detail = error._tag === "Invalid" ? `: ${asSentence(error.message)}` : "."
  return `${what}, as stored, does not fit its Schema${detail}\nDeploy code that takes it`
}

/** How a workflow's body takes signals, and answers requests. */
export class Receiver {
  readonly #decider: ReceiverContext
  /** The fibers that wait for a request, or for the handler of a request that they have taken. */
  readonly #answering = new Map<Fiber.Fiber<unknown, unknown>, "waiting" | "handling">()
  /** The requests whose handlers are running. */
  readonly #inHand = new Set<SignalMessage>()
  #isStopped = false
  /** Set when a request succeeds, until the fibers that are already scheduled have run. */
  #hasJustSucceeded = false

  constructor(decider: ReceiverContext) {
    this.#decider = decider
  }

  readonly receive: CurrentRun["Service"]["receive"] = (codecs) =>
    Effect.flatMap(this.#take(Array.from(codecs, ([signal, codec]) => [{ signal }, codec])), (message) =>
      Effect.flatMap(this.#decode(message, codecs.get(message.signal)!), (value) =>
        Result.isSuccess(value)
          ? Effect.withFiber((fiber) => {
              this.#decider.forks.onTake(fiber, message.signal)
              return Effect.succeed({ signal: message.signal, value: value.success })
            })
          : this.receive(codecs)
      )
    )

  readonly receiveAll: CurrentRun["Service"]["receiveAll"] = (signal, codec) =>
    Effect.withFiber((fiber) => {
      const [{ forks, mailbox }, channel] = [this.#decider, channelOf({ signal })]
      forks.onReceive(fiber, [channel])
      mailbox.codecs.set(channel, codec)
      const all = () =>
        mailbox.isHolding && !this.outlastsBody(fiber)
          ? mailbox.held
          : Effect.forEach(mailbox.takeAll(channel), (message) => this.#decode(message, codec))
      return Effect.map(Effect.flatMap(this.#decider.drain(channel), all), Arr.getSuccesses)
    })

  /**
   * Takes a request and runs its handler in a separate fiber. If the handler ends the body, as by completing a
   * `Deferred`, the handler is interrupted only once it waits, so the caller gets an answer for what it has done. A
   * handler that loses a race to another request is interrupted at once.
   */
  readonly answer: CurrentRun["Service"]["answer"] = (update, handler, onTaken) =>
    Effect.uninterruptibleMask((restore) =>
      Effect.gen({ self: this }, function* () {
        const own = yield* Effect.fiber
        if (this.#isStopped && this.#decider.flagsOf(own) === undefined) return yield* Effect.interrupt
        const take = this.#take([[{ signal: update.name, request: true }, update.payload]])
        const message = yield* this.#as(own, "waiting", restore(take))
        this.#hasJustSucceeded = false
        const request = yield* this.#decode(message, update.payload)
        if (Result.isFailure(request))
          return void this.#decider.answers.give(message, aborted(codecErrorReason("payload", request.failure)))
        onTaken?.()
        this.#inHand.add(message)
        let hasLost = false
        const handling = Effect.onExit(
          Effect.provideService(
            Effect.suspend(() => handler(request.success)),
            IsHandling,
            true
          ),
          (exit) =>
            Effect.sync(() =>
              this.#conclude(update, message, hasLost && exit._tag === "Success" ? Exit.interrupt() : exit)
            )
        )
        const fiber = yield* Effect.forkDetach(handling, { startImmediately: true })
        return yield* Effect.onInterrupt(this.#as(own, "handling", restore(Fiber.await(fiber))), () => {
          hasLost = this.#hasJustSucceeded
          return Effect.andThen(hasLost ? Effect.void : Effect.yieldNow, Fiber.interrupt(fiber))
        })
      })
    )

  /**
   * Stops taking requests, once the body has its result or the payload to continue with, because a later request could
   * change neither. If the run continues as new, running handlers are interrupted too, since the next body would not
   * know of their success.
   */
  stop(isContinuing: boolean): void {
    this.#isStopped = true
    for (const [fiber, doing] of [...this.#answering]) if (isContinuing || doing === "waiting") fiber.interruptUnsafe()
  }

  /** Runs as the body ends. A handler that is still running goes no further, and its caller is told so. */
  end(): void {
    for (const message of this.#inHand) this.#decider.answers.give(message, cutShort)
    this.#inHand.clear()
  }

  #as<A>(
    fiber: Fiber.Fiber<unknown, unknown>,
    doing: "waiting" | "handling",
    wait: Effect.Effect<A>
  ): Effect.Effect<A> {
    this.#answering.set(fiber, doing)
    return Effect.ensuring(
      wait,
      Effect.sync(() => this.#answering.delete(fiber))
    )
  }

  #conclude(update: UpdateDefinition, message: SignalMessage, exit: Exit.Exit<unknown, unknown>): void {
    if (!this.#inHand.delete(message)) return
    if (exit._tag === "Success") {
      this.#hasJustSucceeded = true
      this.#decider.sandbox.later(() => (this.#hasJustSucceeded = false))
    }
    const wasCut = exit._tag === "Failure" && Cause.hasInterruptsOnly(exit.cause)
    Result.match(toOutcome(update, exit, wasCut ? cutShort : undefined, this.#decider, `answer to "${update.name}"`), {
      onSuccess: (outcome) => this.#decider.answers.give(message, outcome),
      onFailure: (problem) => this.#decider.sandbox.halt(problem)
    })
  }

  #take(wanted: ReadonlyArray<readonly [Address, Codec]>): Effect.Effect<SignalMessage> {
    const addresses = wanted.map(([address]) => address)
    return Effect.withFiber((fiber) => {
      const { failures, forks, mailbox } = this.#decider
      failures.movedOn()
      for (const [address, codec] of wanted) mailbox.codecs.set(channelOf(address), codec)
      forks.onReceive(fiber, addresses.map(channelOf))
      return mailbox.take(addresses, this.outlastsBody(fiber))
    })
  }

  /** Whether a fiber has work that goes on after the body: a finalizer, or the handler of a request. */
  outlastsBody(fiber: Fiber.Fiber<unknown, unknown>): boolean {
    return fiber.getRef(IsHandling) || this.#decider.flagsOf(fiber) !== undefined
  }

  /**
   * Decodes a signal. A value that does not fit its Schema parks the run, since other code may accept it. The result is
   * a failure if an operator has discarded the signal.
   */
  #decode(message: SignalMessage, codec: Codec): Effect.Effect<Result.Result<unknown, CodecError>> {
    const decider = this.#decider
    decider.failures.movedOn()
    const result = codec.decode(message.value)
    const reference = Result.isSuccess(result) ? undefined : referenceOf(message)
    if (decider.isDiscarded(message, reference))
      return Effect.succeed(Result.flatMap(result, () => Result.fail(discarded)))
    if (Result.isSuccess(result)) return Effect.succeed(result)
    const discard = decider.sandbox.replaying
      ? ""
      : `, or drop it with Runs.discardSignal or pulse discard-signal, by the reference ${reference}`
    decider.mailbox.misfit = message
    decider.sandbox.halt(`${doesNotFit(message, result.failure)}${discard}.`)
    return Effect.never
  }
}
