// Restate's server calls home when it starts, so it only ever runs where loopback is the one network.
import { spawnSync } from "node:child_process"
import { existsSync, readFileSync } from "node:fs"

const devices = "/proc/self/net/dev"
const inside = "PULSE_BENCH_ISOLATED"

/** Whether this process is in a namespace that `isolate` has made, with no route out of it. */
export const isIsolated = () =>
  process.env[inside] === "1" && readFileSync("/proc/self/net/route", "utf8").trim().split("\n").length <= 1

/** Runs this command again in a network namespace of its own, and exits with its code. */
export const isolate = () => {
  if (isIsolated()) return
  if (!existsSync(devices) || process.env[inside]) {
    console.error("This benchmark needs Linux, for a network namespace that has only loopback.")
    process.exit(2)
  }
  const asUser = process.getuid() === 0 ? [] : ["--map-current-user", "--keep-caps"]
  const command = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", process.execPath, ...process.argv.slice(1)]
  const env = { ...process.env, [inside]: "1" }
  const { error, status } = spawnSync("unshare", ["--net", ...asUser, ...command], { stdio: "inherit", env })
  if (error) console.error(`Could not run unshare: ${error.message}`)
  process.exit(status ?? 1)
}
