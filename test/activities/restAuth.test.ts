import { describe, expect, it } from "vitest"
import { Config, Effect, Layer, Redacted } from "effect"
import { Activity, RestClient } from "effect-pulse"
import { TestClock } from "effect/testing"
import { Api, failureOf, platform, withApi } from "../support/clients.ts"
import { httpServer, json } from "../support/sockets.ts"

const ok = (response) => json(response, { ok: true })

describe("credentials", () => {
  it.each([
    [{ bearer: Redacted.make("t0ken\n") }, { headers: { authorization: "Bearer t0ken" } }],
    [
      { basic: { username: "zoë", password: "p:w" } },
      { headers: { authorization: `Basic ${Buffer.from("zoë:p:w").toString("base64")}` } }
    ],
    [{ apiKey: { header: "X-Key", value: "k" } }, { headers: { "x-key": "k" } }],
    [{ apiKey: { query: "key", value: "k&" } }, { url: "/?a=1%202&key=k%26" }]
  ])("are sent (%#)", async (auth, expected) => {
    const server = await httpServer(ok)
    await withApi(
      Config.all({ baseUrl: Config.succeed(server.url), auth: Config.succeed(auth) }),
      Api.get("/", { query: { a: "1 2" } })
    )
    expect(server.requests[0]).toMatchObject(expected)
  })

  it("are hidden in an error, while plain headers are not", async () => {
    const server = await httpServer((response) => response.writeHead(400).end("2024-06-20 first second"))
    const headers = { "api-version": "2024-06-20", "X-Api-Key": "first", other: Redacted.make("second") }
    expect((await failureOf(withApi({ baseUrl: server.url, headers }, Api.get("/")))).body).toBe(
      "2024-06-20 <redacted> <redacted>"
    )
  })

  const withOAuth = async (grant, isValid, effect) => {
    const tokens = await httpServer((response, _, count) => grant(response, count))
    const api = await httpServer((response, { headers }) =>
      json(response, headers.authorization, isValid(headers.authorization) ? 200 : 401)
    )
    const oauth2 = { tokenUrl: tokens.url, clientId: "id", clientSecret: "se cret", scope: "read" }
    return {
      tokens,
      api,
      outcome: await withApi({ baseUrl: api.url, auth: { oauth2 } }, effect).catch((error) => error)
    }
  }
  const granting = (expires_in) => (response, count) => json(response, { access_token: `t${count}`, expires_in })
  const twenty = Effect.all(Array(20).fill(Api.get("/")), { concurrency: "unbounded" })

  it("from OAuth 2 are fetched once for concurrent calls, and once more after a 401", async () => {
    const { outcome, tokens } = await withOAuth(
      granting(3600),
      (header) => header === "Bearer t2",
      Effect.andThen(twenty, twenty)
    )
    expect({ replies: outcome.length, tokenRequests: tokens.requests.length }).toEqual({
      replies: 20,
      tokenRequests: 2
    })
    const [{ body, headers }] = tokens.requests
    expect({ body: body.toString(), credentials: atob(headers.authorization.slice(6)) }).toEqual({
      body: "grant_type=client_credentials&scope=read",
      credentials: "id:se%20cret"
    })
  })

  it("from OAuth 2 are renewed when they expire", async () => {
    const { outcome } = await withOAuth(
      granting("0.01"),
      () => true,
      Effect.all([Api.get("/"), Effect.delay(Api.get("/"), 30)])
    )
    expect(outcome.map((reply) => reply.body)).toEqual(["Bearer t1", "Bearer t2"])
  })

  const onTestClock = async (life, statusOf, program) => {
    const tokens = await httpServer((response, _, count) => granting(life)(response, count))
    const api = await httpServer((response, request) =>
      json(response, request.headers.authorization, statusOf(request))
    )
    const handler = RestClient.implement(Api, {
      baseUrl: api.url,
      auth: { oauth2: { tokenUrl: tokens.url, clientId: "id", clientSecret: "secret" } }
    })
    const services = Layer.provideMerge(Activity.layerLocal([handler]), [platform, TestClock.layer()])
    return Effect.runPromise(Effect.provide(program, services))
  }
  const tokenAfter = (wait, path = "/") =>
    Effect.andThen(
      TestClock.adjust(wait),
      Effect.map(Api.get(path, { accept: [403] }), ({ body }) => body)
    )

  it.each([undefined, null, -1, "", "never"])(
    "from OAuth 2 are kept for five minutes if their life is %j",
    async (life) => {
      const calls = Effect.forEach([0, "4 minutes", "2 minutes"], (wait) => tokenAfter(wait))
      expect(await onTestClock(life, () => 200, calls)).toEqual(["Bearer t1", "Bearer t1", "Bearer t2"])
    }
  )

  it("from OAuth 2 are not replaced for each call that no token permits, and still are when they die", async () => {
    const dead = new Set()
    const statusOf = ({ headers, url }) => (url === "/forbidden" || dead.has(headers.authorization) ? 403 : 200)
    const program = Effect.gen(function* () {
      const seen = [(yield* Effect.replicateEffect(tokenAfter(0, "/forbidden"), 30)).at(-1)]
      for (const wait of ["2 minutes", 0]) {
        dead.add(seen.at(-1))
        seen.push(yield* tokenAfter(wait))
      }
      return seen
    })
    expect(await onTestClock(3600, statusOf, program)).toEqual(["Bearer t4", "Bearer t5", "Bearer t6"])
  })

  it.each([
    ["replaced after a 403", {}, "Bearer t2"],
    ["kept after a 403 that is a rate limit", { "retry-after": "0" }, "Bearer t1"]
  ])("from OAuth 2 are %s", async (_, refusal, token) => {
    const tokens = await httpServer((response, _, count) => granting(3600)(response, count))
    const api = await httpServer((response, { headers }, count) =>
      count === 1 ? json(response, {}, 403, refusal) : json(response, headers.authorization)
    )
    const oauth2 = { tokenUrl: tokens.url, clientId: "id", clientSecret: "secret" }
    expect((await withApi({ baseUrl: api.url, auth: { oauth2 } }, Api.post("/"))).body).toBe(token)
  })

  it.each([
    [404, {}, { category: "AUTHENTICATION", code: "NO_TOKEN", tokenRequests: 1 }],
    [401, {}, { category: "AUTHENTICATION", code: "NO_TOKEN", tokenRequests: 1 }],
    [200, { token: "t" }, { category: "AUTHENTICATION", code: "NO_TOKEN", tokenRequests: 1 }],
    [503, {}, { category: "SERVICE_UNAVAILABLE", code: "HTTP_503", tokenRequests: 4 }]
  ])("from OAuth 2 fail in their own way when the token server answers %i", async (status, body, expected) => {
    const { outcome, tokens } = await withOAuth(
      (response) => json(response, body, status),
      () => true,
      Api.get("/")
    )
    expect({ category: outcome.category, code: outcome.code, tokenRequests: tokens.requests.length }).toEqual(expected)
  })

  it("from OAuth 2 stop a call if the new token is refused too, or none is granted", async () => {
    const refused = await withOAuth(granting(), () => false, Api.get("/"))
    expect({ code: refused.outcome.code, apiRequests: refused.api.requests.length }).toEqual({
      code: "HTTP_401",
      apiRequests: 2
    })
    const { api, outcome, tokens } = await withOAuth(
      (response, count) => json(response, { error: "invalid_client" }, count === 1 ? 503 : 400),
      () => true,
      Api.get("/")
    )
    expect({
      category: outcome.category,
      message: outcome.message,
      tokenRequests: tokens.requests.length,
      apiRequests: api.requests
    }).toEqual({
      category: "AUTHENTICATION",
      message: expect.stringContaining("invalid_client"),
      tokenRequests: 2,
      apiRequests: []
    })
  })
})
