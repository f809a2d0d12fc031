// Decides which work goes next, once for all stores. A store reads the first rows of each queue, and takes the rows
// that `choose` picks. docs/internals/queue.md explains the order.
import { priorities } from "../../model/precedence.ts"
import type { Queue, Rank } from "./queues.ts"
import type { Backlog, ClaimRequest, TaskLimit } from "./Store.ts"

/** What waits in a queue: a task, a new run, a run that is to be woken, or a limited queue. */
export type Waiter = "task" | "newRun" | "dueRun" | "limitedQueue"

/** A due row that is among the first rows of its queue and fairness key. */
export interface Candidate extends Rank, Pick<Queue, "kind" | "handler"> {
  readonly waiter: Waiter
  /** The id of the row's queue, or of its limited queue. */
  readonly queue: string
  readonly limit: TaskLimit | null
  readonly dueAt: number
  /** The run's key, or for a limited queue the limit's name. `name` and `id` break a tie between equal due times. */
  readonly name: string
  readonly id: number
  /** The stored size of a task, and 0 for any other row. */
  readonly bytes: number
  /**
   * The store stopped reading at this row. An unread row might come next, so neither this row nor any row after it in
   * the order may be chosen. The worker then claims again.
   */
  isLastRead: boolean
}

/** For each priority, the fairness key that had the latest turn. */
export type Turns = ReadonlyArray<number>

/** The current state of one limit. */
export interface LimitState {
  readonly running: number
  /** How many of the running tasks are suspects on trial. */
  readonly onTrial: number
  /** No task starts before this time. */
  readonly nextAt: number
  readonly turns: Turns
}

const byAge = (a: Candidate, b: Candidate): number =>
  a.dueAt - b.dueAt || (a.name === b.name ? a.id - b.id : a.name < b.name ? -1 : 1)

/**
 * Sorts the rows of one queue and fairness key by age. If there are more than `most`, the next row is the last read.
 */
export const toLane = (rows: Array<Candidate>, most: number): Array<Candidate> => {
  const lane = rows.sort(byAge).slice(0, most + 1)
  if (lane.length > most) lane[most]!.isLastRead = true
  return lane
}

const isNewWorkflow = ({ kind, waiter }: Candidate): boolean => waiter === "newRun" && kind === "workflow"

/**
 * Orders the work of one fairness key, oldest first. Tasks overtake the first new workflow and all runs behind it, so
 * that runs which have begun get finished.
 */
const inLane = (candidates: Array<Candidate>): Array<Candidate> => {
  const first = candidates.sort(byAge).findIndex(isNewWorkflow)
  if (first === -1) return candidates
  const { others = [], tasks = [] } = Object.groupBy(candidates.splice(first), ({ waiter }) =>
    waiter === "task" ? "tasks" : "others"
  )
  return candidates.concat(tasks, others)
}

/** Takes one row from each fairness key, round after round. Each round begins with the key that follows `last`. */
const inTurn = (candidates: Array<Candidate>, last: number): Array<Candidate> => {
  const keys = [...Map.groupBy(candidates, ({ fairness }) => fairness)]
  const lanes = keys.sort(([a], [b]) => Number(a <= last) - Number(b <= last) || a - b).map(([, own]) => inLane(own))
  if (lanes.length === 1) return lanes[0]!
  const rounds: Array<Array<Candidate>> = []
  for (const lane of lanes) lane.forEach((candidate, round) => (rounds[round] ??= []).push(candidate))
  return rounds.flat()
}

/** The order of all work: by priority, then by the turns of fairness keys, then by age. */
export const inOrder = (candidates: ReadonlyArray<Candidate>, turns: Turns): Array<Candidate> =>
  [...Map.groupBy(candidates, ({ priority }) => priority)]
    .sort(([a], [b]) => a - b)
    .flatMap(([priority, own]) => inTurn(own, turns[priority]!))

/** The turns after these rows have been taken in this order. */
export const turnsAfter = (turns: Turns, taken: ReadonlyArray<Candidate>): Turns => {
  const next = [...turns]
  for (const { fairness, priority } of taken) next[priority] = fairness
  return next
}

/** Timers are coarse, so a high rate starts this many milliseconds' worth at once. */
export const burst = 10

/** How many more tasks with this limit may run beside its running tasks. */
export const vacancies = (
  { concurrency, suspects }: TaskLimit,
  { onTrial, running }: Pick<LimitState, "onTrial" | "running">
): number => Math.min((concurrency ?? Infinity) - running, (suspects ?? Infinity) - onTrial)

/** How many tasks the limit's vacancies and its rate allow to start now. */
const startableNow = (limit: TaskLimit, state: LimitState, now: number): number =>
  now < state.nextAt ? 0 : Math.min(vacancies(limit, state), Math.max(1, Math.floor(burst / limit.spacing)))

/**
 * The first tasks of one limit that may start now. No task overtakes a task that must wait, which could otherwise
 * starve.
 */
const admit = (tasks: ReadonlyArray<Candidate>, state: LimitState, now: number): Array<Candidate> => {
  const ordered = inOrder(tasks, state.turns)
  const refused = ordered.findIndex(({ limit }, ahead) => startableNow(limit!, state, now) <= ahead)
  return refused === -1 ? ordered : ordered.slice(0, refused)
}

