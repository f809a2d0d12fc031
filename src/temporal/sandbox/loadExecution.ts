// A resume replays a body inside one of Temporal's runs, which has already been through those events.
import { Execution, type ExecutionOptions } from "../../runtime/decider/Execution.ts"
import type { EntryBounds } from "../../runtime/decider/Published.ts"
import type { Event } from "../../runtime/model/history.ts"
import type { Reason } from "../../runtime/model/WorkflowError.ts"
import { asRecorded } from "./markers.ts"

/** The options of a run's executions. */
export type RunOptions = Omit<ExecutionOptions, "patched" | "entryBounds"> & { readonly entryBounds: EntryBounds }

/** An execution, and the refusals of its states and labels, by the number of the call that set them. */
export interface Loaded {
  readonly execution: Execution
  readonly refusals: ReadonlyMap<number, Reason>
}

/**
 * Replays a history with the markers that the history has, and with the refusals of the `earlier` execution. Temporal
 * is asked only about later markers. Temporal's `Math.random` cannot be rewound, so a resumed body gets the run's own
 * generator.
 */
export const loadExecution = (options: RunOptions, history: ReadonlyArray<Event>, earlier?: Loaded): Loaded => {
  const refusals = new Map<number, Reason>()
  let [isLoaded, calls] = [false, 0]
  const admit = (ask: () => Reason | undefined): Reason | undefined => {
    const refusal = isLoaded ? ask() : earlier?.refusals.get(calls)
    if (refusal) refusals.set(calls, refusal)
    calls++
    return refusal
  }
  const execution = new Execution(
    {
      ...options,
      ...(earlier && { hasOwnGlobals: false }),
      patched: (name, wanted) => isLoaded && asRecorded(name, wanted),
      entryBounds: {
        admitState: (name, value) => admit(() => options.entryBounds.admitState(name, value)),
        admitLabels: (labels) => admit(() => options.entryBounds.admitLabels(labels))
      }
    },
    history
  )
  isLoaded = true
  return { execution, refusals }
}
