import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { constTrue } from "effect/Function"
import * as FetchHttpClient from "effect/http/FetchHttpClient"
import * as HttpBody from "effect/http/HttpBody"
import * as HttpClient from "effect/http/HttpClient"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import type { HttpMethod } from "effect/http/HttpMethod"
import * as Scope from "effect/Scope"
import type { RestError } from "../../runtime/model/ServiceErrors.ts"
import { fetchUnpacked, unpackResponse } from "./contentEncoding.ts"
import { brokenOff, type ErrorContext } from "./response.ts"

/** One request on the wire. */
export interface Hop {
  readonly method: HttpMethod
  readonly url: URL
  readonly headers: Readonly<Record<string, string>>
  readonly body: Uint8Array | undefined
  /** The reply goes to a file whose name says gzip. */
  readonly wantsGzip?: boolean
}

/** Sends one request, follows no redirect and unpacks the body. It is aborted if the Scope closes on a failure. */
export type Transport = (
  errorContext: ErrorContext,
  hop: Hop
) => Effect.Effect<HttpClientResponse, RestError, Scope.Scope>

/**
 * Stops `fetch` from following redirects, which would take an API key to any origin. This runs in the client's own
 * context, so it wraps whichever `fetch` the client has and leaves its `RequestInit` alone.
 */
const withOwnFetch = (
  request: HttpClientRequest.HttpClientRequest,
  wantsGzip: boolean
): Effect.Effect<HttpClientRequest.HttpClientRequest> =>
  Effect.withFiber((fiber) => {
    const own = Context.getOrUndefined(fiber.context, FetchHttpClient.Fetch)
    const manual: typeof fetch = (input, init) =>
      fetchUnpacked(own ?? fetch, input, { ...init, redirect: "manual" }, wantsGzip)
    fiber.setContext(Context.add(fiber.context, FetchHttpClient.Fetch, manual))
    return Effect.succeed(request)
  })

/** Sends through a user's client. */
export const makeTransport = (given: HttpClient.HttpClient): Transport => {
  const client = HttpClient.withScope(given)
  return Effect.fnUntraced(function* (errorContext, { body, headers, method, url, wantsGzip = false }) {
    // Aborting a request that has been read to its end does nothing, but costs a tenth of the request.
    const scope = Scope.makeUnsafe()
    yield* Effect.addFinalizer((exit) => (Exit.isSuccess(exit) ? Effect.void : Scope.close(scope, exit)))
    const request = HttpClientRequest.make(method)(url.href, {
      headers,
      ...(body && { body: HttpBody.uint8Array(body, headers["content-type"]) })
    })
    return yield* client.preprocess(request).pipe(
      Effect.flatMap((prepared) => client.postprocess(withOwnFetch(prepared, wantsGzip))),
      // The client's own spans would record the URL and the headers.
      Effect.updateContext((context: Context.Context<never>) =>
        Context.add(Context.add(context, Scope.Scope, scope), HttpClient.TracerDisabledWhen, constTrue)
      ),
      // A client that filters by status fails with the response, which is classified here like any other.
      Effect.catch((error) =>
        error.reason._tag === "StatusCodeError" ? Effect.succeed(error.reason.response) : brokenOff(errorContext, error)
      ),
      Effect.flatMap((response) => unpackResponse(errorContext, response, wantsGzip))
    )
  })
}
