// The ids and names that Temporal refuses. This also runs in Temporal's sandbox.
import { byteSize, oneLine } from "../../internal/text.ts"

/** Temporal's `limit.maxIDLength`, which counts bytes where we count characters. */
const longestName = 1000

/** Temporal reserves the names with these prefixes for its own handlers and task queues. */
const reserved = /^(__temporal_|\/_sys\/)/

/**
 * Why Temporal would refuse one of these names, if it would. A name may be an id, a workflow type, a signal or a task
 * queue.
 */
export const namesProblem = (names: ReadonlyArray<string>): string | undefined => {
  for (const name of names) {
    if (byteSize(name, longestName) > longestName)
      return `on Temporal an id or a name may have at most ${longestName} bytes, and "${oneLine(name, 40)}" has more.`
    if (reserved.test(name)) return `Temporal reserves names like "${oneLine(name, 40)}". Choose another.`
  }
  return undefined
}
