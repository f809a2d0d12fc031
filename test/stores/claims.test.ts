// What a claim takes under limits and a budget of bytes, and what that costs.
import { describe, expect, inject, it } from "@effect/vitest"
import { Effect, Random, Redacted } from "effect"
import { DatabaseSync } from "node:sqlite"
import { TimeQueue } from "../../src/internal/TimeQueue.ts"
import { openPostgres } from "../../src/stores/dialects/postgres.ts"
import { openSqlite } from "../../src/stores/dialects/sqlite.ts"
import { makeSqlStore } from "../../src/stores/sql/store.ts"
import { entriesRead, rowsVisited } from "../support/counted.ts"
import { folderWith } from "../support/files.ts"
import { connectTo } from "../support/hosted.ts"
import { newSchema, stores } from "../support/stores.ts"
import * as Writes from "../support/writes.ts"

const owner = { worker: "a", token: "a1" }
const create = Writes.create("r", { claim: owner, wakeAt: null })
const advance = (fields) => Writes.advance("r", { ...owner, seen: null, takeovers: null, ...fields })
const task = (id, limit, fields) => ({
  ...{
    run: "r",
    id,
    taskList: "list",
    activity: "Work",
    dueAt: 0,
    deadline: null,
    deadlineAfterClaim: null,
    startWithin: null
  },
  ...{ claim: null, startedAt: null, cancelled: false, limit, pin: null, spec: "spec", progress: null },
  ...{ priority: 3, fairness: 0, ...fields }
})
const atOnce = (name, concurrency = 1) => ({ name, concurrency, spacing: 0, suspects: null })
const every = (name, spacing) => ({ name, concurrency: null, spacing, suspects: null })
const range = (count, from = 0) => Array.from({ length: count }, (_, index) => from + index)

/** A store with one run, and short ways to change its tasks. */
const drive = Effect.fnUntraced(function* (store) {
  const write = (fields) => store.commit([advance(fields)])
  const tokens = new Map()
  const noteTokens = ({ tasks }) => Effect.sync(() => tasks.forEach(({ claim, id }) => tokens.set(id, claim.token)))
  const claim = (fields) =>
    store
      .claim({
        ...{ claim: owner, now: 100, taskList: "list", workflows: [], activities: ["Work", "Other"], maxRuns: 9 },
        ...{
          slots: 100,
          maxBytes: Infinity,
          runsDueAgainAt: 0,
          jobs: [],
          slotless: [],
          starved: [],
          paused: [],
          repeated: false,
          ...fields
        }
      })
      .pipe(Effect.tap(noteTokens))
  /** Claims for as long as the store says that more is due, and gives the ids. */
  const drain = Effect.fnUntraced(function* (fields) {
    const taken = []
    for (let claims = 0; claims < 200; claims++) {
      const { backlog, nextDueAt, tasks } = yield* claim(fields)
      taken.push(...tasks.map(({ id }) => id))
      if (!(backlog && tasks.length > 0) && (nextDueAt ?? Infinity) > (fields?.now ?? 100)) return taken
    }
    throw new Error("The store never stops saying that more is due.")
  })
  yield* store.commit([create])
  return {
    claim,
    drain,
    write,
    take: (fields) => Effect.map(claim(fields), ({ tasks }) => tasks.map(({ id }) => id)),
    add: (addTasks) => write({ addTasks }),
    end: (ids) =>
      store.commit(
        ids.map((id) => ({
          ...{ _tag: "EndTask", key: "r", id, token: tokens.get(id) ?? null },
          ...{ seen: null, hasLimit: true, at: 0, message: "ended" }
        }))
      )
  }
})

