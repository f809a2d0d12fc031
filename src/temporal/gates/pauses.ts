// Stores and reads the pauses of task lists.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { uniqueId } from "../../internal/ids.ts"
import { covers, type Pause, type PauseTarget } from "../../runtime/contract/pauses.ts"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import { isMissing } from "../connection/failures.ts"
import { onGateQueue } from "./gateClient.ts"
import { type Extension, gateOfPause, type Held, type Overdue, pausesWorkflow } from "../protocol/gateProtocol.ts"
import type { Link } from "../connection/link.ts"
import { decoded } from "../history/nativeEvents.ts"
import {
  applyOrder,
  isInForce,
  orderSignal,
  type PauseOrder,
  pausesOf,
  type StoredPause
} from "../protocol/pauseLog.ts"

/**
 * A worker starts attempts for only this many milliseconds after it has asked for the pauses. So `pause` waits as long.
 */
export const pausesHoldFor = 2000

interface Log {
  readonly pauses: ReadonlyArray<StoredPause>
  /**
   * Whether an operator has terminated the workflow. The pauses then stay in force, and the next workflow takes them
   * over.
   */
  readonly isTerminated: boolean
  /** Whether each order has changed anything, by its id. */
  readonly orders: ReadonlyMap<string, boolean>
}

const readLog = Effect.fnUntraced(function* (
  link: Link,
  taskList: string,
  runId?: string
): Effect.fn.Return<Log, StoreError> {
  const { events } = yield* Effect.catchIf(
    link.call(() => link.client.workflow.getHandle(pausesOf(taskList), runId).fetchHistory()),
    ({ cause }) => runId === undefined && isMissing(cause),
    () => Effect.succeed({ events: [] })
  )
  let [pauses = []] = decoded<[ReadonlyArray<StoredPause>]>(events?.[0]?.workflowExecutionStartedEventAttributes?.input)
  const orders = new Map<string, boolean>()
  for (const event of events ?? []) {
    const signal = event.workflowExecutionSignaledEventAttributes
    if (signal?.signalName !== orderSignal) continue
    const order = decoded<[PauseOrder]>(signal.input)[0]!
    const changed = applyOrder(pauses, order)
    orders.set(order.id, changed !== undefined)
    pauses = changed ?? pauses
  }
  return { pauses, orders, isTerminated: Boolean(events?.at(-1)?.workflowExecutionTerminatedEventAttributes) }
})

/** The latest pause of a task list and of each of its activities. */
export const readPauses = (link: Link, taskList: string): Effect.Effect<ReadonlyArray<StoredPause>, StoreError> =>
  Effect.map(readLog(link, taskList), ({ pauses }) => pauses)

const optionsOf = (taskList: string) => ({ ...onGateQueue, workflowId: pausesOf(taskList), memo: { taskList } })

/**
 * `readPauses` for a worker. It restarts a terminated workflow, or else retention would remove that workflow and so end
 * its pauses.
 */
export const keepPauses = Effect.fnUntraced(function* (
  link: Link,
  taskList: string
): Effect.fn.Return<ReadonlyArray<StoredPause>, StoreError> {
  const { isTerminated, pauses } = yield* readLog(link, taskList)
  const restart = link.call(() =>
    link.plain.workflow.start(pausesWorkflow, {
      ...optionsOf(taskList),
      args: [pauses],
      // The restart is refused if an order has started the workflow meanwhile.
      workflowIdReusePolicy: "ALLOW_DUPLICATE_FAILED_ONLY"
    })
  )
  if (isTerminated) yield* Effect.ignore(restart)
  return pauses
})

/** The pauses that are in force on a task list. */
export const pausesInForce = (link: Link, taskList: string): Effect.Effect<Array<Pause>, StoreError> =>
  Effect.map(readPauses(link, taskList), (pauses) =>
    pauses
      .filter(isInForce)
      .map(({ activity, since }) => ({ taskList, activity, since }))
      .reverse()
  )

/** The task lists that have a pause in force. The workflow of a list's pauses ends only once a worker has run it. */
export const listsWithPauses = Effect.fnUntraced(function* (link: Link): Effect.fn.Return<Array<string>, StoreError> {
  const query = `WorkflowType = '${pausesWorkflow}' AND ExecutionStatus = 'Running'`
  const names = yield* link.call(async () => {
    const found: Array<string> = []
    for await (const { memo } of link.client.workflow.list({ query })) found.push(String(memo?.taskList))
    return found
  })
  return yield* Effect.filter(names, (name) => Effect.map(pausesInForce(link, name), ({ length }) => length > 0))
})

const over = (pauses: ReadonlyArray<StoredPause>, taskList: string, activity: string): Array<StoredPause> =>
  pauses.filter((pause) => covers({ taskList, activity: pause.activity }, taskList, activity))

/** Where an attempt has to wait, if one of a list's pauses holds it back. */
export const heldBy = (
  pauses: ReadonlyArray<StoredPause>,
  { activity, at, taskList }: Pick<Overdue, "taskList" | "activity" | "at">
): Held | undefined => {
  const pause = over(pauses, taskList, activity).find(isInForce)
  return pause && { gate: gateOfPause(pause), at, isPaused: true }
}

/** Whether an attempt whose wait has timed out goes on waiting, because paused time does not count. */
export const extend = Effect.fnUntraced(function* (
  link: Link,
  overdue: Overdue
): Effect.fn.Return<Extension, StoreError> {
  const { activity, at, closeAt, scheduleToStart, taskList } = overdue
  if ((closeAt ?? Infinity) <= at) return null
  const pauses = yield* readPauses(link, taskList)
  const held = heldBy(pauses, overdue)
  if (held) return { since: at, held }
  const since = Math.max(overdue.since, ...over(pauses, taskList, activity).map(({ endedAt }) => endedAt!))
  return since + (scheduleToStart ?? Infinity) > at ? { since } : null
})

/** Stores an order, and says whether it has changed anything. */
const give = Effect.fnUntraced(function* (link: Link, { activity, taskList }: PauseTarget, isPaused: boolean) {
  const id = uniqueId(yield* Effect.context<never>())
  const order: PauseOrder = { id, at: yield* Clock.currentTimeMillis, activity, isPaused }
  const { isTerminated, pauses: known } = yield* readLog(link, taskList)
  if (applyOrder(known, order) === undefined) return false
  const { signaledRunId } = yield* link.call(() =>
    link.plain.workflow.signalWithStart(pausesWorkflow, {
      ...optionsOf(taskList),
      args: [known.filter((pause) => isTerminated || !isInForce(pause))],
      signal: orderSignal,
      signalArgs: [order]
    })
  )
  // A signal that comes during a workflow task is in history only once that task has ended.
  while (true) {
    const hasChanged = (yield* readLog(link, taskList, signaledRunId)).orders.get(id)
    if (hasChanged !== undefined) return hasChanged
    yield* Effect.sleep("100 millis")
  }
})

/** Stores a pause, and waits until no worker can start an attempt that it covers. Says whether the pause is new. */
export const pause = (link: Link, target: PauseTarget): Effect.Effect<boolean, StoreError> =>
  Effect.tap(give(link, target, true), Effect.sleep(pausesHoldFor))

/** Ends a pause, and says whether there was one. */
export const unpause = (link: Link, target: PauseTarget): Effect.Effect<boolean, StoreError> =>
  give(link, target, false)
