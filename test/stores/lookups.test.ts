import { expect, inject, it } from "@effect/vitest"
import { Effect, Redacted } from "effect"
import { openPostgres } from "../../src/stores/dialects/postgres.ts"
import { makeSqlStore } from "../../src/stores/sql/store.ts"
import { upTo } from "../support/backlog.ts"
import { newSchema } from "../support/stores.ts"

const create = (n) => ({
  ...{ _tag: "CreateRun", event: "start", claim: null, wakeAt: null, replaces: null, parentToken: null, message: null },
  run: {
    ...{ key: `key ${n}`, id: `"id", ${n}`, workflow: "Flow", taskList: "list", status: "running", startedAt: 0 },
    ...{ deadline: null, endedAt: null, detail: null, takeovers: 0, parent: null }
  }
})

it.live("PostgreSQL answers many lookups at once with few queries, and each with its own run", () =>
  Effect.gen(function* () {
    const dialect = yield* openPostgres({
      connection: { url: Redacted.make(inject("postgresUrl")) },
      schema: newSchema(),
      timeout: 30_000
    })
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