describe.each(Object.entries(stores))("a claim on the %s store", (_, makeStore) => {
  const test = (name, body) =>
    it.effect(name, () => Effect.flatMap(Effect.flatMap(makeStore, drive), (store) => Effect.gen(() => body(store))))

  test("takes the oldest tasks, whatever their limits", function* ({ add, end, take }) {
    const limits = [atOnce("z"), null, atOnce("z"), atOnce("b"), null, atOnce("a")]
    yield* add(limits.map((limit, id) => task(id, limit, { dueAt: id })))
    expect(yield* take({ slots: 3 })).toEqual([0, 1, 3])
    yield* end([0])
    expect(yield* take({ slots: 2 })).toEqual([2, 4])
  })

  test("takes tasks one at a time that became due together, and were stored in any order", function* ({ add, drain }) {
    yield* add([3, 2, 1].map((id) => task(id, null)))
    expect((yield* drain({ slots: 1 })).sort()).toEqual([1, 2, 3])
  })

  test("finds its pinned task among the keys of those that are pinned elsewhere", function* ({ add, take }) {
    yield* add(range(20).map((id) => task(id, null, { fairness: 1 + id, pin: id === 19 ? owner.worker : "b" })))
    expect(yield* take({ slots: 1 })).toEqual([19])
  })

  test("gets past full keys, keys that wait and a long queue", function* ({ add, claim, drain }) {
    yield* add([
      ...range(150).map((id) => task(id, atOnce(`full ${id}`), { claim: owner })),
      ...range(150).map((id) => task(1000 + id, atOnce(`full ${id}`))),
      ...range(150).map((id) => task(2000 + id, atOnce(`backoff ${id}`), { dueAt: 900 })),
      ...range(300).map((id) => task(3000 + id, every("long", 500))),
      task(4000, atOnce("free"), { dueAt: 50 })
    ])
    expect(yield* drain()).toEqual([3000, 4000])
    expect(yield* claim()).toEqual({ runs: [], tasks: [], nextDueAt: 600, backlog: null })
  })

  test("admits each task by its own concurrency, and lets none pass one that waits", function* ({ add, drain, end }) {
    const concurrencies = [3, 3, 1, 3, 3, 3]
    yield* add(concurrencies.map((most, id) => task(id, atOnce("l", most), { activity: id > 2 ? "Other" : "Work" })))
    expect(yield* drain()).toEqual([0, 1])
    yield* end([0])
    expect(yield* drain()).toEqual([])
    yield* end([1])
    expect(yield* drain()).toEqual([2, 3, 4])
  })

  test("shares a limit between task lists, handlers and pins", function* ({ add, drain, end }) {
    const others = [{ taskList: "far" }, { activity: "Rare" }, { pin: "b" }]
    yield* add([{}, ...others].map((fields, id) => task(id, atOnce("l"), { dueAt: id, ...fields })))
    const workers = [{ taskList: "far" }, { activities: ["Rare"] }, { claim: { worker: "b", token: "b1" } }]
    expect(yield* drain()).toEqual([0])
    for (const [index, worker] of workers.entries()) {
      expect(yield* drain(worker)).toEqual([])
      yield* end([index])
      expect({ byOther: yield* drain(), byWorker: yield* drain(worker) }).toEqual({
        byOther: [],
        byWorker: [index + 1]
      })
    }
  })

  test("takes a task that skips its backoff, and none that is cancelled or too late", function* (store) {
    const fields = [{}, { deadline: 50 }, { dueAt: 900 }]
    yield* store.add(fields.map((own, id) => task(id, atOnce("l"), own)))
    yield* store.write({ cancelTasks: [0] })
    expect(yield* store.drain()).toEqual([])
    yield* store.write({ hastenTasks: [{ id: 2, deadline: null }] })
    expect(yield* store.drain()).toEqual([2])
  })

  test("keeps the rate of a key that has no task for a while", function* ({ add, drain, end }) {
    yield* add([task(0, every("l", 500))])
    yield* end(yield* drain())
    yield* drain({ now: 200 })
    yield* add([task(1, every("l", 500))])
    expect({ early: yield* drain({ now: 599 }), onTime: yield* drain({ now: 600 }) }).toEqual({
      early: [],
      onTime: [1]
    })
  })

  test("neither gives nor announces a due run to a worker that has no room for one", function* ({ claim, write }) {
    yield* write({ wakeAt: 50 })
    expect(yield* claim({ workflows: ["Flow"], maxRuns: 0 })).toMatchObject({ runs: [], tasks: [], nextDueAt: null })
    expect((yield* claim({ workflows: ["Flow"] })).runs).toHaveLength(1)
  })

  for (const [kind, limitOf] of Object.entries({ plain: () => null, limited: (id) => every(`l${id}`, 500) })) {
    test(`stops taking ${kind} tasks at its budget of bytes`, function* ({ add, claim }) {
      yield* add(range(5).map((id) => task(id, limitOf(id), { dueAt: id, spec: "語語", progress: "1234" })))
      const within = (maxBytes, fields) =>
        Effect.map(claim({ maxBytes, ...fields }), ({ nextDueAt, tasks }) => ({
          taken: tasks.map(({ id }) => id),
          nextDueAt
        }))
      expect(yield* within(0)).toEqual({ taken: [], nextDueAt: 100 })
      expect(yield* within(11)).toEqual({ taken: [0, 1], nextDueAt: 100 })
      expect(yield* within(20, { repeated: true })).toEqual({ taken: [0, 1], nextDueAt: 100 })
      expect(yield* within(10)).toEqual({ taken: [2], nextDueAt: 100 })
      expect(yield* within(11)).toEqual({ taken: [3, 4], nextDueAt: null })
    })
  }
})

