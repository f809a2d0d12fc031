import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { oneLine } from "../../internal/text.ts"
import { RestError } from "../../runtime/model/ServiceErrors.ts"
import type { Content } from "../content.ts"
import { decodeText } from "./decodeText.ts"
import type { Request } from "./definitions.ts"
import { isBinary, isText, type MediaType, parseMediaType } from "./mediaType.ts"
import { isSuccess } from "./reply.ts"
import type { ErrorContext, RawReply } from "./response.ts"

/**
 * Control characters that text never has. They reveal binary data, which decoding cannot: any bytes are valid Latin-1.
 */
const binaryCharacter = /(?![\t\n\f\r])(?=\p{ASCII})\p{Cc}/u

const notText = (
  { label }: ErrorContext,
  { headers, status }: RawReply,
  type: MediaType,
  error: unknown
): RestError => {
  const charset = oneLine(type.charset ?? "utf-8", 50)
  const { "content-encoding": encoding } = headers
  const [code, problem] =
    error instanceof RangeError
      ? ["UNKNOWN_CHARSET", `in the unknown charset ${charset}`]
      : ["NOT_TEXT", `with a body that is not text in ${charset}`]
  const hint = encoding ? ` Its Content-Encoding is ${oneLine(encoding, 50)}.` : ""
  const message = `${label} answered ${problem}. Pass as: "bytes".${hint}`
  return new RestError({ category: "VALIDATION", code, status, message })
}

/** Gives a body as exactly the text that was sent, or as bytes, or fails. No character is ever replaced. */
export const decodeBody = (
  errorContext: ErrorContext,
  response: RawReply,
  bytes: Uint8Array,
  as: Request["as"]
): Effect.Effect<Content | undefined, RestError> => {
  const type = parseMediaType(response.headers["content-type"])
  const succeeded = isSuccess(response.status)
  const mustBeText = as !== undefined || isText(type)
  const mayBeText = mustBeText || type.essence === "" || (type.charset !== undefined && !(succeeded && isBinary(type)))
  if (as === "bytes" || !mayBeText) return Effect.succeed({ bytes })
  const text = Result.try(() => decodeText(bytes, type, { wantsJson: as === "json" }))
  if (Result.isSuccess(text)) {
    if (!succeeded) return Effect.succeed({ text: errorContext.secrets.scrub(text.success) })
    const readsAsText = mustBeText || type.essence === "" || !binaryCharacter.test(text.success)
    return Effect.succeed(readsAsText ? { text: text.success } : { bytes })
  }
  if (succeeded && !mustBeText) return Effect.succeed({ bytes })
  // An error page may echo a credential, which cannot be taken out of bytes. A caller who wants JSON can do without it.
  return !succeeded && as === "json" ? Effect.undefined : notText(errorContext, response, type, text.failure)
}
