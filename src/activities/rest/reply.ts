// Turns a stored reply into what the caller asked for.
import * as Effect from "effect/Effect"
import { memoize } from "effect/Function"
import * as Schema from "effect/Schema"
import type { Plain } from "../../runtime/definition/codec.ts"
import { RestError } from "../../runtime/errors/ServiceErrors.ts"
import { messageOf } from "../../runtime/errors/text.ts"
import { fromContent } from "../content.ts"
import type { StoredReply } from "./definitions.ts"
import type { VerbOptions } from "./options.ts"

/** What a server answered. Header names are in lower case. */
export interface Reply<Body> {
  readonly status: number
  readonly headers: Readonly<Record<string, string>>
  readonly body: Body
  /** Beside a `schema`, the body of a status in `accept`. It is parsed if it is JSON, and not checked. */
  readonly acceptedBody?: unknown
}

/** Whether a status is a success. */
export const isSuccess = (status: number): boolean => status >= 200 && status < 300

/** How much of a body an error keeps. */
export const excerptLength = 2000

const isJson = (contentType = ""): boolean => /^[^;]*[/+]json\s*(;|$)/i.test(contentType)

const jsonDecoder = memoize((schema: Plain) => Schema.decodeUnknownEffect(Schema.toCodecJson(schema)))

/** Parses and checks a reply's body. `label` names the request in an error. */
export const toReply = (
  label: string,
  stored: StoredReply,
  { as, schema }: VerbOptions
): Effect.Effect<Reply<unknown>, RestError> => {
  const { headers, status } = stored
  const content = stored.body && fromContent(stored.body)
  const reply = (body: unknown): Reply<unknown> => ({ status, headers, body })
  if (schema === undefined && as === "text") return Effect.succeed(reply(content ?? ""))
  if (schema === undefined && as === "bytes") return Effect.succeed(reply(content ?? new Uint8Array()))

  const unfit = (code: string, problem: string) => (error: unknown) =>
    new RestError({
      category: "VALIDATION",
      code,
      status,
      message: `${label} answered ${status}, but its body ${problem}: ${messageOf(error)}`,
      ...(typeof content === "string" && { body: content.slice(0, excerptLength) })
    })
  const wantsJson = schema !== undefined || as === "json" || isJson(headers["content-type"])
  const parsed =
    typeof content === "string" && wantsJson
      ? Effect.try({ try: (): unknown => JSON.parse(content), catch: unfit("INVALID_JSON", "is not JSON") })
      : Effect.succeed(content)
  if (!isSuccess(status)) {
    return Effect.map(
      Effect.orElseSucceed(parsed, () => content),
      (body) => (schema === undefined ? reply(body) : { ...reply(undefined), acceptedBody: body })
    )
  }
  if (schema === undefined) return Effect.map(parsed, reply)
  const decode = content === undefined ? Schema.decodeUnknownEffect(schema) : jsonDecoder(schema)
  return Effect.flatMap(parsed, (json) =>
    Effect.mapBoth(decode(json), { onSuccess: reply, onFailure: unfit("INVALID_REPLY", "does not fit its Schema") })
  )
}
