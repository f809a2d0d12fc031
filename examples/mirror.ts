// Mirrors a remote folder, with a progress bar. A file whose size and time are unchanged is not fetched again.
import { statSync, utimesSync } from "node:fs"
import { join, posix } from "node:path"
import { NodeRuntime, NodeServices } from "@effect/platform-node"
import { Console, Effect, Layer, Number } from "effect"
import { Activity, Sftp } from "effect-pulse"
import * as NodeSftp from "effect-pulse/NodeSftp"
import { exitWith, fromSftpUrl } from "./login.ts"

const [source, folder] = process.argv.slice(2)
const { login, path } = fromSftpUrl(
  folder && source,
  "Usage: npm run example -- mirror sftp://USER@HOST[:PORT]/FOLDER LOCAL_FOLDER"
)

const Server = Sftp.make("server")
const localPath = (entry: Sftp.Entry) => join(folder!, posix.relative(path, entry.path))

const isCurrent = (entry: Sftp.Entry) => {
  const local = statSync(localPath(entry), { throwIfNoEntry: false })
  return local?.size === entry.size && local.mtimeMs === entry.modifiedAt
}

const bar = { total: 0, done: 0, shown: -1, byFile: new Map<string, number>() }
const onProgress = ({ bytes, to }: Sftp.Progress) => {
  bar.done += bytes - (bar.byFile.get(to) ?? 0)
  bar.byFile.set(to, bytes)
  const percent = bar.done >= bar.total ? 100 : Math.floor((100 * bar.done) / bar.total)
  if (percent !== bar.shown) process.stdout.write(`\r[${"#".repeat(percent / 4).padEnd(25)}] ${(bar.shown = percent)}%`)
}

const fetchFile = Effect.fnUntraced(function* (entry: Sftp.Entry) {
  yield* Server.download({ from: entry.path, to: localPath(entry), overwrite: true, createDirectories: true })
  utimesSync(localPath(entry), new Date(), new Date(entry.modifiedAt))
})

const mirror = Effect.gen(function* () {
  const files = (yield* Server.list({ path, recursive: true })).filter((entry) => entry.type === "file")
  const stale = files.filter((entry) => !isCurrent(entry))
  bar.total = Number.sumAll(stale.map((entry) => entry.size))
  yield* Effect.forEach(stale, fetchFile, { concurrency: 2 })
  yield* Console.log(`\nFetched ${stale.length} of ${files.length} files.`)
})

mirror.pipe(
  Effect.provide(
    Layer.provide(Activity.layerLocal([NodeSftp.implement(Server, { ...login, onProgress })]), NodeServices.layer)
  ),
  Effect.catch((error) => Effect.sync(() => exitWith(error.message))),
  NodeRuntime.runMain
)
