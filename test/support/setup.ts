import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { startTemporal } from "../../examples/servers/temporal.ts"
import { startPostgres } from "./postgres.ts"

/**
 * One PostgreSQL serves all tests, each in a schema of its own, and one Temporal, each on task queues of its own. Encrypted runs
 * have a namespace of their own there, because a search for failures refuses a run that it cannot decrypt. So have those
 * of the tests of limits that use other keys, and those of the examples, which name no task list.
 */
export default async (project) => {
  // No test cuts the power, and one that restarts PostgreSQL has a server of its own.
  const [temporal, postgres] = await Promise.all([
    startTemporal("encrypted", "limits", "examples", "feeds", "debounce"),
    startPostgres(["fsync=off"])
  ])
  const bundleFolder = mkdtempSync(join(tmpdir(), "pulse-bundles-"))
  project.provide("bundleFolder", bundleFolder)
  project.provide("postgresUrl", postgres.url)
  project.provide("temporalAddress", temporal.address)
  return async () => {
    await Promise.all([postgres.stop(), temporal.stop()])
    rmSync(bundleFolder, { recursive: true })
  }
}
