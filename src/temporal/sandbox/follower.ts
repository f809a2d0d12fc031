// Helper workflows that read from Temporal on behalf of a run. They run on the queue of the task list's jobs. Local
// activities would not work, because a worker with no cache drops them.
import * as Temporal from "@temporalio/workflow"
import type { Advance } from "../../runtime/decider/Advance.ts"
import type { OpenChild } from "../../runtime/decider/Steps.ts"
import type { EventOf, Outcome } from "../../runtime/model/history.ts"
import type { CommandBudget } from "./CommandBudget.ts"
import { noteLeftAttempts } from "./leftAttempts.ts"
import type { NativeSteps } from "./NativeSteps.ts"
import { jobQueueOf } from "../protocol/protocol.ts"
import { outcomeOfFailure } from "../protocol/reports.ts"
import {
  type ArrivalsInput,
  arrivalsReaderType,
  type Attached,
  attacherType,
  type FollowerActivities,
  type FollowerInput,
  followerType,
  type NativeRunId,
  type Reset,
  resetReaderType,
  type SignalPlace
} from "../protocol/resumeOrder.ts"

/** Activities that are tried until they succeed, through any outage. */
export const persistentActivities = <Activities>(): Activities =>
  Temporal.proxyActivities({
    startToCloseTimeout: "30 seconds",
    retry: { maximumInterval: "30 seconds" }
  }) as Activities

const activities = persistentActivities<FollowerActivities>

const placed = (type: string, taskList: string): { workflowId: string; taskQueue: string } => ({
  workflowId: `${type}:${Temporal.uuid4()}`,
  taskQueue: jobQueueOf(taskList)
})

/**
 * The latest reset of the calling run. If the helper is terminated, the result has no id, so that the reset is read
 * again.
 */
export const readReset = (taskList: string): Promise<Reset> => {
  const { runId, workflowId } = Temporal.workflowInfo()
  const args = [{ workflowId, runId } satisfies NativeRunId]
  return Temporal.executeChild(resetReaderType, { ...placed(resetReaderType, taskList), args }).catch(() => ({
    runId: ""
  }))
}

/** The times at which these signals reached the calling run. If the helper is terminated, another helper is started. */
export const readArrivals = (taskList: string, places: ReadonlyArray<SignalPlace>): Promise<Array<number>> => {
  const { runId, workflowId } = Temporal.workflowInfo()
  const args = [{ workflowId, runId, places } satisfies ArrivalsInput]
  return Temporal.executeChild(arrivalsReaderType, { ...placed(arrivalsReaderType, taskList), args }).catch(() =>
    readArrivals(taskList, places)
  )
}

/** Inspects the run that already has a child's id. */
export const attach = async (
  budget: CommandBudget,
  taskList: string,
  requested: EventOf<"ChildRequested">
): Promise<Attached> => {
  const start = () => Temporal.startChild(attacherType, { ...placed(attacherType, taskList), args: [requested] })
  return (await budget.startChild(requested, [], start)).result()
}

/** Milliseconds between the polls of a run: a quarter of the time waited so far, within bounds. */
export const pauseAfter = (waited: number): number => Math.min(Math.max(waited / 4, 250), 30_000)

/**
 * Temporal gives a parent one ending of each child, and none after the child's reset. So a resumed parent has a
 * follower for each child that it waits for again. The follower polls the child, and so holds no worker's slot.
 */
const follow = async (given: FollowerInput, cancelled: Promise<never>): Promise<Outcome> => {
  let { runId, stop } = given
  cancelled.catch(() => (stop ??= "asked"))
  const { continuedFromExecutionRunId, runStartTime } = Temporal.workflowInfo()
  while (!Temporal.workflowInfo().continueAsNewSuggested || stop === "asked") {
    const asked = stop
    const found = await activities()[followerType]({ ...given, runId, stop: asked })
    if ("outcome" in found) return found.outcome
    runId = found.runId
    if (asked) stop = "passed on"
    const waited = continuedFromExecutionRunId ? Infinity : Date.now() - runStartTime.getTime()
    await Temporal.condition(() => stop === "asked", pauseAfter(waited))
  }
  return Temporal.continueAsNew({ ...given, runId, stop })
}

/** Runs a helper workflow. It gives `undefined` for any other type of workflow. */
export const runHelper = (type: string, input: unknown, cancelled: Promise<never>): Promise<unknown> | undefined => {
  if (type === followerType) return follow(input as FollowerInput, cancelled)
  if (type === attacherType) return activities()[attacherType](input as EventOf<"ChildRequested">)
  if (type === arrivalsReaderType) return activities()[arrivalsReaderType](input as ArrivalsInput)
  return type === resetReaderType ? activities()[resetReaderType](input as NativeRunId) : undefined
}

/**
 * Whether a follower is gone, which says nothing about its child. A failed run's followers are terminated, and the
 * reset run may learn of that, or may try to start them again.
 */
const isLost = (error: Error): boolean =>
  error.cause instanceof Temporal.TerminatedFailure || error.name === "WorkflowExecutionAlreadyStartedError"

/** Starts and cancels the followers of a resumed run. */
export class Followers {
  readonly #native: NativeSteps
  readonly #taskList: string
  readonly #scopes = new Map<number, Temporal.CancellationScope>()

  constructor(native: NativeSteps, taskList: string) {
    this.#native = native
    this.#taskList = taskList
  }

  /** Takes the children that were started before a resume out of an advance, and follows them. */
  takeOver({ cancelChildren, outbound }: Advance, childKeyOf: (child: OpenChild) => string): void {
    for (const request of outbound.splice(0)) {
      if (request.kind === "child" && request.wasStarted) this.#start(request, childKeyOf(request))
      else outbound.push(request)
    }
    for (const { task } of cancelChildren) this.#scopes.get(task)?.cancel()
  }

  #start({ requested: { payload: _, ...requested }, task }: OpenChild, key: string): void {
    const [{ detached, id }, { inbox, budget }] = [requested, this.#native]
    const input: FollowerInput = { id, key, runId: key, requested, parentId: Temporal.workflowInfo().workflowId }
    const scope = new Temporal.CancellationScope()
    this.#scopes.set(task, scope)
    const run = async (): Promise<Outcome> => {
      const follower = await budget.startChild(input, [], () =>
        Temporal.startChild(followerType, {
          ...placed(followerType, this.#taskList),
          args: [input],
          parentClosePolicy: detached ? "TERMINATE" : "REQUEST_CANCEL",
          cancellationType: "WAIT_CANCELLATION_COMPLETED"
        })
      )
      inbox.push({ _tag: "ChildStarted", at: Date.now(), task, key })
      const outcome: Outcome = await follower.result()
      const noting = !detached && noteLeftAttempts(budget, this.#native.input, { id, runId: key }, outcome)
      if (noting) await noting
      return outcome
    }
    const end = (outcome: Outcome): void => void inbox.push({ _tag: "ChildEnded", at: Date.now(), task, key, outcome })
    const keepFollowing = (): Promise<void> =>
      run().then(end, (error) => {
        if (!isLost(error))
          return end(outcomeOfFailure(error instanceof Temporal.ChildWorkflowFailure ? error.cause : error))
        return this.#scopes.get(task) === scope ? keepFollowing() : undefined
      })
    void scope.run(keepFollowing)
  }
}
