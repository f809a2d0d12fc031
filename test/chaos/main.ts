// npm run chaos -- [COUNT] [--no-poison]
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { parseArgs } from "node:util"
import { startPostgres } from "../support/postgres.ts"
import { chaos } from "./chaos.ts"

const { positionals, values } = parseArgs({ allowPositionals: true, options: { "no-poison": { type: "boolean" } } })
const [count, hasPoison] = [Number(positionals[0] ?? 2000), !values["no-poison"]]
const folder = mkdtempSync(join(tmpdir(), "pulse-chaos-"))
const postgres = await startPostgres()
try {
  const databases = {
    SQLite: { place: { filename: join(folder, "pulse.db") } },
    PostgreSQL: { place: { url: postgres.url }, restart: postgres.restart }
  }
  for (const [name, database] of Object.entries(databases)) {
    const found = await chaos({ ...database, count, hasPoison, ledger: join(folder, `${name}.ledger`) })
    const { isPoisonParked, kills, lost, overLimit, poisoned, released, repeatedAttempts, wrong } = found
    const parts = [
      `${count} workflows, ${kills} kills`,
      database.restart && "1 restart",
      `${repeatedAttempts} attempts repeated, ${lost} lost, ${wrong} wrong, ${overLimit} over their limit`,
      `${found.outOfOrder} ordered jobs lost or out of order`,
      `${found.startedInPause} attempts started in ${found.pauses} pauses`,
      `${found.endingsWithoutOneRun} of ${found.endings} endings without their one run`,
      `${found.editsWithoutRun} of ${found.edits} debounced edits without a run, ${found.debouncedOutOfOrder} runs out of order`,
      `${found.misbooked} of ${count} payments without their one row`,
      released > 0 && `${released} healthy runs parked as suspects and released`,
      hasPoison && `the poison run ${isPoisonParked ? "parked" : "not parked"} after ${poisoned} deaths`
    ]
    console.log(`${name}: ${parts.filter(Boolean).join(", ")}`)
    if (found.editsWithoutRun + found.debouncedOutOfOrder + found.misbooked + found.outOfOrder > 0) process.exitCode = 1
    if (lost + wrong + overLimit + found.startedInPause + found.endingsWithoutOneRun > 0 || isPoisonParked === false)
      process.exitCode = 1
  }
} finally {
  await postgres.stop()
  rmSync(folder, { recursive: true })
}
