import type * as Duration from "effect/Duration"
import { checkCount, checkName, checkRate } from "../../internal/checks.ts"
import { millisOrZero, positiveMillis } from "../../internal/duration.ts"
import { defaultTaskList } from "../model/definition.ts"

/** Which list a worker serves, and how much it takes on. */
export interface WorkerOptions {
  /** `"default"` if left out. */
  readonly taskList?: string | undefined
  /** Its name in histories and errors. A host name and a process id serve well. Made up if left out. */
  readonly identity?: string | undefined
  /** How many attempts run at once, 100 by default. A workflow, a timer or a backoff takes no slot. */
  readonly concurrency?: number | undefined
  /** How many fibers claim work, 2 by default. More help only where the store is slow to answer. */
  readonly pollers?: number | undefined
  /** The most attempts that this worker starts in a second, evenly spaced. No limit by default. */
  readonly ratePerSecond?: number | undefined
  /**
   * How long after its death others take over its work, 10 seconds by default. It must be well above the longest time
   * for which the process blocks its event loop.
   *
   * The worker renews its lease three times in this period. If it cannot, it interrupts its attempts before the lease
   * expires. Once it reaches the store again it hands them over as in a shutdown, unless another worker has declared it
   * lost first.
   */
  readonly lease?: Duration.Input | undefined
  /** How long running attempts get to finish on shutdown before they are handed over, 10 seconds by default. */
  readonly shutdownGrace?: Duration.Input | undefined
  /**
   * How many runs stay loaded, 2,000 by default. One that is not loaded is replayed when it next moves.
   *
   * Their histories must also fit into an eighth of the heap's limit, and the worker starts no more attempts while
   * their payloads fill a sixteenth. A body's own variables, results and the values of open steps are not counted.
   */
  readonly cachedRuns?: number | undefined
}

/** Throws a `RangeError` that names an invalid option. */
export const toWorkerSettings = (options: WorkerOptions): WorkerSettings => {
  const { identity, ratePerSecond = Infinity } = options
  const lease = positiveMillis("lease", options.lease ?? "10 seconds")
  return {
    taskList: checkName("A task list's name", options.taskList ?? defaultTaskList),
    identity: identity === undefined ? undefined : checkName("A worker's identity", identity),
    concurrency: checkCount("concurrency", options.concurrency ?? 100),
    pollers: checkCount("pollers", options.pollers ?? 2),
    ratePerSecond: checkRate("ratePerSecond", ratePerSecond),
    lease: checkCount("lease, in milliseconds,", lease),
    shutdownGrace: millisOrZero("shutdownGrace", options.shutdownGrace ?? "10 seconds"),
    cachedRuns: options.cachedRuns === 0 ? 0 : checkCount("cachedRuns", options.cachedRuns ?? 2000)
  }
}

/** A worker's options, with their defaults applied. Durations are in milliseconds. */
export interface WorkerSettings {
  readonly taskList: string
  readonly identity: string | undefined
  readonly pollers: number
  readonly concurrency: number
  readonly ratePerSecond: number
  readonly lease: number
  readonly shutdownGrace: number
  readonly cachedRuns: number
}
