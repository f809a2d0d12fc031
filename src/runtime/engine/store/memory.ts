import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Iterable from "effect/Iterable"
import { reportsInMemory } from "../../contract/outboxes.ts"
import { apply } from "./apply.ts"
import type { RunState } from "./Tables.ts"
import { Rotations } from "./claiming.ts"
import { claim, isOpenAt, unreadOf } from "./memoryClaim.ts"
import { memoryListings } from "./memoryListings.ts"
import { descendantsTask } from "./lines.ts"
import { MemoryTables } from "./MemoryTables.ts"
import { memoryValues } from "./memoryValues.ts"
import type { Listener } from "./notices.ts"
import { withinBytes } from "./pages.ts"
import type { RunSnapshot } from "./snapshots.ts"
import type {
  BacklogRow,
  EntryRow,
  InboxRow,
  MessageRow,
  Overdue,
  ReadPage,
  Store,
  TaskRow,
  WorkerRow
} from "./Store.ts"

const orNull = (time: number): number | null => (time === Infinity ? null : time)

const overdue = (tables: MemoryTables, worker: string, now: number, limit: number): Overdue => {
  const held = [...tables.heldTasks]
  const holderOf = (task: TaskRow): WorkerRow | null => tables.worker(task.claim?.worker ?? task.pin ?? "")
  const lost = [...held, ...tables.pinnedTasks].filter(
    (task) => !holderOf(task)?.alive || !isOpenAt(now, task.deadline)
  )
  const tasks = new Set([...lost.slice(0, limit), ...tables.taskDeadlines.due(now, limit)])
  return {
    tasks: Array.from(tasks, (task) => ({ task: { ...task }, holder: holderOf(task) })),
    runs: tables.runDeadlines.due(now, limit).map((run) => run.row),
    cancelled: held
      .filter((task) => task.cancelled && task.claim?.worker === worker)
      .map(({ id, run }) => ({ run, id })),
    nextDueAt: orNull(Math.min(tables.taskDeadlines.next(now), tables.runDeadlines.next(now)))
  }
}

const backlog = ({ queues }: MemoryTables, taskList: string, now: number, since: number): Array<BacklogRow> => {
  const tasks = queues.tasks(taskList, now).map(({ activity, dueAt, limit, priority }) => ({
    kind: "activity" as const,
    name: activity,
    priority,
    dueAt,
    isLimited: limit !== null
  }))
  const runs = queues.runs(taskList, now).map(({ row, wakeAt }) => ({
    kind: row.job ? ("activity" as const) : ("workflow" as const),
    name: row.workflow,
    priority: row.priority,
    dueAt: wakeAt!,
    isLimited: false
  }))
  const groups = Arr.groupBy([...tasks, ...runs], ({ kind, name, priority }) => `${kind} ${priority} ${name}`)
  return Object.values(groups).map((group) => ({
    kind: group[0].kind,
    name: group[0].name,
    priority: group[0].priority,
    size: group.length,
    oldestDueAt: group.reduce((oldest, { dueAt }) => Math.min(oldest, dueAt), Infinity),
    recent: group.filter(({ dueAt }) => dueAt >= since).length,
    limited: group.filter(({ isLimited }) => isLimited).length
  }))
}

const messagesOf = (
  tables: MemoryTables,
  key: string,
  from: number,
  before = Infinity
): Iterable<InboxRow & MessageRow> =>
  Iterable.filter(tables.records.get(key)?.inbox.values() ?? [], ({ number }) => number >= from && number < before)

const snapshotOf = (tables: MemoryTables, { events, row }: RunState, taskList: string): RunSnapshot | undefined => {
  const [{ endedAt, key, takeovers }, { history, inbox }] = [row, tables.records.get(row.key)!]
  const tasks = [...tables.tasks(key)].filter((task) => task.taskList === taskList)
  const [hasMessages, hasTask] = [inbox.size > 0, tasks.length > 0]
  if (endedAt !== null || !(row.taskList === taskList || hasMessages || hasTask)) return undefined
  const hasProgress = tasks.some(({ progress }) => progress !== null)
  return { key, events, takeovers, history: [...history.values()], hasMessages, hasTask, hasProgress }
}

