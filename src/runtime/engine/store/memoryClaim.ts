// A claim on the memory store. It reads the first rows of each queue, calls `choose`, and takes the chosen rows.
import * as Arr from "effect/Array"
import { memoize } from "effect/Function"
import type { Mutable } from "effect/Types"
import { byteSize } from "../../../internal/text.ts"
import type { RunState } from "./Tables.ts"
import { type Candidate, choose, toLane, type Turns, type Waiter } from "./choose.ts"
import { mostOf, openLimits, type Rotations, turnsFor } from "./claiming.ts"
import type { MemoryQueue } from "./MemoryQueue.ts"
import type { Limited } from "./MemoryQueues.ts"
import type { MemoryTables } from "./MemoryTables.ts"
import type { Queue } from "./queues.ts"
import {
  type Claimed,
  claimedEvents,
  claimedMessages,
  claimedStartBytes,
  type ClaimedRun,
  type ClaimRequest,
  suspectAt,
  type TaskRow,
  type Unread
} from "./Store.ts"

type Task = Mutable<TaskRow>

/** Whether a deadline is still to come. */
export const isOpenAt = (now: number, deadline: number | null): boolean => deadline === null || deadline > now

/** The state and the first unread messages of an owned run. */
export const unreadOf = (
  tables: MemoryTables,
  { claim, events, firstAttempt, posted, read, row }: RunState
): Unread => {
  const inbox = posted - read > claimedMessages.count ? [] : tables.records.get(row.key)!.inbox.values()
  const small = Arr.takeWhile(inbox, ({ bytes }) => bytes <= claimedMessages.bytes)
  return { token: claim!.token, events, read, posted, messages: small, firstAttempt }
}

const shortHistoryOf = (tables: MemoryTables, { events, row }: RunState, bytes: number): Array<string> | undefined => {
  if (events > claimedEvents.count) return undefined
  const history = [...tables.records.get(row.key)!.history.values()]
  return history.every((event) => event.length <= bytes) ? history : undefined
}

/** A task's size. It is cached, because a waiting task does not change and many claims may read it. */
const bytesOf = memoize(({ progress, spec }: TaskRow): number => byteSize(spec + (progress ?? ""), 0))

const isServed = ({ activities, jobs, taskList, workflows }: ClaimRequest, queue: Queue): boolean =>
  queue.taskList === taskList &&
  (queue.kind === "pinned" || { workflow: workflows, job: jobs, task: activities }[queue.kind].includes(queue.handler))

const isPaused = ({ paused }: ClaimRequest, { handler, kind }: Queue): boolean =>
  kind !== "workflow" && paused.includes(handler)

/** Reads the candidates of one claim, and remembers the row that each stands for. */
class Survey {
  readonly tasks = new Map<Candidate, Task>()
  readonly runs = new Map<Candidate, RunState>()
  /** The earliest due time among the rows that are not due yet. */
  nextDueAt = Infinity
  readonly #tables: MemoryTables
  readonly #request: ClaimRequest

  constructor(tables: MemoryTables, request: ClaimRequest) {
    this.#tables = tables
    this.#request = request
  }

