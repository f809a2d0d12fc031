// ExactlyOnce, in an app's own database of either kind.
import { PgClient } from "@effect/sql-pg"
import { SqliteClient } from "@effect/sql-sqlite-node"
import { describe, expect, inject, it } from "@effect/vitest"
import { Deferred, Effect, Fiber, Layer, Option, Redacted, Schema, String as Str } from "effect"
import { Activity, Engine, Keys, Runs, Worker, Workflow } from "effect-pulse"
import * as ExactlyOnce from "effect-pulse/ExactlyOnce"
import * as Outbox from "effect-pulse/Outbox"
import * as Sqlite from "effect-pulse/Sqlite"
import { TestEngine } from "effect-pulse/testing"
import { Reactivity } from "effect/reactivity"
import { SqlClient } from "effect/sql"
import { once } from "node:events"
import { connect, createServer } from "node:net"
import { runPulse } from "../support/command.ts"
import { folderWith } from "../support/files.ts"
import { startPgBouncer } from "../support/postgres.ts"
import { newSchema } from "../support/stores.ts"

const retry = { delay: 1, maxJitter: 0 }
const Book = Activity.make("Book", { payload: Schema.Int, success: Schema.Date, retry })
const until = (check) => Effect.repeat(Effect.delay(check, 10), { until: Boolean })
const codeOf = (call) => Effect.map(Effect.flip(call), ({ reason }) => reason.code ?? reason._tag)
const transient = Effect.fail({ status: 503 })

const names = { transformResultNames: Str.snakeToCamel, transformQueryNames: Str.camelToSnake }
const postgres = (url = inject("postgresUrl"), options = {}) =>
  PgClient.layer({ url: Redacted.make(url), ...names, ...options })
const clients = {
  SQLite: () => SqliteClient.layer({ filename: `${folderWith()}/app.db`, ...names }),
  PostgreSQL: postgres
}

/** A ledger, and the name of a table for ExactlyOnce. */
const makeApp = Effect.gen(function* () {
  const [sql, table] = [yield* SqlClient.SqlClient, newSchema()]
  const ledger = sql.literal(`${table}_ledger`)
  yield* sql`CREATE TABLE ${ledger} (cents integer)`
  const insert = (cents) => SqlClient.SqlClient.use((own) => own`INSERT INTO ${ledger} VALUES (${cents})`)
  return {
    sql,
    table,
    ledger,
    insert,
    book: (cents) => Effect.as(insert(cents), new Date(cents)),
    booked: Effect.map(sql`SELECT cents FROM ${ledger} ORDER BY cents`, (rows) => rows.map(({ cents }) => cents)),
    rows: sql`SELECT result FROM ${sql.literal(table)}`,
    /** Runs calls with no engine. */
    locally: (handlers, calls, options) =>
      Effect.provide(calls, Layer.provideMerge(Activity.layerLocal(handlers), ExactlyOnce.layer({ table, ...options })))
  }
})

const testOn =
  (client) =>
  (title, body, run = it.live) =>
    run(title, () =>
      Effect.provide(
        Effect.flatMap(makeApp, (app) => Effect.gen(() => body(app))),
        client()
      ).pipe(Effect.scoped)
    )

const wrapped = (handler, activity = Book) => activity.implement(ExactlyOnce.inTransaction(activity, handler))

