import { spawn } from "node:child_process"
import { once } from "node:events"
import { freePort } from "../../test/support/ports.ts"
import { inFolder } from "./places.ts"

/** Runs a new Valkey on loopback, which syncs every write to disk before it answers. */
export const withValkey = (use) =>
  inFolder(async (folder) => {
    const place = { host: "127.0.0.1", port: await freePort() }
    const settings = {
      bind: place.host,
      port: place.port,
      dir: folder,
      appendonly: "yes",
      appendfsync: "always",
      save: ""
    }
    const args = Object.entries(settings).flatMap(([name, value]) => [`--${name}`, String(value)])
    const server = spawn("valkey-server", args, { stdio: ["ignore", "pipe", "inherit"] })
    const exited = once(server, "exit")
    await new Promise((resolve, reject) => {
      let log = ""
      server.stdout.on("data", (data) => (log += data).includes("Ready to accept connections") && resolve())
      exited.then(() => reject(new Error(`Valkey did not start: ${log}`)), reject)
    })
    return use(place).finally(() => (server.kill(), exited))
  })
