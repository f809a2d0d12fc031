import { expect, inject, it } from "vitest"
import { root, run } from "../support/processes.ts"
import { safeguards } from "./sabotage.ts"
import { partsOf, simulate } from "./simulate.ts"
import { memory, postgres, sqlite } from "./stores.ts"

const seeds = (count) => Array.from({ length: count }, (_, seed) => seed)

/** The first seed whose world has these parts. */
const seedWith = (...parts) => seeds(10_000).find((seed) => parts.every((part) => partsOf(seed).includes(part)))

const mixed = seedWith("endless", "outbox", "schedules", "rotation", "purges")

it.each([
  { store: "memory", open: memory, first: 0, count: 70 },
  { store: "sqlite", open: sqlite, first: 70, count: 30 }
])("breaks no rule under $count seeds on $store", { timeout: 180_000 }, async ({ count, first, open, store }) => {
  const kinds = new Set()
  for (let seed = first; seed < first + count; seed++) {
    const { seen, violations } = await simulate(seed, { open })
    expect(violations, `npm run simulate -- 1 ${seed} ${store}`).toEqual([])
    for (const kind in seen) kinds.add(kind)
  }
  const common = [
    "WorkerLost",
    "AttemptHandedOver",
    "ChildEnded",
    "SignalReceived",
    "ContinuedAsNew",
    "Resumed",
    "Purged"
  ]
  const lasting = [
    "RequestAnswered",
    "RelayPaused",
    "Ticked",
    "Triggered",
    "Skipped paused",
    "Deployed",
    "Outage",
    "HookStarted"
  ]
  const rare = [
    "HeartbeatTimeout",
    "ActivityCancelled",
    "ChildCancelRequested",
    "Restarted",
    "Terminated",
    "AlreadyEnded",
    "RowRefused",
    "Reencrypted"
  ]
  expect([...kinds]).toEqual(
    expect.arrayContaining([...common, ...lasting, ...(store === "memory" ? rare : []), "refused AdvanceRun"])
  )
})

it("lets a schedule sleep whose next pass is less than a nanosecond away", async () => {
  expect((await simulate(1681, { open: sqlite })).violations).toEqual([])
})

it("repeats a seed on SQLite", async () => {
  expect(await simulate(mixed, { open: sqlite })).toEqual(await simulate(mixed, { open: sqlite }))
})

it("breaks no rule under a seed on PostgreSQL", async () => {
  const seed = seedWith("flows", "outbox", "schedules")
  const { seen, violations } = await simulate(seed, { open: postgres(inject("postgresUrl")) })
  expect(violations, `npm run simulate -- 1 ${seed} postgres`).toEqual([])
  expect(seen.ActivitySucceeded).toBeGreaterThan(0)
})

it("catches fencing being switched off, and a seed reproduces that", async () => {
  const isCaught = ({ violations }) => violations[0]?.startsWith("a stale write was accepted")
  let [seed, result] = [-1, { violations: [] }]
  while (!isCaught(result) && ++seed < 30) result = await simulate(seed, { fencing: false })
  expect(isCaught(result)).toBe(true)
  expect(await simulate(seed, { fencing: false })).toEqual(result)
})

it("catches each safeguard being taken out", { timeout: 180_000 }, async () => {
  const { output } = await run("node", [`${root}/test/simulation/main.ts`, "1000", "--without", "each"])
  expect(
    output
      .replaceAll(/: seed \d+/g, "")
      .trim()
      .split("\n")
  ).toEqual(Object.entries(safeguards).map(([name, { rule }]) => `Without ${name}, ${rule}`))
})
