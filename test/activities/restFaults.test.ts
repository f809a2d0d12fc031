import { generateKeyPairSync } from "node:crypto"
import { readdirSync, readFileSync } from "node:fs"
import { createServer as createHttpsServer } from "node:https"
import { inspect } from "node:util"
import { NodeHttpClient } from "@effect/platform-node"
import { describe, expect, it, vi } from "vitest"
import { Effect, Layer, Logger, Redacted, Tracer } from "effect"
import { RestClient, RetryPolicy, Runs, Workflow } from "effect-pulse"
import { TestEngine, TestRest } from "effect-pulse/testing"
import { Api, failureOf, platform, withApi } from "../support/clients.ts"
import { selfSigned } from "../support/certificate.ts"
import { folderWith, hash, noise } from "../support/files.ts"
import { freePort } from "../support/ports.ts"
import { httpServer, json } from "../support/sockets.ts"
import { exactly, now } from "../support/world.ts"

const drip = (response, chunk, every) => {
  const timer = setInterval(() => response.write(chunk), every)
  response.on("close", () => clearInterval(timer))
}

it.each([
  ...[408, 429, 500, 502, 503, 504].map((status) => [status, 4]),
  ...[400, 401, 403, 404, 422, 501].map((status) => [status, 1])
])("answers status %i with %i requests, and an error with the status and a capped body", async (status, requests) => {
  const server = await httpServer((response) => response.writeHead(status).end(`\x1b[2J${"x".repeat(100_000)}`))
  const error = await failureOf(withApi({ baseUrl: server.url }, Api.get("/a")))
  expect({
    status: error.status,
    code: error.code,
    bodyLength: error.body.length,
    requests: server.requests.length
  }).toEqual({ status, code: `HTTP_${status}`, bodyLength: 2000, requests })
  expect(error.message).toMatch(new RegExp(`^GET /a answered ${status}: \\[2Jx+…$`))
})

it("repeats a POST whose socket resets under the same key, or not at all with atMostOnce", async () => {
  const server = await httpServer((_, { socket }) => socket.resetAndDestroy())
  for (const atMostOnce of [false, true])
    expect(
      (await failureOf(withApi({ baseUrl: server.url }, Api.post("/", { atMostOnce, body: `${atMostOnce}` })))).category
    ).toBe("NETWORK")
  const keys = server.requests.map(({ headers }) => headers["idempotency-key"])
  expect(keys.map((key) => keys.indexOf(key))).toEqual([0, 0, 0, 0, 4])
})

it.each([
  ["20", 20_000],
  ["Thu, 01 Jan 1970 00:01:00 GMT", 60_000],
  ...["0", "-3", "1.5", "junk", "Wed, 31 Dec 1969 00:00:00 GMT"].map((header) => [header, 1000])
])("waits for Retry-After: %s until %i ms", async (header, wait) => {
  const api = TestRest.implement(Api, ({ attempt }) =>
    attempt === 1 ? { status: 503, headers: { "retry-after": header } } : {}
  )
  const call = Effect.andThen(Api.get("/", { retry: exactly(1000) }), now)
  expect(await Effect.runPromise(Effect.provide(TestEngine.run(call), TestEngine.layer([api])))).toBe(wait)
})

it.each([
  ["stalls", (response) => response.writeHead(200, { "content-length": 9 }).write("a"), "TIMEOUT"],
  ["drips", (response) => drip(response, "a", 20), "TIMEOUT"],
  [
    "is cut short",
    (response) => response.writeHead(200, { "content-length": 9 }).write("a", () => response.socket.end()),
    "NETWORK"
  ],
  ["is cut between chunks", (response) => response.write("a", () => response.socket.end()), "NETWORK"]
])("fails when a body %s, and closes the socket before the next request", async (_, answer, category) => {
  const earlierClosed = []
  const server = await httpServer((response, _request, count) => {
    if (count > 1) earlierClosed.push(server.requests[0].socket.closed)
    answer(response)
  })
  const error = await failureOf(
    withApi({ baseUrl: server.url }, Api.get("/", { timeouts: { startToClose: 500 }, retry: exactly(100, 1) }))
  )
  expect({ category: error.category, earlierClosed }).toEqual({ category, earlierClosed: [true] })
})

it("completes 100 replies of 503 with 1 MB bodies over a pool of two", async () => {
  const server = await httpServer((response) => response.writeHead(503).end(Buffer.alloc(1e6, "x")))
  const pool = Layer.provide(
    NodeHttpClient.layerNodeHttpNoAgent,
    NodeHttpClient.layerAgentOptions({ maxSockets: 2, keepAlive: true })
  )
  const calls = Array(100).fill(Effect.flip(Api.get("/", { retry: RetryPolicy.none })))
  const errors = await withApi({ baseUrl: server.url }, Effect.all(calls, { concurrency: "unbounded" }), pool)
  expect(errors.map((error) => error.code)).toEqual(Array(100).fill("HTTP_503"))
})

