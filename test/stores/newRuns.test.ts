// The claim of a new run, which an SQL store leaves in its queue, and the surveys that a backlog of jobs shares.
import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { openSqlite } from "../../src/stores/dialects/sqlite.ts"
import { makeSqlStore } from "../../src/stores/sql/store.ts"
import { upTo } from "../support/backlog.ts"
import { folderWith } from "../support/files.ts"
import { postgresOutside, stores, toStore } from "../support/stores.ts"
import { intercept } from "../support/world.ts"
import { a, advance, b, create } from "../support/writes.ts"

const lease = 1000
const newJob = (key, fields) => create(key, { needsSlot: true, job: true, workflow: "Work", ...fields })
const backlogOf = (count) => upTo(count).map((n) => newJob(`job ${String(n).padStart(3, "0")}`))
const alive = ({ worker }) => ({ _tag: "SaveWorker", id: worker, taskList: "list", info: "", lease: null, tallies: [] })
const claimAt = (store, claim, now, slots = 2, fields = {}) =>
  store.claim({
    ...{ claim, now, slots, taskList: "list", workflows: ["Flow"], jobs: ["Work"], activities: [], paused: [] },
    ...{
      maxRuns: 9,
      slotless: [],
      starved: [],
      maxBytes: Infinity,
      runsDueAgainAt: now + lease,
      repeated: false,
      ...fields
    }
  })
const keysAt = (...args) => Effect.map(claimAt(...args), ({ runs }) => runs.map(({ run }) => run.key))

describe.each(Object.entries(stores))("a claimed new run on the %s store", (_, makeStore) => {
  const test = (name, body) =>
    it.effect(name, () => Effect.flatMap(makeStore, (store) => Effect.gen(() => body(store))))

  test("is in no backlog and no claim until its claim has run out", function* (store) {
    yield* store.commit([newJob("r")])
    yield* claimAt(store, a, 10)
    const seenAt = (now) =>
      Effect.all({
        backlog: Effect.map(store.backlog("list", now, now), (rows) => rows.map(({ size }) => size)),
        listed: store.countRuns({ waiting: { taskList: "list", dueBy: now } }),
        // Each time has a new worker, because on PostgreSQL a worker looks below its floor only once a second.
        claimed: keysAt(store, { worker: `at ${now}`, token: "t" }, now)
      })
    expect(yield* seenAt(1009)).toEqual({ backlog: [], listed: 0, claimed: [] })
    expect(yield* seenAt(1010)).toEqual({ backlog: [1], listed: 1, claimed: ["r"] })
  })

  test("is taken over with the attempt that its first owner may have begun", function* (store) {
    yield* store.commit([newJob("r")])
    yield* claimAt(store, a, 10)
    expect((yield* claimAt(store, b, 1010)).runs).toMatchObject([
      { run: { takeovers: 1 }, token: b.token, history: ["start"], firstAttempt: { worker: "a", startedAt: 10 } }
    ])
    expect(yield* store.commit([advance("r")])).toEqual([false])
  })

  for (const [obstacle, request] of Object.entries({
    "a pause": { paused: ["Work"] },
    "a lack of slots": { slots: 0 }
  }))
    test(`is taken from a dead worker in spite of ${obstacle}, once its claim has run out`, function* (store) {
      yield* store.commit([alive(a), newJob("r"), newJob("unclaimed")])
      yield* claimAt(store, a, 10, 1)
      yield* store.commit([{ ...alive(a), lease: 0 }])
      yield* store.overdue(b.worker, 500, 9)
      expect(yield* claimAt(store, b, 1009, 2, request)).toMatchObject({ runs: [], nextDueAt: 1010 })
      expect((yield* claimAt(store, b, 1010, 2, request)).runs).toMatchObject([
        { run: { key: "r", takeovers: 1 }, firstAttempt: { worker: "a", startedAt: 10 } }
      ])
    })

  test("goes back only to its owner while that worker lives, with the same token", function* (store) {
    yield* store.commit([alive(a), newJob("r")])
    yield* claimAt(store, a, 10)
    expect(yield* keysAt(store, b, 5000)).toEqual([])
    expect((yield* claimAt(store, { ...a, token: "a2" }, 5000)).runs).toMatchObject([
      { run: { takeovers: 0 }, token: a.token, hasSlot: false, firstAttempt: { worker: "a", startedAt: 10 } }
    ])
  })

  test("is new no more after a write that only adds an event", function* (store) {
    yield* store.commit([create("r", { needsSlot: true })])
    yield* claimAt(store, a, 10)
    yield* store.commit([advance("r", { events: ["step"], wakeAt: 10 + lease, seen: null })])
    expect((yield* claimAt(store, b, 1010, 0)).runs).toMatchObject([{ events: 2, history: ["start", "step"] }])
  })

  test("keeps its claim's end through another process's write", function* (store) {
    yield* store.commit([newJob("r")])
    yield* claimAt(store, a, 10)
    yield* store.commit([{ _tag: "Follow", key: "r", follower: "f", position: 0, at: 20, until: 9000 }])
    expect(yield* keysAt(store, b, 1009)).toEqual([])
    expect(yield* keysAt(store, b, 1010)).toEqual(["r"])
  })
})

