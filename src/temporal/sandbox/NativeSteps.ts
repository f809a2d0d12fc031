import * as Temporal from "@temporalio/workflow"
import { digestOfSignal } from "../../internal/digest.ts"
import { messageOf } from "../../internal/text.ts"
import { defaultPolicy } from "../../policy/make.ts"
import type { Advance } from "../../runtime/decider/Advance.ts"
import { aborted } from "../../runtime/decider/outcome.ts"
import { repeating } from "../../runtime/decider/restartedJob.ts"
import { toSpec } from "../../runtime/decider/settle.ts"
import type { OpenActivity, OpenChild, OpenSignal } from "../../runtime/decider/Steps.ts"
import type { Reason } from "../../runtime/model/ActivityError.ts"
import { isBuiltIn } from "../../runtime/model/builtIn.ts"
import { currentFormat, rulesOf } from "../../runtime/model/formats/rules.ts"
import type { Outcome } from "../../runtime/model/history.ts"
import { runType } from "../../runtime/model/job.ts"
import { holdsFollowUp, noteLeftAttempts } from "./leftAttempts.ts"
import { inLines } from "../../runtime/model/line.ts"
import type { RunInput } from "../../runtime/model/messages.ts"
import { inherit } from "../../runtime/model/precedence.ts"
import { mayRestart } from "../../runtime/model/replaced.ts"
import { signalId } from "../../runtime/model/SignalKeys.ts"
import type * as WorkflowError from "../../runtime/model/WorkflowError.ts"
import { whyNotStarted } from "../../runtime/supervisor/deadlines.ts"
import type { Held } from "../protocol/gateProtocol.ts"
import { attach } from "./follower.ts"
import { tooManyLabels } from "../protocol/labels.ts"
import { lineIdsOf } from "../protocol/lineProtocol.ts"
import { patched } from "./markers.ts"
import { NativeDigests } from "./NativeDigests.ts"
import { sendKeyed, sendKeyedToItself } from "./NativeKeys.ts"
import { CommandBudget, whyNotSent } from "./CommandBudget.ts"
import type { NativeRun } from "./NativeRun.ts"
import { NativeTimeout } from "./NativeTimeout.ts"
import { NativePlace, OrderedStarts } from "./NativePlace.ts"
import { heldIn, isOverdue, NativeWait, type WaitingRun } from "./NativeWait.ts"
import {
  type AttemptInput,
  type AttemptResult,
  jobQueueOf,
  nativePriority,
  type SignalInput,
  sleepSummary,
  startOptions,
  tooLarge,
  type WorkflowInput
} from "../protocol/protocol.ts"
import { outcomeOfFailure, reasonOfOverdue, reportOfResult, reportOfFailure } from "../protocol/reports.ts"

/**
 * Temporal requires a start-to-close timeout. Our supervisor enforces the user's timeout, so Temporal's must never
 * fire.
 */
const noTimeout = "3650 days"

/** The failure that formats 1 and 2 gave a call with a limit. A replay must give the same failure. */
const noLimits: Reason = {
  _tag: "Failed",
  category: "UNSUPPORTED",
  code: "LIMIT_UNSUPPORTED",
  message: "Temporal has no limits across workers. Use a task list with few slots"
}

/**
 * Runs a run's steps as Temporal's own activities, timers, children and signals, each in a scope that can cancel it.
 */
export class NativeSteps {
  /** Results and signals that the run has not been given yet. */
  readonly inbox: Array<RunInput> = []
  /** Every step's command goes through this budget. */
  readonly budget = new CommandBudget()
  readonly digests: NativeDigests
  readonly timeout: NativeTimeout
  /** Set if the run is in a line. */
  readonly place: NativePlace | undefined
  readonly input: WorkflowInput
  readonly #lines: ReadonlyArray<string>
  readonly #orderedStarts = new OrderedStarts(this.budget)
  /** The format that the run's children were started with, as far as a replay can tell. */
  readonly #childFormat: number | undefined
  readonly #salt: string | undefined
  readonly #lease: number
  readonly #isJob: boolean
  readonly #hasGates: boolean
  readonly #checksKeys: boolean
  readonly #waiting: WaitingRun
  #waits = 0
  readonly #run: () => NativeRun
  /** The scope of each open step, by its task. A timer has no task, and uses its step number negated. */
  readonly #scopes = new Map<number, Temporal.CancellationScope>()
  readonly #backoffs = new Map<number, Temporal.CancellationScope>()

