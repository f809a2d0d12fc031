// Options that are looked up for each tenant, and read again when a secret has changed.
import { inspect } from "node:util"
import { Effect, Layer, Redacted, Schema } from "effect"
import { Activity, Engine, RestClient, RetryPolicy, Runs, Sftp, Worker, Workflow } from "effect-pulse"
import * as NodeRest from "effect-pulse/NodeRest"
import * as NodeSftp from "effect-pulse/NodeSftp"
import { TestEngine, TestSftp } from "effect-pulse/testing"
import { TestClock } from "effect/testing"
import { afterAll, beforeAll, expect, it, vi } from "vitest"
import { Api, Bank, failureOf, platform, withApi, withBank, withNodeApi } from "../support/clients.ts"
import { folderWith } from "../support/files.ts"
import { freePort } from "../support/ports.ts"
import { httpServer, json, proxyTo } from "../support/sockets.ts"
import { keygen, startSshd } from "../support/sshd.ts"
import { recordLogs } from "../support/world.ts"

let sshd
beforeAll(async () => void (sshd = await startSshd()))
afterAll(() => sshd.stop())

const wrongKey = () => keygen(`${folderWith()}/key`, "-t", "ed25519").privateKey

it("leaves no connection or token of 1,000 tenants behind once they are idle", async () => {
  const server = await httpServer((response, { headers, url }, count) =>
    json(
      response.setHeader("keep-alive", "timeout=600"),
      url === "/token" ? { access_token: `token-${count}` } : headers.authorization
    )
  )
  const proxy = await proxyTo(sshd.options.port)
  const tenants = Array.from({ length: 1000 }, (_, n) => `tenant ${n}`)
  let open = 0
  const counted = (options) =>
    Effect.acquireRelease(
      Effect.sync(() => (open++, options)),
      () => Effect.sync(() => open--)
    )
  const oauth2 = (clientId) => ({ tokenUrl: `${server.url}/token`, clientId, clientSecret: "secret" })
  const handlers = [
    NodeRest.implement(Api, (tenant) => counted({ baseUrl: server.url, auth: { oauth2: oauth2(tenant) } })),
    NodeSftp.implement(Bank, () => counted({ ...sshd.options, port: proxy.port, idleTimeout: "1 hour" }))
  ]
  const tokenOf = (tenant) => Effect.map(Api.for(tenant).get("/"), ({ body }) => body)
  const program = function* () {
    const tokens = yield* Effect.forEach(tenants, tokenOf, { concurrency: 20 })
    yield* Effect.forEach(tenants.slice(0, 5), (tenant) => Bank.for(tenant).exists({ path: "/" }))
    expect({
      distinctTokens: new Set(tokens).size,
      firstToken: yield* tokenOf(tenants[0]),
      open,
      openSockets: proxy.sockets.size
    }).toEqual({ distinctTokens: 1000, firstToken: tokens[0], open: 1005, openSockets: 5 })
    yield* TestClock.adjust("1 minute")
    yield* Effect.promise(() => vi.waitUntil(() => open + server.sockets.size + proxy.sockets.size === 0, 4000))
    expect(tokens).not.toContain(yield* tokenOf(tenants[0]))
  }
  const services = Layer.provideMerge(Activity.layerLocal(handlers), [platform, TestClock.layer()])
  await Effect.runPromise(Effect.provide(Effect.gen(program), services))
})

it("keeps a bounded number of sockets, however many tenants have called", async () => {
  const server = await httpServer((response) => json(response.setHeader("keep-alive", "timeout=600"), 1))
  await withNodeApi(
    () => ({ baseUrl: server.url }),
    function* () {
      const call = (n) => Api.for(`tenant ${n % 400}`).post("/", { retry: RetryPolicy.none })
      yield* Effect.forEach(Array(800).keys(), call, { concurrency: 10 })
      yield* Effect.promise(() => vi.waitUntil(() => server.sockets.size <= 256))
      expect(server.requests.length).toBe(800)
    }
  )
})

