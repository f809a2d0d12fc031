// A resume replays a body inside a run that has been through those events already.
import { Execution, type ExecutionOptions } from "../../runtime/decider/Execution.ts"
import type { EntryBounds } from "../../runtime/decider/Published.ts"
import type { Event } from "../../runtime/model/history.ts"
import type { Reason } from "../../runtime/model/WorkflowError.ts"
import { asRecorded } from "./markers.ts"

/** The options of a run's executions. */
export type RunOptions = Omit<ExecutionOptions, "patched" | "entryBounds"> & { readonly entryBounds: EntryBounds }

/** An execution, and the states and labels that it has been refused, by the number of the call. */
export interface Loaded {
  readonly execution: Execution
  readonly refusals: ReadonlyMap<number, Reason>
}

/**
 * Replays a history with the markers that it has itself, and with the refusals of the `earlier` execution. Temporal is
 * asked only about what comes after. Temporal's `Math.random` cannot be rewound, so a resumed body has the run's own.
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
