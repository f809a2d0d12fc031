/** A table is replaced after at least this many deletions. */
const deletionsPerTable = 64

/**
 * A long-lived Map whose entries come and go quickly. Once a plain Map is in V8's old generation, each table that it
 * outgrows stays there until the next full collection, with every entry that the table had. This class moves its entries
 * to a new Map now and then, so that they die young.
 */
export class BusyMap<Key, Value> {
  #map = new Map<Key, Value>()
  #deletions = 0

  get size(): number {
    return this.#map.size
  }

  has(key: Key): boolean {
    return this.#map.has(key)
  }

  get(key: Key): Value | undefined {
    return this.#map.get(key)
  }

  set(key: Key, value: Value): this {
    this.#map.set(key, value)
    return this
  }

  delete(key: Key): boolean {
    if (!this.#map.delete(key)) return false
    // Waiting for as many deletions as there are entries keeps the cost of a deletion constant.
    if (++this.#deletions > deletionsPerTable + this.#map.size) [this.#map, this.#deletions] = [new Map(this.#map), 0]
    return true
  }

  /** The keys, oldest first. A key that is deleted meanwhile is left out. A key that is added meanwhile may be missed. */
  *keys(): Generator<Key, undefined> {
    for (const key of this.#map.keys()) if (this.#map.has(key)) yield key
  }

  /** The entries, as `keys` gives them. */
  *[Symbol.iterator](): Generator<readonly [Key, Value], undefined> {
    for (const key of this.keys()) yield [key, this.#map.get(key)!]
  }
}
