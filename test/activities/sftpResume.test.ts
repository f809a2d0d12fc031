// Servers that get a resume wrong in ways that none of the real ones in the interoperability suite does.
import { readdirSync, readFileSync, writeFileSync } from "node:fs"
import { describe, expect, it } from "vitest"
import { Schema } from "effect"
import { toDestination } from "../../src/activities/transfer/calls.ts"
import { Destination } from "../../src/activities/transfer/checkpoint.ts"
import { Api, Bank, withApi } from "../support/clients.ts"
import { folderWith, hash } from "../support/files.ts"
import { httpServer } from "../support/sockets.ts"
import { exactly } from "../support/world.ts"
import { content, denied, die, failure, first, loseReply, setUp, unsupported } from "./scriptedSftp.ts"

/** One retry, for the one cut. */
const retry = exactly(0, 1)
const [WRITE, TRUNC] = [0x02, 0x10]
const requestSize = 31_952
const cutAt = 9 * requestSize

/**
 * A server whose first connection is cut when a transfer reaches `cutAt`. `onCut` may then damage the partial file.
 * `onResume` scripts the requests on a connection that has opened a file for writing without emptying it.
 */
const cutOnce = async ({ onCut, onResume = {}, always = {} }) => {
  const resuming = new Set()
  const fresh = []
  let isCut = false
  const handle = (request) => {
    const { args, path, socket, type } = request
    const file = server.files.get(path)
    if (type === "WRITE" && !isCut && args[0] === cutAt) {
      isCut = true
      onCut?.(file)
      return die(request)
    }
    if (type === "OPEN" && args[0] & WRITE) {
      if (file !== undefined && !(args[0] & TRUNC)) resuming.add(socket)
      else fresh.push(socket)
    }
    const fault = (resuming.has(socket) && onResume[type]) || always[type]
    return fault ? fault(request, file) : request.serve()
  }
  const types = ["OPEN", "READ", "WRITE", "CLOSE", "STAT", "RENAME", "REMOVE"]
  const server = await setUp(Object.fromEntries(types.map((type) => [type, handle])), {})
  return { ...server, resuming, fresh }
}

const refuse = (status) => (request) => request.refuse(status)
const after = (change) => (request, file) => (change(file, request), request.serve())
const once =
  (fault, done = false) =>
  (request, file) =>
    done ? request.serve() : ((done = true), fault(request, file))
const empty = (file) => (file.content = Buffer.alloc(0))
const zero = (start, end) => (file) => file.content.fill(0, start, end)
/** Ignores positions, and reads or writes wherever the last request on the connection ended. */
const inSequence = (lengthOf, ends = new Map()) =>
  after((_, { args, socket }) => {
    args[0] = ends.get(socket) ?? 0
    ends.set(socket, args[0] + lengthOf(args[1]))
  })

const faults = {
  "empties the file on opening it": () => ({ onResume: { OPEN: after(empty) } }),
  "empties the file on opening it, and states its old size": () => ({
    onResume: { OPEN: after((file) => ((file.statedSize = file.content.length), empty(file))) }
  }),
  "empties the file at the first write": () => ({ onResume: { WRITE: once(after(empty)) } }),
  "stores only the new part when the file is closed": () => ({ onResume: { CLOSE: once(after(zero(0, cutAt))) } }),
  "appends the new part when the file is closed": () => ({
    onResume: { CLOSE: once(after((file) => (file.content = Buffer.concat([file.content, content.subarray(-9)])))) }
  }),
  "appends, after a write whose reply was lost": () => ({
    onCut: (file) => (file.content = Buffer.from(content.subarray(0, cutAt + requestSize))),
    always: { WRITE: after((file, { args }) => (args[0] = file.content.length)) }
  }),
  "writes from the start, whatever the position": () => ({ always: { WRITE: inSequence((data) => data.length) } }),
  "confirms the writes of a resume and drops them": () => ({ onResume: { WRITE: refuse(0) } }),
  "has lost its last writes": () => ({ onCut: (file) => (file.content = file.content.subarray(0, 1000)) }),
  "has lost its last writes, and states the old size": () => ({
    onCut: (file) => Object.assign(file, { statedSize: cutAt, content: file.content.subarray(0, 1000) })
  }),
  "has lost one write in the middle": () => ({ onCut: zero(4 * requestSize, 5 * requestSize) }),
  "refuses to open the file again": () => ({ onResume: { OPEN: refuse(denied) } }),
  "refuses every read": () => ({ always: { READ: refuse(denied) } }),
  "refuses stat": () => ({ always: { STAT: refuse(unsupported) } }),
  "refuses the first write": () => ({ onResume: { WRITE: refuse(failure) } }),
  "refuses a later write": () => ({
    onResume: { WRITE: (request) => (request.args[0] > 400_000 ? request.refuse(denied) : request.serve()) }
  }),
  "refuses to close the file": () => ({ onResume: { CLOSE: refuse(failure) } }),
  "hangs up on opening the file": () => ({ onResume: { OPEN: die } }),
  "hangs up on the first write": () => ({ onResume: { WRITE: die } })
}

