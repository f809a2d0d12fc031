// Folders, shared connections, and the names and waits of a file exchange.
import { readdirSync, readFileSync, statSync, symlinkSync, utimesSync, writeFileSync } from "node:fs"
import { Effect, Fiber } from "effect"
import { RetryPolicy } from "effect-pulse"
import { TestEngine, TestSftp } from "effect-pulse/testing"
import { afterAll, beforeAll, expect, it, vi } from "vitest"
import { Bank, failureOf, withBank } from "../support/clients.ts"
import { folderWith, noise } from "../support/files.ts"
import { proxyTo } from "../support/sockets.ts"
import { startSshd } from "../support/sshd.ts"
import { now, recordLogs } from "../support/world.ts"
import { denied, die, loseReply, setUp } from "./scriptedSftp.ts"

let sshd
beforeAll(async () => void (sshd = await startSshd()))
afterAll(() => sshd.stop())

const run = (effect, options) => withBank({ ...sshd.options, ...options }, effect)
const textsIn = (folder) =>
  Object.fromEntries(
    readdirSync(folder, { recursive: true })
      .filter((name) => statSync(`${folder}/${name}`).isFile())
      .map((name) => [name, readFileSync(`${folder}/${name}`, "utf8")])
  )
const numbered = (count) => Object.fromEntries(Array.from({ length: count }, (_, n) => [`${n}`, `file ${n}`]))

it.each(["uploadFolder", "downloadFolder"])(
  "%s copies what matches, and then only what has changed",
  async (operation) => {
    const from = folderWith({ "old.csv": "1", "new.csv": "2", "empty.csv": "", "other.txt": "", "sub/deep/c.csv": "3" })
    const to = `${folderWith()}/made`
    utimesSync(`${from}/old.csv`, 1000, 1000)
    symlinkSync("old.csv", `${from}/link.csv`)
    symlinkSync(".", `${from}/loop.csv`)
    const copy = (options) => run(Bank[operation]({ from, to, pattern: "*.csv", recursive: true, ...options }))
    expect({ flat: await copy({ recursive: false }), recursive: await copy(), again: await copy() }).toEqual({
      flat: { files: 4, bytes: 3, skipped: 0, missing: 0 },
      recursive: { files: 1, bytes: 1, skipped: 4, missing: 0 },
      again: { files: 0, bytes: 0, skipped: 5, missing: 0 }
    })
    // The same size, and as far as SFTP can tell the same time.
    const { mtime } = statSync(`${from}/new.csv`)
    writeFileSync(`${from}/new.csv`, "9")
    utimesSync(`${from}/new.csv`, mtime, mtime)
    utimesSync(`${to}/new.csv`, 5, 5)
    expect({ code: (await failureOf(copy())).code, overwritten: await copy({ overwrite: true }) }).toEqual({
      code: "FILE_EXISTS",
      overwritten: { files: 1, bytes: 1, skipped: 4, missing: 0 }
    })
    expect({ texts: textsIn(to), modifiedAt: statSync(`${to}/old.csv`).mtimeMs }).toEqual({
      texts: { "old.csv": "1", "link.csv": "1", "new.csv": "9", "empty.csv": "", "sub/deep/c.csv": "3" },
      modifiedAt: 1_000_000
    })
    expect((await failureOf(copy({ from: `${from}/none` }))).category).toBe("NOT_FOUND")
  }
)

it("notices a change of a file within the second in which it was copied", async () => {
  const [from, to] = [folderWith({ a: "1" }), folderWith()]
  const time = new Date(Date.now() + 60_000)
  for (const text of ["1", "2"]) {
    writeFileSync(`${from}/a`, text)
    utimesSync(`${from}/a`, time, time)
    await run(Bank.uploadFolder({ from, to, overwrite: true }))
  }
  expect(textsIn(to)).toEqual({ a: "2" })
})

