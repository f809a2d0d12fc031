import { spawn } from "node:child_process"
import { once } from "node:events"
import { fileURLToPath } from "node:url"
import { setTimeout } from "node:timers/promises"
import { isIsolated } from "./isolated.ts"
import { inFolder } from "./places.ts"

const place = { ingress: "http://127.0.0.1:8080", admin: "http://127.0.0.1:9070" }

const isUp = (url) =>
  fetch(url).then(
    ({ ok }) => ok,
    () => false
  )

/** Runs a new Restate server, which syncs every commit. */
export const withRestate = (use, settings = []) =>
  inFolder(async (folder) => {
    if (!isIsolated()) throw new Error("Restate's server may only run in a network namespace of its own.")
    const program = import.meta.resolve(`@restatedev/restate-server-linux-${process.arch}/bin/restate-server`)
    const options = ["--base-dir", folder, "--bind-ip", "127.0.0.1", "--listen-mode", "tcp", "--log-filter", "off"]
    const server = spawn(fileURLToPath(program), [...options, ...settings], { stdio: "ignore" })
    const exited = once(server, "exit")
    try {
      while (!(await isUp(`${place.admin}/health`)) || !(await isUp(`${place.ingress}/restate/health`))) {
        if (server.exitCode !== null) throw new Error(`Restate's server ended with ${server.exitCode}.`)
        await setTimeout(100)
      }
      return await use(place)
    } finally {
      server.kill("SIGKILL")
      await exited
    }
  })
