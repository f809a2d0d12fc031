// Paging through APIs that are unlike the common one, over real sockets.
import { Effect, Schema, Stream } from "effect"
import { Activity, Workflow } from "effect-pulse"
import { TestEngine, TestRest } from "effect-pulse/testing"
import { describe, expect, it } from "vitest"
import { Api, withApi, withNodeApi } from "../support/clients.ts"
import { httpServer, json } from "../support/sockets.ts"

const byUrl = ({ body }) => body.next && { url: body.next }
const byToken = ({ body }) => body.token && { query: { token: body.token } }

/** The rows and the last cursor that a Stream gave, and the code that it failed with. */
const collect = (pages) => {
  const seen = { rows: [], cursor: undefined, code: undefined }
  const keep = ({ body, cursor }) => Effect.sync(() => (seen.rows.push(...(body.rows ?? [])), (seen.cursor = cursor)))
  return Effect.match(Stream.runForEach(pages, keep), {
    onSuccess: () => seen,
    onFailure: ({ code }) => ({ ...seen, code })
  })
}

const urlsOf = ({ requests }) => requests.map(({ url }) => url)

describe.each([
  ["fetch", withApi],
  ["NodeRest", withNodeApi]
])("with %s", (_, run) => {
  /** A server that gives these bodies in turn, and then the last again. A function answers for itself. */
  const serving = (...bodies) =>
    httpServer((response, _, count) => {
      const body = bodies[Math.min(count, bodies.length) - 1]
      return typeof body === "function" ? body(response, count) : json(response, body)
    })
  const read = (server, url, options) => run({ baseUrl: `${server.url}/v1` }, collect(Api.pages(url, options)))

  it("keeps the keys of the call and of the handler out of a cursor, and goes on with them", async () => {
    const server = await serving({ rows: [1], next: "?key=own-key&api_key=call%2Bkey&page=2" }, { rows: [2] })
    const login = { baseUrl: server.url, auth: { apiKey: { query: "key", value: "own-key" } } }
    const pages = (from) => Api.pages("/items", { query: { api_key: "call+key" }, next: byUrl, from })
    const { cursor } = await run(login, collect(Stream.take(pages(undefined), 1)))
    expect(cursor).not.toMatch(/own-key|call/)
    expect((await run(login, collect(pages(cursor)))).rows).toEqual([2])
    expect(urlsOf(server)[1]).toBe("/items?api_key=call%2Bkey&page=2&key=own-key")
  })

  it("refuses a page that is labelled ASCII and is not", async () => {
    const server = await serving((response) =>
      response.writeHead(200, { "content-type": "application/json; charset=US-ASCII" }).end('{"rows":["Müller"]}')
    )
    expect(await read(server, "/items", { next: "link" })).toMatchObject({ rows: [], code: "NOT_TEXT" })
  })

  it.each([
    ["?page=2", "/v1/shop/items?page=2"],
    ["more?f={a}#top", "/v1/shop/more?f={a}"],
    ["../other", "/v1/other"],
    ["/v1/shop/items?page=2", "/v1/shop/items?page=2"],
    ["/v2/items", "/v2/items"]
  ])("resolves the next URL %s against its page, also from a cursor", async (next, url) => {
    const server = await serving({ rows: [1], next }, { rows: [2] })
    const pages = (from) => Api.pages("/shop/items?page=1", { next: byUrl, from })
    const rows = await run({ baseUrl: `${server.url}/v1` }, function* () {
      const { cursor } = yield* collect(Stream.take(pages(), 1))
      return (yield* collect(pages(cursor))).rows
    })
    expect({ rows, urls: urlsOf(server) }).toEqual({ rows: [2], urls: ["/v1/shop/items?page=1", url] })
  })

  it("resolves a next URL against where a redirect has led", async () => {
    const moved = (response) => response.writeHead(302, { location: "/eu/items" }).end()
    const server = await serving(moved, { rows: [1], next: "?page=2" }, { rows: [2], next: "?page=3" }, { rows: [3] })
    expect((await read(server, "/items", { next: byUrl })).rows).toEqual([1, 2, 3])
    expect(urlsOf(server).slice(2)).toEqual(["/eu/items?page=2", "/eu/items?page=3"])
  })

  it("replaces a parameter that the first URL has already", async () => {
    const server = await serving({ rows: [1], token: "b" }, { rows: [2] })
    await read(server, "/items?token=a&size=5", { next: byToken })
    expect(urlsOf(server)[1]).toBe("/v1/items?size=5&token=b")
  })

  it.each(["a next URL", "a redirect and a link"])("takes no credential to another origin by %s", async (way) => {
    const other = await httpServer((response, _, count) =>
      count < 3
        ? json(response, { rows: [count], next: `?page=${count}` }, 200, { link: `<?page=${count}>; rel=next` })
        : json(response, { rows: [] })
    )
    const next = `${other.url}/items?key=plum`
    const isByUrl = way === "a next URL"
    const server = await serving(isByUrl ? { next } : (response) => response.writeHead(302, { location: next }).end())
    const headers = { authorization: "Bearer plum", "x-own": "plum", accept: "application/json" }
    const { rows } = await run(
      { baseUrl: server.url, headers: { "x-key": "plum" }, query: { key: "plum" } },
      collect(Api.pages("/items", { headers, next: isByUrl ? byUrl : "link" }))
    )
    expect(rows).toEqual([1, 2])
    expect(JSON.stringify(other.requests.map(({ headers, url }) => [url, headers]))).not.toContain("plum")
  })

  it("reads a scroll, with its empty pages, by token and by link", async () => {
    const batches = [[1], [], [2], [], [3]]
    const answer = (response, count) =>
      count > batches.length
        ? json(response, { rows: [] })
        : json(response, { rows: batches[count - 1], token: "same" }, 200, { link: "<?token=same>; rel=next" })
    for (const next of [byToken, "link"])
      expect(await read(await serving(answer), "/items", { next })).toEqual({ rows: [1, 2, 3], cursor: "end" })
  })

  it.each([
    ["a 503", (response) => json(response, {}, 503), { rows: [1, 2, 3], code: undefined }],
    ["a lost reply", (response) => response.destroy(), { rows: [1, 2, 3], code: "PAGE_LOST" }]
  ])("knows whether a scroll may have moved on after %s", async (_, fault, expected) => {
    const server = await serving({ rows: [1], token: "same" }, { rows: [2], token: "same" }, fault, { rows: [3] })
    expect(await read(server, "/items", { next: byToken })).toMatchObject(expected)
  })

  it.each([1, 2])("does not go on with a scroll from the cursor of page %i, as a page may be lost", async (count) => {
    const server = await serving((response, count) => json(response, { rows: [count], token: "same" }))
    const { code } = await run({ baseUrl: server.url }, function* () {
      const { cursor: from } = yield* collect(Stream.take(Api.pages("/", { next: byToken }), count))
      return yield* collect(Api.pages("/", { next: byToken, from }))
    })
    expect(code).toBe("PAGE_LOST")
  })

  it("gives each page of a loop once, whatever changes round its rows", async () => {
    const server = await serving((response, count) =>
      json(response, { meta: { requestId: count }, rows: [count % 3], token: `after ${count % 3}` })
    )
    expect(await read(server, "/items", { next: byToken })).toMatchObject({ rows: [1, 2, 0], code: "PAGE_LOOP" })
  })

  it.each([
    ["an empty list", (count) => ({ rows: [], took: count, links: [{ href: `?token=${count}` }] })],
    ["null", () => ({ rows: null })],
    ["the same rows", () => ({ items: [1] })]
  ])("stops at endless pages with %s", async (_, bodyOf) => {
    const server = await serving((response, count) => json(response, { ...bodyOf(count), token: `t${count}` }))
    expect((await read(server, "/items", { next: byToken, maxEmptyPages: 5 })).code).toBe("PAGE_LOOP")
    expect(server.requests.length).toBeLessThanOrEqual(7)
  })

  it.each([
    '</a>; rel="first"; </b>; rel="next"',
    "</a>; rel=first </b>; rel=next",
    "</a>; </b>; rel=next",
    '</b; rel="next"',
    '</b> rel="next"',
    '</b>; rel="next,last"',
    "<http://127.0.0.1:1/b>; rel=next"
  ])("gives the page with the link %s, fails, and goes on after it once the link is mended", async (link) => {
    const first = (link) => (response) => json(response, { rows: [1] }, 200, { link })
    const server = await serving(first(link), first("<b>; rel=next"), { rows: [2] })
    const broken = await read(server, "/items", { next: "link" })
    const mended = await read(server, "/items", { next: "link", from: broken.cursor })
    expect({ broken, mended }).toMatchObject({
      broken: { rows: [1], code: "BAD_LINK" },
      mended: { rows: [2], cursor: "end" }
    })
  })
})

