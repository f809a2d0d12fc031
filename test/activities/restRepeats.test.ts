// What a status means for a request that may have arrived before, and for one that a rate limit refused.
import { describe, expect, it } from "vitest"
import { Effect, Schema } from "effect"
import { Activity, RestClient, RetryPolicy, Runs, Workflow } from "effect-pulse"
import { TestEngine, TestRest } from "effect-pulse/testing"
import { exactly, now, onJumpingClock, startWorker, withEngine } from "../support/world.ts"

const Api = RestClient.make("api", { retry: exactly(0), honoursIdempotencyKeys: true })

/** A server that gives these answers in turn, and then the last again. A number is a status, and a string an error. */
const scripted = (answers) => {
  const requests = []
  const handler = TestRest.implement(Api, (request) => {
    const answer = answers[Math.min(requests.push(request), answers.length) - 1]
    return typeof answer === "number" ? { status: answer } : typeof answer === "string" ? { error: answer } : answer
  })
  return { handler, requests }
}

const summary = Effect.match({
  onSuccess: (reply) => `ok ${reply.status}`,
  onFailure: (error) => `${error.category} ${error.code}`
})

const Flow = Workflow.make("Flow", { success: Schema.String })
const Outer = Activity.make("Outer", { success: Schema.Struct({ status: Schema.Int }), retry: exactly(0) })

const inWorkflow = (call, handlers) =>
  Effect.provide(TestEngine.run(Flow.execute()), TestEngine.layer([...handlers, Flow.implement(() => summary(call))]))

const places = {
  "under layerLocal": (call, api) => onJumpingClock(Effect.provide(summary(call), Activity.layerLocal([api]))),
  "in a workflow": (call, api) => inWorkflow(call, [api]),
  "inside another activity": (call, api) => inWorkflow(Outer.execute(), [api, Outer.implement(() => call)])
}

describe.each(Object.keys(places))("%s", (place) => {
  const outcome = async (call, answers) => {
    const { handler, requests } = scripted(answers)
    return { result: await Effect.runPromise(places[place](call, handler)), requests: requests.length }
  }
  const notFound = "NOT_FOUND HTTP_404"
  const limited = { status: 403, headers: { "retry-after": "1" } }

  it.each([
    [["ECONNRESET", 404], "ok 404"],
    [[Effect.never, 410], "ok 410"],
    [[502, "ECONNREFUSED", 429, 404], "ok 404"],
    [["ECONNREFUSED", "ECONNRESET", 404], "ok 404"],
    [[404], notFound],
    [["ECONNREFUSED", 429, limited, 404], notFound]
  ])("a DELETE that is not found has succeeded only if an earlier one may have acted (%#)", async (answers, result) => {
    expect(await outcome(Api.delete("/a"), answers)).toEqual({ result, requests: answers.length })
  })

  it.each([
    [Api.post("/"), [Effect.never, 409, 409, 201], "ok 201"],
    [Api.patch("/"), ["ECONNRESET", 409, 409, 409], "SERVICE_UNAVAILABLE HTTP_409"],
    [Api.put("/", { headers: { "Idempotency-Key": "a" } }), [409, 200], "ok 200"],
    [Api.post("/"), [409], "CLIENT_ERROR HTTP_409"],
    [Api.post("/"), ["ECONNREFUSED", 429, 409], "CLIENT_ERROR HTTP_409"],
    [Api.put("/"), ["ECONNRESET", 409], "CLIENT_ERROR HTTP_409"],
    [Api.post("/", { statuses: { 409: "VALIDATION" } }), ["ECONNRESET", 409], "VALIDATION HTTP_409"],
    [Api.post("/", { accept: [409] }), ["ECONNRESET", 409], "ok 409"]
  ])("a 409 is retried only if its key may have been sent before (%#)", async (call, answers, result) => {
    expect(await outcome(call, answers)).toEqual({ result, requests: answers.length })
  })

  it.each([
    [Api.get("/"), notFound],
    [Api.delete("/", { statuses: { 404: "VALIDATION" } }), "VALIDATION HTTP_404"],
    [Api.delete("/", { schema: Schema.UndefinedOr(Schema.String) }), "ok 404"],
    [Api.delete("/", { schema: Schema.String, accept: [404] }), "ok 404"],
    [Api.delete("/", { schema: Schema.String }), "VALIDATION REPLY_LOST"]
  ])("a repeat's 404 keeps to what the call has asked for (%#)", async (call, result) => {
    expect(await outcome(call, ["ECONNRESET", { status: 404, body: { error: "gone" } }])).toEqual({
      result,
      requests: 2
    })
  })
})

