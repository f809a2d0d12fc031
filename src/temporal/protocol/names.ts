// The ids and names that Temporal refuses. This also runs in Temporal's sandbox.
import { byteSize, oneLine } from "../../internal/text.ts"

/** Temporal's `limit.maxIDLength`, which counts bytes where we count characters. */
const longestName = 1000

/**
 * The characters of a run's id, type and task queue that a cluster's columns hold on PostgreSQL or MySQL. Such a cluster
 * accepts a longer id of a child, and then tries for ever to store it.
 */
export const longestInSql = 255

/** Temporal reserves the names with these prefixes for its own handlers and task queues. */
const reserved = /^(__temporal_|\/_sys\/)/

/**
 * Why Temporal would refuse one of these names, if it would. A name may be an id, a workflow type, a signal or a task
 * queue. `isInSql` is set for the names of a new run on a cluster that uses PostgreSQL or MySQL.
 */
export const namesProblem = (names: ReadonlyArray<string>, isInSql = false): string | undefined => {
  for (const name of names) {
    if (byteSize(name, longestName) > longestName)
      return `on Temporal an id or a name may have at most ${longestName} bytes, and "${oneLine(name, 40)}" has more.`
    if (isInSql && [...name].length > longestInSql)
      return `this Temporal cluster's database holds ${longestInSql} characters of an id or a name, and "${oneLine(name, 40)}" has ${[...name].length}.`
    if (reserved.test(name)) return `Temporal reserves names like "${oneLine(name, 40)}". Choose another.`
  }
  return undefined
}
