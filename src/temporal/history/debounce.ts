// Reads the debounced starts that a workflow has been given. It needs no worker.
import type * as Schema from "effect/Schema"
import { type Begun, begunKey, type DebouncedStart, LatestStart, startSignal } from "../protocol/debounce.ts"
import type { WorkflowInput } from "../protocol/protocol.ts"
import { decoded, millisOf, type NativeEvent } from "./nativeEvents.ts"

/**
 * The latest start in a history, given the start that its workflow was created with. A run takes no start once it has
 * begun.
 */
export const latestStartIn = (
  history: ReadonlyArray<NativeEvent>,
  first: DebouncedStart
): { readonly latest: LatestStart; readonly begun: Begun | undefined } => {
  const latest = new LatestStart(first, millisOf(history[0]!.eventTime))
  for (const event of history) {
    const { input, signalName } = event.workflowExecutionSignaledEventAttributes ?? {}
    if (signalName === startSignal) latest.add(decoded(input) as DebouncedStart, millisOf(event.eventTime))
    const written = event.workflowPropertiesModifiedEventAttributes?.upsertedMemo?.fields?.[begunKey]
    if (written) return { latest, begun: decoded<[Begun]>({ payloads: [written] })[0] }
  }
  return { latest, begun: undefined }
}

/** The arguments that a run has begun with, or would begin with now. */
export const argumentsIn = (history: ReadonlyArray<NativeEvent>): Partial<[Schema.Json, WorkflowInput]> => {
  const given = decoded<[Schema.Json, WorkflowInput]>(history[0]!.workflowExecutionStartedEventAttributes!.input)
  if (given[1]?.debounce === undefined) return given
  const { begun, latest } = latestStartIn(history, given as DebouncedStart)
  return latest.toRun(begun)
}
