// Streams, and copies between servers.
import { readdirSync, readFileSync, writeFileSync } from "node:fs"
import { Deferred, Effect, Schema, Stream } from "effect"
import { Activity, RetryPolicy, Workflow } from "effect-pulse"
import * as NodeRest from "effect-pulse/NodeRest"
import * as NodeSftp from "effect-pulse/NodeSftp"
import { TestEngine, TestRest, TestSftp } from "effect-pulse/testing"
import { afterAll, beforeAll, expect, it } from "vitest"
import { Api, Bank, failureOf, Partner, withBank, withHandlers } from "../support/clients.ts"
import { folderWith, hash, noise } from "../support/files.ts"
import { httpServer, proxyTo } from "../support/sockets.ts"
import { startSshd } from "../support/sshd.ts"
import { exactly } from "../support/world.ts"

let sshd
beforeAll(async () => void (sshd = await startSshd()))
afterAll(() => sshd.stop())

const MiB = 1024 * 1024
const content = noise(12 * MiB + 5)
const cutAt = (after) => proxyTo(sshd.options.port, (connection) => (connection === 1 ? { after } : {}))
const through = ({ port }, options) => ({ ...sshd.options, port, ...options })
const hashOf = (stream) => Effect.map(Stream.runCollect(stream), (chunks) => hash(Buffer.concat(chunks)))
const onFakes = (handlers, effect) =>
  Effect.runPromise(Effect.provide(TestEngine.run(effect), TestEngine.layer(handlers)))

it("streams from an offset, and gives no byte twice after a cut", async () => {
  const [path, proxy] = [`${folderWith({ a: content })}/a`, await cutAt(5 * MiB)]
  const from = (offset) => hashOf(Bank.stream({ path, offset }))
  const found = await withBank(
    through(proxy),
    Effect.all([from(7), from(content.length), Effect.flip(from(content.length + 1))])
  )
  expect({ found, connections: proxy.connections }).toMatchObject({
    found: [hash(content.subarray(7)), hash(""), { code: "INVALID_OPTION" }],
    connections: 2
  })
})

it("fails a stream whose file has changed by the time of its retry", async () => {
  const [path, proxy] = [`${folderWith({ a: content })}/a`, await cutAt(5 * MiB)]
  const read = Stream.runForEach(Bank.stream({ path }), () =>
    Effect.sync(() => writeFileSync(path, "more", { flag: "a" }))
  )
  expect({ code: (await failureOf(withBank(through(proxy), read))).code, connections: proxy.connections }).toEqual({
    code: "SOURCE_CHANGED",
    connections: 2
  })
})

it("reads only a little ahead of a slow reader, and takes from a stream only what a stalled server has room for", async () => {
  const [folder, proxy] = [folderWith({ a: content }), await cutAt(Infinity)]
  const pause = Effect.flatMap(Effect.sleep(500), () => Effect.fail(proxy.bytes))
  expect(
    await failureOf(
      withBank(
        through(proxy),
        Stream.runForEach(Bank.stream({ path: `${folder}/a` }), () => pause)
      )
    )
  ).toBeLessThan(6 * MiB)

  const stalled = await proxyTo(sshd.options.port, () => ({ after: MiB, how: "stall" }))
  let taken = 0
  const endless = Stream.fromEffectRepeat(Effect.sync(() => (taken++, new Uint8Array(MiB))))
  await withBank(
    through(stalled),
    Effect.timeoutOption(Bank.writeStream({ path: `${folder}/b`, content: endless }), 1000)
  )
  expect({ stoppedEarly: taken < 16, isWritten: readdirSync(folder).includes("b") }).toEqual({
    stoppedEarly: true,
    isWritten: false
  })
})