describe.each(Object.keys(clients))("on %s", (name) => {
  const test = testOn(clients[name])

  test("rolls back a failure and an interruption, and starts over whatever a checkpoint says", function* (app) {
    const [hangs, checkpoints] = [yield* Deferred.make(), []]
    const ends = [transient, Effect.andThen(Deferred.succeed(hangs, true), Effect.never), Effect.void]
    const handler = wrapped((_, { checkpoint, heartbeat }) => {
      const number = checkpoints.push(Option.getOrNull(checkpoint))
      return Effect.tap(app.book(number), Effect.andThen(heartbeat("booked"), ends[number - 1]))
    })
    const calls = Effect.andThen(Effect.race(Book.execute(0), Deferred.await(hangs)), Book.execute(0))
    expect({ result: yield* app.locally([handler], calls), booked: yield* app.booked, checkpoints }).toEqual({
      result: new Date(3),
      booked: [3],
      checkpoints: [null, null, null]
    })
  })

  test("gives the calls of one key one result, and refuses the key for another payload", function* (app) {
    const Refund = Activity.make("Refund", { payload: Schema.Int })
    const handlers = [wrapped((cents) => Effect.tap(app.book(cents), Effect.sleep(20))), wrapped(app.insert, Refund)]
    const key = { idempotencyKey: "invoice 7" }
    const calls = Effect.all({
      repeats: Effect.forEach([7, 7, 7, 7], (cents) => Book.execute(cents, key), { concurrency: 4 }),
      otherPayload: codeOf(Book.execute(8, key)),
      otherActivity: Effect.asVoid(Effect.all([Refund.execute(-7, key), Refund.execute(-7, key)])),
      otherCalls: Effect.all([Book.execute(1), Book.execute(1)]),
      booked: app.booked
    })
    expect(yield* app.locally(handlers, calls)).toEqual({
      repeats: Array(4).fill(new Date(7)),
      otherPayload: "IDEMPOTENCY_KEY_REUSED",
      otherCalls: [new Date(1), new Date(1)],
      booked: [-7, 1, 1, 7]
    })
  })

  test("commits nothing with a result that cannot be stored", function* (app) {
    const Odd = Activity.make("Odd", {
      payload: Schema.Int,
      success: Schema.Union([Schema.String, Schema.Redacted(Schema.Int)])
    })
    const results = [5, "x".repeat(2 ** 21 - 100), Redacted.make(1)]
    const handler = wrapped((index) => Effect.as(app.insert(index), results[index]), Odd)
    const codes = yield* app.locally(
      [handler],
      Effect.forEach([0, 1, 2], (index) => codeOf(Odd.execute(index)))
    )
    expect({ codes, booked: yield* app.booked, rows: yield* app.rows }).toEqual({
      codes: ["INVALID_RESULT", "PayloadTooLarge", "INVALID_RESULT"],
      booked: [],
      rows: []
    })
  })

  test("joins an outer transaction, and is rolled back with it", function* (app) {
    const call = Book.execute(1, { idempotencyKey: "a" })
    const undone = Effect.flip(app.sql.withTransaction(Effect.andThen(call, transient)))
    const calls = Effect.all([undone, app.booked, app.sql.withTransaction(call), call, app.booked])
    const [, afterRollback, , , afterCommit] = yield* app.locally([wrapped(app.book)], calls)
    expect({ afterRollback, afterCommit }).toEqual({ afterRollback: [], afterCommit: [1] })
  })

  test("refuses what would put writes outside its transaction, or skip them", function* (app) {
    const bookOnce = ExactlyOnce.inTransaction(Book, app.book)
    const twice = Book.implement((cents, attempt) => Effect.andThen(bookOnce(cents, attempt), bookOnce(2, attempt)))
    const elsewhere = Book.implement((cents, attempt) => Effect.provide(bookOnce(cents, attempt), clients.SQLite()))
    const messages = yield* Effect.forEach([twice, elsewhere], (handler) =>
      Effect.map(Effect.flip(app.locally([handler], Book.execute(1))), ({ reason }) => reason.message)
    )
    expect({ messages, booked: yield* app.booked }).toEqual({
      messages: [expect.stringContaining("twice in one attempt"), expect.stringContaining("another SqlClient")],
      booked: [1]
    })
  })

  test("refuses a write through a service's own client, and lets that read", function* (app) {
    const other = yield* SqliteClient.make({ filename: ":memory:" }).pipe(Effect.provide(Reactivity.layer))
    yield* other`CREATE TABLE notes (n integer)`
    const writes = [
      other`INSERT INTO notes VALUES (1)`,
      other.withTransaction(other`WITH one AS (SELECT 1) UPDATE notes SET n = 2`),
      other.withoutTransforms().unsafe("/* all */ delete from notes")
    ]
    const call = (step) => app.locally([wrapped((cents) => Effect.andThen(step, app.book(cents)))], Book.execute(1))
    for (const write of writes) expect((yield* Effect.flip(call(write))).message).toContain("another SqlClient")
    yield* call(Effect.andThen(other`SELECT n FROM notes`, app.sql.withoutTransforms()`DELETE FROM ${app.ledger}`))
    expect({ notes: yield* other`SELECT n FROM notes`, booked: yield* app.booked }).toEqual({ notes: [], booked: [1] })
  })

  test("commits the outbox's rows with the handler, and only its own client's", function* (app) {
    const Mail = Activity.make("Mail")
    const handler = wrapped((cents, { number }) =>
      Effect.andThen(
        Outbox.start(Mail, undefined, { id: `mail ${number}` }),
        number === 1 ? transient : app.book(cents)
      )
    )
    const outbox = Outbox.layer({ table: `${app.table}_out` })
    const started = until(Effect.map(Runs.list(), (runs) => runs.length > 0 && runs.map(({ id }) => id)))
    const onOwn = Effect.provide(Effect.andThen(app.locally([handler], Book.execute(1)), started), outbox)
    const onOther = Effect.provide(
      Effect.flip(app.locally([handler], Book.execute(2))),
      Layer.provide(outbox, clients.SQLite())
    )
    const [ids, { message }] = yield* Effect.provide(Effect.all([onOwn, onOther]), Engine.layerMemory)
    expect({ ids, message }).toEqual({ ids: ["mail 2"], message: expect.stringContaining("another SqlClient") })
  })

  test("encrypts a result as its engine does, and moves it to the next key", function* (app) {
    const Issue = Activity.make("Issue", { success: Schema.Redacted(Schema.String) })
    const handlers = [wrapped(() => Effect.as(app.insert(1), Redacted.make("hush")), Issue)]
    const folder = folderWith()
    const withKeys = (file, ids, steps) => {
      const keys = ids.map((id) => ({ id, key: Redacted.make(btoa(id.repeat(32))) }))
      const engine = Sqlite.layer({ filename: `${folder}/${file}.db`, encryption: { keys } })
      const worker = Layer.provide(Worker.layer({ handlers }), ExactlyOnce.layer({ table: app.table }))
      return Effect.provide(steps, Layer.provideMerge(worker, engine))
    }
    const issue = Effect.flatMap(Issue.start(undefined, { idempotencyKey: "k", retry }), (job) => job.result)
    const [first, [{ result: sealed }]] = yield* withKeys("one", ["a"], Effect.all([issue, app.rows]))
    const withoutKey = yield* withKeys("two", ["c"], codeOf(issue))
    const { left } = yield* withKeys("one", ["b", "a"], Keys.reencrypt())
    const repeat = yield* withKeys("one", ["b"], issue)
    expect({ values: [first, repeat].map(Redacted.value), withoutKey, left, booked: yield* app.booked }).toEqual({
      values: ["hush", "hush"],
      withoutKey: "RESULT_UNREADABLE",
      left: 0,
      booked: [1]
    })
    expect(sealed).toMatch(/^sealed:a:(?!.*hush)/s)
  })

  test("makes its tables from several processes at once", function* ({ table }) {
    const open = Effect.provide(Effect.void, ExactlyOnce.layer({ table }), { local: true })
    yield* Effect.all([open, open, open, open], { concurrency: 4 })
  })

  test("removes old rows, and keeps a key that a call has chosen", function* (app) {
    const call = Book.execute(2, { idempotencyKey: "a" })
    const removed = until(Effect.map(app.rows, (rows) => rows.every(({ result }) => result === null) && rows))
    const calls = Effect.all([Book.execute(1), call, removed, codeOf(call), Book.execute(3), app.booked])
    const [, , rows, code, , booked] = yield* app.locally([wrapped(app.book)], calls, { retention: 300 })
    expect({ rows, code, booked }).toEqual({ rows: [{ result: null }], code: "RESULT_REMOVED", booked: [1, 2, 3] })
  })
})

