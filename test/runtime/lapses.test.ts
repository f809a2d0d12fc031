// What a worker has stored about itself stays true while other workers come and go.
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Activity, Runs } from "effect-pulse"
import { Flow } from "../support/flows.ts"
import { stores } from "../support/stores.ts"
import { startProcess, withEngine } from "../support/world.ts"

const Alert = Activity.make("Alert", { payload: Runs.Ended })
const alerting = (status, seen = []) => [
  Alert.implement(({ id }) => Effect.sync(() => void seen.push(id))),
  Runs.onEnd("alerts", { status, start: Alert })
]
const terminated = Effect.all([Flow.start(undefined, { id: "run" }), Runs.terminate("run"), Effect.sleep(2000)])
const lease = "3 seconds"

it.effect("gives a hook its filter back once an old version that has started later is gone", () =>
  withEngine(function* (store) {
    const seen = []
    yield* startProcess(store, alerting(["failed", "terminated"], seen))
    const old = yield* Effect.delay(startProcess(store, alerting("failed")), 7000)
    yield* Effect.all([old.stop, Effect.sleep(7000), terminated])
    expect(seen).toEqual(["run"])
  })
)

it.effect("stores a hook again that was removed while its worker was cut off", () =>
  withEngine(function* (store) {
    const seen = []
    const worker = yield* startProcess(store, alerting("terminated", seen), { lease })
    yield* Effect.sleep(7000)
    worker.cut = true
    yield* Effect.delay(Runs.removeHook("alerts"), 4000)
    worker.cut = false
    yield* Effect.delay(terminated, 15_000)
    expect(seen).toEqual(["run"])
  })
)

it.effect("publishes a worker's definitions again once it has regained its lease", () =>
  withEngine(
    function* (store) {
      const handlers = [Flow.implement(() => Effect.void)]
      const worker = yield* startProcess(store, handlers, { lease })
      const [{ worker: id }] = yield* store.catalogs()
      worker.cut = true
      yield* (yield* Effect.delay(startProcess(store, handlers), 4000)).stop
      worker.cut = false
      yield* Effect.sleep(6000)
      expect((yield* store.catalogs()).map((row) => row.worker)).toEqual([id])
    },
    { makeStore: stores.SQLite }
  )
)
