// Its client polls every second, so here it hears of a result directly. With `byHand` its worker does not poll either,
// but is told to claim just when there is work, which no app could do from another process.
import { OpenWorkflow } from "openworkflow"
import { BackendPostgres } from "openworkflow/postgres"
import { BackendSqlite } from "openworkflow/sqlite"

export const open = async ({ byHand, filename, url }) => {
  const backend = filename ? BackendSqlite.connect(filename) : await BackendPostgres.connect(url)
  const waiting = new Map()
  const complete = backend.completeWorkflowRun.bind(backend)
  backend.completeWorkflowRun = async (params) => {
    const run = await complete(params)
    waiting.get(run.input)(run.output)
    return run
  }
  const client = new OpenWorkflow({ backend })
  const flow = client.defineWorkflow({ name: "flow" }, async ({ input: n, step }) => {
    for (const name of ["a", "b", "c"]) n = await step.run({ name }, () => n + 1)
    return n
  })
  const idle = []
  if (!byHand) await client.newWorker({ concurrency: 50 }).start()
  return async (n) => {
    const result = new Promise((resolve) => waiting.set(n, resolve))
    await flow.run(n)
    if (!byHand) return result
    // A tick makes one claim for each free slot, so a worker with one slot makes no claim in vain.
    const worker = idle.shift() ?? client.newWorker({ concurrency: 1 })
    while ((await worker.tick()) === 0) await new Promise(setImmediate)
    return result.finally(() => idle.push(worker))
  }
}
