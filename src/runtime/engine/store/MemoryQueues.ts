import type { Mutable } from "effect/Types"
import { TimeQueue } from "../../../internal/TimeQueue.ts"
import type { RunState } from "./Tables.ts"
import { type LimitState, vacancies } from "./choose.ts"
import { turnsFrom } from "./claiming.ts"
import { MemoryQueue } from "./MemoryQueue.ts"
import { type LimitedQueue, limitedQueueOf, type Queue, queueOfRun, queueOfTask } from "./queues.ts"
import type { TaskRow } from "./Store.ts"

type Task = Mutable<TaskRow>

/** A limited queue that has tasks. It waits in its parent queue under the fairness key that had the latest turn. */
export interface Limited extends LimitedQueue {
  readonly tasks: MemoryQueue<Task>
  fairness: number
}

/** A queue with all that waits in it. */
export interface Contents extends Queue {
  readonly task: MemoryQueue<Task>
  readonly newRun: MemoryQueue<RunState>
  readonly dueRun: MemoryQueue<RunState>
  readonly limitedQueue: MemoryQueue<Limited>
}

/** A limit that has tasks. */
interface Limit {
  readonly running: Set<Task>
  readonly onTrial: Set<Task>
  readonly queues: Map<string, Limited>
}

const orAdd = <A>(map: Map<string, A>, key: string, make: () => A): A => map.get(key) ?? map.set(key, make()).get(key)!

/** The queues and the limits of the memory store. */
export class MemoryQueues {
  readonly #byTaskList = new Map<string, Map<string, Contents>>()
  readonly #limits = new Map<string, Limit>()
  /** The names of the rate limits, ordered by the time at which each allows its next start. */
  readonly #rates = new TimeQueue<string>()

  /** The task lists that have waiting work, whether or not it is due yet. */
  get taskLists(): Array<string> {
    return [...this.#byTaskList.keys()].filter(
      (taskList) => this.tasks(taskList, Infinity).length + this.runs(taskList, Infinity).length > 0
    )
  }

  on(taskList: string): Array<Contents> {
    return [...(this.#byTaskList.get(taskList)?.values() ?? [])]
  }

  /** The queued tasks of a task list that are due, whatever their limits. */
  tasks(taskList: string, now: number): Array<Task> {
    const limited = [...this.#limits.keys()].flatMap((name) => this.under(name))
    return [
      ...this.on(taskList).map(({ task }) => task),
      ...limited.flatMap(({ parent, tasks }) => (parent.taskList === taskList ? tasks : []))
    ].flatMap(({ all }) => all.due(now, Infinity))
  }

  /** The runs of a task list that are due. */
  runs(taskList: string, now: number): Array<RunState> {
    return this.on(taskList).flatMap(({ dueRun, newRun }) =>
      [newRun, dueRun].flatMap(({ all }) => all.due(now, Infinity))
    )
  }

  /** The limited queues of a limit. */
  under(name: string): Array<Limited> {
    return [...(this.#limits.get(name)?.queues.values() ?? [])]
  }

  stateOf(name: string): LimitState {
    const turns = turnsFrom(0)
    for (const { fairness, parent } of this.under(name)) turns[parent.priority] = fairness
    const { onTrial, running } = this.#limits.get(name) ?? {}
    return { running: running?.size ?? 0, onTrial: onTrial?.size ?? 0, nextAt: this.#rates.timeOf(name) ?? 0, turns }
  }

  /** Stores a limit's state after a claim, and forgets every rate limit whose wait has passed. */
  saveLimit(name: string, { nextAt, turns }: LimitState, now: number): void {
    for (const passed of this.#rates.due(now, Infinity)) this.#rates.set(passed, null)
    if (nextAt > now) this.#rates.set(name, nextAt)
    for (const queue of this.under(name)) {
      this.#contents(queue.parent).limitedQueue.set(queue, queue.fairness, null)
      queue.fairness = turns[queue.parent.priority]!
    }
    this.#schedule(name)
  }

  /** Updates the queues for a run that is new or has changed. */
  indexRun(run: RunState): void {
    const { dueRun, newRun } = this.#contents(queueOfRun(run.row))
    newRun.set(run, run.row.fairness, run.isNew ? run.wakeAt : null)
    dueRun.set(run, run.row.fairness, run.isNew ? null : run.wakeAt)
  }

  /** Updates the queues for a task that is new, has changed or has been removed. */
  indexTask(task: Task, exists: boolean): void {
    const { fairness } = task
    const dueAt = exists && task.claim === null && !task.cancelled ? task.dueAt : null
    const limited = limitedQueueOf(task)
    if (limited === undefined) return this.#contents(queueOfTask(task)).task.set(task, fairness, dueAt)
    const { onTrial, queues, running } = orAdd(this.#limits, limited.limit.name, () => ({
      running: new Set(),
      onTrial: new Set(),
      queues: new Map()
    }))
    orAdd(queues, limited.id, () => ({ ...limited, tasks: new MemoryQueue(), fairness })).tasks.set(
      task,
      fairness,
      dueAt
    )
    if (exists && task.claim !== null) running.add(task)
    else running.delete(task)
    if (running.has(task) && limited.limit.suspects !== null) onTrial.add(task)
    else onTrial.delete(task)
    this.#schedule(limited.limit.name)
  }

  /** Makes each queue of a limit due when its first task may start, and never while the limit is full. */
  #schedule(name: string): void {
    const limit = this.#limits.get(name)
    if (limit === undefined) return
    for (const queue of limit.queues.values()) {
      const { first } = queue.tasks.all
      const isOpen =
        first !== undefined && vacancies(queue.limit, { running: limit.running.size, onTrial: limit.onTrial.size }) > 0
      const dueAt = isOpen ? Math.max(first.at, this.#rates.timeOf(name) ?? 0) : null
      this.#contents(queue.parent).limitedQueue.set(queue, queue.fairness, dueAt)
      if (first === undefined) limit.queues.delete(queue.id)
    }
    if (limit.running.size + limit.queues.size === 0) this.#limits.delete(name)
  }

  #contents(queue: Queue): Contents {
    const queues = orAdd(this.#byTaskList, queue.taskList, () => new Map<string, Contents>())
    return orAdd(queues, queue.id, () => ({
      ...queue,
      task: new MemoryQueue(),
      newRun: new MemoryQueue(),
      dueRun: new MemoryQueue(),
      limitedQueue: new MemoryQueue()
    }))
  }
}
