import * as Effect from "effect/Effect"
import { memoize } from "effect/Function"
import type { Fragment } from "effect/sql/Statement"
import { sizeOf } from "../../runtime/engine/client/sizeOf.ts"
import { apply } from "../../runtime/engine/store/apply.ts"
import type { EndingKey } from "../../runtime/engine/store/hooks.ts"
import { type ReceiptKey, receiptOfRun } from "../../runtime/engine/store/receipts.ts"
import type { Write } from "../../runtime/engine/store/writes.ts"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import { maxCharacters } from "./bulk.ts"
import { Changes, type RunEntryKey } from "./Changes.ts"
import { type Columns, text } from "./columns.ts"
import type { Decision, Dialect, Statements } from "./Dialect.ts"
import { keyRequired, needsKey, selectEncrypted } from "./encrypted.ts"
import { FeedChanges, selectLastBatches } from "./feeds.ts"
import { HookChanges, hookReads } from "./hooks.ts"
import { LineChanges, lineReads, linesIn, type NamedLines } from "./lines.ts"
import { toPlain } from "./plain.ts"
import { storeInFile } from "./plainInFile.ts"
import { storeOnServer } from "./plainOnServer.ts"
import { prepare } from "./prepared.ts"
import { lockSenders, selectReceipts } from "./receipts.ts"
import { type LockedTaskRecord, type RunRecord, toRunState, toTaskState } from "./rows.ts"
import { byUnique, joinsOn, rowsAsSelect, texts } from "./selects.ts"
import { toStatements } from "./statements.ts"
import * as Tables from "./tables.ts"

/**
 * The rows that a batch may read: runs by key and by id, single tasks, all tasks of some runs, entries and receipts.
 */
interface NamedRows {
  readonly keys: Set<string>
  readonly ids: Set<string>
  readonly tasks: Array<{ readonly run: string; readonly id: number }>
  readonly allTasksOf: Set<string>
  readonly entries: Array<RunEntryKey>
  readonly receipts: Array<ReceiptKey>
  /** The keys of the runs that end. `answered` has the endings for which hooks start new runs. */
  readonly ending: Array<string>
  readonly answered: Array<EndingKey>
}

const addNamedRows = (named: NamedRows, write: Write): NamedRows => {
  const { allTasksOf, ids, keys, tasks } = named
  if ("key" in write) keys.add(write.key)
  if ("outbox" in write) for (const { key } of write.outbox) keys.add(key)
  if ("outbox" in write) for (const { isCancel, key } of write.outbox) if (isCancel) allTasksOf.add(key)
  if ("receipt" in write && write.receipt) named.receipts.push(write.receipt)
  if ("ending" in write && write.ending !== null) named.ending.push(write.key)
  switch (write._tag) {
    case "CreateRun":
      if (write.answers) named.answered.push(write.answers)
      if (write.isRepeat) named.receipts.push(receiptOfRun(write.run.key))
      if (write.after !== undefined) keys.add(write.after)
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
      for (const { key } of [write, ...write.descendants]) allTasksOf.add(key)
      return named
    case "PurgeRun":
      named.receipts.push(receiptOfRun(write.key))
      allTasksOf.add(write.key)
      if (write.parent !== null) keys.add(write.parent)
      return named
    case "Beat":
    case "AppendToFeed":
    case "EndTrial":
    case "DeferTask":
    case "EndTask":
      tasks.push({ run: write.key, id: write.id })
      return named
    case "Post":
      if (write.isCancel) allTasksOf.add(write.key)
      if (write.entry) named.entries.push({ ...write.entry, run: write.key })
      if (write.sender) {
        keys.add(write.sender.key)
        named.entries.push({ ...write.sender.entry, run: write.sender.key })
      }
      return named
    case "DismissRun":
    case "BeginPause":
    case "EndPause":
    case "Follow":
    case "SaveWorker":
    case "SettleReceipt":
    case "WakeParked":
      return named
  }
}

const namedIn = (writes: ReadonlyArray<Write>): NamedRows =>
  writes.reduce(addNamedRows, {
    keys: new Set(),
    ids: new Set(),
    tasks: [],
    allTasksOf: new Set(),
    entries: [],
    receipts: [],
    ending: [],
    answered: []
  })

