// What lines cost: a claim among ten and 100,000 keys, and a backlog in 1,000 lines beside a plain one.
import { Effect, Redacted } from "effect"
import { once } from "node:events"
import { openPostgres } from "../../dist/stores/dialects/postgres.js"
import { openSqlite } from "../../dist/stores/dialects/sqlite.js"
import { makeSqlStore } from "../../dist/stores/sql/store.js"
import { Job, runtimeFor } from "../engines/pulse.ts"
import { child, median, report, verdict } from "../support/measure.ts"
import { withStore } from "../support/places.ts"
import { inRounds } from "./rounds.ts"

const [claims, perClaim, slots] = [200, 10, 100]

/** Each key has a first job, and another that waits behind it. Plain jobs give the claims enough to take among ten keys too. */
const fill = async (place, keys) => {
  const runtime = runtimeFor(place)
  const lined = Array.from({ length: 2 * keys }, (_, payload) => ({ payload, inOrder: `key ${payload % keys}` }))
  const plain = Array.from({ length: claims * perClaim }, (_, payload) => ({ payload }))
  await runtime.runPromise(Job.startMany([...lined, ...plain]))
  await runtime.dispose()
}

/** The median microseconds of a claim. */
const timeClaims = Effect.fnUntraced(function* ({ filename, url }) {
  const connection = { url: Redacted.make(url) }
  const store = makeSqlStore(
    yield* filename ? openSqlite(filename) : openPostgres({ connection, schema: "pulse", timeout: 30_000 })
  )
  const handlers = { workflows: [], jobs: [Job.name], activities: [Job.name], paused: [], slotless: [], starved: [] }
  const bounds = { slots: perClaim, maxRuns: 0, maxBytes: 2 ** 20, runsDueAgainAt: 9e12, repeated: false }
  const times = []
  for (let index = 0; index < claims; index++) {
    const [claim, start] = [{ worker: "bench", token: String(index) }, performance.now()]
    const { runs } = yield* store.claim({ ...handlers, ...bounds, claim, taskList: "default", now: Date.now() })
    times.push(1000 * (performance.now() - start))
    if (runs.length !== perClaim) throw new Error(`A claim took ${runs.length} jobs.`)
  }
  return median(times)
}, Effect.scoped)

const drain = async (place, jobs, keys) => {
  const task = JSON.stringify({ jobs, keys, place, queue: "pulse", slots })
  const { message, process } = await child(new URL("../support/drain.ts", import.meta.url), [task])
  process.disconnect()
  await once(process, "exit")
  return message
}

export const inOrder = async (_, { jobs = 30_000, keys = 100_000, rounds = 3 }) => {
  for (const store of Object.keys(withStore))
    await withStore[store](async (newPlace) => {
      const among = (count) => async () => {
        const place = await newPlace()
        await fill(place, count)
        return { time: await Effect.runPromise(timeClaims(place)) }
      }
      const many = `${keys.toLocaleString("en")} keys`
      const times = (await inRounds({ "10 keys": among(10), [many]: among(keys) }, rounds))("time")
      report(`${store}: a claim of ${perClaim} jobs`, "µs", times)
      verdict(`${many} over 10`, times[many] / times["10 keys"], { atMost: 1.2 })

      const backlog = (lines) => async () => drain(await newPlace(), jobs, lines)
      const medians = await inRounds({ plain: backlog(0), "in 1,000 lines": backlog(1000) }, rounds)
      const rates = medians("drained")
      report(`${store}: adding ${jobs.toLocaleString("en")} jobs that do nothing`, "jobs/s", medians("added"))
      report("The CPU time of the worker that drains them", "µs/job", medians("cpu"))
      report(`Draining them, with one worker of ${slots} slots`, "jobs/s", rates)
      verdict("in lines over plain", rates["in 1,000 lines"] / rates.plain, { atLeast: 0.5 })
    })
}
