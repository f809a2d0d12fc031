// Runs in Temporal's sandbox, in a replay that checks a deploy.
import * as Temporal from "@temporalio/workflow"
import { messageOf } from "../internal/text.ts"
import type { Execution } from "../runtime/decider/Execution.ts"
import { type Rehearsal, rehearse } from "../runtime/decider/rehearsal.ts"
import type { RunInput } from "../runtime/model/messages.ts"

/** Carries the result out of the sandbox. */
export interface CheckSinks extends Temporal.Sinks {
  readonly check: { rehearsed(rehearsal: Rehearsal): void }
}

const { check } = Temporal.proxySinks<CheckSinks>()

/** Reports why the replay has stopped. Temporal's own error has that only inside a dump of its failure. */
export const reportParking = (problem: string): void => check.rehearsed({ problem, work: [] })

/** Called in the workflow task that follows the stored history. It reports what would happen, and gives no command. */
export const rehearseRest = (execution: Execution, inbox: ReadonlyArray<RunInput>): Promise<never> => {
  try {
    check.rehearsed(
      rehearse(
        execution,
        inbox.toSorted((a, b) => a.at - b.at),
        Date.now()
      )
    )
  } catch (error) {
    reportParking(messageOf(error))
  }
  return new Promise(() => {})
}
