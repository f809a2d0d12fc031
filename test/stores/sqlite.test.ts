// What is particular to SQLite: its log, its thread and its errors.
import { Effect, Layer } from "effect"
import { Runs, Worker, Workflow } from "effect-pulse"
import * as Sqlite from "effect-pulse/Sqlite"
import { globSync, rmSync, statSync, symlinkSync } from "node:fs"
import { expect, it, vi } from "vitest"
import { openSqlite } from "../../src/stores/dialects/sqlite.ts"
import { makeWriterThread } from "../../src/stores/dialects/sqliteThread.ts"
import { folderWith } from "../support/files.ts"
import { Flow, step, stepHandler } from "../support/flows.ts"

const withFile = (use) => {
  const filename = `${folderWith()}/pulse.db`
  return Effect.runPromise(Effect.scoped(Effect.flatMap(openSqlite(filename), (dialect) => use(dialect, filename))))
}

const write = ({ sql, transact }, counts) =>
  transact({}, () => ({
    writes: [sql.unsafe(`INSERT INTO v3_tallies VALUES (random(), '', ${counts})`)],
    answer: () => true
  }))

it("gives back the space of a log that has grown", async () => {
  const sizes = await withFile((dialect, filename) =>
    Effect.forEach(["zeroblob(70e6)", "''"], (counts) =>
      Effect.map(write(dialect, counts), () => statSync(`${filename}-wal`).size)
    )
  )
  expect({ grewLarge: sizes[0] > 70e6, sizeAfter: sizes[1] }).toEqual({ grewLarge: true, sizeAfter: 64 * 2 ** 20 })
})

it("stores a batch on its thread whole or not at all, and says why not", async () => {
  const outcome = await withFile(
    Effect.fnUntraced(function* ({ sql }, filename) {
      const thread = yield* makeWriterThread(filename, "")
      const insert = (minute, worker = "") => sql`INSERT INTO v3_tallies VALUES (${minute}, ${worker}, '')`
      const store = (writes, checks = []) => thread.store({ checks, writes })
      yield* Effect.promise(() => vi.waitUntil(() => thread.isReady, { timeout: 20_000 }))
      const answers = yield* Effect.all({
        first: store([insert(1), insert(2)]),
        checked: store([insert(3)], [sql`SELECT 1 FROM v3_tallies`]),
        invalid: store([insert(4), insert(5, null)]),
        locked: Effect.acquireUseRelease(
          sql`BEGIN IMMEDIATE`,
          () => store([insert(6)]),
          () => Effect.orDie(sql`ROLLBACK`)
        ),
        later: store([insert(7)]),
        closed: Effect.andThen(thread.close, store([insert(8)]))
      })
      return { answers, minutes: (yield* sql`SELECT minute FROM v3_tallies`).map(({ minute }) => minute) }
    })
  )
  const failure = (words) => expect.objectContaining({ message: expect.stringContaining(words) })
  expect(outcome).toEqual({
    answers: {
      first: [],
      checked: "found",
      invalid: failure("NOT NULL"),
      locked: "busy",
      later: [],
      closed: failure("has ended")
    },
    minutes: [1, 2, 7]
  })
})

it("keeps to the file that it has opened, when its name leads elsewhere later", async () => {
  const folder = folderWith()
  const [link, first, second] = ["link", "first", "second"].map((name) => `${folder}/${name}.db`)
  const startMany = Effect.forEach(Array(50), () => Flow.start(), { concurrency: 50 })
  const count = Effect.map(Runs.list({ limit: 10_000 }), ({ length }) => length)
  const on = (filename, effect) => Effect.runPromise(Effect.provide(effect, Sqlite.layer({ filename })))
  for (const filename of [first, second]) await on(filename, count)
  symlinkSync(first, link)
  const retarget = Effect.sync(() => (rmSync(link), symlinkSync(second, link)))
  await on(link, Effect.andThen(retarget, Effect.repeat(Effect.delay(startMany, 30), { times: 19 })))
  expect({ inFirst: await on(first, count), inSecond: await on(second, count) }).toEqual({ inFirst: 1000, inSecond: 0 })
  expect({
    runs: await on(":memory:", Effect.andThen(startMany, count)),
    files: globSync("{:memory:*,-notices}")
  }).toEqual({ runs: 50, files: [] })
})

it("runs each id once, when two engines start the same ids in large batches", async () => {
  const filename = `${folderWith()}/pulse.db`
  const started = []
  const body = Flow.implement(() => Effect.flatMap(Workflow.runId, step))
  const Main = Layer.provideMerge(Worker.layer({ handlers: [body, stepHandler(started)] }), Sqlite.layer({ filename }))
  const ids = Array.from({ length: 1500 }, (_, n) => `run ${n}`)
  const all = Effect.forEach(ids, (id) => Flow.execute(undefined, { id }), { concurrency: 50 })
  const results = await Promise.all([all, all].map((own) => Effect.runPromise(Effect.provide(own, Main))))
  expect({ results, started: started.toSorted() }).toEqual({ results: [ids, ids], started: ids.toSorted() })
})

it("calls a write permanent if it is too big, and not if the disk is full", async () => {
  const errors = await withFile((dialect) =>
    Effect.andThen(
      dialect.sql`PRAGMA max_page_count = 1`,
      Effect.forEach(["zeroblob(2e9)", "zeroblob(1e6)"], (counts) => Effect.flip(write(dialect, counts)))
    )
  )
  expect(errors.map(({ message, permanent }) => ({ message, permanent }))).toEqual([
    { message: expect.stringContaining("too big"), permanent: true },
    { message: expect.stringContaining("disk is full"), permanent: undefined }
  ])
})
