// The agent's two activities: one asks the model, and one uses a tool.
import { Effect, Schema, Stream } from "effect"
import * as ExactlyOnce from "effect-pulse/ExactlyOnce"
import { AiError, LanguageModel, Prompt, Tool, Toolkit } from "effect/ai"
import { SqlClient } from "effect/sql"
import { Call, Order, Think, Tokens, UseTool } from "./agent.ts"

const toolkit = Toolkit.make(
  Tool.make("ReadLog", { description: "Reads an order's delivery log", parameters: Order, success: Schema.String }),
  Tool.make("Refund", { description: "Refunds an order", parameters: Order, success: Schema.String })
)

const Stored = Schema.fromJsonString(Schema.toCodecJson(Prompt.Prompt))

export const activities = Effect.gen(function* () {
  const sql = yield* SqlClient.SqlClient
  yield* sql`CREATE TABLE IF NOT EXISTS messages (id integer PRIMARY KEY, json text NOT NULL)`
  yield* sql`CREATE TABLE IF NOT EXISTS refunds (order_id text NOT NULL)`

  // A row never changes, so an attempt that has lost its task cannot alter the conversation.
  const save = Effect.fnUntraced(function* (message: Prompt.Prompt) {
    const json = yield* Schema.encodeEffect(Stored)(message)
    const [row] = yield* sql<{ id: number }>`INSERT INTO messages (json) VALUES (${json}) RETURNING id`
    return row!.id
  })
  const load = Effect.fnUntraced(function* (id: number) {
    const [row] = yield* sql<{ json: string }>`SELECT json FROM messages WHERE id = ${id}`
    return yield* Schema.decodeEffect(Stored)(row!.json)
  })

  const think = Think.implement(
    Effect.fnUntraced(function* ({ messages, question }) {
      const earlier = yield* Effect.forEach(messages, load)
      const prompt = earlier.reduce((all, next) => Prompt.concat(all, next), Prompt.make(question))
      const parts = yield* LanguageModel.streamText({ prompt, toolkit, disableToolCallResolution: true }).pipe(
        Stream.tap((part) => (part.type === "text-delta" ? Tokens.write(part.delta) : Effect.void)),
        Stream.runCollect
      )
      // A stream also succeeds if the provider has sent an error, or has cut the reply short. Such a reply is tried again.
      const ending = parts.find((part) => part.type === "finish")?.reason ?? "no ending"
      if (ending !== "stop" && ending !== "tool-calls") {
        const reason = new AiError.InternalProviderError({ description: `The reply is incomplete (${ending}).` })
        return yield* AiError.make({ module: "Agent", method: "think", reason })
      }
      const calls = yield* Schema.decodeUnknownEffect(Schema.Array(Call))(
        parts.filter(({ type }) => type === "tool-call")
      )
      return { message: yield* save(Prompt.fromResponseParts(parts)), calls }
    })
  )

  const tools = {
    ReadLog: (order: string) => Effect.succeed(`${order} is still in the depot.\n`.repeat(50_000)),
    Refund: (order: string) => Effect.as(sql`INSERT INTO refunds VALUES (${order})`, "Refunded.")
  }

  // A tool's rows and its message are committed together, and once. Give a slow or remote tool an activity of its own.
  const useTool = UseTool.implement(
    ExactlyOnce.inTransaction(
      UseTool,
      Effect.fnUntraced(function* ({ approved, call: { id, name, params } }) {
        const result = approved ? yield* tools[name](params.order) : "The user has declined."
        const part = Prompt.toolResultPart({ id, name, result, isFailure: !approved, providerExecuted: false })
        return yield* save(Prompt.make([{ role: "tool", content: [part] }]))
      })
    )
  )

  return [think, useTool]
})
