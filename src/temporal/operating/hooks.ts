// `Runs.onEnd` on Temporal. A hook's record says how far its endings have been searched, and which worker continues the
// search. Two workers may search at once, and either may store its progress. That costs extra calls, but starts no run
// twice.
import type { WorkflowExecutionDescription } from "@temporalio/client"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import { sumAll } from "effect/Number"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { formatMillis } from "../../internal/duration.ts"
import type { EngineService } from "../../runtime/contract/service.ts"
import type { HookDescription } from "../../runtime/contract/views.ts"
import type { Hook, HookFilter, ServedHook } from "../../runtime/model/hook.ts"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import { countIn, joinSpans, makeSearcher, type Span } from "./endings.ts"
import { isMissing } from "../connection/failures.ts"
import { type Link, streamOf } from "../connection/link.ts"
import { namespaceRetention } from "../client/retention.ts"
import { recordQueue } from "../protocol/records.ts"

/** What a hook's record has in its memo. It is stored. */
interface Progress {
  readonly filter: HookFilter
  /**
   * The end of the period that has been searched. A hook's first record has no `until`, and the search begins at the
   * record's start.
   */
  readonly until?: number
  readonly spans: ReadonlyArray<Span>
  /**
   * The worker that continues the search, and for how many milliseconds after this record the other workers leave the
   * search to it.
   */
  readonly owner?: { readonly id: string; readonly lease: number } | undefined
}

type Stored = Progress & { readonly until: number; readonly savedAt: number }

const type = "pulse/onEnd"

/** In leases: how often the owner searches, how often it stores its progress, and when another worker takes over. */
const [searchEvery, saveEvery, takeoverAfter] = [0.5, 3, 6]

/**
 * The lag of Temporal's listings, in milliseconds, that a search allows for, that each audit allows for, and that the
 * audit before each save allows for.
 */
const [usualLag, recentLag, longestLag] = [1000, 600_000, 12 * 3_600_000]

/** A hook that was removed has a last record with no progress. A record that was terminated by hand only loses its owner. */
const toStored = ({ closeTime, memo, startTime }: WorkflowExecutionDescription): Stored | undefined =>
  memo?.progress === undefined
    ? undefined
    : {
        until: startTime.getTime(),
        ...(memo.progress as Progress),
        ...(closeTime && { owner: undefined }),
        savedAt: startTime.getTime()
      }

const isServed = ({ owner, savedAt }: Stored): boolean => owner !== undefined && Date.now() < savedAt + owner.lease

const read = (link: Link, name: string): Effect.Effect<Stored | undefined, StoreError> =>
  link.call(() =>
    link.plain.workflow
      .getHandle(`${type}:${name}`)
      .describe()
      .then(toStored, (error) => (isMissing(error) ? undefined : Promise.reject(error)))
  )

/**
 * Writes a hook's record. It stays open, so that retention leaves it alone. Its start delay keeps its workflow task out
 * of the queue.
 */
const write = (
  link: Link,
  name: string,
  progress: Progress | undefined,
  policy: "USE_EXISTING" | "TERMINATE_EXISTING"
) =>
  link.call(() =>
    link.plain.workflow.start(type, {
      workflowId: `${type}:${name}`,
      taskQueue: recordQueue,
      memo: progress === undefined ? {} : { progress },
      startDelay: "3650 days",
      workflowIdConflictPolicy: policy
    })
  )

/** Stores a hook's first record, unless it has one. */
const create = Effect.fnUntraced(function* (link: Link, { filter, name }: Hook) {
  if ((yield* read(link, name)) === undefined) yield* write(link, name, { filter, spans: [] }, "USE_EXISTING")
})

