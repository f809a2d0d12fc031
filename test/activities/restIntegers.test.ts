// Integers beyond 2^53, which a double would round.
import { describe, expect, it } from "vitest"
import { BigDecimal, Effect, Option, Schema } from "effect"
import { Activity, Workflow } from "effect-pulse"
import { TestRest } from "effect-pulse/testing"
import { Api } from "../support/clients.ts"
import { startWorker, withEngine } from "../support/world.ts"

const id = 9007199254740993n
const headers = { "content-type": "application/json" }

const run = (effect, answer, client = Api) =>
  Effect.runPromise(Effect.provide(effect, Activity.layerLocal([TestRest.implement(client, answer)])))

const read = (body, options, status = 200) => run(Api.get("/", options), () => ({ status, headers, body }))

describe("in a reply", () => {
  it.each([
    ["9007199254740991", 9007199254740991],
    ["9007199254740993", id],
    ["-9007199254740993", -id],
    ["9007199254740993.00", id],
    ["9.007199254740993E+15", id],
    ["90071992547409930e-1", id],
    ["1152921504606846976", 2n ** 60n],
    ["1234567890123456800", 1234567890123456800n],
    ["1000000000000000000000", 10n ** 21n],
    ["1e400", 10n ** 400n],
    ["10000000000000000", 1e16],
    ["6.02e23", 6.02e23],
    ["6.0221407599999999e+23", 6.02214076e23],
    ["1.7976931348623157e308", Number.MAX_VALUE],
    ["0.12345678901234567", 0.12345678901234566],
    ['" 9007199254740993"', " 9007199254740993"]
  ])("%s keeps its digits, alone and nested", async (text, value) => {
    const bodies = [await read(text), await read(`{"a":[\n${text}]}`), await read(text, { schema: Schema.Unknown })]
    expect(bodies.map((reply) => reply.body)).toEqual([value, { a: [value] }, value])
  })

  it.each([
    [Schema.Union([Schema.Int, Schema.BigInt]), `${id + 1n}`, id + 1n],
    [Schema.Union([Schema.Int, Schema.String]), `${id + 1n}`, `${id + 1n}`],
    [Schema.Union([Schema.String, Schema.Number]), "1e16", 1e16],
    [Schema.Array(Schema.Union([Schema.BigInt, Schema.Literal(0)])), `[0,1,${id}]`, [0, 1n, id]],
    [
      Schema.Union([Schema.Struct({ a: Schema.BigInt }), Schema.Struct({ a: Schema.Number })]),
      '{"a":5,"note":"card 4242424242424242"}',
      { a: 5 }
    ],
    [
      Schema.Union([Schema.Struct({ a: Schema.Number, b: Schema.String }), Schema.Struct({ c: Schema.Int })]),
      `{"a":${id},"c":1}`,
      { c: 1 }
    ]
  ])("a number goes to the member of a union that takes it (%#)", async (schema, text, value) => {
    expect((await read(text, { schema })).body).toEqual(value)
  })

  it("one that a union's member refuses is not dropped by a looser member", async () => {
    const schema = Schema.Union([
      Schema.Struct({ id: Schema.Number }),
      Schema.Struct({ error: Schema.optional(Schema.String) })
    ])
    await expect(read(`{"id":${id}}`, { schema })).rejects.toMatchObject({
      code: "INVALID_REPLY",
      message: expect.stringContaining(`The integer ${id} is too large for a number`)
    })
  })

  const Tree = Schema.Struct({ id: Schema.BigInt, kids: Schema.Array(Schema.suspend(() => Tree)) })
  class Item extends Schema.Class("Item")({ id: Schema.String, at: Schema.Date, n: Schema.optional(Schema.BigInt) }) {}
  const Tagged = Schema.Union([
    Schema.Struct({ kind: Schema.Literal("a"), id: Schema.Finite }),
    Schema.Struct({ kind: Schema.Literal("b"), id: Schema.String })
  ])

  it.each([
    [Schema.String, `${id}`, `${id}`],
    [Schema.String, "1e21", "1000000000000000000000"],
    [Schema.Array(Schema.BigInt), `[${id},7,"8",9007199254740992]`, [id, 7n, 8n, id - 1n]],
    [Schema.Array(Schema.BigInt), "[7]", [7n]],
    [Schema.BigIntFromString, `-${id}`, -id],
    [Schema.BigDecimal, `${id}`, BigDecimal.fromStringUnsafe(`${id}`)],
    [Schema.Literal(id), `${id}`, id],
    [Schema.Array(Schema.Union([Schema.Number, Schema.BigInt])), `[1,1e16,${id}]`, [1, 1e16, id]],
    [Schema.Array(Schema.Union([Schema.Int, Schema.String, Schema.Null])), `[1,null,${id}]`, [1, null, `${id}`]],
    [Schema.Union([Schema.Struct({ a: Schema.optional(Schema.Int) }), Schema.String]), `${id}`, `${id}`],
    [
      Schema.Array(Tagged),
      `[{"kind":"a","id":1},{"kind":"b","id":${id}}]`,
      [
        { kind: "a", id: 1 },
        { kind: "b", id: `${id}` }
      ]
    ],
    [
      Schema.Struct({
        a: Schema.optionalKey(Schema.BigInt),
        b: Schema.optionalKey(Schema.Unknown),
        c: Schema.optionalKey(Schema.Number)
      }),
      `{"a":${id}}`,
      { a: id }
    ],
    [Schema.Struct({ a: Schema.Int }), `{"a":1,"unused":${id}}`, { a: 1 }],
    [Schema.Record(Schema.String, Schema.OptionFromNullOr(Schema.BigInt)), `{"a":${id}}`, { a: Option.some(id) }],
    [
      Schema.Tuple([Schema.Any, Schema.Struct({}), Schema.Json]),
      `[[${id}],{"a":${id}},[1e16]]`,
      [[id], { a: id }, [1e16]]
    ],
    [Schema.Tuple([Schema.Number, Schema.Finite]), "[6.02e23,1000000000000000000000]", [6.02e23, 1e21]],
    [Tree, `{"id":1,"kids":[{"id":${id},"kids":[]}]}`, { id: 1n, kids: [{ id, kids: [] }] }],
    [Item, `{"id":${id},"at":"1970-01-01T00:00:00Z"}`, new Item({ id: `${id}`, at: new Date(0) })]
  ])("takes the form that its Schema asks for (%#)", async (schema, text, value) => {
    expect((await read(text, { schema })).body).toStrictEqual(value)
  })

  it.each([
    Schema.Number,
    Schema.Finite,
    Schema.Int,
    Schema.NullOr(Schema.Number),
    Schema.NumberFromString,
    Schema.Json
  ])("fails a Schema that would round it, and says where (%#)", async (field) => {
    await expect(read(`{"id":${id}}`, { schema: Schema.Struct({ id: field }) })).rejects.toMatchObject({
      code: "INVALID_REPLY",
      message: expect.stringMatching(/9007199254740993 is too large for a number.* Use Schema\..*\["id"\]/)
    })
  })

  it.each([
    [Schema.String, "7"],
    [Schema.String, "9007199254740993.5"],
    [Schema.BigInt, "9007199254740993.5"],
    [Schema.BigInt, "1.5"],
    [Schema.Struct({ a: Schema.String, b: Schema.Unknown }), `{"a":${id}}`],
    [Schema.String.check(Schema.isMaxLength(3)), `${id}`]
  ])("loosens no other check (%#)", async (schema, text) => {
    await expect(read(text, { schema })).rejects.toMatchObject({ code: "INVALID_REPLY" })
  })

  it("is exact in the body of an accepted status", async () => {
    expect((await read(`[${id}]`, { accept: [409], schema: Schema.Null }, 409)).acceptedBody).toEqual([id])
  })

  it("is refused if it would fill the memory", async () => {
    await expect(read("1e999999999")).rejects.toMatchObject({ code: "INVALID_JSON" })
  })
})

