// The log of operators' recent actions. It lets a form that is posted twice act only once.
import * as Effect from "effect/Effect"
import type { StoreError } from "../model/WorkflowError.ts"

/** Texts by key. The first text that is added under a key stays. Keys sort by the time at which they were made. */
export interface ActionLog {
  /** Adds a text unless its key already has a text, and drops the keys below `keptFrom`. */
  readonly add: (key: string, text: string, keptFrom: string) => Effect.Effect<void, StoreError>
  readonly get: (key: string) => Effect.Effect<string | undefined, StoreError>
}

/** An action log in memory. No other process sees it. */
export const actionLogInMemory = (): ActionLog => {
  const texts = new Map<string, string>()
  return {
    add: (key, text, keptFrom) =>
      Effect.sync(() => {
        if (!texts.has(key)) texts.set(key, text)
        for (const other of texts.keys()) if (other < keptFrom) texts.delete(other)
      }),
    get: (key) => Effect.sync(() => texts.get(key))
  }
}
