// The client's side of a debounced start. store/debounces.ts has the rule.
import * as Effect from "effect/Effect"
import { forEachInOrder } from "../../../internal/forEachInOrder.ts"
import { cannotDebounce, type DebounceState } from "../../contract/debounces.ts"
import { clashOf } from "../../contract/requests.ts"
import { lineOf } from "../../model/line.ts"
import { isReplaced, replacedId } from "../../model/replaced.ts"
import type { StartRequest } from "../../model/Starter.ts"
import type { WorkflowError } from "../../model/WorkflowError.ts"
import { revisionOf } from "../store/debounces.ts"
import { toLinePlace } from "../store/lines.ts"
import type { RunRow } from "../store/Store.ts"
import type { CreateRun } from "../store/writes.ts"
import { brieflyFor, storeNow } from "./calls.ts"
import { findRun, summary } from "./inspect.ts"
import { Journal } from "./Journal.ts"
import { checkTakesPlace } from "./lines.ts"
import { untraceable, wasTaken } from "./receipts.ts"
import { forRun, Recovery } from "./Recovery.ts"
import type { Services } from "./services.ts"
import { create, type Origin, toCreateRun } from "./starting.ts"
import { StoreTime } from "./StoreTime.ts"

type Call<A> = Effect.Effect<A, WorkflowError, Services>

/**
 * A revision is a counter followed by the start's key. So if two starts have read the same run, the later start wins.
 */
const nextRevision = (latest: string, key: string): string =>
  `${String(Number(latest.slice(0, 16)) + 1).padStart(16, "0")} ${key}`

const runByKey = (id: string, key: string | undefined): Call<RunRow | undefined> =>
  key === undefined
    ? Effect.undefined
    : Effect.map(
        brieflyFor(id, (store) => store.runsByKey([key])),
        ([run]) => run
      )

/**
 * The run that has an id, or its follow-up. The result was the latest run of that id at some moment during this call.
 */
const latestRun = Effect.fnUntraced(function* (
  id: string
): Effect.fn.Return<RunRow | undefined, WorkflowError, Services> {
  const run = yield* brieflyFor(id, (store) => store.runById(id))
  if (!run?.inLine?.debounced || run.endedAt !== null) return run
  const key = (yield* brieflyFor(id, (store) => store.line(run.inLine!.line)))?.last
  const last = key === run.key ? run : yield* runByKey(id, key)
  // The line has moved on since the run was read.
  return last?.endedAt === null ? last : yield* latestRun(id)
})

/** The run whose result answers all starts of an id so far. It is returned under that id, even if it is a follow-up. */
export const findLatest = (id: string): Call<RunRow> =>
  Effect.flatMap(findRun(id), (run) =>
    run.inLine?.debounced && run.endedAt === null && !isReplaced(run)
      ? Effect.map(latestRun(id), (latest = run) => ({ ...latest, id }))
      : Effect.succeed(run)
  )

/** Stores a start in place of an existing run's start, and returns whether the store accepted it. */
const storeAmendment = Effect.fnUntraced(function* (
  write: CreateRun
): Effect.fn.Return<boolean, WorkflowError, Services> {
  const [{ id, key }, { submit }, recovery] = [write.run, yield* Journal, yield* Recovery]
  let tries = 0
  if (yield* forRun(id, recovery.retryBriefly(Effect.suspend(() => (tries++, submit(write)))))) return true
  // Only the run or a receipt can tell whether the first try was stored.
  return tries > 1 && !write.receipt && !(yield* runByKey(id, key)) ? yield* untraceable(id) : false
})

/**
 * Makes a debounced start. Returns the run that has this start or a later one, under the id that it has or will have.
 */
export const debounce = Effect.fnUntraced(function* (
  request: StartRequest,
  origin: Origin
): Effect.fn.Return<RunRow, WorkflowError, Services> {
  const [id, { atMost, quiet }, at] = [request.id!, request.debounce!, yield* storeNow]
  // No `inOrder` key can contain a tab, so this line is distinct from every user's line.
  const line = lineOf({ key: `debounce\t${id}` })
  let latest = yield* latestRun(id)
  const revision = nextRevision(revisionOf(latest), origin.key)
  const toWrite = ({ key, startedAt }: Pick<RunRow, "key" | "startedAt">, replaces: RunRow | null): CreateRun => {
    const write = toCreateRun(request, { ...origin, key }, replaces, startedAt)
    const inLine = toLinePlace(line, false, request, Math.min(at + quiet, startedAt + atMost))
    return { ...write, run: { ...write.run, inLine: { ...inLine, debounced: { revision } } } }
  }
  for (; ; latest = yield* latestRun(id)) {
    // If `id` is the temporary id of a follow-up, the run found belongs to another line, and its revision does not
    // count.
    const [isLive, found] = [latest?.endedAt === null, latest?.inLine?.line === line ? revisionOf(latest) : ""]
    yield* (latest && clashOf({ ...summary(latest), id }, request)) ?? Effect.void
    if (isLive && found === "") return yield* cannotDebounce(id)
    if (isLive || found >= revision) {
      const amendment = { ...toWrite(latest!, null), amendsAt: at }
      if ((yield* storeAmendment(amendment)) || (yield* wasTaken(id, request.receipt))) return { ...latest!, id }
    }
    yield* checkTakesPlace(latest ?? null, request)
    const write = toWrite({ key: origin.key, startedAt: at }, isLive ? null : (latest ?? null))
    const follows = isLive && { follows: latest!.key, run: { ...write.run, id: replacedId(write.run) } }
    if ((yield* create({ ...write, ...follows })) || (yield* wasTaken(id, request.receipt))) return write.run
  }
})

/** `debounce` for many starts. The starts of one id go one after another, so that the last start wins. */
export const debounceAll = (starts: ReadonlyArray<StartRequest>): Call<Array<RunRow>> =>
  forEachInOrder(
    starts,
    ({ id }) => id,
    (request) => StoreTime.use((time) => debounce(request, { key: time.nextKey() })),
    200
  )

/** The debounce state of a run that has not ended. */
export const debounceStateOf = Effect.fnUntraced(function* (
  run: RunRow
): Effect.fn.Return<DebounceState | undefined, WorkflowError, Services> {
  if (!run.inLine?.debounced || run.endedAt !== null) return undefined
  const { dueAt, isWaiting, line: name } = run.inLine
  const line = yield* brieflyFor(run.id, (store) => store.line(name))
  const other = (key: string | undefined): Call<RunRow | undefined> =>
    runByKey(run.id, key === run.key ? undefined : key)
  const [first, last] = [yield* other(isWaiting ? line?.first : undefined), yield* other(line?.last)]
  return { dueAt, ...(first && { follows: first.id }), ...(last && isReplaced(last) && { followUp: last.id }) }
})