const withFake = (answer, effect) =>
  Effect.runPromise(Effect.provide(effect, Activity.layerLocal([TestRest.implement(Api, answer)])))

it.each(["http://api.test/items?page=2", "ftp://api.test/items", "https://user:word@api.test/items"])(
  "does not follow %s from a page that came over HTTPS",
  async (next) => {
    const pages = Api.pages("https://api.test/items", { next: byUrl })
    expect(await withFake(() => ({ body: { rows: [1], next } }), collect(pages))).toMatchObject({
      rows: [1],
      code: "BAD_LINK"
    })
  }
)

it("passes 250 empty pages by default, and no more", async () => {
  const emptyFor =
    (count) =>
    ({ query: { token = 0 } }) => ({
      body: Number(token) < count ? { rows: [], token: Number(token) + 1 } : { rows: [1] }
    })
  const read = (count) => withFake(emptyFor(count), collect(Api.pages("/", { next: byToken })))
  expect({ atLimit: await read(250), overLimit: await read(251) }).toMatchObject({
    atLimit: { rows: [1] },
    overLimit: { rows: [], code: "PAGE_LOOP" }
  })
})

it("pages in a workflow by relative URLs", async () => {
  const Flow = Workflow.make("Flow", { success: Schema.Array(Schema.String) })
  const handlers = [
    TestRest.implement(Api, ({ path, query }) => ({ body: { rows: [path], next: query.page ? null : "?page=2" } })),
    Flow.implement(() => Effect.map(collect(Api.pages("/items", { next: byUrl })), ({ rows }) => rows))
  ]
  const rows = await Effect.runPromise(Effect.provide(TestEngine.run(Flow.execute()), TestEngine.layer(handlers)))
  expect(rows).toEqual(["/items", "/items"])
})
