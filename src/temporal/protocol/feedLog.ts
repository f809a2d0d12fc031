// The feeds of a run are one record, with a signal for each batch. It is stored: add optional keys, and change none. No
// worker runs a record, so Temporal accepts every signal. All readers drop repeated and stale signals by the same rule.
import type { FeedBatch } from "../../runtime/model/feed.ts"

/** The type of the record, and the name of its signals. */
export const feedType = "pulse/feed"

/** The id of the record of a chain of Temporal's runs, given the first run's id. */
export const feedRecordOf = (firstRunId: string): string => `${feedType}:${firstRunId}`

/** The key of the run's id in the record's memo. */
export const feedRunKey = "run"

/** How much a record may hold. Temporal refuses the 10,001st signal, and terminates a workflow at 50 MiB. */
export const feedBounds = {
  /** The margin is for batches that several workers send at the same moment. */
  bytes: 32_000_000,
  /** The margin is for the batches that announce a retry. */
  batches: 9000,
  signals: 10_000
}

/** The argument of a signal. */
export interface SentBatch extends Pick<FeedBatch, "values" | "keeps"> {
  /** The same for all attempts of a call, and different for each call of the chain. */
  readonly call: string
  /** When Temporal scheduled the attempt. This orders the attempts of a call, since a handover repeats a `number`. */
  readonly scheduledAt: number
  readonly number: number
  readonly serial: number
}

/** The latest batch that a call has sent. It has a `step` and an `attempt` once the call has stored a value. */
type Latest = Pick<SentBatch, "scheduledAt" | "serial"> & Partial<Pick<FeedBatch, "step" | "attempt">>

/** Turns the signals of a record, in their order, into the batches of its run. */
export class FeedLog {
  /** How many batches `take` has returned. */
  length = 0
  readonly #run: string
  readonly #calls = new Map<string, Latest>()
  #steps = 0

  constructor(run: string) {
    this.#run = run
  }

  /**
   * Reads one signal. It returns no batch for a repeat, for an attempt whose successor has begun, or for the retry of a
   * call that has stored nothing.
   */
  take({ call, keeps, number, scheduledAt, serial, values }: SentBatch): Array<FeedBatch> {
    const latest = this.#calls.get(call)
    if (latest && (scheduledAt - latest.scheduledAt || serial - latest.serial) <= 0) return []
    if (values.length === 0 && latest?.step === undefined) {
      this.#calls.set(call, { scheduledAt, serial })
      return []
    }
    const step = latest?.step ?? ++this.#steps
    const attempt = Math.max(number, (latest?.attempt ?? 0) + (latest?.scheduledAt === scheduledAt ? 0 : 1))
    this.#calls.set(call, { scheduledAt, serial, step, attempt })
    return [{ run: this.#run, number: this.length++, step, attempt, values, ...(keeps && { keeps }) }]
  }
}
