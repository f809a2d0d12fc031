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

/** Gives each role a worker process while `use` runs. */
export const withWorkers = async (place, roles, use) => {
  const start = (role) => child(new URL("../support/worker.ts", import.meta.url), [JSON.stringify({ place, role })])
  const workers = []
  try {
    for (const role of roles) workers.push((await start(role)).process)
    return await use()
  } finally {
    await Promise.all(workers.map((worker) => (worker.kill(), once(worker, "exit"))))
  }
}

/**
 * Measures effect-pulse with ids that the caller gives. The first role is the caller's own worker, and each further one
 * gets a process. With `job`, the caller starts jobs instead of workflows.
 */
export const withRoles = ({ job, ...place }, [role, ...others], load = amount, options = {}) =>
  withWorkers(place, others, () => contend("pulse", { ...place, job, role, ids: "random" }, load, options))