it("beats as bytes move, waits for a slow reader, and does not hide one that hangs", async () => {
  const server = TestSftp.make({ "/a": new Uint8Array(6 * MiB) })
  const Copy = Activity.make("Copy", {
    payload: Schema.Int,
    timeouts: { heartbeat: "2 minutes" },
    retry: RetryPolicy.none
  })
  const trickle = Stream.mapEffect(Stream.range(1, 20), () =>
    Effect.delay(Effect.succeed(new Uint8Array(1)), "20 seconds")
  )
  const copy = Copy.implement((seconds) =>
    Effect.andThen(
      Stream.runForEach(Bank.stream({ path: "/a" }), () => Effect.sleep(seconds * 1000)),
      Effect.asVoid(Bank.writeStream({ path: "/b", content: trickle }))
    )
  )
  const { reason } = await onFakes(
    [copy, server.implement(Bank)],
    Effect.andThen(Copy.execute(100), Effect.flip(Copy.execute(200)))
  )
  expect({ size: server.bytes("/b").length, reason: reason._tag }).toEqual({ size: 20, reason: "HeartbeatTimeout" })
})

it.each([
  ["a function of the offset", (offset) => Stream.make(content.subarray(offset)), true],
  ["a function that ignores it", () => Stream.make(content), false]
])("writes %s whole after a cut", async (_, given, resumes) => {
  const [folder, proxy] = [folderWith(), await cutAt(8 * MiB)]
  const result = await withBank(
    through(proxy),
    Bank.writeStream({ path: `${folder}/a`, content: given, resume: resumes, window: 4 })
  )
  expect({
    result,
    files: readdirSync(folder),
    hash: hash(readFileSync(`${folder}/a`)),
    sentOnlyTheRest: proxy.bytesSent < 16 * MiB
  }).toEqual({ result: { bytes: content.length }, files: ["a"], hash: hash(content), sentOnlyTheRest: resumes })
})

it("starts a stream over if the server has lost some of what it confirmed", async () => {
  const [folder, proxy, offsets] = [folderWith(), await cutAt(8 * MiB), []]
  const from = (offset) => {
    if (offsets.push(Math.sign(offset)) === 2)
      writeFileSync(`${folder}/${readdirSync(folder)[0]}`, Buffer.alloc(MiB), { flag: "r+" })
    return Stream.make(content.subarray(offset))
  }
  await withBank(through(proxy), Bank.writeStream({ path: `${folder}/a`, content: from, resume: true, window: 4 }))
  expect({ offsets, hash: hash(readFileSync(`${folder}/a`)) }).toEqual({ offsets: [0, 1, 0], hash: hash(content) })
})

it("publishes nothing of a stream that fails, and gives that stream's error", async () => {
  const [folder, error] = [folderWith(), new Error("No more rows")]
  const failing = Stream.concat(Stream.make(content), Stream.fail(error))
  expect(await failureOf(withBank(sshd.options, Bank.writeStream({ path: `${folder}/a`, content: failing })))).toBe(
    error
  )
  expect(readdirSync(folder)).toEqual([])
})

it.each([true, false])(
  "lets streams use their own server on one connection, with shareConnections: %s",
  async (shareConnections) => {
    const [folder, proxy] = [folderWith({ a: content.subarray(0, 2 * MiB) }), await cutAt(Infinity)]
    await withBank(through(proxy, { maxConnections: 1, shareConnections }), function* () {
      const looking = Stream.tap(Bank.stream({ path: `${folder}/a` }), () => Bank.exists({ path: folder }))
      const streams = ["b", "c"].map((name) => Bank.writeStream({ path: `${folder}/${name}`, content: looking }))
      yield* Effect.all([...streams, Bank.upload({ from: Bank.file(`${folder}/a`), to: `${folder}/d` })], {
        concurrency: 3
      })
    })
    expect([..."bcd"].map((name) => hash(readFileSync(`${folder}/${name}`)))).toEqual(
      Array(3).fill(hash(content.subarray(0, 2 * MiB)))
    )
    expect(proxy.connections).toBe(1)
  }
)

