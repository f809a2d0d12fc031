/** Stands in for an HTTP API. Only the socket is left out: statuses, Schemas and retries work as they do for real. */
import * as Bytes from "effect/Bytes"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as HttpClient from "effect/http/HttpClient"
import { HttpClientError, TransportError } from "effect/http/HttpClientError"
import type { HttpClientRequest } from "effect/http/HttpClientRequest"
import * as HttpClientResponse from "effect/http/HttpClientResponse"
import * as Stream from "effect/Stream"
import { openConnection } from "../activities/rest/connection.ts"
import { handlersOf } from "../activities/rest/handlers.ts"
import { parseJson, toJsonNumber } from "../activities/rest/integers.ts"
import { essenceOf, isJson } from "../activities/rest/mediaType.ts"
import type { RestClient } from "../activities/rest/RestClient.ts"
import { makeTransport } from "../activities/rest/transport.ts"
import { CurrentAttempt } from "../runtime/model/attempt.ts"
import { combine, type Handler } from "../runtime/model/handler.ts"

/** A request as a server would see it. */
export interface Request {
  readonly method: string
  /** The path as it is sent, so still encoded, and without the query. */
  readonly path: string
  /** The query's parameters. A repeated name has its last value here, and all its values in `url`. */
  readonly query: Readonly<Record<string, string>>
  readonly url: URL
  readonly headers: Readonly<Record<string, string>>
  /** The body is parsed if it is JSON. It is bytes if it was sent as bytes or from a `file`, and otherwise text. */
  readonly body: unknown
  /** The number of the attempt that sent the request, from 1. */
  readonly attempt: number
  /** Present if the call was made through `for(tenant)`. */
  readonly tenant?: string
}

/** An answer, or a failure of the network such as `{ error: "ECONNRESET" }`. */
export type Reply =
  | {
      /** 200 by default. */
      readonly status?: number | undefined
      readonly headers?: Readonly<Record<string, string>> | undefined
      /** A string goes as text, a `Uint8Array` as bytes, and anything else as JSON. */
      readonly body?: unknown
    }
  | { readonly error: string }

const bodyOf = (request: HttpClientRequest): Effect.Effect<unknown, HttpClientError> =>
  request.body._tag === "Stream"
    ? Effect.mapBoth(Stream.runCollect(request.body.stream), {
        onSuccess: (chunks) => Bytes.concat(chunks),
        onFailure: (cause) => new HttpClientError({ reason: new TransportError({ request, cause }) })
      })
    : Effect.succeed(parsedBodyOf(request))

const parsedBodyOf = ({ body, headers }: HttpClientRequest): unknown => {
  if (body._tag !== "Uint8Array") return undefined
  const type = headers["content-type"] ?? ""
  if (type === "application/octet-stream") return body.body
  const text = new TextDecoder().decode(body.body)
  return isJson(essenceOf(type)) ? parseJson(text) : text
}

const toJson = (body: unknown): string =>
  JSON.stringify(body, (_, value: unknown) => (typeof value === "bigint" ? toJsonNumber(value) : value))

const toResponse = (
  request: HttpClientRequest,
  reply: Reply
): Effect.Effect<HttpClientResponse.HttpClientResponse, HttpClientError> => {
  if ("error" in reply) {
    const cause = Object.assign(new Error(reply.error), { code: reply.error })
    return Effect.fail(new HttpClientError({ reason: new TransportError({ request, cause }) }))
  }
  const { body, headers = {}, status = 200 } = reply
  const typed = (type: string): Headers => {
    const all = new Headers(headers)
    if (!all.has("content-type")) all.set("content-type", type)
    return all
  }
  const response =
    body instanceof Uint8Array
      ? new Response(body.slice(), { status, headers: typed("application/octet-stream") })
      : body === undefined || typeof body === "string"
        ? new Response(body, { status, headers })
        : new Response(toJson(body), { status, headers: typed("application/json") })
  return Effect.succeed(HttpClientResponse.fromWeb(request, response))
}

/**
 * The handler for a client, with a function for its server. Return an Effect for a reply that is late or never comes.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { RestClient } from "effect-pulse"
 * import { TestEngine, TestRest } from "effect-pulse/testing"
 *
 * const Shop = RestClient.make("shop")
 * const flaky = TestRest.implement(Shop, ({ attempt }) => (attempt === 1 ? { status: 503 } : { body: { total: 42 } }))
 *
 * await Effect.runPromise(Effect.provide(TestEngine.run(Shop.get("/orders/17")), TestEngine.layer([flaky])))
 * ```
 */
export const implement = (client: RestClient, answer: (request: Request) => Reply | Effect.Effect<Reply>): Handler => {
  const serverFor = (tenant: string | undefined): HttpClient.HttpClient =>
    HttpClient.make(
      Effect.fnUntraced(function* (request, url, _, fiber) {
        const reply = answer({
          method: request.method,
          path: url.pathname,
          query: Object.fromEntries(url.searchParams),
          url,
          headers: Object.fromEntries(Object.entries(request.headers)),
          body: yield* bodyOf(request),
          attempt: Context.getUnsafe(fiber.context, CurrentAttempt).number,
          ...(tenant !== undefined && { tenant })
        })
        return yield* toResponse(request, Effect.isEffect(reply) ? yield* reply : reply)
      })
    )
  const connect = (tenant: string | undefined) =>
    openConnection({ baseUrl: "http://api.test" }, () => Effect.succeed(makeTransport(serverFor(tenant))))
  return combine(Effect.succeed(handlersOf(client.name, (tenant, work) => Effect.flatMap(connect(tenant), work))))
}
