// Paging by POST.
import { Effect, Schema, Stream } from "effect"
import { Activity, Workflow } from "effect-pulse"
import { TestEngine } from "effect-pulse/testing"
import { describe, expect, it } from "vitest"
import { Api, withApi, withHandlers } from "../support/clients.ts"
import { httpServer, json } from "../support/sockets.ts"
import * as NodeRest from "effect-pulse/NodeRest"

const next = ({ body }) => body.after && { body: { after: body.after } }
const search = (options) => Api.pages("/search", { method: "POST", body: { q: "a" }, next, ...options })

/** The rows and the last cursor that a Stream gave, and the code that it failed with. */
const collect = (pages) => {
  const seen = { rows: [] }
  const keep = ({ body, cursor }) => Effect.sync(() => (seen.rows.push(...body.rows), (seen.cursor = cursor)))
  return Effect.match(Stream.runForEach(pages, keep), {
    onSuccess: () => seen,
    onFailure: ({ code }) => ({ ...seen, code })
  })
}

/** A server that gives these bodies in turn, and then the last again. A function answers for itself. */
const serving = async (...bodies) => {
  const server = await httpServer((response, _, count) => {
    const body = bodies[Math.min(count, bodies.length) - 1]
    return typeof body === "function" ? body(response) : json(response, body)
  })
  return {
    url: server.url,
    read: (pages) => withApi({ baseUrl: server.url }, collect(pages)),
    sent: () => server.requests.map(({ body, method, url }) => `${method} ${url} ${body}`)
  }
}
const reset = (response) => response.destroy()

describe("pages by POST", () => {
  it("adds to the first body, and retries a page after a reset and a 500", async () => {
    const server = await serving({ rows: [1], after: "x" }, reset, (response) => json(response, {}, 500), { rows: [2] })
    expect(await server.read(search())).toEqual({ rows: [1, 2], cursor: "end" })
    expect(server.sent()).toEqual(['POST /search {"q":"a"}', ...Array(3).fill('POST /search {"q":"a","after":"x"}')])
  })

  it("goes on from a cursor, which keeps large integers and holds nothing of the first body", async () => {
    const server = await serving({ rows: [1] }, { rows: [2] })
    const options = {
      body: { secret: "s3cret", offset: 0 },
      next: ({ body }) => body.rows[0] === 1 && { body: { after: [9007199254740994n], offset: undefined } }
    }
    const { cursor } = await server.read(Stream.take(search(options), 1))
    expect(cursor).not.toMatch(/s3cret/)
    expect((await server.read(search({ ...options, from: cursor }))).rows).toEqual([2])
    expect(server.sent()[1]).toBe('POST /search {"secret":"s3cret","after":[9007199254740994]}')
  })

  it("sends the whole body that comes with a url, and the first body to a Link", async () => {
    const server = await serving(
      { rows: [1], after: "x" },
      { rows: [2] },
      (response) => json(response, { rows: [] }, 200, { link: '<?page=2>; rel="next"' }),
      { rows: [] }
    )
    await server.read(search({ next: ({ body }) => body.after && { url: "/more", body: { cursor: body.after } } }))
    await server.read(search({ next: "link" }))
    expect({ second: server.sent()[1], fourth: server.sent()[3] }).toEqual({
      second: 'POST /more {"cursor":"x"}',
      fourth: 'POST /search?page=2 {"q":"a"}'
    })
  })

  it("tells a loop from a scroll, and a scroll's lost page", async () => {
    const [one, two, three] = [1, 2, 3].map((row) => ({ rows: [row], after: "same" }))
    const read = async (...bodies) => (await serving(...bodies)).read(search())
    expect(await read(one)).toMatchObject({ rows: [1], code: "PAGE_LOOP" })
    expect(await read(one, two, { rows: [3] })).toEqual({ rows: [1, 2, 3], cursor: "end" })
    expect(await read(one, two, reset, three)).toMatchObject({ code: "PAGE_LOST" })
  })

  it("leaves the handler around it free to be retried", async () => {
    const server = await serving({ rows: [1] })
    const Sync = Activity.make("Sync", { success: Schema.Int, retry: { delay: 0 } })
    const sync = Sync.implement((_, { number }) =>
      Effect.andThen(
        Stream.runDrain(search()),
        number === 1 ? Effect.fail({ code: "ECONNRESET" }) : Effect.succeed(number)
      )
    )
    expect(await withHandlers([sync, NodeRest.implement(Api, { baseUrl: server.url })], Sync.execute())).toBe(2)
  })

  it("runs in a workflow", async () => {
    const server = await serving({ rows: [1], after: "x" }, reset, { rows: [2] })
    const Count = Workflow.make("Count", { success: Schema.Int })
    const count = Count.implement(() => Effect.orDie(Stream.runCount(search())))
    const engine = TestEngine.layer([count, NodeRest.implement(Api, { baseUrl: server.url })])
    expect(await Effect.runPromise(Effect.provide(TestEngine.run(Count.execute()), engine))).toBe(2)
  })

  it.each([
    [{ method: "PUT", body: undefined }, "INVALID_OPTION"],
    [{ method: undefined }, "INVALID_BODY"],
    [{ method: undefined, body: undefined }, "INVALID_OPTION"],
    [{ body: "text" }, "INVALID_OPTION"]
  ])("refuses %j", async (options, code) => {
    expect((await (await serving({ rows: [1], after: "x" })).read(search(options))).code).toBe(code)
  })
})