it("keeps the options and connections of the 100 SFTP tenants that called last", async () => {
  const open = []
  const port = await freePort()
  const options = (tenant) =>
    Effect.acquireRelease(
      Effect.sync(() => (open.push(tenant), { ...sshd.options, port })),
      () => Effect.sync(() => open.splice(open.lastIndexOf(tenant), 1))
    )
  await withBank(options, function* () {
    const call = (n) => Effect.flip(Bank.for(`${n}`).exists({ path: "/", retry: RetryPolicy.none }))
    yield* Effect.forEach(Array(130).keys(), call)
    yield* Effect.promise(() => vi.waitUntil(() => open.length <= 100))
    expect(open.map(Number)).toEqual(Array.from({ length: 100 }, (_, n) => n + 30))
  })
})

it.each([
  ["fetch", withApi],
  ["NodeRest", withNodeApi]
])("takes a rotated token at once with %s, and repeats nothing if that has not changed", async (_, run) => {
  const valid = { server: "first", vault: "first" }
  const server = await httpServer((response, { headers }) =>
    response.writeHead(headers.authorization === `Bearer ${valid.server}` ? 200 : 401).end()
  )
  const options = Effect.sync(() => ({ baseUrl: server.url, auth: { bearer: Redacted.make(valid.vault) } }))
  await run(options, function* () {
    yield* Api.post("/")
    valid.server = "second"
    expect((yield* Effect.flip(Api.post("/"))).code).toBe("HTTP_401")
    valid.vault = "second"
    yield* Effect.all([Api.post("/", { atMostOnce: true }), Api.get("/")], { concurrency: 2 })
  })
  expect(server.requests.map(({ headers }) => headers.authorization.slice(7)).sort()).toEqual([
    ...Array(4).fill("first"),
    "second",
    "second"
  ])
})

it("does not repeat a POST that has taken effect, though the GET after it is denied and the token has changed", async () => {
  let reads = 0
  const server = await httpServer((response, { method }) =>
    response.writeHead(method === "POST" ? 303 : 401, { location: "/made" }).end()
  )
  const error = await failureOf(
    withNodeApi(
      Effect.sync(() => ({ baseUrl: server.url, auth: { bearer: `token ${reads++}` } })),
      Api.post("/")
    )
  )
  expect({ code: error.code, methods: server.requests.map(({ method }) => method) }).toEqual({
    code: "HTTP_401",
    methods: ["POST", "GET"]
  })
})

it("logs in with a rotated key, and tries a wrong one once for many calls", async () => {
  const proxy = await proxyTo(sshd.options.port)
  let privateKey = wrongKey()
  await withBank(
    () => Effect.sync(() => ({ ...sshd.options, port: proxy.port, privateKey })),
    function* () {
      const many = Effect.replicateEffect(
        Effect.catch(Bank.for("acme").exists({ path: "/" }), ({ code }) => Effect.succeed(code)),
        10,
        { concurrency: 10 }
      )
      expect({ outcomes: yield* many, connections: proxy.connections }).toEqual({
        outcomes: Array(10).fill("LOGIN_FAILED"),
        connections: 1
      })
      privateKey = sshd.options.privateKey
      expect({ outcomes: yield* many, connections: proxy.connections }).toEqual({
        outcomes: Array(10).fill(true),
        connections: 3
      })
    }
  )
})

it("never serves a tenant with options for all, nor a call without one with a tenant's", async () => {
  const calls = [
    withBank(sshd.options, Bank.for("acme").exists({ path: "/" })),
    withBank(() => sshd.options, Bank.exists({ path: "/" })),
    withApi(Effect.succeed({}), Api.for("acme").get("/")),
    withBank(sshd.options, Bank.for(undefined).exists({ path: "/" })),
    withBank(() => sshd.options, Bank.for("").exists({ path: "/" }))
  ]
  const codes = (await Promise.all(calls.map(failureOf))).map(({ code }) => code)
  expect(codes).toEqual([...Array(3).fill("INVALID_TENANT"), "INVALID_PAYLOAD", "INVALID_PAYLOAD"])
})

it("retries a lookup that fails for now, and keeps neither a failed one nor invalid options", async () => {
  const answers = [
    Effect.fail({ status: 503 }),
    Effect.fail(new Error("No such tenant")),
    { ...sshd.options, hots: "" },
    sshd.options
  ]
  const exists = Effect.catch(Bank.for("acme").exists({ path: "/" }), ({ message }) => Effect.succeed(message))
  expect(await withBank(() => answers.shift(), Effect.replicateEffect(exists, 3))).toEqual([
    'The options of "bank" for the tenant "acme" could not be read: No such tenant',
    expect.stringContaining('no option "hots"'),
    true
  ])
})