it("delivers no file of a folder twice to a receiver that takes each at once, though replies are lost", async () => {
  const [files, taken] = [numbered(200), []]
  const RENAME = (request, count) => {
    if (count % 70 === 0) loseReply(request)
    else request.serve()
    for (const name of server.names()) if (/^\/\d+$/.test(name) && server.files.delete(name)) taken.push(name.slice(1))
  }
  const server = await setUp({ RENAME }, {})
  const { files: count } = await server.run(Bank.uploadFolder({ from: folderWith(files), to: "/" }))
  expect({ count, taken: taken.sort(), files: server.names() }).toEqual({
    count: 200,
    taken: Object.keys(files).sort(),
    files: []
  })
})

it("removes the partial files of a folder that finally fails", async () => {
  const server = await setUp(
    { WRITE: (request, count) => (count === 20 ? request.refuse(denied) : request.serve()) },
    {}
  )
  const error = await failureOf(server.run(Bank.uploadFolder({ from: folderWith(numbered(40)), to: "/" })))
  expect({ code: error.code, temporaryFiles: server.names().filter((name) => name.includes("pulse")) }).toEqual({
    code: "PERMISSION_DENIED",
    temporaryFiles: []
  })
})

it("times a folder out whose large file stalls while the others wait for its connection", async () => {
  const proxy = await proxyTo(sshd.options.port, (connection) =>
    connection === 1 ? { after: 500_000, how: "stall" } : {}
  )
  const [from, to] = [folderWith({ a: noise(2_000_000), b: noise(2_000_000) }), folderWith()]
  const call = Bank.uploadFolder({ from, to, timeouts: { heartbeat: 1000 } })
  expect(await run(call, { port: proxy.port, maxConnections: 1 })).toEqual({
    files: 2,
    bytes: 4_000_000,
    skipped: 0,
    missing: 0
  })
})

it.each([
  [{}, 10, 1],
  [{ shareConnections: false }, 10, 3],
  [{}, 2_000_000, 3]
])("with %j, moves twelve files of %i bytes at once over %i connections", async (options, size, connections) => {
  const [proxy, folder] = [await proxyTo(sshd.options.port), folderWith({ a: noise(size) })]
  const calls = Array.from({ length: 12 }, (_, n) =>
    Bank[n % 2 ? "upload" : "download"]({ from: `${folder}/a`, to: `${folder}/${n}` })
  )
  await run(Effect.all(calls, { concurrency: 12 }), { ...options, port: proxy.port, maxConnections: 3 })
  expect({ files: readdirSync(folder).length, connections: proxy.connections }).toEqual({ files: 13, connections })
})

it("lets the neighbours of an interrupted operation finish, and then drops their connection", async () => {
  const held = []
  const server = await setUp({ STAT: (request, count) => (count <= 2 ? held.push(request) : request.serve()) })
  const proxy = await proxyTo(server.login.port)
  const exists = Bank.exists({ path: "/remote", retry: RetryPolicy.none })
  await withBank({ ...server.login, port: proxy.port }, function* () {
    const [one, other] = [yield* Effect.forkChild(exists), yield* Effect.forkChild(exists)]
    yield* Effect.promise(() => vi.waitUntil(() => held.length === 2, 10_000))
    yield* Fiber.interrupt(one)
    expect({ exists: yield* exists, openSockets: proxy.sockets.size }).toEqual({ exists: true, openSockets: 2 })
    held[1].serve()
    expect(yield* Fiber.join(other)).toBe(true)
    yield* Effect.promise(() => vi.waitUntil(() => proxy.sockets.size === 1, 10_000))
  })
})

it("writes under the caller's temporary name, resumes there, and then makes the doneFile", async () => {
  const seen = new Set()
  const look = (request) => (server.names().forEach((name) => seen.add(name)), request.serve())
  const WRITE = (request, count) => (count === 8 ? die(request) : look(request))
  const server = await setUp({ WRITE, OPEN: look }, { "/a.csv.filepart": "left over" })
  await server.run(
    server.upload({ to: "/a.csv", temporaryName: "{name}.filepart", doneFile: "{stem}.done", window: 1 })
  )
  expect({ seen: [...seen], files: server.names(), size: server.files.get("/a.csv").content.length }).toEqual({
    seen: ["/a.csv.filepart", "/a.csv"],
    files: ["/a.csv", "/a.done"],
    size: 500_000
  })
})

