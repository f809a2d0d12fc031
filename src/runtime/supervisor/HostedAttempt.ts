import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import * as References from "effect/References"
import * as Result from "effect/Result"
import type * as Schema from "effect/Schema"
import * as Semaphore from "effect/Semaphore"
import * as Struct from "effect/Struct"
import * as Tracer from "effect/Tracer"
import { monotonicMillis } from "../../internal/duration.ts"
import { heartbeatThrottle } from "../../policy/timeouts.ts"
import type { Reason } from "../model/ActivityError.ts"
import { withoutSecret } from "../model/admission.ts"
import { type Fed, unwrapCheckpoint, wrapCheckpoint } from "../model/checkpoint.ts"
import type { Codec, CodecError } from "../model/codec.ts"
import type { ActivityCode } from "../model/handler.ts"
import { noLabels } from "../model/labels.ts"
import type { Progress, Report, TaskSpec } from "../model/messages.ts"
import { fromStored, reportDefect } from "./defects.ts"
import { codecErrorReason, codecProblem, orStop, ownError, reasonOf, withoutError } from "./failure.ts"
import { type FeedSink, FeedWriter } from "./FeedWriter.ts"
import { type BeatListener, LiveAttempt, type Unreported } from "./LiveAttempt.ts"
import { readTask } from "./readTask.ts"
import { runAttempt } from "./runAttempt.ts"

/** An attempt that a run has asked for, with the code and the services to run it. */
export interface HostedCall extends FeedSink {
  readonly code: ActivityCode
  readonly spec: TaskSpec
  readonly callKey: string
  readonly context: Context.Context<never>
  readonly unreported?: Unreported
  /** Stores the newest progress, and returns whether this attempt still holds its task. */
  readonly save: (progress: () => Progress, isFlush: boolean) => Effect.Effect<boolean>
}

/** How an attempt ended, with the last checkpoint that it sent. */
export type Conclusion = Pick<Report, "end" | "checkpoint" | "observed">

const failed = (cause: Reason): Report["end"] => ({ _tag: "Failed", cause })

/** The start time for an attempt's report. An attempt whose task could not be read has not started. */
export const startOf = ({ end }: Conclusion, startedAt: number): Pick<Report, "startedAt"> =>
  "unreadable" in end ? {} : { startedAt }

/** The call's services, with its run and labels in its logs, and its spans in the run's trace. */
const contextOf = ({ code, context, spec }: HostedCall): Context.Context<never> => {
  const annotations = {
    ...Context.get(context, References.CurrentLogAnnotations),
    ...spec.labels,
    run: spec.runId,
    activity: code.definition.name
  }
  let annotated = Context.add(context, References.CurrentLogAnnotations, annotations)
  if (spec.labels) {
    const ofSpans = { ...Context.get(context, References.TracerSpanAnnotations), ...spec.labels }
    annotated = Context.add(annotated, References.TracerSpanAnnotations, ofSpans)
  }
  return spec.trace ? Context.add(annotated, Tracer.ParentSpan, Tracer.externalSpan(spec.trace)) : annotated
}

/**
 * Runs one attempt on a worker. It decodes the payload, encodes the result, and stores heartbeats at a throttled pace.
 */
export class HostedAttempt implements BeatListener {
  /** The services that the attempt runs with. */
  readonly context: Context.Context<never>
  readonly #call: HostedCall
  readonly #clock: Clock.Clock
  #live: LiveAttempt | undefined
  #writer: Fiber.Fiber<void> | undefined
  #feed: FeedWriter | undefined
  #writeLock: Semaphore.Semaphore | undefined
  #savedBeats = 0
  #checkpoint: Schema.Json | undefined
  /** The end to report, once the attempt has been told to stop. */
  #stopped: Report["end"] | undefined

  constructor(call: HostedCall) {
    this.context = contextOf(call)
    this.#call = call
    this.#clock = Context.get(call.context, Clock.Clock)
  }