it.each([
  [Api.delete("/"), [Effect.never, 404], "ok 404"],
  [Api.post("/"), [Effect.never, 409, 201], "ok 201"]
])("knows of the request that a worker had sent before it handed over (%#)", async (call, answers, result) => {
  const { handler, requests } = scripted(answers)
  const handlers = [handler, Flow.implement(() => summary(call))]
  const test = withEngine(function* () {
    const first = yield* startWorker(handlers)
    yield* Flow.start(undefined, { id: "a" })
    yield* Effect.andThen(Effect.sleep(1000), first.stop)
    yield* startWorker(handlers)
    return yield* Flow.execute(undefined, { id: "a" })
  })
  expect({ result: await Effect.runPromise(test), secondAttempt: requests[1].attempt }).toEqual({
    result,
    secondAttempt: 1
  })
})

it.each([
  ["ECONNRESET", "ok 404"],
  [404, "NOT_FOUND HTTP_404"]
])("knows after a resume whether a DELETE that met %s may have acted", async (first, result) => {
  const Removal = Workflow.make("Removal", { success: Schema.Struct({ status: Schema.Int }) })
  const handlers = [
    scripted([first, 404]).handler,
    Removal.implement(() => Api.delete("/", { retry: RetryPolicy.none }))
  ]
  const test = withEngine(function* () {
    yield* startWorker(handlers)
    yield* Effect.flip(Removal.execute(undefined, { id: "a" }))
    yield* Runs.resume("a")
    return yield* summary(Removal.execute(undefined, { id: "a" }))
  })
  expect(await Effect.runPromise(test)).toBe(result)
})

it("does not repeat an atMostOnce POST because the GET for its result was rate limited", async () => {
  const { handler, requests } = scripted([{ status: 303, headers: { location: "/result" } }, 429])
  const result = await Effect.runPromise(inWorkflow(Api.post("/", { atMostOnce: true }), [handler]))
  expect({ result, methods: requests.map((request) => request.method) }).toEqual({
    result: "RATE_LIMITED HTTP_429",
    methods: ["POST", "GET"]
  })
})

describe("a rate limit", () => {
  const start = Date.UTC(2030, 0)
  const spent = (reset) => ({ "x-ratelimit-remaining": "0", "x-ratelimit-reset": `${reset}` })
  const run = (effect, handler) =>
    Effect.runPromise(
      onJumpingClock(Effect.provide(Effect.andThen(Effect.sleep(start), effect), Activity.layerLocal([handler])))
    )

  it.each([
    [403, { "retry-after": "20" }, 20_000],
    [403, { "retry-after": "20, 20" }, 20_000],
    [403, { "retry-after": new Date(start + 20_000).toUTCString() }, 20_000],
    [403, { "retry-after": "20", ...spent(60) }, 20_000],
    [403, { "retry-after": "0" }, undefined],
    [403, { "x-ratelimit-remaining": "0" }, undefined],
    [403, spent(20), 20_000],
    [403, spent(start / 1000 + 20), 20_000],
    [403, spent(start + 20_000), 20_000],
    [403, spent(start / 1000 - 20), undefined],
    [403, spent("2030-01-01T00:00:20Z"), 20_000],
    [403, { "RateLimit-Remaining": "0", "RateLimit-Reset": "1.5" }, 1500],
    [403, { ratelimit: '"day";r=7;t=900, "minute";r=0;t=20' }, 20_000],
    [429, { "x-rate-limit-reset": "20" }, 20_000],
    [429, { "x-ratelimit-remaining": "7", "x-ratelimit-reset": "3000" }, undefined]
  ])("is read from %i with %j", async (status, headers, retryAfter) => {
    const error = await run(
      Effect.flip(Api.get("/", { retry: RetryPolicy.none })),
      scripted([{ status, headers }]).handler
    )
    expect({ category: error.category, code: error.code, retryAfter: error.retryAfter }).toEqual({
      category: "RATE_LIMITED",
      code: `HTTP_${status}`,
      retryAfter
    })
  })

  it("is waited for, even by a call that is atMostOnce", async () => {
    const { handler } = scripted([{ status: 403, headers: spent(start / 1000 + 20) }, 200])
    expect(await run(Effect.andThen(Api.post("/", { atMostOnce: true }), now), handler)).toBe(start + 20_000)
  })

  it("is not the cause of a 403 with requests to spare", async () => {
    const { handler } = scripted([{ status: 403, headers: { ...spent(20), "x-ratelimit-remaining": "10" } }])
    expect(await run(summary(Api.get("/")), handler)).toBe("AUTHENTICATION HTTP_403")
  })
})
