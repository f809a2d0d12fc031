// Shared connections, folders and streams.
import { Effect, Stream } from "effect"
import { RetryPolicy } from "effect-pulse"
import { chmodSync, mkdirSync } from "node:fs"
import { expect, it, onTestFinished } from "vitest"
import { Bank, failureOf, withBank } from "../support/clients.ts"
import { folderWith, hash, noise } from "../support/files.ts"
import { proxyTo } from "../support/sockets.ts"
import { servers, startServer } from "./servers.ts"
import { hashesIn, onEveryServer } from "./suite.ts"

const MiB = 1024 * 1024
const files = Object.fromEntries(Array.from({ length: 64 }, (_, n) => [`${n}.bin`, noise(n * 999)]))

onEveryServer(({ keepsOpenFiles, newFolder, resumesUploads }) => {
  it("serves 64 chains of small operations at once on one connection, with no retry", async () => {
    const { expectFiles, path, port, run } = await newFolder()
    const [proxy, retry] = [await proxyTo(port), RetryPolicy.none]
    const chain = Effect.fnUntraced(function* ([name, content]) {
      const [first, last] = [`${path}/first ${name}`, `${path}/${name}`]
      yield* Bank.write({ path: first, content, retry })
      yield* Bank.rename({ from: first, to: last, retry })
      yield* Bank.write({ path: first, content: "", retry })
      yield* Bank.remove({ path: first, retry })
      const listed = yield* Bank.list({ path, pattern: name, retry })
      return { listed: listed.length, hash: hash(yield* Bank.read({ path: last, as: "bytes", retry })) }
    })
    const results = await run(Effect.forEach(Object.entries(files), chain, { concurrency: 64 }), { port: proxy.port })
    expect({ results, connections: proxy.connections }).toEqual({
      results: Object.values(files).map((content) => ({ listed: 1, hash: hash(content) })),
      connections: 1
    })
    await expectFiles(files)
  })

  it("gives a file the same size and time in a listing and a stat, as a watch needs", async () => {
    const { path, run } = await newFolder()
    const found = await run(function* () {
      yield* Bank.write({ path: `${path}/a`, content: "text" })
      const [expected] = yield* Bank.list({ path })
      return yield* Bank.read({ path: expected.path, expected })
    })
    expect(found).toBe("text")
  })

  it("moves a folder up and down through a cut each way, and then skips all of it", async () => {
    const { expectFiles, orphans, path, port, run } = await newFolder()
    const all = { ...files, "sub/large": noise(2 * MiB) }
    const [from, to] = [folderWith(all), folderWith()]
    for (const call of [
      Bank.uploadFolder({ from, to: path, recursive: true }),
      Bank.downloadFolder({ from: path, to, recursive: true })
    ]) {
      const proxy = await proxyTo(port, (connection) => (connection === 1 ? { after: MiB } : {}))
      expect(await run(Effect.all({ first: call, again: call }), { port: proxy.port })).toMatchObject({
        first: { files: 65 },
        again: { skipped: 65 }
      })
    }
    expect(hashesIn(to)).toEqual(hashesIn(from))
    const lost = await orphans()
    // A small file can be sent again before such a server has closed the lost connection, and its old copy then stays.
    await expectFiles(
      all,
      undefined,
      (name) => lost.includes(name) || (keepsOpenFiles === true && /^\.pulse-.*\.part$/.test(name))
    )
  })

  it(`${resumesUploads ? "resumes" : "starts over"} a stream after a cut, under a name of the caller's`, async () => {
    const { expectFiles, path, port, run } = await newFolder()
    const content = noise(3 * MiB)
    const proxy = await proxyTo(port, (connection) => (connection === 1 ? { after: 2 * MiB } : {}))
    const names = { temporaryName: "{name}.part", doneFile: "{name}.done" }
    const write = Bank.writeStream({
      path: `${path}/a`,
      content: (offset) => Stream.make(content.subarray(offset)),
      resume: true,
      window: 2,
      ...names
    })
    await run(write, { port: proxy.port })
    await expectFiles({ a: content, "a.done": "" })
    const back = await run(Stream.runCollect(Bank.stream({ path: `${path}/a`, offset: 5 })))
    expect({ sentOnlyTheRest: proxy.bytesSent < 4 * MiB, hash: hash(Buffer.concat(back)) }).toEqual({
      sentOnlyTheRest: resumesUploads,
      hash: hash(content.subarray(5))
    })
  })
})

it("leaves out a folder that cannot be read only if it is told to", async () => {
  // This server never runs as root, which could read any folder.
  const { options, root, stop } = await startServer(servers.find(({ name }) => name === "ProFTPD"))
  onTestFinished(() => (chmodSync(`${root}/closed`, 0o700), stop()))
  mkdirSync(`${root}/closed`, 0)
  mkdirSync(`${root}/open/below`, { recursive: true })
  const list = (path, skipUnreadable) => withBank(options, Bank.list({ path, recursive: true, skipUnreadable }))
  const found = {
    parentOfClosed: await failureOf(list(".", false)),
    closedItself: await failureOf(list("closed", true)),
    skipping: await list(".", true)
  }
  expect(found).toMatchObject({
    parentOfClosed: { path: "./closed" },
    closedItself: { path: "closed" },
    skipping: ["closed", "open", "below"].map((name) => ({ name }))
  })
})