const postgres = (schema, connection) =>
  openPostgres({ connection: { url: Redacted.make(inject("postgresUrl")), ...connection }, schema, timeout: 30_000 })
const sqlite = () => openSqlite(`${folderWith()}/pulse.db`)

const rowsOfLimits = ({ sql, table }) =>
  sql`SELECT name FROM ${table("limits")} UNION ALL SELECT limit_name FROM ${table("limited_queues")}`

describe.each([
  ["SQLite", sqlite],
  ["PostgreSQL", () => postgres(newSchema())]
])("the limits on %s", (_, open) => {
  it.live("leave no rows once they are idle", () =>
    Effect.gen(function* () {
      const dialect = yield* open()
      const { add, drain, end } = yield* drive(makeSqlStore(dialect))
      yield* add([task(0, atOnce("a")), task(1, every("b", 500)), task(2, atOnce("c"), { activity: "Nobody's" })])
      yield* end([...(yield* drain()), 2])
      yield* drain()
      expect(yield* rowsOfLimits(dialect)).toEqual([{ name: "b" }])
      yield* add([task(3, atOnce("a"))])
      yield* end(yield* drain({ now: 600 }))
      expect(yield* rowsOfLimits(dialect)).toEqual([])
    })
  )

  it.live("hold, and lose no task, while workers add, claim and end tasks at once", () =>
    Effect.gen(function* () {
      const store = makeSqlStore(yield* open())
      const { add, claim, end } = yield* drive(store)
      const [running, ended] = [[0, 0, 0], new Set()]
      const work = Effect.fnUntraced(function* (worker) {
        const own = range(25, 25 * worker)
        while (ended.size < 100) {
          const limited = (id) => task(id, atOnce(String(id % 3), 2), { activity: id % 2 ? "Work" : "Other" })
          yield* add(own.splice(0, 2).map(limited))
          const { tasks } = yield* claim({ slots: 2 })
          for (const { id } of tasks) expect(++running[id % 3]).toBeLessThanOrEqual(2)
          yield* Effect.sleep(1)
          for (const { id } of tasks) running[id % 3]--
          yield* end(tasks.map(({ id }) => id))
          for (const { id } of tasks) ended.add(id)
        }
      })
      yield* Effect.forEach(range(4), work, { concurrency: 4 })
      expect(yield* store.tasksOf("r")).toEqual([])
    })
  )
})

