// Runs in Temporal's sandbox. All runs share its modules, so no module may keep state about a run.
import * as Temporal from "@temporalio/workflow"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Formatter from "effect/Formatter"
import * as Logger from "effect/Logger"
import type * as LogLevel from "effect/LogLevel"
import * as References from "effect/References"
import type * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import type { RetryPolicy } from "../policy/policy.ts"
import { resolvePolicy } from "../policy/resources.ts"
import type { Advance } from "../runtime/decider/Advance.ts"
import { Execution } from "../runtime/decider/Execution.ts"
import type { Unsuccessful } from "../runtime/contract/reporting.ts"
import { type StoredDefect, toStored } from "../runtime/supervisor/defects.ts"
import { aborted, type EndStatus, problemOf, statusOf } from "../runtime/decider/outcome.ts"
import { rulesOf } from "../runtime/model/formats/rules.ts"
import { buildRegistry, type Registry } from "../runtime/model/handler.ts"
import type { Outcome, SignalMessage } from "../runtime/model/history.ts"
import { fromRunType } from "../runtime/model/job.ts"
import type { EndedAttempt } from "../runtime/supervisor/metrics.ts"
import { exportedHandlers } from "./exportedHandlers.ts"
import { noteEnding, settleSignals } from "./NativeEnding.ts"
import { callKeyOf, NativeSteps } from "./NativeSteps.ts"
import {
  discardSignal,
  drawWaitFor,
  exportQuery,
  firstEvents,
  graceOf,
  keysToCarry,
  retryNowSignal,
  type SignalInput,
  taskListOf,
  tooLarge,
  type WorkflowInput
} from "./protocol.ts"
import { builtInTicker } from "../runtime/schedules/ticker.ts"
import { asRecorded } from "./markers.ts"
import { NativeEntries } from "./NativeEntries.ts"
import { NativeRequests } from "./NativeRequests.ts"
import { Receipts } from "./Receipts.ts"

/** What a worker builds into its bundle. */
export interface BundleSettings {
  readonly lease: number
  readonly isEncrypted: boolean
  readonly policies: ReadonlyArray<readonly [string, RetryPolicy]>
}

/** Carries logs and metrics out of the sandbox. Temporal drops these calls during a replay. */
export interface Sinks extends Temporal.Sinks {
  readonly pulse: {
    log(level: LogLevel.LogLevel, message: string, annotations: Record<string, string>): void
    attempts(ended: Array<readonly [{ readonly activity: string }, EndedAttempt]>): void
    ended(status: EndStatus, took: number): void
    failed(outcome: Unsuccessful): void
    threw(defect: StoredDefect): void
  }
}

const { pulse } = Temporal.proxySinks<Sinks>()

const asText = (value: unknown): string => (typeof value === "string" ? value : Formatter.format(value))

const logger = Logger.make(({ fiber, logLevel, message }) => {
  const annotations = Object.entries(fiber.getRef(References.CurrentLogAnnotations)).map(([name, value]) => [
    name,
    asText(value)
  ])
  pulse.log(logLevel, [message].flat().map(asText).join(" "), Object.fromEntries(annotations))
})
const telemetry = Context.add(
  Context.make(References.CurrentLoggers, new Set([logger])),
  References.MinimumLogLevel,
  "All"
)

/** An outcome in the details of a failure. Temporal's codecs leave a message alone, so that may say less. */
const toFailure = (outcome: Outcome, { isEncrypted }: BundleSettings): Temporal.ApplicationFailure => {
  const type = outcome._tag === "Aborted" ? outcome.reason._tag : outcome._tag
  const message = isEncrypted ? type : problemOf(Temporal.workflowInfo().workflowId, outcome)
  return Temporal.ApplicationFailure.nonRetryable(message, type, outcome)
}

/** A plain error fails only the workflow's task, which Temporal tries again. That is what parks a run here. */
const toParking = (reason: string, { isEncrypted }: BundleSettings): Error =>
  isEncrypted
    ? new Error("The run is parked.", { cause: Temporal.ApplicationFailure.nonRetryable("", "Parked", reason) })
    : new Error(reason)

