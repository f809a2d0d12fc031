// Finds runs by their ids and keys.
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { identity } from "effect/Function"
import * as Latch from "effect/Latch"
import * as Request from "effect/Request"
import * as RequestResolver from "effect/RequestResolver"
import type { RunRow, Store } from "../../runtime/engine/store/Store.ts"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import type { Dialect } from "./Dialect.ts"
import { prepare } from "./prepared.ts"
import { type RunRowRecord, toRun } from "./rows.ts"
import { byUnique, texts } from "./selects.ts"
import * as Tables from "./tables.ts"

type Lookups = Pick<Store, "runById" | "runsByKey">

/** Reads the runs that have one of some values in a unique field. */
type RunsBy = (field: "id" | "key") => Store["runsByKey"]

const batchSize = 200

/** Outcomes larger than `bytes` are read `count` at a time, so that no query exceeds its timeout. */
const largeOutcomes = { bytes: 65_536, count: 8 }

/** Reads the runs that have one of some values in a unique field, in any order. */
export const selectRuns = (dialect: Dialect, field: "id" | "key"): Store["runsByKey"] => {
  const { sql } = dialect
  const select = (detail: string) => {
    const columns = Object.keys(Tables.runRow).map((name) => (name === "detail" ? detail : name))
    const statement = prepare<ReadonlyArray<string>, RunRowRecord>(
      dialect,
      sql`SELECT ${sql.csv(columns)} ${byUnique(dialect, field, texts(dialect, identity<ReadonlyArray<string>>))}`
    )
    return (values: ReadonlyArray<string>) =>
      Effect.map(dialect.read({ rows: statement(values) }), ({ rows }) => rows.map(toRun))
  }
  const whole = select("detail")
  const unlessLarge = select(
    `CASE WHEN octet_length(detail) > ${largeOutcomes.bytes} THEN '' ELSE detail END AS detail`
  )
  return (values) =>
    values.length <= largeOutcomes.count
      ? whole(values)
      : Effect.flatMap(unlessLarge(values), (runs) => {
          const large = runs.flatMap((run) => (run.detail === "" ? run[field] : []))
          const pages = Effect.forEach(Arr.chunksOf(large, largeOutcomes.count), whole)
          return Effect.map(pages, (found) => runs.filter(({ detail }) => detail !== "").concat(...found))
        })
}

class Lookup extends Request.Class<
  { readonly value: string; readonly abandoned: Latch.Latch },
  RunRow | undefined,
  StoreError
> {}

const alone =
  (field: "id" | "key", runsBy: RunsBy): Store["runById"] =>
  (value) =>
    Effect.map(runsBy(field)([value]), ([run]) => run)

const inBatches = (field: "id" | "key", runsBy: RunsBy): Store["runById"] => {
  const resolver = RequestResolver.make<Lookup>((entries) => {
    const query = Effect.map(runsBy(field)(entries.map(({ request }) => request.value)), (runs) => {
      const found = new Map(runs.map((run) => [run[field], run]))
      for (const entry of entries) entry.completeUnsafe(Exit.succeed(found.get(entry.request.value)))
    })
    // The query stops once all callers have left. Otherwise its connection would keep the store from closing.
    const allAbandoned = Effect.forEach(entries, ({ request }) => request.abandoned.await, { discard: true })
    return Effect.raceFirst(query, Effect.andThen(allAbandoned, Effect.interrupt))
  }).pipe(RequestResolver.batchN(batchSize))
  return (value) =>
    Effect.flatMap(Latch.make(), (abandoned) =>
      Effect.request(new Lookup({ value, abandoned }), resolver).pipe(
        Effect.onInterrupt(() => abandoned.open),
        // The server may have refused another caller's value, so this lookup is tried alone.
        Effect.catch((error) => (error.permanent ? alone(field, runsBy)(value) : Effect.fail(error)))
      )
    )
}

/**
 * Lookups of single runs that begin in one tick of the event loop share a query. One commit may wake thousands of
 * waiting callers, who would otherwise queue for connections ahead of the worker in their process.
 */
export const batchedLookups = (runsBy: RunsBy): Lookups => {
  const runByKey = inBatches("key", runsBy)
  return {
    runById: inBatches("id", runsBy),
    runsByKey: (keys) => (keys.length === 1 ? Effect.map(runByKey(keys[0]!), Arr.fromNullishOr) : runsBy("key")(keys))
  }
}
