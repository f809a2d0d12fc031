// Runs each of Temporal's activity tasks as one attempt, under our supervisor.
import { Context as Activity } from "@temporalio/activity"
import { ApplicationFailure, CancelledFailure } from "@temporalio/common"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import { textField } from "../../internal/errors.ts"
import { noHandler } from "../../runtime/decider/unreadable.ts"
import { factsOf } from "../../runtime/model/ActivityError.ts"
import type { Registry } from "../../runtime/model/handler.ts"
import type { Progress } from "../../runtime/model/messages.ts"
import { timeoutReason } from "../../runtime/supervisor/deadlines.ts"
import { withoutError } from "../../runtime/supervisor/failure.ts"
import { type Conclusion, HostedAttempt, startOf } from "../../runtime/supervisor/HostedAttempt.ts"
import type { Admission } from "../gates/admission.ts"
import { type Held, heldFailure } from "../protocol/gateProtocol.ts"
import { feedSink } from "./feeds.ts"
import { awaitStored } from "./flush.ts"
import { reportUntilStopped } from "./lineActivities.ts"
import { noRoomForCheckpoint, noRoomInHistory } from "../client/headroom.ts"
import type { Link } from "../connection/link.ts"
import { type AttemptInput, type AttemptResult, type Beat, retrySettingsOf, tooLarge } from "../protocol/protocol.ts"

/** The worker that runs attempts. */
export interface AttemptHost {
  readonly identity: string
  readonly registry: Registry
  readonly context: Context.Context<never>
  readonly link: Link
  readonly admission: Admission
  /** Gives the name of a task queue that only this worker polls. */
  readonly ownQueue: () => Promise<string>
}

/**
 * Milliseconds between heartbeats to Temporal, short enough that one heartbeat may be lost within a lease. A
 * cancellation arrives in the reply to a heartbeat, so it can be this late. The upper bound is the longest that a timer
 * can wait.
 */
const beatInterval = (lease: number | undefined): number => Math.min((lease || Infinity) / 3, 2 ** 31 - 1)

/** Milliseconds until the first heartbeat. An attempt that ends sooner sends no heartbeat. */
const firstBeat = 200

/**
 * Temporal routes by task queue alone. So a worker that has no handler for an attempt hands it over, which uses up no
 * retry. The attempt fails if no other worker may run it, or if its time is up.
 */
const withoutHandler = (worker: string, { scheduled, spec }: AttemptInput): Ended => {
  if (typeof scheduled.pin === "string") return { end: noHandler(worker) }
  return Date.now() < (spec.closeAt ?? Infinity)
    ? { end: { _tag: "Interrupted", unreadable: `Temporal gave it to "${worker}", which has no handler for it.` } }
    : tooLate(spec)
}

const tooLate = ({ timeouts }: AttemptInput["spec"]): Ended => ({
  end: { _tag: "Failed", cause: timeoutReason("scheduleToClose", timeouts, 0, undefined) }
})

/** How an attempt has ended. An attempt that was never admitted has no `startedAt`. */
type Ended = Conclusion & Pick<AttemptResult, "startedAt">

const handedBack: Ended = { end: { _tag: "Interrupted" } }

/** Runs an attempt once its pauses and its limit allow that, unless it is stopped or its `scheduleToClose` passes first. */
const whenAdmitted = Effect.fnUntraced(function* (
  admission: Admission,
  input: AttemptInput,
  attempt: HostedAttempt,
  cancelled: Promise<never>,
  run: Effect.Effect<Ended>
) {
  const { closeAt = Infinity } = input.spec
  const verdict = yield* Effect.raceAllFirst([
    admission.admit(input, () => attempt.interrupt()),
    Effect.promise(() => cancelled.catch(() => handedBack)),
    Effect.as(Effect.sleep(closeAt - Date.now()), tooLate(input.spec))
  ])
  return verdict === "start" ? yield* run : verdict === "handBack" ? handedBack : verdict
}, Effect.scoped)

