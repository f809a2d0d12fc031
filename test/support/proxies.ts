// Real proxies on loopback, which last for one test.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { connect } from "node:net"
import { join } from "node:path"
import { onTestFinished, vi } from "vitest"
import { provide } from "../../scripts/tools.js"
import { folderWith } from "./files.ts"
import { root } from "./processes.ts"
import { freePort } from "./ports.ts"

const start = async (port, program, args) => {
  const child = spawn(program, args.map(String), { stdio: "ignore" })
  onTestFinished(() => child.kill("SIGKILL"))
  await vi.waitFor(async () => {
    const socket = connect(port, "127.0.0.1")
    await once(socket, "connect")
    socket.destroy()
  }, 20_000)
  return `127.0.0.1:${port}`
}

/** Tinyproxy, with the login `user:marker`. It gives its address. */
export const httpProxy = async () => {
  provide(["tinyproxy"], join(root, ".tools"))
  const port = await freePort()
  const folder = folderWith({ config: `Port ${port}\nListen 127.0.0.1\nBasicAuth user marker\n` })
  return start(port, "tinyproxy", ["-d", "-c", `${folder}/config`])
}

/** The SOCKS proxy of `ssh -D`. It gives its address. */
export const socksProxy = async ({ options, user }) => {
  const port = await freePort()
  const trusting = ["-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=/dev/null"]
  const login = ["-i", user.path, "-p", options.port, `${options.username}@127.0.0.1`]
  return start(port, "ssh", ["-F", "/dev/null", ...trusting, "-N", "-D", `127.0.0.1:${port}`, ...login])
}
