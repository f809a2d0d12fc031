// The outbox, in an app's own database of either kind.
import { PgClient } from "@effect/sql-pg"
import { SqliteClient } from "@effect/sql-sqlite-node"
import { describe, expect, inject, it } from "@effect/vitest"
import { Clock, Deferred, Effect, Fiber, Layer, Redacted, Schema, String as Str, Tracer } from "effect"
import { Activity, Diagnosis, Engine, Runs, Signal, Worker, Workflow } from "effect-pulse"
import * as Outbox from "effect-pulse/Outbox"
import * as Sqlite from "effect-pulse/Sqlite"
import { copyFileSync } from "node:fs"
import { SqlClient } from "effect/sql"
import { openTable } from "../../src/outbox/table.ts"
import { Engine as EngineTag } from "../../src/runtime/contract/service.ts"
import { WorkflowError } from "../../src/runtime/model/WorkflowError.ts"
import { folderWith } from "../support/files.ts"
import { newSchema } from "../support/stores.ts"
import { recordLogs } from "../support/world.ts"

const Note = Signal.make("Note", Schema.Int)
const Collect = Workflow.make("Collect", { payload: { since: Schema.Date }, success: Schema.Array(Schema.Int) })
const Mail = Activity.make("Mail", { payload: Schema.Int, success: Schema.Int })
const collect = Effect.fnUntraced(function* () {
  const notes = []
  while (notes.at(-1) !== 0) notes.push(yield* Note.receive)
  return notes
})
const handlers = [Collect.implement(collect), Mail.implement((n) => Effect.succeed(n + 1))]
const payload = { since: new Date(5) }
const until = (check) => Effect.repeat(Effect.delay(check, 10), { until: Boolean })
const resultOf = (definition, id) =>
  Effect.retry(Effect.delay(definition.result(id), 10), { while: ({ reason }) => reason._tag === "NotFound" })

const refusedAre = (count) => until(Effect.map(Outbox.refused, (rows) => rows.length === count && rows))

/** Runs an Effect on a clock that is so many milliseconds ahead. */
const ahead = (millis, effect) =>
  Clock.clockWith((clock) => {
    const value = Effect.map(clock.currentTimeMillis, (now) => now + millis)
    return Effect.provideService(effect, Clock.Clock, Object.create(clock, { currentTimeMillis: { value } }))
  })

const encrypting = () => {
  const keys = [{ id: "other", key: Redacted.make(Buffer.alloc(32).toString("base64")) }]
  return Effect.provide(EngineTag, Sqlite.layer({ filename: `${folderWith()}/other.db`, encryption: { keys } }))
}

const names = { transformResultNames: Str.snakeToCamel, transformQueryNames: Str.camelToSnake }
const clients = {
  SQLite: () => SqliteClient.layer({ filename: `${folderWith()}/app.db`, ...names }),
  PostgreSQL: () => PgClient.layer({ url: Redacted.make(inject("postgresUrl")), ...names })
}

