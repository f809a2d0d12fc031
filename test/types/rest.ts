// Checked by tsc, and never run. A REST call that is certain to be refused does not compile, and any other does.
import { Effect, Schema, type Stream } from "effect"
import { RestClient } from "effect-pulse"
import { expectTypeOf } from "vitest"

const Shop = RestClient.make("shop")
const schema = Schema.Struct({ next: Schema.String })
declare const [flag, text, untyped]: [boolean, string, ReturnType<typeof JSON.parse>]
declare const [options, values]: [RestClient.VerbOptions, Record<string, string>]
declare const maybeBoth: { readonly body?: object; readonly form?: RestClient.Fields }

// A call has at most one body.
Shop.post("/", { body: {}, form: undefined })
Shop.post("/", { body: flag ? {} : undefined, form: flag ? undefined : { a: 1 } })
Shop.post("/", flag ? { body: {} } : { form: { a: 1 } })
Shop.post("/", { ...options, body: {} })
Shop.post("/", { body: untyped, form: { a: 1 } })
Shop.post("/", maybeBoth)
Shop.post("/", { [flag ? "body" : "form"]: { a: 1 } })
const both = { body: {}, form: { a: 1 } }
// @ts-expect-error
Shop.post("/", { body: {}, form: { a: 1 } })
// @ts-expect-error
Shop.post(text, both)
// @ts-expect-error
Shop.put("/", { file: "a.csv", multipart: { a: 1 }, schema })
// @ts-expect-error
Shop.for("acme").patch("/", { body: null, file: Shop.file("/a"), as: "text" })

// The keys of `path` are the places of the URL.
Shop.get("/orders/{id}/lines/{0}?at={the-day}", { path: { id: 1, 0: 2, "the-day": new Date() } })
Shop.get('/orders?filter={"id":1}&fields={a,b}&none={}#{fragment}')
Shop.get(text, { path: { id: 1 } })
Shop.get(`/${text}/orders`, { path: { id: 1 } })
Shop.get(`/${text}/orders` as const, { path: { id: 1 } })
Shop.get("/orders/{id}", { path: values })
Shop.get("/orders", { path: values })
Shop.get("/orders/{id}", options)
Shop.get("/orders/{id}", options as RestClient.VerbOptions & { readonly as: "text" })
Shop.pages("/orders/{id}", options as RestClient.PagesOptions<string>)
Shop.download("/orders/{id}", options as RestClient.DownloadOptions)
Shop.file("/orders/{id}", options as RestClient.FileOptions)
Shop.get("/orders/{id}", flag ? options : undefined)
Shop.get("/orders/{id}", { path: { id: 1 }, as: "json", statuses: { 409: "SERVER_ERROR" }, priority: 1 })
Shop.get("/orders/{id}", untyped)
Shop.get("/orders/{id}", { path: untyped })
Shop.get(untyped, { path: { id: 1 } })
Shop.get(flag ? "/orders/{id}" : "/orders", { path: flag ? { id: 1 } : undefined })
Shop.get(flag ? "/orders/{id}" : "/users/{name}", { path: flag ? { id: 1 } : { name: "ada" } })
Shop[flag ? "put" : "get"]("/orders/{id}", { path: { id: 1 } })
// @ts-expect-error
Shop.get("/orders", { path: { id: 1 } })
// @ts-expect-error
Shop.get("/orders/{id}", { path: { id: 1, line: 2 }, schema })
// @ts-expect-error
Shop.get("/orders/{id}", { path: { orderId: 1 } })
// @ts-expect-error
Shop.delete("/orders/{id}")
// @ts-expect-error
Shop.download("/reports", { to: "a.csv", path: { id: 1 } })
// @ts-expect-error
Shop.file("/reports/{id}")
// @ts-expect-error A misspelt option is still refused.
Shop.get("/orders", { query: {}, acept: [404] })

// The same holds for pages, whose `next` keeps the type of its reply.
const pages = Shop.pages("/{shop}", { path: { shop: 1 }, schema, next: ({ body }) => ({ url: body.next }) })
expectTypeOf<Stream.Success<typeof pages>["body"]>().toEqualTypeOf<typeof schema.Type>()
Shop.pages("/search", { method: "POST", body: {}, next: () => undefined })
Shop.pages("/search", { method: flag ? "POST" : "GET", body: {}, next: "link" })
// @ts-expect-error
Shop.pages("/orders", { path: { shop: 1 }, schema, next: ({ body }) => ({ url: body.next }) })
// @ts-expect-error
Shop.pages("/{shop}", { next: "link" })
// @ts-expect-error
Shop.pages("/search", { body: {}, next: "link" })

// Generic helpers and explicit type arguments compile.
export const helpers = [
  <Body>(body: Body) => Shop.post("/orders/{id}", { body, path: { id: 1 } }),
  <Form extends RestClient.Fields>(form: Form) => Shop.post("/", { form }),
  <Url extends string>(url: Url) => [Shop.get(url), Shop.get(url, { path: { id: 1 } })],
  <Url extends `/${string}`, Key extends string>(url: Url, path: Record<Key, string>) => Shop.get(url, { path }),
  <Path extends Record<string, string>>(path: Path) => Shop.get("/orders/{id}", { path }),
  <Given extends RestClient.VerbOptions>(given: Given) => [
    Shop.get("/{id}", given),
    Shop.put("/", { ...given, body: 1 })
  ],
  <A>(given: RestClient.PagesOptions<A>): Stream.Stream<RestClient.Page<A>, unknown, unknown> =>
    Shop.pages("/{id}", given),
  <A, I>(codec: Schema.Codec<A, I>): RestClient.Call<A> =>
    Effect.map(Shop.get("/{id}", { schema: codec, path: { id: 1 } }), ({ body }) => body),
  (...given: Parameters<RestClient.Method>) => Shop.get(...given),
  (...given: Parameters<typeof Shop.download>) => Shop.download(...given),
  Shop.get<typeof schema.Type>("/{id}", { schema, path: { id: 1 } }),
  Shop.download<true>("/{id}", { to: "a", checksum: true, path: { id: 1 } }),
  Effect.flatMap(Effect.succeed(text), Shop.get)
] as const
export const plain: (url: string, given?: RestClient.VerbOptions) => RestClient.Call<RestClient.Reply<unknown>> =
  Shop.get
