// Replies that AWS and its look-alikes give, and the servers of the other tests do not.
import { Effect } from "effect"
import { expect, it } from "vitest"
import { failureOf } from "../support/clients.ts"
import { httpServer } from "../support/sockets.ts"
import { Drop, kindOf, withDrop } from "./support.ts"

const credentials = { accessKeyId: "key", secretAccessKey: "secret" }
const error = (code) => `<Error><Code>${code}</Code></Error>`
const usual = {
  HEAD: [404],
  list: [200, "<ListBucketResult><Name>drop</Name></ListBucketResult>"],
  begin: [200, "<InitiateMultipartUploadResult><UploadId>1</UploadId></InitiateMultipartUploadResult>"],
  "part 1": [200, "", { etag: "p" }],
  listParts: [200, "<ListPartsResult><Part><PartNumber>1</PartNumber><ETag>p</ETag></Part></ListPartsResult>"],
  complete: [200, "<CompleteMultipartUploadResult><ETag></ETag></CompleteMultipartUploadResult>"],
  abort: [204]
}

/** An empty bucket. `answer(kind, count, request)` may give another `[status, body, headers]`. */
const bucket = async (answer) => {
  const kinds = []
  const count = (kind) => kinds.filter((each) => each === kind).length
  const { url: endpoint } = await httpServer((response, request) => {
    const kind = kindOf(request)
    kinds.push(kind)
    const [status, body, headers] = answer(kind, count(kind), request) || usual[kind]
    response.writeHead(status, headers).end(body)
  })
  return { options: { bucket: "drop", endpoint, credentials }, count }
}
const write = Drop.write({ path: "a", content: "text" })

it.each([`${error("InternalError")}\n`, "   "])(
  "does not take a completion's status 200 with the body %j for a delivery",
  async (body) => {
    const { count, options } = await bucket((kind, count) => kind === "complete" && count === 1 && [200, body])
    await withDrop(options, write)
    expect(count("complete")).toBe(2)
  }
)

it("finds the object of a server that forgets the upload while it still joins the parts", async () => {
  let mark
  const { count, options } = await bucket((kind, number, { headers }) => {
    mark ??= headers["x-amz-meta-pulse-delivery"]
    if (kind === "complete") return [504, error("GatewayTimeout")]
    if (kind === "listParts") return [404, error("NoSuchUpload")]
    const object = { etag: "o", "content-length": 4, "x-amz-meta-pulse-delivery": mark }
    return kind === "HEAD" && number > 4 && [200, "", object]
  })
  expect(await withDrop(options, write)).toEqual({ bytes: 4 })
  expect({ parts: count("part 1"), completions: count("complete") }).toEqual({ parts: 1, completions: 1 })
})

it("begins a new upload after a conflict, as AWS requires", async () => {
  const { count, options } = await bucket((kind, _, { url }) => {
    if (kind === "begin") return [200, usual.begin[1].replace("1", count("begin"))]
    if (url.includes("uploadId=2") && kind === "complete") return [409, error("ConditionalRequestConflict")]
    return kind === "listParts" && count("abort") > 0 && [404, error("NoSuchUpload")]
  })
  await withDrop(options, write)
  expect({ parts: count("part 1"), completions: count("complete") }).toEqual({ parts: 2, completions: 2 })
})

it("names the option for a server that refuses conditions, and then sends none", async () => {
  const { options } = await bucket((_, __, { headers }) => headers["if-none-match"] && [501, error("NotImplemented")])
  expect((await failureOf(withDrop(options, write))).message).toContain("conditionalWrites: false")
  await withDrop({ ...options, conditionalWrites: false }, write)
})

it("refuses an object that the server unpacks as it sends it", async () => {
  const { options } = await bucket((kind) =>
    kind === "HEAD" ? [200, "", { etag: "o", "content-length": 4 }] : [200, "more than four", { etag: "o" }]
  )
  expect((await failureOf(withDrop(options, Drop.read({ path: "a" })))).code).toBe("PROTOCOL_ERROR")
})

it("reads the credentials again when a HEAD, which has no body, finds their token expired", async () => {
  const { options } = await bucket(
    (_, __, { headers }) => headers["x-amz-security-token"] === "1" && [400, error("ExpiredToken")]
  )
  let token = 0
  const source = Effect.sync(() => ({ ...options, credentials: { ...credentials, sessionToken: String(++token) } }))
  expect(await withDrop(source, Drop.exists({ path: "a" }))).toBe(false)
})

it("retries a HEAD that was refused for the worker's clock, and no other", async () => {
  const date = new Date(Date.now() + 3_600_000).toUTCString()
  const once = await bucket((kind, count) => kind === "HEAD" && count === 1 && [403, "", { date }])
  const always = await bucket(() => [403, "", { date }])
  expect({
    exists: await withDrop(once.options, Drop.exists({ path: "a" })),
    code: (await failureOf(withDrop(always.options, Drop.exists({ path: "a" })))).code
  }).toEqual({ exists: false, code: "PERMISSION_DENIED" })
})

it("names a refused login, which a HEAD cannot tell from a missing permission", async () => {
  const { options } = await bucket(() => [403, error("SignatureDoesNotMatch")])
  expect(await failureOf(withDrop(options, write))).toMatchObject({
    code: "LOGIN_FAILED",
    message: expect.stringMatching(/SignatureDoesNotMatch.* check the handler's credentials\.$/)
  })
})
