import * as Effect from "effect/Effect"
import { Execution, type ExecutionOptions } from "../../decider/Execution.ts"
import type { Event } from "../../model/history.ts"
import { loadRun, type ReadEvents } from "./loadRun.ts"
import type { StoredRun } from "./StoredRun.ts"

/**
 * Holds an owned run's execution. The history is replayed when the execution is first needed, and again after a drop.
 */
export class CachedExecution {
  readonly #stored: StoredRun
  readonly #options: () => ExecutionOptions
  #execution: Execution | undefined
  /** The history, if it is known without a read. */
  #knownHistory: (() => ReadonlyArray<Event>) | undefined

  constructor(stored: StoredRun, options: () => ExecutionOptions) {
    this.#stored = stored
    this.#options = options
  }

  /** Whether `get` may be called without a `load`. */
  get isAtHand(): boolean {
    return (this.#execution ?? this.#knownHistory) !== undefined
  }

  is(execution: Execution): boolean {
    return this.#execution === execution
  }

  get(): Execution {
    this.#execution ??= new Execution(this.#options(), this.#knownHistory!())
    this.#knownHistory = undefined
    return this.#execution
  }

  load(readEvents: ReadEvents): Effect.Effect<void> {
    return Effect.map(loadRun(this.#options(), this.#stored.position, readEvents), ({ bytes, execution }) => {
      this.#stored.historyBytes = bytes
      this.#execution = execution
    })
  }

  /** Makes the body start afresh from this history. If `history` throws, `get` throws. */
  startFrom(history: () => ReadonlyArray<Event>, bytes: number): void {
    this.#execution = undefined
    this.#knownHistory = history
    this.#stored.historyBytes = bytes
  }

  drop(): void {
    this.#execution = this.#knownHistory = undefined
  }
}
