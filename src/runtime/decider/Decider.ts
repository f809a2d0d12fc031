import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as Random from "effect/Random"
import * as References from "effect/References"
import * as Result from "effect/Result"
import type * as Schema from "effect/Schema"
import type { Codec } from "../definition/codec.ts"
import type { ActivityDefinition, Settings } from "../definition/definition.ts"
import type { WorkflowCode } from "../definition/handler.ts"
import { ActivityError, type FailedAttempt } from "../errors/ActivityError.ts"
import type { Reason } from "../errors/WorkflowError.ts"
import { Executor, type Tidy } from "../supervisor/executor.ts"
import { unfitReason } from "../supervisor/failure.ts"
import type { Outcome } from "./history.ts"
import { toOutcome } from "./outcome.ts"
import { seededRandom } from "./random.ts"
import { Sandbox } from "./Sandbox.ts"

/** The run that a workflow's body belongs to. */
export class CurrentRun extends Context.Service<CurrentRun, { readonly id: string }>()("effect-pulse/CurrentRun") {}

/** What a body asks for. */
export type Command =
  | {
      readonly _tag: "ScheduleActivity"
      readonly step: number
      readonly activity: string
      readonly payload: Schema.Json
      readonly settings: Settings
    }
  | { readonly _tag: "StartTimer"; readonly step: number; readonly millis: number }
  | { readonly _tag: "CancelActivity" | "CancelTimer"; readonly step: number }
  | { readonly _tag: "Finish"; readonly outcome: Outcome }

/** How a step ended. */
export type StepEnd =
  | { readonly _tag: "Succeeded"; readonly value: Schema.Json }
  | {
      readonly _tag: "Failed"
      readonly attempts: ReadonlyArray<FailedAttempt>
      readonly checkpoint: Schema.Json | undefined
    }
  | { readonly _tag: "Cancelled"; readonly checkpoint: Schema.Json | undefined }
  | { readonly _tag: "Fired" }

/** What a decider is made from. */
export interface DeciderOptions {
  readonly code: WorkflowCode
  readonly runId: string
  readonly seed: string
  readonly telemetry: Context.Context<never>
  readonly onStray: () => void
}

/**
 * Runs a workflow's body as ordinary fibers. It is synchronous and does no I/O: each input runs every fiber until it
 * waits again, and leaves what they asked for in `commands`. The same inputs always give the same commands.
 */
export class Decider {
  readonly commands: Array<Command> = []
  readonly sandbox: Sandbox
  readonly #options: DeciderOptions
  readonly #waiting = new Map<number, (end: StepEnd) => void>()
  #root: Fiber.Fiber<unknown, unknown> | undefined
  #cancellation: Reason | undefined
  #finished = false
  #steps = 0
  #now = 0

  constructor(options: DeciderOptions) {
    this.#options = options
    this.sandbox = new Sandbox(options.onStray)
  }