it.live("has pulse keys ask for its table, and then count its results", () =>
  Effect.gen(function* () {
    const [folder, key] = [folderWith(), btoa("a".repeat(32))]
    const [filename, app] = [`${folder}/pulse.db`, `${folder}/app.db`]
    const engine = Sqlite.layer({ filename, encryption: { keys: [{ id: "a", key: Redacted.make(key) }] } })
    const local = Layer.provide(Activity.layerLocal([wrapped(() => Effect.succeed(new Date(1)))]), ExactlyOnce.layer())
    yield* Effect.provide(Book.execute(1), Layer.provide(local, [engine, SqliteClient.layer({ filename: app })]))
    const keys = (...flags) =>
      Effect.promise(() => runPulse(["keys", "--db", filename, ...flags], { PULSE_KEYS: `a:${key}` }))
    expect({ without: yield* keys(), with: yield* keys("--exactly-once", app) }).toEqual({
      without: { code: 1, output: expect.stringContaining("The table pulse_once/") },
      with: { code: 0, output: expect.stringMatching(/^a +1 /m) }
    })
  })
)

describe("months later", () => {
  const Pay = Workflow.make("Pay", { payload: Schema.Int, success: Schema.Date })
  /** The first attempt at each amount fails with a status, after its commit or, for a negative amount, before it. */
  const test = (title, status, body, steps) =>
    testOn(clients.SQLite)(
      title,
      function* (app) {
        const [bookOnce, seen] = [ExactlyOnce.inTransaction(Book, app.book), new Set()]
        const book = Book.implement((cents, attempt) => {
          if (seen.has(cents)) return bookOnce(cents, attempt)
          seen.add(cents)
          return Effect.andThen(cents < 0 ? Effect.void : bookOnce(cents, attempt), Effect.fail({ status }))
        })
        const engine = TestEngine.layer([book, Pay.implement(body)])
        const layer = Layer.provideMerge(engine, ExactlyOnce.layer({ table: app.table, retention: "3 days" }))
        yield* Effect.provide(TestEngine.run(Effect.gen(() => steps(app))), layer)
      },
      it.effect
    )
  const none = { retry: { maxAttempts: 0 } }
  const wait = Effect.sleep("4 days")

  test("a resume runs nothing unless it is allowed", 400, Book.execute, function* (app) {
    yield* Effect.all([Effect.flip(Pay.execute(1, { id: "done" })), Effect.flip(Pay.execute(-1, { id: "undone" }))])
    yield* wait
    const resumed = (id) => Effect.andThen(Runs.resume(id), Pay.result(id))
    const [done, undone] = [yield* codeOf(resumed("done")), yield* Effect.flip(resumed("undone"))]
    const isAllowed = yield* ExactlyOnce.allow(/allow\("(\w+)"\)/.exec(undone.message)[1])
    expect({ done, isAllowed, result: yield* resumed("undone"), booked: yield* app.booked }).toEqual({
      done: "REPEAT_TOO_LATE",
      isAllowed: true,
      result: new Date(-1),
      booked: [-1, 1]
    })
  })

  const cases = {
    "a retry": (cents) => Book.execute(cents, { retry: { delay: "4 days", maxDelay: "4 days" } }),
    "an equal call, however often it is made": (cents) =>
      Effect.catch(Book.execute(cents, none), () =>
        Effect.andThen(wait, Effect.retry(Book.execute(cents), { times: 2 }))
      ),
    "an equal call after continueAsNew": (cents) =>
      cents === 0
        ? Book.execute(1)
        : Effect.catch(Book.execute(cents, none), () => Effect.andThen(wait, Pay.continueAsNew(0)))
  }
  for (const [name, body] of Object.entries(cases))
    test(`${name} runs nothing`, 503, body, function* (app) {
      expect({ code: yield* codeOf(Pay.execute(1)), booked: yield* app.booked }).toEqual({
        code: "REPEAT_TOO_LATE",
        booked: [1]
      })
    })

  const twice = (cents) =>
    Effect.all([Book.execute(cents), wait, Book.execute(-cents)]).pipe(Effect.map((all) => all[2]))
  test("a new call of an old run is retried as usual", 503, twice, function* (app) {
    expect({ result: yield* Pay.execute(1), booked: yield* app.booked }).toEqual({
      result: new Date(-1),
      booked: [-1, 1]
    })
  })
})

