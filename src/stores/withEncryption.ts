// Wraps a store: encrypts the texts that go in, and decrypts the texts that come out. Each text is stored encrypted,
// beside a copy without its values, which is all that a process without the key can read.
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type { KeyedCipher } from "../encryption/cipher.ts"
import { moveColumn } from "../encryption/columns.ts"
import type { Notice } from "../runtime/engine/store/notices.ts"
import type { EntryRow, InboxRow, MessageRow, RunRow, Store, TaskRow } from "../runtime/engine/store/Store.ts"
import { columnsOf, placeOf, type Site, sites } from "../runtime/engine/store/values.ts"
import type { Reopening, Write } from "../runtime/engine/store/writes.ts"
import { type Cipher, withoutSecrets } from "../runtime/model/sealed.ts"
import type { StoreError } from "../runtime/model/WorkflowError.ts"
import { findHolders } from "./keyHolders.ts"
import { sealWrite } from "./sealWrite.ts"

type Stored<A> = Effect.Effect<A, StoreError>

/**
 * The stored form of a text that was read earlier, if the store still holds that text. Encrypting it again would
 * differ.
 */
const asStored = (
  cipher: Cipher,
  key: string,
  place: string,
  stored: string | null | undefined,
  text: string
): string => (stored && cipher.open(stored, key, place) === text ? stored : text)

const comparesTexts = (write: Write): boolean =>
  write._tag === "ReopenRun" || (write._tag === "EndTask" && Boolean(write.seen?.progress))

/** Replaces the texts in a write's preconditions with their stored forms, so that the store can compare them. */
const withStoredForms = (store: Store, cipher: Cipher, write: Write): Stored<Write> => {
  if (write._tag === "ReopenRun") {
    return Effect.map(store.runsByKey([write, ...write.descendants].map(({ key }) => key)), (runs) => {
      const details = new Map(runs.map(({ detail, key }) => [key, detail]))
      const of = <A extends Reopening>(run: A): A => ({
        ...run,
        outcome: asStored(cipher, run.key, placeOf.detail(true), details.get(run.key), run.outcome)
      })
      return { ...of(write), descendants: write.descendants.map(of) }
    })
  }
  if (write._tag !== "EndTask" || !write.seen?.progress) return Effect.succeed(write)
  const { id, key, seen } = write
  return Effect.map(store.tasksOf(key), (tasks) => {
    const progress = asStored(
      cipher,
      key,
      placeOf.checkpoint(id),
      tasks.find((task) => task.id === id)?.progress,
      seen.progress!
    )
    return { ...write, seen: { progress } }
  })
}

/**
 * The position of an event that is read where position `next` is expected. Only `ContinuedAsNew` may have a later
 * position, which it names in its readable copy.
 */
const positionOf = (stored: string, next: number): number => {
  const json = withoutSecrets(stored)
  if (next === 0 || !json.includes('"ContinuedAsNew"')) return next
  const { _tag, position } = Result.getOrElse(
    Result.try(() => ({ ...JSON.parse(json) })),
    () => ({})
  )
  return _tag === "ContinuedAsNew" && position > next ? position : next
}

/** A process remembers this many stale runs. A forgotten run is found again when its history is next read. */
const mostStale = 100_000

/**
 * Events are re-encrypted last, and only if everything else was. So a run's history tells its next owner whether work
 * is left.
 */
const lastEvents: ReadonlyArray<Site> = [...sites.filter((site) => site !== "events"), "events"]