it("does not write a file again whose doneFile may have been seen", async () => {
  const server = await setUp({ CLOSE: (request, count) => (count === 2 ? loseReply(request) : request.serve()) }, {})
  await server.run(Bank.write({ path: "/a", content: "rows", temporaryName: false, doneFile: "{name}.done" }))
  expect({ files: server.names(), writes: server.counts.WRITE }).toEqual({ files: ["/a", "/a.done"], writes: 1 })
})

it.each([
  { temporaryName: "fixed" },
  { temporaryName: "{name}" },
  { doneFile: "{file}.done" },
  { doneFile: "{stem}.csv" }
])("refuses %j before it writes", async (options) => {
  const folder = folderWith()
  const { category } = await failureOf(run(Bank.write({ path: `${folder}/a.csv`, content: "", ...options })))
  expect({ category, files: readdirSync(folder) }).toEqual({ category: "VALIDATION", files: [] })
})

it("makes the folders for a rename, and removes what may not be there", async () => {
  const folder = folderWith({ a: "rows", b: "" })
  const removals = ["b", "b", "none/b"].map((name) => Bank.remove({ path: `${folder}/${name}`, ifExists: true }))
  await run(
    Effect.all([Bank.rename({ from: `${folder}/a`, to: `${folder}/x/y/a`, createDirectories: true }), ...removals])
  )
  expect(textsIn(folder)).toEqual({ "x/y/a": "rows" })
})

const waiting = (options, meanwhile = () => Effect.void) => {
  const [server, logs] = [TestSftp.make(), recordLogs()]
  const program = Effect.gen(function* () {
    const began = yield* now
    yield* Effect.forkChild(meanwhile(server))
    const found = yield* Effect.catch(Bank.waitFor({ every: 30_000, ...options }), ({ message }) =>
      Effect.succeed(message)
    )
    return { found, after: (yield* now) - began, logs: logs.lines }
  })
  return Effect.runPromise(
    Effect.provide(TestEngine.run(program), [TestEngine.layer([server.implement(Bank)]), logs.layer])
  )
}

it("waits for a file by pattern until it has stopped growing, in a folder that comes later", async () => {
  const grow = (server) =>
    Effect.forEach([1, 2, 3, 4, 5, 6], (n) =>
      Effect.delay(
        Effect.sync(() => server.put("/out/ACK_7.xml", "x".repeat(1000 * n))),
        8000
      )
    )
  expect(await waiting({ path: "/out", pattern: "ACK_*.xml", stableFor: 10_000 }, grow)).toMatchObject({
    found: { name: "ACK_7.xml", path: "/out/ACK_7.xml", size: 6000 },
    after: 60_000
  })
})

it("refuses a glob in path at once, and points to pattern", async () => {
  const advice = expect.stringContaining("the glob as pattern")
  expect(await waiting({ path: "/out/*.ack" })).toEqual({ found: advice, after: 0, logs: [] })
})

it.each([
  { temporaryName: "{stem}.tmp" },
  { temporaryName: "/tmp/{name}" },
  { temporaryName: "{name}.sig" },
  { doneFile: "{stem}.done" },
  { doneFile: "batch.done" }
])("copies nothing with %j, which would give two files one name", async (options) => {
  const [from, to] = [folderWith({ "a.csv": "1", "a.csv.sig": "2", "a.xml": "3", "sub/a.csv": "4" }), folderWith()]
  const { code } = await failureOf(run(Bank.uploadFolder({ from, to, recursive: true, ...options })))
  expect({ code, files: readdirSync(to) }).toEqual({ code: "INVALID_OPTION", files: [] })
})
