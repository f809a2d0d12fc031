import { median, seconds } from "./measure.ts"

let next = 0

const checked = async (run) => {
  const n = next++
  const result = await run(n)
  if (result !== n + 3) throw new Error(`Workflow ${n} gave ${result}.`)
}

/** Keeps runs in flight until there have been `count` of them, or for some `seconds`. Gives their number and rate. */
export const load = async (run, { count = Infinity, inFlight = 50, seconds: limit = Infinity }) => {
  const until = performance.now() + 1000 * limit
  let runs = 0
  const keepBusy = async () => {
    while (runs < count && performance.now() < until) {
      runs++
      await checked(run)
    }
  }
  const taken = await seconds(() => Promise.all(Array.from({ length: inFlight }, keepBusy)))
  return { runs, throughput: runs / taken }
}

/** The milliseconds of one workflow. */
export const timeOne = async (run) => 1000 * (await seconds(() => checked(run)))

/** The median milliseconds of a workflow that runs alone. */
export const latency = async (run) => {
  const times = []
  for (let i = 0; i < 60; i++) times.push(await timeOne(run))
  return median(times)
}