it("cuts an endless body at the limit", async () => {
  const server = await httpServer((response) => drip(response, Buffer.alloc(500_000), 1))
  expect((await failureOf(withApi({ baseUrl: server.url }, Api.get("/")))).message).toContain(
    "more than 16777216 bytes"
  )
  await vi.waitUntil(() => server.requests[0].socket.closed, 10_000)
})

it("tells a closed port and a failed lookup, which are retried, from a bad certificate or URL, which are not", async () => {
  const once = Api.get("/", { retry: RetryPolicy.none })
  const tls = await httpServer(
    (response) => response.end(),
    (answer) => createHttpsServer(selfSigned(generateKeyPairSync("ed25519")), answer)
  )
  const lookup = Effect.provide(
    TestEngine.run(once),
    TestEngine.layer([TestRest.implement(Api, () => ({ error: "EAI_AGAIN" }))])
  )
  const errors = [
    await failureOf(withApi({ baseUrl: `http://127.0.0.1:${await freePort()}` }, once)),
    await failureOf(Effect.runPromise(lookup)),
    await failureOf(withApi({ baseUrl: `https://127.0.0.1:${tls.port}` }, once)),
    await failureOf(withApi({ baseUrl: "example" }, once))
  ]
  expect(
    errors.map((error) => ({ retry: RetryPolicy.decide(RetryPolicy.default, error).retry, message: error.message }))
  ).toEqual([
    { retry: true, message: expect.stringContaining("ECONNREFUSED") },
    { retry: true, message: expect.stringContaining("EAI_AGAIN") },
    { retry: false, message: expect.stringMatching(/self.signed certificate/) },
    { retry: false, message: expect.stringContaining("baseUrl is not a valid URL") }
  ])
})

describe("a redirect", () => {
  const redirect = (response, status, location) => response.writeHead(status, { location }).end()
  const options = (baseUrl) => ({
    baseUrl,
    auth: { bearer: "token" },
    headers: { "x-key": "key" },
    query: { key: "key" }
  })
  const credentialsIn = ({ headers, url }) =>
    [headers.authorization, headers["x-key"], headers["x-call"], url.includes("key=")].filter(Boolean).length

  it("takes credentials along within the origin, and none beyond it or back", async () => {
    const other = await httpServer((response, { url }) =>
      url === "/direct" ? response.end() : redirect(response, 302, `${home.url}/back`)
    )
    const home = await httpServer((response, { url }, count) =>
      count === 3 ? response.end("done") : redirect(response, 307, count === 1 ? "/next" : other.url + url)
    )
    const calls = Effect.all([Api.get("/", { headers: { "x-call": "1" } }), Api.get(`${other.url}/direct`)])
    expect((await withApi(options(home.url), calls))[0].body).toBe("done")
    expect({
      credentialsAtHome: home.requests.map(credentialsIn),
      credentialsElsewhere: other.requests.map(credentialsIn)
    }).toEqual({ credentialsAtHome: [4, 4, 0], credentialsElsewhere: [0, 0] })
  })

  it.each([
    [307, ["POST a", "POST a"]],
    [303, ["POST a", "GET "]],
    [301, ["POST a"]]
  ])("with status %i leads a POST to %j", async (status, expected) => {
    const server = await httpServer((response, _, count) =>
      count === 1 ? redirect(response, status, "/next") : response.end()
    )
    const outcome = await withApi({ baseUrl: server.url }, Api.post("/", { body: "a" })).catch((error) => error)
    expect({ requests: server.requests.map(({ body, method }) => `${method} ${body}`), code: outcome.code }).toEqual({
      requests: expected,
      code: status === 301 ? "BAD_REDIRECT" : undefined
    })
  })

  it("in a loop is a permanent error", async () => {
    const server = await httpServer((response) => redirect(response, 302, "/"))
    expect({
      code: (await failureOf(withApi({ baseUrl: server.url }, Api.get("/")))).code,
      requests: server.requests.length
    }).toEqual({ code: "TOO_MANY_REDIRECTS", requests: 11 })
  })
})

