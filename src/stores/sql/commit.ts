import * as Effect from "effect/Effect"
import { apply } from "../../runtime/engine/store/apply.ts"
import type { Write } from "../../runtime/engine/store/writes.ts"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import { Changes } from "./Changes.ts"
import type { Dialect } from "./Dialect.ts"
import { optimistically } from "./optimistic.ts"
import { rowsAsSelect, type RunRecord, taskName, type TaskRecord, texts, toRunState, toTaskState } from "./rows.ts"
import { toStatements } from "./statements.ts"

/** The rows that a batch may look at. */
const namedIn = (writes: ReadonlyArray<Write>) => {
  const named = {
    keys: new Set<string>(),
    ids: new Set<string>(),
    tasks: [] as Array<[string, number]>,
    allTasksOf: new Set<string>()
  }
  for (const write of writes) {
    if ("key" in write) named.keys.add(write.key)
    if (write._tag === "CreateRun") {
      named.keys.add(write.run.key)
      named.ids.add(write.run.id)
      if (write.run.parent !== null) named.keys.add(write.run.parent.key)
      if (write.replaces !== null) named.keys.add(write.replaces.key)
    }
    if (write._tag === "ReopenRun") for (const { key } of write.descendants) named.keys.add(key)
    if (write._tag === "PurgeRun" && write.parent !== null) named.keys.add(write.parent)
    if ("outbox" in write) for (const { key } of write.outbox) named.keys.add(key)
    if (write._tag === "EndRun") named.allTasksOf.add(write.key)
    if (write._tag === "Beat" || write._tag === "EndTask") named.tasks.push([write.key, write.id])
    if (write._tag !== "AdvanceRun") continue
    for (const id of write.cancelTasks) named.tasks.push([write.key, id])
    for (const { id } of write.hastenTasks) named.tasks.push([write.key, id])
  }
  return named
}

const concernsOthers = (write: Write): boolean => {
  if (write._tag === "CreateRun") return write.claim === null || write.run.deadline !== null
  if (write._tag === "PurgeRun") return write.parent !== null
  if (write._tag === "SaveWorker") return write.lease === 0
  if (write._tag !== "AdvanceRun") return write._tag !== "Beat"
  return (
    write.release ||
    write.ending !== null ||
    write.cancelTasks.length + write.hastenTasks.length + write.outbox.length > 0 ||
    write.addTasks.some((task) => task.claim === null)
  )
}

/** Locks the rows that a batch names, runs first and in order, applies its writes to them, and stores what changed. */
const lockAndApply = (
  dialect: Dialect,
  writes: ReadonlyArray<Write>
): Effect.Effect<ReadonlyArray<boolean>, StoreError> => {
  const { forUpdate, sql, table } = dialect
  const { allTasksOf, ids, keys, tasks } = namedIn(writes)
  const selectTasks = sql`SELECT run, id, worker, token, due_at, deadline, cancelled, progress FROM ${table("tasks")}`
  return dialect.transact(
    {
      byKey:
        keys.size > 0 &&
        sql<RunRecord>`SELECT * FROM ${table("runs")} WHERE key IN (${texts(dialect, keys)}) ORDER BY key ${forUpdate}`,
      // Not locked: a write changes one of these only if it also names its key, and the unique index guards a new id.
      byId: ids.size > 0 && sql<RunRecord>`SELECT * FROM ${table("runs")} WHERE id IN (${texts(dialect, ids)})`,
      some:
        tasks.length > 0 &&
        sql<TaskRecord>`${selectTasks} WHERE (run, id) IN (${rowsAsSelect(dialect, taskName, tasks)}) ${forUpdate}`,
      all:
        allTasksOf.size > 0 && sql<TaskRecord>`${selectTasks} WHERE run IN (${texts(dialect, allTasksOf)}) ${forUpdate}`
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
  const parts = dialect.atOnce && optimistically(dialect, writes)
  if (parts === undefined) return lockAndApply(dialect, writes)
  return Effect.flatMap(dialect.atOnce!(parts, writes.some(concernsOthers)), (ok) =>
    ok ? Effect.succeed(writes.map(() => true)) : lockAndApply(dialect, writes)
  )
}
