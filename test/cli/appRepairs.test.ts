// The commands that repair our tables in the app's own database.
import { SqliteClient } from "@effect/sql-sqlite-node"
import { expect, it } from "@effect/vitest"
import { Effect, Layer, Logger, Schedule, Schema } from "effect"
import { Activity, Engine, Worker } from "effect-pulse"
import * as ExactlyOnce from "effect-pulse/ExactlyOnce"
import * as Outbox from "effect-pulse/Outbox"
import { runPulse } from "../support/command.ts"
import { folderWith } from "../support/files.ts"

const Echo = Activity.make("Echo", { payload: Schema.Int, success: Schema.Int })

const pulse = (...args) => Effect.promise(() => runPulse(args))

const withApp = (steps) => {
  const filename = `${folderWith()}/app.db`
  const app = Layer.mergeAll(
    Worker.layer({ handlers: [Echo.implement(Effect.succeed)] }),
    Outbox.layer(),
    ExactlyOnce.layer()
  )
  const layer = Layer.provideMerge(app, [Engine.layerMemory, SqliteClient.layer({ filename }), Logger.layer([])])
  return Effect.provide(
    Effect.gen(() => steps(filename)),
    layer
  )
}

it.live("lists and discards a refused row, and the row behind it goes on", () =>
  withApp(function* (filename) {
    const [schedule, start] = [Schedule.spaced(20), (value, id) => Outbox.start(Echo, value, { id, inOrder: "key" })]
    yield* Effect.all([start(1, "a"), start(2, "a"), start(3, "b")])
    const [{ id }] = yield* Effect.repeat(Outbox.refused, { schedule, until: (rows) => rows.length > 0 })
    const outbox = (...args) => pulse("outbox", ...args, "--outbox", filename)
    expect({
      listed: yield* outbox(),
      otherTable: (yield* outbox("--outbox-table", "misspelt")).code,
      otherRow: (yield* outbox("retry", "a")).code,
      discarded: (yield* outbox("discard", id)).code,
      behind: yield* Effect.retry(Echo.result("b"), schedule)
    }).toEqual({
      listed: { code: 0, output: expect.stringMatching(new RegExp(`${id} +a +.*another payload`)) },
      otherTable: 4,
      otherRow: 1,
      discarded: 0,
      behind: 3
    })
  })
)

it.live("allows a call once, and refuses the id of a run", () =>
  withApp(function* (filename) {
    const allow = (id) => Effect.map(pulse("exactly-once", "allow", id, "--exactly-once", filename), ({ code }) => code)
    const id = "a".repeat(32)
    expect({ run: yield* allow("order:1"), call: yield* allow(id), again: yield* ExactlyOnce.allow(id) }).toEqual({
      run: 2,
      call: 0,
      again: false
    })
  })
)
