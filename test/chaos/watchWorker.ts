// One process of watches.ts: a worker that has no watch among its handlers, and that changes the watches as it is told.
import { appendFileSync } from "node:fs"
import * as NodeServices from "@effect/platform-node/NodeServices"
import { Effect, Layer, Logger, ManagedRuntime, Schema } from "effect"
import { Activity, Runs, Sftp, Watches, Worker, Workflow } from "effect-pulse"
import * as NodeSftp from "effect-pulse/NodeSftp"
import { engineFor } from "../support/app.ts"

const { every, ledger, login, place, root, tenants } = JSON.parse(process.argv[2])
const Partner = Sftp.make("partner")
const Import = Workflow.make("Import", { payload: { path: Schema.String, tenant: Schema.String } })
const Note = Activity.make("Note", { payload: Schema.String })

const handlers = [
  Import.implement(({ path, tenant }) => Effect.flatMap(Partner.for(tenant).read({ path }), Note.execute)),
  // A kill may repeat an attempt, which then has the same key. A second run for a file has another.
  Note.implement((file, { idempotencyKey }) =>
    Effect.sync(() => appendFileSync(ledger, `${JSON.stringify({ file, idempotencyKey })}\n`))
  ),
  NodeSftp.implement(Partner, () => login)
]

/** A third of the watches leave their files, and half keep their order. */
const create = (n) =>
  Watches.create(`inbox:${n}`, {
    client: Partner.for(`tenant-${n % tenants}`),
    path: `${root}/${n}`,
    pattern: "*.csv",
    every,
    ready: { stableFor: 0 },
    workflow: Import,
    ...(n % 3 > 0 && { onSuccess: { moveTo: `${root}/${n}/done` } }),
    ...(n % 2 > 0 && { inOrder: "name" })
  })

const commands = {
  create: (all) => Effect.forEach(all, create, { concurrency: 20, discard: true }),
  remove: (all) =>
    Effect.forEach(all, (n) => Effect.ignore(Watches.remove(`inbox:${n}`)), { concurrency: 20, discard: true }),
  purge: () => Runs.purge({ olderThan: 0 }),
  list: () => Watches.list,
  busy: () =>
    Effect.map(
      Effect.forEach(["pulse/watch.file", "Import"], (workflow) => Runs.count({ workflow, status: "running" })),
      ([a, b]) => a + b
    ),
  cpu: () => Effect.sync(() => (process.cpuUsage().user + process.cpuUsage().system) / 1000)
}

const worker = Worker.layer({ handlers, lease: 1500, shutdownGrace: 0, concurrency: 50 })
const runtime = ManagedRuntime.make(
  Layer.provideMerge(worker, [engineFor(place), NodeServices.layer, Logger.layer([])])
)
await runtime.runPromise(Effect.void)
process.on("disconnect", () => process.exit())
process.on("message", async ([command, given]) =>
  process.send({ value: await runtime.runPromise(commands[command](given)) })
)
process.send("ready")