describe("the cost of a claim", () => {
  /** Adds keys that are full, wait for their rate or are in backoff, and tasks in one long queue. */
  const crowd = Effect.fnUntraced(function* ({ add, drain }, count) {
    const kinds = [
      (id, n) => task(id, atOnce(`full ${n}`), { claim: owner }),
      (id, n) => task(id, atOnce(`full ${n}`)),
      (id, n) => task(id, every(`rate ${n}`, 500)),
      (id, n) => task(id, every(`rate ${n}`, 500)),
      (id, n) => task(id, atOnce(`backoff ${n}`), { dueAt: 900 }),
      (id) => task(id, atOnce("long"))
    ]
    yield* add(range(count).flatMap((n) => kinds.map((make, kind) => make(10 + 6 * n + kind, n))))
    yield* drain()
  })

  /** One task ends in the long queue, and one comes with a key of its own. */
  const step = Effect.fnUntraced(function* ({ add, end, take }, id) {
    yield* end([15 + 6 * id])
    yield* add([task(id, atOnce(`new ${id}`), { dueAt: 1 })])
    expect(yield* take()).toEqual([21 + 6 * id, id])
  })

  /** Adds a backlog from so many tenants, and takes the task of the one whose turn it is. */
  const tenants = Effect.fnUntraced(function* ({ add, take }, count) {
    yield* add(range(6 * count).map((n) => task(10 + n, null, { fairness: 1 + (n % count), dueAt: n / 1000 })))
    const [first] = yield* take({ slots: 1 })
    expect(first).toBe(10)
  })

  /** A new tenant's urgent task goes first, and the next in turn follows. */
  const stepOfTenant = Effect.fnUntraced(function* ({ add, take }, id) {
    yield* add([task(id, null, { priority: 1, fairness: 5000 + id, dueAt: 99 })])
    expect(yield* take({ slots: 2 })).toEqual([id, 11 + id])
  })

  const cases = { limits: [crowd, step], "fairness keys": [tenants, stepOfTenant] }

  it.live.each(Object.keys(cases))("is a few rows on PostgreSQL, among thousands that wait with %s", (name) =>
    Effect.gen(function* () {
      const [schema, [fill, next]] = [newSchema(), cases[name]]
      const dialect = yield* postgres(schema, { maxConnections: 1 })
      const store = yield* drive(makeSqlStore(dialect))
      yield* fill(store, 1000)
      yield* next(store, 0)
      const [before, , after] = yield* Effect.all([
        rowsVisited(dialect, schema),
        next(store, 1),
        rowsVisited(dialect, schema)
      ])
      expect(after - before).toBeGreaterThan(0)
      expect(after - before).toBeLessThan(100)
    })
  )

  /** A store on PostgreSQL, with a snapshot held as a backup holds one. */
  const besideSnapshot = Effect.gen(function* () {
    const schema = newSchema()
    const dialect = yield* postgres(schema, { maxConnections: 1 })
    const store = yield* drive(makeSqlStore(dialect))
    const backup = connectTo(inject("postgresUrl"))
    yield* Effect.promise(() => backup("BEGIN ISOLATION LEVEL REPEATABLE READ").then(() => backup("SELECT 1")))
    return { dialect, schema, store }
  })

  it.live("is a few rows on PostgreSQL, beside a snapshot that keeps a thousand which have left the queue", () =>
    Effect.gen(function* () {
      const { dialect, schema, store } = yield* besideSnapshot
      yield* store.add(range(1000).map((id) => task(id, null, { dueAt: id })))
      expect(yield* store.drain({ now: 5000 })).toHaveLength(1000)
      yield* store.take({ now: 5001 })
      const before = yield* entriesRead(dialect, schema)
      yield* store.write({ at: 5002, addTasks: [task(1000, null, { dueAt: 5002 })] })
      expect(yield* store.take({ now: 5002 })).toEqual([1000])
      expect((yield* entriesRead(dialect, schema)) - before).toBeLessThan(100)
      // Nothing announces this one, since nothing watches the store.
      yield* store.write({ at: 5003, addTasks: [task(1001, null, { dueAt: 0 })] })
      expect(yield* store.take({ now: 15_000 })).toEqual([1001])
    })
  )

  it.live("is a few rows on PostgreSQL, however many have left the queue that were due after the horizon", () =>
    Effect.gen(function* () {
      const { dialect, schema, store } = yield* besideSnapshot
      yield* store.add(range(1001).map((id) => task(id, null, { dueAt: id === 1000 ? 150 : 10_000 })))
      expect(yield* store.claim({ horizon: 200 })).toMatchObject({ tasks: [], nextDueAt: 150 })
      yield* store.write({ removeTasks: range(1001) })
      const removed = yield* entriesRead(dialect, schema)
      expect(yield* store.claim({ horizon: 200 })).toMatchObject({ tasks: [], nextDueAt: null })
      expect((yield* entriesRead(dialect, schema)) - removed).toBeLessThan(100)
    })
  )

  it.live(
    "is a few rows for a write on PostgreSQL, when ANALYZE has found a table empty that a snapshot keeps full",
    () =>
      Effect.gen(function* () {
        const { dialect, schema, store } = yield* besideSnapshot
        yield* store.add(range(1000).map((id) => task(id, null)))
        yield* store.write({ removeTasks: range(1000) })
        yield* dialect.write(dialect.sql`ANALYZE ${dialect.table("tasks")}`)
        yield* store.add([task(1000, null), task(1001, null)])
        const before = yield* entriesRead(dialect, schema)
        expect(yield* store.write({ removeTasks: [1000], cancelTasks: [1001] })).toEqual([true])
        expect((yield* entriesRead(dialect, schema)) - before).toBeLessThan(100)
      })
  )

  it.live("has no scan of a table, and reads each queue by its index, on SQLite", () =>
    Effect.gen(function* () {
      const filename = `${folderWith()}/pulse.db`
      const dialect = yield* openSqlite(filename)
      const sent = new Set()
      const note = (statements) => {
        for (const statement of Object.values(statements)) if (statement) sent.add(statement.compile()[0])
        return statements
      }
      const store = yield* drive(
        makeSqlStore({
          ...dialect,
          read: (statements) => dialect.read(note(statements)),
          write: (statement, options) => dialect.write(note([statement])[0], options),
          transact: (first, decide) =>
            dialect.transact(note(first), (rows) => {
              const decision = decide(rows)
              note({ ...decision.writes, ...decision.last })
              return decision
            })
        })
      )
      yield* crowd(store, 2)
      yield* step(store, 0)
      yield* store.add([task(1, null, { priority: 1, fairness: 5000 })])
      expect(yield* store.take()).toEqual([1])
      using database = new DatabaseSync(filename, { readOnly: true })
      const steps = [...sent].flatMap((text) => database.prepare(`EXPLAIN QUERY PLAN ${text}`).all())
      const details = steps.map(({ detail }) => detail)
      expect(
        details.filter((detail) => /^SCAN (v3_\w+|run|waiter|ready|limited|parent|stored)\b/.test(detail))
      ).toEqual([])
      const ofQueues = details.filter((detail) => /^SEARCH .*\(queue=/.test(detail))
      expect(ofQueues.length).toBeGreaterThan(20)
      expect(details.filter((detail) => /^MATERIALIZE (waiter|ready)/.test(detail))).toEqual([])
      expect(ofQueues.filter((detail) => !/INDEX \w+_(queued|with_key) \(queue=\?/.test(detail))).toEqual([])
    })
  )
})

it.effect("keeps a time queue of many pages in order", () =>
  Effect.gen(function* () {
    const [queue, times] = [new TimeQueue(), new Map()]
    for (let change = 0; change < 10_000; change++) {
      const [item, time] = [yield* Random.nextIntBetween(0, 3000), yield* Random.nextIntBetween(-10, 50)]
      const at = time < 0 ? null : time
      if (times.get(item) !== at) times.delete(item)
      if (at !== null) times.set(item, at)
      queue.set(item, at)
    }
    const sorted = [...times].sort((a, b) => a[1] - b[1])
    expect(queue.due(20, Infinity)).toEqual(sorted.filter(([, at]) => at <= 20).map(([item]) => item))
    expect({ after20: queue.next(20), after50: queue.next(50) }).toEqual({ after20: 21, after50: Infinity })
    for (const [item, at] of sorted) {
      expect(queue.first).toMatchObject({ item, at })
      queue.set(item, null)
    }
    expect(queue.first).toBeUndefined()
  }).pipe(Random.withSeed(1))
)
