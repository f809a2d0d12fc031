// Watches that are created at run time, on OpenSSH and SQLite, while their worker is killed.
import { expect, it } from "vitest"
import { watchChaos } from "../chaos/watches.ts"
import { bundled } from "../support/processes.ts"

it("takes each file once, and in order, while watches are removed and created under kill -9", async () => {
  const script = bundled("test/chaos/watchWorker.ts")
  expect(await watchChaos({ script, count: 12, tenants: 2, rounds: 2, every: "1 minute" })).toEqual({
    watches: 12,
    lost: 0,
    takenTwice: 0,
    outOfOrder: 0
  })
}, 120_000)
