// Stands for `@temporalio/worker` in src/temporal/worker/bundle.ts, so that the test processes build each bundle once between them.
import { hash } from "node:crypto"
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs"
import * as Temporal from "@temporalio/worker"
import { inject } from "vitest"

export * from "@temporalio/worker"

/** The text of the entry names the module of workflows. The folder is new in each run of the tests, so no bundle is stale. */
export const bundleWorkflowCode = async (options) => {
  const file = `${inject("bundleFolder")}/${hash("sha256", readFileSync(options.workflowsPath))}`
  if (existsSync(file)) return { code: readFileSync(file, "utf8") }
  const bundle = await Temporal.bundleWorkflowCode(options)
  writeFileSync(`${file}.${process.pid}`, bundle.code)
  renameSync(`${file}.${process.pid}`, file)
  return bundle
}
