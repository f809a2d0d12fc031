// Replies as they come over a socket, which must read the same with every HttpClient.
import { readdirSync, readFileSync } from "node:fs"
import * as zlib from "node:zlib"
import { NodeHttpClient, NodeServices } from "@effect/platform-node"
import Undici from "@effect/platform-node/Undici"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { Effect, Layer, Schema } from "effect"
import { RetryPolicy } from "effect-pulse"
import { FetchHttpClient } from "effect/http"
import { TestEngine, TestRest } from "effect-pulse/testing"
import { Api, failureOf, withApi, withNodeApi } from "../support/clients.ts"
import { folderWith, hash } from "../support/files.ts"
import { httpServer } from "../support/sockets.ts"

const withFetch = (fetch) => Layer.provide(FetchHttpClient.layer, Layer.succeed(FetchHttpClient.Fetch, fetch))

const clients = {
  fetch: FetchHttpClient.layer,
  "undici's fetch": withFetch(Undici.fetch),
  "node:http": NodeHttpClient.layerNodeHttp,
  undici: NodeHttpClient.layerUndici,
  NodeRest: Layer.empty
}

const csv = Buffer.from(Array.from({ length: 30_000 }, (_, row) => `${row},${(row * 7919) % 10_007}\n`).join(""))
const gzipped = zlib.gzipSync(csv)
const inTwo = (pack) => Buffer.concat([pack(csv.subarray(0, 1000)), pack(csv.subarray(1000))])
const quickly = { params: { [zlib.constants.BROTLI_PARAM_QUALITY]: 1 } }

const packings = [
  ["gzip", gzipped],
  ["X-GZip, identity", inTwo(zlib.gzipSync)],
  ["deflate", zlib.deflateSync(csv)],
  ["br", zlib.brotliCompressSync(csv, quickly)],
  ["gzip, br", zlib.brotliCompressSync(gzipped, quickly)]
]

/** Answers with these very bytes, and closes the connection. Each character of a header is one byte. */
const raw =
  (headers, body = "", status = 200) =>
  (_, { socket }) =>
    socket.end(
      Buffer.concat([
        Buffer.from(`HTTP/1.1 ${status} -\r\n${[...headers, "Connection: close"].join("\r\n")}\r\n\r\n`, "latin1"),
        Buffer.from(body)
      ])
    )

const encoded = (coding, body, ...headers) => raw([`Content-Encoding: ${coding}`, ...headers], body)

