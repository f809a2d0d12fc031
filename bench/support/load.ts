import { median, seconds } from "./measure.ts"

let next = 0

const checked = async (run) => {
  const n = next++
  const result = await run(n)
  if (result !== n + 3) throw new Error(`Workflow ${n} gave ${result}.`)
}

/** Workflows per second, with 50 in flight. */
export const throughput = async (run, count) => {
  let left = count
  const lane = async () => {
    while (left-- > 0) await checked(run)
  }
  return count / (await seconds(() => Promise.all(Array.from({ length: 50 }, lane))))
}

/** The median milliseconds of a workflow that runs alone. */
export const latency = async (run) => {
  const times = []
  for (let i = 0; i < 60; i++) times.push(1000 * (await seconds(() => checked(run))))
  return median(times)
}
