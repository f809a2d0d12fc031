// Mirrors a remote folder, with a progress bar. A file that is unchanged is not fetched again.
import { NodeRuntime, NodeServices } from "@effect/platform-node"
import { Console, Effect, Layer } from "effect"
import { Activity, Sftp } from "effect-pulse"
import * as NodeSftp from "effect-pulse/NodeSftp"
import { exitWith, fromSftpUrl } from "./login.ts"

const [source, folder] = process.argv.slice(2)
const { login, path } = fromSftpUrl(
  folder && source,
  "Usage: npm run example -- mirror sftp://USER@HOST[:PORT]/FOLDER LOCAL_FOLDER"
)

const Server = Sftp.make("server")

const onProgress = ({ bytes, to, total }: Sftp.Progress) => {
  const percent = total ? Math.floor((100 * bytes) / total) : 100
  process.stdout.write(`\r[${"#".repeat(percent / 4).padEnd(25)}] ${percent}% ${JSON.stringify(to)}\x1b[K`)
}

const mirror = Effect.gen(function* () {
  const { files, skipped } = yield* Server.downloadFolder({ from: path, to: folder!, recursive: true, overwrite: true })
  yield* Console.log(`\nFetched ${files} of ${files + skipped} files.`)
})

mirror.pipe(
  Effect.provide(
    Layer.provide(Activity.layerLocal([NodeSftp.implement(Server, { ...login, onProgress })]), NodeServices.layer)
  ),
  Effect.catch((error) => Effect.sync(() => exitWith(error.message))),
  NodeRuntime.runMain
)
