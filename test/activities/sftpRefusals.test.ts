// Servers that deny requests, or do not speak SFTP cleanly.
import { readdirSync, readFileSync } from "node:fs"
import { createServer } from "node:net"
import { describe, expect, it, onTestFinished } from "vitest"
import { Effect } from "effect"
import { Bank, failureOf, withBank } from "../support/clients.ts"
import { folderWith } from "../support/files.ts"
import { listen, proxyTo } from "../support/sockets.ts"
import { startSshd } from "../support/sshd.ts"
import { denied, die, first, loseReply, setUp } from "./scriptedSftp.ts"

const forcing = async (command) => {
  const sshd = await startSshd({ settings: [`ForceCommand ${command}`] })
  onTestFinished(sshd.stop)
  return sshd.options
}
const denying = (requests) => forcing(`internal-sftp -P ${requests}`)
const errorOf = (call) => Effect.map(Effect.flip(call), ({ code, path }) => ({ code, path }))
const refuse = (request) => request.refuse(denied)

describe.each(["stat,lstat,fstat", "stat,lstat,fstat,posix-rename"])("on OpenSSH that denies %s", (requests) => {
  it("renames, replaces, removes and makes folders", async () => {
    const folder = folderWith({ a: "a", b: "b", "in/kept": "" })
    const at = (name) => `${folder}/${name}`
    await withBank(await denying(requests), function* () {
      yield* Bank.rename({ from: at("a"), to: at("c") })
      expect(yield* errorOf(Bank.rename({ from: at("c"), to: at("b") }))).toEqual({
        code: "FILE_EXISTS",
        path: at("b")
      })
      yield* Bank.rename({ from: at("c"), to: at("b"), overwrite: true })
      for (const content of ["old", "new"])
        yield* Bank.write({ path: at("in/x/y"), content, overwrite: true, createDirectories: true })
      for (const name of ["in", "empty"]) yield* Bank.makeDirectory({ path: at(name) })
      yield* Bank.remove({ path: at("empty") })
    })
    expect(readdirSync(folder, { recursive: true }).sort()).toEqual(["b", "in", "in/kept", "in/x", "in/x/y"])
    expect(["b", "in/x/y"].map((name) => readFileSync(at(name), "utf8"))).toEqual(["a", "new"])
  })

  it("names what is missing, and replaces no folder", async () => {
    const folder = folderWith({ a: "a", "in/kept": "" })
    const [a, missing] = [`${folder}/a`, `${folder}/missing`]
    await withBank(await denying(requests), function* () {
      const calls = [
        Bank.rename({ from: missing, to: `${folder}/b` }),
        Bank.rename({ from: a, to: `${missing}/b` }),
        Bank.remove({ path: missing })
      ]
      expect(yield* Effect.forEach(calls, errorOf)).toEqual(Array(3).fill({ code: "NO_SUCH_FILE", path: missing }))
      expect((yield* errorOf(Bank.rename({ from: a, to: `${folder}/in`, overwrite: true }))).code).toBe("NOT_A_FILE")
      expect((yield* errorOf(Bank.write({ path: `${folder}/in`, content: "", overwrite: true }))).path).toBe(
        `${folder}/in`
      )
    })
    expect(readdirSync(folder, { recursive: true }).sort()).toEqual(["a", "in", "in/kept"])
  })
})

it("renames on OpenSSH that lets nothing be looked at or opened", async () => {
  const folder = folderWith({ a: "a", b: "b" })
  await withBank(await denying("stat,lstat,open,opendir,posix-rename"), function* () {
    yield* Bank.rename({ from: `${folder}/a`, to: `${folder}/c` })
    yield* Bank.rename({ from: `${folder}/c`, to: `${folder}/b`, overwrite: true })
  })
  expect({ files: readdirSync(folder), text: readFileSync(`${folder}/b`, "utf8") }).toEqual({ files: ["b"], text: "a" })
})

