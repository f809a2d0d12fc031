// Input that would otherwise be sent as something else, or left out.
import { Readable } from "node:stream"
import { expect, it } from "vitest"
import { Config, Effect, HashMap, Option, Redacted, Schema, Stream } from "effect"
import { Api, failureOf, withApi } from "../support/clients.ts"
import { httpServer, json } from "../support/sockets.ts"

const refusal = async (options, call) => {
  const server = await httpServer((response) => json(response, {}))
  const { category, code, message } = await failureOf(withApi({ baseUrl: server.url, ...options }, call))
  expect({ category, requests: server.requests }).toEqual({ category: "VALIDATION", requests: [] })
  return { code, message }
}

it.each([
  [{ user: { password: Redacted.make("secret") } }, '"password" is a Redacted. Pass Redacted.value'],
  [Redacted.make("secret"), "it is a Redacted"],
  [Readable.from(["a"]), "it is a stream"],
  [Stream.make(1), "it is a stream"],
  [new ReadableStream(), "it is a stream"],
  [{ ids: new Set([1]) }, '"ids" is a Set, a Map or the like. Pass Array.from'],
  [[new Map()], '"0" is a Set, a Map'],
  [{ file: Buffer.from("a") }, '"file" is binary data'],
  [new Blob(["a"]), "it is binary data"],
  [{ a: Promise.resolve(1) }, '"a" is a Promise'],
  [{ a: Option.some(1) }, "Effect's own types"],
  [{ a: HashMap.make([1, 2]) }, "Effect's own types"],
  [Effect.succeed(1), "Effect's own types"],
  [() => 1, "it is a function"],
  [{ amount: NaN }, '"amount" is NaN. Pass a finite number'],
  [[-Infinity], '"0" is -Infinity'],
  [{ at: new Date(NaN) }, '"at" is an invalid Date'],
  [{ ids: [1, undefined] }, '"1" is undefined in a list'],
  [Array(1), '"0" is undefined in a list'],
  [[() => 1], '"0" is a function in a list'],
  [{ cause: new Error("a") }, '"cause" is an Error, a RegExp or the like'],
  [{ reply: new Response("a") }, "would be written as {}"],
  [{ ids: { toJSON: () => new Set([1]) } }, '"ids" is a Set'],
  [{ file: { toJSON: () => new Uint8Array(1) } }, '"file" is binary data'],
  ["😀".slice(0, 1), "The body has half of a surrogate pair"]
])("refuses a body that JSON cannot hold (%#)", async (body, message) => {
  expect(await refusal({}, Api.post("/", { body }))).toEqual({
    code: "INVALID_BODY",
    message: expect.stringContaining(message)
  })
})

it.each([
  ["/orders/1\n2", {}, "a tab, a line break or a backslash"],
  ["/orders?id=1\t2", {}, "a tab, a line break or a backslash"],
  ["/users/acme\\ann", {}, "a tab, a line break or a backslash"],
  ["/orders/#{id}", { path: { id: 1 } }, "The place {id} cannot be filled"],
  ["/orders/{order.id}", { path: { "order.id": 1 } }, "The place {order.id} cannot be filled"]
])("refuses the URL %j, which would lead elsewhere", async (url, options, message) => {
  expect(await refusal({}, Api.delete(url, options))).toEqual({
    code: "INVALID_URL",
    message: expect.stringContaining(message)
  })
})

it("sends a URL that ends in a line break, or has a backslash in its query", async () => {
  const server = await httpServer((response) => json(response, {}))
  await withApi({ baseUrl: server.url }, Effect.andThen(Api.get("/a\n"), Api.get("/b?c=\\")))
  expect(server.requests.map(({ url }) => url)).toEqual(["/a", "/b?c=\\"])
})

it("sends classes and anything with a JSON form of its own", async () => {
  class Order extends Schema.Class("Order")({ id: Schema.Int }) {}
  const ids = Object.assign(new Set([1]), { toJSON: () => [1] })
  const body = { order: new Order({ id: 1 }), ids, row: { _id: 1, pipe: 2 }, url: new URL("a:b"), none: null }
  const server = await httpServer((response) => json(response, {}))
  await withApi({ baseUrl: server.url }, Api.post("/", { body }))
  expect(String(server.requests[0].body)).toBe(
    '{"order":{"id":1},"ids":[1],"row":{"_id":1,"pipe":2},"url":"a:b","none":null}'
  )
})