describe("in a request", () => {
  it("goes out exact in a path, a query, a body, a form and a multipart body", async () => {
    const seen = []
    const calls = [{ body: { ids: [id, -id, 1n] } }, { form: { id } }, { multipart: { id } }].map((options) =>
      Api.post("/{id}", { path: { id }, query: { id }, ...options })
    )
    await run(Effect.all(calls), ({ body, url }) => (seen.push({ target: url.pathname + url.search, body }), {}))
    expect(seen).toEqual(
      [{ ids: [id, -id, 1] }, `id=${id}`, expect.stringContaining(`\r\n${id}\r\n`)].map((body) => ({
        target: `/${id}?id=${id}`,
        body
      }))
    )
  })

  it.each([2 ** 53, -(2 ** 53), 1700000000123e6])(
    "is refused as the number %d, wherever it would be sent",
    async (id) => {
      const calls = [
        Api.delete("/{id}", { path: { id } }),
        ...["query", "headers", "form", "multipart", "body"].map((place) => Api.post("/", { [place]: { id } })),
        Api.post("/", { body: id })
      ]
      const errors = await run(
        Effect.forEach(calls, (call) => Effect.flip(call)),
        () => ({})
      )
      for (const { message } of errors) expect(message).toMatch(/beyond 2\^53.*Pass a bigint or a string/)
    }
  )

  it("is told from a large float by its digits", async () => {
    const echo = (body) => Effect.map(Api.put("/", { body }), (reply) => reply.body)
    const calls = Effect.all([echo([6.02e23]), Effect.flip(echo(JSON.parse("[12345678901234567890123]")))])
    expect(await run(calls, ({ body }) => ({ body }))).toMatchObject([[6.02e23], { code: "INVALID_BODY" }])
  })
})

it("passes from a reply to the next call in a workflow, also on replay", async () => {
  const Flow = Workflow.make("Flow", { success: Schema.BigInt })
  const seen = []
  const handlers = [
    TestRest.implement(Api, ({ body, method, path }) => (seen.push({ method, path, body }), { body: { id } })),
    Flow.implement(
      Effect.fnUntraced(function* () {
        const { body } = yield* Api.get("/item")
        const reply = yield* Api.put("/{id}", { path: body, body, schema: Schema.Struct({ id: Schema.BigInt }) })
        yield* Effect.sleep("1 hour")
        return reply.body.id
      })
    )
  ]
  const result = await Effect.runPromise(
    withEngine(function* () {
      const first = yield* startWorker(handlers)
      yield* Flow.start(undefined, { id: "a" })
      yield* Effect.andThen(Effect.sleep("1 minute"), first.stop)
      yield* startWorker(handlers)
      return yield* Flow.execute(undefined, { id: "a" })
    })
  )
  expect({ result, seen }).toEqual({
    result: id,
    seen: [
      { method: "GET", path: "/item", body: undefined },
      { method: "PUT", path: `/${id}`, body: { id } }
    ]
  })
})