it.each(["source", "destination"])("resumes a copy between servers after a cut at the %s", async (side) => {
  const [source, target] = await Promise.all(
    ["source", "destination"].map((each) => cutAt(each === side ? 8 * MiB : Infinity))
  )
  const folder = folderWith({ a: Buffer.concat([content, content]) })
  const starts = []
  const onProgress = ({ bytes }) => void (bytes === 0 && starts.push(0))
  const handlers = [
    NodeSftp.implement(Partner, through(source)),
    NodeSftp.implement(Bank, through(target, { onProgress }))
  ]
  await withHandlers(
    handlers,
    Bank.upload({ from: Partner.file(`${folder}/a`), to: `${folder}/b`, retry: exactly(0, 1) })
  )
  const { connections } = side === "source" ? source : target
  expect({ files: readdirSync(folder), hash: hash(readFileSync(`${folder}/b`)), starts, connections }).toEqual({
    files: ["a", "b"],
    hash: hash(readFileSync(`${folder}/a`)),
    starts: [0],
    connections: 2
  })
})

it.each(["source", "destination"])("resumes a copy from a URL after a cut at the %s", async (side) => {
  const [folder, target] = [folderWith(), await cutAt(side === "destination" ? 8 * MiB : Infinity)]
  const written = Deferred.makeUnsafe()
  const server = await httpServer((response, { headers }, count) => {
    const from = Number(/\d+/.exec(headers.range ?? "0"))
    const range = from > 0 && { "content-range": `bytes ${from}-${content.length - 1}/${content.length}` }
    response.writeHead(range ? 206 : 200, { etag: '"1"', "content-length": content.length - from, ...range })
    if (side === "destination" || count > 1) return response.end(content.subarray(from))
    response.write(content.subarray(0, 8 * MiB))
    Effect.runPromise(Deferred.await(written)).then(() => response.destroy())
  })
  const onProgress = ({ bytes }) => (bytes > MiB ? Effect.asVoid(Deferred.succeed(written, true)) : undefined)
  const handlers = [
    NodeRest.implement(Api, { baseUrl: server.url }),
    NodeSftp.implement(Bank, through(target, { onProgress }))
  ]
  await withHandlers(
    handlers,
    Bank.upload({ from: Api.file("/a"), to: `${folder}/a`, window: 4, retry: exactly(0, 1) })
  )
  expect({
    files: readdirSync(folder),
    hash: hash(readFileSync(`${folder}/a`)),
    askedForRange: server.requests.map(({ headers }) => "range" in headers)
  }).toEqual({ files: ["a"], hash: hash(content), askedForRange: [false, true] })
})

it("copies between fakes in a workflow, passes the source's error on, and refuses a stream there", async () => {
  const [partner, bank, sent] = [TestSftp.make({ "/a": "rows" }), TestSftp.make(), []]
  const api = TestRest.implement(
    Api,
    ({ body, path, tenant }) => (
      body && sent.push(`${Buffer.from(body)}`),
      path === "/none" ? { status: 404 } : { body: `${path} of ${tenant}` }
    )
  )
  const Flow = Workflow.make("Flow", { success: Schema.Array(Schema.String) })
  const flow = Flow.implement(
    Effect.fnUntraced(function* () {
      yield* Bank.upload({ from: Partner.file("/a"), to: "/a" })
      yield* Bank.upload({ from: Api.for("acme").file("/{id}", { path: { id: 7 } }), to: "/b" })
      yield* Api.put("/", { file: Partner.file("/a") })
      const failing = [
        Bank.upload({ from: Api.file("/none"), to: "/c" }),
        Bank.upload({ from: Partner.file("/none"), to: "/c" }),
        Bank.upload({ from: Api.file("/", { headers: { authorization: "secret" } }), to: "/c" }),
        Stream.runDrain(Bank.stream({ path: "/a" })),
        Bank.writeStream({ path: "/c", content: Stream.empty })
      ]
      return yield* Effect.forEach(failing, (call) =>
        Effect.map(Effect.flip(call), ({ _tag, code }) => `${_tag} ${code}`)
      )
    })
  )
  expect(await onFakes([flow, api, partner.implement(Partner), bank.implement(Bank)], Flow.execute())).toEqual([
    "RestError HTTP_404",
    "SftpError NO_SUCH_FILE",
    "RestError SECRET_IN_WORKFLOW",
    ...Array(2).fill("SftpError STREAM_IN_WORKFLOW")
  ])
  expect({ texts: bank.paths().map(bank.text), sent }).toEqual({ texts: ["rows", "/7 of acme"], sent: ["rows"] })
})

