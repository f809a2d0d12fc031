import { Effect } from "effect"
import * as Postgres from "effect-pulse/Postgres"
import { expect, inject, it } from "vitest"
import { restorePostgres } from "../fixtures/stores.ts"
import { connectTo } from "../support/hosted.ts"
import { root } from "../support/processes.ts"
import { newSchema } from "../support/stores.ts"

it("gives new tables the owner and the grants of all others when an administrator migrates, and widens no grant", async () => {
  const [url, schema, owner, app, reports] = [inject("postgresUrl"), newSchema(), newSchema(), newSchema(), newSchema()]
  const [place, ask] = [restorePostgres(`${root}/test/fixtures/format-2/postgres.sql`, url, schema), connectTo(url)]
  const tables = await ask(`SELECT tablename FROM pg_tables WHERE schemaname = '${schema}'`)
  for (const statement of [
    ...[owner, app, reports].map((role) => `CREATE ROLE ${role}`),
    `ALTER SCHEMA ${schema} OWNER TO ${owner}`,
    ...tables.map(({ tablename }) => `ALTER TABLE ${schema}.${tablename} OWNER TO ${owner}`),
    `GRANT UPDATE ON ALL TABLES IN SCHEMA ${schema} TO ${app}`,
    `GRANT SELECT ON ${schema}.runs TO ${reports}`
  ])
    await ask(statement)
  await Effect.runPromise(Effect.provide(Effect.void, Postgres.layer(place)))
  const [rights] = await ask(`SELECT bool_and(pg_get_userbyid(relowner) = '${owner}') AS owned,
      bool_and(has_table_privilege('${app}', oid, 'UPDATE')) AS granted,
      string_agg(relname, ' ') FILTER (WHERE has_table_privilege('${reports}', oid, 'SELECT')) AS readable
    FROM pg_class WHERE relkind = 'r' AND relnamespace = CAST('${schema}' AS regnamespace)`)
  expect(rights).toEqual({ owned: true, granted: true, readable: "v3_runs" })
})
