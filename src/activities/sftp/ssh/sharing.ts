import type { Use } from "../remote.ts"

/**
 * The operations that use a connection. A retired connection takes no new operation, and closes when its last operation
 * ends.
 */
export interface Occupancy {
  readonly users: Readonly<Record<Use, number>>
  readonly count: number
  readonly isRetired: boolean
}

/** The most small operations on one connection. Each may hold a file open on the server. */
const mostSharing = 64

/**
 * Chooses the connection for a use. Small operations share a connection, and any other use gets its own. A stream's
 * caller may need a second connection before it can continue, so waiting could deadlock. Therefore a stream never
 * waits, and no operation waits for streams: both join the least busy connection.
 */
export const choose = <A extends Occupancy>(
  connections: ReadonlyArray<A>,
  use: Use,
  size: number
): A | "new" | "wait" => {
  const live = connections.filter(({ isRetired }) => !isRetired)
  const shared = live.find(({ count, users }) => count > 0 && count < mostSharing && users.small === count)
  const free = (use === "small" ? shared : undefined) ?? live.find(({ count }) => count === 0)
  if (free !== undefined) return free
  if (connections.length < size) return "new"
  if (use !== "stream" && connections.some(({ users }) => users.stream === 0)) return "wait"
  return live.sort((a, b) => a.count - b.count)[0] ?? "new"
}
