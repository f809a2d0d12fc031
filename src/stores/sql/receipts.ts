// A transaction that stores a receipt locks the sender first, and only then reads. So only one transaction finds a
// receipt new.
import * as Effect from "effect/Effect"
import { memoize } from "effect/Function"
import {
  type NewReceipt,
  purgedRuns,
  type ReceiptKey,
  type ReceiptStatus,
  statusOfReceipt
} from "../../runtime/engine/store/receipts.ts"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import { insertMissing, withRows } from "./bulk.ts"
import type { Dialect } from "./Dialect.ts"
import { type Bound, prepare, type Query } from "./prepared.ts"
import { rowsAsSelect, texts } from "./selects.ts"
import * as Tables from "./tables.ts"

/**
 * What the store knows of a receipt and its sender. `refusal` is empty for an accepted write, and null for an unknown
 * receipt.
 */
export interface ReceiptRecord extends ReceiptKey {
  readonly settled_below: string | null
  readonly refusal: string | null
}

const statementsOf = memoize((dialect: Dialect) => {
  const { sql, table } = dialect
  const names = texts(dialect, (senders: ReadonlyArray<string>) => senders)
  const asked = rowsAsSelect(dialect, Tables.receiptKey, (receipts: ReadonlyArray<ReceiptKey>) => receipts)
  const lock = sql`INSERT INTO ${table("senders")} AS stored (name, settled_below) SELECT text, '' FROM (${names}) AS given
    WHERE true ORDER BY text ON CONFLICT (name) DO UPDATE SET settled_below = stored.settled_below`
  const find = sql`SELECT sender, number,
      (SELECT settled_below FROM ${table("senders")} WHERE name = given.sender) AS settled_below,
      (SELECT coalesce(refusal, '') FROM ${table("receipts")} WHERE sender = given.sender AND number = given.number) AS refusal
    FROM (${asked}) AS given`
  return {
    lock: prepare<ReadonlyArray<string>>(dialect, lock),
    find: prepare<ReadonlyArray<ReceiptKey>, ReceiptRecord>(dialect, find)
  }
})

/** Locks the senders of some receipts, in the order of their names. `false` if none needs a lock. */
export const lockSenders = (dialect: Dialect, receipts: ReadonlyArray<ReceiptKey>): Bound<object> | false => {
  const senders = new Set(receipts.flatMap(({ sender }) => (sender === purgedRuns ? [] : sender)))
  return senders.size > 0 && statementsOf(dialect).lock([...senders])
}

/** Reads what the store knows of some receipts. */
export const selectReceipts = (dialect: Dialect, receipts: ReadonlyArray<ReceiptKey>): Bound<ReceiptRecord> =>
  statementsOf(dialect).find(receipts)

/** `Store.receiptStatus`. */
export const receiptStatus = (dialect: Dialect, receipt: ReceiptKey): Effect.Effect<ReceiptStatus, StoreError> =>
  Effect.map(dialect.read({ rows: selectReceipts(dialect, [receipt]) }), ({ rows }) =>
    new ReceiptChanges(rows).status(receipt)
  )

const insertReceipts = insertMissing("receipts", Tables.all.receipts)

const nameOf = ({ number, sender }: ReceiptKey): string => `${sender} ${number}`

/** The receipts that a batch has read, and those that its writes add. */
export class ReceiptChanges {
  readonly #settledBelow = new Map<string, string>()
  readonly #raised = new Map<string, string>()
  readonly #refusals = new Map<string, string | null>()
  readonly #added: Array<NewReceipt> = []
  readonly #removed: Array<string> = []

  constructor(found: ReadonlyArray<ReceiptRecord>) {
    for (const record of found) {
      if (record.settled_below !== null) this.#settledBelow.set(record.sender, record.settled_below)
      if (record.refusal !== null) this.#refusals.set(nameOf(record), record.refusal || null)
    }
  }

  status(receipt: ReceiptKey): ReceiptStatus {
    return statusOfReceipt(receipt, this.#settledBelow.get(receipt.sender), this.#refusals.get(nameOf(receipt)))
  }

  add(receipt: NewReceipt): void {
    const { refusal, sender, settledBelow } = receipt
    this.#refusals.set(nameOf(receipt), refusal ?? null)
    this.#added.push(receipt)
    if (settledBelow <= (this.#settledBelow.get(sender) ?? "")) return
    this.#settledBelow.set(sender, settledBelow)
    this.#raised.set(sender, settledBelow)
  }

  remove(sender: string): void {
    this.#removed.push(sender)
  }

  toStatements(dialect: Dialect): Array<Query> {
    const { sql, table } = dialect
    const kept = this.#added.filter((receipt) => this.status(receipt) !== "late")
    return [
      ...[...this.#raised].flatMap(([sender, settledBelow]) => [
        sql`INSERT INTO ${table("senders")} AS stored (name, settled_below) VALUES (${sender}, ${settledBelow})
          ON CONFLICT (name) DO UPDATE SET settled_below = excluded.settled_below WHERE stored.settled_below < excluded.settled_below`,
        sql`DELETE FROM ${table("receipts")} WHERE sender = ${sender} AND number < ${settledBelow}`
      ]),
      ...withRows(dialect, insertReceipts, kept),
      ...this.#removed.flatMap((sender) => [
        sql`DELETE FROM ${table("senders")} WHERE name = ${sender}`,
        sql`DELETE FROM ${table("receipts")} WHERE sender = ${sender}`
      ])
    ]
  }
}
