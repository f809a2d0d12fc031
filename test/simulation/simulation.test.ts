import { expect, it } from "vitest"
import { root, run } from "../support/processes.ts"
import { safeguards } from "./sabotage.ts"
import { simulate } from "./simulate.ts"

it("breaks no rule under 100 seeds", { timeout: 180_000 }, async () => {
  const kinds = new Set()
  for (let seed = 0; seed < 100; seed++) {
    const { seen, violations } = await simulate(seed)
    expect(violations, `npm run simulate -- 1 ${seed}`).toEqual([])
    for (const kind in seen) kinds.add(kind)
  }
  expect([...kinds]).toEqual(
    expect.arrayContaining([
      "WorkerLost",
      "HeartbeatTimeout",
      "AttemptHandedOver",
      "ActivityCancelled",
      "ChildEnded",
      "ChildCancelRequested",
      "SignalReceived",
      "ContinuedAsNew",
      "Resumed",
      "Restarted",
      "Purged",
      "Terminated",
      "refused AdvanceRun"
    ])
  )
})

it("catches fencing being switched off, and a seed reproduces that", async () => {
  const results = []
  for (let seed = 0; seed < 12; seed++) results.push(await simulate(seed, { fencing: false }))
  const seed = results.findIndex(({ violations }) => violations[0]?.startsWith("a stale write was accepted"))
  expect(seed).not.toBe(-1)
  expect(await simulate(seed, { fencing: false })).toEqual(results[seed])
})

it.each(Object.keys(safeguards))("catches the safeguard %s being taken out", async (name) => {
  const { output } = await run("node", [`${root}/test/simulation/main.ts`, "200", "--bail", "--without", name])
  expect(output).toMatch(/^Seed \d+: (a business step took effect under two keys|a child was started twice)/)
})
