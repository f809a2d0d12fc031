import { expect, it } from "vitest"
import { simulate } from "./simulate.ts"

it("breaks no rule under 200 seeds", { timeout: 180_000 }, async () => {
  const kinds = new Set()
  for (let seed = 0; seed < 200; seed++) {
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
      "refused AdvanceRun"
    ])
  )
})

it("catches fencing being switched off, and a seed reproduces that", async () => {
  let seed = 0
  while ((await simulate(seed, { fencing: false })).violations.length === 0) seed++
  const [first, again] = [await simulate(seed, { fencing: false }), await simulate(seed, { fencing: false })]
  expect(first.violations).toContainEqual(expect.stringContaining("a stale write was accepted"))
  expect(again).toEqual(first)
})
