// Whoever stores a receipt locks its sender first, and only then reads. So no two transactions both find one new.
import * as Effect from "effect/Effect"
import { memoize } from "effect/Function"
import { type NewReceipt, type ReceiptKey, type Standing, standingOf } from "../../runtime/engine/store/receipts.ts"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import { insertMissing, withRows } from "./bulk.ts"
import type { Dialect } from "./Dialect.ts"
import { type Bound, prepare, type Query } from "./prepared.ts"
import { rowsAsSelect, texts } from "./selects.ts"
import * as Tables from "./tables.ts"

/** A receipt that has been asked about, with its sender's floor. `stored` is null if the store does not have it. */
export interface ReceiptRecord extends ReceiptKey {
  readonly floor: string | null
  readonly stored: number | null
}

type Floor = Omit<NewReceipt, "number">

const statementsOf = memoize((dialect: Dialect) => {
  const { sql, table } = dialect
  const names = texts(dialect, (senders: ReadonlyArray<string>) => senders)
  const asked = rowsAsSelect(dialect, Tables.all.receipts, (receipts: ReadonlyArray<ReceiptKey>) => receipts)
  const lock = sql`INSERT INTO ${table("senders")} AS stored (name, floor) SELECT text, '' FROM (${names}) AS given
    WHERE true ORDER BY text ON CONFLICT (name) DO UPDATE SET floor = stored.floor`
  const find = sql`SELECT sender, number, (SELECT floor FROM ${table("senders")} WHERE name = given.sender) AS floor,
      (SELECT 1 FROM ${table("receipts")} WHERE sender = given.sender AND number = given.number) AS stored
    FROM (${asked}) AS given`
  return {
    lock: prepare<ReadonlyArray<string>>(dialect, lock),
    find: prepare<ReadonlyArray<ReceiptKey>, ReceiptRecord>(dialect, find)
  }
})

/** Locks the senders of some receipts, in the order of their names. */
export const lockSenders = (dialect: Dialect, receipts: ReadonlyArray<ReceiptKey>): Bound<object> =>
  statementsOf(dialect).lock([...new Set(receipts.map(({ sender }) => sender))])

/** Reads what the store knows of some receipts. */
export const selectReceipts = (dialect: Dialect, receipts: ReadonlyArray<ReceiptKey>): Bound<ReceiptRecord> =>
  statementsOf(dialect).find(receipts)

/** `Store.standing`. */
export const standing = (dialect: Dialect, receipt: ReceiptKey): Effect.Effect<Standing, StoreError> =>
  Effect.map(dialect.read({ rows: selectReceipts(dialect, [receipt]) }), ({ rows: [found] }) =>
    standingOf(receipt, found!.floor ?? undefined, found!.stored !== null)
  )

const insertReceipts = insertMissing("receipts", Tables.all.receipts)

/** The receipts that a batch has read, and those that its writes add. */
export class ReceiptChanges {
  readonly #floors = new Map<string, string>()
  readonly #raised = new Map<string, Floor>()
  readonly #stored = new Set<string>()
  readonly #added: Array<ReceiptKey> = []
  readonly #removed: Array<string> = []

  constructor(found: ReadonlyArray<ReceiptRecord>) {
    for (const { floor, number, sender, stored } of found) {
      if (floor !== null) this.#floors.set(sender, floor)
      if (stored !== null) this.#stored.add(`${sender} ${number}`)
    }
  }

  standing(receipt: ReceiptKey): Standing {
    const { number, sender } = receipt
    return standingOf(receipt, this.#floors.get(sender), this.#stored.has(`${sender} ${number}`))
  }

  add(receipt: NewReceipt): void {
    const { floor, number, sender } = receipt
    this.#stored.add(`${sender} ${number}`)
    this.#added.push(receipt)
    if (floor <= (this.#floors.get(sender) ?? "")) return
    this.#floors.set(sender, floor)
    this.#raised.set(sender, receipt)
  }

  remove(sender: string): void {
    this.#removed.push(sender)
  }

  toStatements(dialect: Dialect): Array<Query> {
    const { sql, table } = dialect
    const kept = this.#added.filter((receipt) => this.standing(receipt) === "taken")
    return [
      ...[...this.#raised.values()].flatMap(({ floor, sender }) => [
        sql`UPDATE ${table("senders")} SET floor = ${floor} WHERE name = ${sender}`,
        sql`DELETE FROM ${table("receipts")} WHERE sender = ${sender} AND number < ${floor}`
      ]),
      ...withRows(dialect, insertReceipts, kept),
      ...this.#removed.flatMap((sender) => [
        sql`DELETE FROM ${table("senders")} WHERE name = ${sender}`,
        sql`DELETE FROM ${table("receipts")} WHERE sender = ${sender}`
      ])
    ]
  }
}
