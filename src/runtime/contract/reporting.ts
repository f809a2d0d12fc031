// What a process says of a run whose ending it has recorded, on every engine.
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { asSentence, oneLine } from "../../internal/text.ts"
import { problemOf, statusOf } from "../decider/outcome.ts"
import type { Outcome } from "../model/history.ts"
import { fromStored, reportDefect } from "../supervisor/defects.ts"
import { failedStatuses, ownCodeOf } from "./failures.ts"

/** The outcome of a run that has not succeeded. */
export type Unsuccessful = Exclude<Outcome, { _tag: "Succeeded" }>

/** Why a run has ended, as one line that names it. */
export const describeEnding = (id: string, outcome: Unsuccessful): string => {
  const [problem, { failure, step }] = [oneLine(problemOf(id, outcome)!, 2000), outcome]
  const text = outcome._tag === "Failed" ? `Run ${JSON.stringify(id)} failed: ${problem}` : problem
  return failure === undefined || typeof step === "number"
    ? text
    : `${asSentence(text)} Activity "${failure.activity}" was failing with ${oneLine(failure.code, 100)}.`
}

/** Logs a run that has failed or timed out. If a defect has ended the run's body, it also reports that defect. */
export const reportFailure = (
  context: Context.Context<never>,
  { id, workflow }: { readonly id: string; readonly workflow: string },
  outcome: Unsuccessful
): void => {
  const status = statusOf(outcome)
  if (!failedStatuses.includes(status)) return
  const annotations = { workflow, run: id, status, code: outcome.failure?.code ?? ownCodeOf(outcome) }
  Effect.runForkWith(context)(Effect.annotateLogs(Effect.logError(describeEnding(id, outcome)), annotations))
  if (outcome._tag === "Aborted" && outcome.reason._tag === "Failed")
    reportDefect(context, fromStored(outcome.reason), annotations)
}
