// What needs no real server: the fake on every store, options, part sizes and paging.
import { Effect, Schema } from "effect"
import { Activity, Runs, Watches, Workflow } from "effect-pulse"
import * as S3 from "effect-pulse/S3"
import { TestS3 } from "effect-pulse/testing"
import { expect, it } from "vitest"
import { largestObject, partSize } from "../../src/activities/transfer/objects/parts.ts"
import { toRemote } from "../../src/activities/s3/bucketRemote.ts"
import { FileError } from "../../src/activities/transfer/Volume.ts"
import { fakeServer } from "../../src/testing/fakeServer.ts"
import { MemoryBucket } from "../../src/testing/MemoryBucket.ts"
import { failureOf, withHandlers } from "../support/clients.ts"
import { hash } from "../support/files.ts"
import { httpServer } from "../support/sockets.ts"
import { onEveryStore } from "../support/stores.ts"
import { exactly, startWorker, unavailable } from "../support/world.ts"
import { Drop, MiB, withDrop } from "./support.ts"

const credentials = { accessKeyId: "key", secretAccessKey: "secret" }

onEveryStore((test) => {
  const Import = Workflow.make("Import", { payload: S3.Entry })
  const Check = Activity.make("Check", { payload: Schema.String })
  const watch = Drop.watch("in", {
    path: "in",
    every: 10_000,
    ready: { stableFor: 0 },
    workflow: Import,
    payload: (file) => file,
    onSuccess: { moveTo: "done" },
    onFailure: { moveTo: "failed" }
  })
  const setUp = Effect.fnUntraced(function* (check) {
    const bucket = TestS3.make({ "in/a": "one" })
    yield* startWorker([
      watch,
      bucket.implement(Drop),
      Import.implement(({ path }) => Check.execute(path)),
      Check.implement((path) => Effect.flatMap(Drop.read({ path }), (text) => check(text, bucket)))
    ])
    yield* Effect.sleep("1 minute")
    return () => Object.fromEntries(bucket.keys().map((key) => [key, bucket.text(key)]))
  })

  test("gives a run to an object that replaces a watched one under the same size and time", function* () {
    const seen = []
    const contents = yield* setUp((text, bucket) =>
      Effect.sync(() => void (seen.push(text) === 1 && bucket.put("in/a", "two")))
    )
    expect({ seen, objects: contents() }).toEqual({ seen: ["one", "two"], objects: { "done/a": "two" } })
  })

  test("serves a tenant's watch that is created at run time", function* () {
    const [bucket, seen] = [TestS3.make({ "in/a": "one", "in/a.done": "" }), []]
    const importing = Import.implement((file) =>
      Effect.map(
        Drop.for("acme").read({ path: file.path, expected: file }),
        (text) => void seen.push({ text, etagLength: file.etag?.length })
      )
    )
    yield* startWorker([importing, TestS3.implement(Drop, () => bucket)])
    const plan = { path: "in", ready: { marker: "{name}.done" }, workflow: Import, onSuccess: "remove" }
    yield* Watches.create("acme", { client: Drop.for("acme"), ...plan })
    yield* Effect.sleep("3 minutes")
    expect({ seen, keys: bucket.keys() }).toEqual({ seen: [{ text: "one", etagLength: 16 }], keys: [] })
  })

  test("has a resumed run read its object from among the failed ones", function* () {
    const seen = []
    const contents = yield* setUp((text) => (seen.push(text) === 1 ? Effect.die("A bug") : Effect.void))
    expect(contents()).toEqual({ "failed/a": "one" })
    const runs = yield* Runs.list({ status: "failed", workflow: "Import" })
    yield* Runs.resume(runs[0].id)
    yield* Effect.sleep("1 minute")
    expect({ seen, objects: contents() }).toEqual({ seen: ["one", "one"], objects: { "done/a": "one" } })
  })
})

onEveryStore(
  (test) =>
    test("copies an object once if each move is cut before its removal, also out of the failed ones", function* () {
      const Import = Workflow.make("Import", { payload: S3.Entry })
      const Check = Activity.make("Check")
      const [bucket, cut] = [new MemoryBucket(), new Set()]
      const lost = new FileError({ category: "NETWORK", code: "CONNECTION_LOST", message: "The test has cut it." })
      const { remove } = bucket
      bucket.remove = (key, etag) => (cut.has(key) ? remove(key, etag) : (cut.add(key), Effect.fail(lost)))
      bucket.put("in/a", new Uint8Array(1), -60_000)
      yield* startWorker([
        fakeServer(toRemote(bucket)).handlerFor("drop"),
        Import.implement(() => Check.execute()),
        Check.implement(() => (cut.size === 0 ? Effect.die("A bug") : Effect.void))
      ])
      const moves = { onSuccess: { moveTo: "done" }, onFailure: { moveTo: "failed" } }
      yield* Watches.create("in", { client: Drop, path: "in", ready: { stableFor: 0 }, workflow: Import, ...moves })
      yield* Effect.sleep("1 minute")
      expect([...bucket.objects.keys()]).toEqual(["failed/a"])
      yield* Effect.andThen(Runs.resumeAll({}), Effect.sleep("1 minute"))
      expect({ cut: [...cut], keys: [...bucket.objects.keys()] }).toEqual({
        cut: ["in/a", "failed/a"],
        keys: ["done/a"]
      })
    }),
  ["memory"]
)

