/** A feed is a typed stream of values that a run's activities write, and that any process can read as they come. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { checkName } from "../internal/checks.ts"
import { checkOptionNames, type OptionNames } from "../internal/options.ts"
import { type SchemaOf, toSchema } from "../internal/schemas.ts"
import { Engine } from "./contract/service.ts"
import type { CurrentAttempt } from "./model/attempt.ts"
import { type Codec, makeCodec, type PayloadOf, type PayloadSchema } from "./model/codec.ts"
import { type FeedBatch, type FeedPosition, fromOffset, positionOf, toOffset, unknownOffset } from "./model/feed.ts"
import { WorkflowError } from "./model/WorkflowError.ts"
import {
  type AccessReason,
  accessReasons,
  streamWithDeclaredReasons,
  type WorkflowErrorOf
} from "./contract/reasons.ts"
import { codecProblem } from "./supervisor/failure.ts"
import { toFeedValue } from "./supervisor/FeedWriter.ts"
import { attemptIn } from "./supervisor/LiveAttempt.ts"

/** Where in a feed a reader is, and which attempt has written there. */
export interface Origin {
  /**
   * Pass this offset as `after` to continue reading from here. It is a short text that suits the `id` of a server-sent
   * event.
   */
  readonly offset: string
  /**
   * The step of the call that wrote here. It is the same for all attempts of one call, and different for each call of
   * the run. A job has only one step.
   */
  readonly step: number
  /** The number of the attempt, from 1. It also rises after a handover or a resume. */
  readonly attempt: number
}

/** One value of a feed. */
export interface Written<A> extends Origin {
  readonly _tag: "Written"
  readonly value: A
}

/**
 * A step that has written to a feed is being tried again. This event comes before the retry's values, and comes even if
 * the retry writes no value.
 */
export interface Retried extends Origin {
  readonly _tag: "Retried"
  /**
   * How many of the step's first values in this feed the reader should keep. Discard the rest. The count is 0 unless
   * the retry continues from a checkpoint.
   */
  readonly keeps: number
}

/** What the reader of a feed gets. */
export type Event<A> = Written<A> | Retried

/** Where to begin reading. */
export interface ReadOptions {
  /**
   * The last offset that was read, such as the header `Last-Event-ID`. If the offset is absent or empty, reading begins
   * at the start.
   */
  readonly after?: string | null | undefined
}

/** The definition of a feed: its name and its Schema. */
export interface Feed<A, S = unknown> {
  readonly name: string
  /** A struct if it was declared as fields. `S` is its exact type, which an annotation may leave out. */
  readonly schema: S & Schema.Codec<A, unknown>
  /**
   * Adds a value, in a handler, and counts as a heartbeat. It waits only if the store falls behind. Every value is stored before
   * the attempt's result. An inner call writes for the attempt that made it. With no engine the value is checked and dropped.
   *
   * Once an inner call has written, only the attempt around it is retried. Values outlast `continueAsNew`, and are
   * encrypted and purged with their run.
   */
  readonly write: (value: A) => Effect.Effect<void, never, CurrentAttempt>
  /**
   * Every stored value and every retry, once and in order, until the run ends. It fails if the run does not exist or is purged meanwhile, and
   * if `after` is not an offset of this run.
   */
  readonly read: (
    runId: string,
    options?: ReadOptions
  ) => Stream.Stream<Event<A>, WorkflowErrorOf<AccessReason>, Engine>
}

const readOptionNames: OptionNames<ReadOptions> = { after: true }

/** What a batch holds for the reader of one feed, after a position. */
const eventsIn = <A>(
  { codec, id, name }: { readonly codec: Codec; readonly id: string; readonly name: string },
  batch: FeedBatch,
  after: FeedPosition | undefined
): Result.Result<Array<Event<A>>, WorkflowError> => {
  const [{ attempt, step, values }, first] = [batch, positionOf(batch)]
  const skipped = after?.batch === batch.number ? after.index + 1 : 0
  if (skipped > Math.max(1, values.length) || (after && after.run !== first.run)) return Result.fail(unknownOffset(id))
  if (values.length === 0 && skipped === 0) {
    const keeps = new Map(batch.keeps).get(name) ?? 0
    return Result.succeed([{ _tag: "Retried", offset: toOffset(first), step, attempt, keeps }])
  }
  const events: Array<Event<A>> = []
  for (let index = skipped; index < values.length; index++) {
    const [feed, json] = values[index]!
    if (feed !== name) continue
    const decoded = codec.decode(json)
    if (Result.isFailure(decoded)) {
      const message = `a value of its feed "${name}" ${codecProblem(decoded.failure)}`
      return Result.fail(new WorkflowError({ id, reason: { _tag: "Invalid", message } }))
    }
    events.push({ _tag: "Written", offset: toOffset({ ...first, index }), step, attempt, value: decoded.success as A })
  }
  return Result.succeed(events)
}

/**
 * Defines a feed, from a Schema or the fields of a struct. Throws a `RangeError` if its name is invalid.
 *
 * @example
 * ```ts
 * import { Effect, Schema, Stream } from "effect"
 * import { Activity, Feed } from "effect-pulse"
 *
 * const Tokens = Feed.make("Tokens", Schema.String)
 * const answer = Activity.make("Answer").implement(() => Effect.forEach(["Hel", "lo"], Tokens.write, { discard: true }))
 * const tokens = Stream.runFold(Tokens.read("answer:17"), () => new Array<string>(), (before, event) =>
 *   event._tag === "Written" ? [...before, event.value] : before.slice(0, event.keeps)
 * )
 * ```
 */
export const make = <const S extends PayloadSchema>(name: string, schema: S): Feed<PayloadOf<S>, SchemaOf<S>> => {
  const codec = makeCodec(`Feed "${checkName("A feed's name", name)}"`, schema)
  const read = (id: string, options?: ReadOptions): Stream.Stream<Event<PayloadOf<S>>, WorkflowError, Engine> =>
    Stream.unwrap(
      Engine.use((engine) => {
        checkOptionNames("A feed's reader", options, readOptionNames)
        const after = options?.after ? fromOffset(options.after) : undefined
        if (options?.after && after === undefined) return unknownOffset(id)
        const toEvents = (batch: FeedBatch) =>
          Effect.fromResult(eventsIn<PayloadOf<S>>({ codec, id, name }, batch, after))
        return Effect.succeed(Stream.flattenIterable(Stream.mapEffect(engine.feed(id, after?.batch), toEvents)))
      })
    )
  return {
    name,
    schema: toSchema(schema, Schema.Void),
    write: (value) =>
      Effect.withFiber((fiber) => {
        const attempt = attemptIn(fiber.context)
        if (attempt === undefined)
          throw new Error(
            `Feed "${name}" is written outside an activity. Write it in a handler. A body can set a State.`
          )
        const [writer, encoded] = [attempt.feedWriter(), codec.encode(value)]
        attempt.beat()
        if (writer === "over") return Effect.interrupt
        if (writer !== undefined) return writer.write(name, encoded)
        Result.getOrThrowWith(toFeedValue(name, encoded), (problem) => new Error(problem))
        return Effect.void
      }),
    read: (id, options) => streamWithDeclaredReasons(accessReasons, read(id, options))
  }
}