it("names the folder that could not be made, and not the one below it", async () => {
  const folder = folderWith()
  const calls = [
    Bank.makeDirectory({ path: `${folder}/x/y` }),
    Bank.write({ path: `${folder}/x/y/a`, content: "", createDirectories: true })
  ]
  expect(await withBank(await denying("mkdir"), Effect.forEach(calls, errorOf))).toEqual(
    Array(2).fill({ code: "PERMISSION_DENIED", path: `${folder}/x` })
  )
})

it.each([denied, 2])("names a temporary name that is refused with status %i, and the way round it", async (status) => {
  const server = await setUp({ OPEN: (request) => request.refuse(status) })
  expect((await failureOf(server.run(server.upload()))).message).toMatch(
    /That file is "\/\.pulse-\w{16}-1\.part"\. If the server allows only certain names, pass temporaryName: false\.$/
  )
})

describe.each([
  ["request", die],
  ["reply", loseReply]
])("without stat, when the %s of a rename is lost", (_, fault) => {
  const noStat = { STAT: refuse, OPENDIR: refuse }

  it.each([1, 2, 3])("replaces a file once (rename %i of 3)", async (lostAt) => {
    const RENAME = (request, count) => (count === lostAt ? fault(request) : request.serve())
    const writing = await setUp({ ...noStat, RENAME }, { "/a": "old" })
    await writing.run(Bank.write({ path: "/a", content: "new", overwrite: true }))
    const renaming = await setUp({ ...noStat, RENAME }, { "/a": "old", "/b": "new" })
    await renaming.run(Bank.rename({ from: "/b", to: "/a", overwrite: true }))
    for (const server of [writing, renaming])
      expect({ files: server.names(), text: server.text("/a") }).toEqual({ files: ["/a"], text: "new" })
  })

  it("does not take a file that never was there for renamed", async () => {
    const server = await setUp({ ...noStat, OPEN: refuse, RENAME: first(fault) }, {})
    expect(await failureOf(server.run(Bank.rename({ from: "/a", to: "/b" })))).toMatchObject({
      code: "NO_SUCH_FILE",
      path: "/a",
      message: '"/a" does not exist. An attempt that was cut off may have renamed it. Check "/b".'
    })
  })
})

/** The error of a call with retries, and how many connections it made. */
const lastingError = async (options) => {
  const proxy = await proxyTo(options.port)
  const { category, code, message } = await failureOf(
    withBank({ ...options, port: proxy.port }, Bank.exists({ path: "/" }))
  )
  return { category, code, message, connections: proxy.connections }
}
const noSftp = (cause) => ({
  category: "UNSUPPORTED",
  code: "NO_SFTP",
  message: expect.stringContaining(cause),
  connections: 1
})

it.each([
  ["echo Welcome; cat", "a login script"],
  ["echo '═══ Welcome'; cat", "a login script"],
  ["cat", "a login script"],
  ["true", "shell or forced command"],
  ["false", "shell or forced command"]
])("does not retry a server that runs %j in place of SFTP", async (command, cause) => {
  expect(await lastingError(await forcing(command))).toEqual(noSftp(cause))
})

it("does not retry a server that prints text once SFTP has started", async () => {
  const version = String.raw`\000\000\000\005\002\000\000\000\003`
  const options = await forcing(`head -c 9 >/dev/null; printf '${version}'; head -c 1 >/dev/null; echo Welcome; cat`)
  expect(await lastingError(options)).toEqual({ ...noSftp("a login script"), code: "PROTOCOL_ERROR" })
})

it.each([
  ["220 Service ready\r\n", "FTP and FTPS are not SFTP"],
  ["HTTP/1.1 400 Bad Request\r\n\r\n", "HTTP, not SSH"]
])("does not retry a server that greets with %j", async (greeting, cause) => {
  const { port } = await listen(createServer((socket) => socket.write(greeting)))
  expect(await lastingError({ host: "127.0.0.1", port, username: "a" })).toEqual(noSftp(cause))
})
