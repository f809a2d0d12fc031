import { expect, it } from "@effect/vitest"
import { Classification } from "effect-pulse"
import { HttpClientError, HttpClientRequest, HttpClientResponse } from "effect/http"
import { retryAfterMillis } from "../../src/policy/retryAfter.ts"

const now = Date.UTC(2026, 0, 1)
const spent = { "x-ratelimit-remaining": "0" }

it.each([
  [{ "retry-after": "60" }, 60_000],
  [{ "retry-after": " 2.0 " }, 2000],
  [{ "retry-after": "2", "retry-after-ms": "1200.5" }, 1201],
  [{ "x-ms-retry-after-ms": "250" }, 250],
  [{ "retry-after": "Thu, 01 Jan 2026 00:02:00 GMT" }, 120_000],
  [{ "retry-after": "Thu Jan  1 00:02:00 2026" }, 120_000],
  [{ "retry-after": "9".repeat(400) }, Number.MAX_SAFE_INTEGER],
  [{ ...spent, "x-ratelimit-reset": "90" }, 90_000],
  [{ ...spent, "x-ratelimit-reset": `${now / 1000 + 90}` }, 90_000],
  [{ ...spent, "x-ratelimit-reset": `${now + 90}` }, 90],
  [{ "x-ratelimit-remaining": "1", "x-ratelimit-reset": "90" }, undefined],
  [{ "retry-after": "Wed, 31 Dec 2025 00:00:00 GMT" }, undefined],
  [{ "retry-after": "0" }, undefined],
  [{ "retry-after": "-5" }, undefined],
  [{ "retry-after": "soon" }, undefined],
  [{}, undefined]
])("reads %j as a wait of %s ms", (headers, wait) => {
  expect(retryAfterMillis((name) => headers[name], now, true)).toBe(wait)
})

it("counts a date from the reply's own, so that the clocks need not agree", () => {
  const headers = { "retry-after": "Thu, 01 Jan 2026 00:02:00 GMT", date: "Thu, 01 Jan 2026 00:01:30 GMT" }
  expect(Classification.classify({ status: 503, headers }).retryAfter).toBe(30_000)
})

it("finds the header in any letter case, down the cause, and on Effect's error", () => {
  const headers = { "Retry-After": "7" }
  const request = HttpClientRequest.get("http://127.0.0.1/")
  const response = HttpClientResponse.fromWeb(request, new Response(null, { status: 503, headers }))
  const reason = new HttpClientError.StatusCodeError({ request, response })
  for (const error of [
    new Error("a", { cause: { status: 503, headers } }),
    new HttpClientError.HttpClientError({ reason })
  ]) {
    expect(Classification.classify(error)).toEqual({
      category: "SERVICE_UNAVAILABLE",
      code: "HTTP_503",
      retryAfter: 7000
    })
  }
})

it("prefers an error's own retryAfter to a header", () => {
  expect(Classification.classify({ status: 503, retryAfter: 5, headers: { "retry-after": "7" } }).retryAfter).toBe(5)
})

it("still stops at a 401 that names a wait", () => {
  expect(Classification.classify({ status: 401, headers: { "retry-after": "7" } }).category).toBe("AUTHENTICATION")
})
