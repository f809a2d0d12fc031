// Describes Temporal's task queues as task lists. Temporal knows their pollers and backlog, but no handlers or slots.
import * as Effect from "effect/Effect"
import { sumAll } from "effect/Number"
import {
  anyHandler,
  type TaskListDescription,
  type TaskListName,
  type WorkerDescription
} from "../../runtime/contract/views.ts"
import { defaultPriority } from "../../runtime/model/precedence.ts"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import type { Link } from "../connection/link.ts"
import { namesInUse } from "./list.ts"
import { millisOf } from "../history/nativeEvents.ts"
import { listsWithPauses, pausesInForce } from "../gates/pauses.ts"
import { jobQueueOf } from "../protocol/protocol.ts"

/** A poller that has not polled for this long is gone. A poll lasts a minute, but Temporal lists pollers for longer. */
const pollerTimeout = 70_000

/** Temporal's numbers for the types of queue. */
const [ofWorkflows, ofActivities] = [1, 2]

/** The queues that make up a task list, with the kind of handler that their work waits for. */
const queuesOf = (name: string) =>
  [
    { kind: "workflow", name, type: ofWorkflows },
    { kind: "activity", name, type: ofActivities },
    { kind: "activity", name: jobQueueOf(name), type: ofWorkflows }
  ] as const

type Described = Awaited<ReturnType<Link["client"]["workflowService"]["describeTaskQueue"]>>

const describeQueue = ({ call, client }: Link, name: string, type: number): Effect.Effect<Described, StoreError> =>
  call(() =>
    client.workflowService.describeTaskQueue({
      namespace: client.options.namespace,
      taskQueue: { name },
      taskQueueType: type,
      reportStats: true
    })
  )

const isLive = ({ lastAccessTime }: Described["pollers"][number]): boolean =>
  millisOf(lastAccessTime) > Date.now() - pollerTimeout

/** Whether a worker takes the workflow tasks of one of Temporal's queues. */
export const hasWorkflowPollers = (link: Link, queue: string): Effect.Effect<boolean, StoreError> =>
  Effect.map(describeQueue(link, queue, ofWorkflows), ({ pollers }) => pollers.some(isLive))

const backlogOf = (stats: Described["stats"]): { size: number; oldestAge: number } => ({
  size: Number(stats?.approximateBacklogCount ?? 0),
  oldestAge: millisOf(stats?.approximateBacklogAge)
})

/** A task queue's pollers and backlog. */
export const describeTaskList = Effect.fnUntraced(function* (
  link: Link,
  name: string
): Effect.fn.Return<TaskListDescription, StoreError> {
  const queues = yield* Effect.forEach(queuesOf(name), ({ kind, name, type }) =>
    Effect.map(describeQueue(link, name, type), ({ pollers, stats, statsByPriorityKey }) => ({
      kind,
      stats,
      priorities: Object.entries(statsByPriorityKey)
        .map(([priority, own]) => ({ priority: Number(priority), ...backlogOf(own) }))
        .filter(({ size }) => size > 0),
      pollers: pollers.filter(isLive)
    }))
  )
  const polls = queues.flatMap(({ kind, pollers }) =>
    pollers.map(({ identity, lastAccessTime }) => ({ kind, identity: identity!, at: millisOf(lastAccessTime) }))
  )
  const workers = Array.from(
    Map.groupBy(polls, ({ identity }) => identity),
    ([identity, own]): WorkerDescription => {
      const handlers = (kind: string): Array<string> => (own.some((poll) => poll.kind === kind) ? [anyHandler] : [])
      const lastSeenAt = Math.max(...own.map(({ at }) => at))
      return {
        identity,
        lastSeenAt,
        workflows: handlers("workflow"),
        activities: handlers("activity"),
        pollers: 0,
        slots: 0,
        slotsInUse: 0
      }
    }
  )
  const waiting = queues
    .map(({ kind, priorities, stats }) => ({
      kind,
      name: anyHandler,
      ...backlogOf(stats),
      limited: false,
      ...(priorities.some(({ priority }) => priority !== defaultPriority) && { priorities })
    }))
    .filter(({ size }) => size > 0)
  const attempts = queues[1]!.stats
  return {
    name,
    workers,
    waiting,
    pauses: yield* pausesInForce(link, name),
    backlog: sumAll(waiting.map(({ size }) => size)),
    oldestAge: waiting.length === 0 ? undefined : Math.max(...waiting.map(({ oldestAge }) => oldestAge)),
    arrivalsPerMinute: Math.round(60 * (attempts?.tasksAddRate ?? 0)),
    completionsPerMinute: Math.round(60 * (attempts?.tasksDispatchRate ?? 0))
  }
})

/** The task lists of the latest runs, and those with a pause. */
export const taskListNames = Effect.fnUntraced(function* (
  link: Link
): Effect.fn.Return<Array<TaskListName>, StoreError> {
  const names = new Set([...(yield* namesInUse(link, "taskList")), ...(yield* listsWithPauses(link))])
  return yield* Effect.forEach(
    [...names].sort(),
    (name) => Effect.map(describeTaskList(link, name), ({ workers }) => ({ name, served: workers.length > 0 })),
    { concurrency: 10 }
  )
})
