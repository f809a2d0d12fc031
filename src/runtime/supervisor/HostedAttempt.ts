import type * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import * as References from "effect/References"
import * as Result from "effect/Result"
import type * as Schema from "effect/Schema"
import * as Semaphore from "effect/Semaphore"
import * as Tracer from "effect/Tracer"
import { heartbeatThrottle } from "../../policy/timeouts.ts"
import type { Reason } from "../model/ActivityError.ts"
import type { ActivityCode } from "../model/handler.ts"
import type { Progress, Report, TaskSpec } from "../model/messages.ts"
import { codecErrorReason, fit, ownError, reasonOf } from "./failure.ts"
import { type BeatListener, LiveAttempt } from "./LiveAttempt.ts"
import { runAttempt } from "./runAttempt.ts"

/** An attempt that a run has asked for, with the code and the services to run it. */
export interface Job {
  readonly code: ActivityCode
  readonly spec: TaskSpec
  readonly callKey: string
  readonly context: Context.Context<never>
  /** Stores the newest progress, and says whether the task is still this attempt's. */
  readonly save: (progress: () => Progress) => Effect.Effect<boolean>
}

/** How an attempt ended, with the last checkpoint that it sent. */
export type Conclusion = Pick<Report, "end" | "checkpoint" | "observed">

const failed = (cause: Reason): Report["end"] => ({ _tag: "Failed", cause })

/** The job's services, with its run in its logs and its spans in the run's trace. */
const contextOf = ({ code, context, spec }: Job): Context.Context<never> => {
  const annotations = {
    ...Context.get(context, References.CurrentLogAnnotations),
    run: spec.runId,
    activity: code.definition.name
  }
  const annotated = Context.add(context, References.CurrentLogAnnotations, annotations)
  return spec.trace ? Context.add(annotated, Tracer.ParentSpan, Tracer.externalSpan(spec.trace)) : annotated
}

/** Runs one attempt for a run. Values cross their Schemas, and heartbeats are stored at a throttled pace. */
export class HostedAttempt implements BeatListener {
  readonly #job: Job
  readonly #clock: Clock.Clock
  #live: LiveAttempt | undefined
  #fiber: Fiber.Fiber<Schema.Json, unknown> | undefined
  #writer: Fiber.Fiber<void> | undefined
  #turns: Semaphore.Semaphore | undefined
  #savedBeats = 0
  #checkpoint: Schema.Json | undefined
  /** How it ends, once it has been told to stop. */
  #stopped: Report["end"] | undefined

  constructor(job: Job) {
    this.#job = job
    this.#clock = Context.get(job.context, Clock.Clock)
  }

  /** Runs the attempt to its end. */
  run(): Effect.Effect<Conclusion> {
    const { callKey, code, spec } = this.#job
    const context = contextOf(this.#job)
    const { definition } = code
    const { atMostOnce = false, autoHeartbeat = false, closeAt = Infinity, number, timeouts } = spec
    const stored =
      spec.checkpoint === undefined
        ? Result.succeedNone
        : Result.map(definition.checkpoint.decode(spec.checkpoint), Option.some)
    if (Result.isFailure(stored)) return Effect.succeed({ end: failed(codecErrorReason("checkpoint", stored.failure)) })

    const clock = this.#clock
    const live = new LiveAttempt({
      clock,
      number,
      checkpoint: stored.success,
      atMostOnce,
      call: { callKey, idempotencyKey: spec.idempotencyKey ?? callKey }
    })
    live.listener = this
    live.limit = spec.limit
    live.wasHandedOver = spec.handedOver ?? false
    this.#live = live
    const body = (): Effect.Effect<Schema.Json, unknown, unknown> =>
      fit("payload", definition.payload.decode(spec.payload)).pipe(
        Effect.flatMap((payload) => code.run(payload, live)),
        Effect.flatMap((value) => fit("result", definition.success.encode(value)))
      )
    const watch = {
      name: definition.name,
      timeouts,
      autoHeartbeat,
      timeLeft: closeAt - clock.currentTimeMillisUnsafe()
    }
    const fiber = (this.#fiber = Effect.runForkWith(context)(runAttempt(watch, live, context, body)))
    if (this.#stopped !== undefined) fiber.interruptUnsafe()
    return Effect.map(Fiber.await(fiber), (exit) => this.#conclude(live, exit))
  }

  /** Stops the attempt, because it is cancelled or handed over. */
  interrupt(end: Report["end"] = { _tag: "Interrupted" }): void {
    this.#stopped ??= end
    this.#fiber?.interruptUnsafe()
  }

  beat(): void {
    this.#writer ??= Effect.runForkWith(this.#job.context)(this.#writeBeats())
  }

  get flush(): Effect.Effect<void> {
    return Effect.flatMap(this.#save(), (saved) => (saved ? Effect.void : Effect.interrupt))
  }

  #writeBeats(): Effect.Effect<void> {
    return Effect.gen({ self: this }, function* () {
      // The beat that started this fiber may be about to flush, or to be followed by others.
      yield* Effect.yieldNow
      do {
        yield* this.#save()
        yield* Effect.sleep(heartbeatThrottle(this.#job.spec.timeouts))
      } while (this.#savedBeats < this.#live!.beats)
      this.#writer = undefined
    })
  }

  /** Writes take turns, so that an older checkpoint cannot overwrite a newer one. */
  #save(): Effect.Effect<boolean> {
    const live = this.#live!
    let beats = 0
    const progress = (): Progress => {
      this.#encodeCheckpoint(live)
      beats = live.beats
      return { at: live.lastBeatTime, beats, ...(this.#checkpoint !== undefined && { checkpoint: this.#checkpoint }) }
    }
    const write = Effect.gen({ self: this }, function* () {
      if (this.#savedBeats === live.beats) return this.#stopped === undefined
      if (yield* this.#job.save(progress)) this.#savedBeats = beats
      else this.interrupt()
      return this.#stopped === undefined
    })
    return (this.#turns ??= Semaphore.makeUnsafe(1)).withPermit(write)
  }

  #encodeCheckpoint(live: LiveAttempt): void {
    if (live.sent === undefined) return
    Result.match(this.#job.code.definition.checkpoint.encode(live.sent), {
      onSuccess: (json) => void (this.#checkpoint = json),
      onFailure: (error) => this.interrupt(failed(codecErrorReason("checkpoint", error)))
    })
  }

  #conclude(live: LiveAttempt, exit: Exit.Exit<Schema.Json, unknown>): Conclusion {
    this.#writer?.interruptUnsafe()
    const { observed } = live
    if (Exit.isSuccess(exit)) return { end: { _tag: "Succeeded", value: exit.value }, observed }
    this.#encodeCheckpoint(live)
    const end = this.#stopped ?? failed(this.#reason(live, exit.cause))
    return { end, observed, ...(this.#checkpoint !== undefined && { checkpoint: this.#checkpoint }) }
  }

  #reason(live: LiveAttempt, cause: Cause.Cause<unknown>): Reason {
    const { classify, error } = this.#job.code.definition
    const reason = reasonOf(cause, classify, live)
    const own = ownError(cause)
    if (reason._tag !== "Failed" || own === undefined || !error.is(own.error)) return reason
    return Result.match(error.encode(own.error), {
      onSuccess: (json): Reason => ({ ...reason, error: json }),
      onFailure: (error) => codecErrorReason("error", error)
    })
  }
}
