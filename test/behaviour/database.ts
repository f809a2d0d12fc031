// The app's own database beside any engine.
import { SqliteClient } from "@effect/sql-sqlite-node"
import { Context, Effect, Layer, Schema } from "effect"
import { Activity, Diagnosis, Runs } from "effect-pulse"
import * as ExactlyOnce from "effect-pulse/ExactlyOnce"
import * as Outbox from "effect-pulse/Outbox"
import { SqlClient } from "effect/sql"
import { Engine } from "../../src/runtime/contract/service.ts"
import { Act, Note, Sum } from "./workflows.ts"

const Book = Activity.make("Book", { payload: Schema.Int, success: Schema.Int, retry: { delay: 1, maxJitter: 0 } })

/** By the id of a job: the services of its app, and how often its handler has been called. */
const apps = new Map()

const bookOnce = ExactlyOnce.inTransaction(Book, () =>
  Effect.map(
    SqlClient.SqlClient.use((sql) => sql`INSERT INTO ledger DEFAULT VALUES RETURNING id`),
    ([{ id }]) => id
  )
)

/** Its first attempt fails after the commit, with the status that its payload gives. */
export const book = Book.implement((status, attempt) => {
  const app = apps.get(attempt.run.id)
  const booked = Effect.provideContext(bookOnce(status, attempt), app.services)
  return Effect.tap(booked, () => (app.calls++ === 0 ? Effect.fail({ status }) : Effect.void))
})

const openApp = Effect.fnUntraced(function* (id, options) {
  const layer = Layer.provideMerge(ExactlyOnce.layer(options), SqliteClient.layer({ filename: ":memory:" }))
  const services = yield* Layer.build(layer)
  const sql = Context.get(services, SqlClient.SqlClient)
  yield* sql`CREATE TABLE ledger (id integer PRIMARY KEY)`
  apps.set(id, { services, calls: 0 })
  return sql
})

/** Runs steps beside an outbox. They get `drained`, and `repeatAll`, which sends each taken row again as a stale relay would. */
const withOutbox = Effect.fnUntraced(function* (until, steps) {
  const [engine, sent] = [yield* Engine, []]
  const noting =
    (method) =>
    (...args) =>
      Effect.tap(engine[method](...args), () => Effect.sync(() => sent.push(() => engine[method](...args))))
  const noted = Layer.succeed(Engine, { ...engine, start: noting("start"), startOrSignal: noting("startOrSignal") })
  const layer = Layer.provideMerge(Layer.provide(Outbox.layer(), noted), SqliteClient.layer({ filename: ":memory:" }))
  const rows = SqlClient.SqlClient.use((sql) => sql`SELECT 1 FROM pulse_outbox`)
  const drained = until(Effect.map(rows, ({ length }) => length === 0))
  // A store says that it cannot tell any more once a receipt is settled, and a relay then finds its row gone.
  const repeat = (send) =>
    Effect.catchIf(
      send(),
      ({ reason }) => reason._tag === "Invalid",
      () => Effect.void
    )
  const repeatAll = Effect.suspend(() => Effect.forEach(sent.toReversed(), repeat))
  yield* Effect.provide(
    Effect.gen(() => steps({ drained, repeatAll })),
    layer
  )
})

const runKeyOf = (id) => Effect.map(Runs.describe(id), ({ key }) => key)