  /** Starts the body. */
  start(at: number, payload: Schema.Json): void {
    const { code } = this.#options
    const input = this.#decoded(code.definition.payload, payload, "The run's payload")
    this.#deliver(at, () => {
      this.#root = Effect.runForkWith(this.#context())(Effect.scoped(Effect.flatMap(input, code.run)))
    })
  }

  /** Ends a step. */
  resolve(at: number, step: number, end: StepEnd): void {
    const resume = this.#waiting.get(step)
    this.#waiting.delete(step)
    this.#deliver(at, () => resume?.(end))
  }

  /** Interrupts the body. */
  cancel(at: number, note: string | undefined): void {
    this.#cancellation = { _tag: "Cancelled", ...(note !== undefined && { note }) }
    this.#deliver(at, () => this.#root?.interruptUnsafe())
  }

  #deliver(at: number, wake: () => void): void {
    this.#now = Math.max(this.#now, at)
    this.sandbox.drain(wake)
    if (this.#finished || this.sandbox.problem !== undefined) return
    const exit = this.#root?.pollUnsafe()
    if (exit !== undefined) {
      this.#finished = true
      Result.match(toOutcome(this.#options.code.definition, exit, this.#cancellation), {
        onSuccess: (outcome) => void this.commands.push({ _tag: "Finish", outcome }),
        onFailure: (problem) => this.sandbox.halt(problem)
      })
    } else if (this.#waiting.size === 0) {
      this.sandbox.halt("The workflow's body waits, but for no activity or timer, so nothing could ever wake it.")
    }
  }

  /** A stored value that no longer fits its Schema freezes the run, so that matching code can carry on. */
  #decoded(codec: Codec, json: Schema.Json, what: string): Effect.Effect<unknown> {
    return Effect.suspend(() => {
      const value = codec.decode(json)
      if (Result.isSuccess(value)) return Effect.succeed(value.success)
      const detail = value.failure._tag === "Invalid" ? `: ${value.failure.message}` : "."
      this.sandbox.halt(`${what}, as stored, does not fit its Schema${detail}`)
      return Effect.never
    })
  }

  #wait(step: number): Effect.Effect<StepEnd> {
    return Effect.callback((resume) => void this.#waiting.set(step, (end) => resume(Effect.succeed(end))), {
      blockedOn: this
    })
  }

  #execute(
    definition: ActivityDefinition,
    input: unknown,
    settings: Settings,
    tidy?: Tidy
  ): Effect.Effect<unknown, unknown> {
    const activity = definition.name
    const payload = definition.payload.encode(input)
    if (Result.isFailure(payload)) {
      return new ActivityError({ activity, reason: unfitReason("payload", payload.failure), attempts: [] })
    }
    const step = ++this.#steps
    this.commands.push({ _tag: "ScheduleActivity", step, activity, payload: payload.success, settings })
    const tidyAfter = (end: StepEnd): Effect.Effect<void> =>
      tidy !== undefined && "checkpoint" in end && end.checkpoint !== undefined
        ? Effect.flatMap(this.#decoded(definition.checkpoint, end.checkpoint, `The checkpoint of "${activity}"`), tidy)
        : Effect.void
    // An interruption lasts until the attempt has ended, or a refund in a finalizer could overtake its charge.
    const cancel = (): Effect.Effect<void> => {
      if (!this.#waiting.has(step)) return Effect.void
      this.commands.push({ _tag: "CancelActivity", step })
      return Effect.flatMap(this.#wait(step), tidyAfter)
    }
    return Effect.flatMap(Effect.onInterrupt(this.#wait(step), cancel), (end) =>
      end._tag === "Succeeded"
        ? this.#decoded(definition.success, end.value, `The result of "${activity}"`)
        : Effect.andThen(Effect.uninterruptible(tidyAfter(end)), this.#failure(definition, end))
    )
  }

  #failure({ error, name: activity }: ActivityDefinition, end: StepEnd): Effect.Effect<never, unknown> {
    if (end._tag !== "Failed") return Effect.interrupt
    const reason = end.attempts.at(-1)!.cause
    return reason._tag === "Failed" && reason.error !== undefined
      ? Effect.flatMap(this.#decoded(error, reason.error, `The error of "${activity}"`), Effect.fail)
      : Effect.fail(new ActivityError({ activity, reason, attempts: end.attempts }))
  }

  #sleep(millis: number): Effect.Effect<void> {
    if (millis <= 0) return Effect.yieldNow
    if (millis === Infinity) return Effect.never
    const step = ++this.#steps
    this.commands.push({ _tag: "StartTimer", step, millis: Math.ceil(millis) })
    const cancel = Effect.sync(() => this.#waiting.delete(step) && this.commands.push({ _tag: "CancelTimer", step }))
    return Effect.asVoid(Effect.onInterrupt(this.#wait(step), () => cancel))
  }

  #context(): Context.Context<unknown> {
    const { code, runId, seed, telemetry } = this.#options
    const millis = (): number => this.#now
    const nanos = (): bigint => BigInt(Math.floor(this.#now)) * 1_000_000n
    const clock: Clock.Clock = {
      currentTimeMillisUnsafe: millis,
      currentTimeMillis: Effect.sync(millis),
      currentTimeNanosUnsafe: nanos,
      currentTimeNanos: Effect.sync(nanos),
      monotonicTimeNanosUnsafe: nanos,
      monotonicTimeNanos: Effect.sync(nanos),
      sleep: (duration) => Effect.suspend(() => this.#sleep(Duration.toMillis(duration)))
    }
    const executor = Executor.of({ execute: (...call) => this.#execute(...call) })
    const annotations = Context.get(telemetry, References.CurrentLogAnnotations)
    return Context.makeUnsafe(
      this.sandbox
        .services(telemetry)
        .set(Clock.Clock.key, clock)
        .set(Random.Random.key, seededRandom(seed))
        .set(Executor.key, executor)
        .set(CurrentRun.key, { id: runId })
        .set(References.CurrentLogAnnotations.key, { ...annotations, workflow: code.definition.name, run: runId })
    )
  }
}
