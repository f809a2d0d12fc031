import type { Mutable } from "effect/Types"
import { TimeQueue } from "../../../internal/TimeQueue.ts"
import { admit, type LimitState, nextAfter, room } from "./limits.ts"
import { MemoryPlaces } from "./MemoryPlaces.ts"
import { band, firstPlace } from "./places.ts"
import type { TaskRow } from "./Store.ts"

type Task = Mutable<TaskRow>

/** A limit that has tasks. */
interface Limit {
  readonly running: Set<Task>
  /** Its queued tasks, by task list. */
  readonly queues: Map<string, TimeQueue<Task>>
}

interface TaskList {
  /** Its queued tasks, by the name of their limit, which is empty for none. */
  readonly queues: Map<string, TimeQueue<Task>>
  /** The names of its limits that are not full, by the position of their first task or when their rate allows that. */
  readonly turns: TimeQueue<string>
}

const byDueAt = (a: Task, b: Task): number => a.dueAt - b.dueAt

const keepIf = <A>(isNeeded: boolean, map: Map<string, A>, key: string, value: A): void =>
  void (isNeeded ? map.set(key, value) : map.delete(key))

/** The queued tasks of the memory store. A claim looks only at the limits that let a task start. */
export class MemoryQueues {
  readonly #lists = new Map<string, TaskList>()
  readonly #limits = new Map<string, Limit>()
  /** The names of the limits with a rate, by when that allows the next start. */
  readonly #rates = new TimeQueue<string>()
  readonly #places = new MemoryPlaces<Task>(({ bucket, limit, taskList }) => ({
    bucket,
    limit: limit?.name ?? "",
    taskList
  }))
  readonly #placeOf = new WeakMap<Task, number>()

  /** The task lists that have a queued task. */
  get taskLists(): Iterable<string> {
    return this.#lists.keys()
  }

  /** Takes note of a task that is new, has changed or has been removed. */
  index(task: Task, exists: boolean): void {
    const name = task.limit?.name ?? ""
    const list = this.#lists.get(task.taskList) ?? { queues: new Map(), turns: new TimeQueue() }
    const queue: TimeQueue<Task> = list.queues.get(name) ?? new TimeQueue()
    const dueAt = exists && task.claim === null && !task.cancelled ? task.dueAt : null
    queue.set(task, this.#places.index(task, dueAt, this.#placeOf.get(task) ?? null))
    keepIf(queue.first !== undefined, list.queues, name, queue)
    keepIf(list.queues.size > 0, this.#lists, task.taskList, list)
    if (task.limit === null) return

    const limit = this.#limits.get(name) ?? { running: new Set(), queues: new Map() }
    if (exists && task.claim !== null) limit.running.add(task)
    else limit.running.delete(task)
    keepIf(queue.first !== undefined, limit.queues, task.taskList, queue)
    keepIf(limit.running.size + limit.queues.size > 0, this.#limits, name, limit)
    if (queue.first === undefined) list.turns.set(name, null)
    this.#setTurns(name)
  }

  /** Counts a task against its limit's rate. Call it before the task is indexed as claimed. */
  recordStart({ limit }: Task, now: number): void {
    if (limit?.spacing) this.#rates.set(limit.name, nextAfter(limit, this.#state(limit.name).nextAt, now))
  }

  /** The tasks that may start now, in order. Among them are the first `most`. */
  admitted(taskList: string, now: number, most: number, wanted: (task: Task) => boolean): Array<Task> {
    for (const name of this.#rates.due(now, Infinity)) {
      this.#rates.set(name, null)
      this.#setTurns(name)
    }
    const list = this.#lists.get(taskList)
    if (list === undefined || most === 0) return []
    const place = (task: Task, at: number): void => {
      this.#placeOf.set(task, at)
      this.index(task, true)
    }
    this.#places.assign({ now, taskList }, wanted, place, (priority) => {
      const first = list.turns.next(firstPlace(priority))
      return first < firstPlace(priority) + band ? first : undefined
    })
    const positionOf = (task: Task): number => this.#placeOf.get(task) ?? task.dueAt
    const admittedBy = (name: string): Array<Task> => this.#admittedBy(list, name, now, most, wanted)
    const names = list.turns.due(now, most, (name) => admittedBy(name).length > 0)
    const unlimited = list.queues.get("")?.due(now, most, wanted) ?? []
    return [...unlimited, ...names.flatMap(admittedBy)].sort((a, b) => positionOf(a) - positionOf(b))
  }

  /** All the tasks that are due, whatever their limits, oldest first. */
  due(taskList: string, now: number): Array<Task> {
    const queues = [...(this.#lists.get(taskList)?.queues.values() ?? [])]
    return queues.flatMap((queue) => queue.due(now, Infinity)).sort(byDueAt)
  }

  /** When to claim again. A worker that has no slot left passes no `wanted`, and claims again when it has one. */
  next(taskList: string, now: number, wanted?: (task: Task) => boolean): number {
    const list = this.#lists.get(taskList)
    if (list === undefined) return Infinity
    let next = Math.min(list.turns.next(now), list.queues.get("")?.next(now) ?? Infinity)
    for (const { at, item: name } of list.turns) {
      if (at > now || wanted === undefined) break
      if (this.#admittedBy(list, name, now, 1, wanted).length > 0) return now
      // Its due tasks are for other workers, but a later one may be for this one.
      next = Math.min(next, list.queues.get(name)!.next(now))
    }
    return next
  }

  /** Whether a task without a limit is due. */
  hasUnlimited(taskList: string, now: number, wanted: (task: Task) => boolean): boolean {
    return Boolean(this.#lists.get(taskList)?.queues.get("")?.due(now, 1, wanted).length)
  }

  #setTurns(name: string): void {
    const state = this.#state(name)
    for (const [taskList, { first }] of this.#limits.get(name)?.queues ?? []) {
      const at = Math.max(first!.at, this.#rates.timeOf(name) ?? -Infinity)
      const hasRoom = room(first!.item.limit!, state, Infinity) > 0
      this.#lists.get(taskList)!.turns.set(name, hasRoom ? at : null)
    }
  }

  #admittedBy(list: TaskList, name: string, now: number, most: number, wanted: (task: Task) => boolean): Array<Task> {
    const [queue, state] = [list.queues.get(name)!, this.#state(name)]
    const [first] = queue.due(now, 1, wanted)
    const waiting = first ? queue.due(now, Math.min(most, room(first.limit!, state, now)), wanted) : []
    const limits = waiting.map(({ limit }) => limit!)
    return waiting.slice(0, admit(limits, state, now))
  }

  #state(name: string): LimitState {
    return { running: this.#limits.get(name)?.running.size ?? 0, nextAt: this.#rates.timeOf(name) ?? 0 }
  }
}
