import { TimeQueue } from "../../../internal/TimeQueue.ts"

/** A lane is the rows of one fairness key in a queue. This holds the first rows of a lane. */
export interface Lane<Row> {
  readonly fairness: number
  readonly rows: ReadonlyArray<Row>
  /** How many rows were asked for. `rows` has one extra row if the key has more. */
  readonly most: number
}

/** The rows of one kind that wait in a queue of the memory store, by their fairness keys and their due times. */
export class MemoryQueue<Row> {
  readonly all = new TimeQueue<Row>()
  readonly #lanes = new Map<number, TimeQueue<Row>>()
  /** The fairness keys other than 0, in numerical order. */
  readonly #keys = new TimeQueue<number>()

  /** Sets a row's due time, or removes the row if `dueAt` is `null`. */
  set(row: Row, fairness: number, dueAt: number | null): void {
    if (dueAt === null && !this.all.has(row)) return
    const lane = this.#lanes.get(fairness) ?? this.#lanes.set(fairness, new TimeQueue()).get(fairness)!
    this.all.set(row, dueAt)
    lane.set(row, dueAt)
    if (fairness === 0) return
    if (lane.first === undefined) this.#lanes.delete(fairness)
    this.#keys.set(fairness, lane.first === undefined ? null : fairness)
  }

  /** The first rows of one key that are due and wanted. */
  first(fairness: number, now: number, most: number, isWanted: (row: Row) => boolean): Array<Row> {
    return this.#lanes.get(fairness)?.due(now, most, isWanted) ?? []
  }

  /**
   * Reads enough rows to choose `most` from: the rows with no fairness key, and a share for each key whose turn follows
   * that of the key `last`.
   */
  lanes(last: number, now: number, most: number, isWanted: (row: Row) => boolean): Array<Lane<Row>> {
    if ((this.all.first?.at ?? Infinity) > now) return []
    const keys: Array<number> = []
    for (let [key, left] = [last, this.#keys.size]; left > 0 && keys.length <= most + 1; left--) {
      key = this.#keys.next(key)
      if (key === Infinity) key = this.#keys.first!.item
      if (this.first(key, now, 1, isWanted).length > 0) keys.push(key)
    }
    return [0, ...keys].map((fairness) => {
      const share = fairness === 0 ? most : Math.ceil(most / keys.length)
      return { fairness, rows: this.first(fairness, now, share + 1, isWanted), most: share }
    })
  }
}
