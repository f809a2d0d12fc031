// Copies a URL to an SFTP server of your own. It needs no disk, and a retry resumes where it broke off.
import { NodeRuntime, NodeServices } from "@effect/platform-node"
import { Console, Effect, Layer } from "effect"
import { Activity, RestClient, Sftp } from "effect-pulse"
import * as NodeSftp from "effect-pulse/NodeSftp"
import { FetchHttpClient } from "effect/http"
import { exitWith, fromSftpUrl } from "./login.ts"

const [url = "", destination] = process.argv.slice(2)
const { login, path } = fromSftpUrl(
  destination,
  "Usage: npm run example -- url-to-sftp URL sftp://USER@HOST[:PORT]/PATH/FILE"
)

const Web = RestClient.make("web")
const Server = Sftp.make("server")

const copy = Effect.gen(function* () {
  const { bytes } = yield* Server.upload({ from: Web.file(url), to: path })
  yield* Console.log(`Delivered ${bytes} bytes to ${path}`)
})

copy.pipe(
  Effect.provide(
    Activity.layerLocal([RestClient.implement(Web), NodeSftp.implement(Server, login)]).pipe(
      Layer.provideMerge([FetchHttpClient.layer, NodeServices.layer])
    )
  ),
  Effect.catch((error) => Effect.sync(() => exitWith(error.message))),
  NodeRuntime.runMain
)