describe("a download", () => {
  const [one, two] = [noise(800_000), noise(700_000)]

  /** Serves a version with ranges, and breaks off halfway on the first request. */
  const download = async (versionFor, { checksIfRange = true, honoursRange = true, rangeStatus = 206 } = {}) => {
    const server = await httpServer((response, { headers }, count) => {
      const [content, validators] = versionFor(count)
      const isCurrent = !checksIfRange || Object.values(validators).includes(headers["if-range"])
      const from = honoursRange && isCurrent ? Number(headers.range?.match(/\d+/) ?? 0) : 0
      const range = from > 0 && { "content-range": `bytes ${from}-${content.length - 1}/${content.length}` }
      response.writeHead(from > 0 ? rangeStatus : 200, {
        "content-length": content.length - from,
        ...validators,
        ...range
      })
      if (count > 1) return response.end(content.subarray(from))
      response.write(content.subarray(0, 400_000))
      cut = () => response.socket.destroy()
    })
    let cut
    const folder = folderWith()
    const onProgress = ({ bytes }) => void (bytes === 400_000 && cut())
    const { bytes } = await withApi({ baseUrl: server.url, onProgress }, Api.download("/", { to: `${folder}/file` }))
    const file = readFileSync(`${folder}/file`)
    expect({ files: readdirSync(folder), bytes }).toEqual({ files: ["file"], bytes: file.length })
    return { hash: hash(file), ranges: server.requests.map(({ headers }) => headers.range) }
  }
  const resumed = [undefined, "bytes=400000-"]
  const changing = (count) => (count === 1 ? [one, { etag: '"1"' }] : [two, { etag: '"2"' }])

  it.each([{ etag: '"1"' }, { "last-modified": new Date(0).toUTCString() }])(
    "resumes by range under %j",
    async (validators) => {
      expect(await download(() => [one, validators])).toEqual({ hash: hash(one), ranges: resumed })
    }
  )

  it.each([{}, { etag: 'W/"1"' }])("starts over under %j", async (validators) => {
    expect(await download(() => [one, validators])).toEqual({ hash: hash(one), ranges: [undefined, undefined] })
  })

  it("takes a range that comes with the status 200 for a range, and not for the whole", async () => {
    const mislabelled = { rangeStatus: 200, checksIfRange: false }
    expect(await download(() => [one, { etag: '"1"' }], mislabelled)).toEqual({ hash: hash(one), ranges: resumed })
    expect(await download(changing, mislabelled)).toEqual({ hash: hash(two), ranges: [...resumed, undefined] })
  })

  it("is one whole version if the resource changes, even where If-Range or Range is ignored", async () => {
    expect(await download(changing)).toEqual({ hash: hash(two), ranges: resumed })
    expect(await download(changing, { checksIfRange: false })).toEqual({
      hash: hash(two),
      ranges: [...resumed, undefined]
    })
    expect(await download(() => [one, { etag: '"1"' }], { honoursRange: false })).toEqual({
      hash: hash(one),
      ranges: resumed
    })
  })

  it("leaves no file after an error or a stall", async () => {
    const server = await httpServer((response, { url }) =>
      url === "/gone" ? json(response, {}, 404) : response.write("a")
    )
    const folder = folderWith()
    const fail = (url) =>
      failureOf(
        withApi(
          { baseUrl: server.url },
          Api.download(url, { to: `${folder}/file`, timeouts: { heartbeat: 500 }, retry: RetryPolicy.none })
        )
      )
    expect({
      gone: (await fail("/gone")).code,
      stalled: (await fail("/stalls")).code,
      files: readdirSync(folder)
    }).toEqual({ gone: "HTTP_404", stalled: "HEARTBEAT_TIMEOUT", files: [] })
  })
})

it("keeps secrets out of errors, logs, spans and history, though the server echoes them", async () => {
  const server = await httpServer((response, { headers, socket, url }, count) => {
    if (count === 1) return socket.resetAndDestroy()
    const link = { link: `</next${url.slice(url.indexOf("?"))}>`, "set-cookie": "id=MARKER-cookie" }
    return count === 2 ? json(response, {}, 200, link) : json(response, { url, headers }, 500)
  })
  const options = {
    baseUrl: `http://user:MARKER-password@127.0.0.1:${server.port}/botMARKER-path?a=MARKER-base`,
    headers: { "x-token": "MARKER-header", "x-other": Redacted.make("MARKER-redacted") },
    auth: { apiKey: { query: "key", value: Redacted.make("MARKER query/é") } }
  }
  const Flow = Workflow.make("Flow")
  const body = () =>
    Effect.all([Api.get("/"), Effect.flip(Api.get("/", { headers: { authorization: "MARKER-call" } })), Api.get("/")])
  const [spans, logs] = [[], []]
  const seen = await TestEngine.run(
    Effect.all([Effect.flip(Flow.execute(undefined, { id: "a" })), Runs.history("a")])
  ).pipe(
    Effect.provide(TestEngine.layer([RestClient.implement(Api, options), Flow.implement(body)])),
    Effect.provide([platform, Logger.layer([Logger.map(Logger.formatJson, (line) => logs.push(line))])]),
    Effect.withTracer(Tracer.make({ span: (given) => spans[spans.push(new Tracer.NativeSpan(given)) - 1] })),
    Effect.runPromise
  )
  expect({ code: seen[0].code, spans: spans.length, logs: logs.length, url: server.requests[0].url }).toEqual({
    code: "HTTP_500",
    spans: 7,
    logs: 6,
    url: expect.stringMatching(/(MARKER.*){3}/)
  })
  const everything = inspect(
    [seen, logs, spans.map(({ attributes, events, name, status }) => [name, attributes, events, status])],
    { depth: 20, maxStringLength: null }
  )
  expect(everything).not.toMatch(new RegExp(`MARKER|${btoa("user:MARKER-password")}`))
})