describe.each(Object.keys(clients))("with %s", (client) => {
  const call = async (answers, effect) => {
    const server = await httpServer((response, request, count) =>
      answers[Math.min(count, answers.length) - 1](response, request)
    )
    const outcome = await (client === "NodeRest" ? withNodeApi : withApi)(
      { baseUrl: server.url },
      effect,
      Layer.merge(clients[client], NodeServices.layer)
    ).catch((error) => error)
    return { outcome, requests: server.requests }
  }

  /** The hash of the body or the error's code, and the count of requests. */
  const get = async (...answers) => {
    const { outcome, requests } = await call(answers, Api.get("/", { as: "bytes" }))
    return { outcome: outcome.code ?? hash(outcome.body), requests: requests.length }
  }

  const download = async (answers, { name = "file", ...options } = {}) => {
    const folder = folderWith()
    const { outcome, requests } = await call(answers, Api.download("/", { to: `${folder}/${name}`, ...options }))
    expect(readdirSync(folder)).toEqual(outcome.code ? [] : [name])
    return { outcome: outcome.code ?? hash(readFileSync(`${folder}/${name}`)), requests: requests.length }
  }

  it.each(packings)("%s is unpacked, and asked for again while it is cut (%#)", async (coding, body) => {
    const half = body.subarray(0, body.length >> 1)
    const answers = [
      encoded(coding, half),
      encoded(coding, body.subarray(0, -1), `Content-Length: ${body.length - 1}`),
      encoded(coding, ""),
      encoded(coding, body)
    ]
    const expected = { outcome: hash(csv), requests: 4 }
    expect({ get: await get(...answers), download: await download(answers) }).toEqual({
      get: expected,
      download: expected
    })
    const { outcome } = await call([answers[0]], Api.get("/", { retry: RetryPolicy.none }))
    expect(outcome).toMatchObject({
      category: "NETWORK",
      code: "BROKEN_REPLY",
      message: `GET / failed: unexpected end of file. Its ${coding.toLowerCase().replace(", identity", "")} stream is cut or damaged.`
    })
  })

  it("a chunked reply that closes before its last chunk is asked for again", async () => {
    const chunked = (body) => raw(["Transfer-Encoding: chunked"], body)
    const answers = [
      chunked("1\r\na\r\n"),
      chunked("2\r\na"),
      chunked(`${csv.length.toString(16)}\r\n${csv}\r\n0\r\n\r\n`)
    ]
    const expected = { outcome: hash(csv), requests: 3 }
    expect({ get: await get(...answers), download: await download(answers) }).toEqual({
      get: expected,
      download: expected
    })
  })

  it("a body that is empty, or whose coding is none, stays as it is", async () => {
    expect([
      await get(encoded("gzip", "", "Content-Length: 0")),
      await get(encoded("gzip", "0\r\n\r\n", "Transfer-Encoding: chunked")),
      await get(raw(["Content-Encoding: gzip"], "", 204)),
      await get(encoded("UTF-8", "a"))
    ]).toEqual(["", "", "", "a"].map((body) => ({ outcome: hash(body), requests: 1 })))
  })

  it.each(["zstd", "gzip, ZSTD", "compress", "br, br, br, br, br, br"])(
    "%s is not asked for, and is refused",
    async (coding) => {
      const answer = encoded(coding, zlib.zstdCompressSync(csv))
      const expected = { outcome: "UNKNOWN_ENCODING", requests: 1 }
      expect({ get: await get(answer), download: await download([answer]) }).toEqual({
        get: expected,
        download: expected
      })
      const { requests } = await call([raw([], "a")], Effect.replicateEffect(Api.get("/"), 2))
      for (const { headers } of requests) expect(["identity", "gzip, br"]).toContain(headers["accept-encoding"])
    }
  )

  it("a stream that is not what its coding says is broken", async () => {
    const answers = [encoded("deflate", zlib.deflateRawSync(csv)), encoded("gzip", csv)]
    expect(await get(...answers)).toEqual({ outcome: "BROKEN_REPLY", requests: 4 })
  })

  it("a packed reply keeps its headers, its limit and the text of its error", async () => {
    const outcomes = [
      await call([encoded("gzip", gzipped)], Api.get("/")),
      await call([encoded("gzip", gzipped)], Api.get("/", { maxBytes: gzipped.length })),
      await call([raw(["Content-Encoding: gzip"], zlib.gzipSync("No"), 400)], Api.get("/"))
    ].map(({ outcome }) => outcome)
    expect({ firstHeaders: outcomes[0].headers, secondCode: outcomes[1].code, thirdBody: outcomes[2].body }).toEqual({
      firstHeaders: { "content-encoding": "gzip", connection: "close" },
      secondCode: "REPLY_TOO_LARGE",
      thirdBody: "No"
    })
  })

  it("a packed reply that stalls times out, and its socket is closed", async () => {
    const stall = (response) => response.writeHead(200, { "content-encoding": "gzip" }).write(gzipped.subarray(0, 999))
    const { outcome, requests } = await call(
      [stall],
      Api.get("/", { retry: RetryPolicy.none, timeouts: { startToClose: 300 } })
    )
    expect(outcome.code).toBe("START_TO_CLOSE_TIMEOUT")
    await vi.waitUntil(() => requests[0].socket.closed)
  })

  it("a download to a .gz name is the gzip file, whole", async () => {
    const options = { name: "a.csv.gz" }
    expect([
      await download([encoded("gzip", gzipped.subarray(0, -1)), encoded("gzip", gzipped)], options),
      await download([encoded("gzip", zlib.gzipSync(gzipped))], options),
      await download([raw([], gzipped)], options)
    ]).toEqual([2, 1, 1].map((requests) => ({ outcome: hash(gzipped), requests })))
  })

  it.each([
    [202, [], {}, { outcome: hash("file"), requests: 2 }],
    [202, [], { 202: "VALIDATION" }, { outcome: "HTTP_202", requests: 1 }],
    [203, [], { 203: "SERVER_ERROR" }, { outcome: hash("file"), requests: 2 }],
    [204, [], {}, { outcome: "HTTP_204", requests: 1 }],
    [204, [], { 204: "NOT_FOUND" }, { outcome: "HTTP_204", requests: 1 }],
    [206, ["Content-Range: bytes 0-1/9"], {}, { outcome: "HTTP_206", requests: 1 }],
    [206, ["Content-Range: Bytes 0-1/2"], {}, { outcome: hash("ab"), requests: 1 }],
    [302, ["Location: /login"], { 302: "AUTHENTICATION" }, { outcome: "HTTP_302", requests: 1 }],
    [304, [], {}, { outcome: "HTTP_304", requests: 1 }]
  ])("a download that meets %i with %j and the statuses %j", async (status, headers, statuses, expected) => {
    const first = raw(headers, [204, 304].includes(status) ? "" : "ab", status)
    expect(await download([first, raw([], "file")], { statuses })).toEqual(expected)
  })

  it.each([301, 302])("a write that is answered with %i fails, and nothing follows it", async (status) => {
    const answer = (response) => response.writeHead(status, { location: "/login" }).end()
    const writes = Effect.forEach(["post", "patch", "put", "delete"], (verb) => Effect.flip(Api[verb]("/")))
    const { outcome, requests } = await call([answer], writes)
    expect({ codes: outcome.map(({ code }) => code), requests: requests.length }).toEqual({
      codes: Array(4).fill("BAD_REDIRECT"),
      requests: 4
    })
  })

  it("any 1xx is passed over, on a new connection and on a used one", async () => {
    const answer = (response) => {
      response.writeContinue()
      response.writeEarlyHints({ link: "</a>; rel=preload" })
      response.writeProcessing()
      response.writeContinue()
      response.writeHead(201).end("made")
    }
    const { outcome, requests } = await call(
      [answer],
      Effect.replicateEffect(Effect.delay(Api.post("/", { body: "a", as: "text" }), 5), 3)
    )
    expect({ bodies: outcome.map?.(({ body }) => body) ?? outcome.message, requests: requests.length }).toEqual({
      bodies: ["made", "made", "made"],
      requests: 3
    })
  })

  const inUtf8 = (text) => Buffer.from(text).toString("latin1")

  it.each([
    [[inUtf8("/menü.csv")], "/men%C3%BC.csv"],
    [[inUtf8("../100%25/月?q=à#ü")], "/100%25/%E6%9C%88?q=%C3%A0"],
    [["menü.csv"], "/a/men%C3%BC.csv"],
    [["/men%FC.csv?a=1, 2"], "/men%FC.csv?a=1,%202"],
    [["/next", "/next"], "/next"]
  ])("a redirect to %j is followed to %s", async (locations, url) => {
    const redirect = raw(
      locations.map((location) => `Location: ${location}`),
      "",
      302
    )
    expect((await call([redirect, raw([])], Api.get("/a/b"))).requests[1].url).toBe(url)
  })
})

