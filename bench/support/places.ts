import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import postgres from "postgres"
import { startPostgres } from "../../test/support/postgres.ts"

let count = 0

export const inFolder = async (use) => {
  const folder = mkdtempSync(join(tmpdir(), "pulse-bench-"))
  return use(folder).finally(() => rmSync(folder, { recursive: true }))
}

/** Each calls `use` with a function that makes an empty database. PostgreSQL has its default settings, fsync included. */
export const withStore = {
  SQLite: (use) => inFolder((folder) => use(async () => ({ filename: join(folder, `${count++}.db`) }))),
  async PostgreSQL(use) {
    const server = await startPostgres()
    const sql = postgres(server.url)
    const create = async (name = `bench_${count++}`) => {
      await sql`CREATE DATABASE ${sql(name)}`
      return { url: server.url.replace(/postgres$/, name) }
    }
    return use(create).finally(() => sql.end().then(server.stop))
  }
}