  ofTasks(queue: Queue, rows: MemoryQueue<Task>, turns: Turns, limited?: Limited): Array<Candidate> {
    const { claim, now } = this.#request
    const isWanted = ({ deadline, pin }: Task): boolean =>
      (pin ?? claim.worker) === claim.worker && isOpenAt(now, deadline)
    return this.#read("task", queue, rows, turns, isWanted, (task, shared) => {
      const candidate = {
        ...shared,
        queue: limited?.id ?? queue.id,
        limit: task.limit,
        name: task.run,
        id: task.id,
        bytes: bytesOf(task)
      }
      this.tasks.set(candidate, task)
      return candidate
    })
  }

  ofRuns(waiter: Waiter, queue: Queue, rows: MemoryQueue<RunState>, turns: Turns): Array<Candidate> {
    const { claim: own, now } = this.#request
    const isWanted = ({ claim, row }: RunState): boolean =>
      isOpenAt(now, row.deadline) &&
      (claim === null || claim.worker === own.worker || !this.#tables.worker(claim.worker)?.alive)
    return this.#read(waiter, queue, rows, turns, isWanted, (run, shared) => {
      const candidate = { ...shared, name: run.row.key }
      this.runs.set(candidate, run)
      return candidate
    })
  }

  ofLimitedQueues(queue: Queue, rows: MemoryQueue<Limited>, turns: Turns): Array<Candidate> {
    const { worker } = this.#request.claim
    const isWanted = ({ pin }: Limited): boolean => (pin ?? worker) === worker
    return this.#read("limitedQueue", queue, rows, turns, isWanted, ({ limit }, shared) => ({
      ...shared,
      name: limit.name
    }))
  }

  #read<Row>(
    waiter: Waiter,
    of: Queue,
    waiting: MemoryQueue<Row>,
    turns: Turns,
    isWanted: (row: Row) => boolean,
    toCandidate: (row: Row, shared: Candidate) => Candidate
  ): Array<Candidate> {
    if (waiting.all.size === 0 || (waiter !== "dueRun" && isPaused(this.#request, of))) return []
    const { handler, id: queue, kind, priority } = of
    const { now } = this.#request
    this.nextDueAt = Math.min(this.nextDueAt, waiting.all.next(now))
    const lanes = waiting.lanes(turns[priority]!, now, mostOf(this.#request, waiter), isWanted)
    return lanes.flatMap(({ fairness, most, rows }) => {
      const shared = { waiter, queue, kind, handler, priority, fairness, limit: null, name: "", id: 0, bytes: 0 }
      const candidates = rows.map((row) =>
        toCandidate(row, { ...shared, dueAt: waiting.all.timeOf(row)!, isLastRead: false })
      )
      return toLane(candidates, most)
    })
  }
}

const takeRun = (tables: MemoryTables, request: ClaimRequest, run: RunState, hasSlot: boolean): ClaimedRun => {
  const { claim, now } = request
  const isMine = run.claim?.worker === claim.worker
  const isTakenOver = run.claim !== null && !isMine
  if (isTakenOver && run.row.takeovers < suspectAt) run.row = { ...run.row, takeovers: run.row.takeovers + 1 }
  if (run.isNew && run.row.job) run.firstAttempt = { worker: claim.worker, startedAt: now }
  if (!isMine) run.claim = claim
  const history = isMine ? undefined : shortHistoryOf(tables, run, run.isNew ? claimedStartBytes : claimedEvents.bytes)
  tables.saveRun(Object.assign(run, { wakeAt: request.runsDueAgainAt, isNew: false }))
  return { run: run.row, ...unreadOf(tables, run), history, hasSlot }
}

const takeTask = (tables: MemoryTables, { claim, now }: ClaimRequest, task: Task): TaskRow => {
  const deadline = task.deadlineAfterClaim === null ? null : now + task.deadlineAfterClaim
  tables.saveTask(Object.assign(task, { claim, startedAt: now, deadline }))
  return { ...task }
}

/** Claims the work that goes next. */
export const claim = (tables: MemoryTables, rotations: Rotations, request: ClaimRequest): Claimed => {
  const { now, repeated, taskList } = request
  const held = repeated ? [...tables.heldTasks].filter((task) => task.claim!.token === request.claim.token) : []
  if (held.length > 0) return { runs: [], tasks: held.map((task) => ({ ...task })), nextDueAt: now, backlog: null }

  const [{ queues }, rotation, survey] = [tables, rotations.of(request), new Survey(tables, request)]
  const served = queues.on(taskList).filter((queue) => isServed(request, queue))
  const found = served.flatMap((queue) => [
    ...survey.ofTasks(queue, queue.task, turnsFor(rotation, "task")),
    ...survey.ofRuns("newRun", queue, queue.newRun, turnsFor(rotation, "newRun")),
    ...survey.ofRuns("dueRun", queue, queue.dueRun, turnsFor(rotation, "dueRun")),
    ...survey.ofLimitedQueues(queue, queue.limitedQueue, turnsFor(rotation, "limitedQueue"))
  ])
  const [names, others] = openLimits(request, found, rotation)
  const limits = new Map(names.map((name) => [name, queues.stateOf(name)]))
  const limited = names
    .flatMap((name) => queues.under(name))
    .filter(({ parent }) => isServed(request, parent))
    .flatMap((queue) => survey.ofTasks(queue.parent, queue.tasks, limits.get(queue.limit.name)!.turns, queue))

  const choice = choose(request, [...others, ...limited], rotation, limits)
  rotations.advance(request, choice)
  const chosen = choice.forSlots.flatMap((candidate) => survey.tasks.get(candidate) ?? [])
  const tasks = chosen.map((task) => takeTask(tables, request, task))
  const takeRuns = (candidates: ReadonlyArray<Candidate>, hasSlot: boolean): Array<ClaimedRun> =>
    candidates.flatMap((one) => (survey.runs.has(one) ? takeRun(tables, request, survey.runs.get(one)!, hasSlot) : []))
  const runs = [...takeRuns(choice.forSlots, true), ...takeRuns(choice.withoutSlots, false)]
  for (const [name, state] of choice.limits) queues.saveLimit(name, state, now)
  const nextDueAt = Math.min(choice.nextDueAt, survey.nextDueAt)
  return { runs, tasks, nextDueAt: nextDueAt === Infinity ? null : nextDueAt, backlog: choice.backlog }
}