it.effect("PostgreSQL claims jobs with keys and tokens of real length without a new entry in any index", () =>
  Effect.gen(function* () {
    const { dialect, outside, schema } = yield* postgresOutside({ maxConnections: 1 })
    const [{ read, sql }, store] = [dialect, intercept(toStore(dialect), outside)]
    yield* store.commit(upTo(300).map(() => newJob(crypto.randomUUID())))
    expect(yield* keysAt(store, { worker: crypto.randomUUID(), token: "26036773fa5d.52" }, 10, 300)).toHaveLength(300)
    yield* outside(read({ flush: sql`SELECT pg_stat_force_next_flush()` }))
    const updates = sql`SELECT CAST(n_tup_upd AS integer) AS "all", CAST(n_tup_hot_upd AS integer) AS "heapOnly"
      FROM pg_stat_user_tables WHERE schemaname = ${schema} AND relname = 'v3_runs'`
    expect((yield* outside(read({ updates }))).updates).toEqual([{ all: 300, heapOnly: 300 }])
  })
)

describe("a backlog of jobs", () => {
  /** A worker's store after its first claim, and a second store that stands for another process. */
  const open = Effect.gen(function* () {
    const dialect = yield* openSqlite(`${folderWith()}/pulse.db`)
    const seen = { surveys: 0, hear: undefined }
    const store = makeSqlStore({
      ...dialect,
      announce: () => {},
      watch: (listener) => Effect.sync(() => void (seen.hear = listener)),
      read: (statements) => ((seen.surveys += Number("heads" in statements)), dialect.read(statements))
    })
    yield* store.watch(() => {})
    yield* store.commit([alive(a), ...backlogOf(9)])
    yield* claimAt(store, a, 100)
    return { other: toStore(dialect), seen, store }
  })
  const test = (name, body) => it.effect(name, () => Effect.flatMap(open, (parts) => Effect.gen(() => body(parts))))
  const urgent = newJob("urgent", { priority: 1 })

  test("is surveyed once for the claims of 100 ms, though jobs end meanwhile", function* ({ seen, store }) {
    yield* store.commit([advance("job 000", { ending: { status: "succeeded", outcome: "done" } })])
    expect(yield* keysAt(store, a, 199)).toEqual(["job 002", "job 003"])
    expect(seen.surveys).toBe(1)
    expect(yield* keysAt(store, a, 200)).toEqual(["job 004", "job 005"])
    expect(seen.surveys).toBe(2)
  })

  test("is overtaken at once by an urgent job of this process", function* ({ store }) {
    yield* store.commit([urgent])
    expect(yield* keysAt(store, a, 100, 1)).toEqual(["urgent"])
  })

  test("is overtaken by another process's urgent job on its notice", function* ({ other, seen, store }) {
    yield* other.commit([urgent])
    seen.hear([{ _tag: "RunQueued", taskList: "list", at: 0 }])
    expect(yield* keysAt(store, a, 100, 1)).toEqual(["urgent"])
  })

  test("holds up a due run whose notice is lost for at most 100 ms", function* ({ other, store }) {
    yield* other.commit([create("woken")])
    expect(yield* claimAt(store, a, 105, 1)).toMatchObject({ runs: [{ run: { key: "job 002" } }], nextDueAt: 200 })
    expect(yield* keysAt(store, a, 200, 1)).toEqual(["job 003", "woken"])
  })

  test("is surveyed again at once when other workers have emptied it", function* ({ other, store }) {
    yield* claimAt(other, b, 100, 7)
    expect(yield* claimAt(store, a, 101)).toMatchObject({ runs: [], nextDueAt: 101 })
    expect(yield* claimAt(store, a, 101)).toMatchObject({ runs: [], backlog: null })
  })
})
