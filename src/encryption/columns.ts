// Goes through a column of stored values, a page at a time: to count them, or to move them to the current key.
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type { KeysService, Replacement, StoredValue, ValueColumn } from "../runtime/contract/keys.ts"
import { type Format, isSealed } from "../runtime/model/sealed.ts"
import type { StoreError } from "../runtime/model/WorkflowError.ts"
import type { Census } from "./Census.ts"
import type { KeyedCipher } from "./cipher.ts"

/** Adds the values of some columns to a census. */
export const countColumns = Effect.fnUntraced(function* (
  census: Census,
  columns: Iterable<ValueColumn>
): Effect.fn.Return<Census, StoreError> {
  for (const { read } of columns) {
    let page: ReadonlyArray<StoredValue> = []
    while ((page = yield* read({ after: page.at(-1)?.row, skip: "" })).length > 0) {
      for (const { text } of page) census.addText(text)
      yield* Effect.yieldNow
    }
  }
  return census
})

/**
 * Re-encrypts a value with the current key. The result is empty if the value is current already or cannot be decrypted.
 */
const toReplacement = (cipher: KeyedCipher, value: StoredValue, format: Format = "json"): Array<Replacement> => {
  const { owner, place, text } = value
  if (cipher.isCurrent(text)) return []
  const plain = cipher.open(text, owner, place)
  if (isSealed(plain)) return []
  const seal = (as: Format): string => cipher.seal(plain, owner, as, place)
  // JSON that has been damaged in the store must still be encrypted, so it falls back to the format for plain words.
  return [
    {
      ...value,
      next: Result.getOrElse(
        Result.try(() => seal(format)),
        () => seal("words")
      )
    }
  ]
}

/** How often a page is read again because some rows were locked or had changed, and the first pause in milliseconds. */
const [retries, pause] = [5, 20]

/**
 * Re-encrypts a column's values with the current key. It counts the values moved, and the values that stayed locked. A
 * value is replaced only if it has not changed since it was read, and each page is a transaction. So this may run
 * beside any writer, and may be stopped at any point.
 */
export const moveColumn = Effect.fnUntraced(function* (
  cipher: KeyedCipher,
  { formatAt, read, replace }: ValueColumn
): Effect.fn.Return<{ readonly moved: number; readonly locked: number }, StoreError> {
  let [moved, locked, tries] = [0, 0, 0]
  let after: StoredValue["row"] | undefined
  for (let page; (page = yield* read({ after, skip: cipher.prefix })).length > 0;) {
    const values = page.flatMap((value) => toReplacement(cipher, value, formatAt?.(value.place)))
    const replaced = values.length === 0 ? 0 : yield* replace(values)
    moved += replaced
    if (replaced < values.length && tries < retries) yield* Effect.sleep(pause * 2 ** tries++)
    else [after, tries, locked] = [page.at(-1)!.row, 0, locked + values.length - replaced]
    yield* Effect.yieldNow
  }
  return { moved, locked }
})

/**
 * The part of a `KeysService` for columns outside the store. `columns` has the included columns, with their outboxes'
 * ids.
 */
export const makeExternalColumns = (
  cipher: KeyedCipher | undefined
): Pick<KeysService, "include" | "move"> & { readonly columns: ReadonlyMap<ValueColumn, string | undefined> } => {
  const columns = new Map<ValueColumn, string | undefined>()
  return {
    columns,
    move: (column) => (cipher ? Effect.map(moveColumn(cipher, column), ({ moved }) => moved) : Effect.succeed(0)),
    include: (column, outbox) =>
      Effect.acquireRelease(
        Effect.sync(() => void columns.set(column, outbox)),
        () => Effect.sync(() => columns.delete(column))
      )
  }
}
