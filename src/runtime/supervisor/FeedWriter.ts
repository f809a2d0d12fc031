import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Result from "effect/Result"
import type * as Schema from "effect/Schema"
import { withoutSecret } from "../model/admission.ts"
import type { CodecError } from "../model/codec.ts"
import { type FeedCounts, feedRefusal, feedValueLimit, type NewBatch } from "../model/feed.ts"
import type { Report, TaskSpec } from "../model/messages.ts"
import { codecProblem, defectReason } from "./failure.ts"

/** What an engine does with the feed values of one attempt. */
export interface FeedSink {
  /** The milliseconds to wait between two batches, unless the second batch is full or is the attempt's last. */
  readonly feedPause?: (() => number) | undefined
  /**
   * Stores a batch exactly once, and keeps trying through an outage. If the batch is refused, the result is how the
   * attempt must end. The engine must refuse every batch once a later attempt has begun. It skips a batch without
   * values if the step has stored no batch yet.
   */
  readonly appendToFeed: (batch: NewBatch) => Effect.Effect<Report["end"] | undefined>
}

/** The attempt that a writer works for. */
export interface FeedOwner {
  readonly context: Context.Context<never>
  /** With `mayHaveFed`, the attempt's first batch has no values, and tells readers of the retry. */
  readonly spec: Pick<TaskSpec, "mayHaveFed" | "refusesSecrets">
  /** The values of earlier attempts that the attempt's checkpoint covers. */
  readonly keeps: FeedCounts | undefined
  readonly interrupt: (end: Report["end"]) => void
}

/** A value with the name of its feed, as JSON. */
export interface FeedValue {
  readonly text: string
  readonly bytes: number
}

/**
 * A batch is full once its values reach this many bytes. A write waits while this many bytes are not in a batch yet.
 */
const batchBytes = 128 * 1024

const failedBy = (defect: unknown): Report["end"] => ({ _tag: "Failed", cause: defectReason(defect) })

const encoder = new TextEncoder()

/**
 * A value as it is stored, or the reason why it cannot be stored. It becomes text at once, because the handler may
 * change the value later.
 */
export const toFeedValue = (
  feed: string,
  encoded: Result.Result<Schema.Json, CodecError>
): Result.Result<FeedValue, string> => {
  const subject = `A value for feed "${feed}"`
  const tooLarge = (size: number) =>
    Result.fail(`${subject} has ${size} bytes, above the limit of ${feedValueLimit}. Write it in parts.`)
  if (Result.isFailure(encoded)) {
    const { failure } = encoded
    return failure._tag === "TooLarge" ? tooLarge(failure.size) : Result.fail(`${subject} ${codecProblem(failure)}`)
  }
  const text = JSON.stringify([feed, encoded.success])
  const bytes = encoder.encode(text).length
  return bytes > feedValueLimit ? tooLarge(bytes) : Result.succeed({ text, bytes })
}

/** Stores the feed values of one attempt, in order. Values that arrive while a batch is under way share the next batch. */
export class FeedWriter {
  readonly #sink: FeedSink
  readonly #owner: FeedOwner
  readonly #hasRoom = Latch.makeUnsafe(true)
  /** Open while the next batch must not wait for `feedPause`. */
  readonly #isUrgent = Latch.makeUnsafe()
  /** Is released whenever a batch has been stored or refused. */
  readonly #hasAnswer = Latch.makeUnsafe()
  readonly #counts: Map<string, number>
  /** How many values have been written, how many are stored, and how many a `flush` waits for. */
  readonly #values = { taken: 0, stored: 0, awaited: 0 }
  #waiting: Array<FeedValue> = []
  #waitingBytes = 0
  #serial = 0
  /** Runs while there is something to store. */
  #storing: Fiber.Fiber<void> | undefined
  #isClosed = false
  #hasLostValues = false

  constructor(sink: FeedSink, owner: FeedOwner) {
    this.#sink = sink
    this.#owner = owner
    this.#counts = new Map(owner.keeps)
    if (owner.spec.mayHaveFed) this.#store()
  }

