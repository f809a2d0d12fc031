import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { constTrue } from "effect/Function"
import * as FetchHttpClient from "effect/http/FetchHttpClient"
import * as HttpBody from "effect/http/HttpBody"
import * as HttpClient from "effect/http/HttpClient"
import type { HttpClientError } from "effect/http/HttpClientError"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import * as HttpClientResponse from "effect/http/HttpClientResponse"
import type { HttpMethod } from "effect/http/HttpMethod"
import * as Option from "effect/Option"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { chainOf, field } from "../../internal/errors.ts"
import { messageOf } from "../../internal/text.ts"
import { classify } from "../../policy/Classification.ts"
import { RestError } from "../../runtime/model/ServiceErrors.ts"
import { acceptedEncodings, codingsOf, hasBody, unpacked, withUnreadableBody } from "./contentEncoding.ts"
import { type Dispatcher, hiddenEncoding, makeDispatcher } from "./dispatcher.ts"
import { brokenReply, type ErrorContext, type RawReply } from "./response.ts"

/** A body that is read as it is sent. Each run of `chunks` starts from its first byte. */
export interface StreamedBody {
  readonly length: number | undefined
  readonly chunks: Stream.Stream<Uint8Array, RestError>
}

/** One request on the wire. */
export interface Hop {
  readonly method: HttpMethod
  readonly url: URL
  readonly headers: Readonly<Record<string, string>>
  readonly body: Uint8Array | StreamedBody | undefined
  /** Set if the reply is saved under a name such as `a.gz`, so that it must stay compressed. */
  readonly wantsGzip?: boolean
}

/** Sends one request, follows no redirect and unpacks the body. It is aborted if the Scope closes on a failure. */
export type Transport = (errorContext: ErrorContext, hop: Hop) => Effect.Effect<RawReply, RestError, Scope.Scope>

/** The error for a request that got no reply, or only part of one. Effect's own message would show the whole URL. */
const brokenOff = ({ label, secrets }: ErrorContext, error: HttpClientError): RestError => {
  const root = chainOf(error).at(-1)
  const detail = root === error.reason ? error.reason._tag : secrets.scrub(messageOf(root))
  const message = `${label} failed: ${detail}`
  if (detail === "bad port")
    return new RestError({ category: "VALIDATION", code: "INVALID_URL", message, noEffect: true })
  const { category, code, noEffect = field(root, "syscall") === "connect" } = classify(error)
  // A truncated body is a network failure, though Effect reports it as a failure to decode.
  if (code === "DecodeError") return brokenReply(message)
  return new RestError({ category, code, message, ...(noEffect && { noEffect }) })
}

/** A response's headers as the server sent them. */
const headersOf = ({ headers }: HttpClientResponse.HttpClientResponse): RawReply["headers"] => {
  if (headers[hiddenEncoding] === undefined) return headers
  const { [hiddenEncoding]: encoding, ...others } = headers
  return { ...others, "content-encoding": encoding }
}

const toRawReply = (errorContext: ErrorContext, response: HttpClientResponse.HttpClientResponse): RawReply => ({
  status: response.status,
  headers: headersOf(response),
  body: () =>
    Stream.catch(response.stream, (error) =>
      error.reason._tag === "EmptyBodyError" ? Stream.empty : Stream.fail(brokenOff(errorContext, error))
    ),
  whole: Effect.suspend(() =>
    Effect.mapBoth(response.arrayBuffer, {
      onSuccess: (buffer) => new Uint8Array(buffer),
      onFailure: (error) => brokenOff(errorContext, error)
    })
  )
})

/** The client drops `Content-Length`, which `fetch` cannot work out for a stream. Many servers refuse a file without it. */
const withLength = ({ body }: HttpClientRequest.HttpClientRequest, init: RequestInit | undefined): RequestInit =>
  body._tag === "Stream" && body.contentLength !== undefined
    ? { headers: [...new Headers(init?.headers), ["content-length", String(body.contentLength)]] }
    : {}

/**
 * Stops `fetch` from following redirects, which would take an API key to any origin. This runs in the client's own
 * context, so it wraps whichever `fetch` the client has and leaves its `RequestInit` alone.
 */
