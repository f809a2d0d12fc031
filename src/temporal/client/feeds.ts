// Reads a run's feeds from the history of their record. It needs no worker.
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { type FeedBatch, unknownOffset } from "../../runtime/model/feed.ts"
import { decoding } from "../../runtime/model/messages.ts"
import { WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { reveal } from "../connection/codec.ts"
import { callFor, type Link, unlessMissing } from "../connection/link.ts"
import { longPoll, pauseBetweenReads } from "../connection/longPolls.ts"
import { decoded, type NativeEvent } from "../history/nativeEvents.ts"
import { FeedLog, feedRecordOf, type SentBatch } from "../protocol/feedLog.ts"
import { sizeOfRecord } from "../reading/feedRecords.ts"
import { findRun, firstRunIdOf } from "../reading/inspect.ts"
import { awaitLatest } from "./followUps.ts"
import { outcomeOf, retryingThroughOutages } from "./outcome.ts"

/** Some events of a record, which may have been seen before, and the token of the next page. A closed record's last page has none. */
interface Page {
  readonly events: ReadonlyArray<NativeEvent>
  readonly token: Uint8Array | undefined
}

/** How far a reader has come: the id of the last event that it has seen, and the token of the next page. */
interface Cursor extends Pick<Page, "token"> {
  readonly seen: number
}

const lengthOf = (link: Link, id: string, record: string): Effect.Effect<number, WorkflowError> =>
  callFor(link, id, async () => (await sizeOfRecord(link, record)).events)

const removed =
  "its feeds were removed while they were being read, by the namespace's retention or by deleting their workflow. What has been read may be incomplete."

/** Whether a reader has seen a record of this length to its end. It fails if the record has been removed meanwhile. */
const hasSeenAll = (id: string, seen: number, length: number): Effect.Effect<boolean, WorkflowError> =>
  length === 0 && seen > 0
    ? new WorkflowError({ id, reason: { _tag: "Invalid", message: removed } })
    : Effect.succeed(seen >= length)

const awaitPage = Effect.fnUntraced(function* (
  link: Link,
  id: string,
  record: string,
  { seen, token }: Cursor
): Effect.fn.Return<Page, WorkflowError> {
  if (token === undefined) return yield* Effect.never
  const { options, workflow } = link.client
  const request = { namespace: options.namespace, execution: { workflowId: record }, nextPageToken: token }
  const page = yield* unlessMissing(longPoll(link, id, request))
  if (page)
    return { events: page.history?.events ?? [], token: page.nextPageToken.length > 0 ? page.nextPageToken : undefined }
  // The record does not exist yet, or the namespace has no room for another long poll.
  while (yield* hasSeenAll(id, seen, yield* lengthOf(link, id, record))) yield* pauseBetweenReads
  return { events: (yield* callFor(link, id, () => workflow.getHandle(record).fetchHistory())).events ?? [], token }
})

const sentIn = (
  { keyring }: Link,
  { workflowExecutionSignaledEventAttributes: signal }: NativeEvent
): Array<SentBatch> => (signal ? [decoded<[SentBatch]>(reveal(keyring, signal.input))[0]!] : [])

const open = Effect.fnUntraced(function* (given: Link, id: string, from: number | undefined) {
  const found = yield* findRun(given, id)
  const run = from === undefined ? yield* awaitLatest(given, found) : found
  if (run === undefined) return Stream.empty
  const link = retryingThroughOutages(given, id)
  const [log, record] = [new FeedLog(firstRunIdOf(run)), feedRecordOf(firstRunIdOf(run))]
  const atFirst = from === undefined ? Infinity : yield* lengthOf(link, id, record)
  // An attempt's values are stored before its result, so a record has them all once its run has ended.
  const atLast = yield* Effect.forkScoped(Effect.andThen(outcomeOf(given, id, run.runId), lengthOf(link, id, record)))
  const next = Effect.fnUntraced(function* (cursor: Cursor) {
    const { seen } = cursor
    if (seen >= atFirst && log.length <= from!) return yield* unknownOffset(id)
    const isRead = Fiber.join(atLast).pipe(
      Effect.flatMap((length) => hasSeenAll(id, seen, length)),
      Effect.flatMap((isOver) => (isOver ? Effect.undefined : Effect.never))
    )
    const page = yield* Effect.raceFirst(isRead, awaitPage(link, id, record, cursor))
    if (page === undefined) return [[], Option.none<Cursor>()] as const
    const events = page.events.filter(({ eventId }) => Number(eventId) > seen)
    const batches = yield* decoding(id, () =>
      events.flatMap((event) => sentIn(link, event)).flatMap((sent) => log.take(sent))
    )
    const rest = { seen: seen + events.length, token: page.token }
    return [batches.filter(({ number }) => number >= (from ?? 0)), Option.some(rest)] as const
  })
  return Stream.paginate<Cursor, FeedBatch, WorkflowError>({ seen: 0, token: new Uint8Array() }, next)
})

/**
 * `EngineService.feed`. Each reader begins at the record's first event, because earlier batches decide which later
 * batches count.
 */
export const readFeed = (link: Link, id: string, from: number | undefined): Stream.Stream<FeedBatch, WorkflowError> =>
  Stream.unwrap(open(link, id, from))