it.each([
  ["fetch", withApi],
  ["NodeRest", withNodeApi]
])("does not take a reset for the end of a reply that has no length, with %s", async (_, run) => {
  const server = await httpServer((_, { socket }) => socket.write("HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nabc"))
  const onProgress = ({ bytes }) => void (bytes === 3 && server.requests[0].socket.resetAndDestroy())
  const call = Api.download("/", { to: `${folderWith()}/file`, retry: RetryPolicy.none })
  expect((await failureOf(run({ baseUrl: server.url, onProgress }, call))).code).toBe("ECONNRESET")
})

describe("a media type", () => {
  const read = async (type, body, options) => {
    const server = await httpServer(
      raw(
        [type].flat().map((each) => `Content-Type: ${each}`),
        body
      )
    )
    return (await withApi({ baseUrl: server.url }, Api.get("/", options))).body
  }
  const latin1 = (text) => Buffer.from(text, "latin1")

  it.each([
    ["Application/Problem+JSON ;Charset=UTF-8", '["é"]', ["é"]],
    [["text/plain", "application/json"], "[1]", [1]],
    [["text/csv; charset=latin1", "text/csv"], latin1("é"), "é"],
    [["text/csv; charset=utf-8", "text/csv; charset=utf-8"], "é", "é"],
    ['text/csv; name="a,b;charset=utf-16"; charset="iso\\-8859-1"', latin1("é"), "é"],
    ['text/csv; charset=""', "é", "é"],
    ["text/csv; charset=windows-1252", latin1("\x80"), "€"],
    ["text/csv; charset=utf-16", Buffer.from("\uFEFFé", "utf16le"), "é"],
    ["text/csv; charset=utf-16be", Buffer.from("\uFEFFé", "utf16le").swap16(), "é"],
    ["text/csv; charset=UTF-16", Buffer.from("\uFEFFé", "utf16le").swap16(), "é"],
    ["application/json; charset=iso-8859-1", latin1('"é"'), "é"],
    ["application/json; charset=utf-16le", Buffer.from("[1]", "utf16le"), [1]],
    ["application/x-ndjson", "1\n2", "1\n2"],
    ["application/csv; charset=utf-8", "a\r\n", "a\r\n"],
    ["image/svg+xml", "<svg/>", "<svg/>"]
  ])("%j is read as text or JSON", async (type, body, expected) => {
    expect(await read(type, body)).toEqual(expected)
  })

  it.each([
    ["application/pdf; charset=utf-8", "%PDF"],
    ["application/octet-stream;charset=ISO-8859-1", "é"],
    ["image/png; charset=ISO-8859-1", "é"],
    ["application/vnd.openxmlformats-officedocument.spreadsheetml.sheet;charset=UTF-8", "PK"],
    ['application/zip; name="export/xml+json;charset=utf-8"', "PK"],
    ["application/xml+zip", "PK"]
  ])("%s stays bytes", async (type, body) => {
    expect(await read(type, body)).toEqual(new TextEncoder().encode(body))
  })

  it.each([
    ["text/csv; charset=iso-8859-1", "\uFEFFé", "NOT_TEXT"],
    ["text/csv; charset=utf-16le", Buffer.from("\uFEFFé", "utf16le").swap16(), "NOT_TEXT"],
    ["text/csv", Buffer.from("\uFEFFé", "utf16le"), "NOT_TEXT"],
    ["application/json; charset=utf8mb4", '"é"', "UNKNOWN_CHARSET"]
  ])("%s is refused for a body in another charset (%#)", async (type, body, code) => {
    expect((await failureOf(read(type, body))).code).toBe(code)
  })

  it("gives way to a call that asks for text or a Schema", async () => {
    const type = "application/octet-stream; charset=iso-8859-1"
    expect({
      text: await read(type, latin1("é"), { as: "text" }),
      json: await read(type, latin1('"é"'), { schema: Schema.String })
    }).toEqual({ text: "é", json: "é" })
  })
})

