// Normal behaviour, against OpenSSH.
import { Effect, Fiber } from "effect"
import { RetryPolicy } from "effect-pulse"
import { readdirSync, readFileSync, statSync, symlinkSync, utimesSync, writeFileSync } from "node:fs"
import { afterAll, beforeAll, expect, it, onTestFinished, vi } from "vitest"
import { seededRandom } from "../../src/internal/random.ts"
import { Bank, failureOf, withBank } from "../support/clients.ts"
import { folderWith, hash, noise } from "../support/files.ts"
import { proxyTo } from "../support/sockets.ts"
import { startSshd } from "../support/sshd.ts"

let sshd
beforeAll(async () => void (sshd = await startSshd()))
afterAll(() => sshd.stop())

const run = (effect, options) => withBank({ ...sshd.options, ...options }, effect)
const codeOf = async (effect) => (await failureOf(run(effect))).code
const MiB = 1024 * 1024

it.each([0, 1, 229_376, 229_377, 3 * MiB + 17])("moves a file of %i bytes up and down", async (size) => {
  const content = noise(size)
  const folder = folderWith({ a: content })
  const results = await run(
    Effect.all([
      Bank.upload({ from: `${folder}/a`, to: `${folder}/b`, fsync: true }),
      Bank.download({ from: `${folder}/b`, to: `${folder}/c`, fsync: true })
    ])
  )
  expect(results).toEqual([{ bytes: size }, { bytes: size }])
  expect({ files: readdirSync(folder), hash: hash(readFileSync(`${folder}/c`)) }).toEqual({
    files: ["a", "b", "c"],
    hash: hash(content)
  })
})

it.each([
  { cipher: ["aes128-gcm@openssh.com"] },
  { cipher: ["aes256-gcm@openssh.com"], compress: ["zlib@openssh.com"] },
  { cipher: ["aes128-ctr"] },
  { cipher: ["chacha20-poly1305@openssh.com"] }
])("keeps every byte under %j, while the server renews its keys", async (algorithms) => {
  const renewing = await startSshd({ settings: ["RekeyLimit 512K"] })
  onTestFinished(renewing.stop)
  const content = noise(3 * MiB)
  const folder = folderWith({ a: content })
  await withBank({ ...renewing.options, algorithms }, function* () {
    yield* Bank.upload({ from: `${folder}/a`, to: `${folder}/b` })
    yield* Bank.download({ from: `${folder}/b`, to: `${folder}/c` })
  })
  expect(hash(readFileSync(`${folder}/c`))).toBe(hash(content))
})

it("writes and reads text and bytes, under any name", async () => {
  const path = `${folderWith()}/ü "x" $(y) *.txt`
  const bytes = new Uint8Array(noise(600_000))
  await run(function* () {
    yield* Bank.write({ path, content: "größe\r\n" })
    expect(yield* Bank.read({ path })).toBe("größe\r\n")
    yield* Bank.write({ path, content: bytes, overwrite: true })
    expect(hash(yield* Bank.read({ path, as: "bytes" }))).toBe(hash(bytes))
  })
})

it("reads text as it was saved, and refuses what is not text or too long", async () => {
  const folder = folderWith({ bom: "\uFEFFa", latin: Buffer.from("é", "latin1") })
  expect(
    await run(
      Effect.all({
        withBom: Bank.read({ path: `${folder}/bom` }),
        latin1: Bank.read({ path: `${folder}/latin`, encoding: "latin1" })
      })
    )
  ).toEqual({ withBom: "a", latin1: "é" })
  expect(await codeOf(Bank.read({ path: `${folder}/latin` }))).toBe("NOT_TEXT")
  expect(await codeOf(Bank.read({ path: `${folder}/bom`, maxBytes: 3 }))).toBe("TOO_LARGE")
  expect(await codeOf(Bank.read({ path: "/dev/zero", maxBytes: MiB }))).toBe("TOO_LARGE")
  expect(await codeOf(Bank.read({ path: folder }))).toBe("NOT_A_FILE")
  expect(await codeOf(Bank.read({ path: "a\0b" }))).toBe("INVALID_PAYLOAD")
})

