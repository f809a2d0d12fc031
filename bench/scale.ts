import { spawn } from "node:child_process"
import { once } from "node:events"
import { Runs } from "../dist/index.js"
import { Long, Parent, runtimeFor, step, workflows } from "./engines/pulse.ts"
import { growth } from "./growth.ts"
import { fill } from "./support/fill.ts"
import { child, contend, interleaved, report, seconds, verdict } from "./support/measure.ts"
import { withStore } from "./support/places.ts"

const pages = [
  "/?activity=Step&code=HTTP_503",
  "/?status=failed",
  "/?status=running",
  "/?workflow=Flow",
  "/?idPrefix=order:",
  "/?idPrefix=finished",
  "/run?id=finished",
  "/task-lists",

  "/schedules"
]

const listings = {
  "Runs.list": {},
  "by a label": { labels: { tenant: "tenant7" } },
  "by a label that no run has": { labels: { tenant: "none" } },
  "by two labels": { labels: { region: "region1", tenant: "tenant7" }, limit: 50 },
  "by a label and a rare status": { labels: { region: "region1" }, status: "cancelled" },
  "by a failure": { activity: "Step", code: "HTTP_503" },
  "by an activity": { activity: "Step", status: "failed", limit: 50 },
  "by a code that no run has": { code: "HTTP_404" },
  "by a task list": { taskList: "emails" },
  "by a task list that no run has": { taskList: "none", status: "running" },
  "by a backlog": { waitingOn: "default" },
  "by a part of most ids": { idContains: "order" }
}

/** These read an index from end to end: that of the failures, or of all ids. */
const scans = ["/", "/retries", "/?idContains=inishe"]

const throughput = async (store, empty, full) => {
  let megabytes = 0
  const rate = async (place, ids) => {
    const result = await contend("pulse", { ...place, ids }, 10_000)
    if (place === full) megabytes = Math.max(megabytes, result.megabytes)
    return result.throughput
  }
  for (const ids of ["time-ordered", "random"]) {
    const rates = await interleaved({ empty: async () => rate(await empty(), ids), full: () => rate(full, ids) }, 5)
    report(
      `${store}: empty, and full with 1,000,000 finished and 100,000 sleeping runs; ${ids} ids`,
      "workflows/s",
      rates
    )
    verdict("full over empty", rates.full / rates.empty, { atLeast: 0.7 })
  }
  verdict("the worker's peak memory on the full store, in MB", megabytes, { atMost: 300 })
  const flags = ["--max-semi-space-size=16", "--no-allocation-site-pretenuring"]
  const capped = await contend("pulse", full, 10_000, { flags })
  verdict(`the same with ${flags.join(" ")}, at ${capped.throughput.toFixed(0)} workflows/s`, capped.megabytes, {
    atMost: 300
  })
  const { message } = await child(new URL("support/idle.ts", import.meta.url), [JSON.stringify(full)])
  verdict("an idle worker on the full store, in % of a core", 100 * message, { atMost: 1 })
}

const reading = async (store, places) => {
  const readers = await Promise.all(
    places.map(async (place) => {
      const server = spawn("node", [
        "bin/pulse.js",
        "dashboard",
        "--port=0",
        "--json",
        "--db",
        place.filename ?? place.url
      ])
      return { server, url: JSON.parse((await once(server.stdout, "data"))[0]).url, runtime: runtimeFor(place) }
    })
  )
  const page =
    (path) =>
    async ({ url }) => {
      const reply = await fetch(url + path)
      if (!reply.ok) throw new Error(`${path} gave ${reply.status}`)
      await reply.text()
    }
  const reads = [
    ...Object.entries(listings).map(([name, options]) => [
      name,
      ({ runtime }) => runtime.runPromise(Runs.list(options))
    ]),
    ...pages.map((path) => [path, page(path)])
  ]
  const ratios = {}
  for (const [name, read] of reads) {
    const [small, large] = readers.map((reader) => () => seconds(() => read(reader)))
    const times = await interleaved({ small, large }, 101)
    ratios[`${name} (${(1000 * times.large).toFixed(1)} ms)`] = times.large / times.small
  }
  report(`${store}: reading with 1,000,000 runs, over the time with 10,000`, "times", ratios)
  verdict("the worst", Math.max(...Object.values(ratios)), { atMost: 2 })
  const slow = await interleaved(
    Object.fromEntries(
      scans.map((path) => [path, () => seconds(() => page(path)(readers[1])).then((time) => 1000 * time)])
    ),
    21
  )
  report(`${store}: pages that count or search, with 1,000,000 runs`, "ms", slow)
  verdict("the slowest", Math.max(...Object.values(slow)), { atMost: 500 })
  for (const { runtime, server } of readers) await runtime.dispose().then(() => server.kill())
}

/** The processes of a system in which many schedules and followers wait. */
const waiting = (store) =>
  withStore[store](async (newPlace) => {
    const place = JSON.stringify(await newPlace())
    const { message } = await child(new URL("support/idle.ts", import.meta.url), [place, String(process.pid)])
    verdict(`${store}: 10,000 schedules and 1,000 followers of a state, in % of a core`, 100 * message, { atMost: 2 })
  })

const stored = (store, named) =>
  withStore[store](async (newPlace) => {
    const [small, full] = [await fill(await newPlace(), 10_000, 1000), await fill(await newPlace(), 1_000_000, 100_000)]
    await reading(store, [small, full])
    if (!named.includes("reads")) await throughput(store, newPlace, full)
  })

const long = (store) =>
  withStore[store](async (newPlace) => {
    const runtime = runtimeFor(await newPlace(), { handlers: [...workflows(), step] })
    for (const [what, workflow] of Object.entries({ step: Long, child: Parent })) {
      const cost = (count) => async () =>
        (1e6 * (await seconds(() => runtime.runPromise(workflow.execute(count))))) / count
      const costs = await interleaved({ "1,000": cost(1000), "10,000": cost(10_000) }, 3)
      report(`${store}: the cost of a ${what}, by how many one run has`, "µs", costs)
      verdict("10,000 over 1,000", costs["10,000"] / costs["1,000"], { atMost: 1.5 })
    }
    await runtime.dispose()
  })

export const parts = {
  "sqlite-stored": (named) => stored("SQLite", named),
  "sqlite-long": () => long("SQLite"),
  "postgres-stored": (named) => stored("PostgreSQL", named),
  "postgres-long": () => long("PostgreSQL"),
  "sqlite-waiting": () => waiting("SQLite"),
  "postgres-waiting": () => waiting("PostgreSQL"),
  growth
}
