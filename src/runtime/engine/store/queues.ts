// The queue that a run or a task waits in. docs/internals/queue.md explains who goes next.
import * as Hex from "effect/encoding/Hex"
import { digestOf, shortHash } from "../../../internal/ids.ts"
import { effectivePriority, type PrecedenceOptions } from "../../model/precedence.ts"
import type { RunRow, TaskLimit, TaskRow } from "./Store.ts"

/** The priority and the fairness key of a run or a task. The key is a number, and is 0 for work that has none. */
export interface Rank {
  readonly priority: number
  readonly fairness: number
}

/** The number of a fairness key, given its `shortHash`. It is stored. Keys take turns in the order of their numbers. */
export const fairnessOfHash = (hash: string): number => Number.parseInt(hash.slice(0, 12), 16) + 1

/** The rank for a call's or a start's `priority` and `fairness` options. */
export const rankOf = (options: PrecedenceOptions): Rank => ({
  priority: effectivePriority(options),
  fairness: options.fairness === undefined ? 0 : fairnessOfHash(shortHash(options.fairness))
})

/**
 * The work of one kind, task list, handler and priority. A queue's row is inserted once, and never locked or changed.
 */
export interface Queue {
  readonly id: string
  /** A worker takes the `pinned` tasks that name it even if it lacks their handler. */
  readonly kind: "workflow" | "job" | "task" | "pinned"
  readonly taskList: string
  /** The name of a workflow or an activity. */
  readonly handler: string
  readonly priority: number
}

/** The tasks of a queue that are under one limit. The limited queue waits in its `parent` on their behalf. */
export interface LimitedQueue {
  readonly id: string
  readonly parent: Queue
  readonly limit: TaskLimit
  readonly pin: string | null
}

/** The limit that counts suspects whose calls have no limit. No user's limit has a control character in its name. */
export const limitOfSuspects: TaskLimit = { name: "\n", concurrency: 1_000_000, spacing: 0, suspects: null }

/** Caches the ids of queues, because nearly all work goes into a few queues. */
const knownIds = new Map<string, string>()
const mostKnownIds = 10_000

/** A queue's id is a digest of what defines it, so a write can name its queue without a read. Ids are stored. */
const idOf = (definition: string): string => {
  let id = knownIds.get(definition)
  if (id !== undefined) return id
  if (knownIds.size >= mostKnownIds) knownIds.clear()
  knownIds.set(definition, (id = Hex.encode(digestOf(definition)).slice(0, 24)))
  return id
}

const makeQueue = (kind: Queue["kind"], taskList: string, handler: string, priority: number): Queue => ({
  id: idOf(`${kind}\n${taskList}\n${handler}\n${priority}`),
  kind,
  taskList,
  handler,
  priority
})

/** The queue of a run. */
export const queueOfRun = (run: Pick<RunRow, "job" | "taskList" | "workflow" | "priority">): Queue =>
  makeQueue(run.job ? "job" : "workflow", run.taskList, run.workflow, run.priority)

/** What decides the queue of a task. */
export type TaskPlacement = Pick<TaskRow, "taskList" | "activity" | "priority" | "pin" | "limit">

/** The queue of a task, or the parent of its limited queue. */
export const queueOfTask = ({ activity, pin, priority, taskList }: TaskPlacement): Queue =>
  makeQueue(pin === null ? "task" : "pinned", taskList, activity, priority)

/** The limited queue of a task that has a limit. */
export const limitedQueueOf = (task: TaskPlacement): LimitedQueue | undefined => {
  const { limit, pin } = task
  if (limit === null) return undefined
  const parent = queueOfTask(task)
  return {
    id: idOf(`${parent.id}\n${limit.name}\n${limit.concurrency}\n${limit.spacing}\n${limit.suspects}\n${pin}`),
    parent,
    limit,
    pin
  }
}

/** The id of the queue that directly holds a task: its limited queue, if it has a limit. */
export const queueIdOf = (task: TaskPlacement): string => (limitedQueueOf(task) ?? queueOfTask(task)).id
