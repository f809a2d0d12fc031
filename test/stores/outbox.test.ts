// The outbox, in an app's own database of either kind.
import { PgClient } from "@effect/sql-pg"
import { SqliteClient } from "@effect/sql-sqlite-node"
import { describe, expect, inject, it } from "@effect/vitest"
import { Clock, Deferred, Effect, Fiber, Layer, Redacted, Schema, String as Str, Tracer } from "effect"
import { Activity, Engine, Runs, Signal, Worker, Workflow } from "effect-pulse"
import * as Outbox from "effect-pulse/Outbox"
import * as Sqlite from "effect-pulse/Sqlite"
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
    const keys = [{ id: "other", key: Redacted.make(Buffer.alloc(32).toString("base64")) }]
    const encrypting = Sqlite.layer({ filename: `${folderWith()}/other.db`, encryption: { keys } })
    const { cipher } = yield* Effect.provide(EngineTag, encrypting)
    yield* withOutbox(Effect.void)
    for (let n = 0; n < 150; n++) {
      const id = `sealed ${n}`
      yield* sql`INSERT INTO ${sql.literal(table)} (id, run, request) VALUES (${id}, ${id}, ${cipher.seal("{}", id, "json")})`
    }
    const found = yield* withOutbox(
      Effect.all([Outbox.start(Mail, 1, { id: "mail" }), resultOf(Mail, "mail"), Outbox.refused])
    )
    expect(found.slice(1)).toEqual([2, []])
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
        expect([yield* resultOf(Collect, "done"), yield* resultOf(Mail, job.id)]).toEqual([[7, 0], 2])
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
    expect([yield* Runs.purge({ olderThan: 0 }), yield* isEmpty]).toEqual([1, false])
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
      Effect.all([note("b", 1), isRefused("b"), note("b", 2), start("b"), note("b", 0)]),
      Effect.all([note("c", 1), note("c", 2), isRefused("c"), Collect.start(payload, { id: "c" }), note("c", 0)]),
      until(isEmpty)
    ])
    yield* withOutbox(rows)
    expect(yield* Effect.forEach(["a", "b", "c"], Collect.result)).toEqual(Array(3).fill([1, 2, 0]))
  })

  test("relays a row from behind many that a refused row holds up", function* ({ sql, withOutbox }) {
    const notes = Array.from({ length: 220 }, (_, n) => 219 - n)
    const rows = Effect.all([
      Outbox.signal(Note, "a", 220),
      until(Effect.map(Outbox.refused, ({ length }) => length > 0)),
      sql.withTransaction(
        Effect.all([...notes.map((n) => Outbox.signal(Note, "a", n)), Outbox.start(Mail, 1, { id: "mail" })])
      ),
      resultOf(Mail, "mail"),
      Outbox.start(Collect, payload, { id: "a" })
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
        expect([taken, never, logs.lines[0]]).toMatchObject([
          { run: "taken", reason: expect.stringContaining("another payload") },
          { run: "never", reason: 'Run "never" does not exist.' },
          expect.stringContaining("stays there")
        ])
        yield* Effect.all([Outbox.signal(Note, "taken", 0), Note.send("taken", 0)])
        expect([yield* Collect.result("taken"), yield* Runs.purge({ olderThan: 0 })]).toEqual([[0], 2])
        expect([yield* Outbox.retry(taken.id), yield* Outbox.discard(never.id), yield* Outbox.discard("none")]).toEqual(
          [true, true, false]
        )
        expect([yield* resultOf(Collect, "taken"), yield* until(isEmpty)]).toEqual([[1, 0], true])
      })
    )
  })
})
