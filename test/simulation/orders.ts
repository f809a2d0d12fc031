// A shop whose steps take effect outside, and the operators who repair, restart and remove its orders at any moment.
import { Effect, Schema } from "effect"
import { Activity, Signal, Workflow } from "../../src/index.ts"
import { startRuns } from "./operators.ts"

class Refused extends Schema.TaggedError()("Refused", { message: Schema.String }) {}

/** Calls with the same `order` and `step` do the same thing, whichever `way` they take. */
const Do = Activity.make("Do", {
  payload: { order: Schema.String, step: Schema.String, way: Schema.String },
  error: Refused,
  retry: { maxAttempts: 2, delay: 200 }
})
const Next = Signal.make("Next")
const payload = { order: Schema.String, shape: Schema.Int, round: Schema.Int }
const Order = Workflow.make("Order", { payload, error: Refused })
const Part = Workflow.make("Part", { payload, error: Refused })

const work = (task) => {
  const act = (step, way = "only") => Do.execute({ order: task.order, step: `${step} in round ${task.round}`, way })
  const charge = Effect.catchTag(act("charge", "primary"), "Refused", () => act("charge", "backup"))
  const ship = Effect.catchTag(act("ship"), "Refused", () => new Refused({ message: "The carrier declined it" }))
  const part = { ...task, shape: 0 }
  const failLater = (step, meanwhile) => Effect.flatten(Effect.tap(Effect.exit(step), meanwhile))
  return [
    Effect.andThen(charge, ship),
    Effect.tapError(Part.execute(part), () => Effect.sleep(3000)),
    failLater(ship, charge),
    Effect.all([Part.execute(part), act("pack")], { concurrency: 2 }),
    failLater(act("pack"), Part.execute(part)),
    Effect.all([act("pack"), Part.start(part, { detached: true })], { concurrency: 2 })
  ][task.shape].pipe(Effect.asVoid)
}
const orderShapes = 6

/** The other side knows a key that it has seen. It refuses a key once, together with the requests that are under way. */
const shopHandlers = ({ referee, roll }) => {
  const [done, refusedUpTo] = [new Set(), new Map()]
  let requests = 0
  const answer = ({ order, step, way }, key, number, execution) => {
    if (done.has(key)) return Effect.void
    if (!refusedUpTo.has(key) && way !== "backup" && roll(5) < 3) refusedUpTo.set(key, requests)
    if (number <= refusedUpTo.get(key)) return new Refused({ message: way === "primary" ? "declined" : "closed" })
    done.add(key)
    return Effect.sync(() => referee.onEffect(execution, `${order}: ${step}`, key))
  }
  return [
    Do.implement((request, attempt) => {
      const [execution, number] = [referee.onExecution(attempt), ++requests]
      return Effect.flatMap(Effect.sleep(roll(400)), () => answer(request, attempt.idempotencyKey, number, execution))
    }),
    Part.implement(work),
    Order.implement((task) =>
      Effect.raceFirst(
        work(task),
        Effect.andThen(Next.receive, Order.continueAsNew({ ...task, round: task.round + 1 }))
      )
    )
  ]
}

export const orders = (world) => {
  const handlers = shopHandlers(world)
  const runs = ["order-0", "order-1", "order-2"].map((id) => ({
    id,
    workflow: Order,
    payload: { order: id, shape: world.roll(orderShapes), round: 0 },
    operated: true,
    mayBeRefused: true,
    nudge: Next.send(id)
  }))
  return { handlers: () => handlers, start: startRuns(world, runs) }
}