describe.each([true, false])("an upload (temporary name: %s)", (temporaryName) => {
  const upload = async (server, options, expected = content) => {
    await server.run(server.upload({ temporaryName, retry, window: 1, ...options }))
    expect({ files: server.names(), hash: hash(server.files.get("/copy").content) }).toEqual({
      files: ["/copy"],
      hash: hash(expected)
    })
  }

  it.each(Object.keys(faults))("starts over in the same attempt on a server that %s", async (name) => {
    const server = await cutOnce(faults[name]())
    await upload(server)
    expect(server.fresh.map((socket) => server.resuming.has(socket))).toEqual([false, false])
  })

  it("starts over only once a server has closed the rejected copy, which rclone empties then", async () => {
    const closed = Promise.withResolvers()
    const closeLate = (request) =>
      setTimeout(() => {
        server.files.set(request.path, { content: Buffer.alloc(0) })
        closed.resolve(request.serve())
      }, 300)
    const server = await cutOnce({ onResume: { WRITE: refuse(unsupported), CLOSE: closeLate } })
    await server.run(server.upload({ temporaryName, retry, window: 1 }))
    await closed.promise
    expect({ files: server.names(), hash: hash(server.files.get("/copy").content) }).toEqual({
      files: ["/copy"],
      hash: hash(content)
    })
  })

  it("resumes on a server that gets it right, although that has no fstat", async () => {
    const server = await cutOnce({})
    await upload(server)
    expect({ resumed: server.resuming.size, begun: server.fresh.length }).toEqual({ resumed: 1, begun: 1 })
  })

  it("keeps its progress when one resume is cut before its first write", async () => {
    const server = await cutOnce({ onResume: { WRITE: once(die) } })
    await upload(server)
    expect({ resumed: server.resuming.size, begun: server.fresh.length }).toEqual({ resumed: 2, begun: 1 })
  })

  it("notices a lost write where the source has zeros around it", async () => {
    const sparse = Buffer.alloc(content.length).fill(1, 4 * requestSize + 500, 4 * requestSize + 501)
    const server = await cutOnce(faults["has lost one write in the middle"]())
    writeFileSync(`${server.folder}/local`, sparse)
    await upload(server, {}, sparse)
  })

  it("reads nothing back with resume: false", async () => {
    const server = await cutOnce({})
    await upload(server, { resume: false })
    expect({ resumed: server.resuming.size, reads: server.counts.READ }).toEqual({ resumed: 0, reads: undefined })
  })
})

it("starts over after two resumes that a server leaves unanswered", async () => {
  const server = await cutOnce({ onResume: { WRITE: () => {} } })
  await server.run(server.upload({ window: 1, timeouts: { heartbeat: 1000 } }))
  expect({ files: server.names(), hash: hash(server.files.get("/copy").content) }).toEqual({
    files: ["/copy"],
    hash: hash(content)
  })
})

it.each(["empties the file at the first write", "has lost one write in the middle"])(
  "never shows a wrong file of full size under the final name on a server that %s",
  async (name) => {
    const wrongSizes = []
    const noteWrong = after(({ content: bytes }) => {
      if (!bytes.equals(content.subarray(0, bytes.length))) wrongSizes.push(bytes.length)
    })
    const server = await cutOnce({ ...faults[name](), always: { READ: noteWrong, CLOSE: noteWrong } })
    await server.run(server.upload({ temporaryName: false, retry, window: 1 }))
    expect(Math.max(...wrongSizes)).toBe(cutAt + 16 * 1024)
  }
)