describe.each(Object.keys(clients))("on %s", (name) => {
  const test = (title, body) =>
    it.live(title, () => {
      const [table, logs] = [newSchema(), recordLogs()]
      const services = [clients[name](), Layer.provideMerge(Worker.layer({ handlers }), Engine.layerMemory), logs.layer]
      return Effect.gen(function* () {
        const sql = yield* SqlClient.SqlClient
        const isEmpty = Effect.map(sql`SELECT id FROM ${sql.literal(table)}`, (rows) => rows.length === 0)
        const withOutbox = (effect) => Effect.provide(effect, Outbox.layer({ table }), { local: true })
        yield* Effect.gen(() => body({ sql, isEmpty, logs, table, withOutbox }))
      }).pipe(Effect.provide(services))
    })

  test("relays a row from behind more than a batch that it has no key for", function* ({ sql, table, withOutbox }) {
    const { cipher } = yield* encrypting()
    yield* withOutbox(Effect.void)
    for (let n = 0; n < 150; n++) {
      const id = `sealed ${n}`
      yield* sql`INSERT INTO ${sql.literal(table)} (id, run, request) VALUES (${id}, ${id}, ${cipher.seal("{}", id, "json")})`
    }
    const [, result, refused] = yield* withOutbox(
      Effect.all([Outbox.start(Mail, 1, { id: "mail" }), resultOf(Mail, "mail"), Outbox.refused])
    )
    expect({ result, refused }).toEqual({ result: 2, refused: [] })
  })

  test("starts and signals what has committed, and nothing that was rolled back", function* ({
    isEmpty,
    sql,
    withOutbox
  }) {
    const place = (id) =>
      Effect.all([
        Outbox.start(Collect, payload, { id, labels: { a: "b" } }),
        Outbox.signal(Note, id, 7),
        Outbox.signal(Note, id, 0)
      ])
    yield* withOutbox(
      Effect.gen(function* () {
        yield* Effect.flip(sql.withTransaction(Effect.all([place("undone"), Effect.sleep(50), Effect.fail("no")])))
        const [, job] = yield* sql.withTransaction(Effect.all([place("done"), Outbox.start(Mail, 1, { priority: 1 })]))
        expect({ collected: yield* resultOf(Collect, "done"), mailed: yield* resultOf(Mail, job.id) }).toEqual({
          collected: [7, 0],
          mailed: 2
        })
        yield* until(isEmpty)
        const invalid = [
          Outbox.start(Collect, {}),
          Outbox.start(Collect, payload, { ifExists: "fail" }),
          Outbox.signal(Note, "done", "x")
        ]
        for (const call of invalid) expect((yield* Effect.flip(call)).reason._tag).toBe("Invalid")
      })
    )
    expect((yield* Runs.list({ labels: { a: "b" } })).map(({ id }) => id)).toEqual(["done"])
  })

  test("keeps order and repeats nothing, with three relays and an engine that loses its answers", function* ({
    isEmpty,
    withOutbox
  }) {
    const engine = yield* EngineTag
    let calls = 0
    const lost = new WorkflowError({ id: "", reason: { _tag: "StoreFailed", message: "lost" } })
    const losing = (call) => (request) => Effect.tap(call(request), () => (++calls % 97 === 1 ? lost : Effect.void))
    const flaky = { ...engine, start: losing(engine.start), signal: losing(engine.signal) }
    const notes = Array.from({ length: 120 }, (_, n) => 119 - n)
    const produce = (id) =>
      Effect.all([
        Outbox.start(Collect, payload, { id }),
        Effect.forEach(notes, (n) => Outbox.signal(Note, id, n)),
        until(isEmpty)
      ])
    const relays = Effect.forEach(["a", "b", "c"], (id) => withOutbox(produce(id)), { concurrency: 3 })
    yield* Effect.provideService(relays, EngineTag, flaky)
    expect(yield* Effect.forEach(["a", "b", "c"], Collect.result)).toEqual([notes, notes, notes])
  })

  test("hands over the rows of a process that has died", function* ({ withOutbox }) {
    const stuck = { ...(yield* EngineTag), start: () => Effect.never }
    const { id } = yield* Effect.provideService(withOutbox(Outbox.start(Mail, 1)), EngineTag, stuck)
    expect(yield* withOutbox(resultOf(Mail, id))).toBe(2)
  })

  test("repeats no row whose run is purged while a relay is paused with it, or has died", function* ({
    isEmpty,
    sql,
    withOutbox
  }) {
    const engine = yield* EngineTag
    const [hasRows, goOn, answered] = [yield* Deferred.make(), yield* Deferred.make(), yield* Deferred.make()]
    const pause = Effect.andThen(Deferred.succeed(hasRows, true), Deferred.await(goOn))
    const paused = {
      ...engine,
      start: (request) => Effect.andThen(pause, engine.start(request)),
      signal: (request) => Effect.ensuring(engine.signal(request), Deferred.succeed(answered, true))
    }
    const dying = { ...engine, signal: (request) => Effect.andThen(engine.signal(request), Effect.never) }
    const through = (own, effect) => Effect.provideService(withOutbox(effect), EngineTag, own)
    const rows = sql.withTransaction(
      Effect.all([Outbox.start(Collect, payload, { id: "a" }), Outbox.signal(Note, "a", 0)])
    )
    const stale = yield* Effect.forkChild(through(paused, Effect.andThen(rows, Deferred.await(answered))))
    yield* Effect.andThen(Deferred.await(hasRows), through(dying, resultOf(Collect, "a")))
    expect({ purged: yield* Runs.purge({ olderThan: 0 }), isEmpty: yield* isEmpty }).toEqual({
      purged: 1,
      isEmpty: false
    })
    yield* Effect.all([withOutbox(until(isEmpty)), Deferred.succeed(goOn, true), Fiber.join(stale)])
    expect(yield* Runs.list()).toEqual([])
  })

  test("delivers the signals that were stored before their run's start after it, in order", function* ({
    isEmpty,
    sql,
    withOutbox
  }) {
    const isRefused = (id) => until(Effect.map(Outbox.refused, (rows) => rows.some(({ run }) => run === id)))
    const [note, start] = [(id, n) => Outbox.signal(Note, id, n), (id) => Outbox.start(Collect, payload, { id })]
    const rows = Effect.all([
      sql.withTransaction(Effect.all([note("a", 1), note("a", 2), start("a"), note("a", 0)])),
      Effect.all([note("b", 1), isRefused("b"), note("b", 2), ahead(-60_000, start("b")), note("b", 0)]),
      sql.withTransaction(Effect.all([note("c", 1), note("c", 2), ahead(60_000, start("c")), note("c", 0)])),
      until(isEmpty)
    ])
    yield* withOutbox(rows)
    expect(yield* Effect.forEach(["a", "b", "c"], Collect.result)).toEqual(Array(3).fill([1, 2, 0]))
  })

  test("starts the next run of an id, and gives it no signal that came late for the last", function* ({ withOutbox }) {
    const steps = Effect.gen(function* () {
      yield* Effect.all([Collect.start(payload, { id: "ended" }), Note.send("ended", 0), Collect.result("ended")])
      for (const id of ["ended", "purged"]) yield* Effect.all([Outbox.signal(Note, id, 1), Outbox.signal(Note, id, 2)])
      const heads = yield* Effect.tap(refusedAre(2), Runs.purge({ olderThan: 0 }))
      for (const id of ["ended", "purged"]) yield* ahead(1001, Outbox.start(Collect, payload, { id }))
      yield* refusedAre(4)
      yield* Effect.forEach(heads, ({ id }) => Outbox.discard(id))
      const [discarded, retried] = yield* refusedAre(2)
      yield* Effect.all([Outbox.discard(discarded.id), Outbox.retry(retried.id)])
      for (const id of ["ended", "purged"]) yield* Outbox.signal(Note, id, 0)
      return { ended: yield* resultOf(Collect, "ended"), purged: yield* resultOf(Collect, "purged") }
    })
    expect(yield* withOutbox(steps)).toEqual({ ended: [0], purged: [2, 0] })
  })

  test("refuses no row that another relay has delivered meanwhile", function* ({ isEmpty, logs, withOutbox }) {
    const engine = yield* EngineTag
    const meanwhile = (request) => Effect.andThen(Collect.start(payload, { id: "a" }), engine.signal(request))
    const signal = (request) => Effect.tapError(engine.signal(request), () => meanwhile(request))
    const rows = withOutbox(Effect.andThen(Outbox.signal(Note, "a", 0), until(isEmpty)))
    yield* Effect.provideService(rows, EngineTag, { ...engine, signal })
    expect({ notes: yield* Collect.result("a"), logs: logs.lines }).toEqual({ notes: [0], logs: [] })
  })

  test("lists and diagnoses a row whose key no relay has, until one has it", function* ({
    isEmpty,
    sql,
    table: name,
    withOutbox
  }) {
    const [engine, { cipher }, table] = [yield* EngineTag, yield* encrypting(), yield* openTable(sql, name)]
    for (const id of ["kept", "dropped"]) {
      const request = cipher.seal('{"_tag":"Start","workflow":"Collect","payload":null}', id, "json", `request ${id}`)
      yield* table.insert({ id, run: id, request, starts: 1 })
    }
    yield* ahead(-5000, table.due(10))
    const findings = (count) => until(Effect.map(Diagnosis.ofOutboxes, (all) => all.length === count && all))
    const [{ evidence }] = yield* withOutbox(
      Effect.gen(function* () {
        yield* Effect.all([refusedAre(2), Outbox.signal(Note, "dropped", 1), Outbox.discard("dropped")])
        return yield* Effect.repeat(findings(1), { until: ([found]) => found.evidence.includes("1 refused") })
      })
    )
    expect(evidence).toMatch(/has 1 refused row and 1 unreadable row\.$/)
    const settled = Effect.gen(function* () {
      yield* Outbox.discard((yield* refusedAre(1))[0].id)
      yield* Effect.all([until(isEmpty), findings(0)])
    })
    yield* Effect.provideService(withOutbox(settled), EngineTag, { ...engine, cipher })
    expect((yield* Runs.list()).map(({ id }) => id)).toEqual(["kept"])
  })

  test("tells a start from a signal in the rows of release 0.2", function* ({ sql, table, withOutbox }) {
    yield* withOutbox(Effect.void)
    const requests = [
      { _tag: "Signal", signal: "Note", value: 0, key: "k" },
      { _tag: "Start", workflow: "Collect", payload: { since: payload.since } }
    ]
    for (const request of requests)
      yield* sql`INSERT INTO ${sql.literal(table)} (id, run, request) VALUES (${request._tag}, 'a', ${JSON.stringify(request)})`
    expect(yield* withOutbox(resultOf(Collect, "a"))).toEqual([0])
  })

  test("goes on after its tables are emptied, and past the longest id", function* ({ sql, table, withOutbox }) {
    const long = Array.from({ length: 1000 }, (_, n) => String.fromCharCode(0x4e00 + ((n * n * 7) % 20_000))).join("")
    const steps = Effect.all([
      sql`DELETE FROM ${sql.literal(table)}_rounds`,
      Outbox.signal(Note, long, 1),
      Outbox.signal(Note, long, 2),
      Outbox.start(Mail, 1, { id: "mail" }),
      resultOf(Mail, "mail")
    ])
    expect(yield* withOutbox(Effect.andThen(steps, refusedAre(1)))).toMatchObject([{ run: long }])
  })

  test("leaves a table of the app's that has the name of its own alone", function* ({ sql, table, withOutbox }) {
    const own = sql.literal(`${table}_rounds`)
    yield* Effect.all([sql`CREATE TABLE ${own} (id text)`, sql`INSERT INTO ${own} VALUES ('mine')`])
    expect((yield* Effect.flip(withOutbox(Effect.void))).message).toContain("give the outbox another name")
    expect(yield* sql`SELECT id FROM ${own}`).toEqual([{ id: "mine" }])
  })

  if (name === "PostgreSQL") {
    test("relays beside an open transaction that has discarded a row", function* ({ isEmpty, sql, withOutbox }) {
      const [discarded, relayed] = [yield* Deferred.make(), yield* Deferred.make()]
      const steps = Effect.gen(function* () {
        const [{ id }] = yield* Effect.andThen(Outbox.signal(Note, "none", 1), refusedAre(1))
        const open = Effect.all([Deferred.complete(discarded, Outbox.discard(id)), Deferred.await(relayed)])
        const beside = Effect.all([Deferred.await(discarded), Outbox.start(Mail, 1, { id: "mail" })])
        const result = Deferred.complete(relayed, Effect.andThen(beside, resultOf(Mail, "mail")))
        yield* Effect.all([sql.withTransaction(open), result, until(isEmpty)], { concurrency: 3 })
      })
      yield* withOutbox(steps)
      expect(yield* Deferred.await(relayed)).toBe(2)
    })

    test("upgrades a table once a backup has let go of it, and keeps no sample of its requests", function* ({
      logs,
      sql,
      table,
      withOutbox
    }) {
      const sample = sql`SELECT 1 FROM pg_stats WHERE tablename = ${table} AND attname = 'request'`
      yield* sql.unsafe(`CREATE TABLE ${table} (number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        id text NOT NULL UNIQUE, run text NOT NULL, request text NOT NULL, reason text)`)
      yield* sql.unsafe(`INSERT INTO ${table} (id, run, request, reason) VALUES ('a', 'a', 'secret', 'refused')`)
      const [analyze, locked] = [sql.unsafe(`ANALYZE ${table}`), yield* Deferred.make()]
      expect(yield* Effect.andThen(analyze, sample)).toHaveLength(1)
      const backup = Effect.all([
        Deferred.complete(locked, sql.unsafe(`LOCK ${table} IN ACCESS SHARE MODE`)),
        until(Effect.sync(() => logs.lines.some((line) => line.includes("waits to upgrade"))))
      ])
      const upgrade = Effect.andThen(Deferred.await(locked), withOutbox(analyze))
      yield* Effect.all([sql.withTransaction(backup), upgrade], { concurrency: 2 })
      expect(yield* sample).toEqual([])
    })

    test("names the grant that a role lacks", function* ({ sql, table, withOutbox }) {
      const url = Object.assign(new URL(inject("postgresUrl")), { username: table }).href
      yield* withOutbox(
        Effect.forEach([`CREATE ROLE ${table} LOGIN`, `GRANT ALL ON ${table} TO ${table}`], (text) => sql.unsafe(text))
      )
      const { message } = yield* Effect.flip(
        Effect.provide(withOutbox(Effect.void), PgClient.layer({ url: Redacted.make(url) }))
      )
      expect(message).toMatch(/permission denied for table \w+_rounds.* GRANT SELECT, INSERT, UPDATE, DELETE ON/)
    })

    test("relays at READ COMMITTED whatever the default is", function* ({ sql, table, withOutbox }) {
      yield* withOutbox(Effect.void)
      yield* Effect.forEach(
        [
          `CREATE ROLE ${table} LOGIN SUPERUSER`,
          `ALTER ROLE ${table} SET default_transaction_isolation = serializable`,
          `ALTER TABLE ${table} ADD CHECK (round IS NULL OR current_setting('transaction_isolation') = 'read committed')`
        ],
        (text) => sql.unsafe(text)
      )
      const url = Object.assign(new URL(inject("postgresUrl")), { username: table }).href
      const steps = withOutbox(Effect.andThen(Outbox.start(Mail, 1, { id: "mail" }), resultOf(Mail, "mail")))
      expect(yield* Effect.provide(steps, PgClient.layer({ url: Redacted.make(url) }))).toBe(2)
    })
  }

  test("relays a row from behind many that a refused row holds up", function* ({ sql, withOutbox }) {
    const notes = Array.from({ length: 220 }, (_, n) => 219 - n)
    const rows = Effect.all([
      Outbox.signal(Note, "a", 220),
      until(Effect.map(Outbox.refused, ({ length }) => length > 0)),
      sql.withTransaction(
        Effect.all([...notes.map((n) => Outbox.signal(Note, "a", n)), Outbox.start(Mail, 1, { id: "mail" })])
      ),
      resultOf(Mail, "mail"),
      ahead(-60_000, Outbox.start(Collect, payload, { id: "a" }))
    ])
    expect(yield* withOutbox(Effect.andThen(rows, resultOf(Collect, "a")))).toEqual([220, ...notes])
  })

  test("numbers its receipts in order on a clock that has fractions", function* ({ sql, table: name }) {
    const [table, clock, numbers] = [yield* openTable(sql, name), yield* Clock.Clock, []]
    for (const now of [53.5, 224]) {
      yield* table.insert({ id: `at ${now}`, run: "run", request: "{}", starts: 0 })
      const stopped = Object.create(clock, { currentTimeMillis: { value: Effect.succeed(now) } })
      const { rows } = yield* Effect.provideService(table.due(10), Clock.Clock, stopped)
      numbers.push(rows.at(-1).receipt.number)
    }
    expect(numbers.toSorted()).toEqual(numbers)
  })

  test("gives a run the trace of its caller", function* ({ withOutbox }) {
    const tracer = Tracer.make({ span: (options) => new Tracer.NativeSpan(options) })
    const caller = Effect.withSpan(Effect.andThen(Outbox.start(Mail, 1, { id: "mail" }), Effect.currentSpan), "request")
    const [span] = yield* withOutbox(Effect.all([Effect.withTracer(caller, tracer), resultOf(Mail, "mail")]))
    expect((yield* Runs.history("mail"))[0].trace.traceId).toBe(span.traceId)
  })

  test("keeps a refused row with its reason, which holds up only its own run", function* ({
    isEmpty,
    logs,
    withOutbox
  }) {
    yield* withOutbox(
      Effect.gen(function* () {
        yield* Collect.start({ since: new Date(6) }, { id: "taken" })
        yield* Effect.all([
          Outbox.start(Collect, payload, { id: "taken" }),
          Outbox.signal(Note, "taken", 1),
          Outbox.signal(Note, "never", 1)
        ])
        expect(yield* resultOf(Mail, (yield* Outbox.start(Mail, 1)).id)).toBe(2)
        const [taken, never] = yield* until(Effect.map(Outbox.refused, (rows) => rows.length === 2 && rows))
        expect({ taken, never, logged: logs.lines[0] }).toMatchObject({
          taken: { run: "taken", reason: expect.stringContaining("another payload") },
          never: { run: "never", reason: 'Run "never" does not exist.' },
          logged: expect.stringContaining("stays there")
        })
        yield* Effect.all([Outbox.signal(Note, "taken", 0), Note.send("taken", 0)])
        expect({ result: yield* Collect.result("taken"), purged: yield* Runs.purge({ olderThan: 0 }) }).toEqual({
          result: [0],
          purged: 2
        })
        expect({
          retried: yield* Outbox.retry(taken.id),
          discarded: yield* Outbox.discard(never.id),
          discardedUnknown: yield* Outbox.discard("none")
        }).toEqual({ retried: true, discarded: true, discardedUnknown: false })
        expect({ result: yield* resultOf(Collect, "taken"), isEmpty: yield* until(isEmpty) }).toEqual({
          result: [1, 0],
          isEmpty: true
        })
      })
    )
  })
})

it.live("gives the copies of a used file senders of their own", () =>
  Effect.gen(function* () {
    const folder = folderWith()
    const senderIn = (file) =>
      Effect.gen(function* () {
        const table = yield* openTable(yield* SqlClient.SqlClient, "outbox")
        yield* table.insert({ id: file, run: "run", request: "{}", starts: 0 })
        return (yield* table.due(10)).rows.map(({ receipt }) => receipt.sender)
      }).pipe(Effect.provide(SqliteClient.layer({ filename: `${folder}/${file}.db`, disableWAL: true })))
    const [original] = yield* senderIn("template")
    copyFileSync(`${folder}/template.db`, `${folder}/copy.db`)
    const [inherited, own] = yield* senderIn("copy")
    expect({ inherited, isNew: own !== original }).toEqual({ inherited: original, isNew: true })
  })
)