describe("a dispatcher of the user's own", () => {
  /** An agent that counts its requests, in the form that Node's own `fetch` takes. */
  const counting = () => {
    const agent = new Undici.Agent()
    onTestFinished(() => agent.destroy())
    const inner = new Undici.Dispatcher1Wrapper(agent)
    const dispatcher = { requests: 0, dispatch: (...given) => (dispatcher.requests++, inner.dispatch(...given)) }
    return dispatcher
  }

  it("is used from RequestInit, and a cut stream is still noticed", async () => {
    const [dispatcher, server] = [counting(), await httpServer(encoded("gzip", gzipped.subarray(0, -1)))]
    const layer = Layer.provide(FetchHttpClient.layer, Layer.succeed(FetchHttpClient.RequestInit, { dispatcher }))
    const { code } = await failureOf(withApi({ baseUrl: server.url }, Api.get("/"), layer))
    expect({ code, requests: dispatcher.requests }).toEqual({ code: "BROKEN_REPLY", requests: 4 })
  })

  it("is used by a custom fetch, which is asked for no compression", async () => {
    const [dispatcher, server] = [
      counting(),
      await httpServer((response, { headers }) => response.end(headers["accept-encoding"]))
    ]
    const layer = withFetch((url, init) => fetch(url, { dispatcher, ...init }))
    const replies = await withApi({ baseUrl: server.url }, Effect.replicateEffect(Api.get("/"), 2), layer)
    expect({ asked: replies.map(({ body }) => body), requests: dispatcher.requests }).toEqual({
      asked: ["identity", "identity"],
      requests: 2
    })
  })

  it.each([
    ["a cut gzip stream", encoded("gzip", gzipped.subarray(0, 999), "Content-Length: 999")],
    ["a cut zstd stream", encoded("zstd", zlib.zstdCompressSync(csv).subarray(0, 999), "Content-Length: 999")],
    ["chunks without the last", raw(["Transfer-Encoding: chunked"], "1\r\na\r\n")]
  ])("never passes %s for whole behind a fetch that copies its init", async (_, answer) => {
    const server = await httpServer(answer)
    const layer = withFetch((url, init) => fetch(url, { ...init }))
    expect(await failureOf(withApi({ baseUrl: server.url }, Api.get("/"), layer))).toMatchObject({
      code: "UNCHECKED_REPLY",
      message: expect.stringContaining("NodeRest.implement")
    })
  })
})

it("unpacks a fake's reply as it does a server's", async () => {
  const api = TestRest.implement(Api, () => ({ headers: { "content-encoding": "gzip" }, body: gzipped }))
  const { body } = await Effect.runPromise(Effect.provide(TestEngine.run(Api.get("/")), TestEngine.layer([api])))
  expect(hash(body)).toBe(hash(csv))
})
