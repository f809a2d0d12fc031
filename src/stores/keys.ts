// Counts what each key holds in a store, and moves it all to the current key.
import * as Effect from "effect/Effect"
import { sumAll } from "effect/Number"
import { Census } from "../encryption/Census.ts"
import type { KeyedCipher } from "../encryption/cipher.ts"
import { countColumns, makeOutsiders, moveColumn } from "../encryption/columns.ts"
import { cannotReencrypt, hasNoKeys, type KeysService, rewrittenBytes } from "../runtime/contract/keys.ts"
import type { Store } from "../runtime/engine/store/Store.ts"
import { columnsOf, sites } from "../runtime/engine/store/values.ts"
import type { StoreError } from "../runtime/model/WorkflowError.ts"
import { type KeyHolder, keyHolders } from "./keyHolders.ts"
import type { Dialect } from "./sql/Dialect.ts"

/** What a database adds. */
export interface KeysOptions {
  readonly erase?: Dialect["eraseReplaced"] | undefined
  /** Fails if this process may not move values. */
  readonly check?: Effect.Effect<void, StoreError> | undefined
}

/** How often a worker that lacks the current key is looked at, and how many times, to see whether it is still there. */
const [lookEvery, mostLooks] = [250, 120]

/**
 * Fails if a live worker could not read what this cipher writes. A worker that has just been killed still has its lease, so
 * only one counts that renews it.
 */
const checkWorkers = Effect.fnUntraced(function* (
  store: Store,
  { current, fingerprints }: KeyedCipher
): Effect.fn.Return<void, StoreError> {
  if (current === null) return
  const lacking = Effect.map(keyHolders(store), (all) =>
    all.filter(({ keys }) => keys.get(current) !== fingerprints[current])
  )
  const first = yield* lacking
  const isUnheard = (worker: KeyHolder): boolean =>
    first.some(({ id, lastSeenAt }) => id === worker.id && lastSeenAt === worker.lastSeenAt)
  for (let [workers, looks] = [first, 0]; workers.length > 0; workers = yield* Effect.delay(lacking, lookEvery)) {
    const worker = ++looks > mostLooks ? workers[0] : workers.find((one) => !isUnheard(one))
    if (worker === undefined) continue
    const problem = worker.keys.has(current) ? `has another key with the id "${current}"` : `lacks the key "${current}"`
    return yield* cannotReencrypt(`Worker "${worker.identity}" ${problem}. Give every process that key first.`)
  }
})

/** The keys of an engine. `store` gives its values as they are stored. */
export const keysOf = (store: Store, cipher: KeyedCipher | undefined, { check, erase }: KeysOptions): KeysService => {
  const { columns: outside, include, move } = makeOutsiders(cipher)
  const columns = Effect.sync(() => [...columnsOf(store, sites), ...outside])
  const usage = Effect.gen(function* () {
    const census = yield* countColumns(new Census(cipher?.current), yield* columns)
    for (const { current, identity } of yield* keyHolders(store)) census.addWorker(current, identity)
    return census.usage
  })
  const reencrypt: KeysService["reencrypt"] = Effect.fnUntraced(function* ({ rewrite }) {
    if (cipher === undefined) return yield* hasNoKeys()
    if (check !== undefined) yield* check
    yield* checkWorkers(store, cipher)
    const moved = sumAll(yield* Effect.forEach(yield* columns, (column) => moveColumn(cipher, column)))
    // Also if nothing has moved: an earlier call may have been stopped at this point.
    const erased = erase === undefined || (yield* erase(rewrite ? Infinity : rewrittenBytes))
    const after = yield* usage
    const left = sumAll(after.map(({ key, unbound, values }) => (key === cipher.current ? unbound : values)))
    return { moved, left, erased, usage: after }
  })
  return { usage, reencrypt, include, move }
}
