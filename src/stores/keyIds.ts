// An id stands for one key for ever. A value that was written with another key under that id could never be read.
import * as Effect from "effect/Effect"
import type { KeyedCipher } from "../encryption/cipher.ts"
import { cannotReencrypt, type StoredValue } from "../runtime/contract/keys.ts"
import { sites, type StoredValues } from "../runtime/engine/store/values.ts"
import { isSealed, keyIdOf } from "../runtime/model/sealed.ts"
import { StoreError } from "../runtime/model/WorkflowError.ts"
import type { KeyRecords } from "./sql/keyRecords.ts"

/**
 * Whether a store has values under an id, and the cipher decrypts none of them. It stops at the first value that
 * decrypts.
 */
const decryptsNone = Effect.fnUntraced(function* (
  store: StoredValues,
  cipher: KeyedCipher,
  id: string
): Effect.fn.Return<boolean, StoreError> {
  let hasValues = false
  for (const site of sites) {
    let page: ReadonlyArray<StoredValue> = []
    while ((page = yield* store.values(site, { after: page.at(-1)?.row, skip: "{" })).length > 0) {
      const own = page.filter(({ text }) => isSealed(text) && keyIdOf(text) === id)
      if (own.some(({ owner, place, text }) => !isSealed(cipher.open(text, owner, place)))) return false
      hasValues ||= own.length > 0
    }
  }
  return hasValues
})

const otherKey = (id: string): StoreError =>
  new StoreError({
    message: `The store knows another key by the id "${id}". Give this process that key, or give a new key an id of its own.`,
    permanent: true
  })

/**
 * Records the fingerprints of some of a cipher's keys. It fails if the store knows a different key under one of their
 * ids.
 */
export const claimIds = Effect.fnUntraced(function* (
  store: StoredValues,
  records: KeyRecords,
  cipher: KeyedCipher,
  ids: ReadonlyArray<string>
): Effect.fn.Return<void, StoreError> {
  const { current, fingerprints } = cipher
  const read = Effect.flatMap(records.keys, (all) => {
    const other = all.find(({ fingerprint, id }) => ids.includes(id) && fingerprint && fingerprint !== fingerprints[id])
    return other ? otherKey(other.id) : Effect.succeed(new Map(all.map((record) => [record.id, record])))
  })
  const known = yield* read
  const unclaimed = ids.filter((id) => !known.get(id)?.fingerprint)
  for (const id of unclaimed) if (known.has(id) && (yield* decryptsNone(store, cipher, id))) return yield* otherKey(id)
  for (const id of unclaimed) yield* records.addKey(id, fingerprints[id]!)
  // Another process may have claimed one of the ids meanwhile.
  if (unclaimed.length > 0) yield* read
  if (current === null || (known.get(current)?.generation ?? null) !== null) return
  // Keys that are first seen together get the same generation, because nothing says which is newer.
  yield* records.promote(known.has(current) ? [current] : unclaimed)
})

/**
 * Fails if a newer key has replaced the key with this id, as happens when a tool still lists its keys in the old order.
 */
export const refuseEarlierKey = (records: KeyRecords, id: string): Effect.Effect<void, StoreError> =>
  Effect.flatMap(records.keys, (all) => {
    const own = all.find((record) => record.id === id)?.generation ?? Infinity
    const later = all.find(({ generation }) => generation !== null && generation > own)
    return later === undefined
      ? Effect.void
      : cannotReencrypt(
          `The key "${later.id}" has followed "${id}", so put the latest key first. To go back, call Keys.reencrypt in your app.`
        )
  })
