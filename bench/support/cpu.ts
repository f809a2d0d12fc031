import { readdirSync, readFileSync } from "node:fs"

const read = (file) => {
  try {
    return readFileSync(file, "utf8")
  } catch {
    // The process or the thread has just ended.
    return ""
  }
}

/** The CPU milliseconds that a process and its children have used, whether those still run or not. Needs Linux. */
export const cpuOf = (pid) => {
  const ticks = read(`/proc/${pid}/stat`).split(") ").at(-1).split(" ").slice(11, 15)
  const isChild = (other) => read(`/proc/${other}/stat`).split(") ").at(-1).split(" ")[1] === String(pid)
  const children = readdirSync("/proc").filter((name) => /^\d+$/.test(name) && isChild(name))
  return [...ticks.map((count) => 10 * count), ...children.map(cpuOf)].reduce((sum, millis) => sum + millis, 0)
}
