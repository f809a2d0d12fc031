// The code of a run in Temporal's sandbox. All runs share the sandbox's modules, so no module may keep state about a
// run.
import * as Temporal from "@temporalio/workflow"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Formatter from "effect/Formatter"
import * as Logger from "effect/Logger"
import type * as LogLevel from "effect/LogLevel"
import * as References from "effect/References"
import type * as Schema from "effect/Schema"
import type { RetryPolicy } from "../../policy/policy.ts"
import { resolvePolicy } from "../../policy/resources.ts"
import type { Unsuccessful } from "../../runtime/contract/reporting.ts"
import { type StoredDefect, toStored } from "../../runtime/supervisor/defects.ts"
import { keepStandIns } from "../../runtime/decider/globals.ts"
import { aborted, type EndStatus, problemOf, statusOf } from "../../runtime/decider/outcome.ts"
import { rulesOf } from "../../runtime/model/formats/rules.ts"
import { buildRegistry, type Registry } from "../../runtime/model/handler.ts"
import type { Outcome, SignalMessage } from "../../runtime/model/history.ts"
import { fromRunType } from "../../runtime/model/job.ts"
import { terminatedAfterGrace } from "../../runtime/model/runTimeout.ts"
import type { EndedAttempt } from "../../runtime/supervisor/metrics.ts"
import { exportedHandlers } from "../protocol/exportedHandlers.ts"
import { type DebouncedStart, type FollowUpInput, followUpType } from "../protocol/debounce.ts"
import { awaitDue, followUp } from "./debounce.ts"
import { runHelper } from "./follower.ts"
import { noteEnding, settleSignals } from "./NativeEnding.ts"
import { NativeRun } from "./NativeRun.ts"
import { NativeSteps } from "./NativeSteps.ts"
import {
  deadlineOf,
  drawWaitFor,
  exportQuery,
  firstEvents,
  taskListOf,
  tooLarge,
  type WorkflowInput
} from "../protocol/protocol.ts"
import { rehearseOnResume, rehearseRest, reportParking } from "./rehearsal.ts"
import { builtInHandlers } from "../../runtime/serving/builtIn.ts"
import { continueAsNew } from "./NativeContinuation.ts"
import { NativeEntries } from "./NativeEntries.ts"
import { NativeRequests } from "./NativeRequests.ts"
import { NativeSignals } from "./NativeSignals.ts"

/** What a worker builds into its bundle. */
export interface BundleSettings {
  readonly lease: number
  readonly isEncrypted: boolean
  /** Set if the cluster's database holds only short ids. */
  readonly isInSql?: boolean
  /** Set in a replay that checks a deploy. */
  readonly isCheck?: boolean
  readonly policies: ReadonlyArray<readonly [string, RetryPolicy]>
}

