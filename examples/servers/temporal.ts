// Temporal's development server, in memory and on loopback. The demo, the tests and a benchmark start it.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { type AddressInfo, createServer } from "node:net"

const settings = [
  "matching.enableFairness=true",
  // Temporal orders each partition of a task queue on its own.
  "matching.numTaskqueueReadPartitions=1",
  "matching.numTaskqueueWritePartitions=1",
  // Otherwise the size of a backlog is up to five seconds old.
  'matching.TaskQueueInfoByBuildIdTTL="100ms"',
  // Otherwise deleting a run takes up to a minute.
  'history.transferProcessorUpdateAckInterval="500ms"',
  'history.visibilityProcessorUpdateAckInterval="500ms"'
]

const freePorts = async (count: number) => {
  const probes = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"))
  await Promise.all(probes.map((probe) => once(probe, "listening")))
  const ports = probes.map((probe) => String((probe.address() as AddressInfo).port))
  await Promise.all(probes.map((probe) => once(probe.close(), "close")))
  return ports
}

const launch = async (namespaces: ReadonlyArray<string>) => {
  const [port, metricsPort] = await freePorts(2)
  const args = [
    "server",
    "start-dev",
    "--headless",
    "--ip",
    "127.0.0.1",
    "--port",
    port!,
    "--metrics-port",
    metricsPort!,
    "--log-level",
    "never",
    "--search-attribute",
    "PulseLabels=KeywordList",
    ...namespaces.flatMap((name) => ["--namespace", name]),
    ...settings.flatMap((setting) => ["--dynamic-config-value", setting])
  ]
  const server = spawn("temporal", args, { stdio: ["ignore", "pipe", "inherit"] })
  const exited = once(server, "exit")
  await Promise.race([
    once(server.stdout, "data"),
    exited.then(() => Promise.reject(new Error("Temporal did not start.")))
  ])
  return { address: `127.0.0.1:${port}`, stop: async () => void (server.kill("SIGKILL"), await exited) }
}

/**
 * It has the namespace "default", and any others that are named. The server chooses its ports some time before it binds them,
 * and exits if another socket has taken one meanwhile, so it gets three tries.
 */
export const startTemporal = (...namespaces: Array<string>) => {
  const start = () => launch(namespaces)
  return start().catch(start).catch(start)
}
