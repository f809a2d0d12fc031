// Faults that OpenSSH will not produce, from a scripted server.
import { readdirSync, readFileSync, writeFileSync } from "node:fs"
import { expect, it, vi } from "vitest"
import { Effect } from "effect"
import { Engine, RetryPolicy, Runs, Workflow } from "effect-pulse"
import * as NodeSftp from "effect-pulse/NodeSftp"
import { Bank, failureOf, platform, withBank } from "../support/clients.ts"
import { hash, noise } from "../support/files.ts"
import { startWorker } from "../support/world.ts"
import { content, denied, die, failure, first, loseReply, setUp, unsupported } from "./scriptedSftp.ts"

const retry = RetryPolicy.none

it.each([
  ["OPEN", "upload"],
  ["WRITE", "upload"],
  ["CLOSE", "upload"],
  ["READ", "download"],
  ["READDIR", "list"]
])("gives a prompt NETWORK error when the socket dies at %s", async (type, operation) => {
  const server = await setUp({ [type]: die })
  const call = operation === "list" ? Bank.list({ path: "/", retry }) : server[operation]({ retry })
  expect(await failureOf(server.run(call))).toMatchObject({
    _tag: "SftpError",
    category: "NETWORK",
    code: "CONNECTION_LOST"
  })
  expect({ remoteFiles: server.names(), localFiles: readdirSync(server.folder) }).toEqual({
    remoteFiles: ["/remote"],
    localFiles: ["local"]
  })
})

it("keeps a finished upload a success when the connection is reset right after it", async () => {
  const server = await setUp({ RENAME: (request) => (request.serve(), setImmediate(() => request.socket.end())) })
  expect(await server.run(Effect.tap(server.upload({ retry }), Effect.sleep(50)))).toEqual({ bytes: content.length })
})

it.each([
  ["short reads", { READ: (request) => ((request.args[1] = Math.min(request.args[1], 5000)), request.serve()) }],
  ["replies out of order", { READ: (request, count) => setTimeout(request.serve, (count * 7) % 20) }],
  ["no stat", { STAT: (request) => request.refuse(unsupported) }],
  ["a size of 0", {}, 0],
  ["too small a size", {}, 100_000]
])("downloads the whole file through %s", async (_, script, statedSize) => {
  const server = await setUp(script)
  server.files.get("/remote").statedSize = statedSize
  await server.run(server.download({ retry }))
  expect(hash(readFileSync(`${server.folder}/copy`))).toBe(hash(content))
})

it("refuses a file that ends before its stated size", async () => {
  const server = await setUp()
  server.files.get("/remote").statedSize = 900_000
  expect({
    code: (await failureOf(server.run(server.download()))).code,
    localFiles: readdirSync(server.folder)
  }).toEqual({ code: "SIZE_MISMATCH", localFiles: ["local"] })
})

it("starts over when the source changes while it is read", async () => {
  const changed = noise(600_000)
  const server = await setUp({
    READ: (request, count) => (count === 5 && (server.files.get("/remote").content = changed), request.serve())
  })
  await server.run(server.download())
  expect(hash(readFileSync(`${server.folder}/copy`))).toBe(hash(changed))
})

it.each(["WRITE", "CLOSE"])("publishes nothing when %s is refused, and a whole file once it is not", async (type) => {
  let refusing = true
  const server = await setUp({
    [type]: (request, count) => (refusing && count !== 2 ? request.refuse(failure) : request.serve())
  })
  expect({ code: (await failureOf(server.run(server.upload({ retry })))).code, remoteFiles: server.names() }).toEqual({
    code: "FAILURE",
    remoteFiles: ["/remote"]
  })
  refusing = false
  await server.run(server.upload())
  expect(hash(server.files.get("/copy").content)).toBe(hash(content))
})

it("resumes from the last byte that was confirmed without a gap", async () => {
  const offsets = []
  let dropped
  const server = await setUp({
    WRITE(request, count) {
      if (count === 9) return void (dropped = request)
      if (count === 14) setTimeout(die, 100, request)
      if (dropped && request.socket !== dropped.socket) offsets.push(request.args[0])
      request.serve()
    }
  })
  await server.run(server.upload())
  expect({ firstOffset: offsets[0], hash: hash(server.files.get("/copy").content) }).toEqual({
    firstOffset: dropped.args[0],
    hash: hash(content)
  })
})

