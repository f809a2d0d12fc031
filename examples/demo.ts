// npm start: a workflow fetches a report from a failing API, and delivers it to an SFTP server that stalls. Its worker
// is then killed in the middle of the upload, and a second one finishes the job.
import { fork } from "node:child_process"
import { NodeRuntime, NodeServices } from "@effect/platform-node"
import { Console, Effect, FileSystem } from "effect"
import * as Sqlite from "effect-pulse/Sqlite"
import { Deliver } from "./demo/deliver.ts"
import { bank, sha256, shop } from "./demo/servers.ts"
import { printDiagnosis, printTimeline, say } from "./demo/timeline.ts"

const day = "2026-03-02"

const demo = Effect.fnUntraced(function* (folder: string, filename: string) {
  const baseUrl = yield* shop
  const server = yield* bank(() => {
    say("worker-1", "is killed with SIGKILL")
    workers[0]!.kill("SIGKILL")
    workers.push(startWorker("worker-2"))
  })
  const startWorker = (identity: string) => {
    const child = fork(new URL("demo/worker.ts", import.meta.url))
    child.send({ identity, filename, baseUrl, bank: server.login })
    return child
  }
  const workers = [startWorker("worker-1")]
  yield* Effect.addFinalizer(() => Effect.sync(() => workers.forEach((worker) => worker.kill("SIGKILL"))))

  const run = yield* Deliver.start({ day, file: `${folder}/${day}.csv` }, { id: `deliver:${day}` })
  yield* printTimeline(run.id)
  const [expected, delivered] = [yield* run.result, sha256(server.files.get(`/${day}.csv`)!.content)]
  if (delivered !== expected) return yield* Effect.die(`The delivered file has SHA-256 ${delivered}, not ${expected}.`)
  yield* Console.log(`\nThe delivered file has the SHA-256 that the API promised: ${delivered.slice(0, 16)}…`)
  yield* printDiagnosis(run.id)
})

const main = Effect.gen(function* () {
  const folder = yield* FileSystem.FileSystem.use((fs) => fs.makeTempDirectoryScoped())
  const filename = `${folder}/pulse.db`
  yield* Effect.provide(Effect.scoped(demo(folder, filename)), Sqlite.layer({ filename }))
})

NodeRuntime.runMain(Effect.provide(Effect.scoped(main), NodeServices.layer))