/** A limit's state once these of its tasks have started. */
const afterStarts = (state: LimitState, started: ReadonlyArray<Candidate>, now: number): LimitState => {
  const pause = started.reduce((sum, { limit }) => sum + limit!.spacing, 0)
  return {
    running: state.running + started.length,
    onTrial: state.onTrial + started.filter(({ limit }) => limit!.suspects !== null).length,
    nextAt: pause === 0 ? state.nextAt : Math.max(state.nextAt, now) + pause,
    turns: turnsAfter(state.turns, started)
  }
}

/**
 * Splits ordered rows into those to take and those to leave. It stops after `most` rows, after the row that reaches
 * `bytes`, or where the store stopped reading. `most` may be smaller for a less urgent priority.
 */
const split = (
  ordered: Array<Candidate>,
  most: (priority: number) => number,
  bytes = Infinity
): readonly [Array<Candidate>, Array<Candidate>] => {
  let count = 0
  for (const row of ordered) {
    if (count >= most(row.priority) || row.isLastRead || (bytes <= 0 && row.bytes > 0)) break
    bytes -= row.bytes
    count++
  }
  return [ordered.slice(0, count), ordered.slice(count)]
}

const toBacklog = (left: ReadonlyArray<Candidate>): Backlog | null => {
  if (left.length === 0) return null
  const { fairness, priority } = left[0]!
  const isOneKey = left.every((other) => other.priority !== priority || other.fairness === fairness)
  return { priority, fairness: isOneKey ? fairness : null, hasWorkflows: left.some(isNewWorkflow) }
}

/** A process's turns on one task list: one set for work that needs a slot, and one for runs that need none. */
export type Rotation = Readonly<Record<"slots" | "runs", Turns>>

/** The rows that a claim should take. */
export interface Choice {
  /** The tasks and new runs that get a slot each, in order. */
  readonly forSlots: ReadonlyArray<Candidate>
  /** The runs that are taken without a slot, in order. */
  readonly withoutSlots: ReadonlyArray<Candidate>
  readonly backlog: Backlog | null
  /** When the unused part of the request could be filled, judging by the candidates alone. */
  readonly nextDueAt: number
  /** The states of the limits once the chosen tasks have started. */
  readonly limits: ReadonlyMap<string, LimitState>
}

/** Chooses the rows to take. A limited queue may be a candidate only if its tasks have not been read. */
export const choose = (
  request: ClaimRequest,
  candidates: ReadonlyArray<Candidate>,
  rotation: Rotation,
  limits: ReadonlyMap<string, LimitState>
): Choice => {
  const { maxBytes, maxRuns, now, slotless, slots, starved } = request
  const groups = Object.groupBy(candidates, (candidate) => {
    const { handler, limit, waiter } = candidate
    if (waiter === "dueRun" || (isNewWorkflow(candidate) && slotless.includes(handler))) return "runs"
    return waiter === "limitedQueue" ? "unread" : limit === null ? "unlimited" : "limited"
  })
  const { limited = [], runs = [], unlimited = [], unread = [] } = groups
  const byLimit = Map.groupBy(limited, ({ limit }) => limit!.name)
  const admitted = [...byLimit].flatMap(([name, tasks]) => admit(tasks, limits.get(name)!, now))
  // A run that is taken without a slot may be about to ask for a slot, so less urgent work leaves a slot free for it.
  const urgentRuns = priorities.map((priority) => runs.filter((run) => run.priority < priority).length)
  const slotsFor = (priority: number): number => slots - (urgentRuns[priorities.indexOf(priority)] ?? 0)
  const [forSlots, left] = split(inOrder([...unlimited, ...admitted], rotation.slots), slotsFor, maxBytes)

  // One new run of each starved workflow is taken even without a slot, because it may not need any.
  const unserved = new Set(left.length === 0 ? [] : starved)
  for (const candidate of forSlots) if (isNewWorkflow(candidate)) unserved.delete(candidate.handler)
  const probes = left.filter((candidate) => isNewWorkflow(candidate) && unserved.delete(candidate.handler))
  const [withoutSlots, runsLeft] = split(inOrder([...runs, ...probes], rotation.runs), () => maxRuns)

  const started = Map.groupBy(forSlots, ({ limit }) => limit?.name)
  const after = new Map([...limits].map(([name, state]) => [name, afterStarts(state, started.get(name) ?? [], now)]))
  const rates = [...byLimit].map(([name, tasks]) => {
    const { nextAt } = after.get(name)!
    return nextAt > now && tasks.length > (started.get(name)?.length ?? 0) ? nextAt : Infinity
  })
  const hasMoreForSlots = forSlots.length < slots && (left.length > 0 || (unread.length > 0 && forSlots.length > 0))
  return {
    forSlots,
    withoutSlots,
    backlog: toBacklog(unread.length === 0 ? left : inOrder([...left, ...unread], rotation.slots)),
    nextDueAt: hasMoreForSlots || (runsLeft.length > 0 && maxRuns > 0) ? now : Math.min(...rates),
    limits: after
  }
}