/** Carries logs and metrics out of the sandbox. Temporal drops these calls during a replay, except for `parked`. */
export interface Sinks extends Temporal.Sinks {
  readonly pulse: {
    log(level: LogLevel.LogLevel, message: string, annotations: Record<string, string>): void
    attempts(ended: Array<readonly [{ readonly activity: string }, EndedAttempt]>): void
    ended(status: EndStatus, took: number): void
    failed(outcome: Unsuccessful): void
    threw(defect: StoredDefect): void
    parked(): void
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

/**
 * A failure with an outcome in its details. Temporal's codecs do not encrypt a message, so under encryption the message
 * has only the type.
 */
const toFailure = (outcome: Outcome, { isEncrypted }: BundleSettings): Temporal.ApplicationFailure => {
  const type = outcome._tag === "Aborted" ? outcome.reason._tag : outcome._tag
  const message = isEncrypted ? type : problemOf(Temporal.workflowInfo().workflowId, outcome)?.slice(0, 4000)
  return Temporal.ApplicationFailure.nonRetryable(message, type, outcome)
}

/** Parks the run. A plain error fails only the workflow task, which Temporal tries again. */
const park = (reason: string, { isEncrypted }: BundleSettings): never => {
  pulse.parked()
  throw isEncrypted
    ? new Error("The run is parked.", { cause: Temporal.ApplicationFailure.nonRetryable("", "Parked", reason) })
    : new Error(reason)
}

/** Returns the value of a run that succeeded. Any other outcome is thrown. */
const conclude = (
  outcome: Outcome,
  settings: BundleSettings,
  startedAt: number,
  wasCancelled: boolean
): Schema.Json => {
  pulse.ended(statusOf(outcome), Date.now() - startedAt)
  if (outcome._tag !== "Succeeded") pulse.failed(outcome)
  if (outcome._tag === "Succeeded") return outcome.value
  const failure = toFailure(outcome, settings)
  throw wasCancelled && failure.type === "Cancelled" ? new Temporal.CancelledFailure(failure.message) : failure
}

const runWorkflow = async (
  registry: Registry,
  settings: BundleSettings,
  args: [payload: Schema.Json, input: WorkflowInput],
  cancelled: Promise<never>
): Promise<Schema.Json> => {
  const isRehearsal = (): boolean => settings.isCheck === true && !Temporal.workflowInfo().unsafe.isReplaying
  const [payload, input, early = []] = args[1].debounce
    ? await awaitDue(args as DebouncedStart, cancelled, isRehearsal)
    : args
  const {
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
  // A run's time starts at its first workflow task. A job's starts earlier, at the start itself, because its timeouts
  // count from then.
  const at = (input.job ? startTime : runStartTime).getTime()
  const native = new NativeSteps(settings.lease, input, () => body, isRehearsal)
  const { inbox, budget, timeout, place } = native
  budget.isInSql = settings.isInSql === true
  const signals = new NativeSignals(input, inbox)
  const first = firstEvents(workflowType, payload, signals.input, at, parent?.workflowId)
  const entries = new NativeEntries(budget, Object.keys(input).length === 0)
  const requests = new NativeRequests(budget, (outcome) => toFailure(outcome, settings))
  const body: NativeRun = new NativeRun(
    {
      code,
      runId: id,
      seed: key,
      taskList,
      telemetry,
      isEncrypted: settings.isEncrypted,
      firesTimers: false,
      isLong: () => Temporal.workflowInfo().continueAsNewSuggested,
      hasOwnGlobals: !rulesOf(input.continued ?? input).hasRunGlobals,
      entryBounds: entries,
      newId: Temporal.uuid4,
      drawWait: drawWaitFor(originalExecutionRunId),
      policyOf: (retry) => resolvePolicy(retry, new Map(settings.policies)),
      onHalt() {}
    },
    first,
    native
  )
  Temporal.setHandler(Temporal.defineQuery(exportQuery), () => ({
    format: 1,
    id,
    key,
    workflow,
    taskList,
    // A replay needs no signal keys, and the keys alone could fill a query's answer.
    events: [
      ...first.map((event) => ("keys" in event ? { ...event, keys: [], keyless: undefined } : event)),
      ...body.recorded
    ]
  }))
  if (settings.isCheck) rehearseOnResume(body, inbox)
  signals.listen(early)
  requests.listen((request) => body.execution.steps.signalKeys.has(request), signals.receive)
  cancelled.catch(() => inbox.push({ _tag: "Cancel", at: Date.now() }))

  const parts = { entries, inbox, requests, budget, signals }
  const end = async (given: Outcome, untaken: ReadonlyArray<SignalMessage>): Promise<Schema.Json> => {
    budget.dropSteps()
    const wait = budget.reserve(given)
    if (wait) await wait
    if (requests.isBusy) await requests.end()
    const settled = await settleSignals({ ...parts, execution: body.execution }, given, untaken)
    const oversized = tooLarge(settled._tag === "Succeeded" ? "result" : "error", settled)
    const outcome = oversized ? aborted(oversized) : settled
    if (rulesOf(input.continued ?? input).recordsDigests) noteEnding(outcome, settled.unread)
    return conclude(outcome, settings, first[0]!.at, body.execution.steps.cancelRequested)
  }
  if (place) await body.awaitRelease(place)
  const earlier = deadlineOf(input, startTime.getTime(), place && (place.dueAt ?? Date.now()))
  if (earlier !== undefined) {
    const reset = body.resets.check()
    if (reset) await reset
    const deadline = reset ? timeout.renewed(earlier) : earlier
    const timedOut = aborted({ _tag: "TimedOut", timeout: input.timeout! })
    // A body that has not begun has nothing to undo.
    if (deadline <= Date.now()) return end(timedOut, signals.input.continued?.signals ?? [])
    native.timeOutAt(deadline, timedOut)
  }

  const missing = input.owed && (await signals.awaitOwed(input.owed))
  if (missing) park(missing, settings)
  while (true) {
    // Yields once, so that all inputs of this workflow task reach the inbox: results arrive by promises, after signals.
    await Temporal.condition(() => true)
    const settling = isRehearsal() ? undefined : signals.arrivals.settle(taskList)
    if (settling) await (settings.isCheck ? Promise.race([settling, Temporal.condition(isRehearsal)]) : settling)
    if (isRehearsal()) return rehearseRest(body, inbox)
    const advance = await body.advance()
    const { execution } = body
    const problem = body.problem ?? native.digests.check(advance)
    if (problem !== undefined && settings.isCheck) reportParking(problem)
    if (execution.thrown) pulse.threw(toStored(execution.thrown.bug))
    if (problem !== undefined) park(problem, settings)
    const isHandedBack = execution.steps.unreadable.size > 0 && !Temporal.workflowInfo().unsafe.isReplaying
    if (isHandedBack) pulse.parked()
    if (advance.attempts.length > 0)
      pulse.attempts(advance.attempts.map(([{ activity }, attempt]) => [{ activity }, attempt]))
    entries.apply(advance, execution.steps.awaitedSignals)
    requests.answer(advance.answers)
    if (advance.outcome !== undefined) return end(advance.outcome, execution.untaken)
    if (advance.continued !== undefined) {
      budget.dropSteps()
      const run = { ...parts, execution, deadline: timeout.deadline, dueAt: place?.dueAt }
      return end(...(await continueAsNew(run, advance.continued)))
    }
    if (timeout.isGraceOver) return end(terminatedAfterGrace(input.timeout!), execution.untaken)
    const overrun = budget.overrun()
    if (overrun?.isFinal) return end(aborted(overrun.reason), execution.untaken)
    if (overrun) inbox.push({ _tag: "Cancel", at: Date.now(), timedOut: aborted(overrun.reason) })
    native.apply(advance)
    // Steps that have waited for room fill the history too.
    const { resumptions } = budget
    await Temporal.condition(() => body.isDue || timeout.isGraceOver || budget.resumptions > resumptions)
  }
}

/** The one function that serves every workflow type of a module. */
export const makeWorkflow = (module: object, settings: BundleSettings): Temporal.Workflow => {
  const registry = Effect.runSync(Effect.scoped(buildRegistry([...exportedHandlers(module), ...builtInHandlers])))
  keepStandIns()
  return (payload: Schema.Json = null, input: WorkflowInput = {}) => {
    const { cancelRequested } = Temporal.CancellationScope.current()
    // A cancellation goes to the body, which cancels its steps one by one.
    return Temporal.CancellationScope.nonCancellable(() => {
      const { workflowType } = Temporal.workflowInfo()
      if (workflowType === followUpType) return followUp(payload as unknown as FollowUpInput)
      return (
        runHelper(workflowType, payload, cancelRequested) ??
        runWorkflow(registry, settings, [payload, input], cancelRequested)
      )
    })
  }
}
