import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as Random from "effect/Random"
import * as References from "effect/References"
import * as Result from "effect/Result"
import type * as Schema from "effect/Schema"
import * as Scope from "effect/Scope"
import * as Tracer from "effect/Tracer"
import { seededRandom } from "../../internal/random.ts"
import { Executor } from "../model/activity.ts"
import { secretPrefix, toEncoded, type Writer } from "../model/admission.ts"
import type { Codec, CodecError, Encoded } from "../model/codec.ts"
import { CurrentRun } from "../model/CurrentRun.ts"
import type { Channel } from "../model/update.ts"
import { format2Name } from "../model/formats/format2Requests.ts"
import type { Rules } from "../model/formats/rules.ts"
import type { WorkflowCode } from "../model/handler.ts"
import {
  type Cancellation,
  droppedPrefix,
  fetchPrefix,
  longPrefix,
  refusedPrefix,
  type SignalMessage,
  type Trace
} from "../model/history.ts"
import { ChildStarter } from "../model/Starter.ts"
import { callActivity } from "./callActivity.ts"
import { Children } from "./Children.ts"
import { type Command, Purpose, type StepContext, type StepEnd, type StepFlags } from "./commands.ts"
import { Ending } from "./Ending.ts"
import { FailureOnset } from "./FailureOnset.ts"
import { FailureTracker } from "./FailureTracker.ts"
import { Mailbox } from "./Mailbox.ts"
import { Sandbox } from "./Sandbox.ts"
import { constFalse } from "effect/Function"
import type { Labels } from "../model/labels.ts"
import { Forks } from "./Forks.ts"
import { type EntryBounds, Published } from "./Published.ts"
import { Receiver, type ReceiverContext } from "./Receiver.ts"
import { Answers } from "./Answers.ts"
import { makeClock, makeGlobals } from "./timeAndChance.ts"
import { CurrentUnfinished, UnfinishedCalls } from "./UnfinishedCalls.ts"

/** The code and the identity of a run, and what its body may ask of the engine. */
export interface DeciderOptions {
  readonly code: WorkflowCode
  readonly runId: string
  readonly taskList: string
  readonly seed: string
  readonly trace: Trace | undefined
  readonly labels: Labels
  readonly rules: Rules
  /** The lines that wait for the run's end. */
  readonly heldLines: ReadonlyArray<string>
  /** Whether the engine encrypts what it stores. */
  readonly isEncrypted?: boolean
  readonly telemetry: Context.Context<never>
  /** Whether the run has a version marker. A marker that is not `wanted` is never added, so only a replay finds it. */
  readonly patched: (name: string, wanted?: boolean) => boolean
  readonly roundsIntegers: () => boolean
  readonly onHalt: () => void
  /** A body that runs for this many milliseconds without waiting is halted. */
  readonly maxBlock?: () => number
  /** Set on an engine whose own sandbox makes `Date` and `Math.random` safe to replay. */
  readonly hasOwnGlobals?: boolean
  readonly entryBounds?: EntryBounds
}

/** What a fiber is doing when the body may have to pause for signals that the inbox has kept back. */
export type FetchOccasion = "receive" | "sleep of zero"

/**
 * Runs a workflow's body as ordinary fibers. It is synchronous and does no I/O: each input runs every fiber until it
 * waits again, and leaves what the fibers asked for in `commands`. The same inputs always give the same commands.
 */
