// Pages, and files as bodies, over real sockets.
import { appendFileSync } from "node:fs"
import { createServer } from "node:http"
import { Effect, Redacted, Schema, Stream } from "effect"
import { RetryPolicy } from "effect-pulse"
import { describe, expect, it } from "vitest"
import { Api, failureOf, withApi, withNodeApi } from "../support/clients.ts"
import { folderWith, hash, noise } from "../support/files.ts"
import { httpServer, json, listen } from "../support/sockets.ts"

const MiB = 1024 * 1024

describe.each([
  ["fetch", withApi],
  ["NodeRest", withNodeApi]
])("with %s", (_, run) => {
  it.each([
    ['<{base}/items?page=2&key=marker>; rel="next"', "/items?page=2"],
    ['<?page=1>; rel="prev", <?page=2,3>; title="a, b; rel=last"; REL="next other"', "/items?page=2,3"],
    ["<more>;rel=next", "/more"],
    ['<first>; rel="first" <more>; rel="next"', "/more"],
    ['<?page=9>; title="rel=next"; rel="last"', undefined]
  ])("follows the link %s, and keeps the handler's secrets out of the cursor", async (link, path) => {
    const server = await httpServer((response, _, count) =>
      json(
        response,
        count,
        200,
        count === 1 ? { link: link.replace("{base}", `${server.url}/marker-in-the-path`) } : {}
      )
    )
    const options = { baseUrl: Redacted.make(`${server.url}/marker-in-the-path`), query: { key: "marker" } }
    const pages = await run(options, Stream.runCollect(Api.pages("/items", { schema: Schema.Int, next: "link" })))
    expect(pages.map(({ body, cursor }) => ({ body, cursor: decodeURIComponent(cursor) }))).toEqual(
      path
        ? [
            { body: 1, cursor: `next:${path}` },
            { body: 2, cursor: "end" }
          ]
        : [{ body: 1, cursor: "end" }]
    )
    expect(server.requests.at(-1).url).toMatch(/^\/marker-in-the-path\/.*key=marker$/)
  })

  it("asks a function for the next page, and gets no page that is not taken", async () => {
    const server = await httpServer((response, _, count) => json(response, { after: `a&${count}` }))
    const schema = Schema.Struct({ after: Schema.String })
    const pages = Api.pages("/{kind}", {
      path: { kind: "items" },
      query: { size: 5 },
      schema,
      next: ({ body }) => ({ query: body })
    })
    await run({ baseUrl: server.url }, Stream.runDrain(Stream.take(pages, 2)))
    expect(server.requests.map(({ url }) => url)).toEqual(["/items?size=5", "/items?size=5&after=a%261"])
  })

  it.each([
    ["BAD_LINK", "<http://127.0.0.1:1/items>; rel=next", {}],
    ["PAGE_LOOP", "</items>; rel=next", {}],
    ["PAGE_LOOP", "</items>; rel='next'", {}],

    ["PAGE_LOOP", "</items>; rel=next", { from: "next:/items?p=2" }],
    ["INVALID_OPTION", "", { maxEmptyPages: -1 }],
    ["INVALID_OPTION", "", { next: () => ({ url: "" }) }],
    ["BAD_LINK", "/items?p=2; rel=next", {}],
    ["INVALID_OPTION", "", { next: () => ({ url: undefined }) }],
    ["INVALID_OPTION", "", { from: "/items?page=2" }],
    ["INVALID_OPTION", "", { next: undefined }]
  ])("stops paging with %s", async (code, link, options) => {
    const server = await httpServer((response) => json(response, [], 200, { link }))
    const pages = Stream.runDrain(Api.pages("/items", { next: "link", ...options }))
    expect((await failureOf(run({ baseUrl: server.url }, pages))).code).toBe(code)
  })

  it("keeps a credential that a link repeats out of the cursor", async () => {
    const server = await httpServer((response) =>
      json(response, [], 200, { link: "</items?p=2&access_token=marker>; rel=next" })
    )
    const [{ cursor }] = await run(
      { baseUrl: server.url, auth: { bearer: "marker" } },
      Stream.runCollect(Stream.take(Api.pages("/items", { next: "link" }), 1))
    )
    expect(cursor).toBe("next:/items?p=2")
  })

  it.each([0, 10, 3 * MiB + 1])(
    "sends a file of %i bytes with its length and type, again after a 307 and a 503",
    async (size) => {
      const content = noise(size)
      const server = await httpServer((response, _, count) =>
        count === 1
          ? response.writeHead(307, { location: "/moved" }).end()
          : json(response, count, count === 2 ? 503 : 200)
      )
      const { body } = await run(
        { baseUrl: server.url },
        Api.post("/", { file: `${folderWith({ "a.csv": content })}/a.csv` })
      )
      const seen = server.requests.map(({ body, headers }) => [
        hash(body),
        headers["content-length"],
        headers["content-type"],
        headers["idempotency-key"]
      ])
      expect({ body, seen }).toEqual({
        body: 3,
        seen: Array(3).fill([hash(content), String(size), "text/csv", seen[0][3]])
      })
    }
  )

  it("never completes the body of a file that grows, and names one that is missing", async () => {
    const file = `${folderWith({ a: Buffer.alloc(64 * MiB) })}/a`
    let completed = 0
    const { port } = await listen(
      createServer((request, response) => {
        appendFileSync(file, "more")
        request.resume().on("end", () => response.end(String(++completed)))
      })
    )
    const codeOf = async (file) =>
      (await failureOf(run({ baseUrl: `http://127.0.0.1:${port}` }, Api.put("/", { file, retry: RetryPolicy.none }))))
        .code
    expect({ changed: await codeOf(file), missing: await codeOf(`${file}-not`), completed }).toEqual({
      changed: "SOURCE_CHANGED",
      missing: "ENOENT",
      completed: 0
    })
  })

  it("sends one URL's reply to another", async () => {
    const content = noise(MiB)
    const server = await httpServer(
      (response, { method }) => (response.write(method === "GET" ? content : ""), response.end())
    )
    await run({ baseUrl: server.url }, Effect.asVoid(Api.put("/to", { file: Api.file("/from") })))
    expect(hash(server.requests[1].body)).toBe(hash(content))
  })
})
