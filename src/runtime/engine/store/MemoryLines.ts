import * as Effect from "effect/Effect"
import type { RunState } from "./Tables.ts"
import { holdsLine, type Lines, type StoredLines } from "./lines.ts"

const placeOf = ({ row }: RunState): number => row.inLine!.place!

/** Indexes runs by line and place: all runs of the memory store, or the runs that an SQL batch has locked. */
export class MemoryLines implements Lines {
  readonly #byName = new Map<string, Array<RunState>>()

  first(line: string): RunState | undefined {
    return this.#byName.get(line)?.[0]
  }

  last(line: string): RunState | undefined {
    return this.#byName.get(line)?.at(-1)
  }

  behind(run: RunState): RunState | undefined {
    return this.#byName.get(run.row.inLine!.line)?.find((other) => placeOf(other) > placeOf(run))
  }

  moved(run: RunState, from: number | null): void {
    const { line, place } = run.row.inLine!
    if (place === from) return
    const runs = this.#byName.get(line) ?? []
    if (from !== null) runs.splice(runs.indexOf(run), 1)
    if (place !== null) runs.splice(runs.findLastIndex((other) => placeOf(other) < place) + 1, 0, run)
    if (runs.length === 0) this.#byName.delete(line)
    else this.#byName.set(line, runs)
  }

  /** The memory store's queries about lines. */
  get methods(): StoredLines {
    return {
      line: (line, place = 0) =>
        Effect.sync(() => {
          const runs = this.#byName.get(line)
          if (runs === undefined) return undefined
          const ahead = runs.filter((run) => placeOf(run) < place).length
          return { first: runs[0]!.row.key, last: runs.at(-1)!.row.key, size: runs.length, ahead }
        }),
      firstsAheadOfChildren: (limit) =>
        Effect.sync(() =>
          [...this.#byName.values()]
            .flatMap(([first, ...rest]) => (rest.some(({ row }) => row.parent?.attached) ? first!.row : []))
            .filter(({ endedAt, job }) => endedAt === null && !job)
            .sort((a, b) => (a.key < b.key ? -1 : 1))
            .slice(0, limit)
            .map(({ id }) => id)
        ),
      heldLines: (limit) =>
        Effect.sync(() =>
          [...this.#byName.values()]
            .filter((runs) => runs.length > 1 && holdsLine(runs[0]!.row))
            .map((runs) => ({ key: runs[0]!.row.key, waiting: runs.length - 1 }))
            .sort((a, b) => b.waiting - a.waiting || (a.key < b.key ? -1 : 1))
            .slice(0, limit)
        )
    }
  }
}
