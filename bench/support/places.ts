import { mkdtempSync, readFileSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { setTimeout } from "node:timers/promises"
import postgres from "postgres"
import { startPostgres } from "../../test/support/postgres.ts"
import { cpuOf } from "./cpu.ts"

let count = 0

export const inFolder = async (use) => {
  const folder = mkdtempSync(join(tmpdir(), "pulse-bench-"))
  return use(folder).finally(() => rmSync(folder, { recursive: true }))
}

/**
 * Each calls `use` with a function that makes an empty database. PostgreSQL has its default settings, fsync included,
 * and also passes a function that gives the CPU time of the server's sessions, once they have ended.
 */
export const withStore = {
  SQLite: (use) => inFolder((folder) => use(async () => ({ filename: join(folder, `${count++}.db`) }))),
  async PostgreSQL(use) {
    const server = await startPostgres()
    const sql = postgres(server.url)
    const create = async (name = `bench_${count++}`) => {
      await sql`CREATE DATABASE ${sql(name)}`
      return { url: server.url.replace(/postgres$/, name) }
    }
    const [{ folder }] = await sql`SELECT current_setting('data_directory') AS folder`
    const serverCpu = async () => {
      const sessions = () => sql`SELECT 1 FROM pg_stat_activity WHERE datname LIKE 'bench%'`
      do await setTimeout(100)
      while ((await sessions()).length > 0)
      return cpuOf(Number.parseInt(readFileSync(join(folder, "postmaster.pid"), "utf8")))
    }
    return use(create, serverCpu).finally(() => sql.end().then(server.stop))
  }
}
