import * as Effect from "effect/Effect"
import { apply } from "../../runtime/engine/store/apply.ts"
import type { Write } from "../../runtime/engine/store/writes.ts"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import { Changes } from "./Changes.ts"
import type { Dialect } from "./Dialect.ts"
import { optimistically } from "./optimistic.ts"
import { type LockedTaskRecord, type RunRecord, toRunState, toTaskState } from "./rows.ts"
import { columnList, rowsAsSelect, texts } from "./selects.ts"
import { toStatements } from "./statements.ts"
import * as Tables from "./tables.ts"

/** The rows that a batch may look at: runs by key and by id, single tasks, and all the tasks of some runs. */
interface NamedRows {
  readonly keys: Set<string>
  readonly ids: Set<string>
  readonly tasks: Array<{ readonly run: string; readonly id: number }>
  readonly allTasksOf: Set<string>
}

const addNamedRows = (named: NamedRows, write: Write): NamedRows => {
  const { allTasksOf, ids, keys, tasks } = named
  if ("key" in write) keys.add(write.key)
  if ("outbox" in write) for (const { key } of write.outbox) keys.add(key)
  switch (write._tag) {
    case "CreateRun":
      keys.add(write.run.key)
      ids.add(write.run.id)
      if (write.run.parent !== null) keys.add(write.run.parent.key)
      if (write.replaces !== null) keys.add(write.replaces.key)
      return named
    case "AdvanceRun":
      for (const id of write.cancelTasks) tasks.push({ run: write.key, id })
      for (const { id } of write.hastenTasks) tasks.push({ run: write.key, id })
      return named
    case "EndRun":
      allTasksOf.add(write.key)
      return named
    case "ReopenRun":
      for (const { key } of write.descendants) keys.add(key)
      return named
    case "PurgeRun":
      allTasksOf.add(write.key)
      if (write.parent !== null) keys.add(write.parent)
      return named
    case "Beat":
    case "EndTask":
      tasks.push({ run: write.key, id: write.id })
      return named
    case "Post":
    case "SaveWorker":
    case "WakeParked":
      return named
  }
}

const namedIn = (writes: ReadonlyArray<Write>): NamedRows =>
  writes.reduce(addNamedRows, { keys: new Set(), ids: new Set(), tasks: [], allTasksOf: new Set() })

/** Whether a write may give another process work or an answer, so that it should be notified. */
const concernsOthers = (write: Write): boolean => {
  switch (write._tag) {
    case "CreateRun":
      return write.claim === null || write.run.deadline !== null
    case "AdvanceRun":
      return (
        write.release ||
        write.ending !== null ||
        write.cancelTasks.length + write.hastenTasks.length + write.outbox.length > 0 ||
        write.addTasks.some((task) => task.claim === null)
      )
    case "PurgeRun":
      return write.parent !== null
    case "SaveWorker":
      return write.lease === 0
    case "Beat":
      return false
    case "EndRun":
    case "ReopenRun":
    case "Post":
    case "EndTask":
    case "WakeParked":
      return true
  }
}

/** Locks the rows that a batch names, runs first and in order, applies its writes to them, and stores what changed. */
const lockAndApply = (
  dialect: Dialect,
  writes: ReadonlyArray<Write>
): Effect.Effect<ReadonlyArray<boolean>, StoreError> => {
  const { forUpdate, sql, table } = dialect
  const { allTasksOf, ids, keys, tasks } = namedIn(writes)
  const selectTasks = sql`SELECT ${columnList(dialect, Tables.lockedTask)} FROM ${table("tasks")}`
  return dialect.transact(
    {
      byKey:
        keys.size > 0 &&
        sql<RunRecord>`SELECT * FROM ${table("runs")} WHERE key IN (${texts(dialect, keys)}) ORDER BY key ${forUpdate}`,
      // Not locked: a write changes one of these only if it also names its key, and the unique index guards a new id.
      byId: ids.size > 0 && sql<RunRecord>`SELECT * FROM ${table("runs")} WHERE id IN (${texts(dialect, ids)})`,
      some:
        tasks.length > 0 &&
        sql<LockedTaskRecord>`${selectTasks} WHERE (run, id) IN (${rowsAsSelect(dialect, Tables.taskKey, tasks)}) ${forUpdate}`,
      all:
        allTasksOf.size > 0 &&
        sql<LockedTaskRecord>`${selectTasks} WHERE run IN (${texts(dialect, allTasksOf)}) ${forUpdate}`
    },
    ({ all, byId, byKey, some }) => {
      const changes = new Changes([...byId, ...byKey].map(toRunState), [...some, ...all].map(toTaskState))
      const accepted = writes.map((write) => apply(changes, write))
      return { writes: toStatements(dialect, changes), notify: writes.some(concernsOthers), answer: () => accepted }
    }
  )
}

/** Stores a batch in one transaction, and says for each write whether it was accepted. */
export const commit = (
  dialect: Dialect,
  writes: ReadonlyArray<Write>
): Effect.Effect<ReadonlyArray<boolean>, StoreError> => {
  const parts = dialect.inOneStatement && optimistically(dialect, writes)
  if (parts === undefined) return lockAndApply(dialect, writes)
  return Effect.flatMap(dialect.inOneStatement!(parts, writes.some(concernsOthers)), (ok) =>
    ok ? Effect.succeed(writes.map(() => true)) : lockAndApply(dialect, writes)
  )
}
