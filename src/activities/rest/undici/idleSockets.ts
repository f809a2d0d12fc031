// Each tenant has its own agent, which keeps its sockets for as long as the server allows. A process often may open
// only 1,024 files, so the sockets of all agents are counted together.
import type { Socket } from "node:net"
import type { Agent } from "undici"

/** Beyond this many sockets, opening a socket closes the oldest sockets whose agents have no request. */
const maxSockets = 256

/** The open sockets and their agents, oldest first. */
const sockets = new Map<Socket, Agent>()

const isIdle = (agent: Agent): boolean => Object.values(agent.stats).every(({ size }) => size === 0)

/** Counts a new socket, and makes room for it. */
export const addSocket = (socket: Socket, agent: Agent): void => {
  const busy = new Set([agent])
  for (const [other, owner] of sockets) {
    if (sockets.size < maxSockets) break
    if (busy.has(owner) || !isIdle(owner)) busy.add(owner)
    else sockets.delete(other.destroy())
  }
  sockets.set(socket, agent)
  socket.once("close", () => sockets.delete(socket))
}
