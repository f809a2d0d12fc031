import * as Option from "effect/Option"
import * as Result from "effect/Result"
import { repliesProblem } from "../model/admission.ts"
import { unwrapCheckpoint } from "../model/checkpoint.ts"
import type { ActivityDefinition } from "../model/definition.ts"
import type { TaskSpec } from "../model/messages.ts"
import { codecProblem } from "./failure.ts"

/** The values that an attempt begins with. */
export interface TaskValues {
  readonly payload: unknown
  readonly checkpoint: Option.Option<unknown>
}

/** Decodes a task, or returns the reason why a worker with this definition must hand it over. */
export const readTask = (
  definition: ActivityDefinition,
  spec: Pick<TaskSpec, "payload" | "checkpoint" | "refusesSecrets">
): Result.Result<TaskValues, string> => {
  // The caller has checked its own definition, which may be older than this worker's.
  const problem = spec.refusesSecrets && repliesProblem(definition)
  if (problem) return Result.fail(`On this worker, ${problem}`)
  const payload = definition.payload.decode(spec.payload)
  if (Result.isFailure(payload)) return Result.fail(`Its payload, as stored, ${codecProblem(payload.failure)}`)
  const { value } = unwrapCheckpoint(spec.checkpoint)
  const checkpoint =
    value === undefined ? Result.succeedNone : Result.map(definition.checkpoint.decode(value), Option.some)
  return Result.isFailure(checkpoint)
    ? Result.fail(`Its checkpoint, as stored, ${codecProblem(checkpoint.failure)}`)
    : Result.succeed({ payload: payload.success, checkpoint: checkpoint.success })
}
