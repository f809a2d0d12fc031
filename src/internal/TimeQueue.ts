interface Entry<A> {
  readonly at: number
  readonly order: number
  readonly item: A
}

/** Items ordered by a time, and at equal times by arrival. */
export class TimeQueue<A> {
  readonly #entries: Array<Entry<A>> = []
  readonly #byItem = new Map<A, Entry<A>>()
  #arrivals = 0

  /** Puts an item at a time, or takes it out with `null`. */
  set(item: A, at: number | null): void {
    const old = this.#byItem.get(item)
    if (old?.at === at) return
    if (old !== undefined) {
      this.#entries.splice(this.#after(old.at, old.order) - 1, 1)
      this.#byItem.delete(item)
    }
    if (at === null) return
    const entry = { at, order: this.#arrivals++, item }
    this.#entries.splice(this.#after(at, entry.order), 0, entry)
    this.#byItem.set(item, entry)
  }

  has(item: A): boolean {
    return this.#byItem.has(item)
  }

  /** The earliest items that are due at `now` and pass `accept`. */
  due(now: number, limit: number, accept: (item: A) => boolean = () => true): Array<A> {
    const items: Array<A> = []
    for (const { at, item } of this.#entries) {
      if (at > now || items.length >= limit) break
      if (accept(item)) items.push(item)
    }
    return items
  }

  /** The earliest item, with its time. */
  get first(): { readonly item: A; readonly at: number } | undefined {
    return this.#entries[0]
  }

  /** Every item, earliest first. */
  get all(): ReadonlyArray<{ readonly item: A; readonly at: number }> {
    return this.#entries
  }

  /** The first time after `now`, or `Infinity`. */
  next(now: number): number {
    return this.#entries[this.#after(now, Infinity)]?.at ?? Infinity
  }

  #after(at: number, order: number): number {
    let [low, high] = [0, this.#entries.length]
    while (low < high) {
      const middle = (low + high) >>> 1
      const entry = this.#entries[middle]!
      if (entry.at < at || (entry.at === at && entry.order <= order)) low = middle + 1
      else high = middle
    }
    return low
  }
}