it("times out by heartbeat when keepalives are answered but READ is not, and retries on a new connection", async () => {
  const sockets = new Set()
  const server = await setUp({ READ: (request) => sockets.add(request.socket).size > 2 && request.serve() })
  const run = (options) =>
    withBank({ ...server.login, keepalive: 100 }, server.download({ timeouts: { heartbeat: 1000 }, ...options }))
  expect((await failureOf(run({ retry }))).reason._tag).toBe("HeartbeatTimeout")
  await run()
  expect({ connections: sockets.size, hash: hash(readFileSync(`${server.folder}/copy`)) }).toEqual({
    connections: 3,
    hash: hash(content)
  })
})

it.each([
  ["refuses", false],
  ["overwrites", true]
])("replaces a file only with overwrite, on a server whose rename %s", async (_, overwrites) => {
  const server = await setUp(
    { RENAME: (request) => (overwrites && server.files.delete(request.args[0]), request.serve()) },
    { "/a": "old", "/b": "b" }
  )
  for (const call of [Bank.write({ path: "/a", content: "new" }), Bank.rename({ from: "/b", to: "/a" })]) {
    expect({ code: (await failureOf(server.run(call))).code, text: server.text("/a") }).toEqual({
      code: "FILE_EXISTS",
      text: "old"
    })
  }
  await server.run(Bank.write({ path: "/a", content: "new", overwrite: true }))
  expect({ files: server.names(), text: server.text("/a") }).toEqual({ files: ["/a", "/b"], text: "new" })
})

it.each([1, 2, 3])(
  "loses neither file when the reply to rename %i of a replacement in steps is lost",
  async (lostAt) => {
    const server = await setUp(
      { RENAME: (request, count) => (count === lostAt ? loseReply(request) : request.serve()) },
      { "/a": "old" }
    )
    await server.run(Bank.write({ path: "/a", content: "new", overwrite: true }))
    expect({ files: server.names(), text: server.text("/a") }).toEqual({ files: ["/a"], text: "new" })
  }
)

it("puts the old file back when a replacement in steps finally fails", async () => {
  const server = await setUp(
    { RENAME: (request, count) => (count === 2 ? loseReply(request) : request.serve()) },
    { "/a": "old" }
  )
  await failureOf(server.run(Bank.write({ path: "/a", content: "new", overwrite: true, retry })))
  // The copy stays too, since its rename has had no answer.
  expect({ files: server.names(), text: server.text("/a") }).toEqual({
    files: [expect.stringMatching(/part$/), "/a"],
    text: "old"
  })
})

it("succeeds on a retry when the reply to a rename or a remove was lost", async () => {
  const server = await setUp({ RENAME: first(loseReply), REMOVE: first(loseReply) }, { "/a": "a", "/b": "b" })
  await server.run(Effect.all([Bank.rename({ from: "/a", to: "/c" }), Bank.remove({ path: "/b" })]))
  expect(server.names()).toEqual(["/c"])
})

it("does not deliver twice when the worker goes after the final rename and the receiver collects the file", async () => {
  const collected = []
  const server = await setUp({
    RENAME(request) {
      collected.push(server.files.get(request.path).content.length)
      server.files.delete(request.path)
    }
  })
  const Send = Workflow.make("Send")
  const handlers = [NodeSftp.implement(Bank, server.login), Send.implement(() => Effect.asVoid(server.upload()))]
  await Effect.gen(function* () {
    const worker = yield* startWorker(handlers)
    const run = yield* Send.start()
    yield* Effect.promise(() => vi.waitUntil(() => collected.length > 0, 10_000))
    expect((yield* Runs.describe(run.id)).activities[0].checkpoint).toMatchObject({
      stage: "renaming",
      bytes: content.length,
      total: content.length
    })
    yield* worker.stop
    yield* startWorker(handlers)
    yield* run.result
  }).pipe(Effect.scoped, Effect.provide([Engine.layerMemory, platform]), Effect.runPromise)
  expect({ collected, opens: server.counts.OPEN }).toEqual({ collected: [content.length], opens: 1 })
})

it("lets no late write of an abandoned attempt into the file that its retry delivers", async () => {
  const [held, changed] = [[], noise(400_000)]
  const server = await setUp({
    WRITE(request) {
      if (request.args[0] === 0 || server.counts.OPEN > 1) return request.serve()
      if (held.push(request) === 1) writeFileSync(`${server.folder}/local`, changed)
    }
  })
  await server.run(server.upload({ timeouts: { heartbeat: 1000 }, window: 2 }))
  for (const request of held) request.serve()
  expect({ files: server.names(), hash: hash(server.files.get("/copy").content) }).toEqual({
    files: ["/copy", "/remote"],
    hash: hash(changed)
  })
})