it.each([
  ["upload", true],
  ["upload", false],
  ["download", true],
  ["download", false]
])("lets %s replace a file only with overwrite (temporary name: %s)", async (direction, temporaryName) => {
  const folder = folderWith({ new: "new", old: "old and longer" })
  const options = { from: `${folder}/new`, to: `${folder}/old`, temporaryName }
  expect({ code: await codeOf(Bank[direction](options)), text: readFileSync(options.to, "utf8") }).toEqual({
    code: "FILE_EXISTS",
    text: "old and longer"
  })
  await run(Bank[direction]({ ...options, overwrite: true }))
  expect({ files: readdirSync(folder), text: readFileSync(options.to, "utf8") }).toEqual({
    files: ["new", "old"],
    text: "new"
  })
})

it.each([
  ["upload", "NO_SUCH_FILE", "ENOENT"],
  ["download", "ENOENT", "NO_SUCH_FILE"]
])(
  "lets %s make missing folders only when asked, and names a missing source",
  async (direction, noFolder, noSource) => {
    const folder = folderWith({ a: "a" })
    const options = { from: `${folder}/a`, to: `${folder}/x/y/a`, retry: RetryPolicy.patient }
    expect(await failureOf(run(Bank[direction](options)))).toMatchObject({
      category: "NOT_FOUND",
      code: noFolder,
      message: expect.stringContaining("createDirectories")
    })
    expect(await failureOf(run(Bank[direction]({ ...options, from: `${folder}/b` })))).toMatchObject({
      code: noSource,
      path: `${folder}/b`
    })
    await run(Bank[direction]({ ...options, createDirectories: true }))
    expect(readFileSync(options.to, "utf8")).toBe("a")
  }
)

it.each(["upload", "download"])("lets %s set a mode, also where it replaces a file or resumes", async (direction) => {
  const folder = folderWith({ source: noise(2 * MiB), old: "old" })
  const proxy = await proxyTo(sshd.options.port, (connection) => (connection === 1 ? { after: MiB } : undefined))
  const copy = (name, options) => Bank[direction]({ from: `${folder}/source`, to: `${folder}/${name}`, ...options })
  await run(copy("old", { mode: 0o600, overwrite: true, window: 2 }), { port: proxy.port })
  await run(copy("new", { mode: 0o700, temporaryName: false }))
  expect(["old", "new"].map((name) => statSync(`${folder}/${name}`).mode & 0o777)).toEqual([0o600, 0o700])
  expect((await failureOf(run(copy("decimal", { mode: 644 })))).message).toContain("from 0o600 to 0o777")
})

it.each(["upload", "download"])("refuses a folder as the destination of %s, without a retry", async (direction) => {
  const folder = folderWith({ small: "a", large: noise(MiB), "in/kept": "" })
  const patient = { retry: RetryPolicy.patient }
  const calls = [Bank.rename({ from: `${folder}/small`, to: `${folder}/in`, overwrite: true, ...patient })]
  for (const from of ["small", "large"])
    for (const to of ["in", "in/", "missing/"])
      for (const overwrite of [false, true])
        for (const temporaryName of [false, true]) {
          const options = { overwrite, temporaryName, createDirectories: true, ...patient }
          calls.push(Bank[direction]({ from: `${folder}/${from}`, to: `${folder}/${to}`, ...options }))
        }
  const errors = await run(Effect.forEach(calls, Effect.flip))
  expect(errors.map((error) => error.code)).toEqual(Array(25).fill("NOT_A_FILE"))
  expect(readdirSync(folder, { recursive: true }).sort()).toEqual(["in", "in/kept", "large", "small"])
})

