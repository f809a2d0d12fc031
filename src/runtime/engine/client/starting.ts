// Creates runs, for clients and for parents alike.
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import { forEachInOrder } from "../../../internal/forEachInOrder.ts"
import { clashOf, payloadClash } from "../../contract/requests.ts"
import { mayKeepKey, repeatedCall, repeating } from "../../decider/restartedJob.ts"
import { defaultTaskList } from "../../model/definition.ts"
import { currentFormat } from "../../model/formats/rules.ts"
import type { Event, SignalMessage, Trace } from "../../model/history.ts"
import { inLines, lineOf } from "../../model/line.ts"
import { newCallKey } from "../../model/messages.ts"
import { inherit } from "../../model/precedence.ts"
import { restartsAfter } from "../../model/replaced.ts"
import type { StartRequest } from "../../model/Starter.ts"
import { type StoreError, WorkflowError } from "../../model/WorkflowError.ts"
import { toLinePlace } from "../store/lines.ts"
import { rankOf } from "../store/queues.ts"
import type { Parent, RunRow } from "../store/Store.ts"
import type { CreateRun } from "../store/writes.ts"
import { brieflyFor, storeNow } from "./calls.ts"
import type { Services } from "./services.ts"
import { StoreTime } from "./StoreTime.ts"
import { Journal, type Submit } from "./Journal.ts"
import { checkTakesPlace, inSequence } from "./lines.ts"
import { LocalWorkers, type Offer } from "./LocalWorkers.ts"
import { checkRepeat, settle, wasTaken } from "./receipts.ts"
import { forRun, Recovery } from "./Recovery.ts"
import { eventsOf, startOf, summary } from "./inspect.ts"
import { withLabels } from "../../model/labels.ts"
import { toInboxMessage } from "../store/inbox.ts"
import { ofLabels } from "../store/entries.ts"

/** Where a new run comes from. */
export interface Origin {
  readonly key: string
  /** Defaults to the trace in the request. */
  readonly trace?: Trace | undefined
  readonly parent?: { readonly id: string; readonly token: string; readonly link: Parent }
  /** A signal that is in the run's inbox from the start. */
  readonly signal?: SignalMessage
  /** Set if `startOrSignal` starts the run. */
  readonly isForSignal?: boolean
  /** Set if the run has been started before. If no run has its id now, it has been purged and must not run again. */
  readonly wasStarted?: boolean
}

/**
 * Whether a new run waits for a free slot. A delayed run does not, because it does not begin with an attempt. Nor does
 * a job that needs a task first: to count against a limit, to time out while it waits, or to run at most once.
 */
const needsSlot = ({ delay, job }: StartRequest): boolean => {
  if (delay > 0 || job === undefined) return delay === 0
  const { scheduleToClose, scheduleToStart } = job.timeouts
  return !job.limit && !job.atMostOnce && scheduleToStart === undefined && scheduleToClose === undefined
}

// A write and its run begin as copies of these two, to escape V8's allocation-site pretenuring. Once a collection has found
// a whole batch alive, an object literal allocates in the old generation, which slows a backlog by a tenth. That never
// happens to a copy, or to an instance of a class.
const writeDefaults = { _tag: "CreateRun", claim: null } as const
const runDefaults = {
  status: "running",
  endedAt: null,
  detail: null,
  takeovers: 0,
  failure: null,
  isOrphaned: false
} as const

