// Workflows are called directly and not through a queue, which is its fastest way.
import { DBOS } from "@dbos-inc/dbos-sdk"

const flow = DBOS.registerWorkflow(
  async (n) => {
    for (const name of ["a", "b", "c"]) n = await DBOS.runStep(async () => n + 1, { name })
    return n
  },
  { name: "flow" }
)

export const open = async ({ url }) => {
  DBOS.setConfig({ name: "bench", systemDatabaseUrl: url, logLevel: "error" })
  await DBOS.launch()
  return flow
}
