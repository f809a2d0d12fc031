// Finds the endings that set a hook off. Temporal announces no ending, and its visibility store may learn of an ending
// much later than of the next ending. So the time that has been searched is kept as spans, each with its count of
// endings. If Temporal later counts a different number for a span, the span is searched again. The id of a hook's run
// names its ending, so each such run starts only once.
import type { WorkflowExecutionInfo } from "@temporalio/client"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import { sumAll } from "effect/Number"
import * as Stream from "effect/Stream"
import { setRecent } from "../../internal/recent.ts"
import { isSameData } from "../../internal/roundTrip.ts"
import { counted, messageOf, oneLine } from "../../internal/text.ts"
import { withError } from "../../runtime/contract/hooks.ts"
import { type Ended, type HookFilter, type ServedHook, setsOff } from "../../runtime/model/hook.ts"
import type { StoreError, WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { makeClient } from "../client/client.ts"
import { lastEventOf } from "../reading/inspect.ts"
import { fromKeywords, labelsKey } from "../protocol/labels.ts"
import { type Link, streamOf } from "../connection/link.ts"
import { outcomeAfter } from "../client/outcome.ts"
import { isOurs, withoutRecords } from "../reading/ownRuns.ts"
import { toQuery } from "../reading/query.ts"
import { summary } from "../reading/summary.ts"

/** A period that has been searched, with the filter that the hook had then. It is stored. */
export interface Span {
  readonly filter: HookFilter
  readonly from: number
  readonly to: number
  /** How many of the runs that the span's query gave have been handled. `waiting` counts the runs that could not be. */
  readonly done: number
  readonly waiting: number
}

type Period = Omit<Span, "done" | "waiting">

/** Searches for the endings of one hook, and starts its runs. */
export interface Searcher {
  /** Handles every ending in a span. An ending whose run cannot start does not hold up the other endings. */
  readonly search: (span: Period) => Effect.Effect<Span, StoreError>
  /** Given adjacent spans, searches again each span that has missed an ending. If no span has, this takes one call. */
  readonly audit: (spans: ReadonlyArray<Span>) => Effect.Effect<ReadonlyArray<Span>, StoreError>
}

/** The identity with which Temporal terminates a run that a reset replaces. Our run goes on, so that is no ending. */
const resetter = "history-resetter"

/** How many handled endings are remembered, so that a second search need not repeat their starts. */
const remembered = 50_000

/** How many of a hook's runs are started at a time. */
const startsAtOnce = 20

const queryOf = ({ filter, from, to }: Period): string =>
  withoutRecords(toQuery({ ...filter, endedFrom: from, endedBefore: to }))

/** How many runs Temporal now has for a span's query. */
export const countIn = (link: Link, span: Period): Effect.Effect<number, StoreError> =>
  link.call(async () => (await link.client.workflow.count(queryOf(span))).count)

/** The error of a run that has not succeeded, or `undefined` if it has not ended after all. */
const errorOf = Effect.fnUntraced(function* (
  link: Link,
  { runId, workflowId: id }: WorkflowExecutionInfo
): Effect.fn.Return<Pick<Ended, "error"> | undefined, WorkflowError> {
  const last = (yield* lastEventOf(link, id, runId))!
  if (last.workflowExecutionTerminatedEventAttributes?.identity === resetter) return undefined
  return withError(id, yield* outcomeAfter(link, id, runId, last))
})

/** An ending whose outcome cannot be read still starts its run, with the reason in the place of the error. */
const orUnreadable = (error: WorkflowError): Effect.Effect<Pick<Ended, "error">, WorkflowError> =>
  error.reason._tag === "StoreFailed"
    ? error
    : Effect.succeed({ error: `Its outcome cannot be read: ${messageOf(error)}` })

/** Makes the searcher of a hook. */
export const makeSearcher = (link: Link, hook: ServedHook): Searcher => {
  const [client, handled] = [makeClient(link), new Map<string, true>()]

  const startFor = Effect.fnUntraced(function* (filter: HookFilter, found: WorkflowExecutionInfo) {
    const { endedAt, id, job, key, status, workflow } = summary(found)
    const labels = fromKeywords(found.typedSearchAttributes.get(labelsKey))
    const ended = { id, workflow, status: status as Ended["status"], labels, endedAt: endedAt! }
    if (!setsOff({ name: hook.name, filter }, { ...ended, ...(job && { job }) })) return
    if (!(yield* link.call(() => isOurs(link, found)))) return
    const error = status === "succeeded" ? {} : yield* Effect.catch(errorOf(link, found), orUnreadable)
    if (error === undefined) return
    const request = yield* hook.startFor({ ...ended, ...error }, key, hook.taskList)
    yield* Effect.catchReason(
      client.start({ ...request, ifExists: "fail" }),
      "WorkflowError",
      "AlreadyExists",
      () => Effect.void
    )
  })

  const search = Effect.fnUntraced(function* (span: Period): Effect.fn.Return<Span, StoreError> {
    let [done, waiting, problem] = [0, 0, ""]
    const each = (found: WorkflowExecutionInfo): Effect.Effect<void> =>
      Effect.matchCause(handled.has(found.runId) ? Effect.void : startFor(span.filter, found), {
        onSuccess: () => (done++, setRecent(handled, found.runId, true, remembered)),
        onFailure: (cause) => {
          if (waiting++ === 0) problem = `For run "${oneLine(found.workflowId)}": ${messageOf(Cause.squash(cause))}`
        }
      })
    const found = streamOf(link, () => link.client.workflow.list({ query: queryOf(span), pageSize: 1000 }))
    yield* Stream.runDrain(Stream.mapEffect(found, each, { concurrency: startsAtOnce, unordered: true }))
    if (waiting > 0)
      yield* Effect.logError(
        `onEnd "${hook.name}" cannot start ${counted(waiting, "run")}, and will try again. ${problem}`
      )
    return { ...span, done, waiting }
  })

  const audit = Effect.fnUntraced(function* (
    spans: ReadonlyArray<Span>
  ): Effect.fn.Return<ReadonlyArray<Span>, StoreError> {
    const [first] = spans
    if (first === undefined) return spans
    const isComplete =
      spans.every(({ filter, waiting }) => waiting === 0 && isSameData(filter, first.filter)) &&
      (yield* countIn(link, { ...first, to: spans.at(-1)!.to })) === sumAll(spans.map(({ done }) => done))
    if (isComplete) return spans
    if (spans.length === 1) return [yield* search(first)]
    const half = Math.ceil(spans.length / 2)
    return [...(yield* audit(spans.slice(0, half))), ...(yield* audit(spans.slice(half)))]
  })

  return { audit, search }
}

/**
 * Joins adjacent spans, as long as no span becomes longer than its age. So a day takes some dozens of spans, and the
 * latest are short.
 */
export const joinSpans = (spans: ReadonlyArray<Span>, now: number): Array<Span> => {
  const joined: Array<Span> = []
  for (const span of spans) {
    const last = joined.at(-1)
    if (last === undefined || span.to - last.from > now - span.to || !isSameData(last.filter, span.filter))
      joined.push(span)
    else
      joined.splice(-1, 1, { ...last, to: span.to, done: last.done + span.done, waiting: last.waiting + span.waiting })
  }
  return joined
}
