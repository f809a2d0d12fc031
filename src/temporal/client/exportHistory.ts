import * as Effect from "effect/Effect"
import type { ExportedRun } from "../../runtime/contract/views.ts"
import type { WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { askWorker } from "./askWorker.ts"
import { findRun } from "../reading/inspect.ts"
import type { Link } from "../connection/link.ts"
import { exportQuery } from "../protocol/protocol.ts"

/**
 * Temporal's history lacks the order in which the body received its inputs, so an export asks a worker to replay it.
 */
export const exportHistory = (link: Link, id: string): Effect.Effect<ExportedRun, WorkflowError> =>
  Effect.flatMap(findRun(link, id), ({ taskQueue }) =>
    askWorker<ExportedRun>(link, { workflowId: id, taskQueue }, "an export", exportQuery)
  )
