import { once } from "node:events"
import { child, contend, median } from "../support/measure.ts"

/** A contender warms up for this long, and is then measured for as long. */
export const amount = { seconds: 5 }

/** Runs the contenders in turn, several times. Gives a function from a field of their results to its medians by name. */
export const inRounds = async (contenders, rounds = 3) => {
  const results = Object.fromEntries(Object.keys(contenders).map((name) => [name, []]))
  for (let round = 0; round < rounds; round++)
    for (const [name, run] of Object.entries(contenders)) results[name].push(await run())
  return (field) =>
    Object.fromEntries(Object.entries(results).map(([name, all]) => [name, median(all.map((one) => one[field]))]))
}

/**
 * Measures effect-pulse with ids that the caller gives. The first role is the caller's own worker, and each further one
 * gets a process.
 */
export const withRoles = async (place, [role, ...others], load = amount, options = {}) => {
  const start = (other) =>
    child(new URL("../support/worker.ts", import.meta.url), [JSON.stringify({ place, role: other })])
  const workers = []
  try {
    for (const other of others) workers.push((await start(other)).process)
    return await contend("pulse", { ...place, role, ids: "random" }, load, options)
  } finally {
    await Promise.all(workers.map((worker) => (worker.kill(), once(worker, "exit"))))
  }
}