const withOwnFetch = (
  request: HttpClientRequest.HttpClientRequest,
  onDispatch: () => void
): Effect.Effect<HttpClientRequest.HttpClientRequest> =>
  Effect.withFiber((fiber) => {
    const own = Context.getOrUndefined(fiber.context, FetchHttpClient.Fetch)
    const manual: typeof fetch = (input, init?: RequestInit & { readonly dispatcher?: Dispatcher }) => {
      const ours: RequestInit = { ...init, ...withLength(request, init), redirect: "manual" }
      // It is not enumerable, or it would replace the proxy of a custom fetch that sends `{ dispatcher, ...init }`.
      const dispatcher = { value: makeDispatcher(init?.dispatcher, onDispatch), writable: true, configurable: true }
      return (own ?? fetch)(input, Object.defineProperty(ours, "dispatcher", dispatcher))
    }
    fiber.setContext(Context.add(fiber.context, FetchHttpClient.Fetch, manual))
    return Effect.succeed(request)
  })

/**
 * Refuses the body of a reply that `fetch` has read without our dispatcher, if a cut would go unnoticed. That is a
 * reply that `fetch` has decompressed, or on Node a reply that has no length and closes its connection.
 */
const unlessUnchecked = ({ label }: ErrorContext, hop: Hop, reply: RawReply): RawReply => {
  const { headers, status } = reply
  const endsByClosing = /close/i.test(headers.connection ?? "") && !headers["content-length"] && !("Bun" in globalThis)
  if (!hasBody(hop, reply) || (codingsOf(reply).length === 0 && !endsByClosing)) return reply
  const message =
    `${label} came through a fetch that would not notice if this reply were cut. Use NodeRest.implement, ` +
    "or have your Fetch pass on its init uncopied, and set any dispatcher in FetchHttpClient.RequestInit."
  return withUnreadableBody(reply, new RestError({ category: "VALIDATION", code: "UNCHECKED_REPLY", status, message }))
}

/** Whether a response came from `fetch`. Only such a `Response` has a URL. */
const isFromFetch = (response: HttpClientResponse.HttpClientResponse): boolean =>
  Option.exists(HttpClientResponse.toWeb(response), ({ url }) => url !== "")

/** Sends through a user's client. */
export const makeTransport = (given: HttpClient.HttpClient): Transport => {
  const client = HttpClient.withScope(given)
  // Compression is asked for only once the client has shown that it leaves the unpacking to us.
  let encodings = "identity"
  return Effect.fnUntraced(function* (errorContext, hop) {
    const { body, method, url } = hop
    const headers: Hop["headers"] = { "accept-encoding": encodings, ...hop.headers }
    let isDispatched = false
    const onDispatch = (): void => {
      isDispatched = true
      encodings = acceptedEncodings
    }
    // Aborting a request that has been read to its end does nothing, but costs a tenth of the request.
    const scope = Scope.makeUnsafe()
    yield* Effect.addFinalizer((exit) => (Exit.isSuccess(exit) ? Effect.void : Scope.close(scope, exit)))
    const type = headers["content-type"]
    const request = HttpClientRequest.make(method)(url.href, {
      headers,
      ...(body && {
        body:
          body instanceof Uint8Array ? HttpBody.uint8Array(body, type) : HttpBody.stream(body.chunks, type, body.length)
      })
    })
    return yield* client.preprocess(request).pipe(
      Effect.flatMap((prepared) => client.postprocess(withOwnFetch(prepared, onDispatch))),
      // The client's own spans would record the URL and the headers.
      Effect.updateContext((context: Context.Context<never>) =>
        Context.add(Context.add(context, Scope.Scope, scope), HttpClient.TracerDisabledWhen, constTrue)
      ),
      // A client that filters by status fails with the response, which is classified here like any other.
      Effect.catch((error) =>
        error.reason._tag === "StatusCodeError" ? Effect.succeed(error.reason.response) : brokenOff(errorContext, error)
      ),
      Effect.map((response) => {
        const read = isDispatched || !isFromFetch(response) ? unpacked : unlessUnchecked
        return read(errorContext, hop, toRawReply(errorContext, response))
      })
    )
  })
}
