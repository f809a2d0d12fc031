import * as Effect from "effect/Effect"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Result from "effect/Result"
import { RestError } from "../../runtime/errors/ServiceErrors.ts"
import { oneLine } from "../../runtime/errors/text.ts"
import type { Content } from "../content.ts"
import type { Request } from "./definitions.ts"
import { isSuccess } from "./reply.ts"
import { type Asker, charsetOf } from "./response.ts"

const isText = (contentType: string): boolean =>
  /^text\/|[/+](json|xml|yaml)\b|ndjson|urlencoded|javascript/i.test(contentType)

const notText = ({ label }: Asker, { headers, status }: HttpClientResponse, error: unknown): RestError => {
  const charset = oneLine(charsetOf(headers["content-type"]), 50)
  const { "content-encoding": encoding } = headers
  const [code, problem] =
    error instanceof RangeError
      ? ["UNKNOWN_CHARSET", `in the unknown charset ${charset}`]
      : ["NOT_TEXT", `with a body that is not text in ${charset}`]
  const hint = encoding ? ` Its Content-Encoding is ${oneLine(encoding, 50)}, which only FetchHttpClient undoes.` : ""
  const message = `${label} answered ${problem}. Pass as: "bytes".${hint}`
  return new RestError({ category: "VALIDATION", code, status, message })
}

/** Gives a body as exactly the text that was sent, or as bytes, or fails. No character is ever replaced. */
export const decodeBody = (
  asker: Asker,
  response: HttpClientResponse,
  bytes: Uint8Array,
  as: Request["as"]
): Effect.Effect<Content | undefined, RestError> => {
  const type = response.headers["content-type"] ?? ""
  const mustBeText = as !== undefined || isText(type)
  const mayBeText = mustBeText || type === "" || /charset=/i.test(type)
  if (as === "bytes" || !mayBeText) return Effect.succeed({ bytes })
  const succeeded = isSuccess(response.status)
  const text = Result.try(() => new TextDecoder(charsetOf(type), { fatal: true }).decode(bytes))
  if (Result.isSuccess(text))
    return Effect.succeed({ text: succeeded ? text.success : asker.secrets.scrub(text.success) })
  if (succeeded && !mustBeText) return Effect.succeed({ bytes })
  // An error page may echo a credential, which cannot be taken out of bytes. A caller who wants JSON can do without it.
  return !succeeded && as === "json" ? Effect.undefined : notText(asker, response, text.failure)
}
