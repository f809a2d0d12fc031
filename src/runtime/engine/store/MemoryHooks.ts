import * as Effect from "effect/Effect"
import {
  type EndingRow,
  endingsPerPage,
  type HookRow,
  nameOfEnding,
  type StoredHook,
  type StoredHooks
} from "./hooks.ts"

/** The hooks of the memory store, and the endings that wait for them. */
export class MemoryHooks {
  /** The waiting endings, by `nameOfEnding`. */
  readonly endings = new Map<string, EndingRow>()
  /** The hooks that are not retired. */
  active: ReadonlyArray<StoredHook> = []
  readonly #rows = new Map<string, HookRow & StoredHook>()

  readonly methods: StoredHooks = {
    hooks: () => Effect.sync(() => Array.from(this.#rows.values(), ({ filter: _, ...row }) => row)),
    saveHook: ({ filter, name }) =>
      this.#change(() => this.#rows.set(name, { name, filter, missingSince: null, isRetired: false })),
    markHook: (row, read) =>
      this.#change(() => {
        const stored = this.#rows.get(row.name)
        if (stored?.missingSince === read) this.#rows.set(row.name, { ...stored, ...row })
      }),
    removeHook: (name) =>
      Effect.map(
        this.#change(() => this.#rows.delete(name)),
        () => this.#namesFor(name).filter((ending) => this.endings.delete(ending)).length
      ),
    endings: (hook, after) =>
      Effect.sync(() => {
        const last = after ? nameOfEnding(after) : ""
        const names = this.#namesFor(hook).filter((name) => name > last)
        return names
          .sort()
          .slice(0, endingsPerPage)
          .map((name) => this.endings.get(name)!)
      }),
    countEndings: () =>
      Effect.sync(() =>
        Array.from(
          Map.groupBy(this.endings.values(), ({ hook }) => hook),
          ([name, rows]) => ({
            name,
            waiting: rows.length,
            oldestAt: rows.reduce((first, { ended }) => Math.min(first, ended.endedAt), Infinity)
          })
        )
      )
  }

  /** Removes the copies of a purged run's outcome from its endings. */
  eraseOutcomes(run: string): void {
    for (const [name, ending] of this.endings)
      if (ending.run === run) this.endings.set(name, { ...ending, outcome: null })
  }

  #namesFor(hook: string): Array<string> {
    return [...this.endings].flatMap(([name, ending]) => (ending.hook === hook ? name : []))
  }

  #change(change: () => void): Effect.Effect<void> {
    return Effect.sync(() => {
      change()
      this.active = [...this.#rows.values()].filter(({ isRetired }) => !isRetired)
    })
  }
}