it.each([{}, { overwrite: true }])(
  "writes again in place with %j where no file may be opened twice",
  async (options) => {
    const server = await cutOnce({
      always: { OPEN: (request, file) => (file ? request.refuse(denied) : request.serve()) }
    })
    await server.run(Bank.write({ path: "/copy", content, temporaryName: false, retry, window: 1, ...options }))
    expect({ files: server.names(), hash: hash(server.files.get("/copy").content) }).toEqual({
      files: ["/copy"],
      hash: hash(content)
    })
  }
)

it.each([
  ["has lost the end of the copy", { RENAME: (file) => (file.content = file.content.subarray(0, 1000)) }],
  ["hides every file from stat", { STAT: refuse(2) }]
])("sends a file again whose rename was cut off, on a server that %s", async (_, { RENAME, STAT }) => {
  const cut = first((request) => (RENAME?.(server.files.get(request.path)), die(request)))
  const server = await setUp({ RENAME: cut, STAT }, {})
  await server.run(server.upload({ retry }))
  expect({ files: server.names(), hash: hash(server.files.get("/copy").content) }).toEqual({
    files: ["/copy"],
    hash: hash(content)
  })
})

it("does not deliver twice on a server that confirms the removal of any name", async () => {
  const collect = (request) => (loseReply(request), server.files.delete("/copy"))
  const server = await setUp({ RENAME: first(collect), REMOVE: refuse(0) }, {})
  await server.run(server.upload({ retry }))
  expect({ files: server.names(), opened: server.counts.OPEN }).toEqual({ files: [], opened: 1 })
})

describe.each([true, false])("a download (temporary name: %s)", (temporaryName) => {
  const inOrderOnly =
    (otherwise, ends = new Map()) =>
    (request) => {
      const [position, length] = request.args
      if (position !== (ends.get(request.socket) ?? 0) && position < content.length) return otherwise(request)
      ends.set(request.socket, position + length)
      request.serve()
    }

  it.each([
    ["ignores positions", () => inSequence((length) => length)],
    ["refuses to skip", () => inOrderOnly(refuse(unsupported))],
    ["hangs up when asked to skip", () => inOrderOnly(die)]
  ])("starts over in the same attempt on a server that %s", async (_, make) => {
    const read = make()
    const server = await setUp({ READ: (request, count) => (count === 9 ? die(request) : read(request)) })
    await server.run(server.download({ temporaryName, retry, window: 1 }))
    expect({ files: readdirSync(server.folder), hash: hash(readFileSync(`${server.folder}/copy`)) }).toEqual({
      files: ["copy", "local"],
      hash: hash(content)
    })
  })
})

it("downloads from a server that ignores positions and states too small a size", async () => {
  const server = await setUp({ READ: inSequence((length) => length) })
  server.files.get("/remote").statedSize = 100
  await server.run(server.download({ window: 1 }))
  expect(hash(readFileSync(`${server.folder}/copy`))).toBe(hash(content))
})

it("asks for no range in a REST download with resume: false", async () => {
  const server = await httpServer((response, _, count) => {
    response.writeHead(200, { etag: '"a"', "content-length": content.length })
    if (count > 1) response.end(content)
    else response.write(content.subarray(0, cutAt))
  })
  const to = `${folderWith()}/copy`
  const onProgress = ({ bytes }) =>
    void (bytes === cutAt && server.requests.length === 1 && server.requests[0].socket.destroy())
  await withApi({ baseUrl: server.url, onProgress }, Api.download("/a", { to, resume: false, retry }))
  expect({ ranges: server.requests.map(({ headers }) => headers.range), hash: hash(readFileSync(to)) }).toEqual({
    ranges: [undefined, undefined],
    hash: hash(content)
  })
})

it("stores nothing new for a call without the option resume", () => {
  const stored = Schema.encodeSync(Destination)(toDestination("/a", { overwrite: true, resume: undefined }))
  expect(JSON.stringify(stored)).toBe('{"to":"/a","overwrite":true}')
})