it("takes the partial file away from an abandoned attempt, whose late rename then finds nothing", async () => {
  const server = await setUp({
    CLOSE: (request, count) => (count === 1 ? (abandoned = request.path) : request.serve()),
    RENAME: (request) => (renames.push({ from: request.path, to: request.args[0] }), request.serve())
  })
  const renames = []
  let abandoned
  await server.run(server.upload({ timeouts: { heartbeat: 1000 } }))
  const own = abandoned.replace("-1.part", "-2.part")
  expect(renames).toEqual([
    { from: abandoned, to: own },
    { from: own, to: "/copy" }
  ])
})

it("delivers to a drop box that takes only writes, in order and one at a time", async () => {
  let [busy, next] = [false, 0]
  const refuse = (request) => request.refuse(denied)
  const server = await setUp({
    ...Object.fromEntries(["STAT", "RENAME", "REMOVE", "READ", "OPENDIR"].map((type) => [type, refuse])),
    OPEN: (request) => ((next = 0), request.serve()),
    WRITE(request, count) {
      if (count === 4) return die(request)
      if (busy || request.args[0] !== next) return refuse(request)
      busy = true
      next += request.args[1].length
      setTimeout(() => ((busy = false), request.serve()), 1)
    }
  })
  await server.run(server.upload({ temporaryName: false, window: 1 }))
  expect(hash(server.files.get("/copy").content)).toBe(hash(content))
})

const noStat = { STAT: (request) => request.refuse(unsupported) }

it.each([
  ["request", die],
  ["reply", loseReply]
])("keeps a file in a drop box without stat when the %s of OPEN is lost", async (_, fault) => {
  const server = await setUp({ ...noStat, OPEN: first(fault) }, { "/copy": "theirs" })
  const { code, message } = await failureOf(server.run(server.upload({ temporaryName: false })))
  expect({ code, message, text: server.text("/copy") }).toEqual({
    code: "FILE_EXISTS",
    message: expect.stringContaining("cut off"),
    text: "theirs"
  })
})

it("keeps a file that someone else makes between two attempts", async () => {
  const server = await setUp({
    OPEN: first((request) => (server.files.set("/copy", { content: Buffer.from("theirs") }), die(request)))
  })
  const { code } = await failureOf(server.run(server.upload({ temporaryName: false })))
  expect({ code, text: server.text("/copy") }).toEqual({ code: "FILE_EXISTS", text: "theirs" })
})

it.each([
  ["request", { ...noStat, OPEN: first(die) }],
  ["reply", { OPEN: first(loseReply) }]
])("delivers to a free name when the %s of OPEN is lost", async (_, script) => {
  const server = await setUp(script)
  await server.run(server.upload({ temporaryName: false }))
  expect(hash(server.files.get("/copy").content)).toBe(hash(content))
})

it.each([
  [{}, { OPEN: 1, WRITE: 1, CLOSE: 1, STAT: 1, RENAME: 1 }],
  [
    { overwrite: true, mode: 0o600 },
    { OPEN: 1, WRITE: 1, CLOSE: 1, RENAME: 1 }
  ]
])("writes a small file with %j in the fewest requests", async (options, counts) => {
  const server = await setUp()
  await server.run(Bank.write({ path: "/a", content: "a", ...options }))
  expect(server.counts).toEqual(counts)
})

it.each(["OPEN", "WRITE", "CLOSE", "RENAME"])("names the destination when %s is refused", async (type) => {
  const server = await setUp({ [type]: (request) => request.refuse(denied) })
  const { message, path } = await failureOf(server.run(server.upload()))
  expect({ path, message }).toEqual({
    path: "/copy",
    message: expect.stringContaining('the temporary file for "/copy"')
  })
})

it("leaves a file alone that it was not allowed to open for overwriting", async () => {
  const server = await setUp({ OPEN: (request) => request.refuse(denied) }, { "/copy": "theirs" })
  expect((await failureOf(server.run(server.upload({ temporaryName: false, overwrite: true })))).code).toBe(
    "PERMISSION_DENIED"
  )
  expect(server.text("/copy")).toBe("theirs")
})

it("lists no name that could lead out of its folder", async () => {
  const server = await setUp({}, { "/../../etc/cron": "", "/..": "", "/fine": "" })
  expect((await server.run(Bank.list({ path: "/" }))).map((entry) => entry.name)).toEqual(["fine"])
})
