// Stands behind the npm scripts: sets up what a task needs, then runs it. Keep it runnable on Node 18.
import { spawnSync } from "node:child_process"
import { createHash } from "node:crypto"
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { delimiter, join } from "node:path"
import { fileURLToPath } from "node:url"
import { installAtOnce, provide } from "./tools.js"

const root = fileURLToPath(new URL("..", import.meta.url))
const [task, ...args] = process.argv.slice(2)

function run(command, commandArgs, cwd = root) {
  const { error, status } = spawnSync(command, commandArgs, { cwd, stdio: "inherit" })
  if (error) console.error(`Could not run ${command}: ${error.message}`)
  if (status !== 0) process.exit(status ?? 1)
}

/** Runs `npm ci` unless the folder's lockfile is already installed. No dependency needs its install script. */
function install(folder) {
  const stamp = join(folder, "node_modules", ".installed")
  const lock = createHash("sha256")
    .update(readFileSync(join(folder, "package-lock.json")))
    .digest("hex")
  if (existsSync(stamp) && readFileSync(stamp, "utf8") === lock) return
  run("npm", ["ci", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"], folder)
  writeFileSync(stamp, lock)
}

function setUp(tools) {
  provide(tools, join(root, ".tools"))
  install(root)
  process.env.PATH = join(root, "node_modules", ".bin") + delimiter + process.env.PATH
}

function build() {
  rmSync(join(root, "dist"), { recursive: true, force: true })
  run("tsc", ["-p", "tsconfig.build.json"])
}

function example([name, ...rest]) {
  const file = join(root, "examples", `${name}.ts`)
  if (!existsSync(file)) {
    console.error("Usage: npm run example -- NAME [ARGUMENTS], where examples/NAME.ts exists.")
    process.exit(2)
  }
  setUp(rest.includes("--temporal") ? ["nodejs", "temporal"] : ["nodejs"])
  build()
  run("node", [file, ...rest], process.env.INIT_CWD)
}

const tasks = {
  start: () => example(["demo", ...args]),
  example: () => example(args),
  async test() {
    const tools = [
      "openssh",
      "rclone",
      "seaweedfs",
      "asyncssh",
      "proftpd",
      "tinyproxy",
      "puttygen",
      "promtool",
      "gnupg",
      "postgresql",
      "pgbouncer",
      "sqlite",
      "temporal",
      "chromium",
      "bun"
    ]
    // npm needs the right Node, and then installs while the other tools do.
    provide(["nodejs"], join(root, ".tools"))
    const installed = installAtOnce(tools, join(root, ".tools"))
    install(root)
    await installed
    setUp(tools)
    build()
    // With arguments, only the tests that they name run.
    if (args.length === 0) {
      run("oxfmt", ["--check"])
      run("oxlint", ["--deny-warnings"])
      run("tsc", [])
    }
    // The tests start hundreds of processes, which would each compile Effect again.
    process.env.NODE_COMPILE_CACHE ??= join(root, "node_modules", ".cache", "node")
    run("vitest", ["run", ...args])
  },
  bench() {
    setUp(["nodejs", "openssh", "postgresql", "temporal", "valkey", "seaweedfs"])
    build()
    install(join(root, "bench"))
    run("node", ["bench/main.ts", ...args])
  },
  chaos() {
    setUp(["nodejs", "postgresql"])
    build()
    run("node", ["test/chaos/main.ts", ...args])
  },
  simulate() {
    setUp(args.includes("postgres") ? ["nodejs", "postgresql"] : ["nodejs"])
    build()
    run("node", ["test/simulation/main.ts", ...args])
  },
  pulse() {
    setUp(["nodejs"])
    build()
    run("node", [join(root, "bin", "pulse.js"), ...args], process.env.INIT_CWD)
  },
  format() {
    setUp(["nodejs"])
    run("oxfmt", [])
  }
}

await tasks[task]()
