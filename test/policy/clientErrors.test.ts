// Each line of clientErrors.jsonl is an error that a real client threw on loopback, without its stack, request and
// body. `passing` says whether waiting can help. `$class` is an error's class, or "Headers" for headers that have `get`.
import { readFileSync } from "node:fs"
import { describe, expect, it } from "@effect/vitest"
import { Cause, Data, Effect, Schema } from "effect"
import { Activity, Classification, RetryPolicy, Workflow } from "effect-pulse"
import { onJumpingClock, startWorker, withEngine } from "../support/world.ts"

const revive = (_, value) => {
  if (value?.$class === undefined) return value
  const { $class, ...fields } = value
  if ($class === "Headers") return new Headers(fields)
  return Object.assign(new { [$class]: class extends Error {} }[$class](), fields)
}
const recorded = readFileSync(new URL("clientErrors.jsonl", import.meta.url), "utf8")
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line, revive))
const errorOf = (client, when) => recorded.find((each) => each.client === client && each.when === when).error
const thrown = (fields, message = "It failed") => Object.assign(new Error(message), fields)
const decide = (fields, error) => RetryPolicy.decide(RetryPolicy.make(fields), Classification.classify(error))

class SaveFailed extends Data.TaggedError("SaveFailed")<{ cause: unknown }> {}

it.each(recorded)("classifies $client $version: $when", ({ error, expected, passing }) => {
  expect(Classification.classify(error)).toEqual(expected)
  expect(Classification.classify(new Cause.UnknownError(error))).toEqual(expected)
  expect(RetryPolicy.isRetryable(RetryPolicy.default)(error)).toBe(passing)
})

describe("a policy that lists a client's error as UNKNOWN", () => {
  const inferred = recorded.filter(({ expected }) => expected.unknownCode !== undefined)

  it.each([
    ["nonRetryableErrorCodes", (error) => String(error.code ?? "UNKNOWN"), { retry: false, rule: 2 }],
    ["retryableErrorCodes", (error) => String(error.code ?? "UNKNOWN"), { retry: true, rule: 3 }],
    ["nonRetryableCategories", () => "UNKNOWN", { retry: false, rule: 4 }],
    ["retryableCategories", () => "UNKNOWN", { retry: true, rule: 5 }]
  ])("matches it in %s", (list, entry, decision) => {
    for (const { client, error, when } of inferred) {
      expect(decide({ [list]: [entry(error)] }, error), `${client}: ${when}`).toEqual(decision)
    }
  })

  it("matches the tag of an error that wraps it", () => {
    const error = new SaveFailed({ cause: errorOf("pg", "deadlock") })
    expect(Classification.classify(error)).toEqual({
      category: "SERVER_ERROR",
      code: "40P01",
      unknownCode: "SaveFailed"
    })
    expect(decide({ nonRetryableErrorCodes: ["SaveFailed"] }, error)).toEqual({ retry: false, rule: 2 })
  })

  it("can except one error by its own code", () => {
    const fields = { retryableErrorCodes: ["UNKNOWN"], nonRetryableErrorCodes: ["NoSuchBucket"] }
    expect(decide(fields, errorOf("@aws-sdk/client-s3", "NoSuchBucket"))).toEqual({ retry: false, rule: 2 })
  })

  it("does not match an error that has a code, a status or a system code", () => {
    const fields = { retryableErrorCodes: ["UNKNOWN"] }
    expect(decide(fields, errorOf("pg", "syntax"))).toEqual({ retry: false, rule: 6 })
    expect(decide(fields, errorOf("axios", "401"))).toEqual({ retry: false, rule: 6 })
  })

  const Outer = Activity.make("Outer", { retry: { maxAttempts: 1, retryableErrorCodes: ["UNKNOWN"] } })
  const Inner = Activity.make("Inner", { retry: RetryPolicy.none })
  const fail = () => Effect.tryPromise(() => Promise.reject(errorOf("@aws-sdk/client-s3", "NoSuchBucket")))
  const expectOneRetry = (error) => {
    expect(
      error.attempts.map(({ cause, verdict }) => ({ code: cause.code, retry: verdict.retry, rule: verdict.rule }))
    ).toEqual([
      { code: "NoSuchBucket", retry: true, rule: 3 },
      { code: "NoSuchBucket", retry: false, rule: 3 }
    ])
    expect(decide({ retryableErrorCodes: ["UNKNOWN"] }, error)).toEqual({ retry: true, rule: 3 })
  }

  it.effect.each([
    ["a local call", [Outer.implement(fail)]],
    ["a nested call", [Outer.implement(() => Inner.execute()), Inner.implement(fail)]]
  ])("retries it in %s", ([, handlers]) =>
    onJumpingClock(
      Outer.execute().pipe(Effect.provide(Activity.layerLocal(handlers)), Effect.flip, Effect.map(expectOneRetry))
    )
  )

  it.effect("retries it on a worker, and in what history gives back", () =>
    withEngine(function* () {
      const Caller = Workflow.make("Caller", { success: Schema.Void })
      yield* startWorker([Outer.implement(fail), Caller.implement(() => Outer.execute())])
      const run = yield* Caller.start()
      expectOneRetry(yield* Effect.flip(run.result))
    })
  )
})