const locksOf = memoize((dialect: Dialect) => {
  const { forUpdate, sql, table } = dialect
  const columns = sql.csv(Object.keys(Tables.lockedTask).map((name) => `stored.${name}`))
  const ofTasks = <Row>(keys: Columns<Row>, rows: (named: NamedRows) => ReadonlyArray<Row>) =>
    prepare<NamedRows, LockedTaskRecord>(
      dialect,
      sql`SELECT ${columns} FROM (${rowsAsSelect(dialect, keys, rows)}) AS given CROSS JOIN ${table("tasks")} AS stored
        WHERE ${joinsOn(dialect, keys)} ${forUpdate}${sql.literal(dialect.isServer ? " OF stored" : "")}`
    )
  const runsBy = (column: "key" | "id", values: (named: NamedRows) => Array<string>, lock?: Fragment) =>
    prepare<NamedRows, RunRecord>(
      dialect,
      sql`SELECT found.* ${byUnique(dialect, column, texts(dialect, values), lock)}`
    )
  return {
    byKey: runsBy("key", ({ keys }) => [...keys].sort(), forUpdate),
    // These runs are not locked. A write changes a run only if it also names its key, and the unique index guards a new
    // id.
    byId: runsBy("id", ({ ids }) => [...ids]),
    some: ofTasks(Tables.taskKey, ({ tasks }) => tasks),
    all: ofTasks({ run: text((key: string) => key) }, ({ allTasksOf }) => [...allTasksOf]),
    // Runs after the runs are locked, so that it finds an entry stored by the previous holder of a lock.
    entries: prepare<NamedRows, RunEntryKey>(
      dialect,
      sql`SELECT run, kind, name FROM (${rowsAsSelect(dialect, Tables.entryKey, ({ entries }: NamedRows) => entries)}) AS given
        WHERE (SELECT 1 FROM ${table("entries")} WHERE run = given.run AND kind = given.kind AND name = given.name) IS NOT NULL`
    )
  }
})

/**
 * The general path of a commit. It locks the rows that a batch names (lines first, then runs in key order), applies the
 * writes, and stores the changes. If a write needs a line that is not locked, it stores nothing and begins again.
 */
const lockAndApply = (
  dialect: Dialect,
  writes: ReadonlyArray<Write>,
  lines = linesIn(writes)
): Effect.Effect<Array<boolean>, StoreError> => {
  const [named, locks] = [namedIn(writes), locksOf(dialect)]
  const appends = writes.filter((write) => write._tag === "AppendToFeed")
  const asked = lines.locked.size > 0 && { ...lines, keys: named.keys }
  const transaction = dialect.transact(
    {
      encrypted: !dialect.encrypts && selectEncrypted(dialect),
      lines: asked && dialect.isServer && lineReads(dialect).lock(asked),
      byKey: asked ? lineReads(dialect).runs(asked) : named.keys.size > 0 && locks.byKey(named),
      byId: named.ids.size > 0 && locks.byId(named),
      some: named.tasks.length > 0 && locks.some(named),
      all: named.allTasksOf.size > 0 && locks.all(named),
      attempts: asked && lineReads(dialect).attempts(asked),
      entries: named.entries.length > 0 && locks.entries(named),
      batches: appends.length > 0 && selectLastBatches(dialect)(appends),
      hooks: named.ending.length > 0 && hookReads(dialect).hooksAndLabels(named.ending),
      endings: named.answered.length > 0 && hookReads(dialect).endings(named.answered),
      senders: lockSenders(dialect, named.receipts),
      receipts: named.receipts.length > 0 && selectReceipts(dialect, named.receipts)
    },
    ({
      all,
      batches,
      attempts,
      byId,
      byKey,
      encrypted,
      endings,
      entries,
      hooks,
      receipts,
      some
    }): Decision<Statements, Array<boolean> | NamedLines | undefined> => {
      if (encrypted.length > 0 && writes.some(needsKey)) return { writes: [], answer: () => undefined }
      const locked = byKey.map(toRunState)
      const changes = new Changes(
        [...byId.map(toRunState), ...locked],
        [...attempts, ...some, ...all].map(toTaskState),
        entries,
        receipts,
        new HookChanges(hooks, endings),
        new LineChanges(lines, locked)
      )
      changes.feeds = new FeedChanges(batches)
      const accepted = writes.map((write) => apply(changes, write))
      const { needed } = changes.lines
      if (needed !== undefined) return { writes: [], answer: () => needed }
      return { writes: toStatements(dialect, changes), answer: () => (dialect.announce(changes.notices), accepted) }
    }
  )
  return Effect.flatMap(transaction, (answer) => {
    if (answer === undefined) return Effect.fail(keyRequired(dialect))
    return Array.isArray(answer) ? Effect.succeed(answer) : lockAndApply(dialect, writes, answer)
  })
}

/** Stores a batch, and says for each write whether it was accepted. */
export const commit = (
  dialect: Dialect,
  writes: ReadonlyArray<Write>
): Effect.Effect<ReadonlyArray<boolean>, StoreError> => {
  // A very large write is alone in its batch. Only the general path can split its rows over several statements.
  const plain = writes.length === 1 && sizeOf(writes[0]!) > maxCharacters ? undefined : toPlain(writes)
  if (plain === undefined) return lockAndApply(dialect, writes)
  return Effect.flatMap((dialect.isServer ? storeOnServer : storeInFile)(dialect, plain), (stored) => {
    const rest = writes.filter((_, index) => !stored[index])
    if (rest.length === 0) return Effect.succeed(stored)
    return Effect.map(lockAndApply(dialect, rest), (accepted) =>
      stored.map((isStored) => isStored || accepted.shift()!)
    )
  })
}
