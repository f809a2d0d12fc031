import type { WorkflowStartOptions } from "@temporalio/client"
import * as Effect from "effect/Effect"
import { defaultTaskList } from "../../runtime/model/definition.ts"
import { currentFormat } from "../../runtime/model/formats/rules.ts"
import { runType } from "../../runtime/model/job.ts"
import { withLabels } from "../../runtime/model/labels.ts"
import { inLines } from "../../runtime/model/line.ts"
import { inherit } from "../../runtime/model/precedence.ts"
import type { StartRequest } from "../../runtime/model/Starter.ts"
import { WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { forRun, type Link } from "../connection/link.ts"
import { retentionProblem } from "./retention.ts"
import { tooManyLabels } from "../protocol/labels.ts"
import { namesProblem } from "../protocol/names.ts"
import { startOptions, tooLarge, type WorkflowInput } from "../protocol/protocol.ts"

/** Temporal's options for a start. */
export const toOptions = Effect.fnUntraced(function* (
  link: Link,
  id: string,
  request: StartRequest,
  origin: Pick<WorkflowInput, "trace" | "salt" | "follows" | "receipts" | "owed" | "debounce">
): Effect.fn.Return<WorkflowStartOptions, WorkflowError> {
  const { delay, ifExists, job, payload, retention, taskList = defaultTaskList, timeout } = request
  const input: WorkflowInput = {
    format: currentFormat,
    ...(timeout < Infinity && { timeout }),
    ...(delay > 0 && { delay }),
    salt: crypto.randomUUID(),
    ...origin,
    trace: origin.trace ?? request.trace,
    job,
    ...inherit(request),
    ...inLines(request.inOrder, request.linesAbove),
    ...withLabels(request.labels)
  }
  const options = startOptions(request.workflow, input, taskList, ifExists)
  const message =
    namesProblem([id, runType(request), options.taskQueue], link.isInSql) ??
    (retention && (yield* forRun(id, retentionProblem(link, request.workflow, retention))))
  const reason = message
    ? ({ _tag: "Invalid", message } as const)
    : (tooLarge("payload", payload) ?? tooManyLabels(request.labels))
  return reason ? yield* new WorkflowError({ id, reason }) : { ...options, workflowId: id, args: [payload, input] }
})
