// A generated id is its run's key. A caller may pass it back as a chosen id, even while its start is still being committed.
import { expect, inject, it } from "@effect/vitest"
import { Effect, Redacted, Schema } from "effect"
import { Activity, Runs } from "effect-pulse"
import { openPostgres } from "../../src/stores/dialects/postgres.ts"
import { bound } from "../../src/stores/sql/prepared.ts"
import { makeSqlStore } from "../../src/stores/sql/store.ts"
import { upTo } from "../support/backlog.ts"
import { newSchema, onEveryStore } from "../support/stores.ts"
import { create } from "../support/writes.ts"

const Mail = Activity.make("Mail", { payload: Schema.Finite })
const idsOf = (filter) => Effect.map(Runs.list(filter), (runs) => runs.map(({ id }) => id))
const reasonOf = (start) => Effect.map(Effect.flip(start), ({ reason }) => reason._tag)

onEveryStore((test) => {
  test("takes a generated id that is passed back for the id of its run", function* () {
    const { id } = yield* Mail.start(1)
    yield* Mail.start(1, { id })
    yield* Mail.startMany([{ payload: 1, id }])
    expect(yield* reasonOf(Mail.start(2, { id }))).toBe("AlreadyExists")
    expect(yield* reasonOf(Mail.startMany([{ payload: 1, id, ifExists: "fail" }]))).toBe("AlreadyExists")
    expect(yield* idsOf({})).toEqual([id])
  })

  test("passes a generated id on to the run that replaces its run", function* () {
    const { id } = yield* Mail.start(1)
    yield* Runs.terminate(id)
    for (const _ of upTo(2)) yield* Mail.start(1, { id, ifExists: "restartIfFailed" })
    expect(yield* idsOf({ idPrefix: id })).toEqual([id, `${id}~${id}`])
    expect((yield* Runs.describe(id)).status).toBe("running")
    expect((yield* Runs.describe(`${id}~${id}`)).status).toBe("terminated")
  })

  test("does not take the key of a run with a chosen id for an id", function* () {
    yield* Mail.start(1, { id: "chosen" })
    const [{ key }] = yield* Runs.list()
    expect(yield* reasonOf(Runs.describe(key))).toBe("NotFound")
    expect(yield* idsOf({ idPrefix: key })).toEqual([])
    yield* Mail.start(2, { id: key, ifExists: "fail" })
    expect(yield* idsOf({})).toEqual([key, "chosen"])
  })

  test("lists generated and chosen ids together, by a prefix or a part of few or of many", function* () {
    const generated = (yield* Mail.startMany(upTo(1100).map((payload) => ({ payload })))).map(({ id }) => id)
    const [first, chosen] = [generated[0], `${generated[0]}/copy`]
    yield* Mail.start(1, { id: chosen })
    for (const filter of [{ idPrefix: first }, { idContains: first.slice(-20) }])
      expect(yield* idsOf(filter)).toEqual([chosen, first])
    for (const filter of [{ idPrefix: first.slice(0, 4) }, { idContains: "-7" }])
      expect(yield* idsOf({ ...filter, limit: 2 })).toEqual([chosen, generated.at(-1)])
  })
})

it.live(
  "PostgreSQL stores one of two runs that commit at once, one with a generated id and one that has chosen it",
  () =>
    Effect.gen(function* () {
      const [url, schema] = [Redacted.make(inject("postgresUrl")), newSchema()]
      const dialect = yield* openPostgres({ connection: { url }, schema, timeout: 30_000 })
      const slowCommits = [
        `CREATE FUNCTION ${schema}.slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.3); RETURN NULL; END'`,
        `CREATE CONSTRAINT TRIGGER slow AFTER INSERT ON ${schema}.v3_runs INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION ${schema}.slow()`
      ]
      for (const statement of slowCommits) yield* dialect.write(bound(statement, []))
      const store = makeSqlStore(dialect)
      const writes = [create("key 1"), create("key 2", { id: "key 1" })]
      const accepted = yield* Effect.forEach(writes, (write) => store.commit([write]), { concurrency: 2 })
      expect(accepted.flat().toSorted()).toEqual([false, true])
      expect(yield* store.countRuns({})).toBe(1)
    })
)
