// Cancelling a backlog of jobs, with no worker.
import assert from "node:assert"
import { Runs } from "../../dist/index.js"
import { Job, runtimeFor } from "../engines/pulse.ts"
import { report, seconds, verdict } from "../support/measure.ts"
import { withStore } from "../support/places.ts"

export const cancel = async (_, { jobs = 50_000 }) => {
  for (const [store, use] of Object.entries(withStore))
    await use(async (newPlace) => {
      const runtime = runtimeFor(await newPlace())
      await runtime.runPromise(Job.startMany(Array.from({ length: jobs }, (_, payload) => ({ payload }))))
      const time = await seconds(() => runtime.runPromise(Runs.cancelAll({ workflow: Job.name })))
      assert.strictEqual(await runtime.runPromise(Runs.count({ status: "cancelled" })), jobs)
      await runtime.dispose()
      report(`${store}: cancelling ${jobs.toLocaleString("en")} waiting jobs`, "s", { "Runs.cancelAll": time })
      verdict("seconds for each 50,000", (time * 50_000) / jobs, { atMost: 10 })
    })
}