it("lists by pattern, recursively, sorted and limited", async () => {
  const folder = folderWith({
    "b.csv": "1",
    "a.csv": "123",
    "c.txt": "12",
    "sub/d.csv": "1234",
    ".pulse-0123456789abcdef-1.part": ""
  })
  symlinkSync(folder, `${folder}/loop`)
  utimesSync(`${folder}/b.csv`, 5, 5)
  const list = async (options) =>
    (await run(Bank.list({ path: `${folder}/`, ...options }))).map((entry) => entry.path.slice(folder.length + 1))
  expect(await list({ recursive: true })).toEqual(["a.csv", "b.csv", "c.txt", "loop", "sub", "sub/d.csv"])
  expect(await list({ pattern: "*.csv" })).toEqual(["a.csv", "b.csv"])
  expect(await list({ pattern: "*.csv", recursive: true, sort: "size", descending: true, limit: 2 })).toEqual([
    "sub/d.csv",
    "a.csv"
  ])
  expect(await list({ pattern: "sub/*", recursive: true })).toEqual(["sub/d.csv"])
  expect(await run(Bank.list({ path: folder, sort: "modifiedAt", limit: 1 }))).toEqual([
    { name: "b.csv", path: `${folder}/b.csv`, type: "file", size: 1, modifiedAt: 5000 }
  ])
})

it("refuses to list by a pattern that cannot match, or to list a file", async () => {
  const path = folderWith({ "sub/a.csv": "" })
  const calls = [
    Bank.list({ path, pattern: "sub/*.csv" }),
    Bank.list({ path, pattern: "**/*.csv" }),
    Bank.list({ path, pattern: `${path}/*`, recursive: true }),
    Bank.list({ path: `${path}/sub/a.csv` })
  ]
  expect((await run(Effect.forEach(calls, Effect.flip))).map(({ code, message }) => ({ code, message }))).toEqual([
    { code: "INVALID_OPTION", message: expect.stringContaining("recursive: true") },
    { code: "INVALID_OPTION", message: expect.stringContaining("recursive: true") },
    { code: "INVALID_OPTION", message: expect.stringContaining("Put the folder in path") },
    { code: "NOT_A_FOLDER", message: expect.stringContaining("is a file") }
  ])
})

it("makes, looks at, renames and removes files and folders", async () => {
  const folder = folderWith({ a: "a", b: "b" })
  const [a, b, deep] = [`${folder}/a`, `${folder}/b`, `${folder}/x/y`]
  const code = (effect) => Effect.map(Effect.flip(effect), (error) => error.code)
  await run(function* () {
    yield* Effect.all([Bank.makeDirectory({ path: `${deep}/` }), Bank.makeDirectory({ path: deep })], {
      concurrency: 2
    })
    expect((yield* Bank.stat({ path: deep })).type).toBe("directory")
    expect(
      yield* Effect.forEach(
        [Bank.rename({ from: a, to: b }), Bank.makeDirectory({ path: a }), Bank.remove({ path: `${folder}/x` })],
        code
      )
    ).toEqual(["FILE_EXISTS", "FILE_EXISTS", "NOT_EMPTY"])
    yield* Bank.rename({ from: a, to: b, overwrite: true })
    expect({ sourceExists: yield* Bank.exists({ path: a }), target: yield* Bank.read({ path: b }) }).toEqual({
      sourceExists: false,
      target: "a"
    })
    const onMissing = [
      Bank.stat({ path: a }),
      Bank.remove({ path: a }),
      Bank.rename({ from: a, to: b }),
      Bank.list({ path: a })
    ]
    expect(yield* Effect.forEach(onMissing, code)).toEqual(Array(4).fill("NO_SUCH_FILE"))
    yield* Effect.forEach([b, deep], (path) => Bank.remove({ path }))
  })
  expect(readdirSync(folder, { recursive: true })).toEqual(["x"])
})

it("waits for a file, and says so if it does not come", async () => {
  const path = `${folderWith()}/ack`
  expect(await codeOf(Bank.waitFor({ path, every: 10, timeout: 50 }))).toBe("WAIT_TIMEOUT")
  const [info] = await run(
    Effect.all(
      [Bank.waitFor({ path, every: 10, stableFor: 20 }), Effect.delay(Bank.write({ path, content: "ok" }), 100)],
      {
        concurrency: 2
      }
    )
  )
  expect(info.size).toBe(2)
})