describe("only on PostgreSQL", () => {
  const test = testOn(postgres)
  const through = (url, effect) => Effect.provide(effect, postgres(url, { prepare: false }))
  const asRole = (username) => Object.assign(new URL(inject("postgresUrl")), { username }).href

  /** A proxy that cuts the connection in place of the first reply to the COMMIT of a transaction that has booked. */
  const losingCommit = Effect.acquireRelease(
    Effect.promise(async () => {
      let hasCut = false
      const server = createServer((client) => {
        const database = connect(new URL(inject("postgresUrl")).port, "127.0.0.1")
        let hasBooked = false
        client.on("data", (data) => ((hasBooked ||= data.includes("_ledger")), database.write(data)))
        database.on("data", (data) =>
          !hasCut && hasBooked && data.includes("COMMIT") ? ((hasCut = true), client.destroy()) : client.write(data)
        )
        for (const socket of [client, database])
          socket.on("error", () => {}).on("close", () => (client.destroy(), database.destroy()))
      })
      await once(server.listen(0, "127.0.0.1"), "listening")
      return { server, url: `postgres://pulse@127.0.0.1:${server.address().port}/postgres`, hasCut: () => hasCut }
    }),
    ({ server }) => Effect.sync(() => server.close())
  )

  test("gives the result of a commit whose reply was lost", function* (app) {
    const proxy = yield* losingCommit
    const result = yield* through(proxy.url, app.locally([wrapped(app.book)], Book.execute(1)))
    expect({ result, hasCut: proxy.hasCut(), booked: yield* app.booked }).toEqual({
      result: new Date(1),
      hasCut: true,
      booked: [1]
    })
  })

  test("fails if the handler has caught an error outside a savepoint", function* (app) {
    const bad = app.sql`SELECT 1 / 0`
    const handler = wrapped((cents) =>
      Effect.tap(app.book(cents), Effect.ignore(cents === 1 ? bad : app.sql.withTransaction(bad)))
    )
    const [code] = yield* app.locally([handler], Effect.all([codeOf(Book.execute(1)), Book.execute(2)]))
    expect({ code, booked: yield* app.booked }).toEqual({ code: "TRANSACTION_ABORTED", booked: [2] })
  })

  test("outwaits a frozen attempt behind PgBouncer, which then commits nothing", function* (app) {
    const bouncer = yield* Effect.acquireRelease(
      Effect.promise(() => startPgBouncer(inject("postgresUrl"), 2)),
      ({ stop }) => Effect.promise(stop)
    )
    const [frozen, thawed] = [yield* Deferred.make(), yield* Deferred.make()]
    const freeze = Effect.flatMap(Deferred.succeed(frozen, true), (isFirst) =>
      isFirst ? Deferred.await(thawed) : Effect.void
    )
    const call = (options) => Book.execute(1, { idempotencyKey: "a", ...options })
    const calls = Effect.gen(function* () {
      const first = yield* Effect.forkChild(call())
      const second = yield* Effect.andThen(
        Deferred.await(frozen),
        call({ retry: { maxAttempts: 0 }, timeouts: { heartbeat: 600 } })
      )
      yield* Deferred.succeed(thawed, true)
      return { first: yield* Fiber.join(first), second, booked: yield* app.booked }
    })
    const handlers = [wrapped((cents) => Effect.tap(app.book(cents), freeze))]
    expect(yield* through(bouncer.url, app.locally(handlers, calls, { idleTimeout: 1000 }))).toEqual({
      first: new Date(1),
      second: new Date(1),
      booked: [1]
    })
  })

  for (const level of ["repeatable read", "serializable"])
    test(`needs no retry at the level ${level}`, function* (app) {
      yield* app.sql.unsafe(`CREATE ROLE ${app.table} LOGIN SUPERUSER`)
      yield* app.sql.unsafe(`ALTER ROLE ${app.table} SET default_transaction_isolation = '${level}'`)
      const call = (cents) => Book.execute(cents, { idempotencyKey: `${cents}`, retry: { maxAttempts: 0 } })
      const calls = Effect.forEach([1, 1, 2, 2, 3, 3, 4, 4], call, { concurrency: 8 })
      yield* through(
        asRole(app.table),
        app.locally([wrapped((cents) => Effect.tap(app.book(cents), Effect.sleep(50)))], calls)
      )
      expect(yield* app.booked).toEqual([1, 2, 3, 4])
    })

  test("names the grant that a role lacks, and needs no other", function* (app) {
    const { sql, table } = app
    const call = through(asRole(table), app.locally([wrapped(app.book)], Book.execute(1)))
    const { message } = yield* Effect.andThen(sql.unsafe(`CREATE ROLE ${table} LOGIN`), Effect.flip(call))
    expect(message).toContain('Run "pulse migrate --exactly-once URL"')
    yield* app.locally([], sql.unsafe(`${/GRANT .* TO/.exec(message)[0]} ${table}`))
    expect(yield* Effect.andThen(sql.unsafe(`GRANT INSERT ON ${table}_ledger TO ${table}`), call)).toEqual(new Date(1))
  })
})
