// The workflows that the dashboard's tests look at. Temporal bundles this file, so it imports nothing of Node's.
import { Effect, Schema } from "effect"
import { Activity, Signal, State, Update, Workflow } from "../../src/index.ts"

export const Charge = Activity.make("Charge", { payload: Schema.String })
export const Copy = Activity.make("Copy", { checkpoint: Schema.Json, timeouts: { startToClose: "1 hour" } })
export const Note = Signal.make("Note", Schema.Json)
export const Bid = Update.make("Bid", { payload: Schema.Int, success: Schema.Json, error: Schema.String })
export const Stage = State.make("Stage", Schema.Json)
export const Pay = Workflow.make("Pay", { payload: { retries: Schema.Int } })
export const Story = Workflow.make("Story", {
  payload: { does: Schema.String, with: Schema.Json },
  success: Schema.Json,
  error: Schema.Json
})
export const Report = Workflow.make("Report")

const patiently = (card) => Charge.execute(card, { retry: { delay: 3_600_000, maxDelay: 3_600_000 } })

const stories = {
  give: Effect.succeed,
  refuse: Effect.fail,
  charge: (card) => Effect.as(Charge.execute(card), null),
  throw: () => Effect.map(Charge.execute("fine"), () => JSON.parse("{")),
  copy: () => Effect.as(Copy.execute(), null),
  stall: () => Effect.as(Copy.execute(undefined, { timeouts: { heartbeat: 50 }, retry: { maxAttempts: 0 } }), null),
  auction: () => Bid.next((cents) => (cents < 100 ? Effect.fail("Too low") : Effect.succeed({ soldFor: cents }))),
  patient: (card) => Effect.as(patiently(card), null),
  bounded: (card) => Effect.as(Effect.timeout(patiently(card), 3000), null),
  undone: (card) =>
    Effect.as(
      Effect.andThen(
        Workflow.withCompensation(Charge.execute("fine"), () => Charge.execute("fine")),
        Charge.execute(card, { retry: { maxAttempts: 0 } })
      ),
      null
    ),
  once: (card) => Effect.as(Charge.execute(card, { retry: { maxAttempts: 0 } }), null),
  catches: () => Effect.orElseSucceed(Story.execute({ does: "once", with: "card" }, { id: "caught" }), () => null),
  sleep: () => Effect.as(Effect.sleep("1 day"), null),
  listen: (stage) =>
    Effect.andThen(Stage.set(stage), Effect.forever(Effect.andThen(Note.receive, Charge.execute("fine")))),
  ask: () => Note.receive,
  refund: () =>
    Effect.as(
      Effect.tapError(Charge.execute("say no"), () => Charge.execute("fine")),
      null
    ),
  parent: () => Story.execute({ does: "late", with: null }, { id: "child" }),
  count: () => Signal.make("Note", Schema.Int).receive,
  risky: () => Effect.as(Charge.execute("card", { atMostOnce: true }), null),
  riskyParent: () => Story.execute({ does: "risky", with: null }, { id: "risky" }),
  late: () => Effect.as(Charge.execute("say no slowly"), null),
  batch: ({ lost, size }) => {
    const child = (n) =>
      Story.execute(
        { does: n % 50 === 0 ? "sleep" : "give", with: n },
        { id: `batch/item-${n}`, ...(n === lost && { taskList: "nobody" }) }
      )
    return Effect.as(
      Effect.all(
        Array.from({ length: size }, (_, n) => child(n)),
        { concurrency: "unbounded" }
      ),
      null
    )
  }
}

export const handlers = [
  Pay.implement(({ retries }) =>
    Charge.execute("card", { retry: { maxAttempts: retries, delay: 3_600_000, maxDelay: 3_600_000 } })
  ),
  Story.implement((story) => stories[story.does](story.with)),
  Report.implement(() => Effect.void)
]
