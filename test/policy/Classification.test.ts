import { expect, it } from "@effect/vitest"
import { Cause, Effect, Schema } from "effect"
import { Classification } from "effect-pulse"
import { HttpClientError, HttpClientRequest, HttpClientResponse } from "effect/http"
import { SqlError } from "effect/sql"

const system = (code) => Object.assign(new Error(code), { code })
const request = HttpClientRequest.get("http://127.0.0.1/")
const http = (reason) => new HttpClientError.HttpClientError({ reason })
const response = HttpClientResponse.fromWeb(request, new Response(null, { status: 429 }))
const circular = new Error("round")
circular.cause = circular

it.each([
  ["an error's own category", { category: "RATE_LIMITED", code: "SLOW_DOWN" }, "RATE_LIMITED", "SLOW_DOWN"],
  ["a foreign category", { _tag: "Odd", category: "billing" }, "UNKNOWN", "Odd"],
  ["a status", { status: 503 }, "SERVICE_UNAVAILABLE", "HTTP_503"],
  ["a statusCode down the cause", new Error("a", { cause: { statusCode: 410 } }), "NOT_FOUND", "HTTP_410"],
  ["a system code", system("ECONNRESET"), "NETWORK", "ECONNRESET"],
  [
    "an AggregateError",
    new TypeError("a", { cause: new AggregateError([system("ECONNREFUSED")]) }),
    "NETWORK",
    "ECONNREFUSED"
  ],
  ["a certificate", system("DEPTH_ZERO_SELF_SIGNED_CERT"), "AUTHENTICATION", "DEPTH_ZERO_SELF_SIGNED_CERT"],
  ["Effect's TimeoutError", new Cause.TimeoutError(), "TIMEOUT", "TimeoutError"],
  [
    "a SchemaError",
    Effect.runSync(Effect.flip(Schema.decodeUnknownEffect(Schema.String)(1))),
    "VALIDATION",
    "SchemaError"
  ],
  [
    "an HttpClientError's status",
    http(new HttpClientError.StatusCodeError({ request, response })),
    "RATE_LIMITED",
    "HTTP_429"
  ],
  [
    "an HttpClientError's cause",
    http(new HttpClientError.TransportError({ request, cause: system("EAI_AGAIN") })),
    "NETWORK",
    "EAI_AGAIN"
  ],
  [
    "a SqlError",
    new SqlError.SqlError({ reason: new SqlError.DeadlockError({ cause: null }) }),
    "SERVER_ERROR",
    "DeadlockError"
  ],
  ["a circular cause", circular, "UNKNOWN", "UNKNOWN"],
  ["a string", "oops", "UNKNOWN", "UNKNOWN"],
  ["null", null, "UNKNOWN", "UNKNOWN"]
])("classifies %s", (_, error, category, code) => {
  expect(Classification.classify(error)).toMatchObject({ category, code })
})

it("gives each status its category", () => {
  const byCategory = Object.groupBy(
    [400, 401, 403, 404, 407, 408, 409, 410, 422, 429, 500, 501, 502, 503, 504, 505],
    (status) => Classification.fromStatus(status).category
  )
  expect({ ...byCategory }).toEqual({
    CLIENT_ERROR: [400, 409],
    AUTHENTICATION: [401, 403, 407],
    NOT_FOUND: [404, 410],
    TIMEOUT: [408],
    VALIDATION: [422],
    RATE_LIMITED: [429],
    SERVER_ERROR: [500, 502, 504],
    UNSUPPORTED: [501, 505],
    SERVICE_UNAVAILABLE: [503]
  })
})