/** Stores a hook, and shares in serving it until the Scope closes. */
const serveHook = Effect.fnUntraced(function* (link: Link, hook: ServedHook, lease: number) {
  const [{ audit, search }, owner] = [
    makeSearcher(link, hook),
    { id: crypto.randomUUID(), lease: takeoverAfter * lease }
  ]
  const save = (progress: Progress) => write(link, hook.name, progress, "TERMINATE_EXISTING")
  /** This worker's progress, while it is the owner. */
  let own: (Progress & { readonly until: number }) | undefined

  /**
   * Audits all spans, and drops the spans that are too old to gain an ending, or that may lose an ending to retention.
   */
  const auditAll = Effect.fnUntraced(function* (spans: ReadonlyArray<Span>, until: number) {
    const [retention, now] = [yield* namespaceRetention(link), Date.now()]
    if (now - until > retention)
      yield* Effect.logError(
        `No worker has had onEnd "${hook.name}" for ${formatMillis(now - until)}, so the namespace's retention may have removed endings.`
      )
    const horizon = now - Math.min(longestLag, retention / 2)
    return Arr.dropWhile(yield* audit(spans), ({ to, waiting }) => to < horizon && waiting === 0)
  })

  const serveOnce = Effect.gen(function* () {
    const stored = yield* read(link, hook.name)
    const isOwner = stored?.owner?.id === owner.id
    if (!isOwner) own = undefined
    if (stored === undefined) return yield* create(link, hook)
    if (!isOwner && isServed(stored)) return
    const { savedAt, ...latest } = stored
    const { filter, spans, until } = (own ??= latest)
    if (!isOwner) yield* save({ ...latest, owner })
    const [now, isDue] = [Date.now(), Date.now() >= savedAt + saveEvery * lease]
    const [old, recent] = Arr.splitWhere(spans, ({ to }) => to > now - recentLag)
    const audited = isDue || !isOwner ? yield* auditAll(spans, until) : [...old, ...(yield* audit(recent))]
    const to = Math.max(until, now - usualLag)
    const added = to > until ? [yield* search({ filter, from: until, to })] : []
    own = { filter: hook.filter, until: to, spans: joinSpans([...audited, ...added], now) }
    if (isOwner && isDue) yield* save({ ...own, owner })
  })

  const warn = ({ message }: StoreError) => Effect.logWarning(`onEnd "${hook.name}" keeps trying. ${message}`)
  const pace = Schedule.spaced(searchEvery * lease)
  yield* Effect.ignore(Effect.retry(Effect.tapError(create(link, hook), warn), pace))
  // Giving up ownership spares the next worker the wait for the lease.
  yield* Effect.addFinalizer(() =>
    own
      ? Effect.ignore(Effect.timeout(Effect.interruptible(save({ ...own, owner: undefined })), "3 seconds"))
      : Effect.void
  )
  yield* Effect.forkScoped(Effect.repeat(Effect.catch(serveOnce, warn), pace))
})

/** Stores a worker's hooks, and serves them until the Scope closes. */
export const serveHooks = (
  link: Link,
  hooks: Iterable<ServedHook>,
  lease: number
): Effect.Effect<void, never, Scope.Scope> =>
  Effect.forEach(hooks, (hook) => serveHook(link, hook, lease), { discard: true })

const describe = Effect.fnUntraced(function* (link: Link, name: string, stored: Stored) {
  const [{ filter, spans, until }, served] = [stored, isServed(stored)]
  const unsearched = served ? 0 : yield* countIn(link, { filter, from: until, to: Math.max(until, Date.now()) })
  const oldestAt = spans.find(({ waiting }) => waiting > 0)?.from ?? (unsearched > 0 ? until : undefined)
  return {
    name,
    served,
    waiting: unsearched + sumAll(spans.map(({ waiting }) => waiting)),
    oldestAt
  } satisfies HookDescription
})

/** Lists and removes the stored hooks. */
export const hooksOn = (link: Link): EngineService["hooks"] => ({
  list: Effect.gen(function* () {
    const query = `WorkflowType = '${type}' AND ExecutionStatus = 'Running'`
    const open = yield* Stream.runCollect(streamOf(link, () => link.plain.workflow.list({ query })))
    const names = [...new Set(open.map(({ workflowId }) => workflowId.slice(type.length + 1)))].sort()
    const described = yield* Effect.forEach(names, (name) =>
      Effect.flatMap(read(link, name), (stored) => (stored ? describe(link, name, stored) : Effect.undefined))
    )
    return described.filter((hook) => hook !== undefined)
  }),
  remove: Effect.fnUntraced(function* (name) {
    const stored = yield* read(link, name)
    if (stored === undefined) return 0
    const { waiting } = yield* describe(link, name, stored)
    const last = yield* write(link, name, undefined, "TERMINATE_EXISTING")
    yield* link.call(() => last.terminate("The hook has been removed."))
    return waiting
  })
})
