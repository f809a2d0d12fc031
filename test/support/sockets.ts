import { once } from "node:events"
import { createServer as createHttpServer } from "node:http"
import { connect, createServer } from "node:net"
import { buffer } from "node:stream/consumers"
import { onTestFinished } from "vitest"

/** Listens on a free loopback port until the test ends. `sockets` holds the connections that are open. */
export const listen = async (server) => {
  const sockets = new Set()
  server.on("connection", (socket) =>
    sockets.add(socket.on("close", () => sockets.delete(socket)).on("error", () => {}))
  )
  await once(server.listen(0, "127.0.0.1"), "listening")
  onTestFinished(() => {
    server.close()
    for (const socket of sockets) socket.destroy()
  })
  return { port: server.address().port, sockets }
}

/** An HTTP server that records its requests. `answer` gets the response, the request and the request's number. */
export const httpServer = async (answer, create = createHttpServer) => {
  const requests = []
  const server = create(async (request, response) => {
    const seen = {
      method: request.method,
      url: request.url,
      headers: request.headers,
      body: await buffer(request),
      socket: request.socket
    }
    answer(response, seen, requests.push(seen))
  })
  const { port, sockets } = await listen(server)
  return { url: `http://127.0.0.1:${port}`, port, requests, sockets }
}

export const json = (response, body, status = 200, headers = {}) =>
  response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body))

/**
 * A proxy to a loopback port. `fault(connection)` may give `{ after, how }`: once that many bytes have passed in
 * either direction, the connection is cut or stalls. With "half-open" only the client is cut, and the server learns of
 * it at `closeHalfOpen`.
 */
export const proxyTo = async (target, fault = () => undefined) => {
  const halfOpen = []
  const closeHalfOpen = () => Promise.all(halfOpen.splice(0).map((socket) => once(socket.end(), "close")))
  const proxy = { connections: 0, bytes: 0, bytesSent: 0, closeHalfOpen }
  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ host: "127.0.0.1", port: target, noDelay: true }).on("error", () => {})
    const { after = Infinity, how = "cut" } = fault(++proxy.connections) ?? {}
    let passed = 0
    if (how === "half-open") halfOpen.push(upstream)
    for (const [from, to] of [
      [client, upstream],
      [upstream, client]
    ]) {
      from.on("close", () => halfOpen.includes(to) || to.destroySoon())
      from.on("data", (data) => {
        const allowed = data.subarray(0, Math.max(0, after - passed))
        passed += data.length
        proxy.bytes += allowed.length
        if (from === client) proxy.bytesSent += allowed.length
        if (allowed.length > 0) to.write(allowed)
        if (passed >= after && how !== "stall") client.resetAndDestroy()
      })
    }
  })
  return Object.assign(proxy, await listen(server))
}
