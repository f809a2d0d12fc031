// A real OpenSSH server on loopback, for the user who runs it. It imports no test framework, so benchmarks use it too.
import { execFileSync, spawn } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { createServer } from "node:net"
import { tmpdir, userInfo } from "node:os"
import { join } from "node:path"

export const keygen = (path, ...options) => {
  execFileSync("ssh-keygen", ["-q", "-N", "", "-f", path, ...options])
  const fingerprint = execFileSync("ssh-keygen", ["-lf", `${path}.pub`], { encoding: "utf8" }).split(" ")[1]
  return { path, fingerprint, privateKey: readFileSync(path, "utf8"), publicKey: readFileSync(`${path}.pub`, "utf8") }
}

/** An RSA key takes long to make, so the servers of a process share one. */
let sharedRsa

const rsaKeyAt = (path) => {
  sharedRsa ??= keygen(path, "-t", "rsa", "-b", "2048")
  writeFileSync(path, sharedRsa.privateKey, { mode: 0o600 })
  writeFileSync(`${path}.pub`, sharedRsa.publicKey)
  return { ...sharedRsa, path }
}

export const startSshd = async ({ home, settings = [] } = {}) => {
  const folder = mkdtempSync(join(tmpdir(), "pulse-sshd-"))
  const hostKeys = {
    ed25519: keygen(join(folder, "ed25519"), "-t", "ed25519"),
    rsa: rsaKeyAt(join(folder, "rsa"))
  }
  const user = keygen(join(folder, "user"), "-t", "ed25519")
  const authorized = join(folder, "authorized_keys")
  const authorize = (publicKey) => writeFileSync(authorized, `${publicKey}\n`, { flag: "a" })
  authorize(user.publicKey)

  const probe = createServer()
  await once(probe.listen(0, "127.0.0.1"), "listening")
  const { port } = probe.address()
  await once(probe.close(), "close")

  const program = execFileSync("sh", ["-c", "command -v sshd"], { encoding: "utf8" }).trim()
  const config = join(folder, "config")
  const lines = [
    `ListenAddress 127.0.0.1:${port}`,
    ...Object.values(hostKeys).map(({ path }) => `HostKey ${path}`),
    `AuthorizedKeysFile ${authorized}`,
    ...[
      "StrictModes no",
      "PidFile none",
      "PasswordAuthentication no",
      "KbdInteractiveAuthentication no",
      "MaxStartups 100"
    ],
    ...settings,
    `Subsystem sftp internal-sftp ${home ? `-d ${home}` : ""}`
  ]
  writeFileSync(config, lines.join("\n"))
  // Newer servers shut out an address whose logins fail, as the tests' do on purpose.
  if (execFileSync(program, ["-T", "-f", config], { encoding: "utf8" }).match(/^persourcepenalties/im)) {
    writeFileSync(config, "\nPerSourcePenalties no", { flag: "a" })
  }
  const sshd = spawn(program, ["-D", "-e", "-f", config], { stdio: ["ignore", "ignore", "pipe"] })
  await new Promise((resolve, reject) => {
    let log = ""
    sshd.stderr.on("data", (data) => log.includes("listening") || ((log += data).includes("listening") && resolve()))
    sshd.on("exit", () => reject(new Error(`sshd did not start: ${log}`)))
  })
  return {
    hostKeys,
    user,
    authorize,
    options: {
      host: "127.0.0.1",
      port,
      username: userInfo().username,
      privateKey: user.privateKey,
      hostKey: { fingerprint: hostKeys.ed25519.fingerprint }
    },
    stop() {
      sshd.kill()
      sshd.stderr.destroy()
      rmSync(folder, { recursive: true, force: true })
    }
  }
}
