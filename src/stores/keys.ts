// Counts the values under each key in a store, and re-encrypts them all with the current key.
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { sumAll } from "effect/Number"
import * as Schedule from "effect/Schedule"
import { Census } from "../encryption/Census.ts"
import type { KeyedCipher } from "../encryption/cipher.ts"
import { countColumns, makeExternalColumns, moveColumn } from "../encryption/columns.ts"
import { cannotReencrypt, hasNoKeys, type KeysService, rewrittenBytes } from "../runtime/contract/keys.ts"
import type { Store } from "../runtime/engine/store/Store.ts"
import { columnsOf, sites } from "../runtime/engine/store/values.ts"
import { StoreError } from "../runtime/model/WorkflowError.ts"
import { type KeyHolder, keyHolders } from "./keyHolders.ts"
import type { Dialect } from "./sql/Dialect.ts"
import type { KeyRecords } from "./sql/keyRecords.ts"

/** What an SQL store adds to the handling of keys. */
export interface KeysOptions {
  readonly erase?: Dialect["eraseReplaced"] | undefined
  /** Fails if this process may not move values. */
  readonly check?: Effect.Effect<void, StoreError> | undefined
  readonly outboxes?: KeyRecords["outboxes"] | undefined
  readonly addOutbox?: KeyRecords["addOutbox"] | undefined
}

/** How often, and how many times, a worker with another key is polled to see whether it is still running. */
const [pollInterval, mostPolls] = [250, 120]

const nameOf = (key: string | null): string => (key === null ? "plain text" : `with the key "${key}"`)

/**
 * Describes a live worker that writes with another key than this cipher, if there is one. A worker that has just been
 * killed still has its lease, so only a worker that renews its lease counts.
 */
const findOtherWriter = Effect.fnUntraced(function* (
  store: Store,
  { current, fingerprints }: KeyedCipher
): Effect.fn.Return<string | undefined, StoreError> {
  const hasKey = ({ keys }: KeyHolder): boolean => current === null || keys.get(current) === fingerprints[current]
  const others = Effect.map(keyHolders(store), (all) => all.filter((one) => one.current !== current || !hasKey(one)))
  const first = yield* others
  const isUnheard = (worker: KeyHolder): boolean =>
    first.some(({ id, lastSeenAt }) => id === worker.id && lastSeenAt === worker.lastSeenAt)
  for (let [workers, polls] = [first, 0]; workers.length > 0; workers = yield* Effect.delay(others, pollInterval)) {
    const worker = ++polls > mostPolls ? workers[0] : workers.find((one) => !isUnheard(one))
    if (worker === undefined) continue
    if (hasKey(worker))
      return `Worker "${worker.identity}" writes ${nameOf(worker.current)}, and this process ${nameOf(current)}. Give every process the same first key.`
    const problem = worker.keys.has(current!)
      ? `has another key with the id "${current}"`
      : `lacks the key "${current}"`
    return `Worker "${worker.identity}" ${problem}. Give every process that key first.`
  }
  return undefined
})

/** The keys of an engine. `store` gives its values as they are stored. */
export const keysOf = (store: Store, cipher: KeyedCipher | undefined, options: KeysOptions): KeysService => {
  const { addOutbox, check, erase, outboxes = Effect.succeed([]) } = options
  const outside = makeExternalColumns(cipher)
  const columns = Effect.sync(() => [...columnsOf(store, sites), ...outside.columns.keys()])
  const usage = Effect.gen(function* () {
    const census = yield* countColumns(new Census(cipher?.current), yield* columns)
    for (const { current, identity } of yield* keyHolders(store)) census.addWorker(current, identity)
    return census.usage
  })
  const include: KeysService["include"] = Effect.fnUntraced(function* (column, outbox) {
    yield* outside.include(column, outbox)
    if (addOutbox === undefined || outbox === undefined) return
    // An outbox must open while the store is down.
    const added = yield* Effect.forkScoped(Effect.retry(addOutbox(outbox), Schedule.spaced("1 second")))
    yield* Effect.timeoutOption(Fiber.await(added), "1 second")
  })
  const otherOutboxes = Effect.map(outboxes, (ids) => ids.filter((id) => ![...outside.columns.values()].includes(id)))
  const reencrypt: KeysService["reencrypt"] = Effect.fnUntraced(function* ({ rewrite, skipOutboxes = [] }) {
    if (cipher === undefined) return yield* hasNoKeys()
    if (check !== undefined) yield* check
    const writer = yield* findOtherWriter(store, cipher)
    if (writer !== undefined) return yield* cannotReencrypt(writer)
    const moves = yield* Effect.forEach(yield* columns, (column) => moveColumn(cipher, column))
    // Erase even if nothing has moved, because an earlier call may have been stopped at this point.
    const whyNotErased = erase && (yield* erase(rewrite ? Infinity : rewrittenBytes))
    const after = yield* usage
    const newWriter = yield* findOtherWriter(store, cipher)
    if (newWriter !== undefined)
      return yield* new StoreError({ message: `A worker has started meanwhile. ${newWriter}`, permanent: true })
    const unseen = Arr.difference(yield* otherOutboxes, skipOutboxes)
    const left = sumAll(after.map(({ key, unbound, values }) => (key === cipher.current ? unbound : values)))
    return {
      moved: sumAll(moves.map(({ moved }) => moved)),
      left: left + unseen.length,
      otherOutboxes: unseen,
      erased: whyNotErased === undefined,
      ...(whyNotErased !== undefined && { whyNotErased }),
      usage: after
    }
  })
  return { usage, reencrypt, include, otherOutboxes, move: outside.move }
}
