import type { Mutable } from "effect/Types"
import { type Tally, tallyWindow } from "../engine/views.ts"
import { factsOf } from "../errors/ActivityError.ts"
import type { SaveWorker } from "../store/writes.ts"
import type { EndedAttempt } from "../supervisor/metrics.ts"

/** Any further codes of one activity in one minute count as `OTHER`. */
const mostCodes = 10

/** Counts the attempts of a worker's runs that a worker had started, by minute, task list and activity. */
export class Tallies {
  readonly #byMinute = new Map<number, Map<string, Mutable<Tally>>>()
  readonly #unsaved = new Set<number>()

  get all(): Array<Tally> {
    return [...this.#byMinute.values()].flatMap((tallies) => Array.from(tallies.values(), (tally) => ({ ...tally })))
  }

  count(
    { activity, taskList }: Pick<Tally, "activity" | "taskList">,
    { cause, endedAt, startedAt }: EndedAttempt
  ): void {
    if (startedAt === undefined) return
    const minute = endedAt - (endedAt % 60_000)
    const tallies = this.#byMinute.get(minute) ?? this.#begin(minute)
    const name = `${taskList}\t${activity}`
    const tally = tallies.get(name) ?? { minute, taskList, activity, attempts: 0, failures: [], longest: 0 }
    tallies.set(name, tally)
    this.#unsaved.add(minute)
    tally.attempts++
    if (cause === undefined) return void (tally.longest = Math.max(tally.longest, endedAt - startedAt))
    const own = factsOf(cause).code
    const code = tally.failures.length < mostCodes || tally.failures.some((each) => each.code === own) ? own : "OTHER"
    const count = 1 + (tally.failures.find((each) => each.code === code)?.count ?? 0)
    tally.failures = [...tally.failures.filter((each) => each.code !== code), { code, count }]
  }

  /** The minutes that have changed since the last call. If their write fails, they are stored with their next change. */
  takeUnsaved(): SaveWorker["tallies"] {
    const minutes = [...this.#unsaved].filter((minute) => this.#byMinute.has(minute))
    this.#unsaved.clear()
    return minutes.map((minute) => ({ minute, counts: JSON.stringify([...this.#byMinute.get(minute)!.values()]) }))
  }

  #begin(minute: number): Map<string, Mutable<Tally>> {
    for (const old of this.#byMinute.keys()) if (old < minute - tallyWindow) this.#byMinute.delete(old)
    return this.#byMinute.set(minute, new Map()).get(minute)!
  }
}
