// The order of a queue, once for every store.
//
// Work is claimed by its position, which is the time at which it became due. While a task list has work with a priority
// or a fairness key, and more is due than a claim can take, that claim first gives each due row a place. A place is
// negative and stands in for the time, so the same index and the same claim serve both orders.
//
// Each priority has a band of places. Within it, a bucket's next row goes one round after its last. A bucket that has no
// row waiting joins at the end of the round that begins at the head of the queue.
import { shortHash } from "../../../internal/ids.ts"
import { defaultPriority, type PrecedenceOptions, priorities } from "../../model/precedence.ts"

/** The distance between two rows of a bucket. */
export const round = 1000

/** The places of one priority. They are used again whenever its queue is empty. */
export const band = 2 ** 46

/** The priority whose band would begin at zero. */
export const pastLastPriority = priorities.length + 1

/** Where the band of a priority begins. */
export const firstPlace = (priority: number): number => (priority - pastLastPriority) * band

const longestKey = 32

/** Names the work that has one priority and one fairness key. It is stored, and is empty for work with neither. */
export const bucketOf = ({ fairness = "", priority = defaultPriority }: PrecedenceOptions): string =>
  priority === defaultPriority && fairness === ""
    ? ""
    : `${priority}${fairness.length > longestKey ? `\t${shortHash(fairness)}` : fairness}`

/** The priority of a bucket. */
export const priorityOf = (bucket: string): number => Number(bucket[0] ?? defaultPriority)
