import { describe, it } from "@effect/vitest"
import { makeMemoryStore } from "../../src/runtime/store/memory.ts"
import { withEngine } from "./world.ts"

/** Each makes an empty store that tells time by the test's clock. */
export const stores = { memory: makeMemoryStore }

/** Declares tests that run with an engine on each store. `test(name, body, options)` takes a generator. */
export const onEveryStore = (declare) =>
  describe.each(Object.entries(stores))("on %s", (_, makeStore) =>
    declare((name, body, options) => it.effect(name, () => withEngine(body, { makeStore, ...options })))
  )