/** A store that keeps no value in plain text. */
export const withEncryption = (store: Store, cipher: KeyedCipher): Store => {
  /** The runs that have a value which was read under an older key. */
  const stale = new Set<string>()
  const markStale = (key: string): void => {
    if (stale.add(key).size > mostStale) stale.delete(stale.values().next().value!)
  }
  const open = (stored: string, key: string, place: string): string => {
    if (stored !== "" && !cipher.isCurrent(stored)) markStale(key)
    return cipher.open(stored, key, place)
  }
  const moveAll = Effect.fnUntraced(function* (key: string): Effect.fn.Return<void, StoreError> {
    for (const column of columnsOf(store, lastEvents, key))
      if ((yield* moveColumn(cipher, column)).locked > 0) return markStale(key)
  })
  const moveRun = (key: string): Stored<void> =>
    Effect.suspend(() =>
      stale.delete(key) ? Effect.onError(moveAll(key), () => Effect.sync(() => markStale(key))) : Effect.void
    )
  const ofEvents = (key: string, from: number, events: ReadonlyArray<string>): Array<string> => {
    let position = from - 1
    return events.map((event) => open(event, key, placeOf.event((position = positionOf(event, position + 1)))))
  }
  const ofRun = (run: RunRow): RunRow =>
    run.detail === null ? run : { ...run, detail: open(run.detail, run.key, placeOf.detail(run.endedAt !== null)) }
  const ofTask = (task: TaskRow): TaskRow => ({
    ...task,
    spec: open(task.spec, task.run, placeOf.spec(task.id)),
    progress: task.progress && open(task.progress, task.run, placeOf.checkpoint(task.id))
  })
  const ofMessages = <Row extends InboxRow | MessageRow>(key: string, rows: ReadonlyArray<Row>): Array<Row> =>
    rows.map((row) =>
      row.message === null ? row : { ...row, message: open(row.message, key, placeOf.message(row.signal)) }
    )
  const ofEntry = <Row extends EntryRow>(key: string, entry: Row): Row =>
    entry.kind === "label" ? entry : { ...entry, value: open(entry.value, key, placeOf.entry(entry)) }
  const ofNotice = (notice: Notice): Notice =>
    notice._tag === "Settled" && notice.outcome
      ? { ...notice, outcome: () => open(notice.outcome!(), notice.key, placeOf.detail(true)) }
      : notice
  /** A store recognizes a repeated ending by its text, so each ending is encrypted only once. */
  const endings = new WeakMap<Write, Write>()
  const seal = (write: Write): Write => {
    if (!("ending" in write) || write.ending === null) return sealWrite(cipher, write)
    return endings.get(write) ?? endings.set(write, sealWrite(cipher, write)).get(write)!
  }
  return {
    ...store,
    encryption: { moveRun, ...findHolders(store, cipher) },
    commit: (writes) =>
      writes.some(comparesTexts)
        ? Effect.flatMap(
            Effect.forEach(writes, (write) => withStoredForms(store, cipher, seal(write))),
            store.commit
          )
        : store.commit(writes.map(seal)),
    claim: (request) =>
      Effect.map(store.claim(request), (claimed) => ({
        ...claimed,
        tasks: claimed.tasks.map(ofTask),
        runs: claimed.runs.map(({ history, messages, run, ...rest }) => ({
          ...rest,
          run: ofRun(run),
          messages: ofMessages(run.key, messages),
          history: history && ofEvents(run.key, 0, history)
        }))
      })),
    overdue: (...args) =>
      Effect.map(store.overdue(...args), (found) => ({
        ...found,
        runs: found.runs.map(ofRun),
        tasks: found.tasks.map(({ holder, task }) => ({ holder, task: ofTask(task) }))
      })),
    runById: (id) => Effect.map(store.runById(id), (run) => run && ofRun(run)),
    runsByKey: (keys) => Effect.map(store.runsByKey(keys), (runs) => runs.map(ofRun)),
    unread: (keys) =>
      Effect.map(
        store.unread(keys),
        (found) =>
          new Map(
            Array.from(found, ([key, unread]) => [key, { ...unread, messages: ofMessages(key, unread.messages) }])
          )
      ),
    snapshots: (...which) =>
      Effect.map(store.snapshots(...which), (runs) =>
        runs.map((run) => ({ ...run, history: run.history && ofEvents(run.key, 0, run.history) }))
      ),
    entries: (key, ...which) =>
      Effect.map(store.entries(key, ...which), (entries) => entries.map((entry) => ofEntry(key, entry))),
    keyEntries: (name) =>
      Effect.map(store.keyEntries(name), (entries) => entries.map((entry) => ofEntry(entry.run, entry))),
    endings: (...page) =>
      Effect.map(store.endings(...page), (rows) =>
        rows.map((row) => ({ ...row, outcome: row.outcome && cipher.open(row.outcome, row.run, placeOf.detail(true)) }))
      ),
    feedBatches: (key, ...page) =>
      Effect.map(store.feedBatches(key, ...page), (rows) =>
        rows.map((row) => ({ ...row, text: open(row.text, key, placeOf.feedBatch(row.step, row.task, row.serial)) }))
      ),
    history: (key, from, ...end) =>
      Effect.map(store.history(key, from, ...end), (events) => ofEvents(key, from, events)),
    keptEvents: (key, from, ...end) =>
      Effect.map(store.keptEvents(key, from, ...end), (events) => ofEvents(key, from, events)),
    messages: (key, ...range) => Effect.map(store.messages(key, ...range), (rows) => ofMessages(key, rows)),
    inbox: (key, ...range) => Effect.map(store.inbox(key, ...range), (rows) => ofMessages(key, rows)),
    watch: (listener, whenNeeded) =>
      store.watch((notices, isOwn) => listener(notices.map(ofNotice), isOwn), whenNeeded),
    tasksOf: (key) => Effect.map(store.tasksOf(key), (tasks) => tasks.map(ofTask))
  }
}