export const ownDatabase = (test, taskList) => {
  const scopedTest = (name, body) =>
    test(name, function* (tools) {
      yield* Effect.scoped(Effect.gen(() => body(tools)))
    })

  scopedTest("books once although an attempt fails after its commit", function* ({ expect, tag }) {
    const sql = yield* openApp(tag)
    const result = yield* (yield* Book.start(503, { id: tag, taskList })).result
    expect({ result, calls: apps.get(tag).calls, rows: yield* sql`SELECT id FROM ledger` }).toEqual({
      result: 1,
      calls: 2,
      rows: [{ id: 1 }]
    })
  })

  scopedTest("books nothing for a resume that comes after its row's removal", function* ({ expect, tag, until }) {
    const sql = yield* openApp(tag, { retention: 500 })
    yield* Effect.flip((yield* Book.start(400, { id: tag, taskList })).result)
    yield* until(Effect.map(sql`SELECT id FROM pulse_once`, ({ length }) => length === 0))
    const { reason } = yield* Effect.andThen(Runs.resume(tag), Effect.flip(Book.result(tag)))
    expect({ code: reason.code, rows: yield* sql`SELECT id FROM ledger` }).toEqual({
      code: "REPEAT_TOO_LATE",
      rows: [{ id: 1 }]
    })
  })

  test("starts or signals through an outbox, and takes no row twice", function* ({ expect, tag, until }) {
    const add = (value) => Outbox.startOrSignal(Sum, 10, { id: tag, taskList, signal: Note, value })
    yield* withOutbox(until, function* ({ drained, repeatAll }) {
      yield* Effect.all([add(1), add(2), drained, repeatAll, add(0), drained])
      const first = yield* Sum.result(tag)
      yield* Effect.all([repeatAll, add(5), drained, repeatAll, add(0), drained])
      const [second, key] = [yield* Sum.result(tag), yield* runKeyOf(tag)]
      yield* repeatAll
      expect({ first, second, key: yield* runKeyOf(tag) }).toEqual({ first: 13, second: 15, key })
    })
  })

  test("restarts through an outbox once for each row", function* ({ did, expect, tag, until }) {
    const start = (does) => Outbox.start(Act, { tag, does: [does] }, { id: tag, taskList, ifExists: "restartIfEnded" })
    yield* withOutbox(until, function* ({ drained, repeatAll }) {
      // The third row attaches to the run of the second.
      yield* Effect.all([start("first"), drained, Act.result(tag), start("hang"), start("hang"), drained, repeatAll])
      yield* Effect.all([until(() => did().length === 2), Runs.cancel(tag), Effect.ignore(Act.result(tag))])
      const key = yield* runKeyOf(tag)
      yield* repeatAll
      expect({ key: yield* runKeyOf(tag), did: did().slice(0, 2) }).toEqual({ key, did: ["first", "hang"] })
    })
  })

  test("debounces through an outbox, and puts no older payload over a newer", function* ({ did, expect, tag, until }) {
    const start = (does, quiet) =>
      Outbox.start(Act, { tag, does: [does] }, { id: tag, taskList, debounce: { quiet, atMost: "2 hours" } })
    yield* withOutbox(until, function* ({ drained, repeatAll }) {
      yield* Effect.all([start("one", "1 hour"), start("two", "1 hour"), drained, repeatAll])
      const { payload } = yield* Runs.describe(tag)
      const [, , result, key] = yield* Effect.all([start("three", 20), drained, Act.result(tag), runKeyOf(tag)])
      yield* repeatAll
      expect({ waiting: payload.does, result, key: yield* runKeyOf(tag), did: did() }).toEqual({
        waiting: ["two"],
        result: "three",
        key,
        did: ["three"]
      })
    })
  })

  test("keeps the order of a key through an outbox, behind a refused row", function* ({ did, expect, tag, until }) {
    const start = (does, id = `${tag} ${does}`) =>
      Outbox.start(Act, { tag, does: [does] }, { id, taskList, inOrder: tag })
    yield* withOutbox(until, function* ({ drained, repeatAll }) {
      yield* Effect.all([start("one"), start("clash", `${tag} one`), start("two"), start("three")])
      const [refused] = yield* until(Effect.map(Outbox.refused, (rows) => rows.length > 0 && rows))
      yield* until(Effect.map(Diagnosis.ofOutboxes, (findings) => findings.length > 0))
      const whileRefused = yield* Effect.andThen(Act.result(`${tag} one`), Effect.flip(Runs.describe(`${tag} two`)))
      yield* Effect.all([Outbox.discard(refused.id), drained, repeatAll, Act.result(`${tag} three`)])
      expect({ whileRefused: whileRefused.reason._tag, did: did() }).toEqual({
        whileRefused: "NotFound",
        did: ["one", "two", "three"]
      })
    })
  })
}
