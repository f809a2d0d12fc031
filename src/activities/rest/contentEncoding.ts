// Gives every HttpClient's responses one form: the body unpacked by us, and the headers as they were sent.
import * as Effect from "effect/Effect"
import * as HttpClientResponse from "effect/http/HttpClientResponse"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { type Dispatcher, hiddenEncoding, makeDispatcher } from "./dispatcher.ts"
import type { ErrorContext } from "./response.ts"
import { codingsOf, hasBody, unpack } from "./unpack.ts"

/** Who has unpacked each response that came through `fetch` with a `Content-Encoding`. */
const unpackedBy = new WeakMap<Response, "us" | "fetch">()

const toUnpacked = (
  body: ReadableStream<Uint8Array>,
  status: number,
  headers: Headers,
  wantsGzip: boolean
): Response => {
  const codings = codingsOf(headers.get("content-encoding"))
  const isFramed = headers.has("content-length") || headers.has("transfer-encoding")
  return new Response(codings.length > 0 ? unpack(body, { codings, isFramed, wantsGzip }) : body, { status, headers })
}

/** Calls a `fetch`, but unpacks the body here instead of letting `fetch` do it. */
export const fetchUnpacked = async (
  send: typeof fetch,
  input: Parameters<typeof fetch>[0],
  init: RequestInit & { readonly dispatcher?: Dispatcher },
  wantsGzip: boolean
): Promise<Response> => {
  // It is not enumerable, or it would replace the proxy of a custom fetch that sends `{ dispatcher, ...init }`.
  const dispatcher = { value: makeDispatcher(init.dispatcher), writable: true, configurable: true }
  const response = await send(input, Object.defineProperty(init, "dispatcher", dispatcher))
  const { body, status } = response
  const encoding = response.headers.get(hiddenEncoding)
  if (encoding === null) {
    if (response.headers.has("content-encoding")) unpackedBy.set(response, "fetch")
    return response
  }
  const headers = new Headers(response.headers)
  headers.delete(hiddenEncoding)
  headers.set("content-encoding", encoding)
  // No `Response` can be made with a status such as 999, and that is an error in any case.
  if (status > 599) return response
  const unpacked =
    body && hasBody(init.method, status)
      ? toUnpacked(body, status, headers, wantsGzip)
      : new Response(null, { status, headers })
  unpackedBy.set(unpacked, "us")
  return unpacked
}

/** Unpacks a response, unless that has been done. */
export const unpackResponse = (
  { label }: ErrorContext,
  response: HttpClientResponse.HttpClientResponse,
  wantsGzip: boolean
): Effect.Effect<HttpClientResponse.HttpClientResponse> => {
  const { headers, request, status } = response
  if (codingsOf(headers["content-encoding"]).length === 0 || !hasBody(request.method, status))
    return Effect.succeed(response)
  const web = Option.getOrUndefined(HttpClientResponse.toWeb(response))
  // Only a `Response` that `fetch` has made has a URL.
  const by = web && (unpackedBy.get(web) ?? (web.url ? "fetch" : undefined))
  if (by === undefined) {
    const body = web?.body ?? Stream.toReadableStream(response.stream)
    return Effect.succeed(
      HttpClientResponse.fromWeb(request, toUnpacked(body, status, new Headers({ ...headers }), wantsGzip))
    )
  }
  // An ordinary reply's length or last chunk shows that it is whole.
  const isDoubtful = by === "fetch" && (wantsGzip || !(headers["content-length"] ?? headers["transfer-encoding"]))
  if (!isDoubtful) return Effect.succeed(response)
  const warning =
    `${label} was unpacked by a custom fetch, which does not notice a truncated stream and unpacks a .gz file too. ` +
    "Have it pass on its init uncopied, and set a dispatcher in FetchHttpClient.RequestInit."
  return Effect.as(Effect.logWarning(warning), response)
}
