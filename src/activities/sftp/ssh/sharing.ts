import type { Use } from "../remote.ts"

/** Who uses a connection. A retired one is lent to nobody else, and closes with its last user. */
export interface Occupancy {
  readonly users: Readonly<Record<Use, number>>
  readonly count: number
  readonly isRetired: boolean
}

/** The most small operations on one connection. Each may hold a file open on the server. */
const mostSharing = 64

/**
 * Which connection a use gets. Small ones share, and the others have one each. A stream's caller may need another
 * connection before it can go on. So a stream never waits and nobody waits for streams: they join the least busy one.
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