it.each([
  [{ multipart: { f: Buffer.from("a") } }, "INVALID_BODY", 'The part "f" must be'],
  [{ multipart: { f: new File(["a"], "a.txt") } }, "INVALID_BODY", "{ content, filename }"],
  [{ multipart: { f: { content: Readable.from(["a"]) } } }, "INVALID_BODY", "{ content, filename }"],
  [{ multipart: new FormData() }, "INVALID_REQUEST", "plain objects"],
  [{ query: new URLSearchParams("a=1") }, "INVALID_REQUEST", "plain objects"],
  [{ query: Promise.resolve({ a: 1 }) }, "INVALID_REQUEST", "plain objects"],
  [{ form: new Date(0) }, "INVALID_REQUEST", "plain objects"],
  [{ headers: new Headers({ a: "1" }) }, "INVALID_REQUEST", "plain objects"],
  ...[NaN, Infinity, null, {}, new Date(NaN), [undefined], Array(1)].flatMap((a) =>
    ["query", "form"].map((option) => [{ [option]: { a } }, "INVALID_REQUEST", '"a" must be a string, a finite number'])
  ),
  [{ multipart: { a: NaN } }, "INVALID_REQUEST", "a finite number"],
  [{ query: { a: "\ud83d" } }, "INVALID_REQUEST", "half of a surrogate pair"],
  [{ form: { "\ud83d": 1 } }, "INVALID_REQUEST", "half of a surrogate pair"],
  [{ multipart: { f: { content: "\ud83d" } } }, "INVALID_BODY", "half of a surrogate pair"],
  [{ multipart: { f: { content: "a", filename: "\ud83d" } } }, "INVALID_BODY", "half of a surrogate pair"],
  ...[null, {}, NaN, ["1", "2"]].map((a) => [{ headers: { a } }, "INVALID_HEADER", 'The header "a" must be']),
  [{ path: { id: 1 } }, "INVALID_URL", "the URL has no place {id}"],
  [{ auth: { bearer: "a" } }, "INVALID_REQUEST", "RestClient.implement"]
])("refuses a call's option that it cannot send (%#)", async (options, code, message) => {
  expect(await refusal({}, Api.post("/e/:id", options))).toEqual({ code, message: expect.stringContaining(message) })
})

it.each([
  [NaN, "a finite number"],
  [null, "a finite number"],
  [[1], "a finite number"],
  ["\ud83d", "half of a surrogate pair"],
  [2 ** 60, "would be sent rounded"],
  [1e21, "would be sent rounded"]
])("refuses %j in a path", async (id, message) => {
  expect(await refusal({}, Api.delete("/{id}", { path: { id } }))).toEqual({
    code: "INVALID_REQUEST",
    message: expect.stringContaining(message)
  })
})

it.each([
  [{ bearer: "a" }, "bearer belongs in auth"],
  [{ token: "a" }, 'There is no option "token"'],
  [{ auth: "a" }, "exactly one of"],
  [{ auth: Redacted.make("a") }, "exactly one of"],
  [{ auth: { token: "a" } }, "exactly one of"],
  [{ auth: { bearer: "a", basic: { username: "a", password: "b" } } }, "exactly one of"],
  [{ auth: { bearer: "" } }, "auth.bearer is empty"],
  [{ auth: { bearer: Redacted.make("\n") } }, "auth.bearer is empty"],
  [{ auth: { bearer: undefined } }, "auth.bearer is missing"],
  [{ auth: { bearer: Config.Redacted("TOKEN") } }, "Config.all"],
  [{ auth: { basic: { username: "a" } } }, "auth.basic.password is missing"],
  [{ auth: { basic: { username: "", password: "" } } }, "auth.basic is empty"],
  [{ auth: { apiKey: "a" } }, "either { header, value } or { query, value }"],
  [{ auth: { apiKey: { header: "x-key", value: "" } } }, "auth.apiKey.value is empty"],
  [{ auth: { oauth2: { clientId: "a" } } }, "auth.oauth2.clientSecret is missing"],
  [{ auth: { bearer: "a" }, headers: { Authorization: "b" } }, 'set the header "authorization"'],
  [{ headers: { "x-key": undefined } }, "headers.x-key is missing"]
])("refuses a credential that is misplaced or empty (%#)", async (options, message) => {
  expect(await refusal(options, Api.get("/"))).toEqual({
    code: "INVALID_OPTION",
    message: expect.stringContaining(message)
  })
})
