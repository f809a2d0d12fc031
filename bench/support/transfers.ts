// Each way of moving files connects, moves the `[from, to]` pairs one after another, and disconnects.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { promisify } from "node:util"
import { NodeServices } from "@effect/platform-node"
import { Effect, Layer } from "effect"
import ssh2 from "ssh2"
import * as NodeSftp from "../../dist/activities/sftp/NodeSftp.js"
import { Activity, Sftp } from "../../dist/index.js"

const Server = Sftp.make("server")

export const movers = {
  "effect-pulse": ({ keyPath: _, ...login }, direction, pairs) =>
    Effect.forEach(pairs, ([from, to]) => Server[direction]({ from, to, overwrite: true }), { discard: true }).pipe(
      Effect.provide(Layer.provide(Activity.layerLocal([NodeSftp.implement(Server, login)]), NodeServices.layer)),
      Effect.runPromise
    ),

  async "OpenSSH sftp"({ host, keyPath, port, username }, direction, pairs) {
    const options = ["StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "LogLevel=ERROR"].flatMap((option) => [
      "-o",
      option
    ])
    const sftp = spawn(
      "sftp",
      ["-q", "-F", "/dev/null", ...options, "-i", keyPath, "-P", port, "-b", "-", `${username}@${host}`],
      { stdio: ["pipe", "ignore", "inherit"] }
    )
    sftp.stdin.end(pairs.map(([from, to]) => `${direction === "upload" ? "put" : "get"} ${from} ${to}\n`).join(""))
    const [code] = await once(sftp, "exit")
    if (code !== 0) throw new Error(`sftp ended with ${code}`)
  },

  async "ssh2 fastPut / fastGet"({ host, port, privateKey, username }, direction, pairs) {
    const client = new ssh2.Client().connect({ host, port, username, privateKey }).setNoDelay(true)
    await once(client, "ready")
    const sftp = await promisify(client.sftp.bind(client))()
    const move = promisify((direction === "upload" ? sftp.fastPut : sftp.fastGet).bind(sftp))
    for (const [from, to] of pairs) await move(from, to)
    client.end()
  }
}
