// An app that both the first release and today's code run. Each attempt writes its start and its end into a ledger.
import { appendFileSync, existsSync } from "node:fs"
import { Effect, Schema } from "effect"
import { Activity, Signal, Workflow } from "effect-pulse"
import * as Postgres from "effect-pulse/Postgres"
import * as Sqlite from "effect-pulse/Sqlite"

export const engineFor = (place) => (place.filename ? Sqlite.layer(place) : Postgres.layer(place))

const payload = { run: Schema.String, tenant: Schema.String, note: Schema.Unknown }
const step = (name, options) => Activity.make(name, { payload, success: Schema.String, ...options })
const steps = {
  Reserve: step("Reserve"),
  Charge: step("Charge", { limit: { concurrency: 1, key: ({ tenant }) => tenant } }),
  Pack: step("Pack"),
  Ship: step("Ship")
}

export const Approved = Signal.make("Approved", Schema.String)
export const Order = Workflow.make("Order", { payload, success: Schema.Array(Schema.String) })
const Delivery = Workflow.make("Delivery", { payload, success: Schema.String })

const order = Order.implement(
  Effect.fnUntraced(function* (input) {
    const before = yield* Effect.forEach([steps.Reserve, steps.Charge, steps.Pack], (each) => each.execute(input))
    const approver = yield* Approved.receive
    yield* Effect.sleep(10)
    return [...before, approver, yield* Delivery.execute(input)]
  })
)

/** Only the old worker can reserve and only the new one can pack, so both must serve. No charge ends before `open` exists. */
export const handlers = (worker, folder) => {
  const write = (entry) => Effect.sync(() => appendFileSync(`${folder}/ledger`, `${JSON.stringify(entry)}\n`))
  const implement = (name) =>
    steps[name].implement(
      Effect.fnUntraced(function* ({ run }) {
        yield* write({ run, step: name, worker, is: "start" })
        if (name === "Charge")
          do yield* Effect.sleep(20)
          while (!existsSync(`${folder}/open`))
        yield* write({ run, step: name, worker, is: "end" })
        return `${name} ${run}`
      })
    )
  const names = [worker === "old" ? "Reserve" : "Pack", "Charge", "Ship"]
  return [order, Delivery.implement((input) => steps.Ship.execute(input)), ...names.map(implement)]
}