  /**
   * How many values the step has in each feed, including values kept from earlier attempts and values not stored yet.
   */
  get counts(): FeedCounts {
    return [...this.#counts]
  }

  /** Queues a value, and waits if too many bytes are not stored yet. A refused value ends the attempt. */
  write(feed: string, encoded: Result.Result<Schema.Json, CodecError>): Effect.Effect<void> {
    if (this.#isClosed) return Effect.interrupt
    const value = toFeedValue(feed, this.#owner.spec.refusesSecrets ? Result.flatMap(encoded, withoutSecret) : encoded)
    if (Result.isFailure(value)) {
      this.#refuse({ _tag: "Failed", cause: feedRefusal("INVALID_FEED_VALUE", value.failure) })
      return Effect.interrupt
    }
    this.#counts.set(feed, (this.#counts.get(feed) ?? 0) + 1)
    this.#values.taken++
    this.#waiting.push(value.success)
    this.#waitingBytes += value.success.bytes
    this.#setLatches()
    this.#store()
    return this.#hasRoom.await
  }

  /** Waits for the values that have been written so far, and returns whether they are stored. */
  flush(): Effect.Effect<boolean> {
    return Effect.gen({ self: this }, function* () {
      const awaited = (this.#values.awaited = this.#values.taken)
      this.#setLatches()
      while (this.#values.stored < awaited && !this.#hasLostValues) yield* this.#hasAnswer.await
      return this.#values.stored >= awaited
    })
  }

  /** Refuses further values, waits for the written values, and returns whether all of them are stored. */
  close(): Effect.Effect<boolean> {
    this.#isClosed = true
    this.#setLatches()
    const storing = this.#storing
    const stored = storing ? Effect.onInterrupt(Fiber.join(storing), () => Fiber.interrupt(storing)) : Effect.void
    return Effect.map(stored, () => !this.#hasLostValues)
  }

  #store(): void {
    this.#storing ??= Effect.runForkWith(this.#owner.context)(this.#storeAll())
  }

  #storeAll(): Effect.Effect<void> {
    return Effect.gen({ self: this }, function* () {
      const { appendToFeed, feedPause } = this.#sink
      // Yield first, so that values which are written without a wait in between share a batch.
      yield* Effect.yieldNow
      do {
        const batch = this.#takeBatch()
        const upTo = this.#values.taken - this.#waiting.length
        const end = yield* Effect.catchDefect(appendToFeed(batch), (defect) => Effect.succeed(failedBy(defect)))
        if (end !== undefined) {
          this.#waiting = []
          this.#refuse(end)
        } else this.#values.stored = upTo
        this.#setLatches()
        yield* this.#hasAnswer.release
        if (feedPause && batch.bytes > 0) yield* Effect.timeoutOption(this.#isUrgent.await, feedPause())
      } while (this.#waiting.length > 0)
      this.#storing = undefined
    })
  }

  #takeBatch(): NewBatch {
    const serial = this.#serial++
    const { keeps, spec } = this.#owner
    if (serial === 0 && spec.mayHaveFed) return { serial, text: JSON.stringify({ value: [], keeps }), bytes: 0 }
    let [count, bytes] = [0, 0]
    while (count < this.#waiting.length && bytes < batchBytes) bytes += this.#waiting[count++]!.bytes
    const values = this.#waiting.splice(0, count).map(({ text }) => text)
    this.#waitingBytes -= bytes
    this.#setLatches()
    return { serial, text: `{"value":[${values.join(",")}]}`, bytes }
  }

  #refuse(end: Report["end"]): void {
    this.#isClosed = this.#hasLostValues = true
    this.#owner.interrupt(end)
    this.#setLatches()
  }

  #setLatches(): void {
    const isFull = !this.#isClosed && this.#waitingBytes >= batchBytes
    if (isFull) this.#hasRoom.closeUnsafe()
    else this.#hasRoom.openUnsafe()
    if (isFull || this.#isClosed || this.#values.stored < this.#values.awaited) this.#isUrgent.openUnsafe()
    else this.#isUrgent.closeUnsafe()
  }
}
