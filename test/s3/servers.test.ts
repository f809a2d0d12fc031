import { fork } from "node:child_process"
import { once } from "node:events"
import { readdirSync, readFileSync, utimesSync, writeFileSync } from "node:fs"
import { NodeServices } from "@effect/platform-node"
import { Effect, Fiber, Layer, Redacted, Schedule, Stream } from "effect"
import { Engine, Runs, Worker, Workflow } from "effect-pulse"
import * as NodeS3 from "effect-pulse/NodeS3"
import * as S3 from "effect-pulse/S3"
import * as Sqlite from "effect-pulse/Sqlite"
import { TestSftp } from "effect-pulse/testing"
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest"
import { seededRandom } from "../../src/internal/random.ts"
import { failureOf, Partner, withHandlers } from "../support/clients.ts"
import { folderWith, hash, noise } from "../support/files.ts"
import { bundled } from "../support/processes.ts"
import { proxyTo } from "../support/sockets.ts"
import { exactly } from "../support/world.ts"
import { rclone, seaweedfs, startS3 } from "./servers.ts"
import { Drop, inspecting, intercepting, MiB, withDrop } from "./support.ts"

/** Two parts. */
const content = noise(8 * MiB + 100_000)
const retry = exactly(0, 2)
const errorOf = (promise) => failureOf(promise).then((error) => error.reason?.error ?? error)

// SeaweedFS holds writes up in its first 15 seconds, which pass while rclone is tested.
const servers = new Map()
beforeAll(() => Promise.all([rclone, seaweedfs].map(async (kind) => servers.set(kind, await startS3(kind)))))
afterAll(() => Promise.all([...servers.values()].map((server) => server.stop())))