  constructor(lease: number, input: WorkflowInput, run: () => NativeRun, isRehearsal: () => boolean) {
    this.place = input.inOrder && new NativePlace(input, this.inbox, this.budget, isRehearsal)
    this.input = input
    this.#lines = lineIdsOf(input)
    this.#isJob = input.job !== undefined
    this.#salt = input.salt
    this.#childFormat = (input.continued ?? input).format
    this.digests = new NativeDigests(input)
    this.timeout = new NativeTimeout(input.timeout ?? Infinity)
    this.#lease = lease
    this.#checksKeys = rulesOf(input.continued ?? input).keysByName
    this.#hasGates = rulesOf(input.continued ?? input).hasGates
    this.#waiting = {
      lease,
      newId: () => `wait ${++this.#waits} of ${Temporal.workflowInfo().originalExecutionRunId}`,
      budget: this.budget
    }
    this.#run = run
  }

  apply(advance: Advance): void {
    for (const timer of advance.timers) {
      const { step } = timer
      if (timer._tag === "TimerCancelled") this.#scopes.get(-step)?.cancel()
      else this.#start(-step, () => this.#sleep(step, timer.fireAt))
    }
    for (const open of advance.schedule) this.#start(open.task, () => this.#attempt(open))
    for (const request of advance.outbound)
      this.#start(request.task, () => (request.kind === "child" ? this.#child(request) : this.#signal(request)))
    for (const task of advance.hastenTasks) this.#backoffs.get(task)?.cancel()
    for (const task of [...advance.cancelTasks, ...advance.cancelChildren.map((child) => child.task)])
      this.#scopes.get(task)?.cancel()
  }

  /** Cancels the body at the time of its run's timeout. */
  timeOutAt(deadline: number, timedOut: Outcome): void {
    this.timeout.start(deadline, (at) => this.inbox.push({ _tag: "Cancel", at, timedOut }))
  }

  #start(id: number, work: () => Promise<RunInput | undefined>): void {
    const scope = new Temporal.CancellationScope()
    this.#scopes.set(id, scope)
    void scope.run(work).then((input) => {
      this.#scopes.delete(id)
      if (input !== undefined) this.inbox.push(input)
    })
  }

  #sleep(step: number, fireAt: number): Promise<RunInput | undefined> {
    const sleep = (): Promise<void> => Temporal.sleep(fireAt - Date.now(), { summary: sleepSummary + step })
    return this.budget.send("timer", null, [], sleep).then(
      () => ({ _tag: "TimerFired", at: fireAt, step }),
      () => undefined
    )
  }

  async #attempt(open: OpenActivity): Promise<RunInput> {
    const { dueAt, policy, task } = open
    const { payload, ...scheduled } = open.scheduled
    const { activity, limit, pin, step, taskList } = scheduled
    if ((open.unreadable !== undefined || open.attempts.length > 0) && dueAt > Date.now()) {
      const backoff = new Temporal.CancellationScope()
      this.#backoffs.set(task, backoff)
      await backoff
        .run(() => Temporal.sleep(dueAt - Date.now(), { summary: `backoff of ${activity.slice(0, 100)}` }))
        .catch(() => {})
      this.#backoffs.delete(task)
      // A backoff may have passed while the run stood failed. A resume then cancels this attempt before it is sent.
      const reset = this.#run().resets.check()
      if (reset) await reset
    }
    const { payload: _, ...spec } = toSpec(this.#run().execution.forTasks, open)
    const input: AttemptInput = {
      scheduled: { ...scheduled, ...(policy !== defaultPolicy && { policy }) },
      spec,
      key: scheduled.callKey ?? this.#run().callKeyOf(open),
      ...(this.#lines.length > 0 && { lines: this.#lines })
    }
    // A job is due before any worker has it, so part of its time in the queue may be gone.
    const since =
      this.#isJob && open.attempts.length === 0 && !open.wasHandedOver && !open.unreadable ? dueAt : Date.now()
    const wait = new NativeWait(
      this.#waiting,
      open,
      { scheduled: input.scheduled, spec: { number: spec.number } },
      since
    )
    const failed = (cause: Reason): RunInput => ({
      _tag: "Report",
      at: Date.now(),
      task,
      end: { _tag: "Failed", cause }
    })
    const tooLate = since < Date.now() ? whyNotStarted({ dueAt, taskList }, spec, Date.now()) : undefined
    const refusal = !this.#usesGates() ? (tooLate ?? (limit && noLimits)) : undefined
    if (refusal) return failed(refusal)
    const oversized = tooLarge("payload", [payload, input])
    if (oversized) return failed(tooLate ?? oversized)

    const taskQueue = typeof pin === "string" ? pin : isBuiltIn(activity) ? jobQueueOf(taskList) : taskList
    const schedule = (): Promise<AttemptResult> => {
      // No other worker polls a worker's own queue, so a task that waits there for a whole lease has lost its worker.
      const maxQueueTime = Math.min(wait.timeLeft, typeof pin === "string" ? this.#lease : Infinity)
      return Temporal.scheduleActivity<AttemptResult>(activity, [payload, { ...input, ticket: wait.ticket }], {
        taskQueue,
        ...nativePriority(scheduled),
        ...this.digests.activityId(open),
        retry: { maximumAttempts: 1 },
        startToCloseTimeout: noTimeout,
        heartbeatTimeout: this.#lease,
        cancellationType: "WAIT_CANCELLATION_COMPLETED",
        ...(maxQueueTime < Infinity && { scheduleToStartTimeout: Math.max(1, maxQueueTime) })
      })
    }
    const send = (): Promise<RunInput> =>
      this.budget.send("activity", [payload, input], [activity, taskQueue], schedule).then(
        (result) => reportOfResult(open, result),
        (error) => {
          const [failure, identity] =
            error instanceof Temporal.ActivityFailure ? [error.cause, error.identity] : [error]
          const held = heldIn(failure)
          if (held || (isOverdue(failure) && typeof pin !== "string" && this.#usesGates())) return waitOn(held)
          // An attempt that is lost before its first heartbeat returns no retry settings. A marker records that it was
          // not repeated.
          const hasNoTerms = failure instanceof Temporal.TimeoutFailure && failure.lastHeartbeatDetails === undefined
          if (hasNoTerms && scheduled.nonIdempotent && !patched(`pulse/non-idempotent/${step}`))
            Object.assign(open, { scheduled: { ...open.scheduled, nonIdempotent: false } })
          return reportOfFailure(open, failure, identity ?? "", Date.now())
        }
      )
    const waitOn = async (held: Held | undefined): Promise<RunInput> => {
      await this.#run().resets.check()
      return wait.after(held).then(
        (goesOn) => (goesOn ? send() : failed(reasonOfOverdue(open, Date.now()))),
        () => ({ _tag: "Report", at: Date.now(), task, end: { _tag: "Interrupted" } })
      )
    }
    return tooLate ? waitOn(undefined) : send()
  }

  /**
   * Whether attempts wait at gates. A run of an earlier format starts to use gates at its first call under this
   * release.
   */
  #usesGates(): boolean {
    return this.#hasGates || patched("pulse/gates")
  }

  async #child({ requested: { payload, ...requested }, task }: OpenChild): Promise<RunInput> {
    const { delay, detached, id, ifExists, job, labels, taskList, timeout, workflow } = requested
    const input: WorkflowInput = {
      format: currentFormat,
      salt: this.#salt,
      timeout,
      delay,
      trace: this.#run().execution.forTasks.trace,
      requested,
      job,
      labels,
      ...inherit(requested),
      ...inLines(requested.inOrder, requested.linesAbove),
      ...(!detached && holdsFollowUp(this.input) && { hasDebouncedAncestor: true })
    }
    const refused = (reason: WorkflowError.Reason): RunInput => ({ _tag: "Refused", at: Date.now(), task, reason })
    const oversized = tooLarge("payload", [payload, input]) ?? tooManyLabels(labels)
    if (oversized) return refused(oversized)
    const timedOut = aborted({ _tag: "TimedOut", timeout: timeout ?? 0 })
    const [type, options] = [runType(requested), startOptions(workflow, input, taskList, ifExists)]
    const { attachesChildren } = rulesOf({ format: this.#childFormat })
    const reserves = mayRestart(ifExists) && (attachesChildren || patched("pulse/reserves"))
    const taken = (): RunInput =>
      refused({
        _tag: "AlreadyExists",
        message:
          ifExists === "fail" ? "Choose another id." : "On Temporal a child cannot attach to a run. Choose another id."
      })
    const invalid = (cause: unknown): RunInput => refused({ _tag: "Invalid", message: messageOf(cause) })
    // A resume would terminate a child that had replaced the failed run unnoticed, so the attacher first reserves that
    // run.
    const start = (isReserved: boolean, own = input): Promise<RunInput> => {
      const command = () =>
        Temporal.startChild(type, {
          ...options,
          ...(reserves && !isReserved && { workflowIdReusePolicy: "REJECT_DUPLICATE" }),
          workflowId: id,
          args: [payload, own],
          parentClosePolicy: detached ? "ABANDON" : "TERMINATE",
          cancellationType: "WAIT_CANCELLATION_COMPLETED"
        })
      return this.budget.startChild([payload, input], [id, type, options.taskQueue], command).then(onStart, onRefusal)
    }
    const onStart = async (child: Temporal.ChildWorkflowHandle<Temporal.Workflow>): Promise<RunInput> => {
      const key = child.firstExecutionRunId
      if (ordered) await ordered.finish({ id, runId: key })
      this.inbox.push({ _tag: "ChildStarted", at: Date.now(), task, key })
      const outcome = await child.result().then(
        (value) => ({ _tag: "Succeeded", value: value ?? null }) as const,
        (error) => outcomeOfFailure(error instanceof Temporal.ChildWorkflowFailure ? error.cause : error, timedOut)
      )
      const noting = !detached && noteLeftAttempts(this.budget, this.input, { id, runId: key }, outcome)
      if (noting) await noting
      return { _tag: "ChildEnded", at: Date.now(), task, key, outcome }
    }
    const onRefusal = async (error: Error | undefined): Promise<RunInput> => {
      if (error?.name !== "WorkflowExecutionAlreadyStartedError") return invalid(error)
      if (!reserves && (ifExists === "fail" || !attachesChildren)) return taken()
      return attach(this.budget, this.#run().taskList, { ...requested, payload }).then((found) => {
        if ("reserved" in found) return start(true, repeating(input, found.repeats))
        if (!attachesChildren) return taken()
        return "reason" in found ? refused(found.reason) : { _tag: "ChildEnded", at: Date.now(), task, ...found }
      }, invalid)
    }
    const ordered = this.#orderedStarts.begin(requested.inOrder)
    if (ordered?.earlier) await ordered.earlier
    return ordered ? start(false).finally(ordered.finish) : start(false)
  }

  async #signal({ requested: { key, signal, to, value }, task }: OpenSignal): Promise<RunInput> {
    const at = Date.now()
    // Temporal refuses a signal to the sender itself.
    const isOwn = to === Temporal.workflowInfo().workflowId
    const send = async (): Promise<void> =>
      isOwn
        ? void this.inbox.push({
            _tag: "Signal",
            at,
            signal,
            value,
            key: key ?? Temporal.uuid4(),
            keyless: key === undefined
          })
        : this.budget.send("signal", [value, key], [to, signal], () =>
            Temporal.getExternalWorkflowHandle(to).signal<SignalInput>(signal, value, key ?? null, at)
          )
    const plainly = (): Promise<WorkflowError.Reason | void> => send().catch(whyNotSent)
    const withKey = (own: string): Promise<WorkflowError.Reason | void> => {
      const [message, sought] = [
        { signal, value, key: own },
        { signal, key: own, digest: digestOfSignal(value) }
      ]
      if (!isOwn) return sendKeyed(this.budget, { to, sought }, plainly)
      const hasHad = (): boolean =>
        this.#run().execution.steps.signalKeys.has(message) ||
        this.inbox.some((input) => input._tag === "Signal" && signalId(input) === signalId(message))
      return sendKeyedToItself({ budget: this.budget, hasHad, receive: () => void send() }, message, sought)
    }
    const reason =
      tooLarge("signal", value) ?? (await (key !== undefined && this.#checksKeys ? withKey(key) : plainly()))
    return reason ? { _tag: "Refused", at: Date.now(), task, reason } : { _tag: "SignalSent", at: Date.now(), task }
  }
}
