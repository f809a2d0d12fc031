// A store of format 1: reading it as it is, and migrating it while it is in use.
import { Effect } from "effect"
import { Diagnosis, Runs, Schedules, TaskList } from "effect-pulse"
import { spawn } from "node:child_process"
import { once } from "node:events"
import { cpSync, readFileSync } from "node:fs"
import { DatabaseSync } from "node:sqlite"
import { describe, expect, inject, it, onTestFinished } from "vitest"
import { formatVersion } from "../../src/stores/sql/migrations.ts"
import { folderWith } from "../support/files.ts"
import { clientOn, connectTo, until } from "../support/hosted.ts"
import { root, run, succeeded } from "../support/processes.ts"
import { newSchema } from "../support/stores.ts"

const fixtures = `${root}/test/fixtures/format-1`

const released = {
  SQLite() {
    const filename = `${folderWith()}/pulse.db`
    cpSync(`${fixtures}/pulse.db`, filename)
    const ask = (statement) => {
      const database = new DatabaseSync(filename)
      const rows = database.prepare(statement.replace("ours.", "")).all()
      database.close()
      return rows
    }
    return { place: { filename }, flags: ["--db", filename], ask }
  },
  async PostgreSQL() {
    const [url, schema] = [inject("postgresUrl"), newSchema()]
    const dump = readFileSync(`${fixtures}/postgres.sql`, "utf8").replaceAll("fixture", schema)
    expect(await run("psql", ["-v", "ON_ERROR_STOP=1", "-f", `${folderWith({ dump })}/dump`, url])).toEqual(succeeded)
    const connection = connectTo(url)
    const ask = (statement) => connection(statement.replace("ours.", `${schema}.`))
    return { place: { url, schema }, flags: ["--db", url, "--schema", schema], ask }
  }
}

const formatOf = async (ask) => (await ask("SELECT max(migration_id) AS format FROM ours.pulse_migrations"))[0].format

describe.each(Object.keys(released))("on %s", (store) => {
  it("reads what a migration would give, and goes on reading after one", async () => {
    const { ask, place } = await released[store]()
    const look = Effect.all([
      Runs.list(),
      Runs.list({ status: ["running", "failed"], limit: 3 }),
      Runs.list({ idPrefix: "s" }),
      Runs.history("done"),
      Runs.describe("broken"),
      Effect.map(Diagnosis.ofRun("broken"), (findings) => findings.map(({ cause }) => cause)),
      Effect.map(TaskList.list, (lists) => lists.map(({ backlog, name }) => [name, backlog])),
      Effect.map(Schedules.list, (all) => all.map(({ name }) => name))
    ])
    const reader = clientOn({ ...place, migrate: false })
    const before = await reader.run(look)
    expect([before[0].length > 5, await formatOf(ask)]).toEqual([true, 1])
    expect(await clientOn(place).run(look)).toEqual(before)
    expect([await reader.run(look), await formatOf(ask)]).toEqual([before, formatVersion])
  })

  it("is migrated by a command that writes, and not by one that reads or by the dashboard", async () => {
    const { ask, flags } = await released[store]()
    const dashboard = spawn("node", ["bin/pulse.js", "dashboard", "--port", "0", "--json", ...flags], { cwd: root })
    onTestFinished(() => void dashboard.kill())
    const { url } = JSON.parse((await once(dashboard.stdout, "data"))[0])
    expect((await fetch(url)).status).toBe(200)
    expect((await run("node", ["bin/pulse.js", "list", ...flags])).output).toContain("sleeping")
    expect(await formatOf(ask)).toBe(1)
    expect(await run("node", ["bin/pulse.js", "cancel", "sleeping", ...flags])).toEqual(succeeded)
    expect(await formatOf(ask)).toBe(formatVersion)
  })
})

it("lets others work while a long transaction holds up a migration", async () => {
  const { ask, place } = await released.PostgreSQL()
  const backup = connectTo(place.url)
  await backup("BEGIN", `SELECT count(*) FROM ${place.schema}.runs`)
  const upgraded = clientOn(place)
  const opened = upgraded.run(Runs.list())
  await until(async () => {
    const waiting = await ask(`SELECT 1 FROM pg_locks WHERE relation = to_regclass('ours.runs') AND NOT granted`)
    return waiting.length + upgraded.logs.length > 0
  })
  await ask("UPDATE ours.runs SET wake_at = wake_at")
  await until(() => upgraded.logs.length > 0)
  expect([upgraded.logs, await formatOf(ask)]).toEqual([[expect.stringContaining("such as a backup")], 1])
  await backup("COMMIT")
  expect([(await opened).length > 5, await formatOf(ask)]).toEqual([true, formatVersion])
})
