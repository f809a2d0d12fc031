// The same workflow on Temporal's own SDK, with its defaults.
import { fileURLToPath } from "node:url"
import { Client, Connection } from "@temporalio/client"
import { DefaultLogger, NativeConnection, Runtime, Worker } from "@temporalio/worker"

export const open = async ({ address }) => {
  Runtime.install({ logger: new DefaultLogger("WARN") })
  const worker = await Worker.create({
    connection: await NativeConnection.connect({ address }),
    taskQueue: "default",
    workflowsPath: fileURLToPath(new URL("temporalFlow.ts", import.meta.url)),
    activities: { step: async (n) => n + 1 }
  })
  void worker.run()
  const client = new Client({ connection: await Connection.connect({ address }) })
  return (n) => client.workflow.execute("flow", { taskQueue: "default", workflowId: crypto.randomUUID(), args: [n] })
}
