// What the tests of hosted databases share. They run in real time.
import { PgClient } from "@effect/sql-pg"
import { Effect, Layer, Logger, ManagedRuntime, Redacted } from "effect"
import { Worker } from "effect-pulse"
import { onTestFinished, vi } from "vitest"
import { engineFor, stepsHandler, workHandler } from "./app.ts"
import { folderWith } from "./files.ts"

export const until = (condition) => vi.waitUntil(condition, { timeout: 30_000, interval: 20 })

export const quick = [{ gaps: [] }]

/** Builds a Layer for the rest of the test. `logs` fills with what it logs. */
export const running = (layer) => {
  const logs = []
  const logger = Logger.layer([Logger.make(({ message }) => void logs.push(String(message)))])
  const runtime = ManagedRuntime.make(Layer.provideMerge(layer, logger))
  onTestFinished(() => runtime.dispose())
  return { run: runtime.runPromise, close: () => runtime.dispose(), logs }
}

export const clientOn = (place) => running(engineFor(place))

export const workerOn = (place) => {
  const handlers = [stepsHandler, workHandler(`${folderWith()}/ledger`)]
  return running(Layer.provideMerge(Worker.layer({ handlers }), engineFor(place)))
}

/** Another program's connection. It runs statements in turn, and gives the rows of the last. */
export const connectTo = (url) => {
  const { run } = running(PgClient.layerFrom(PgClient.makeClient({ url: Redacted.make(url), prepare: false })))
  return async (...statements) =>
    (await run(PgClient.PgClient.use((sql) => Effect.forEach(statements, (text) => sql.unsafe(text))))).at(-1)
}
