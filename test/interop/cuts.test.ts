// Wherever a connection is cut, the right file arrives and nothing else is left.
import { Effect } from "effect"
import { RetryPolicy } from "effect-pulse"
import { expect, it } from "vitest"
import { seededRandom } from "../../src/internal/random.ts"
import { Bank, failureOf } from "../support/clients.ts"
import { folderWith, hash, noise } from "../support/files.ts"
import { proxyTo } from "../support/sockets.ts"
import { exactly } from "../support/world.ts"
import { hashesIn, onEveryServer } from "./suite.ts"

const MiB = 1024 * 1024
const content = noise(3 * MiB)

/** A proxy that cuts its first connections, each after so many bytes. */
const cutting = (port, cuts) => proxyTo(port, (connection) => ({ after: cuts[connection - 1] }))

onEveryServer(({ name, newFolder, resumesUploads }) => {
  /** A transfer of `content`, and the check of where it went. */
  const prepare = async (operation) => {
    const folder = await newFolder()
    const remote = `${folder.path}/file`
    const local = folderWith(operation === "upload" ? { file: content } : {})
    if (operation === "download") await folder.run(Bank.write({ path: remote, content }))
    const calls = {
      upload: (options) => Bank.upload({ from: `${local}/file`, to: remote, ...options }),
      write: (options) => Bank.write({ path: remote, content, ...options }),
      download: (options) => Bank.download({ from: remote, to: `${local}/file`, ...options })
    }
    const expectDelivered = async (note) => {
      if (operation === "download") return expect(hashesIn(local), note).toEqual({ file: hash(content) })
      const orphans = operation === "upload" ? await folder.orphans() : []
      await folder.expectFiles({ file: content }, note, (file) => orphans.includes(file))
    }
    return { ...folder, transfer: calls[operation], expectDelivered }
  }

  it.each([
    ["upload", true],
    ["upload", false],
    ["write", true],
    ["write", false],
    ["download", true],
    ["download", false]
  ])("delivers a cut %s (temporary name: %s), with one retry for each cut", async (operation, temporaryName) => {
    const random = seededRandom(`${process.env.SEED ?? ""} ${name} ${operation} ${temporaryName}`)
    const cuts = [1, 2].map(() => Math.floor(random.nextDoubleUnsafe() * content.length))
    const { expectDelivered, port, run, transfer } = await prepare(operation)
    const proxy = await cutting(port, cuts)
    const checksum = random.nextDoubleUnsafe() < 0.5
    const call = transfer({ temporaryName, checksum, retry: exactly(0, cuts.length) })
    expect(await run(call, { port: proxy.port, maxConnections: 1 })).toEqual({
      bytes: content.length,
      sha256: checksum ? hash(content) : undefined
    })
    await expectDelivered(`cuts at ${cuts}`)
  })

  it.each([
    ["upload", resumesUploads ? "resumes" : "starts over", {}],
    ["upload", "starts over", { resume: false }],
    ["download", "resumes", {}],
    ["download", "starts over", { resume: false }]
  ])("after one cut, %s %s with %j", async (operation, outcome, options) => {
    const { expectDelivered, port, run, transfer } = await prepare(operation)
    const proxy = await cutting(port, [2 * MiB])
    await run(transfer({ ...options, window: 2, retry: exactly(0, 1) }), { port: proxy.port })
    await expectDelivered()
    // A resumed upload is read back, which is not sending it again.
    expect(
      (operation === "upload" ? proxy.bytesSent : proxy.bytes) < content.length + MiB ? "resumes" : "starts over"
    ).toBe(outcome)
  })

  it("leaves no partial file where the server learns of a cut only during the retry", async () => {
    const { expectDelivered, port, run, transfer } = await prepare("write")
    const proxy = await proxyTo(port, (connection) => (connection === 1 ? { after: MiB, how: "half-open" } : {}))
    const onProgress = () => (proxy.connections > 1 ? Effect.promise(proxy.closeHalfOpen) : undefined)
    await run(transfer({ retry: exactly(0, 1) }), { port: proxy.port, onProgress })
    await expectDelivered()
  })

  it("replaces a file with a cut upload", async () => {
    const { expectDelivered, path, port, run, transfer } = await prepare("upload")
    await run(Bank.write({ path: `${path}/file`, content: "old" }))
    const proxy = await cutting(port, [MiB])
    await run(transfer({ overwrite: true, retry: exactly(0, 1) }), { port: proxy.port })
    await expectDelivered()
  })

  it("removes the partial file of an upload that finally fails", async () => {
    const { expectFiles, path, port, run, transfer } = await prepare("upload")
    const proxy = await cutting(port, [MiB / 4])
    // With no writes queued, the server closes the file before the removal has logged in. rclone keeps an open one.
    const error = await failureOf(run(transfer({ window: 1, retry: RetryPolicy.none }), { port: proxy.port }))
    expect(error.code).toBe("CONNECTION_LOST")
    await expectFiles({})
    // This is refused if the server still has the file in a cache.
    await run(Bank.remove({ path }))
  })
})