const runAttempt = async (host: AttemptHost, payload: Schema.Json, input: AttemptInput): Promise<Ended | Held> => {
  const { admission, context, identity: worker, link, registry } = host
  const task = Activity.current()
  const code = registry.activities.get(task.info.activityType)
  let startedAt = Date.now()
  if (code === undefined) return withoutHandler(worker, input)
  let progress: Progress | undefined
  /** How many heartbeats the SDK has been given, and how many of them are known to be no longer under way. */
  let [given, settled] = [0, 0]
  // A heartbeat without details would erase the last checkpoint.
  const details = (): Beat => ({ worker, startedAt, seenAt: Date.now(), progress, terms: retrySettingsOf(input) })
  const beat = (): void => {
    given++
    task.heartbeat(details())
    lease.refresh()
  }
  /**
   * Sends a heartbeat through the client, which confirms it. Only the SDK's own heartbeat delivers a cancellation, so a
   * cancelled attempt beats again.
   */
  const send = Effect.match(
    link.call(() => link.client.activity.heartbeat(task.info.taskToken, details())),
    {
      onSuccess: () => true,
      onFailure: (error) => textField(error.cause, "name") === "ActivityCancelledError" && (beat(), true)
    }
  )
  const store = Effect.fnUntraced(function* (next: Progress, isFlush: boolean) {
    if (isFlush && settled === given) return yield* send
    beat()
    if (!isFlush) return yield* send
    settled = given
    return yield* awaitStored(link, task.info, next)
  })
  const attempt = new HostedAttempt({
    code,
    spec: { ...input.spec, payload },
    callKey: input.key,
    ...feedSink(link, task, input),
    context,
    save: Effect.fnUntraced(function* (newest, isFlush) {
      const [next, { activityId, workflowExecution }] = [newest(), task.info]
      const cause =
        tooLarge("checkpoint", next) ?? (yield* noRoomForCheckpoint(link, workflowExecution!, activityId, next))
      progress = cause ? undefined : next
      if (cause === undefined) return yield* store(next, isFlush)
      attempt.interrupt({ _tag: "Failed", cause })
      return false
    })
  })
  const lease = setInterval(beat, beatInterval(task.info.heartbeatTimeoutMs))
  const first = setTimeout(beat, firstBeat)
  task.cancelled.catch(() => attempt.interrupt())
  const run = Effect.gen(function* () {
    startedAt = Date.now()
    const concluded = fitting(yield* attempt.run())
    const cause = yield* noRoomInHistory(link, task.info.workflowExecution!, "result", concluded)
    return { ...(cause ? { end: { _tag: "Failed", cause } } : concluded), ...startOf(concluded, startedAt) } as Ended
  })
  const admitted = admission.isFree(input) ? run : whenAdmitted(admission, input, attempt, task.cancelled, run)
  const stopped = Effect.runPromiseWith(attempt.context)(admitted).finally(() => [first, lease].forEach(clearTimeout))
  for (const line of input.lines ?? []) reportUntilStopped(link, line, task, stopped)
  return stopped
}

/** A conclusion that Temporal can store. An error that is too large keeps its classification. */
const fitting = (concluded: Conclusion): Conclusion => {
  const oversized = tooLarge("result", concluded)
  if (oversized === undefined) return concluded
  const { end, observed } = concluded
  if (end._tag !== "Failed" || end.cause._tag !== "Failed" || end.cause.error === undefined)
    return { end: { _tag: "Failed", cause: oversized }, ...(observed && { observed }) }
  const cause = withoutError(end.cause, `has more than ${oversized.limit} bytes`)
  return fitting({ ...concluded, end: { _tag: "Failed", cause } })
}

/**
 * The one function that serves every activity type. A failed attempt fails Temporal's activity too, with our report in
 * the failure's details.
 */
export const makeActivity =
  (host: AttemptHost) =>
  async (payload: Schema.Json, input: AttemptInput | undefined): Promise<AttemptResult> => {
    if (input?.spec === undefined)
      throw ApplicationFailure.nonRetryable("Only a workflow of effect-pulse can call this activity.")
    const pin = input.scheduled.pin === true && { pin: await host.ownQueue() }
    const ended = await runAttempt(host, payload, input)
    if ("gate" in ended) {
      const message = ended.isPaused ? "It waits while it is paused." : "It waits for its limit."
      throw ApplicationFailure.create({ message, type: heldFailure, details: [ended], category: "BENIGN" })
    }
    const { end } = ended
    const result: AttemptResult = { _tag: "Report", at: Date.now(), worker: host.identity, ...ended, ...pin }
    if (end._tag === "Succeeded") return result
    const details = [{ ...result, terms: retrySettingsOf(input) }]
    if (end._tag === "Interrupted" && Activity.current().cancellationDetails?.cancelRequested)
      throw new CancelledFailure("Cancelled", details)
    // A codec encrypts the details, but not the message.
    const isPlain = host.link.keyring.current === undefined
    const type = end._tag === "Failed" ? factsOf(end.cause).code : "HANDED_OVER"
    const message = isPlain && end._tag === "Failed" && end.cause._tag === "Failed" ? end.cause.message : type
    // The run logs the failure with its verdict, so Temporal need not.
    throw ApplicationFailure.create({ message, type, details, nonRetryable: true, category: "BENIGN" })
  }
