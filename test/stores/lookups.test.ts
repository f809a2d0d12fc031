import { expect, inject, it } from "@effect/vitest"
import { Deferred, Effect, Fiber, Redacted } from "effect"
import { openPostgres } from "../../src/stores/dialects/postgres.ts"
import { float, integer, text } from "../../src/stores/sql/columns.ts"
import { batchedLookups } from "../../src/stores/sql/lookups.ts"
import { rowsAsSelect } from "../../src/stores/sql/selects.ts"
import { makeSqlStore } from "../../src/stores/sql/store.ts"
import { upTo } from "../support/backlog.ts"
import { newSchema } from "../support/stores.ts"
import * as Writes from "../support/writes.ts"

const create = (n) => Writes.create(`key ${n}`, { id: `"id", ${n}`, wakeAt: null })

const open = () =>
  openPostgres({ connection: { url: Redacted.make(inject("postgresUrl")) }, schema: newSchema(), timeout: 30_000 })

it.live("PostgreSQL answers many lookups at once with few queries, and each with its own run", () =>
  Effect.gen(function* () {
    const dialect = yield* open()
    let queries = 0
    const store = makeSqlStore({ ...dialect, read: (statements) => (queries++, dialect.read(statements)) })
    yield* store.commit(upTo(300).map(create))
    // Some are asked for twice, and some do not exist.
    const wanted = upTo(600).map((n) => n % 400)
    const expected = wanted.map((n) => (n < 300 ? create(n).run : undefined))
    const each = (find) => Effect.forEach(wanted, (n) => find(create(n).run), { concurrency: "unbounded" })
    queries = 0
    expect(yield* each(({ id }) => store.runById(id))).toEqual(expected)
    expect(yield* each(({ key }) => store.runsByKey([key]))).toEqual(expected.map((run) => (run ? [run] : [])))
    expect(queries).toBeLessThan(20)
  })
)

it.live("a value that PostgreSQL refuses fails no lookup but its own", () =>
  Effect.gen(function* () {
    const store = makeSqlStore(yield* open())
    const write = create(1)
    yield* store.commit([write])
    const both = Effect.all(
      { found: store.runById(write.run.id), refused: Effect.flip(store.runById("a\0")) },
      { concurrency: 2 }
    )
    expect(yield* both).toMatchObject({ found: write.run, refused: { permanent: true } })
  })
)

it.live("a shared query is interrupted once all its callers have been, and no sooner", () =>
  Effect.gen(function* () {
    const [sent, stopped] = [Deferred.makeUnsafe(), Deferred.makeUnsafe()]
    const silent = (ids) =>
      Effect.andThen(Deferred.succeed(sent, ids), Effect.never).pipe(
        Effect.onInterrupt(() => Deferred.succeed(stopped, undefined))
      )
    const { runById } = batchedLookups(() => silent)
    const [a, b] = yield* Effect.forEach(["a", "b"], (id) => Effect.forkChild(runById(id), { startImmediately: true }))
    expect(yield* Deferred.await(sent)).toEqual(["a", "b"])
    yield* Effect.andThen(Fiber.interrupt(a), Effect.yieldNow)
    expect(yield* Deferred.isDone(stopped)).toBe(false)
    yield* Effect.andThen(Fiber.interrupt(b), Deferred.await(stopped))
  })
)

it.live("PostgreSQL gets back every row that it is sent, whichever columns the rows share", () =>
  Effect.gen(function* () {
    const dialect = yield* open()
    const columns = { name: text(({ name }) => name), count: integer(({ count }) => count), at: float(({ at }) => at) }
    const kinds = [null, "a"].flatMap((name) =>
      [null, 0].flatMap((count) => [null, 1.5].map((at) => ({ name, count, at })))
    )
    const sets = [[], ...kinds.flatMap((first) => [[first], ...kinds.map((last) => [first, first, last])])]
    for (const rows of sets)
      expect((yield* dialect.read({ back: dialect.sql`${rowsAsSelect(dialect, columns, rows)}` })).back).toEqual(rows)
  })
)