it.each([
  [{ code: "P2034" }, { category: "SERVER_ERROR", code: "P2034", unknownCode: "P2034" }],
  [{ errorCode: "P1001" }, { category: "NETWORK", code: "P1001", unknownCode: "UNKNOWN" }],
  [{ code: "P2002" }, { category: "UNKNOWN", code: "P2002" }]
])("classifies Prisma's %j by its published code", (fields, expected) => {
  expect(Classification.classify(thrown({ ...fields, clientVersion: "7.10.1" }))).toEqual(expected)
})

it.each([
  ["a status's number", thrown({ code: 503 }), "503"],
  ["a Prisma code", thrown({ code: "P1001" }), "P1001"],
  ["a gRPC number", thrown({ code: 14, details: "Out of stock" }), "14"],
  ["a SQLSTATE's digits", thrown({ code: "40001", severity: "high" }), "40001"],
  ["an SMTP number", thrown({ responseCode: 451, response: "Declined" }), "UNKNOWN"],
  ["a Redis word", thrown({}, "BUSY until noon"), "UNKNOWN"],
  ["a throttling name without a status", thrown({ code: "LimitExceededException" }), "LimitExceededException"],
  ["a tag beside a client's fields", { _tag: "Late", code: 14, details: "", metadata: {}, retryable: true }, "Late"],
  ["a name that is data", { name: "Alice" }, "UNKNOWN"],
  ["a record in its detail", thrown({ detail: { status: 503 } }), "UNKNOWN"]
])("does not take a program's error with %s for a client's", (_, error, code) => {
  expect(Classification.classify(error)).toEqual({ category: "UNKNOWN", code })
})

it("gives an error that has no code its name", () => {
  expect(Classification.classify(thrown({ name: "ApprovalTimeoutError" }))).toEqual({
    category: "UNKNOWN",
    code: "ApprovalTimeoutError",
    unknownCode: "UNKNOWN"
  })
})

it("never throws on an odd error", () => {
  const refuse = () => {
    throw new Error("No")
  }
  const revoked = Proxy.revocable({}, {})
  revoked.revoke()
  const trap = new Proxy({}, { get: refuse, has: refuse, ownKeys: refuse })
  const endless = () => Object.defineProperty({}, "cause", { get: endless })
  const keys = ["cause", "errors", "response", "headers", "retryAfter", "detail", "code", "errorLabels", "$metadata"]
  for (const odd of [revoked.proxy, trap, endless(), { get: refuse }, Symbol("odd"), Object.create(null)]) {
    expect(Classification.classify(odd)).toEqual({ category: "UNKNOWN", code: "UNKNOWN" })
    for (const key of keys) {
      expect(Classification.classify({ [key]: odd }).category).toBe("UNKNOWN")
      expect(Classification.classify({ status: 403, [key]: odd }).code).toBe("HTTP_403")
    }
  }
})
