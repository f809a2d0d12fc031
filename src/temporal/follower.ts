// Runs in Temporal's sandbox. Temporal gives a parent one ending of each child, and none after the child's reset. So a resumed
// parent starts a follower for each child that it waits for again, which polls the child and so holds no worker's slot.
import * as Temporal from "@temporalio/workflow"
import type { Advance } from "../runtime/decider/Advance.ts"
import type { OpenChild } from "../runtime/decider/Steps.ts"
import type { Outcome } from "../runtime/model/history.ts"
import type { RunInput } from "../runtime/model/messages.ts"
import { outcomeOfFailure } from "./reports.ts"
import { type FollowerInput, followerType, type LocalActivities } from "./resumeOrder.ts"

/** They are tried until they succeed, through any outage. */
export const localActivities = (): LocalActivities =>
  Temporal.proxyLocalActivities<LocalActivities>({
    startToCloseTimeout: "2 minutes",
    retry: { maximumInterval: "1 minute" }
  })

/** Milliseconds between a follower's polls: a quarter of the time that it has waited, within these bounds. */
const [shortestPause, longestPause] = [250, 30_000]

/** The workflow of a follower. It gives the child's outcome. */
export const follow = async (given: FollowerInput, cancelled: Promise<never>): Promise<Outcome> => {
  let { runId, stop } = given
  cancelled.catch(() => (stop ??= "asked"))
  const { continuedFromExecutionRunId, runStartTime } = Temporal.workflowInfo()
  while (!Temporal.workflowInfo().continueAsNewSuggested || stop === "asked") {
    const asked = stop
    const found = await localActivities()["pulse/check-child"]({ ...given, runId, stop: asked })
    if ("outcome" in found) return found.outcome
    runId = found.runId
    if (asked) stop = "passed on"
    const waited = continuedFromExecutionRunId ? Infinity : Date.now() - runStartTime.getTime()
    await Temporal.condition(() => stop === "asked", Math.min(Math.max(waited / 4, shortestPause), longestPause))
  }
  return Temporal.continueAsNew({ ...given, runId, stop })
}

/** Starts and cancels the followers of a resumed run. */
export class Followers {
  readonly #inbox: Array<RunInput>
  readonly #scopes = new Map<number, Temporal.CancellationScope>()

  constructor(inbox: Array<RunInput>) {
    this.#inbox = inbox
  }

  /** Takes the children that were started before a resume out of an advance, and follows them. */
  takeOver({ cancelChildren, outbound }: Advance, keyOf: (child: OpenChild) => string): void {
    for (const request of outbound.splice(0)) {
      if (request.kind === "child" && request.wasStarted) this.#start(request, keyOf(request))
      else outbound.push(request)
    }
    for (const { task } of cancelChildren) this.#scopes.get(task)?.cancel()
  }

  #start({ requested: { payload: _, ...requested }, task }: OpenChild, key: string): void {
    const { id, detached } = requested
    const input: FollowerInput = { id, key, runId: key, requested, parentId: Temporal.workflowInfo().workflowId }
    const scope = new Temporal.CancellationScope()
    this.#scopes.set(task, scope)
    const run = async (): Promise<Outcome> => {
      const follower = await Temporal.startChild(followerType, {
        workflowId: `${followerType}:${Temporal.uuid4()}`,
        args: [input],
        parentClosePolicy: detached ? "TERMINATE" : "REQUEST_CANCEL",
        cancellationType: "WAIT_CANCELLATION_COMPLETED"
      })
      this.#inbox.push({ _tag: "ChildStarted", at: Date.now(), task, key })
      return follower.result()
    }
    void scope
      .run(run)
      .catch((error) => outcomeOfFailure(error instanceof Temporal.ChildWorkflowFailure ? error.cause : error))
      .then((outcome) => this.#inbox.push({ _tag: "ChildEnded", at: Date.now(), task, key, outcome }))
  }
}
