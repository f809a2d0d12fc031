// What operators have asked for lately, so that a form which is posted twice acts once.
import * as Effect from "effect/Effect"
import type { StoreError } from "../model/WorkflowError.ts"

/** Texts by key. The first text that is added under a key stays. Keys sort by the time at which they were made. */
export interface ActionLog {
  /** Adds a text unless its key has one. It drops the keys below `keptFrom`. */
  readonly add: (key: string, text: string, keptFrom: string) => Effect.Effect<void, StoreError>
  readonly get: (key: string) => Effect.Effect<string | undefined, StoreError>
}

/** A log that is kept in this process, and that no other sees. */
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
