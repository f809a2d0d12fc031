// Reads the log of a run's feeds. Readers in this process that are at the same position share each wait and each read.
import type * as Context from "effect/Context"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as RcMap from "effect/RcMap"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { EngineService } from "../../contract/service.ts"
import { type FeedBatch, unknownOffset } from "../../model/feed.ts"
import { decoding, read } from "../../model/messages.ts"
import type { WorkflowError } from "../../model/WorkflowError.ts"
import type { BatchRow } from "../store/feeds.ts"
import { brieflyFor, persistently } from "./calls.ts"
import { findLatest } from "./debouncing.ts"
import { findRun, reread } from "./inspect.ts"
import type { Services } from "./services.ts"
import { Watchers } from "./Watchers.ts"

/** About how many bytes of values a reader holds at a time. */
const pageBytes = 2 ** 20

/** A run, and the number of the next batch that a reader needs. */
class Cursor extends Data.Class<{ readonly id: string; readonly key: string; readonly from: number }> {}

/** The next batches. The page is empty only if the run had ended, at `endedAt`, before the read. */
interface Page {
  readonly batches: ReadonlyArray<FeedBatch>
  readonly endedAt: number | null
}

const toBatch = ({ attempt, number, run, step, text }: BatchRow): FeedBatch => {
  const { keeps, value: values } = read.feedBatch(text)
  return { run, number, step, attempt, values, keeps }
}

/** Waits for the next page. It outlasts an outage, as a wait for a result does, and fails if the run is purged. */
const awaitPage = Effect.fnUntraced(function* (
  cursor: Cursor
): Effect.fn.Return<Page, WorkflowError, Services | Scope.Scope> {
  const { changed } = yield* (yield* Watchers).watchScoped(cursor.key, "feed")
  let endedAt: number | null = null
  for (;;) {
    const rows = yield* persistently((store) => store.feedBatches(cursor.key, cursor.from, pageBytes))
    if (rows.length > 0 || endedAt !== null)
      return { batches: yield* decoding(cursor.id, () => rows.map(toBatch)), endedAt }
    endedAt = (yield* reread(cursor)).endedAt
    if (endedAt === null) yield* changed
  }
})

/** Makes `EngineService.feed`. */
export const makeFeedReader = Effect.fnUntraced(function* (
  services: Context.Context<Services>
): Effect.fn.Return<EngineService["feed"], never, Scope.Scope> {
  const pages = yield* Effect.provideContext(RcMap.make({ lookup: awaitPage }), services)
  const next = Effect.fnUntraced(function* (cursor: Cursor) {
    const { batches, endedAt } = yield* Effect.scoped(RcMap.get(pages, cursor))
    // An empty page may also mean a purge, and a resume may have come since the shared read began. So the run is read
    // again.
    const isOver = batches.length === 0 && (yield* reread(cursor)).endedAt === endedAt
    const rest = new Cursor({ ...cursor, from: cursor.from + batches.length })
    return [batches, isOver ? Option.none() : Option.some(rest)] as const
  })
  const open = Effect.fnUntraced(function* (id: string, from: number | undefined) {
    // Like `result`, a new reader follows the latest debounced start. An offset belongs to the run that has the id now.
    const { key } = yield* from === undefined ? findLatest(id) : findRun(id)
    if (from !== undefined && (yield* brieflyFor(id, (store) => store.feedBatches(key, from, 0))).length === 0)
      return yield* unknownOffset(id)
    return Stream.paginate(new Cursor({ id, key, from: from ?? 0 }), next)
  })
  return (id, from) => Stream.provideContext(Stream.unwrap(open(id, from)), services)
})
