// A real PostgreSQL or PgBouncer in a temporary folder, on loopback. It imports no test framework, so benchmarks use it too.
import { execFileSync, spawn } from "node:child_process"
import { once } from "node:events"
import { chownSync, mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { freePort } from "./ports.ts"

/** Both refuse to run as root. They keep the right to read, because their programs may be in root's own folders. */
const unprivileged = (program, args) =>
  process.getuid() === 0
    ? [
        "setpriv",
        [
          "--reuid=65534",
          "--regid=65534",
          "--clear-groups",
          "--inh-caps=+dac_read_search",
          "--ambient-caps=+dac_read_search",
          program,
          ...args
        ]
      ]
    : [program, args]

const own = (path) => process.getuid() === 0 && chownSync(path, 65534, 65534)

const newFolder = () => {
  const folder = mkdtempSync(join(tmpdir(), "pulse-postgres-"))
  own(folder)
  return folder
}

/** Runs a server in a folder with these files, until its log says `ready`. */
const serve = async ({ args, files, folder, port, program, ready, signal }) => {
  for (const [name, content] of Object.entries(files)) {
    writeFileSync(join(folder, name), content, { mode: 0o600 })
    own(join(folder, name))
  }
  const launch = async () => {
    const server = spawn(...unprivileged(program, args), { cwd: folder, stdio: ["ignore", "ignore", "pipe"] })
    const exited = once(server, "exit")
    await new Promise((resolve, reject) => {
      let log = ""
      const isReady = () => log.includes(ready)
      server.stderr.on("data", (data) => isReady() || ((log += data), isReady() && resolve()))
      exited.then(() => reject(new Error(`${program} did not start: ${log}`)), reject)
    })
    return () => (server.kill(signal), exited)
  }
  let halt = await launch()
  return {
    port,
    url: `postgres://pulse@127.0.0.1:${port}/postgres`,
    /** Stops it with no checkpoint, as a crash does, and starts it again on the same port. */
    async restart() {
      await halt()
      halt = await launch()
    },
    async stop() {
      await halt()
      rmSync(folder, { recursive: true, force: true })
    }
  }
}

/** `files` go into its data folder. */
export const startPostgres = async (settings = [], files = {}) => {
  const [folder, port] = [newFolder(), await freePort()]
  execFileSync(
    ...unprivileged("initdb", ["-D", folder, "-U", "pulse", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]),
    { cwd: folder }
  )
  const options = [
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    `port=${port}`,
    "max_connections=200",
    ...settings
  ]
  const args = ["-D", folder, ...options.flatMap((option) => ["-c", option])]
  return serve({
    program: "postgres",
    args,
    folder,
    files,
    port,
    ready: "ready to accept connections",
    signal: "SIGQUIT"
  })
}

/** PgBouncer in transaction mode, with `size` connections to the PostgreSQL at `url`. */
export const startPgBouncer = async (url, size) => {
  const port = await freePort()
  const lines = [
    "[databases]",
    `* = host=127.0.0.1 port=${new URL(url).port} user=pulse`,
    "[pgbouncer]",
    "listen_addr = 127.0.0.1",
    `listen_port = ${port}`,
    "unix_socket_dir =",
    "auth_type = any",
    "pool_mode = transaction",
    `default_pool_size = ${size}`
  ]
  const files = { "pgbouncer.ini": `${lines.join("\n")}\n` }
  return serve({
    program: "pgbouncer",
    args: ["pgbouncer.ini"],
    folder: newFolder(),
    files,
    port,
    ready: "process up",
    signal: "SIGKILL"
  })
}
