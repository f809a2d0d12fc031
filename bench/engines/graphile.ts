// It keeps no results, so the caller hears of one directly, as soon as the task's function has it.
import { Logger, run } from "graphile-worker"

export const open = async ({ url }) => {
  const waiting = new Map()
  const runner = await run({
    connectionString: url,
    logger: new Logger(() => () => {}),
    noHandleSignals: true,
    taskList: { add: ({ n }) => waiting.get(n)(n + 3) },
    preset: {
      worker: { concurrentJobs: 50, localQueue: { size: 51 }, completeJobBatchDelay: 0, failJobBatchDelay: 0 }
    }
  })
  return async (n) => {
    const result = new Promise((resolve) => waiting.set(n, resolve))
    await runner.addJob("add", { n })
    return result.finally(() => waiting.delete(n))
  }
}