/** The write that creates a run. */
export const toCreateRun = (request: StartRequest, origin: Origin, replaces: RunRow | null, at: number): CreateRun => {
  const { key, parent, signal, trace = request.trace } = origin
  const { delay, id = key, job, payload, taskList = defaultTaskList, timeout, workflow } = request
  const deadline = timeout === Infinity ? null : at + delay + timeout
  const { fairness, priority } = rankOf(request)
  const { inOrder, linesAbove } = request
  const event: Event = {
    _tag: "RunStarted",
    at,
    format: currentFormat,
    workflow,
    payload,
    ...(job && { job }),
    ...inherit(request),
    ...inLines(inOrder, linesAbove),
    ...withLabels(request.labels),
    ...(deadline !== null && { timeout }),
    ...(delay > 0 && { startAt: at + delay }),
    ...(parent && { parent: parent.id }),
    ...(request.executed && { executed: true }),
    ...(replaces && origin.isForSignal && { follows: true }),
    ...(trace && { trace })
  }
  return {
    ...writeDefaults,
    run: {
      ...runDefaults,
      key,
      id,
      workflow,
      job: job !== undefined,
      taskList,
      startedAt: at,
      deadline,
      priority,
      fairness,
      retention: request.retention,
      parent: parent?.link ?? null,
      ...(inOrder && { inLine: toLinePlace(lineOf(inOrder), inOrder.onFailure === "hold", request, at) })
    },
    event: JSON.stringify(event),
    wakeAt: at,
    needsSlot: signal === undefined && needsSlot(request),
    replaces: replaces && { key: replaces.key, status: replaces.status, endedAt: replaces.endedAt },
    parentToken: parent?.token ?? null,
    message: signal ? toInboxMessage(signal, at) : null,
    ...(request.labels && { entries: ofLabels(request.labels) }),
    ...(request.receipt && { receipt: request.receipt })
  }
}

/** Marks a write as a repeat. A write with a receipt needs no mark, because its receipt identifies it. */
const asRepeat = (write: CreateRun): CreateRun => (write.receipt ? write : { ...write, isRepeat: true })

/**
 * Stores a run that a local worker has offered to take. A generated id cannot clash, so the worker starts such a
 * workflow before the commit, and the first step shares that commit. If the commit fails, the run is created unclaimed.
 * A job waits for the commit, because its attempt would start at once.
 */
const submitOffered = (
  submit: Submit,
  created: CreateRun,
  offer: Offer,
  isRepeat: boolean
): Effect.Effect<boolean, StoreError> => {
  const { id, job, key } = created.run
  if (id === key && !job) return isRepeat ? submit(asRepeat(created)) : submit(offer.write, offer.take)
  const stored = submit(isRepeat ? asRepeat(offer.write) : offer.write)
  const takeOnceStored = Effect.tap(stored, (isStored) => Effect.sync(() => isStored && offer.take()))
  // A first try is stored even if its caller is interrupted, and the worker must then be told of its claim.
  return isRepeat ? takeOnceStored : Effect.uninterruptible(takeOnceStored)
}

/** Stores a new run, and says whether that was accepted. A worker in this process may take the run at once. */
export const create = Effect.fnUntraced(function* (
  created: CreateRun
): Effect.fn.Return<boolean, WorkflowError, Services> {
  let offer: Offer | undefined
  for (const worker of (yield* LocalWorkers).values()) offer ??= worker.offer(created)
  const { submit } = yield* Journal
  let tries = 0
  const tryOnce = Effect.suspend(() => {
    const isRepeat = tries++ > 0
    return offer ? submitOffered(submit, created, offer, isRepeat) : submit(isRepeat ? asRepeat(created) : created)
  })
  const stored = forRun(created.run.id, (yield* Recovery).retryBriefly(tryOnce))
  const isStored = yield* offer ? Effect.ensuring(stored, Effect.sync(offer.withdraw)) : stored
  if (!isStored && tries > 1 && !created.receipt) yield* checkRepeat(created.run)
  return isStored
})

/** Whether a run was started by this step of this parent. */
export const isChildOf = ({ parent }: RunRow, link: Pick<Parent, "key" | "task"> | undefined): boolean =>
  parent !== null && parent.key === link?.key && parent.task === link.task

/** The error for a purged child whose record a resumed parent needs. */
const purged = (id: string): WorkflowError =>
  new WorkflowError({ id, reason: { _tag: "NotResumable", message: "it has been purged." } })

