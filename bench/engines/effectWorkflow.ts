import { NodeCrypto } from "@effect/platform-node"
import { PgClient } from "@effect/sql-pg"
import { SqliteClient } from "@effect/sql-sqlite-node"
import { Effect, Layer, ManagedRuntime, Redacted, Schema } from "effect"
import { ClusterWorkflowEngine, SingleRunner } from "effect/cluster"

import { Activity, Workflow } from "effect/workflow"

const Flow = Workflow.make("Flow", {
  payload: { n: Schema.Number },
  success: Schema.Number,
  idempotencyKey: ({ n }) => String(n)
})
const flow = Flow.toLayer(
  Effect.fnUntraced(function* ({ n }) {
    for (const name of ["a", "b", "c"])
      n = yield* Activity.make({ name, success: Schema.Number, execute: Effect.succeed(n + 1) })
    return n
  })
)

export const open = async ({ filename, url }) => {
  const sql = filename ? SqliteClient.layer({ filename }) : PgClient.layer({ url: Redacted.make(url) })
  const runner = SingleRunner.layer({ runnerStorage: "memory", shardingConfig: { simulateRemoteSerialization: false } })
  const runtime = ManagedRuntime.make(
    flow.pipe(
      Layer.provideMerge(ClusterWorkflowEngine.layer),
      Layer.provide(runner),
      Layer.provide([sql, NodeCrypto.layerDigest])
    )
  )
  return (n) => runtime.runPromise(Flow.execute({ n }))
}
