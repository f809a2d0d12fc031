// The demo's two unreliable servers, on loopback.
import { createHash } from "node:crypto"
import { once } from "node:events"
import { createServer } from "node:http"
import type { AddressInfo, Socket } from "node:net"
import { Effect } from "effect"
import { startSftpServer } from "../servers/sftp.ts"
import { kibibytes, say } from "./timeline.ts"

export const sha256 = (bytes: Buffer) => createHash("sha256").update(bytes).digest("hex")

const rows = Buffer.from(Array.from({ length: 150_000 }, (_, n) => `order-${n},${(n * 37) % 1000}\n`).join(""))

/** Answers 503 twice, and has no corrections. Gives its URL. */
export const shop = Effect.gen(function* () {
  let requests = 0
  const server = createServer(({ url = "" }, response) => {
    if (++requests <= 2) response.writeHead(503).end("Down for maintenance")
    else if (!url.startsWith("/reports/")) response.writeHead(404).end()
    else response.end(url.endsWith("/rows") ? rows : JSON.stringify({ sha256: sha256(rows) }))
  })
  yield* Effect.addFinalizer(() => Effect.sync(() => server.close().closeAllConnections()))
  yield* Effect.promise(() => once(server.listen(0, "127.0.0.1"), "listening"))
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`
})

/** Stops answering a third of the way through the first upload, and calls `onTwoThirds` in the second. */
export const bank = (onTwoThirds: () => void) =>
  Effect.acquireRelease(
    Effect.promise(() => {
      const uploads: Array<Socket> = []
      const stalled = new Set<Socket>()
      return startSftpServer({
        onRequest({ args, serve, socket, type }) {
          if (type !== "WRITE") return serve()
          const offset = args[0] as number
          if (!uploads.includes(socket) && uploads.push(socket))
            say("SFTP server", `receives from ${kibibytes(offset)} on`)
          const upload = uploads.indexOf(socket) + 1
          if (upload > 2) return serve()
          // The second upload is slow, so that a checkpoint is stored on the way.
          if (offset < (upload * rows.length) / 3)
            return upload === 1 ? serve() : void setTimeout(serve, (offset / rows.length) * 3000)
          if (stalled.has(socket)) return
          stalled.add(socket)
          if (upload === 1) say("SFTP server", `stops answering at ${kibibytes(offset)}`)
          else setTimeout(onTwoThirds, 2200)
        }
      })
    }),
    (server) => Effect.sync(server.stop)
  )
