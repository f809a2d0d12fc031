import { closeSync, fsyncSync, openSync, writeSync } from "node:fs"
import { child, contend, median, report, seconds, verdict } from "./support/measure.ts"
import { inFolder, withStore } from "./support/places.ts"

const ours = "effect-pulse"
const remote = "effect-pulse, activities in another process"
const byHand = "OpenWorkflow, its worker driven by hand"
const rounds = 3

const measure = (engine, place, count) => contend(engine, place, count, { alone: true })

const contenders = {
  [ours]: (place) => measure("pulse", place, 10_000),
  async [remote](place) {
    const worker = await child(new URL("support/remoteWorker.ts", import.meta.url), [JSON.stringify(place)])
    return measure("pulse", { ...place, remote: true }, 3000).finally(() => worker.process.kill())
  },
  "effect/workflow": (place) => measure("effectWorkflow", place, 500),
  OpenWorkflow: (place) => measure("openWorkflow", place, 1000),
  [byHand]: (place) => measure("openWorkflow", { ...place, byHand: true }, 1000),
  DBOS: (place) => place.url && measure("dbos", place, 1000)
}

const compare = (store, target) =>
  withStore[store](async (newPlace) => {
    const results = {}
    for (let round = 0; round < rounds; round++) {
      for (const [name, run] of Object.entries(contenders)) {
        const result = await run(await newPlace())
        if (result) results[name] = [...(results[name] ?? []), result]
      }
    }
    const medians = (key) =>
      Object.fromEntries(Object.entries(results).map(([name, all]) => [name, median(all.map((one) => one[key]))]))
    const ofPeers = ({ [ours]: _, [remote]: __, ...peers }) => Object.values(peers)
    const [rates, times] = [medians("throughput"), medians("latency")]
    report(`${store}: three activities per workflow, 50 workflows in flight`, "workflows/s", rates)
    verdict("over the best peer", rates[ours] / Math.max(...ofPeers(rates)), { atLeast: target })
    report(`${store}: one workflow alone`, "ms", times)
    verdict("over the best peer", times[ours] / Math.min(...ofPeers(times)), { atMost: 1 })
  })

export const parts = {
  disk: () =>
    inFolder(async (folder) => {
      const file = openSync(`${folder}/probe`, "w")
      const times = []
      for (let i = 0; i < 300; i++)
        times.push(await seconds(() => fsyncSync(file, writeSync(file, Buffer.alloc(4096)))))
      closeSync(file)
      console.log(`Writing and syncing 4 KiB takes ${(median(times) * 1000).toFixed(2)} ms.\n`)
    }),
  sqlite: () => compare("SQLite", 10),
  postgres: () => compare("PostgreSQL", 5)
}