/** Returns the value of a run that succeeded. Any other outcome is thrown. */
const conclude = (outcome: Outcome, settings: BundleSettings, startedAt: number, wasCancelled = false): Schema.Json => {
  const oversized = tooLarge(outcome._tag === "Succeeded" ? "result" : "error", outcome)
  if (oversized) return conclude(aborted(oversized), settings, startedAt)
  pulse.ended(statusOf(outcome), Date.now() - startedAt)
  if (outcome._tag !== "Succeeded") pulse.failed(outcome)
  if (outcome._tag === "Succeeded") return outcome.value
  const failure = toFailure(outcome, settings)
  throw wasCancelled && failure.type === "Cancelled" ? new Temporal.CancelledFailure(failure.message) : failure
}

const runWorkflow = async (
  registry: Registry,
  settings: BundleSettings,
  payload: Schema.Json,
  input: WorkflowInput,
  cancelled: Promise<never>
): Promise<Schema.Json> => {
  const {
    executionExpirationTime,
    firstExecutionRunId: key,
    originalExecutionRunId,
    parent,
    runStartTime,
    startTime,
    taskQueue,
    workflowId: id,
    workflowType
  } = Temporal.workflowInfo()
  const [{ workflow }, taskList] = [fromRunType(workflowType), taskListOf(workflowType, taskQueue)]
  const code = registry.workflows.get(workflow)
  if (code === undefined && input.job === undefined)
    throw new Error(`Workflow "${workflow}" has no handler in this worker's workflows module.`)
  // The run's time is that of its first workflow task, and a job's timeouts count from before that.
  const at = (input.job ? startTime : runStartTime).getTime()
  const first = firstEvents(workflowType, payload, input, at, parent?.workflowId)
  const native = new NativeSteps(settings.lease, input, () => execution.forTasks)
  const [entries, requests] = [new NativeEntries(), new NativeRequests((outcome) => toFailure(outcome, settings))]
  const { inbox } = native
  const execution: Execution = new Execution(
    {
      code,
      runId: id,
      seed: key,
      taskList,
      telemetry,
      isEncrypted: settings.isEncrypted,
      firesTimers: false,
      isLong: () => Temporal.workflowInfo().continueAsNewSuggested,
      hasOwnGlobals: true,
      patched: asRecorded,
      callKeyOf,
      newId: Temporal.uuid4,
      drawWait: drawWaitFor(originalExecutionRunId),
      policyOf: (retry) => resolvePolicy(retry, new Map(settings.policies)),
      onHalt() {}
    },
    first
  )
  const recorded: Array<Advance["events"]> = []
  Temporal.setHandler(Temporal.defineQuery(exportQuery), () => ({
    format: 1,
    id,
    key,
    workflow,
    taskList,
    // A replay needs no keys, and they may be as much as an answer can hold.
    events: [
      ...first.map((event) => ("keys" in event ? { ...event, keys: [], keyless: undefined } : event)),
      ...recorded.flat().map((event) => JSON.parse(event))
    ]
  }))
  const receipts = new Receipts(input.receipts)
  let lastSentAt = 0
  const receive = (message: SignalMessage, sentAt: unknown): void => {
    lastSentAt = Math.min(Math.max(lastSentAt, Number(sentAt) || 0), Date.now())
    inbox.push({ _tag: "Signal", at: lastSentAt, ...message })
  }
  Temporal.setDefaultSignalHandler((signal, ...given) => {
    // Sorted last, so that it also skips the backoffs after failures that arrive in this same workflow task.
    if (signal === retryNowSignal) return void inbox.push({ _tag: "RetryNow", at: Infinity })
    if (signal === discardSignal)
      return void inbox.push({ _tag: "DiscardSignal", at: Date.now(), reference: String(given[0]) })
    const [value = null, key, sentAt, asked, marks] = given as SignalInput
    if (!receipts.take(marks?.receipt)) return
    const start = asked?.salt === input.salt ? undefined : asked?.start
    const keyless = (typeof key !== "string" || marks?.keyless) && { keyless: true }
    const message = { signal, value, key: typeof key === "string" ? key : Temporal.uuid4(), ...keyless }
    receive({ ...message, ...(start && { start }) }, sentAt)
  })
  requests.listen((request) => execution.steps.signalKeys.has(request), receive)
  cancelled.catch(() => inbox.push({ _tag: "Cancel", at: Date.now() }))

  const end = async (given: Outcome, untaken: ReadonlyArray<SignalMessage>): Promise<Schema.Json> => {
    if (requests.isBusy) await requests.end()
    const outcome = await settleSignals(execution, inbox, given, untaken)
    if (rulesOf(input.continued ?? input).recordsDigests) noteEnding(outcome)
    return conclude(outcome, settings, first[0]!.at, execution.steps.cancelRequested)
  }
  if (input.timeout !== undefined && executionExpirationTime && graceOf(input) > 0) {
    const deadline = native.timeout.deadline(executionExpirationTime.getTime() - graceOf(input))
    const timedOut = aborted({ _tag: "TimedOut", timeout: input.timeout })
    // A body that has not begun has nothing to undo.
    if (deadline <= Date.now()) return end(timedOut, input.continued?.signals ?? [])
    native.timeOutAt(deadline, timedOut)
  }

  while (true) {
    // Yields once, so that all inputs of this workflow task reach the inbox: results arrive by promises, after signals.
    await Temporal.condition(() => true)
    // Sorted by time, because Temporal delivers signals before timers, even a signal sent after its wait had timed out.
    const advance = execution.advance(
      inbox.splice(0).sort((a, b) => a.at - b.at),
      Date.now()
    )
    const problem = execution.problem ?? native.digests.check(advance)
    if (execution.thrown) pulse.threw(toStored(execution.thrown.bug))
    if (problem !== undefined) throw toParking(problem, settings)
    recorded.push(advance.events)
    if (advance.attempts.length > 0)
      pulse.attempts(advance.attempts.map(([{ activity }, attempt]) => [{ activity }, attempt]))
    entries.apply(advance)
    requests.answer(advance.answers)
    if (advance.outcome !== undefined) return end(advance.outcome, execution.untaken)
    if (advance.continued !== undefined) {
      const { signalKeys } = execution.steps
      const whole = { ...advance.continued, keys: signalKeys.repeatable, keyless: signalKeys.keyless }
      const left = requests.isBusy ? await requests.withoutRequests(whole) : whole
      const [next, carried] = [left.payload, Struct.omit(left, ["payload", "keys", "keyless"])]
      const [kept, { memo }] = [Struct.omit(input, ["follows", "continued"]), Temporal.workflowInfo()]
      const rest = { ...kept, ...receipts.carried, startedAt: first[0]!.at }
      const oversized = tooLarge("payload", { ...carried, payload: next })
      if (oversized) return end(aborted(oversized), carried.signals)
      const continued = { ...carried, ...keysToCarry(left, [next, rest, carried]) }
      const following: WorkflowInput = { ...rest, continued }
      return Temporal.makeContinueAsNewFunc({ ...(memo && { memo }) })(next, following)
    }
    native.apply(advance)
    await Temporal.condition(() => inbox.length > 0 || execution.problem !== undefined)
  }
}

/** The one function that serves every workflow type of a module. */
export const makeWorkflow = (module: object, settings: BundleSettings): Temporal.Workflow => {
  const registry = Effect.runSync(
    Effect.scoped(buildRegistry([...exportedHandlers(module), ...builtInTicker.handlers]))
  )
  return (payload: Schema.Json = null, input: WorkflowInput = {}) => {
    const { cancelRequested } = Temporal.CancellationScope.current()
    // A cancellation goes to the body, which cancels its steps one by one.
    return Temporal.CancellationScope.nonCancellable(() =>
      runWorkflow(registry, settings, payload, input, cancelRequested)
    )
  }
}
