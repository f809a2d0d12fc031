// Temporal's development server, in memory and on loopback. The demo, the tests and a benchmark start it.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { type AddressInfo, createServer } from "node:net"

const freePorts = async (count: number) => {
  const probes = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"))
  await Promise.all(probes.map((probe) => once(probe, "listening")))
  const ports = probes.map((probe) => String((probe.address() as AddressInfo).port))
  await Promise.all(probes.map((probe) => once(probe.close(), "close")))
  return ports
}

export const startTemporal = async () => {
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
    "--dynamic-config-value",
    "matching.enableFairness=true",
    // Otherwise deleting a run takes up to a minute.
    ...["transfer", "visibility"].flatMap((queue) => [
      "--dynamic-config-value",
      `history.${queue}ProcessorUpdateAckInterval="500ms"`
    ])
  ]
  const server = spawn("temporal", args, { stdio: ["ignore", "pipe", "inherit"] })
  const exited = once(server, "exit")
  await Promise.race([
    once(server.stdout, "data"),
    exited.then(() => Promise.reject(new Error("Temporal did not start.")))
  ])
  return { address: `127.0.0.1:${port}`, stop: async () => void (server.kill("SIGKILL"), await exited) }
}
