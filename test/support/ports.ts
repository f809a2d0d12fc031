// This file imports no test framework, so that benchmarks can use it too.
import { once } from "node:events"
import { createServer } from "node:net"

/** A port on which nothing listens. */
export const freePort = async () => {
  const server = createServer()
  await once(server.listen(0, "127.0.0.1"), "listening")
  const { port } = server.address()
  await once(server.close(), "close")
  return port
}
