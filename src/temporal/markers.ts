// Runs in Temporal's sandbox.
import * as Temporal from "@temporalio/workflow"

/**
 * `Workflow.patched` on Temporal. The marker is recorded as deprecated from the start, so that it can be taken out of
 * the code in one step, as on the other engines.
 */
export const patched = (name: string): boolean => {
  if (!Temporal.workflowInfo().unsafe.isReplaying) Temporal.deprecatePatch(name)
  return Temporal.patched(name)
}

/** Whether to give a command that is `wanted`. A replay gives it just where the original did, whatever its code wants. */
export const asRecorded = (name: string, wanted: boolean): boolean =>
  (wanted || Temporal.workflowInfo().unsafe.isReplaying) && patched(name)
