// How CPU time and memory grow with ten times the load. The smaller size bears the same warm-up, so a ratio below 10 is no
// sign of a cost below linear. Two hundred runs of 1 MiB do not fit into a worker's memory budget, so most are loaded twice.
import { once } from "node:events"
import { runtimeFor } from "./engines/pulse.ts"
import { loads } from "./support/loads.ts"
import { child, report, verdict } from "./support/measure.ts"
import { withStore } from "./support/places.ts"

const heap = "--max-old-space-size=256"
const stores = { sqlite: "SQLite", postgres: "PostgreSQL" }

/** Prepares a store, and lets a new worker finish the load. */
const measure = async (place, name, size, serverCpu) => {
  const client = runtimeFor(place)
  await client.runPromise(loads[name].prepare(size)).finally(() => client.dispose())
  const before = await serverCpu()
  const args = [JSON.stringify({ name, place, size })]
  const { message, process } = await child(new URL("support/loadWorker.ts", import.meta.url), args, [heap])
  process.disconnect()
  await once(process, "exit")
  return { ...message, server: (await serverCpu()) - before }
}

const grow = async (store, name, newPlace, serverCpu = () => 0) => {
  const usual = Math.ceil(loads[name].usual * Number(process.env.BENCH_SIZE ?? 1))
  const sizes = [usual, 10 * usual]
  const title = `${store}: ${loads[name].what}`
  const results = []
  try {
    for (const size of sizes) results.push(await measure(await newPlace(), name, size, serverCpu))
  } catch (error) {
    console.log(`${title}\n  ${error.message}`)
    return verdict(`sizes that a worker finished with ${heap}`, results.length, { atLeast: 2 })
  }
  const bySize = (field) =>
    Object.fromEntries(sizes.map((size, index) => [size.toLocaleString("en"), results[index][field]]))
  const [small, large] = results
  report(`${title}, the worker's CPU time`, "ms", bySize("cpu"))
  if (large.server > 0) report(`${title}, the server's CPU time`, "ms", bySize("server"))
  verdict("CPU time, larger over smaller", (large.cpu + large.server) / (small.cpu + small.server), { atMost: 12 })
  report(`${title}, the worker's peak resident memory with ${heap}`, "MB", bySize("megabytes"))
  verdict("memory, larger over smaller", large.megabytes / small.megabytes, { atMost: 12 })
}

/** Runs the loads and the stores that are named, and all of either if none is. */
export const growth = async (names) => {
  const chosen = (all) => (all.some((name) => names.includes(name)) ? all.filter((name) => names.includes(name)) : all)
  for (const store of chosen(Object.keys(stores)).map((name) => stores[name])) {
    await withStore[store](async (newPlace, serverCpu) => {
      for (const name of chosen(Object.keys(loads))) await grow(store, name, newPlace, serverCpu)
    })
  }
}
