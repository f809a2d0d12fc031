import { gzipSync } from "node:zlib"
import { describe, expect, it } from "vitest"
import { Effect, Layer, Schema } from "effect"
import { FetchHttpClient, HttpClient } from "effect/http"
import { Api, failureOf, withApi } from "../support/clients.ts"
import { folderWith, noise } from "../support/files.ts"
import { httpServer, json } from "../support/sockets.ts"

const ok = (response) => json(response, { ok: true })

describe("a request", () => {
  it("goes out with each verb", async () => {
    const verbs = ["get", "head", "post", "put", "patch", "delete"]
    const server = await httpServer(ok)
    const replies = await withApi(
      { baseUrl: `${server.url}/v1/` },
      Effect.forEach(verbs, (verb) => Api[verb]("/a"))
    )
    expect(
      server.requests.map(({ headers, method, url }) => ({
        method: method.toLowerCase(),
        url,
        hasKey: "idempotency-key" in headers
      }))
    ).toEqual(verbs.map((verb) => ({ method: verb, url: "/v1/a", hasKey: verb === "post" || verb === "patch" })))
    expect(replies.map((reply) => reply.body?.ok)).toEqual([true, undefined, true, true, true, true])
  })

  it("keeps values within their place in the URL", async () => {
    const server = await httpServer(ok)
    const query = { q: "a&b=c #", tag: [1, 2], none: undefined, at: new Date(0) }
    const calls = [
      Api.get("/f/{a}/{b}/{c}?fixed=1", { path: { a: "a/b", b: "?x=1", c: "%2e%2e" }, query }),
      Api.get("//127.0.0.2/x")
    ]
    await withApi({ baseUrl: server.url }, Effect.all(calls))
    expect(server.requests.map((request) => request.url)).toEqual([
      "/f/a%2Fb/%3Fx%3D1/%252e%252e?fixed=1&q=a%26b%3Dc%20%23&tag=1&tag=2&at=1970-01-01T00%3A00%3A00.000Z",
      "//127.0.0.2/x"
    ])
  })

  it.each([
    ["INVALID_URL", () => Api.get("/f/{a}", { path: { a: ".." } })],
    ["INVALID_URL", () => Api.delete("/f/{a}", { path: { a: "" } })],
    ["INVALID_URL", () => Api.get("/f/{a}")],
    ["INVALID_URL", () => Api.get("file:///etc/hostname")],
    ["INVALID_URL", () => Api.get("http://")],
    ["INVALID_REQUEST", () => Api.get("/f/{a}", { path: { a: undefined } })],
    ["INVALID_HEADER", () => Api.get("/", { headers: { "x-a": "1\r\nx-b: 2" } })],
    ["INVALID_BODY", () => Api.get("/", { body: {} })],
    ["INVALID_BODY", () => Api.post("/", { body: new FormData() })]
  ])("is refused with %s before it is sent (%#)", async (code, call) => {
    const server = await httpServer(ok)
    expect({
      failure: await failureOf(withApi({ baseUrl: server.url }, call())),
      requests: server.requests
    }).toMatchObject({ failure: { category: "VALIDATION", code }, requests: [] })
  })

  it.each([
    [{ body: { at: new Date(0) } }, "application/json", '{"at":"1970-01-01T00:00:00.000Z"}'],
    [{ body: "é" }, "text/plain; charset=utf-8", "é"],
    [{ body: "a,b", headers: { "Content-Type": "text/csv" } }, "text/csv", "a,b"],
    [{ body: new Uint8Array([0, 1]) }, "application/octet-stream", "\0\x01"],
    [{ form: { a: "x&y", b: [1, 2] } }, "application/x-www-form-urlencoded", "a=x%26y&b=1&b=2"]
  ])("sends its body the same way on every attempt (%#)", async (options, type, text) => {
    const server = await httpServer((response, _, count) => json(response, {}, count === 1 ? 503 : 200))
    await withApi({ baseUrl: server.url }, Api.put("/", options))
    expect(
      server.requests.map(({ body, headers }) => ({ type: headers["content-type"], body: body.toString() }))
    ).toEqual([
      { type, body: text },
      { type, body: text }
    ])
  })

  it("sends a multipart body with files, byte for byte the same on every attempt", async () => {
    const content = noise(600_000)
    const server = await httpServer((response, _, count) => json(response, {}, count === 1 ? 503 : 200))
    const multipart = {
      note: "é",
      files: [{ file: `${folderWith({ "a.csv": content })}/a.csv` }, { content: "b", filename: 'b"\r\n.txt' }]
    }
    await withApi({ baseUrl: server.url }, Api.post("/", { multipart }))
    const [first, second] = server.requests
    const form = await new Response(second.body, { headers: second.headers }).formData()
    const [a, b] = form.getAll("files")
    expect({
      isSameBody: first.body.equals(second.body),
      note: form.get("note"),
      firstName: a.name,
      firstType: a.type,
      secondName: b.name
    }).toEqual({ isSameBody: true, note: "é", firstName: "a.csv", firstType: "text/csv", secondName: 'b"\r\n.txt' })
    expect(content.equals(await a.bytes())).toBe(true)
  })

  it("takes the handler's media types in place of the defaults, but not of its own or a form's", async () => {
    const server = await httpServer(ok)
    const [own, plain] = ["application/vnd.api+json", "application/json"]
    const calls = [
      Api.post("/", { body: {}, as: "json" }),
      Api.post("/", { body: "{}" }),
      Api.post("/", { body: {}, as: "json", headers: { "content-type": plain, accept: plain } }),
      Api.post("/", { form: { a: 1 } })
    ]
    await withApi({ baseUrl: new URL(server.url), headers: { "Content-Type": own, Accept: own } }, Effect.all(calls))
    expect(
      server.requests.map(({ headers }) => ({ contentType: headers["content-type"], accept: headers.accept }))
    ).toEqual([
      { contentType: own, accept: own },
      { contentType: own, accept: own },
      { contentType: plain, accept: plain },
      { contentType: "application/x-www-form-urlencoded", accept: own }
    ])
  })

  it("names or drops its idempotency header as told", async () => {
    const server = await httpServer(ok)
    for (const idempotencyHeader of ["X-Request-Id", false])
      await withApi({ baseUrl: server.url, idempotencyHeader }, Api.post("/"))
    expect(
      server.requests.map(({ headers }) => Object.keys(headers).filter((name) => /^(x-req|idem)/.test(name)))
    ).toEqual([["x-request-id"], []])
  })
})