export class Decider implements StepContext, ReceiverContext {
  readonly commands: Array<Command> = []
  readonly waiting = new Map<number, (end: StepEnd) => void>()
  readonly mailbox = new Mailbox((channels, onFetched) => this.#fetch(channels, "receive", onFetched))
  readonly failures = new FailureTracker()
  readonly sandbox: Sandbox
  readonly published: Published
  readonly answers: Answers
  readonly unfinished = new UnfinishedCalls()
  readonly forks = new Forks(
    (blockedOn) => blockedOn === this || blockedOn === this.mailbox,
    (message) => this.#warn(message)
  )
  /** Whether the history is long enough to continue as new. `Execution` sets this function. */
  isHistoryLong: () => boolean = constFalse
  /**
   * Whether the inbox has kept back a signal of this channel that the body should have by now. `Execution` sets this
   * function.
   */
  isOwed: (channel: Channel, occasion: FetchOccasion) => boolean = constFalse
  /** The channels that the body is paused for, and the step of the timer that ends the pause. */
  fetching: { readonly step: number; readonly channels: ReadonlyArray<Channel> } | undefined
  /** The references of the signals that an operator lets the body discard, if they do not fit their Schemas. */
  discards: ReadonlyArray<string> = []
  readonly #options: DeciderOptions
  readonly #writer: Writer
  readonly #children: Children
  readonly #receiver = new Receiver(this)
  readonly #onset = new FailureOnset()
  readonly #ending: Ending
  #steps = 0
  #looks = 0
  #inputs = 0
  #isLong = false
  #now = 0

  constructor(options: DeciderOptions) {
    this.#options = options
    const { isEncrypted = false, patched, rules } = options
    this.#writer = {
      rules,
      // Format 1 accepted values that encoding changed. A marker tells runs of format 1 from runs of format 2.
      allowsInexact: () => !rules.checksRequests && !patched(`${refusedPrefix}${this.#steps}`),
      // With the marker, a replay still refuses a secret that was refused before encryption was turned on.
      allowsSecret: () => !rules.checksRequests || (isEncrypted && patched(`${secretPrefix}${this.#steps}`))
    }
    this.sandbox = new Sandbox({
      onHalt: options.onHalt,
      onFailure: (cause) => (this.#onset.raised(cause, this.#steps), this.failures.track(cause)),
      maxBlock: options.maxBlock,
      globals: options.hasOwnGlobals
        ? undefined
        : makeGlobals(
            options.seed,
            () => this.#now,
            () => this.#steps
          ),
      stopsSideEffects: options.rules.stopsSideEffects
    })
    this.answers = new Answers((problem) => this.sandbox.halt(problem))
    this.#children = new Children(this, options.rules, options.heldLines)
    this.#ending = new Ending(this, {
      definition: options.code.definition,
      rules,
      children: this.#children,
      onset: this.#onset,
      receiver: this.#receiver
    })
    this.published = new Published(options.labels, Context.get(options.telemetry, References.CurrentLogAnnotations), {
      workflow: options.code.definition.name,
      run: options.runId
    })
  }

  /** Whether the run must refuse values that contain a `Redacted`, because the engine would store them in clear. */
  get refusesSecrets(): boolean {
    return this.#options.rules.checksRequests && !this.#options.isEncrypted
  }

  /** Starts the body, which first sleeps until `startAt` if that time is later than `at`. */
  start(at: number, payload: Schema.Json, startAt = at): void {
    const { code } = this.#options
    const input = this.decoded(code.definition.payload, payload, "The run's payload")
    const begun = startAt > at ? Effect.flatMap(Effect.sleep(startAt - at), () => input) : input
    this.#deliver(at, () => this.#ending.fork(Effect.flatMap(begun, code.run), (scope) => this.#context(scope)))
  }

  /** Resumes the fiber that waits for a step. */
  resolve(at: number, step: number, end: StepEnd): void {
    const resume = this.waiting.get(step)
    if (end._tag !== "ChildStarted") {
      this.waiting.delete(step)
      this.#onset.movedOn()
    }
    this.failures.movedOn()
    if ((end._tag === "ChildEnded" ? end.outcome : end)._tag === "Succeeded") this.failures.stepSucceeded(step)
    this.#deliver(at, () => resume?.(end))
  }

  /** Hands the body a signal. */
  signal(at: number, message: SignalMessage): void {
    this.#onset.movedOn()
    this.#deliver(at, () => this.mailbox.put(message))
  }

  /** Interrupts the body. */
  cancel(at: number, cancellation: Cancellation): void {
    this.#onset.cancelled(this.#steps)
    this.#deliver(at, () => this.#ending.cancel(cancellation))
  }

  nextStep(): number {
    this.failures.movedOn()
    return ++this.#steps
  }

  encode(codec: Codec, value: unknown): Result.Result<Encoded, CodecError> {
    return toEncoded(codec, value, this.#writer)
  }

  isDiscarded(message: SignalMessage, reference: string | undefined): boolean {
    const name = this.#options.rules.hasRequests ? message.signal : format2Name(message)
    const isWanted = reference !== undefined && this.discards.includes(reference) && !this.sandbox.replaying
    return this.#options.patched(`${droppedPrefix}${name} (${message.key})`, isWanted)
  }

  drain(channel: Channel): Effect.Effect<void> {
    return this.mailbox.whileDraining(channel, this.#timer(0), this.#steps)
  }

  flagsOf(fiber: Fiber.Fiber<unknown, unknown>): StepFlags {
    const purpose = fiber.getRef(Purpose)
    if (purpose !== undefined) return purpose === "compensation" ? { compensation: true } : { cleanup: true }
    // Effect has no public way to tell that a finalizer is running.
    return this.#ending.isUnwinding || Reflect.get(fiber, "interruptible") === false ? { finalizer: true } : undefined
  }

  wait(step: number, onEnd?: (end: StepEnd) => void): Effect.Effect<StepEnd> {
    return Effect.callback(
      (resume) => void this.waiting.set(step, (end) => (onEnd?.(end), resume(Effect.succeed(end)))),
      {
        blockedOn: this
      }
    )
  }

  decoded(codec: Codec, json: Schema.Json, what: string): Effect.Effect<unknown> {
    return Effect.suspend(() => {
      const value = codec.decode(json)
      if (Result.isSuccess(value)) return Effect.succeed(value.success)
      const detail = value.failure._tag === "Invalid" ? `: ${value.failure.message}` : "."
      this.sandbox.halt(`${what}, as stored, does not fit its Schema${detail}`)
      return Effect.never
    })
  }

  #warn(message: string): void {
    if (this.sandbox.replaying) return
    const warning = Effect.annotateLogs(Effect.logWarning(message), this.published.ofLogs)
    Effect.runForkWith(this.#options.telemetry)(warning)
  }

  #deliver(at: number, wake: () => void): void {
    this.#now = Math.max(this.#now, at)
    this.#inputs++
    this.sandbox.drain(wake)
    if (this.#ending.hasFinished || this.sandbox.problem !== undefined || this.fetching) return
    this.#ending.check()
    if (!this.#ending.hasFinished && this.waiting.size === 0 && this.mailbox.awaited.length === 0) {
      this.sandbox.halt("The workflow's body waits, but for no step or signal, so nothing could ever wake it.")
    }
  }

  #sleep(millis: number): Effect.Effect<void> {
    if (millis <= 0) return this.mailbox.awaited.length === 0 ? Effect.yieldNow : this.#yieldToSignals
    return millis === Infinity ? Effect.never : Effect.andThen(this.#timer(Math.ceil(millis)), this.#wakeUp)
  }

  /** A sleep of zero starts no timer, but it must not overtake the signals that wait in the inbox. */
  readonly #yieldToSignals = Effect.callback<void>(
    (resume) => {
      const goOn = (): void => resume(Effect.yieldNow)
      if (!this.#fetch(this.mailbox.awaited, "sleep of zero", goOn)) goOn()
    },
    { blockedOn: this }
  )

  /**
   * Runs after each sleep. A forked fiber, such as a reminder, would have ended with the body. So that fiber stays
   * asleep while the body only waits for its children.
   */
  readonly #wakeUp = Effect.withFiber((fiber) =>
    this.#ending.isAwaitingChildren && !this.#receiver.outlastsBody(fiber) ? this.mailbox.held : Effect.void
  )

  /** A timer of zero milliseconds fires once every input that is waiting has been delivered. */
  #timer(millis: number): Effect.Effect<void> {
    const step = this.nextStep()
    this.commands.push({ _tag: "StartTimer", step, millis })
    const cancel = Effect.sync(() => this.waiting.delete(step) && this.commands.push({ _tag: "CancelTimer", step }))
    return Effect.asVoid(Effect.onInterrupt(this.wait(step), () => cancel))
  }

  /**
   * Pauses all fibers until the signals that the inbox has kept back are in the mailbox, and returns whether it has
   * paused them. A fiber that only polls, as with a timeout of zero, must find a signal that has been sent. A marker
   * tells a replay where the pause was. The marker's name counts the history's inputs and not the body's waits, which a
   * deploy may change.
   */
  #fetch(channels: ReadonlyArray<Channel>, occasion: FetchOccasion, onFetched: () => void): boolean {
    const isFetched = (channel: Channel): boolean =>
      this.#options.patched(
        `${fetchPrefix}${channel} at a ${occasion} after input ${this.#inputs}`,
        !this.sandbox.replaying && this.isOwed(channel, occasion)
      )
    if (!channels.some(isFetched)) return false
    const step = this.nextStep()
    this.commands.push({ _tag: "StartTimer", step, millis: 0 })
    this.fetching = { step, channels }
    this.sandbox.isPaused = true
    this.waiting.set(step, () => {
      this.fetching = undefined
      this.sandbox.isPaused = false
      onFetched()
    })
    return true
  }

  /** A marker records the answer, because a replay cannot tell how long the history was at this point. */
  #shouldContinueAsNew(): boolean {
    const name = `${longPrefix}${++this.#looks}`
    return (this.#isLong ||= (this.sandbox.replaying || this.isHistoryLong()) && this.#options.patched(name))
  }

  #context(scope: Scope.Scope): Context.Context<unknown> {
    const { code, entryBounds, patched, runId, seed, taskList, telemetry, trace } = this.#options
    const workflow = code.definition.name
    const clock = makeClock(
      () => this.#now,
      (millis) => this.#sleep(millis)
    )
    const executor = Executor.of({
      execute: (definition, payload, settings, cleanup) => callActivity(this, definition, payload, settings, cleanup)
    })
    const [{ published }, { answer, receive, receiveAll }] = [this, this.#receiver]
    const run = CurrentRun.of({
      id: runId,
      workflow,
      taskList,
      ...this.#writer,
      patched: (name) => patched(name),
      roundsIntegers: this.#options.roundsIntegers,
      isContinuing: () => this.#ending.isContinuing,
      receive,
      receiveAll,
      answer,
      setState: (name, value) => entryBounds?.admitState(name, value) ?? void published.setState(name, value),
      labels: () => published.labels,
      setLabels: (labels) => entryBounds?.admitLabels(labels) ?? void published.setLabels(labels),
      shouldContinueAsNew: () => this.#shouldContinueAsNew(),
      continueAsNew: (payload) => this.#ending.continueAsNew(payload)
    })

    const services = this.sandbox
      .services(telemetry, this.forks)
      .set(Clock.Clock.key, clock)
      .set(Random.Random.key, seededRandom(seed))
      .set(Scope.Scope.key, scope)
      .set(Executor.key, executor)
      .set(ChildStarter.key, this.#children)
      .set(CurrentRun.key, run)
      .set(CurrentUnfinished.key, this.unfinished)
      .set(References.CurrentLogAnnotations.key, published.ofLogs)
      .set(References.TracerSpanAnnotations.key, published.ofSpans)
    return Context.makeUnsafe(trace ? services.set(Tracer.ParentSpan.key, Tracer.externalSpan(trace)) : services)
  }
}
