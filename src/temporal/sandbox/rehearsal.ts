// The part of a replay that checks a deploy.
import * as Temporal from "@temporalio/workflow"
import * as Result from "effect/Result"
import { messageOf } from "../../internal/text.ts"
import type { Execution } from "../../runtime/decider/Execution.ts"
import { type Rehearsal, rehearse } from "../../runtime/decider/rehearsal.ts"
import type { RunInput } from "../../runtime/model/messages.ts"
import type { NativeRun } from "./NativeRun.ts"
import { byTime } from "../protocol/resumedHistory.ts"
import { pendingResumeSignal, type ResumeOrder } from "../protocol/resumeOrder.ts"

/** Carries the result out of the sandbox. */
export interface CheckSinks extends Temporal.Sinks {
  readonly check: Record<"rehearsed" | "resumed", (rehearsal: Rehearsal) => void>
}

const { check } = Temporal.proxySinks<CheckSinks>()

/** Reports why the replay has stopped. Temporal's own error has the reason only inside a dump of its failure. */
export const reportParking = (problem: string): void => check.rehearsed({ problem, work: [] })

const tryRehearsal = (execution: () => Execution, inbox: ReadonlyArray<RunInput>, again: () => Execution): Rehearsal =>
  Result.getOrElse(
    Result.try(() => rehearse(execution(), byTime(inbox), Date.now(), again)),
    (error) => ({ problem: messageOf(error), work: [] })
  )

/** Runs in the workflow task that follows the stored history. It reports what would happen, and issues no command. */
export const rehearseRest = (body: NativeRun, inbox: ReadonlyArray<RunInput>): Promise<never> => {
  check.rehearsed(
    tryRehearsal(
      () => body.execution,
      inbox,
      () => body.replayAgain()
    )
  )
  return new Promise(() => {})
}

/**
 * The history of a run that has just been reset leads only to its old failure. So the check sends the run the order of
 * its resume, and this handler reports what the resumed body would do. A step whose end the old body has not seen
 * counts as open.
 */
export const rehearseOnResume = (body: NativeRun, inbox: ReadonlyArray<RunInput>): void =>
  Temporal.setHandler(Temporal.defineSignal<[ResumeOrder]>(pendingResumeSignal), (order) => {
    const resumed = (): Execution => body.replayAgain(order)
    check.resumed(
      tryRehearsal(
        resumed,
        inbox.filter(({ _tag }) => _tag === "Signal"),
        resumed
      )
    )
  })