  /** Runs the attempt to its end. The calling fiber supervises it, and must run with `context`. */
  run(): Effect.Effect<Conclusion> {
    const { callKey, code, spec } = this.#call
    const { definition } = code
    const { atMostOnce = false, closeAt = Infinity, number } = spec
    const task = readTask(definition, spec)
    // Another worker's code may be able to read the task.
    if (Result.isFailure(task)) return Effect.succeed({ end: { _tag: "Interrupted", unreadable: task.failure } })
    const { checkpoint, payload } = task.success
    const { fed, keys, records } = unwrapCheckpoint(spec.checkpoint)

    const clock = this.#clock
    const live = new LiveAttempt({
      clock,
      number,
      checkpoint,
      atMostOnce,
      limit: spec.limit,
      closeAt: closeAt < Infinity ? monotonicMillis(clock) + closeAt - clock.currentTimeMillisUnsafe() : Infinity,
      call: { callKey, idempotencyKey: spec.idempotencyKey ?? callKey }
    })
    live.listener = this
    live.unreported = this.#call.unreported
    live.run = { id: spec.runId, workflow: spec.workflow ?? "", labels: spec.labels ?? noLabels }
    live.wasHandedOver = spec.handedOver ?? false
    live.firstTriedAt = spec.firstTriedAt
    live.earlierKeys = keys
    live.fedAtCheckpoint = fed?.call === spec.call ? fed : undefined
    live.records = records && new Map(Object.entries(records))
    live.nonIdempotent = spec.nonIdempotent ?? false
    live.hasOwnKey = spec.idempotencyKey !== undefined
    this.#live = live
    const run = (): Effect.Effect<Schema.Json, unknown, unknown> =>
      Effect.flatMap(code.run(payload, live), (result) => orStop("result", this.#encode(definition.success, result)))
    const supervised = runAttempt({ name: definition.name, settings: spec, context: this.context, run }, live)
    if (this.#stopped !== undefined) live.stop()
    // The feed's readers must learn of a retry even if it writes nothing.
    if (spec.mayHaveFed || live.fedAtCheckpoint) this.feedWriter()
    return Effect.flatMap(Effect.exit(supervised), (exit) => {
      const concluded = this.#conclude(live, exit)
      if (this.#feed === undefined) return Effect.succeed(concluded)
      // No result or checkpoint is reported without the values that were written before it.
      return Effect.map(this.#feed.close(), (isWhole) => {
        if (isWhole) return concluded
        const ended = Exit.isFailure(exit) ? concluded : this.#conclude(live, Exit.interrupt())
        return live.fedAtCheckpoint ? Struct.omit(ended, ["checkpoint"]) : ended
      })
    })
  }

  /** Stops the attempt, because it is cancelled or handed over. */
  interrupt(end: Report["end"] = { _tag: "Interrupted" }): void {
    this.#stopped ??= end
    this.#live?.stop()
  }

  beat(): void {
    this.#writer ??= Effect.runForkWith(this.#call.context)(this.#writeBeats())
  }

  feedWriter(): FeedWriter {
    const { context, spec } = this.#call
    return (this.#feed ??= new FeedWriter(this.#call, {
      context,
      spec,
      keeps: this.#live!.fedAtCheckpoint?.counts,
      interrupt: (end) => this.interrupt(end)
    }))
  }

  get fed(): Fed | undefined {
    return this.#feed && { call: this.#call.spec.call, counts: this.#feed.counts }
  }

  get flush(): Effect.Effect<void> {
    return Effect.flatMap(this.#save(true), (saved) => (saved ? Effect.void : Effect.interrupt))
  }

  #writeBeats(): Effect.Effect<void> {
    return Effect.gen({ self: this }, function* () {
      // Yield first, so that a flush or further beats in the same tick share one write.
      yield* Effect.yieldNow
      do {
        yield* this.#save(false)
        yield* Effect.sleep(heartbeatThrottle(this.#call.spec.timeouts))
      } while (this.#savedBeats < this.#live!.beats)
      this.#writer = undefined
    })
  }

  /**
   * Stores the newest progress. Writes go one at a time, so that an older checkpoint cannot overwrite a newer one.
   * Callers that wait share the next write.
   */
  #save(isFlush: boolean): Effect.Effect<boolean> {
    const live = this.#live!
    const wanted = live.beats
    let beats = this.#savedBeats
    const takeNewest = (): void => {
      this.#encodeCheckpoint(live)
      beats = live.beats
    }
    const progress = (): Progress => {
      if (!live.fedAtCheckpoint) takeNewest()
      return {
        at: live.lastBeatTime,
        beats,
        ...(this.#checkpoint !== undefined && { checkpoint: this.#checkpoint }),
        ...(live.isUnrepeatable && { unrepeatable: true }),
        ...(live.paused && { paused: live.paused })
      }
    }
    const write = Effect.gen({ self: this }, function* () {
      while (this.#savedBeats < wanted) {
        // A checkpoint is stored only after the feed values that it covers.
        if (live.fedAtCheckpoint) {
          takeNewest()
          if (!(yield* this.#feed!.flush())) return false
        }
        if (!(yield* this.#call.save(progress, isFlush))) {
          this.interrupt()
          break
        }
        this.#savedBeats = beats
      }
      return this.#stopped === undefined
    })
    return (this.#writeLock ??= Semaphore.makeUnsafe(1)).withPermit(write)
  }

  #encode(codec: Codec, value: unknown): Result.Result<Schema.Json, CodecError> {
    const json = codec.encode(value)
    return this.#call.spec.refusesSecrets ? Result.flatMap(json, withoutSecret) : json
  }

  #encodeCheckpoint(live: LiveAttempt): void {
    const records = live.records && Object.fromEntries(live.records)
    const keep = (json: Schema.Json | undefined): void =>
      void (this.#checkpoint = wrapCheckpoint(json, live.latestKeys, records, live.fedAtCheckpoint))
    if (live.sent === undefined) {
      if (records) keep(unwrapCheckpoint(this.#call.spec.checkpoint).value)
      return
    }
    Result.match(this.#encode(this.#call.code.definition.checkpoint, live.sent), {
      onSuccess: keep,
      onFailure: (error) => this.interrupt(failed(codecErrorReason("checkpoint", error)))
    })
  }

  #conclude(live: LiveAttempt, exit: Exit.Exit<Schema.Json, unknown>): Conclusion {
    this.#writer?.interruptUnsafe()
    const { observed } = live
    if (Exit.isSuccess(exit))
      return {
        end: { _tag: "Succeeded", value: exit.value },
        observed: observed.unrepeatable ? Struct.omit(observed, ["unrepeatable"]) : observed
      }
    this.#encodeCheckpoint(live)
    const end = this.#stopped ?? failed(this.#reason(live, exit.cause))
    return { end, observed, ...(this.#checkpoint !== undefined && { checkpoint: this.#checkpoint }) }
  }

  #reason(live: LiveAttempt, cause: Cause.Cause<unknown>): Reason {
    const { classify, error } = this.#call.code.definition
    const reason = reasonOf(cause, classify, live)
    if (reason._tag === "Failed" && reason.stack !== undefined) {
      // The defect of an inner call, or of `classify`, is not in the cause.
      const { message, stack } = reason
      reportDefect(this.context, cause.reasons.find(Cause.isDieReason)?.defect ?? fromStored({ message, stack }))
    }
    const own = ownError(cause)
    if (reason._tag !== "Failed" || own === undefined || !error.is(own.error)) return reason
    return Result.match(this.#encode(error, own.error), {
      onSuccess: (json): Reason => ({ ...reason, error: json }),
      onFailure: (error) => withoutError(reason, codecProblem(error))
    })
  }
}