/** A store that lives and ends with its process. */
export const makeMemoryStore: Effect.Effect<Store> = Effect.clockWith((clock) => {
  const [tables, rotations] = [new MemoryTables(clock), new Rotations()]
  const outboxes = reportsInMemory()
  const listeners = new Set<Listener>()
  const byKey = <A>(
    keys: ReadonlyArray<string>,
    read: (run: RunState) => A | undefined
  ): Effect.Effect<Map<string, A>> =>
    Effect.sync(() => {
      const found = keys.map((key) => [key, tables.run(key) && read(tables.run(key)!)] as const)
      return new Map(found.filter((entry): entry is [string, A] => entry[1] !== undefined))
    })
  const pagesOf =
    (which: "history" | "keptEvents"): ReadPage =>
    (key, from, before = Infinity, bytes = Infinity) =>
      Effect.sync(() => {
        const events = [...(tables.records.get(key)?.[which] ?? [])]
        const wanted = events.flatMap(([position, event]) => (position >= from && position < before ? event : []))
        return withinBytes(wanted, bytes, (event) => event.length)
      })
  return Effect.succeed<Store>({
    shared: false,
    commitsAtOnce: 1,
    commit: (writes) =>
      Effect.sync(() => {
        const accepted = writes.map((write) => apply(tables, write))
        const notices = tables.notices.splice(0)
        for (const listener of listeners) listener(notices, true)
        return accepted
      }),
    claim: (request) => Effect.sync(() => claim(tables, rotations, request)),
    overdue: (worker, now, limit) => Effect.sync(() => overdue(tables, worker, now, limit)),
    runById: (id) => Effect.sync(() => tables.runWithId(id)?.row),
    runsByKey: (keys) => Effect.sync(() => keys.flatMap((key) => tables.run(key)?.row ?? [])),
    unread: (keys) =>
      byKey(keys, (run) => (run.claim === null || run.row.endedAt !== null ? undefined : unreadOf(tables, run))),
    progressions: (keys) =>
      byKey(keys, ({ events, row }) =>
        row.endedAt === null
          ? { events, isParked: row.status === "parked", feedBatches: tables.feeds.logs.get(row.key)?.length }
          : undefined
      ),
    orphansOf: (key, limit) =>
      Effect.sync(() =>
        Array.from(tables.records.get(key)?.children ?? [], ({ row }) => row)
          .filter(({ endedAt, isOrphaned }) => isOrphaned && endedAt === null)
          .slice(0, limit)
      ),
    stoppingRuns: (orphanedBy) =>
      Effect.sync(() => [
        ...tables.runDeadlines.due(orphanedBy, Infinity).flatMap(({ row }) => (row.isOrphaned ? row.parent!.key : [])),
        ...[...tables.heldTasks].flatMap(({ cancelled, id, run }) =>
          cancelled && id !== descendantsTask.id ? run : []
        )
      ]),
    snapshots: (keys, taskList) =>
      Effect.map(
        byKey(keys, (run) => snapshotOf(tables, run, taskList)),
        (found) => [...found.values()]
      ),
    ...memoryListings(tables),
    ...memoryValues(tables),
    ...tables.feeds.methods,
    ...tables.hooks.methods,
    ...tables.lines.methods,
    entries: (key, kinds, name) =>
      Effect.sync(() => {
        const { entries = new Map<string, EntryRow>() } = tables.records.get(key) ?? {}
        if (name !== undefined) return kinds.flatMap((kind) => entries.get(`${kind} ${name}`) ?? [])
        return [...entries.values()].filter(({ kind }) => kinds.includes(kind))
      }),
    keyEntries: (name) =>
      Effect.sync(() =>
        (tables.runsByKeyEntry.get(name) ?? []).map((run) => ({
          ...tables.records.get(run)!.entries!.get(`key ${name}`)!,
          run
        }))
      ),
    removeEntries: (...which) => Effect.sync(() => tables.removeEntries(...which)),
    saveOutbox: outboxes.save,
    outboxes: outboxes.list,
    receiptStatus: (receipt) => Effect.sync(() => tables.receiptStatus(receipt)),
    history: pagesOf("history"),
    keptEvents: pagesOf("keptEvents"),
    messages: (key, from, before = Infinity, bytes = Infinity) =>
      Effect.sync(() =>
        withinBytes(messagesOf(tables, key, from, before), bytes, (row) => row.bytes).map(
          ({ message, number, signal }) => ({ number, message, signal: signal ?? undefined })
        )
      ),
    inbox: (key, from, bytes) =>
      Effect.sync(() => {
        const rows = Iterable.map(messagesOf(tables, key, from), (row) =>
          row.signal ? { ...row, message: null } : row
        )
        return withinBytes(rows, bytes, ({ message }) => message?.length ?? 0)
      }),
    tasksOf: (key) => Effect.sync(() => Array.from(tables.tasks(key), (task) => ({ ...task }))),
    pauses: () => Effect.sync(() => [...tables.pauses.values()]),
    workers: () => Effect.sync(() => Array.from(tables.workers.keys(), (id) => tables.worker(id)!)),
    tallies: (since) => Effect.sync(() => [...tables.tallies.values()].filter(({ minute }) => minute >= since)),
    taskLists: () => Effect.sync(() => tables.taskLists),
    backlog: (taskList, now, since) => Effect.sync(() => backlog(tables, taskList, now, since)),
    watch: (listener) =>
      Effect.suspend(() => {
        listeners.add(listener)
        return Effect.addFinalizer(() => Effect.sync(() => listeners.delete(listener)))
      })
  })
})
