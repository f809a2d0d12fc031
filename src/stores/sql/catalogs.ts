import * as Effect from "effect/Effect"
import type { CatalogRow, Catalogs } from "../../runtime/engine/store/catalogs.ts"
import type { Dialect } from "./Dialect.ts"

/** The definitions that workers have published. */
export const sqlCatalogs = ({ now, read, sql, table, write }: Dialect): Required<Catalogs> => ({
  saveCatalog: Effect.fnUntraced(function* ({ catalog, publishedAt, taskList, worker }) {
    const [definitions, workers] = [table("definitions"), table("workers")]
    yield* write(sql`INSERT INTO ${definitions} (worker, task_list, published_at, catalog)
      VALUES (${worker}, ${taskList}, ${publishedAt}, ${catalog}) ON CONFLICT DO NOTHING`)
    yield* write(sql`DELETE FROM ${definitions} WHERE task_list = ${taskList} AND worker <> ${worker}
      AND worker NOT IN (SELECT id FROM ${workers} WHERE lease_ends_at > ${now()})
      AND (catalog = ${catalog} OR worker NOT IN (SELECT id FROM ${workers}))`)
  }),
  catalogs: () =>
    Effect.map(
      read({
        rows: sql<CatalogRow>`SELECT worker, task_list AS "taskList", published_at AS "publishedAt", catalog
          FROM ${table("definitions")}`
      }),
      ({ rows }) => rows
    )
})
