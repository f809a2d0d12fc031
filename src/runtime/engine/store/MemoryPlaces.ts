import { TimeQueue } from "../../../internal/TimeQueue.ts"
import { firstPlace, priorityOf, round } from "./places.ts"

/** What decides the place of a run or a task. Rows under one `limit`, which is empty for none, take turns together. */
export interface Queued {
  readonly taskList: string
  readonly limit: string
  readonly bucket: string
}

const headKey = ({ bucket, limit, taskList }: Queued): string => `${taskList}\n${priorityOf(bucket)}${limit}`
const bucketKey = ({ bucket, limit, taskList }: Queued): string => `${taskList}\n${bucket}\n${limit}`

/** Time queues by key. One that is empty is dropped. */
class Queues<Item> extends Map<string, TimeQueue<Item>> {
  put(key: string, item: Item, at: number | null): void {
    const queue = this.get(key) ?? (at === null ? undefined : this.set(key, new TimeQueue()).get(key))
    queue?.set(item, at)
    if (queue?.first === undefined) this.delete(key)
  }
}

/** Gives the memory store's runs or tasks the places that places.ts describes. */
export class MemoryPlaces<Item> {
  readonly #describe: (item: Item) => Queued
  /** By task list: the rows without a place, and those with a bucket. */
  readonly #unplaced = new Queues<Item>()
  readonly #inBuckets = new Queues<Item>()
  /** The rows with a place: by limit and priority from the first, and by bucket from the last. */
  readonly #heads = new Queues<Item>()
  readonly #tails = new Queues<Item>()

  constructor(describe: (item: Item) => Queued) {
    this.#describe = describe
  }

  /** Takes note of a row, whose `dueAt` is null unless it is queued. Gives its position. */
  index(item: Item, dueAt: number | null, place: number | null): number | null {
    const queued = this.#describe(item)
    const placed = dueAt === null ? null : place
    this.#unplaced.put(queued.taskList, item, placed === null ? dueAt : null)
    if (queued.bucket !== "") this.#inBuckets.put(queued.taskList, item, dueAt)
    if (placed !== null || this.#heads.size > 0) {
      this.#heads.put(headKey(queued), item, placed)
      this.#tails.put(bucketKey(queued), item, placed && -placed)
    }
    return placed ?? dueAt
  }

  /**
   * Calls `place`, which must index the row, for each due row that needs one. `headOfLimits` gives the first place of a
   * priority among the limits that have room.
   */
  assign(
    { now, taskList }: { readonly now: number; readonly taskList: string },
    wanted: (item: Item) => boolean,
    place: (item: Item, place: number) => void,
    headOfLimits: (priority: number) => number | undefined = () => undefined
  ): void {
    if (!this.#inBuckets.has(taskList)) return
    const due = this.#unplaced.get(taskList)?.due(now, Infinity, wanted) ?? []
    const starts = Array.from(
      Map.groupBy(due, (item) => bucketKey(this.#describe(item))),
      ([key, items]) => {
        const queued = this.#describe(items[0]!)
        const priority = priorityOf(queued.bucket)
        const tail = this.#tails.get(key)?.first
        const head = (limit: string): number | undefined => this.#heads.get(headKey({ ...queued, limit }))?.first?.at
        const start = head(queued.limit) ?? head("") ?? headOfLimits(priority) ?? firstPlace(priority)
        return [items, tail ? -tail.at : start - 1] as const
      }
    )
    for (const [items, last] of starts) items.forEach((item, index) => place(item, last + round * (index + 1)))
  }
}
