// npm start: a workflow fetches a report from a failing API, and delivers it to an SFTP server that stalls.
import { NodeRuntime, NodeServices } from "@effect/platform-node"
import { Console, Effect, FileSystem, Layer, References } from "effect"
import { Engine } from "effect-pulse"
import { Deliver, worker } from "./demo/deliver.ts"
import { bank, sha256, shop } from "./demo/servers.ts"
import { printTimeline } from "./demo/timeline.ts"

const day = "2026-03-02"

const demo = Effect.gen(function* () {
  const folder = yield* FileSystem.FileSystem.use((fs) => fs.makeTempDirectoryScoped())
  const server = yield* bank
  yield* Layer.build(worker("worker-1", yield* shop, server.login))

  const run = yield* Deliver.start({ day, file: `${folder}/${day}.csv` }, { id: `deliver:${day}` })
  yield* printTimeline(run.id)
  const [expected, delivered] = [yield* run.result, sha256(server.files.get(`/${day}.csv`)!.content)]
  if (delivered !== expected) return yield* Effect.die(`The delivered file has SHA-256 ${delivered}, not ${expected}.`)
  yield* Console.log(`\nThe delivered file has the SHA-256 that the API promised: ${delivered.slice(0, 16)}…`)
})

Effect.scoped(demo).pipe(
  Effect.provide([Engine.layerMemory, NodeServices.layer]),
  // The timeline shows what the worker would log.
  Effect.provideService(References.MinimumLogLevel, "Error"),
  NodeRuntime.runMain
)
