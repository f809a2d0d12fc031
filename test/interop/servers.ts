// Real SFTP servers on loopback, each with its stock settings unless its name says otherwise.
import { execFileSync, spawn } from "node:child_process"
import { randomUUID } from "node:crypto"
import { once } from "node:events"
import { chmodSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { connect } from "node:net"
import { tmpdir, userInfo } from "node:os"
import { join } from "node:path"
import { vi } from "vitest"
import { findProftpdModules, provide } from "../../scripts/tools.js"
import { root as project } from "../support/processes.ts"
import { freePort } from "../support/ports.ts"
import { keygen, startSshd } from "../support/sshd.ts"

provide(["rclone", "asyncssh", "proftpd"], join(project, ".tools"))

const isListening = (port) =>
  new Promise((resolve) => {
    const socket = connect(port, "127.0.0.1", () => (socket.destroy(), resolve(true)))
    socket.on("error", () => resolve(false))
  })

/** Starts a server that takes a password. `command` gives its program and arguments. */
const withPassword = (command) => async (folder, root) => {
  const key = keygen(join(folder, "host_key"), "-t", "ecdsa", "-m", "PEM")
  const login = { host: "127.0.0.1", port: await freePort(), username: "pulse", password: randomUUID() }
  const [program, ...args] = command({ ...login, folder, root, key: key.path })
  const server = spawn(program, args, { stdio: ["ignore", "ignore", "pipe"] })
  const exited = once(server, "exit")
  let log = ""
  server.stderr.on("data", (data) => (log += data))
  await vi.waitUntil(() => {
    if (server.exitCode !== null) throw new Error(`${program} did not start: ${log}`)
    return isListening(login.port)
  }, 30_000)
  return { options: { ...login, hostKey: { fingerprint: key.fingerprint } }, stop: () => (server.kill(), exited) }
}

const rclone = (...flags) =>
  withPassword(({ folder, key, password, port, root, username }) => [
    ...["rclone", "serve", "sftp", root, "--addr", `127.0.0.1:${port}`, "--key", key],
    ...["--user", username, "--pass", password, "--authorized-keys", ""],
    ...["--config", join(folder, "config"), "--cache-dir", join(folder, "cache"), ...flags]
  ])

const proftpd = (...settings) =>
  withPassword(({ folder, key, password, port, root, username }) => {
    // It lets no account have the id of root.
    const account = userInfo().uid === 0 ? "nobody" : userInfo().username
    const idOf = (flag) => execFileSync("id", [flag, account], { encoding: "utf8" }).trim()
    const crypt = "print crypt($ARGV[0], '$6$pulse$')"
    const hashed = execFileSync("perl", ["-e", crypt, password], { encoding: "utf8" })
    writeFileSync(join(folder, "users"), `${username}:${hashed}:${idOf("-u")}:${idOf("-g")}::${root}:/bin/sh\n`, {
      mode: 0o600
    })
    const lines = [
      ...[`ModulePath ${findProftpdModules()}`, "LoadModule mod_sftp.c", "SFTPEngine on", `SFTPHostKey ${key}`],
      ...["DefaultAddress 127.0.0.1", "SocketBindTight on", "UseIPv6 off", "UseReverseDNS off", `Port ${port}`],
      ...[
        `User ${idOf("-un")}`,
        `Group ${idOf("-gn")}`,
        "AuthOrder mod_auth_file.c",
        `AuthUserFile ${join(folder, "users")}`
      ],
      ...[`PidFile ${join(folder, "pid")}`, "ScoreboardFile off", "WtmpLog off", "TransferLog none"],
      ...["DelayEngine off", "DelayTable none", "ControlsEngine off", "RequireValidShell off", "UseFtpUsers off"],
      ...settings
    ]
    writeFileSync(join(folder, "config"), `${lines.join("\n")}\n`)
    return ["proftpd", "--nodaemon", "--config", join(folder, "config")]
  })

const asyncssh = (kind) =>
  withPassword(({ key, password, port, root, username }) => [
    "python3",
    join(import.meta.dirname, "asyncssh_server.py"),
    ...[kind, root, String(port), key, username, password]
  ])

/** What each server can do, as docs/sftp.md lists it. */
export const servers = [
  { name: "OpenSSH", start: (_, home) => startSshd({ home }), resumesUploads: true, fsync: true, mode: true },
  { name: "rclone", start: rclone(), delaysRenames: true, resumesUploads: false, fsync: false, mode: false },
  {
    name: "rclone, `--vfs-cache-mode writes`",
    // By default a file reaches the disk five seconds after it is closed. A rename that meets that write can be lost on
    // the disk, so any short delay makes a race. With none, the file is written as it is closed.
    start: rclone("--vfs-cache-mode", "writes", "--vfs-write-back", "0s"),
    keepsOpenFiles: true,
    resumesUploads: false,
    fsync: false,
    mode: false
  },
  { name: "ProFTPD", start: proftpd(), resumesUploads: false, fsync: true, mode: true },
  {
    name: "ProFTPD, `AllowOverwrite on`",
    start: proftpd("AllowOverwrite on"),
    resumesUploads: true,
    fsync: true,
    mode: true
  },
  { name: "AsyncSSH", start: asyncssh("stock"), resumesUploads: true, fsync: true, mode: true }
]

/** A server that removes a file once it has been read, and one whose listings say little. */
export const [mailbox, vague] = [{ start: asyncssh("mailbox") }, { start: asyncssh("vague") }]

/** Starts one of them. Relative paths on it lead into `root` on this disk. */
export const startServer = async ({ start }) => {
  const folder = mkdtempSync(join(tmpdir(), "pulse-interop-"))
  const root = join(folder, "root")
  mkdirSync(root)
  chmodSync(folder, 0o755)
  chmodSync(root, 0o777)
  const { options, stop } = await start(folder, root)
  return {
    root,
    options,
    async stop() {
      await stop()
      rmSync(folder, { recursive: true, force: true })
    }
  }
}
