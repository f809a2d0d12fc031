// The agent's loop. Each reply of the model and each use of a tool is an activity, so a crash repeats none that has ended.
// A payload has at most 2 MiB, so the messages are rows in the app's database, and the run holds only their ids.
import { Effect, Schema } from "effect"
import { Activity, Feed, State, Update, Workflow } from "effect-pulse"

export const Order = Schema.Struct({ order: Schema.String })
export const Call = Schema.Struct({ id: Schema.String, name: Schema.Literals(["ReadLog", "Refund"]), params: Order })

export class NotPending extends Schema.TaggedError<NotPending>()("NotPending", {}) {}

export const Tokens = Feed.make("Tokens", Schema.String)
export const Pending = State.make("Pending", Schema.NullOr(Call))
export const Decide = Update.make("Decide", {
  payload: { call: Schema.String, approved: Schema.Boolean },
  success: Schema.Boolean,
  error: NotPending
})

export const Think = Activity.make("Think", {
  payload: { question: Schema.String, messages: Schema.Array(Schema.Int) },
  success: Schema.Struct({ message: Schema.Int, calls: Schema.Array(Call) }),
  timeouts: { heartbeat: "1 minute" },
  retry: { delay: "1 second" }
})
export const UseTool = Activity.make("UseTool", {
  payload: { call: Call, approved: Schema.Boolean },
  success: Schema.Int
})
export const Agent = Workflow.make("Agent", { payload: { question: Schema.String } })

// A decision names its call, so a second click cannot approve the next refund.
const approval = Effect.fnUntraced(function* (call: typeof Call.Type) {
  yield* Pending.set(call)
  const approved = yield* Decide.next((decision) =>
    decision.call === call.id ? Effect.succeed(decision.approved) : new NotPending()
  )
  yield* Pending.set(null)
  return approved
})

export const agent = Agent.implement(
  Effect.fnUntraced(function* ({ question }) {
    const messages: Array<number> = []
    for (let turn = 1; turn <= 20; turn++) {
      const { calls, message } = yield* Think.execute({ question, messages })
      if (calls.length === 0) return
      messages.push(message)
      for (const call of calls) {
        const approved = call.name !== "Refund" || (yield* approval(call))
        messages.push(yield* UseTool.execute({ call, approved }))
      }
    }
    return yield* Effect.die("The model still calls tools after 20 turns.")
  })
)