it("never starts a Stream over, since it may go on from where it was", async () => {
  const [folder, proxy] = [folderWith(), await cutAt(MiB)]
  const chunks = Array.from({ length: 12 }, (_, n) => content.subarray(n * MiB, (n + 1) * MiB)).values()
  const write = Bank.writeStream({ path: `${folder}/a`, content: Stream.fromIterable(chunks, { chunkSize: 1 }) })
  expect({ category: (await failureOf(withBank(through(proxy), write))).category, files: readdirSync(folder) }).toEqual(
    { category: "NETWORK", files: [] }
  )
})

it.each([
  ["a retry for a Stream", { content: Stream.empty, retry: {} }],
  ["a resume for a Stream", { content: Stream.empty, resume: true }],
  ["numbers", { content: Stream.make(1, 2) }],
  ["a string", { content: "text" }]
])("refuses to write %s", async (_, options) => {
  const folder = folderWith()
  const { code } = await failureOf(withBank(sshd.options, Bank.writeStream({ path: `${folder}/a`, ...options })))
  expect({ code, files: readdirSync(folder) }).toEqual({ code: "INVALID_OPTION", files: [] })
})

it("reads only the version that is expected, in every way, and copies no file onto itself", async () => {
  const folder = folderWith({ a: "old" })
  const [path, to] = [`${folder}/a`, `${folder}/b`]
  const codes = await withBank(sshd.options, function* () {
    const expected = yield* Bank.stat({ path })
    const calls = [
      Bank.read({ path, expected }),
      hashOf(Bank.stream({ path, expected })),
      Bank.download({ from: path, to, expected, overwrite: true }),
      Bank.upload({ from: Bank.file(path, { expected, window: 1 }), to, overwrite: true })
    ]
    yield* Effect.all(calls)
    writeFileSync(path, "newer")
    const ontoItself = Bank.upload({ from: Bank.file(path), to: path, overwrite: true, temporaryName: false })
    return yield* Effect.forEach([...calls, ontoItself], (call) => Effect.map(Effect.flip(call), ({ code }) => code))
  })
  expect(codes).toEqual([...Array(4).fill("SOURCE_REPLACED"), "INVALID_OPTION"])
})

it("gives each attempt of the activity around it a temporary file of its own, and removes the last one's", async () => {
  const [folder, seen] = [folderWith(), []]
  const Outer = Activity.make("Outer", { retry: exactly(0) })
  const outer = Outer.implement((_, { number }) => {
    const look = Effect.suspend(() => {
      seen.push(...readdirSync(folder))
      return number === 1 ? Effect.fail({ category: "NETWORK" }) : Effect.succeed(content)
    })
    // As if the first attempt's worker had died.
    if (number === 2) writeFileSync(`${folder}/${seen[0]}`, "left")
    return Effect.asVoid(Bank.writeStream({ path: `${folder}/a`, content: Stream.fromEffect(look) }))
  })
  await withHandlers([outer, NodeSftp.implement(Bank, sshd.options)], Outer.execute())
  expect({ distinct: new Set(seen).size, seen: seen.length, files: readdirSync(folder) }).toEqual({
    distinct: 2,
    seen: 2,
    files: ["a"]
  })
})

it("leaves the names that it has added since the first release to a program's own activities", async () => {
  const own = ["bank.copy", "bank.uploadFolder", "api.upload"].map((name) =>
    Activity.make(name, { success: Schema.String })
  )
  const handlers = [
    TestSftp.make().implement(Bank),
    TestRest.implement(Api, () => ({})),
    ...own.map((each) => each.implement(() => Effect.succeed("own")))
  ]
  expect(
    await withHandlers(
      handlers,
      Effect.forEach(own, (each) => each.execute())
    )
  ).toEqual(["own", "own", "own"])
})