describe("a reply", () => {
  const get = async (answer, options) => {
    const server = await httpServer(answer)
    const outcome = await withApi({ baseUrl: server.url }, Api.get("/", options)).catch((error) => error)
    return Object.assign(outcome, { requests: server.requests.length })
  }
  const typed =
    (type, body, status = 200, headers = {}) =>
    (response) =>
      response.writeHead(status, { "content-type": type, ...headers }).end(body)
  const Order = Schema.Struct({ id: Schema.Int, at: Schema.Date })

  it.each([
    [
      "JSON by a Schema",
      typed("text/plain", '{"id":1,"at":"1970-01-01T00:00:00Z"}'),
      { schema: Order },
      { id: 1, at: new Date(0) }
    ],
    ["JSON with a byte order mark", typed("application/problem+json", "\uFEFF[1]"), {}, [1]],
    ["gzip", typed("application/json", gzipSync("[1]"), 200, { "content-encoding": "gzip" }), {}, [1]],
    ["a declared charset", typed('text/csv; charset="ISO-8859-1"', Buffer.from("é", "latin1")), {}, "é"],
    ["text without a type", (response) => response.end("é"), {}, "é"],
    ["bytes without a type", (response) => response.end(Buffer.from([137, 255])), {}, new Uint8Array([137, 255])],
    ["bytes with a charset", typed("application/pdf; charset=utf-8", Buffer.from([255])), {}, new Uint8Array([255])],
    [
      "an accepted 404 that is not text",
      typed("text/html", Buffer.from([255]), 404),
      { accept: [404], schema: Order },
      undefined
    ],
    ["a binary body", typed("image/png", Buffer.from([255, 0, 254])), {}, new Uint8Array([255, 0, 254])],
    ["JSON as text", typed("application/json", "[1]"), { as: "text" }, "[1]"],
    ["text as bytes", typed("text/plain", "a"), { as: "bytes" }, new Uint8Array([97])],
    ["204 with a JSON type", typed("application/json", undefined, 204), {}, undefined],
    ["an empty 200", typed("application/json", ""), {}, undefined],
    ["an accepted 404", typed("application/json", '{"gone":1}', 404), { accept: [404] }, { gone: 1 }],
    ["an accepted 404 beside a Schema", typed("text/html", "<p>", 404), { accept: [404], schema: Order }, undefined]
  ])("is read from %s", async (_, answer, options, body) => {
    const reply = await get(answer, options)
    expect({ isError: reply instanceof Error, body: reply.body }).toEqual({ isError: false, body })
  })

  it.each([
    ["INVALID_JSON", typed("application/json", "{", 201), {}],
    ["INVALID_REPLY", typed("application/json", '{"id":"1"}'), { schema: Order }],
    ["INVALID_REPLY", typed("application/json", ""), { schema: Order }],
    ["NOT_TEXT", typed("text/csv", Buffer.from("Müller", "latin1")), {}],
    ["NOT_TEXT", typed("application/json", Buffer.from('"ü"', "latin1")), { schema: Schema.String }],
    ["NOT_TEXT", typed("text/plain; charset=shift_jis", Buffer.from([0x81])), {}],
    ["NOT_TEXT", typed("image/png", Buffer.from([255])), { as: "text" }],
    ["UNKNOWN_CHARSET", typed("text/plain; charset=runes", "a"), {}],
    ["REPLY_TOO_LARGE", typed("text/plain", "abc", 200, { "content-length": 3 }), { maxBytes: 2 }],
    ["REPLY_TOO_LARGE", typed("text/plain", gzipSync(Buffer.alloc(20e6)), 200, { "content-encoding": "gzip" }), {}]
  ])("fails with %s and no second request (%#)", async (code, answer, options) => {
    expect(await get(answer, options)).toMatchObject({ category: "VALIDATION", code, requests: 1 })
  })

  it("keeps the body of an accepted status beside a Schema", async () => {
    const { acceptedBody, body } = await get(typed("application/json", '{"id":7}', 409), {
      accept: [409],
      schema: Order
    })
    expect({ body, acceptedBody }).toEqual({ body: undefined, acceptedBody: { id: 7 } })
  })

  it("is retried when its status is given another category", async () => {
    expect(
      await get((response, _, count) => json(response, count, count < 3 ? 409 : 200), {
        statuses: { 409: "SERVER_ERROR" }
      })
    ).toMatchObject({ body: 3 })
  })
})

describe("a user's own HttpClient", () => {
  it("keeps its fetch and its RequestInit, and still follows no redirect by itself", async () => {
    const server = await httpServer(ok)
    const inits = []
    const own = Layer.merge(
      Layer.succeed(FetchHttpClient.Fetch, (url, init) => (inits.push(init), fetch(url, init))),
      Layer.succeed(FetchHttpClient.RequestInit, { cache: "no-store" })
    )
    await withApi(
      { baseUrl: server.url },
      Effect.all([Api.get("/"), Api.get("/")]),
      Layer.provide(FetchHttpClient.layer, own)
    )
    expect(inits).toMatchObject(Array(2).fill({ cache: "no-store", redirect: "manual" }))
  })

  it("may be given to one handler, and may filter by status", async () => {
    const server = await httpServer((response) => json(response, {}, 404))
    const options = HttpClient.HttpClient.useSync((client) => ({
      baseUrl: server.url,
      client: HttpClient.filterStatusOk(client)
    }))
    expect((await withApi(options, Api.get("/", { accept: [404] }))).status).toBe(404)
  })
})
