import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Metric from "effect/Metric"
import type { Mutable } from "effect/Types"
import { rateWindow, type Tally, tallyWindow } from "../../contract/views.ts"
import type { Advance } from "../../decider/Advance.ts"
import { inWords } from "../../findings/Finding.ts"
import { ofQueue } from "../../findings/queue.ts"
import { factsOf } from "../../model/ActivityError.ts"
import { backlog, type EndedAttempt } from "../../supervisor/metrics.ts"
import { storeNow } from "../client/calls.ts"
import { makeQueueSnapshot } from "../client/queueSnapshot.ts"
import { pauseAfterRead, pollInterval } from "../store/notices.ts"
import { Store } from "../store/Store.ts"
import type { SaveWorker } from "../store/writes.ts"
import { Self } from "./Self.ts"
import { Wakeups } from "./Wakeups.ts"

/** Counts what happened in the last minute, to the second. */
class RateMeter {
  readonly #bySecond = new Map<number, number>()

  mark(at: number, now: number): void {
    const second = Math.floor(at / 1000)
    const count = this.#bySecond.get(second)
    this.#bySecond.set(second, (count ?? 0) + 1)
    if (count === undefined) this.total(now)
  }

  /** The count for the last minute. It also drops the older counts. */
  total(now: number): number {
    let total = 0
    for (const [second, count] of this.#bySecond) {
      if ((second + 1) * 1000 <= now - rateWindow) this.#bySecond.delete(second)
      else total += count
    }
    return total
  }
}

/** Any further codes of one activity in one minute count as `OTHER`. */
const mostCodes = 10

/**
 * A worker's statistics: the attempts that it runs, and a tally of its runs' attempts by minute, task list and
 * activity.
 */
export class Statistics {
  static readonly Service = Context.Service<Statistics>("effect-pulse/worker/Statistics")
  static readonly layer = Layer.sync(Statistics.Service, () => new Statistics())
  readonly arrivals = new RateMeter()
  readonly completions = new RateMeter()
  /** How many attempts are running. */
  running = 0
  readonly #byMinute = new Map<number, Map<string, Mutable<Tally>>>()
  readonly #unsaved = new Set<number>()

  get tallies(): Array<Tally> {
    return [...this.#byMinute.values()].flatMap((tallies) => Array.from(tallies.values(), (tally) => ({ ...tally })))
  }

  /** Counts the attempts whose ends a run has recorded. */
  countAttempts(ended: Advance["attempts"]): void {
    for (const [scheduled, attempt] of ended) this.#count(scheduled, attempt)
  }

  #count(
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

  /**
   * Takes the tallies of the minutes that have changed. If their write fails, they are stored with their next change.
   */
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

const slots = Metric.gauge("pulse_slots", { description: "A worker's concurrency" })
const slotsInUse = Metric.gauge("pulse_slots_in_use", { description: "A worker's running attempts" })

/** The least time between two readings, in milliseconds. It grows if a reading is slow. */
const interval = 5000

/** At each wake-up, sets the worker's gauges, and warns of work on its task list for which no worker has a handler. */
export const keepGauges = Effect.gen(function* () {
  const [{ identity, registry, settings }, statistics] = [yield* Self.Service, yield* Statistics.Service]
  const wakeup = (yield* Wakeups).gauges
  const { taskList } = settings
  const ofWorker = { task_list: taskList, worker: identity }
  const warned = new Set<string>()
  const read = Effect.gen(function* () {
    yield* wakeup.wait
    const now = yield* storeNow
    const [took, rows] = yield* Effect.timed(
      Effect.orElseSucceed((yield* Store).backlog(taskList, now, now), () => undefined)
    )
    yield* Metric.update(Metric.withAttributes(slots, ofWorker), settings.concurrency)
    yield* Metric.update(Metric.withAttributes(slotsInUse, ofWorker), statistics.running)
    if (rows)
      yield* Metric.update(
        Metric.withAttributes(backlog, { task_list: taskList }),
        rows.reduce((sum, row) => sum + row.size, 0)
      )
    for (const { kind, name, oldestDueAt } of rows ?? []) {
      if (registry[kind === "activity" ? "activities" : "workflows"].has(name) || warned.has(`${kind} ${name}`))
        continue
      // A worker with that handler may still be starting, so look again later.
      if (now - oldestDueAt < interval / 2) {
        wakeup.now()
        continue
      }
      const queue = yield* makeQueueSnapshot()(taskList, kind, name)
      if (queue.capable === 0 && warned.add(`${kind} ${name}`))
        yield* Effect.logWarning(inWords(ofQueue(queue, now - oldestDueAt)))
    }
    yield* Effect.sleep((interval / pollInterval) * pauseAfterRead(Duration.toMillis(took)))
  })
  return yield* Effect.forever(read)
})
