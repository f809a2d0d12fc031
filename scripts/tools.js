// Finds the programs that a task needs on PATH, or installs them from conda-forge or Debian.
import { spawn, spawnSync } from "node:child_process"
import { once } from "node:events"
import { existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { delimiter, join } from "node:path"

const capture = (command, args, cwd) => spawnSync(command, args, { encoding: "utf8", cwd })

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

/** The browser for the dashboard's tests. The headless shell opens a page for far less work than the whole browser. */
export const findChromium = () =>
  process.env.CHROMIUM ??
  ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"].map(which).find(Boolean)

/** conda-forge has no Chromium, so this takes Debian's, which needs root or a sudo without a password. */
function installChromium() {
  if (findChromium()) return
  const asRoot = (...command) =>
    process.getuid?.() === 0 ? capture(command[0], command.slice(1)) : capture("sudo", ["-n", ...command])
  if (which("apt-get")) {
    console.error("Installing Chromium with apt-get")
    asRoot("apt-get", "update")
    asRoot("apt-get", "install", "--yes", "--no-install-recommends", "chromium-headless-shell", "fonts-dejavu-core")
  }
  if (!findChromium())
    fail("The tests need Chromium or Chrome on PATH, or its path in CHROMIUM (on Debian: apt-get install chromium).")
}

function installFromConda({ description, spec }, prefix) {
  const args = ["create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "-c", "conda-forge", spec]
  const { status, stderr } = capture("micromamba", args)
  if (status !== 0) fail(`${stderr}\nmicromamba failed. Install ${description} yourself.`)
}

/** The folder of apt's package lists, which this process fetches once and removes when it exits. */
let aptLists

/**
 * Unpacks Debian's packages, with those that they need and the system lacks. apt gets package lists of its own, so
 * this changes nothing outside `prefix`, starts no service and does not need root.
 */
function unpackFromDebian({ description, packages, program }, prefix) {
  const [work, root] = [join(prefix, "apt"), join(prefix, "root")]
  for (const folder of [work, root, join(prefix, "bin")]) mkdirSync(folder, { recursive: true })
  const run = (command, ...args) => {
    const { status, stderr, stdout } = capture(command, args, work)
    if (status !== 0) fail(`${stderr ?? ""}\n${command} failed. Install ${description} yourself.`)
    return stdout
  }
  const apt = (...args) => {
    const settings = [`Dir::State::lists=${join(aptLists, "lists")}`, `Dir::Cache=${aptLists}`, "Debug::NoLocking=true"]
    return run("apt-get", ...settings.flatMap((setting) => ["-o", setting]), ...args)
  }
  if (aptLists === undefined) {
    aptLists = join(prefix, "..", `apt-${process.pid}`)
    process.on("exit", () => rmSync(aptLists, { recursive: true, force: true }))
    mkdirSync(join(aptLists, "lists", "partial"), { recursive: true })
    apt("update")
  }
  const plan = apt("install", "--simulate", "--no-install-recommends", ...packages)
  apt("download", ...new Set([...packages, ...Array.from(plan.matchAll(/^Inst (\S+)/gm), ([, name]) => name)]))
  for (const file of readdirSync(work)) if (file.endsWith(".deb")) run("dpkg-deb", "--extract", file, root)
  rmSync(work, { recursive: true })

  symlinkSync(join("root", "usr", "lib"), join(prefix, "lib"))
  const launcher = [
    "#!/bin/sh",
    'root="$(dirname "$0")/../root"',
    'for folder in "$root"/lib/*-linux-* "$root"/usr/lib/*-linux-*; do',
    '  export LD_LIBRARY_PATH="$folder${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"',
    "done",
    `exec "$root/usr/${existsSync(join(root, "usr", "sbin", program)) ? "sbin" : "bin"}/${program}" "$@"\n`
  ]
  writeFileSync(join(prefix, "bin", program), launcher.join("\n"), { mode: 0o755 })
}

const condaForge = { name: "conda-forge", installer: "micromamba", install: installFromConda }
const debian = { name: "Debian", installer: "apt-get", install: unpackFromDebian }

/** The folder with ProFTPD's modules, if `mod_sftp` is among them. */
export function findProftpdModules() {
  const program = which("proftpd")
  const folder = program && join(program, "..", "..", "lib", "proftpd")
  return folder && existsSync(join(folder, "mod_sftp.so")) ? folder : undefined
}

const tools = {
  chromium: { from: debian, isPresent: () => true, prepare: installChromium },
  nodejs: {
    spec: "nodejs>=24.15,<25",
    description: "Node.js ^22.22.3, ^24.15 or >=25.9",
    // Earlier releases have a SQLite with the WAL-reset bug, on which a store shares no file.
    isPresent() {
      const [major, minor, patch] = capture("node", ["-p", "process.versions.node"]).stdout.split(".").map(Number)
      const [leastMinor, leastPatch] = { 22: [22, 3], 24: [15, 0], 25: [9, 0] }[major] ?? [Infinity, 0]
      return major > 25 || minor > leastMinor || (minor === leastMinor && patch >= leastPatch)
    }
  },
  openssh: {
    spec: "openssh",
    description: "OpenSSH's sshd, sftp and ssh-keygen (on Debian: apt-get install openssh-server)",
    isPresent: () => ["sshd", "sftp", "ssh-keygen"].every(which),
    prepare: prepareSshd
  },
  bun: { spec: "bun", description: "Bun", isPresent: () => which("bun") !== undefined },
  rclone: {
    spec: "rclone",
    description: "rclone",
    isPresent: () => which("rclone") !== undefined
  },
  seaweedfs: { spec: "seaweedfs", description: "SeaweedFS's weed", isPresent: () => which("weed") !== undefined },
  asyncssh: {
    spec: "asyncssh",
    description: "Python's AsyncSSH, for the python3 on PATH (on Debian: apt-get install python3-asyncssh)",
    isPresent: () => capture("python3", ["-c", "import asyncssh"]).status === 0
  },
  proftpd: {
    from: debian,
    packages: ["proftpd-core", "proftpd-mod-crypto"],
    program: "proftpd",
    description: "ProFTPD, with mod_sftp.so in ../lib/proftpd as seen from its program",
    isPresent: () => findProftpdModules() !== undefined && capture("proftpd", ["-v"]).status === 0
  },
  pgbouncer: {
    from: debian,
    packages: ["pgbouncer"],
    program: "pgbouncer",
    description: "PgBouncer",
    isPresent: () => capture("pgbouncer", ["--version"]).status === 0
  },
  tinyproxy: {
    from: debian,
    packages: ["tinyproxy-bin"],
    program: "tinyproxy",
    description: "Tinyproxy",
    isPresent: () => capture("tinyproxy", ["-v"]).status === 0
  },
  puttygen: {
    from: debian,
    packages: ["putty-tools"],
    program: "puttygen",
    description: "PuTTY's puttygen (on Debian: apt-get install putty-tools)",
    isPresent: () => capture("puttygen", ["--version"]).status === 0
  },
  promtool: {
    from: debian,
    packages: ["prometheus"],
    program: "promtool",
    description: "Prometheus's promtool",
    isPresent: () => capture("promtool", ["--version"]).status === 0
  },
  gnupg: { spec: "gnupg", description: "GnuPG's gpg", isPresent: () => ["gpg", "gpg-agent", "gpgconf"].every(which) },
  valkey: {
    spec: "valkey-server",
    description: "Valkey's valkey-server",
    isPresent: () => which("valkey-server") !== undefined
  },
  sqlite: {
    spec: "sqlite>=3.51.3",
    description: "SQLite's sqlite3, 3.51.3 or later",
    // An earlier release has the WAL-reset bug, and must not open a live file.
    isPresent() {
      const version = capture("sqlite3", ["--version"]).stdout ?? ""
      return version.localeCompare("3.51.3", "en", { numeric: true }) >= 0
    }
  },
  temporal: {
    spec: "temporalio-cli",
    description: "Temporal's command, temporal",
    isPresent: () => which("temporal") !== undefined
  },
  postgresql: {
    spec: "postgresql",
    description:
      "PostgreSQL's initdb, postgres, psql and pg_dump, on PATH (on Debian they are in /usr/lib/postgresql/*/bin)",
    isPresent: () => ["initdb", "postgres", "psql", "pg_dump"].every(which)
  }
}

const sourceOf = (name) => tools[name].from ?? condaForge

/** Puts the named tools on this process's PATH. Each missing one gets an environment of its own under `home`. */
export function provide(names, home) {
  process.env.PATH += `${delimiter}/usr/sbin`
  const missing = names.filter((name) => !tools[name].isPresent())
  for (const name of missing) {
    const prefix = join(home, name)
    process.env.PATH = join(prefix, "bin") + delimiter + process.env.PATH
  }
  const toInstall = missing.filter((name) => !tools[name].isPresent())
  for (const source of [condaForge, debian]) {
    const list = toInstall.filter((name) => sourceOf(name) === source).map((name) => `  - ${tools[name].description}`)
    if (list.length === 0 || which(source.installer)) continue
    const advice = `Install that, or have ${source.installer} on PATH and it is fetched into .tools/ for you.`
    fail(`This command needs:\n${list.join("\n")}\n${advice}`)
  }
  for (const name of toInstall) {
    console.error(`Installing ${name} from ${sourceOf(name).name} into .tools/${name}`)
    rmSync(join(home, name), { recursive: true, force: true })
    sourceOf(name).install(tools[name], join(home, name))
  }
  for (const name of names) tools[name].prepare?.()
}

/** Installs what `provide` would, in a process for each source, because most of an installation is waiting for downloads. */
export async function installAtOnce(names, home) {
  const script = `import { provide } from ${JSON.stringify(import.meta.url)}; provide(process.argv.slice(2), process.argv[1])`
  const groups = [condaForge, debian].map((source) => names.filter((name) => sourceOf(name) === source))
  const exits = groups
    .filter((group) => group.length > 0)
    .map((group) =>
      spawn(process.execPath, ["--input-type=module", "-e", script, home, ...group], { stdio: "inherit" })
    )
    .map((child) => once(child, "exit"))
  if ((await Promise.all(exits)).some(([code]) => code !== 0)) process.exit(1)
}