onEveryStore(
  (test) => {
    const Import = Workflow.make("Import", { payload: S3.Entry })
    const plan = { client: Drop, path: "/in", ready: { stableFor: 0 }, workflow: Import }

    test("leaves an object whose moveTo is another name for the watched folder", function* () {
      const [bucket, seen] = [TestS3.make({ "in/a": "one" }), []]
      yield* startWorker([
        bucket.implement(Drop),
        Import.implement(({ name }) => Effect.sync(() => void seen.push(name)))
      ])
      yield* Watches.create("in", { ...plan, onSuccess: { moveTo: "in" } })
      yield* Effect.sleep("3 minutes")
      const [{ id }] = yield* Runs.list({ status: "failed" })
      expect({ seen, keys: bucket.keys() }).toEqual({ seen: ["a"], keys: ["in/a"] })
      expect(JSON.stringify((yield* Runs.describe(id)).outcome)).toContain(
        "another name for the folder that is watched"
      )
    })

    test("reads only its own version of an object, with or without a leading slash", function* () {
      const [bucket, seen] = [TestS3.make({ "in/a": "one" }), []]
      const read = Effect.map(Drop.read({ path: "in/a" }), (text) => void seen.push(text))
      yield* startWorker([bucket.implement(Drop), Import.implement(() => Effect.delay(read, "30 seconds"))])
      yield* Effect.andThen(Watches.create("in", plan), Effect.sleep("10 seconds"))
      bucket.put("in/a", "two")
      yield* Effect.sleep("3 minutes")
      expect(seen).toEqual(["two"])
    })
  },
  ["memory"]
)

it("keeps tenants apart, reports each delivery, and does not repeat one for a retried handler", async () => {
  const [buckets, records] = [{ acme: TestS3.make(), other: TestS3.make() }, []]
  const onTransfer = (record) => Effect.sync(() => records.push(record))
  const Send = Activity.make("Send", { retry: exactly(0) })
  const send = Send.implement(
    Effect.fnUntraced(function* (_, attempt) {
      yield* Drop.for("acme").write({ path: "a", content: "text" })
      if (attempt.number === 1) yield* Effect.fail(unavailable)
    })
  )
  buckets.acme.failNext({ operation: "write" })
  await withHandlers([send, TestS3.implement(Drop, (tenant) => buckets[tenant], { onTransfer })], Send.execute())
  expect({ acme: buckets.acme.keys(), other: buckets.other.keys() }).toEqual({ acme: ["a"], other: [] })
  expect(records).toMatchObject([{ tenant: "acme", direction: "upload", path: "a", bytes: 4, sha256: hash("text") }])
})

it("refuses an option that only SFTP has", async () => {
  const write = Drop.write({ path: "a", content: "", reply: { path: "b" } })
  expect(await failureOf(withHandlers([TestS3.make().implement(Drop)], write))).toMatchObject({
    code: "INVALID_OPTION",
    message: `S3's write has no option "reply", which only SFTP has. Leave it out.`
  })
})

it.each([
  [{ credentials: undefined }, "needs credentials"],
  [{ credentials: { ...credentials, secretAccessKey: "hidden\n" } }, "secretAccessKey must be ASCII"],
  [{ bucket: "s3://drop" }, "bucket must be a name"],
  [{ endpoint: "http://me:hidden@127.0.0.1" }, "with no login"],
  [{ forcePathStyle: true }, 'Did you mean "pathStyle"?']
])("refuses the handler's options %j at once", async (options, problem) => {
  const { url: endpoint } = await httpServer((response) => response.end())
  const { code, message } = await failureOf(
    withDrop({ bucket: "drop", endpoint, credentials, ...options }, Effect.void)
  )
  expect({ code, message }).toEqual({ code: "INVALID_OPTION", message: expect.stringContaining(problem) })
  expect(message).not.toContain("hidden")
})

it("fits every object into 10,000 parts", () => {
  const totals = [1, 80_000 * MiB, 80_000 * MiB + 1, 5 * 1024 ** 4, largestObject]
  expect(totals.map((total) => partSize(1, total) / MiB)).toEqual([8, 8, 9, 525, 1024])
  expect([1000, 1001, 10_000].map((number) => partSize(number, undefined) / MiB)).toEqual([8, 16, 1024])
})

it("follows a listing through an empty page and a repeated folder, and refuses one that is cut short", async () => {
  const object = (key) => `<Contents><Key>${key}</Key><Size>1</Size></Contents>`
  const next = (token) => `<IsTruncated>true</IsTruncated><NextContinuationToken>${token}</NextContinuationToken>`
  const folder = "<CommonPrefixes><Prefix>d/</Prefix></CommonPrefixes>"
  const pages = { null: object("a+b%2B") + folder + next(1), 1: next(2), 2: object("c%01") + folder }
  const { url: endpoint } = await httpServer((response, { url }) => {
    const page = pages[new URLSearchParams(url.split("?")[1]).get("continuation-token")]
    response.end(`<ListBucketResult><Name>drop</Name><EncodingType>url</EncodingType>${page}</ListBucketResult>`)
  })
  const list = () => withDrop({ bucket: "drop", endpoint, credentials }, Drop.list({ path: "/" }))
  expect((await list()).map(({ name }) => name)).toEqual(["a b+", "c\u0001", "d"])
  pages[1] = "<IsTruncated>true</IsTruncated>"
  expect((await failureOf(list())).code).toBe("PROTOCOL_ERROR")
})
