// Finds the programs that a task needs on PATH, or installs them from conda-forge.
import { spawnSync } from "node:child_process"
import { existsSync, mkdirSync, mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { delimiter, join } from "node:path"

const capture = (command, args) => spawnSync(command, args, { encoding: "utf8" })

const which = (program) =>
  process.env.PATH.split(delimiter)
    .map((folder) => join(folder, program))
    .find(existsSync)

function fail(message) {
  console.error(message)
  process.exit(1)
}

/** Run as root, sshd wants a user and an empty folder to drop its privileges into. */
function prepareSshd() {
  if (process.getuid?.() !== 0) return
  if (capture("id", ["sshd"]).status !== 0) {
    console.error('Adding the system user "sshd", which OpenSSH needs when it runs as root.')
    const added = capture("useradd", ["--system", "--no-create-home", "--shell", "/usr/sbin/nologin", "sshd"])
    if (added.status !== 0) fail('Could not add the user "sshd". Install openssh-server, or run as an ordinary user.')
  }
  const folder = mkdtempSync(join(tmpdir(), "pulse-sshd-"))
  capture("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", join(folder, "key")])
  const { stderr } = capture(which("sshd"), ["-t", "-f", "/dev/null", "-h", join(folder, "key")])
  rmSync(folder, { recursive: true })
  const missing = /Missing privilege separation directory: (\S+)/.exec(stderr)
  if (missing) mkdirSync(missing[1], { recursive: true, mode: 0o755 })
}

/** The browser for the dashboard's tests. */
export const findChromium = () =>
  process.env.CHROMIUM ?? ["chromium", "chromium-browser", "google-chrome"].map(which).find(Boolean)

/** conda-forge has no Chromium, so this takes Debian's, which needs root or a sudo without a password. */
function installChromium() {
  if (findChromium()) return
  const asRoot = (...command) =>
    process.getuid?.() === 0 ? capture(command[0], command.slice(1)) : capture("sudo", ["-n", ...command])
  if (which("apt-get")) {
    console.error("Installing Chromium with apt-get")
    asRoot("apt-get", "update")
    asRoot("apt-get", "install", "--yes", "--no-install-recommends", "chromium", "fonts-dejavu-core")
  }
  if (!findChromium())
    fail("The tests need Chromium or Chrome on PATH, or its path in CHROMIUM (on Debian: apt-get install chromium).")
}

const tools = {
  chromium: { isPresent: () => true, prepare: installChromium },
  nodejs: {
    spec: "nodejs=24",
    description: "Node.js 22.19 or newer",
    isPresent() {
      const [major, minor] = capture("node", ["-p", "process.versions.node"]).stdout.split(".").map(Number)
      return major > 23 || (major === 22 && minor >= 19)
    }
  },
  openssh: {
    spec: "openssh",
    description: "OpenSSH's sshd, sftp and ssh-keygen (on Debian: apt-get install openssh-server)",
    isPresent: () => ["sshd", "sftp", "ssh-keygen"].every(which),
    prepare: prepareSshd
  },
  temporal: {
    spec: "temporalio-cli",
    description: "Temporal's command, temporal",
    isPresent: () => which("temporal") !== undefined
  },
  postgresql: {
    spec: "postgresql",
    description: "PostgreSQL's initdb, postgres and psql, on PATH (on Debian they are in /usr/lib/postgresql/*/bin)",
    isPresent: () => ["initdb", "postgres", "psql"].every(which)
  }
}

/** Puts the named tools on this process's PATH. Each missing one gets an environment of its own under `home`. */
export function provide(names, home) {
  process.env.PATH += `${delimiter}/usr/sbin`
  const missing = names.filter((name) => !tools[name].isPresent())
  for (const name of missing) {
    const prefix = join(home, name)
    process.env.PATH = join(prefix, "bin") + delimiter + process.env.PATH
  }
  const toInstall = missing.filter((name) => !tools[name].isPresent())
  if (toInstall.length > 0 && !which("micromamba")) {
    const list = toInstall.map((name) => `  - ${tools[name].description}`).join("\n")
    fail(`This command needs:\n${list}\nInstall that, or install micromamba and it is fetched into .tools/ for you.`)
  }
  for (const name of toInstall) {
    const { spec } = tools[name]
    console.error(`Installing ${spec} from conda-forge into .tools/${name}`)
    rmSync(join(home, name), { recursive: true, force: true })
    const args = [
      "create",
      "--yes",
      "--quiet",
      "--prefix",
      join(home, name),
      "--override-channels",
      "-c",
      "conda-forge"
    ]
    const { status, stderr } = capture("micromamba", [...args, spec])
    if (status !== 0) fail(`${stderr}\nmicromamba failed. Install ${tools[name].description} yourself.`)
  }
  for (const name of names) tools[name].prepare?.()
}
