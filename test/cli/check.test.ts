// `pulse check` as a process.
import { existsSync } from "node:fs"
import { Effect } from "effect"
import { Runs, Workflow } from "effect-pulse"
import { expect, it } from "vitest"
import { engineFor } from "../support/app.ts"
import { spawnPulse } from "../support/command.ts"
import { folderWith } from "../support/files.ts"

it("refuses a task list that may be a slip, and lets no service open a store or run anything", async () => {
  const filename = `${folderWith()}/pulse.db`
  const inStore = (effect) => Effect.runPromise(Effect.provide(effect, engineFor({ filename })))
  await inStore(Workflow.make("Trial").start(undefined, { id: "run", taskList: "trials" }))
  const check = (flags, env) => spawnPulse(["check", "test/cli/wholeApp.ts", ...flags], { PULSE_DB: filename, ...env })
  const printing = (pattern, code) => ({ code, output: expect.stringMatching(pattern) })
  const [noList, misspelt, newList, withWorker] = await Promise.all([
    check([]),
    check(["--task-list", "trails"]),
    check(["--task-list", "trails", "--new-list"]),
    check(["--task-list", "trials"], { WITH_WORKER: "1" })
  ])
  expect({ noList, misspelt, newList, withWorker }).toEqual({
    noList: printing(/live runs on "trials" are not checked. Say with --task-list/, 2),
    misspelt: printing(/"trails" has had no worker and no run/, 2),
    newList: printing(/Checked 0 runs on "trails"/, 0),
    withWorker: printing(/leave the worker out of its services/, 2)
  })
  expect({ opened: existsSync(`${filename}.own`), run: await inStore(Runs.describe("run")) }).toMatchObject({
    opened: false,
    run: { status: "running" }
  })
})
