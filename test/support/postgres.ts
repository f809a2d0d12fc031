// A real PostgreSQL in a temporary folder, on loopback. It imports no test framework, so benchmarks use it too.
import { execFileSync, spawn } from "node:child_process"
import { once } from "node:events"
import { chownSync, mkdtempSync, rmSync } from "node:fs"
import { createServer } from "node:net"
import { tmpdir } from "node:os"
import { join } from "node:path"

/** PostgreSQL refuses to run as root. It keeps the right to read, because its programs may be in root's own folders. */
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

export const startPostgres = async (settings = []) => {
  const folder = mkdtempSync(join(tmpdir(), "pulse-postgres-"))
  if (process.getuid() === 0) chownSync(folder, 65534, 65534)
  execFileSync(
    ...unprivileged("initdb", ["-D", folder, "-U", "pulse", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]),
    { cwd: folder }
  )
  const probe = createServer()
  await once(probe.listen(0, "127.0.0.1"), "listening")
  const { port } = probe.address()
  await once(probe.close(), "close")

  const options = [
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    `port=${port}`,
    "max_connections=200",
    ...settings
  ]
  const launch = async () => {
    const server = spawn(...unprivileged("postgres", ["-D", folder, ...options.flatMap((option) => ["-c", option])]), {
      cwd: folder,
      stdio: ["ignore", "ignore", "pipe"]
    })
    const exited = once(server, "exit")
    await new Promise((resolve, reject) => {
      let log = ""
      const isReady = () => log.includes("ready to accept connections")
      server.stderr.on("data", (data) => isReady() || ((log += data), isReady() && resolve()))
      exited.then(() => reject(new Error(`PostgreSQL did not start: ${log}`)))
    })
    return () => (server.kill("SIGQUIT"), exited)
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