it("keeps a tenant's secrets out of history, logs and errors", async () => {
  const server = await httpServer((response, { headers }) => response.writeHead(401).end(headers.authorization))
  const Flow = Workflow.make("Flow", { success: Schema.Array(Schema.String) })
  const calls = [Api.for("acme").get("/"), Bank.for("acme").exists({ path: "/" })]
  const handlers = [
    Flow.implement(() => Effect.forEach(calls, (call) => Effect.map(Effect.flip(call), inspect))),
    RestClient.implement(Api, () => ({ baseUrl: server.url, auth: { bearer: "marker" } })),
    NodeSftp.implement(Bank, () => ({
      ...sshd.options,
      via: { ...sshd.options, privateKey: undefined, password: "marker" }
    }))
  ]
  const logs = recordLogs()
  const app = Layer.provideMerge(Worker.layer({ handlers }), [Engine.layerMemory, platform]).pipe(
    Layer.provide(logs.layer)
  )
  const seen = await Effect.runPromise(
    Effect.provide(Effect.all([Flow.execute(undefined, { id: "run" }), Runs.history("run")]), app)
  )
  const text = JSON.stringify([seen, logs.lines])
  expect({
    namesFailures: /HTTP_401.*LOGIN_FAILED.*"tenant":"acme"/.test(text),
    leaksSecret: text.includes("marker")
  }).toEqual({ namesFailures: true, leaksSecret: false })
})

it("has a fake server for each tenant, each under a limit of its own", async () => {
  const Limited = Sftp.make("limited", { limit: { ratePerSecond: 1 } })
  const servers = { a: TestSftp.make(), b: TestSftp.make() }
  const Flow = Workflow.make("Flow", { success: Schema.Array(Schema.Finite) })
  const write = (tenant, n) =>
    Effect.andThen(
      Limited.for(tenant).write({ path: `/${n}`, content: "" }),
      Effect.clockWith((clock) => clock.currentTimeMillis)
    )
  const handlers = [
    Flow.implement(() => Effect.forEach(["a", "a", "b"], write, { concurrency: 3 })),
    TestSftp.implement(Limited, (tenant) => servers[tenant])
  ]
  const times = await Effect.runPromise(Effect.provide(TestEngine.run(Flow.execute()), TestEngine.layer(handlers)))
  expect({
    times: times.map((time) => time - times[0]),
    pathsOnA: servers.a.paths(),
    pathsOnB: servers.b.paths()
  }).toEqual({ times: [0, 1000, 0], pathsOnA: ["/0", "/1"], pathsOnB: ["/2"] })
})

it("follows a busy tenant that has moved, and drops one that has been removed", async () => {
  const [first, second] = [
    await httpServer((response) => json(response, 1)),
    await httpServer((response) => json(response, 2))
  ]
  const outdated = [{ baseUrl: `http://127.0.0.1:${await freePort()}` }]
  let options = { baseUrl: first.url }
  const get = Effect.match(Api.for("a").get("/", { retry: RetryPolicy.none }), {
    onSuccess: ({ body }) => body,
    onFailure: ({ message }) => message
  })
  const busy = Effect.map(Effect.replicateEffect(Effect.andThen(TestClock.adjust("50 seconds"), get), 6), (all) =>
    all.at(-1)
  )
  const lookUp = () => Effect.sync(() => outdated.pop() ?? options)
  const program = function* () {
    expect({ first: yield* get, second: yield* get }).toEqual({
      first: expect.stringContaining("ECONNREFUSED"),
      second: 1
    })
    options = { baseUrl: second.url }
    expect({ result: yield* get, busy: yield* busy }).toEqual({ result: 1, busy: 2 })
    options = undefined
    expect(yield* busy).toContain('for the tenant "a" could not be read: there are none')
  }
  const services = Layer.provideMerge(Activity.layerLocal([NodeRest.implement(Api, lookUp)]), TestClock.layer())
  await Effect.runPromise(Effect.provide(Effect.gen(program), services))
})
