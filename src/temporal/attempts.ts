// One of Temporal's activity tasks is one attempt, under our supervisor.
import { Context as Activity } from "@temporalio/activity"
import type { Client } from "@temporalio/client"
import { ApplicationFailure, CancelledFailure } from "@temporalio/common"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import { factsOf } from "../runtime/model/ActivityError.ts"
import type { Registry } from "../runtime/model/handler.ts"
import type { Progress } from "../runtime/model/messages.ts"
import { type Conclusion, HostedAttempt } from "../runtime/supervisor/HostedAttempt.ts"
import { type AttemptInput, type AttemptResult, type Beat, termsOf, tooLarge } from "./protocol.ts"

/** The worker that runs attempts. */
export interface AttemptHost {
  readonly identity: string
  readonly registry: Registry
  readonly context: Context.Context<never>
  readonly client: Client
  /** Gives the name of a task queue that only this worker polls. */
  readonly ownQueue: () => Promise<string>
}

/** A cancellation arrives with the answer to a heartbeat, so this is also how late it can be. */
const beatInterval = 1000

/** A quicker attempt than this needs no heartbeat at all. */
const firstBeat = 200

/** Temporal routes by task queue alone, so another worker may have it. */
const noHandler = (worker: string): Conclusion => ({
  end: {
    _tag: "Failed",
    cause: {
      _tag: "Failed",
      category: "SERVICE_UNAVAILABLE",
      code: "MISSING_HANDLER",
      message: `Temporal gave it to "${worker}", which has no handler for it`,
      noEffect: true
    }
  }
})

const supervised = async (
  host: AttemptHost,
  payload: Schema.Json,
  input: AttemptInput,
  startedAt: number
): Promise<Conclusion> => {
  const { client, context, identity: worker, registry } = host
  const task = Activity.current()
  const code = registry.activities.get(task.info.activityType)
  if (code === undefined) return noHandler(worker)
  let progress: Progress | undefined
  // A heartbeat without details would erase the last checkpoint.
  const beat = (): Beat => {
    const details = { worker, startedAt, seenAt: Date.now(), progress, terms: termsOf(input) }
    task.heartbeat(details)
    return details
  }
  const attempt = new HostedAttempt({
    code,
    spec: { ...input.spec, payload },
    callKey: input.key,
    context,
    // The worker's own heartbeats are never confirmed, so a checkpoint also goes through the client.
    save: (newest) =>
      Effect.promise(async () => {
        progress = newest()
        const cause = tooLarge("checkpoint", progress)
        if (cause === undefined)
          return client.activity.heartbeat(task.info.taskToken, beat()).then(
            () => true,
            ({ name }) => name === "ActivityCancelledError"
          )
        progress = undefined
        attempt.interrupt({ _tag: "Failed", cause })
        return false
      })
  })
  const lease = setInterval(beat, Math.min(beatInterval, (task.info.heartbeatTimeoutMs ?? Infinity) / 3))
  const first = setTimeout(beat, firstBeat)
  task.cancelled.catch(() => attempt.interrupt())
  return Effect.runPromiseWith(context)(attempt.run()).finally(() => [first, lease].forEach(clearTimeout))
}

/** The one function that serves every activity type. A failure is one for Temporal too, with our report as its details. */
export const makeActivity =
  (host: AttemptHost) =>
  async (payload: Schema.Json, input: AttemptInput | undefined): Promise<AttemptResult> => {
    if (input?.spec === undefined)
      throw ApplicationFailure.nonRetryable("Only a workflow of effect-pulse can call this activity.")
    const pin = input.scheduled.pin === true && { pin: await host.ownQueue() }
    const startedAt = Date.now()
    const concluded = await supervised(host, payload, input, startedAt)
    const unfit = tooLarge("result", concluded)
    const { end, ...rest } = unfit ? ({ end: { _tag: "Failed", cause: unfit } } as const) : concluded
    const result: AttemptResult = {
      _tag: "Report",
      at: Date.now(),
      worker: host.identity,
      startedAt,
      end,
      ...rest,
      ...pin
    }
    if (end._tag === "Succeeded") return result
    const details = [{ ...result, terms: termsOf(input) }]
    if (end._tag === "Interrupted" && Activity.current().cancellationDetails?.cancelRequested)
      throw new CancelledFailure("Cancelled", details)
    const type = end._tag === "Failed" ? factsOf(end.cause).code : "HANDED_OVER"
    const message = end._tag === "Failed" && end.cause._tag === "Failed" ? end.cause.message : type
    // The run logs the failure with its verdict, so Temporal need not.
    throw ApplicationFailure.create({ message, type, details, nonRetryable: true, category: "BENIGN" })
  }
