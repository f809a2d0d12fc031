// What Temporal's description of a debounced run says about it.
import type { WorkflowExecutionDescription } from "@temporalio/client"
import * as Effect from "effect/Effect"
import type { DebounceState } from "../../runtime/contract/debounces.ts"
import type { WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { callFor, type Link, unlessMissing } from "../connection/link.ts"
import { type Begun, begunKey, type Chain, debouncedKey, followUpId } from "../protocol/debounce.ts"

type Found = WorkflowExecutionDescription

/** Whether a run was started with `debounce`. */
export const isDebounced = ({ memo }: Found): boolean => memo?.[debouncedKey] !== undefined

/** Whether a run has begun with the start that has this key. */
export const hasBegunWith = ({ memo }: Found, key: string): boolean =>
  (memo?.[begunKey] as Begun | undefined)?.key === key

/** The latest follow-up of a run, if there is any. */
export const findFollowUp = (link: Link, after: Chain): Effect.Effect<Found | undefined, WorkflowError> =>
  unlessMissing(callFor(link, after.id, () => link.client.workflow.getHandle(followUpId(after)).describe()))

/** When a debounced run is due, and whether it has an open follow-up. */
export const debounceState = (
  link: Link,
  run: Chain,
  dueAt: number | undefined
): Effect.Effect<DebounceState, WorkflowError> =>
  Effect.map(findFollowUp(link, run), (followUp) => ({
    ...(dueAt !== undefined && { dueAt }),
    ...(followUp?.status.name === "RUNNING" && { followUp: followUp.workflowId })
  }))
