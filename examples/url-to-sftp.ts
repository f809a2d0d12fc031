// Copies a URL to an SFTP server of your own. Both legs are retried, and resume where they broke off.
import { NodeRuntime, NodeServices } from "@effect/platform-node"
import { Console, Effect, FileSystem, Layer } from "effect"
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
  const file = `${yield* FileSystem.FileSystem.use((fs) => fs.makeTempDirectoryScoped())}/download`
  yield* Web.download(url, { to: file })
  const { bytes } = yield* Server.upload({ from: file, to: path })
  yield* Console.log(`Delivered ${bytes} bytes to ${path}`)
})

Effect.scoped(copy).pipe(
  Effect.provide(
    Activity.layerLocal([RestClient.implement(Web), NodeSftp.implement(Server, login)]).pipe(
      Layer.provideMerge([FetchHttpClient.layer, NodeServices.layer])
    )
  ),
  Effect.catch((error) => Effect.sync(() => exitWith(error.message))),
  NodeRuntime.runMain
)
