// The tables that a migration adds get the owner and the grants of the existing tables, whichever role migrates.
import * as Effect from "effect/Effect"
import type { SqlError } from "effect/sql/SqlError"
import type { Statement } from "effect/sql/Statement"
import type { Dialect } from "../sql/Dialect.ts"

const tablesIn = ({ sql }: Dialect, schema: string): Statement<object> =>
  sql`SELECT relowner, relacl FROM pg_class
    WHERE relkind = 'r' AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = ${schema})`

/**
 * Switches to the role that owns all tables until the commit, if the current role may switch and the owner may create
 * tables.
 */
export const actAsOwner = (dialect: Dialect, schema: string): Statement<object> =>
  dialect.sql`WITH tables AS (${tablesIn(dialect, schema)})
    SELECT set_config('role', CAST(pg_get_userbyid(relowner) AS text), true) FROM tables
    WHERE has_schema_privilege(relowner, CAST(${schema} AS text), 'CREATE')
      AND pg_has_role(relowner, CASE WHEN CAST(current_setting('server_version_num') AS integer) < 160000 THEN 'MEMBER' ELSE 'SET' END)
    GROUP BY relowner HAVING count(*) = (SELECT count(*) FROM tables)`

/**
 * The statements that repeat each grant that a role now has on every table. A grant on only some tables is not widened.
 */
export const grantsOnAll = (
  dialect: Dialect,
  schema: string
): Effect.Effect<ReadonlyArray<Statement<object>>, SqlError> =>
  Effect.map(
    dialect.sql<{ text: string }>`WITH tables AS (${tablesIn(dialect, schema)}),
        grants AS (SELECT given.* FROM tables, LATERAL (
          SELECT DISTINCT grantee, privilege_type FROM aclexplode(relacl) WHERE grantee <> relowner) AS given)
      SELECT format('GRANT %s ON ALL TABLES IN SCHEMA %I TO %s', privilege_type, CAST(${schema} AS text),
        CASE grantee WHEN 0 THEN 'PUBLIC' ELSE quote_ident(pg_get_userbyid(grantee)) END) AS text
      FROM grants GROUP BY grantee, privilege_type HAVING count(*) = (SELECT count(*) FROM tables)`,
    (grants) => grants.map(({ text }) => dialect.sql.unsafe(text))
  )