it("ends with the right hash wherever its connections are cut, and sends little twice", async () => {
  const random = seededRandom("cuts")
  const content = noise(6 * MiB)
  const folder = folderWith({ source: content })
  for (let round = 0; round < 10; round++) {
    const cuts = [1, 2, 3].map(() => Math.floor(random.nextDoubleUnsafe() ** 2 * 4 * MiB))
    const proxy = await proxyTo(sshd.options.port, (connection) => ({ after: cuts[connection - 1] }))
    const to = `${folder}/copy`
    await run(Bank[round % 2 ? "upload" : "download"]({ from: `${folder}/source`, to, overwrite: true, window: 2 }), {
      port: proxy.port
    })
    expect({ files: readdirSync(folder), hash: hash(readFileSync(to)) }, `cuts at ${cuts}`).toEqual({
      files: ["copy", "source"],
      hash: hash(content)
    })
    // A resumed upload is read back, which is not sending it again.
    expect(round % 2 ? proxy.bytesSent : proxy.bytes, `cuts at ${cuts}`).toBeLessThan(content.length + 3 * 1.1 * MiB)
  }
})

it.each(["upload", "download"])(
  "starts a cut %s over if its source has changed, even to the same size and second",
  async (direction) => {
    const folder = folderWith({ source: noise(4 * MiB) })
    const [from, to, changed] = [`${folder}/source`, `${folder}/copy`, noise(4 * MiB)]
    utimesSync(from, 5, 5)
    const proxy = await proxyTo(sshd.options.port, (connection) => {
      if (connection === 1) return { after: 0.6 * changed.length }
      writeFileSync(from, changed)
      utimesSync(from, 5, 5)
    })
    await run(Bank[direction]({ from, to, window: 2 }), { port: proxy.port })
    expect({ files: readdirSync(folder), hash: hash(readFileSync(to)) }).toEqual({
      files: ["copy", "source"],
      hash: hash(changed)
    })
  }
)

it.each(["upload", "download"])(
  "resumes a stalled %s on a new connection, and reports its progress",
  async (direction) => {
    const content = noise(4 * MiB)
    const folder = folderWith({ source: content })
    const proxy = await proxyTo(sshd.options.port, (connection) =>
      connection === 1 ? { after: 3 * MiB, how: "stall" } : undefined
    )
    const progress = []
    const options = { from: `${folder}/source`, to: `${folder}/copy`, timeouts: { heartbeat: "2 seconds" } }
    await run(Bank[direction](options), { port: proxy.port, onProgress: (step) => void progress.push(step) })
    expect({ connections: proxy.connections, hash: hash(readFileSync(options.to)) }).toEqual({
      connections: 2,
      hash: hash(content)
    })
    expect(progress.map((step) => step.bytes)).toEqual(progress.map((step) => step.bytes).toSorted((a, b) => a - b))
    expect(progress.at(-1)).toEqual({ to: options.to, bytes: 4 * MiB, total: 4 * MiB })
  }
)

it.each(["upload", "download"])(
  "removes the partial file of a %s that finally fails or is interrupted",
  async (direction) => {
    const folder = folderWith({ source: noise(4 * MiB) })
    const transfer = Bank[direction]({ from: `${folder}/source`, to: `${folder}/copy`, retry: RetryPolicy.none })
    const cutting = await proxyTo(sshd.options.port, () => ({ after: MiB }))
    expect((await failureOf(run(transfer, { port: cutting.port }))).code).toBe("CONNECTION_LOST")
    expect(readdirSync(folder)).toEqual(["source"])

    const stalling = await proxyTo(sshd.options.port, () => ({ after: MiB, how: "stall" }))
    const begun = Effect.promise(() => vi.waitUntil(() => readdirSync(folder).length === 2, 10_000))
    await run(
      Effect.flatMap(Effect.forkChild(transfer), (fiber) => Effect.andThen(begun, Fiber.interrupt(fiber))),
      { port: stalling.port }
    )
    expect(readdirSync(folder)).toEqual(["source"])
  }
)