/**
 * Makes a start that replaces a failed job reuse the job's idempotency key. It fails if the job cannot be read, because
 * a new key could pay twice.
 */
const asRestartOf = (run: RunRow, request: StartRequest): Effect.Effect<StartRequest, WorkflowError, Services> =>
  Effect.map(eventsOf(run), (events) => {
    const callKeyAt = (position: number): string => newCallKey(run.key, position)
    return repeating(request, repeatedCall(request, { events, isTerminated: run.status === "terminated", callKeyAt }))
  })

/**
 * Returns the new run, or the existing run that has the id. For a child, `NotFound` means that this worker has lost the
 * parent.
 */
export const createOrFind = Effect.fnUntraced(function* (
  request: StartRequest,
  origin: Origin,
  replaces: RunRow | null = null
): Effect.fn.Return<RunRow, WorkflowError, Services> {
  const { id = origin.key, ifExists } = request
  const creates = replaces !== null || !origin.wasStarted
  if (creates) {
    yield* checkTakesPlace(replaces, request)
    const asked = replaces && mayKeepKey(request) ? yield* asRestartOf(replaces, request) : request
    const write = toCreateRun(asked, origin, replaces, yield* storeNow)
    if ((yield* create(write)) || (yield* wasTaken(id, request.receipt))) return write.run
  }
  const run = yield* brieflyFor(id, (store) => store.runById(id))
  if (origin.parent && creates && (run === undefined || run.key === replaces?.key))
    return yield* new WorkflowError({ id, reason: { _tag: "NotFound" } })
  if (run === undefined) return yield* creates ? createOrFind(request, origin) : purged(id)
  if (isChildOf(run, origin.parent?.link)) return run
  const clash = clashOf(summary(run), request)
  if (clash) return yield* clash
  const restarts = restartsAfter(ifExists, run.status)
  if (restarts && run.endedAt !== null) return yield* createOrFind(request, origin, run)
  const started = yield* startOf(run)
  if (started === undefined) return yield* createOrFind(request, origin)
  yield* payloadClash(id, started.payload, request) ?? settle(id, request.receipt)
  return run
})

/** This many runs go to the journal at a time, so that the writes of live runs go in between. */
const startsAtOnce = 1000

/** Stores one chunk of `createOrFindAll`. */
const createPart = Effect.fnUntraced(function* (
  starts: ReadonlyArray<StartRequest>
): Effect.fn.Return<Array<RunRow>, WorkflowError, Services> {
  const [time, recovery, { submitAll }] = [yield* StoreTime, yield* Recovery, yield* Journal]
  const at = time.now()
  const writes = inSequence(starts.map((request) => toCreateRun(request, { key: time.nextKey() }, null, at)))
  let tries = 0
  const tried = Effect.suspend(() => submitAll(tries++ > 0 ? writes.map(asRepeat) : writes))
  const tryOnce = Effect.flatMap(tried, (results) => Effect.all(results))
  const accepted = yield* forRun(writes[0]!.run.id, recovery.retryBriefly(tryOnce))
  const runs = writes.map(({ run }) => run)
  const find = (index: number): Effect.Effect<unknown, WorkflowError, Services> => {
    const found = Effect.map(createOrFind(starts[index]!, { key: time.nextKey() }), (run) => (runs[index] = run))
    return tries > 1 ? Effect.andThen(checkRepeat(runs[index]!), found) : found
  }
  const refused = accepted.flatMap((isNew, index) => (isNew ? [] : index))
  yield* forEachInOrder(refused, (index) => runs[index]!.inLine?.line, find, 200)
  return runs
})

/** `createOrFind` for many runs, which share their commits. */
export const createOrFindAll = (
  starts: ReadonlyArray<StartRequest>
): Effect.Effect<Array<RunRow>, WorkflowError, Services> =>
  Effect.map(Effect.forEach(Arr.chunksOf(starts, startsAtOnce), createPart), Arr.flatten)