describe.each([rclone, seaweedfs])("$name", (kind) => {
  let server, bucket
  beforeAll(() => void (bucket = inspecting((server = servers.get(kind)))))
  const run = (effect, { endpoint } = server.options) => withDrop({ ...server.options, endpoint }, effect)
  const through = (fault) => intercepting(server.port, fault)
  const localFile = () => `${folderWith({ file: content })}/file`
  const stateOf = async (key) => {
    const found = await bucket.get(key)
    return { content: found && (found.length > 100 ? hash(found) : String(found)), uploads: await bucket.uploads(key) }
  }
  const delivered = { content: hash(content), uploads: [] }

  it("writes, reads, lists and removes objects with odd keys", async () => {
    const names = ["a b+c", "100%25 & <x>", "q?x=1#y", "späť 日本 🙂", "'\"=;,@", "empty"].sort()
    const textOf = (name) => (name === "empty" ? "" : name)
    await run(function* () {
      for (const name of names) yield* Drop.write({ path: `odd +/${name}`, content: textOf(name) })
      yield* Drop.write({ path: "/odd +/sub/x.csv", content: "x", doneFile: "{name}.done" })
      const entries = yield* Drop.list({ path: "odd +", recursive: true })
      expect(entries.map(({ path }) => path)).toEqual(
        [...names, "sub", "sub/x.csv", "sub/x.csv.done"].sort().map((name) => `odd +/${name}`)
      )
      for (const entry of entries.filter(({ name }) => names.includes(name))) {
        expect(yield* Drop.read({ path: entry.path, expected: entry })).toBe(textOf(entry.name))
        yield* Drop.remove(entry)
        expect(yield* Drop.exists(entry)).toBe(false)
      }
      expect(yield* Drop.list({ path: "nothing/here" })).toEqual([])
      expect((yield* Drop.list({ path: "/" })).map(({ path }) => path)).toContain("/odd +")
    })
    expect(await bucket.uploads("odd +/empty")).toEqual([])
  })

  it("streams into an object and out of it, and copies between it and SFTP", async () => {
    const partner = TestSftp.make({ "/out/a": content })
    await withHandlers([NodeS3.implement(Drop, server.options), partner.implement(Partner)], function* () {
      yield* Drop.upload({ from: Partner.file("/out/a"), to: "copied" })
      yield* Drop.writeStream({ path: "streamed", content: Drop.stream({ path: "copied", offset: 8 * MiB }) })
      yield* Partner.upload({ from: Drop.file("streamed"), to: "/out/b" })
    })
    expect(await stateOf("copied")).toEqual(delivered)
    expect(hash(partner.bytes("/out/b"))).toBe(hash(content.subarray(8 * MiB)))
  })

  it("overwrites only when asked, also if the name is taken during the upload", async () => {
    const proxy = await through((request) => (request === "part 1" ? bucket.put("taken", "theirs") : undefined))
    expect(await errorOf(run(Drop.write({ path: "taken", content: "ours" }), proxy))).toMatchObject({
      code: "FILE_EXISTS"
    })
    expect(await stateOf("taken")).toEqual({ content: "theirs", uploads: [] })
    await run(Drop.write({ path: "taken", content: "ours", overwrite: true }))
    expect(await stateOf("taken")).toEqual({ content: "ours", uploads: [] })
  })

  it("writes blindly only to a server that is said to honour conditions", async () => {
    await bucket.put("blind", "theirs")
    const { endpoint } = await through((request) => (request === "HEAD" ? [403, "AccessDenied"] : undefined))
    const conditionalWrites = kind === seaweedfs
    const write = withDrop(
      { ...server.options, endpoint, conditionalWrites },
      Drop.write({ path: "blind", content: "x" })
    )
    expect((await errorOf(write)).code).toBe(conditionalWrites ? "FILE_EXISTS" : "PERMISSION_DENIED")
    expect(await stateOf("blind")).toEqual({ content: "theirs", uploads: [] })
  })

  it.each(["stays", "is taken"])("completes once after a lost reply, where the object %s", async (fate) => {
    const path = `lost/${fate}`
    const proxy = await through(async (request, _, pass) => {
      if (request !== "complete") return undefined
      await pass()
      if (fate === "is taken") await bucket.take(path)
      return "cut"
    })
    expect(await run(Drop.write({ path, content: "once", retry }), proxy)).toEqual({ bytes: 4 })
    expect({ ...(await stateOf(path)), completions: proxy.count("complete") }).toEqual({
      content: fate === "stays" ? "once" : undefined,
      uploads: [],
      completions: 1
    })
  })

  it("does not take an upload that the server has lost for a delivery", async () => {
    const proxy = await through(async (request) => {
      if (request !== "complete") return undefined
      // rclone keeps its uploads in memory, and a lifecycle rule aborts old ones.
      if (kind === rclone) await server.restart()
      for (const UploadId of await bucket.uploads("expired"))
        await server.sdk.abortMultipartUpload({ Bucket: "drop", Key: "expired", UploadId })
      return "cut"
    })
    expect((await errorOf(run(Drop.write({ path: "expired", content: "x", retry }), proxy))).code).toBe(
      "DELIVERY_UNKNOWN"
    )
  })

  it.each(["begin", "part 1", "complete"])("delivers after a cut before %s", async (cut) => {
    const proxy = await through((request, count) => (request === cut && count === 1 ? "cut" : undefined))
    await run(Drop.write({ path: `cut/${cut}`, content: "whole", retry }), proxy)
    expect(await stateOf(`cut/${cut}`)).toEqual({ content: "whole", uploads: [] })
  })

  it.each([
    { source: "a local file", changedAt: undefined, firstParts: 1 },
    { source: "a local file", changedAt: 5, firstParts: 2 },
    { source: "SFTP", changedAt: undefined, firstParts: 1 },
    { source: "SFTP", changedAt: 8 * MiB - 50, firstParts: 2 }
  ])("resumes from $source unless that has changed under its size and time (at $changedAt)", async (row) => {
    const { changedAt, firstParts, source } = row
    const [path, to, sent] = [localFile(), `resumed/${source}/${firstParts}`, Buffer.from(content)]
    const partner = TestSftp.make({ "/file": sent })
    utimesSync(path, 1000, 1000)
    const stored = Promise.withResolvers()
    const proxy = await through(async (request, count) => {
      if (request !== "part 2" || count > 1) return undefined
      await stored.promise
      if (changedAt) writeFileSync(path, sent.fill(7, changedAt, changedAt + 20))
      utimesSync(path, 1000, 1000)
      return [400, "RequestTimeout"]
    })
    const drop = NodeS3.implement(Drop, {
      ...server.options,
      endpoint: proxy.endpoint,
      onProgress: () => stored.resolve()
    })
    const [from, checksum] = source === "SFTP" ? [Partner.file("/file"), false] : [path, true]
    const result = await withHandlers([drop, partner.implement(Partner)], Drop.upload({ from, to, retry, checksum }))
    expect({ ...result, ...(await stateOf(to)), firstParts: proxy.count("part 1") }).toEqual({
      bytes: sent.length,
      sha256: checksum ? hash(sent) : undefined,
      content: hash(sent),
      uploads: [],
      firstParts
    })
  })

  it("does not take an upload that the server has dropped with an error for a delivery", async () => {
    const proxy = await through(async (request, _count, _pass, { url }) => {
      if (request !== "complete") return undefined
      const UploadId = new URLSearchParams(url.split("?")[1]).get("uploadId")
      await server.sdk.abortMultipartUpload({ Bucket: "drop", Key: "dropped", UploadId })
      return [200, "InternalError"]
    })
    expect((await errorOf(run(Drop.write({ path: "dropped", content: "x", retry }), proxy))).code).toBe(
      "DELIVERY_UNKNOWN"
    )
  })

  it("sends a part again in place, so that a stream with one try outlasts a busy server", async () => {
    const proxy = await through((request, count) =>
      request === "part 1" && count === 1 ? [503, "SlowDown"] : undefined
    )
    await run(Drop.writeStream({ path: "busy", content: Stream.make(Buffer.from("once")) }), proxy)
    expect(await stateOf("busy")).toEqual({ content: "once", uploads: [] })
  })

  it("resumes on another worker after kill -9", async () => {
    const filename = `${folderWith()}/pulse.db`
    const proxy = await through((request, count) =>
      request === "part 2" && count === 1 ? new Promise(() => {}) : undefined
    )
    const options = { ...server.options, endpoint: proxy.endpoint }
    const call = Drop.upload({ from: localFile(), to: "killed", taskList: "s3", timeouts: { heartbeat: 2000 } })
    const upload = Workflow.make("Send").implement(() => Effect.asVoid(call))
    const worker = (given) => Layer.build(Worker.layer({ lease: 1500, ...given }))
    const program = Effect.gen(function* () {
      const first = fork(bundled("test/s3/worker.ts"), [JSON.stringify({ filename, options })])
      onTestFinished(() => void first.kill("SIGKILL"))
      yield* worker({ handlers: [upload] })
      const sending = yield* Effect.forkChild(Workflow.make("Send").execute(undefined, { id: "send" }))
      const hasPart = (run) => run.activities?.[0]?.checkpoint?.bytes === 8 * MiB
      yield* Effect.repeat(
        Effect.orElseSucceed(Runs.describe("send"), () => ({})),
        { until: hasPart, schedule: Schedule.spaced(50) }
      )
      yield* Effect.promise(() => (first.kill("SIGKILL"), once(first, "exit")))
      yield* worker({ handlers: [NodeS3.implement(Drop, options)], taskList: "s3" })
      yield* Fiber.join(sending)
    })
    await Effect.runPromise(Effect.provide(Effect.scoped(program), [Sqlite.layer({ filename }), NodeServices.layer]))
    expect({ ...(await stateOf("killed")), firstParts: proxy.count("part 1") }).toEqual({ ...delivered, firstParts: 1 })
  })

  it("aborts an upload that fails, and one that is cancelled", async () => {
    const failing = await through((request) => (request === "part 1" ? [400, "RequestTimeout"] : undefined))
    const error = await errorOf(run(Drop.write({ path: "aborted", content: "x", retry }), failing))
    expect({ code: error.code, tries: failing.count("part 1") }).toEqual({ code: "REQUEST_TIMEOUT", tries: 3 })
    const began = Promise.withResolvers()
    const stalling = await through((request) => (request === "part 1" ? new Promise(began.resolve) : undefined))
    await run(
      Effect.race(
        Drop.write({ path: "aborted", content: "x" }),
        Effect.promise(() => began.promise)
      ),
      stalling
    )
    expect(await stateOf("aborted")).toEqual({ content: undefined, uploads: [] })
  })

  it("delivers an upload and a download whose connections are cut at seeded points", async () => {
    const random = seededRandom(`${process.env.SEED ?? ""} ${kind.name}`)
    const local = folderWith()
    const calls = [
      Drop.upload({ from: localFile(), to: "cuts", retry: exactly(0, 4) }),
      Drop.download({ from: "cuts", to: `${local}/file`, retry: exactly(0, 4) })
    ]
    for (const call of calls) {
      const cuts = [1, 2, 3, 4].map(() => Math.floor(content.length ** random.nextDoubleUnsafe()) + 1)
      const { port } = await proxyTo(server.port, (connection) => ({ after: cuts[connection - 1] }))
      expect(await run(call, { endpoint: `http://127.0.0.1:${port}` }), `cuts at ${cuts}`).toEqual({
        bytes: content.length
      })
    }
    expect({ files: readdirSync(local), content: hash(readFileSync(`${local}/file`)) }).toEqual({
      files: ["file"],
      content: hash(content)
    })
  })

  it("starts a download over if only the ETag shows that its object has changed", async () => {
    const second = Buffer.from(content).fill(7, 5, 50)
    await bucket.put("changing", content)
    const { etag } = await run(Drop.stat({ path: "changing" }))
    let [copied, replaced] = [0]
    const replacing = await through(() => (copied > 0 ? (replaced ??= bucket.put("changing", second)) : undefined))
    const cutting = await proxyTo(Number(new URL(replacing.endpoint).port), () => ({
      after: replaced ? Infinity : 8 * MiB
    }))
    const to = `${folderWith()}/file`
    const options = {
      ...server.options,
      endpoint: `http://127.0.0.1:${cutting.port}`,
      onProgress: ({ bytes }) => void (copied = bytes)
    }
    await withDrop(options, Drop.download({ from: "changing", to, retry }))
    expect(hash(readFileSync(to))).toBe(hash(second))
    const expected = { ...(await run(Drop.stat({ path: "changing" }))), etag }
    expect((await errorOf(run(Drop.read({ path: "changing", expected })))).code).toBe("SOURCE_REPLACED")
  })

  it("names the cause of an error, and no secret", async () => {
    const failing = (options, call) => errorOf(withDrop({ ...server.options, ...options }, call))
    const { accessKeyId } = server.options.credentials
    const credentials = { accessKeyId, secretAccessKey: Redacted.make("wrong-secret") }
    const echoing = await through(() => [400, "InvalidArgument", `Bad key ${accessKeyId} or to%2Fken`])
    const errors = [
      await failing({}, Drop.read({ path: "missing" })),
      await failing({}, Drop.remove({ path: "missing" })),
      await failing({ bucket: "other" }, Drop.exists({ path: "missing" })),
      await failing({ credentials }, Drop.list({ path: "/" })),
      await failing({}, Drop.write({ path: "a/../b", content: "" })),
      await failing(
        { endpoint: echoing.endpoint, credentials: { ...credentials, sessionToken: "to/ken" } },
        Drop.list({ path: "/" })
      ),
      await failing(
        { endpoint: (await through(() => [500, "InternalError"])).endpoint },
        Drop.write({ path: "a", content: "" })
      )
    ]
    expect(errors.map(({ category, code }) => `${category} ${code}`)).toEqual([
      "NOT_FOUND NO_SUCH_FILE",
      "NOT_FOUND NO_SUCH_FILE",
      "VALIDATION NO_SUCH_BUCKET",
      "AUTHENTICATION LOGIN_FAILED",
      "VALIDATION INVALID_PATH",
      "CLIENT_ERROR HTTP_400",
      "SERVICE_UNAVAILABLE HTTP_500"
    ])
    expect(errors.map(({ message }) => message).join()).not.toMatch(new RegExp(`wrong-secret|to%2Fken|${accessKeyId}`))
  })

  it("reads a tenant's credentials again once they are refused", async () => {
    const keys = [{ ...server.options.credentials, secretAccessKey: "outdated" }]
    const options = () => ({ ...server.options, credentials: keys.pop() ?? server.options.credentials })
    expect(await withDrop(options, Drop.for("acme").write({ path: "tenant", content: "x" }))).toEqual({ bytes: 1 })
  })

  it("reads a tenant's options again once its bucket is not found", async () => {
    const buckets = ["misspelt"]
    const options = () => ({ ...server.options, bucket: buckets.pop() ?? server.options.bucket })
    expect(await withDrop(options, Drop.for("acme").exists({ path: "absent" }))).toBe(false)
  })

  it("watches a folder, and moves each object once its run has ended", async () => {
    await bucket.put("inbox/a.csv", "one")
    const seen = []
    const Import = Workflow.make("Import", { payload: S3.Entry })
    const importing = Import.implement((file) => Effect.map(Drop.read(file), (text) => void seen.push(text)))
    const plan = { path: "inbox", every: 50, ready: { stableFor: 0 }, onSuccess: { moveTo: "archive" } }
    const handlers = [
      NodeS3.implement(Drop, server.options),
      importing,
      Drop.watch("in", { ...plan, workflow: Import, payload: (file) => file })
    ]
    const moved = Effect.repeat(
      Effect.promise(() => bucket.get("inbox/a.csv")),
      { until: (found) => !found, schedule: Schedule.spaced(20) }
    )
    const layer = Layer.provide(Worker.layer({ handlers }), [Engine.layerMemory, NodeServices.layer])
    await Effect.runPromise(Effect.provide(moved, layer))
    expect({ seen, archived: String(await bucket.get("archive/a.csv")) }).toEqual({ seen: ["one"], archived: "one" })
  })
})
