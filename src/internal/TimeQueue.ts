interface Entry<A> {
  readonly at: number
  readonly order: number
  readonly item: A
}

/** A page that grows past this is halved, so that no change moves more entries than this. */
const pageSize = 512

/** The index of the first element that passes a test. All later elements must pass the test too. */
const search = <A>(elements: ReadonlyArray<A>, passes: (element: A) => boolean): number => {
  let [low, high] = [0, elements.length]
  while (low < high) {
    const middle = (low + high) >>> 1
    if (passes(elements[middle]!)) high = middle
    else low = middle + 1
  }
  return low
}

/** Items ordered by a time, and at equal times by arrival. */
export class TimeQueue<A> {
  /** No page is empty. */
  readonly #pages: Array<Array<Entry<A>>> = []
  readonly #byItem = new Map<A, Entry<A>>()
  #arrivals = 0

  /** Puts an item at a time, or takes it out with `null`. */
  set(item: A, at: number | null): void {
    const old = this.#byItem.get(item)
    if (old?.at === at) return
    if (old !== undefined) this.#remove(old)
    if (at !== null) this.#add({ at, order: this.#arrivals++, item })
  }

  get size(): number {
    return this.#byItem.size
  }

  has(item: A): boolean {
    return this.#byItem.has(item)
  }

  timeOf(item: A): number | undefined {
    return this.#byItem.get(item)?.at
  }

  /** The earliest items that are due at `now` and pass `accept`. */
  due(now: number, limit: number, accept: (item: A) => boolean = () => true): Array<A> {
    const items: Array<A> = []
    for (const page of this.#pages) {
      for (const { at, item } of page) {
        if (at > now || items.length >= limit) return items
        if (accept(item)) items.push(item)
      }
    }
    return items
  }

  /** The earliest item, with its time. */
  get first(): { readonly item: A; readonly at: number } | undefined {
    return this.#pages[0]?.[0]
  }

  /** Every item, earliest first. */
  get all(): ReadonlyArray<{ readonly item: A; readonly at: number }> {
    return this.#pages.flat()
  }

  *[Symbol.iterator](): Iterator<{ readonly item: A; readonly at: number }> {
    for (const page of this.#pages) yield* page
  }

  /** The first time after `now`, or `Infinity`. */
  next(now: number): number {
    const [page, index] = this.#find(now, Infinity)
    return this.#pages[page]?.[index]?.at ?? Infinity
  }

  #add(entry: Entry<A>): void {
    this.#byItem.set(entry.item, entry)
    const [page, index] = this.#find(entry.at, entry.order)
    const entries = this.#pages[page]
    if (entries === undefined) return void this.#pages.push([entry])
    entries.splice(index, 0, entry)
    if (entries.length > pageSize) this.#pages.splice(page + 1, 0, entries.splice(pageSize / 2))
  }

  #remove({ at, item, order }: Entry<A>): void {
    this.#byItem.delete(item)
    const [page, index] = this.#find(at, order)
    if (this.#pages[page]!.length === 1) this.#pages.splice(page, 1)
    else this.#pages[page]!.splice(index, 1)
  }

  /**
   * The place of the first entry that does not sort before the given time and order, or else the end of the last page.
   */
  #find(at: number, order: number): readonly [page: number, index: number] {
    const isReached = (entry: Entry<A>): boolean => entry.at > at || (entry.at === at && entry.order >= order)
    const found = search(this.#pages, (entries) => isReached(entries.at(-1)!))
    const page = Math.max(0, Math.min(found, this.#pages.length - 1))
    return [page, search(this.#pages[page] ?? [], isReached)]
  }
}
