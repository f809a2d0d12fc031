// A model that follows a script, in the place of a provider's Layer. With STALL_AT=WORD it hangs before that word,
// and with CUT_AT=WORD one reply breaks off there.
import { Effect, Layer, Stream } from "effect"
import { LanguageModel, type Prompt, type Response } from "effect/ai"

const call = (name: string, order: string) =>
  ({ type: "tool-call", id: `${name}:${order}`, name, params: { order } }) as const

const replyTo = ({ content }: Prompt.Prompt): [text: string, ...calls: Array<Response.StreamPartEncoded>] => {
  const results = content.flatMap((message) => (message.role === "tool" ? message.content : []))
  const mebibytes = (JSON.stringify(content).length / 2 ** 20).toFixed(1)
  if (results.length === 0) return ["I will read both logs.", call("ReadLog", "A-17"), call("ReadLog", "A-18")]
  if (results.length === 2)
    return [`I have read ${mebibytes} MiB. A-17 never left the depot, so it is due a refund.`, call("Refund", "A-17")]
  const isDeclined = results.some((part) => part.type === "tool-result" && part.isFailure)
  return [isDeclined ? "I have refunded nothing." : "A-17 is refunded."]
}

const usage = { inputTokens: {}, outputTokens: {} }
const cuts = new Set([process.env.CUT_AT])

export const FakeModel = Layer.effect(
  LanguageModel.LanguageModel,
  LanguageModel.make({
    generateText: () => Effect.die("The fake model only streams."),
    streamText: ({ prompt }) => {
      const [text, ...calls] = replyTo(prompt)
      return Stream.fromIterable<Response.StreamPartEncoded>([
        { type: "text-start", id: "text" },
        ...text.split(/(?= )/).map((delta) => ({ type: "text-delta", id: "text", delta }) as const),
        { type: "text-end", id: "text" },
        ...calls,
        { type: "finish", reason: calls.length > 0 ? "tool-calls" : "stop", usage }
      ]).pipe(
        Stream.rechunk(1),
        Stream.takeWhile((part) => !("delta" in part && cuts.delete(part.delta.trim()))),
        Stream.tap((part) =>
          "delta" in part && part.delta.trim() === process.env.STALL_AT ? Effect.never : Effect.sleep("50 millis")
        )
      )
    }
  })
)
