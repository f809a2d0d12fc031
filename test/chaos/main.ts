// npm run chaos -- [COUNT]
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { startPostgres } from "../support/postgres.ts"
import { chaos } from "./chaos.ts"

const count = Number(process.argv[2] ?? 2000)
const folder = mkdtempSync(join(tmpdir(), "pulse-chaos-"))
const postgres = await startPostgres()
try {
  const places = { SQLite: { filename: join(folder, "pulse.db") }, PostgreSQL: { url: postgres.url } }
  for (const [name, place] of Object.entries(places)) {
    const { kills, lost, repeatedAttempts, wrong } = await chaos(place, join(folder, `${name}.ledger`), count)
    console.log(
      `${name}: ${count} workflows, ${kills} kills, ${repeatedAttempts} attempts repeated, ${lost} lost, ${wrong} wrong`
    )
    if (lost + wrong > 0) process.exitCode = 1
  }
} finally {
  await postgres.stop()
  rmSync(folder, { recursive: true })
}
