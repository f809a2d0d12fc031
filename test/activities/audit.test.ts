// Checksums and `onTransfer`, through cuts, lost replies and a killed worker.
import { fork } from "node:child_process"
import { createHash } from "node:crypto"
import { once } from "node:events"
import { readFileSync } from "node:fs"
import { describe, expect, it, onTestFinished } from "vitest"
import { Effect, Layer, Logger, Stream } from "effect"
import { Activity, Diagnosis, Runs, Worker, Workflow } from "effect-pulse"
import * as NodeSftp from "effect-pulse/NodeSftp"
import * as Sqlite from "effect-pulse/Sqlite"
import { TestEngine, TestSftp } from "effect-pulse/testing"
import { TestClock } from "effect/testing"
import { Api, Bank, failureOf, Partner, platform, withApi, withHandlers } from "../support/clients.ts"
import { folderWith } from "../support/files.ts"
import { bundled } from "../support/processes.ts"
import { httpServer } from "../support/sockets.ts"
import { exactly } from "../support/world.ts"
import { Send, send } from "./auditWorkflow.ts"
import { content, denied, die, first, loseReply, setUp } from "./scriptedSftp.ts"

const sha = (bytes) => createHash("sha256").update(bytes).digest("hex")
const whole = { bytes: content.length, sha256: sha(content) }
const at = (nth, fault) => (request, count) => (count === nth ? fault(request) : request.serve())
const quietly = Effect.provide(Logger.layer([]))
const bytesOf = (text) => new TextEncoder().encode(text)

const recording = (before = () => Effect.void) => {
  const records = []
  const onTransfer = (record) => Effect.suspend(() => before(records.push(record), record))
  return { records, onTransfer }
}

describe("checksum: true", () => {
  const checksum = true
  const calls = {
    upload: (server) => server.upload({ checksum }),
    "a copy from another server": () => Bank.upload({ from: Partner.file("/remote"), to: "/copy", checksum }),
    "a stream": () => {
      const from = (offset) => Stream.succeed(content.subarray(offset))
      return Bank.writeStream({ path: "/copy", content: from, resume: true, checksum })
    }
  }
  const faults = {
    "no fault": {},
    "a cut write": { WRITE: at(9, die) },
    "a cut write and a cut while the copy is read back": { WRITE: at(9, die), READ: at(8, die) },
    "a lost reply to the rename": { RENAME: first(loseReply) }
  }
  const cases = Object.keys(calls).flatMap((call) => Object.keys(faults).map((fault) => [call, fault]))
  it.each(cases)("is right for %s after %s", async (call, fault) => {
    const [server, partner] = [await setUp(faults[fault], {}), TestSftp.make({ "/remote": content })]
    const handlers = [NodeSftp.implement(Bank, server.login), partner.implement(Partner)]
    expect(await withHandlers(handlers, calls[call](server))).toEqual(whole)
    expect(sha(server.files.get("/copy").content)).toBe(whole.sha256)
  })

  it("is right for a resumed download, an empty file and a URL", async () => {
    const server = await setUp({ READ: at(9, die) })
    expect(await server.run(server.download({ checksum }))).toEqual(whole)
    expect(await server.run(Bank.write({ path: "/e", content: "", checksum }))).toEqual({ bytes: 0, sha256: sha("") })
    const { url } = await httpServer((response) => response.end(content))
    expect(await withApi({ baseUrl: url }, Api.download("/", { to: `${server.folder}/url`, checksum }))).toEqual(whole)
  })

  it("is that of the first delivery when a handler is retried", async () => {
    const [server, results] = [await setUp(), []]
    const Outer = Activity.make("Outer", { retry: exactly(0) })
    const outer = Outer.implement(
      Effect.fnUntraced(function* (_, { number }) {
        const sent = yield* Bank.writeStream({ path: "/a", content: Stream.succeed(bytesOf(`v${number}`)), checksum })
        results.push({ sent, fetched: yield* server.download({ checksum }) })
        if (number === 1) yield* Effect.fail({ code: "ECONNRESET" })
      })
    )
    await withHandlers([outer, NodeSftp.implement(Bank, server.login)], Outer.execute())
    expect(results).toEqual(Array(2).fill({ sent: { bytes: 2, sha256: sha("v1") }, fetched: whole }))
  })
})

describe("onTransfer", () => {
  const audited = (server, onTransfer, effect, more = []) =>
    withHandlers([NodeSftp.implement(Bank, { ...server.login, onTransfer }), ...more], quietly(effect))

  it("hears of each delivered file once, and of none that was skipped or refused", async () => {
    const [server, { onTransfer, records }] = [TestSftp.make({ "/in/": "", "/out/x": "x" }), recording()]
    const [local, empty] = [folderWith({ a: "a", b: "bb" }), folderWith({})]
    const Acme = Bank.for("acme")
    await withHandlers([TestSftp.implement(Bank, () => server, { onTransfer })], function* () {
      expect(yield* Acme.write({ path: "/w", content: "w" })).toEqual({ bytes: 1 })
      yield* Effect.flip(Acme.write({ path: "/w", content: "taken" }))
      yield* Acme.writeStream({ path: "/s", content: Stream.succeed(bytesOf("s")), temporaryName: false })
      yield* Acme.upload({ from: `${local}/a`, to: "/u" })
      yield* Acme.download({ from: "/u", to: `${empty}/u` })
      yield* Effect.repeat(Acme.uploadFolder({ from: local, to: "/in", window: 1 }), { times: 1 })
      yield* Acme.downloadFolder({ from: "/out", to: empty })
    })
    const common = { key: expect.any(String), client: "bank", tenant: "acme", run: null, at: expect.any(Number) }
    const file = (direction, path, text) => ({
      ...common,
      direction,
      path,
      source: null,
      bytes: text.length,
      sha256: sha(text)
    })
    expect(records).toEqual([
      file("upload", "/w", "w"),
      file("upload", "/s", "s"),
      file("upload", "/u", "a"),
      file("download", "/u", "a"),
      file("upload", "/in/a", "a"),
      file("upload", "/in/b", "bb"),
      file("download", "/out/x", "x")
    ])
    expect(new Set(records.map(({ key }) => key)).size).toBe(7)
  })

  it("runs again after a failure, a defect and a hang, with no retry of the call", async () => {
    const faults = [Effect.fail("down"), Effect.die("bug"), Effect.never, Effect.never]
    const [server, { onTransfer, records }] = [TestSftp.make(), recording((count) => faults[count - 1] ?? Effect.void)]
    const engine = TestEngine.layer([send, server.implement(Bank, { onTransfer })])
    const run = TestEngine.run(Send.execute({ maxAttempts: 1 }, { id: "monday" }))
    expect(await Effect.runPromise(quietly(Effect.provide(run, engine)))).toEqual({ bytes: 3, sha256: sha("pay") })
    expect(records).toEqual(Array(5).fill({ ...records[0], run: "monday", path: "/pay.csv", sha256: sha("pay") }))
  })

  it.each(["call", "inner call"])(
    "is diagnosed while it fails for a %s, and no longer once it succeeds",
    async (kind) => {
      let isDown = true
      const onTransfer = () => (isDown ? Effect.fail("down") : Effect.void)
      const [Outer, write] = [Activity.make("Outer"), Effect.asVoid(Bank.write({ path: "/a", content: "a" }))]
      const Pay = Workflow.make("Pay")
      const pay = Pay.implement(() =>
        kind === "call" ? write : Outer.execute(undefined, { timeouts: { startToClose: "1 hour" } })
      )
      const engine = TestEngine.layer([
        pay,
        Outer.implement(() => write),
        TestSftp.make().implement(Bank, { onTransfer })
      ])
      const findings = Effect.delay(
        Effect.all([Diagnosis.ofRun("monday"), Diagnosis.ofTaskList("default")]),
        "1 minute"
      )
      const program = Effect.gen(function* () {
        yield* Pay.start(undefined, { id: "monday" })
        expect(yield* findings).toMatchObject(Array(2).fill([{ cause: "ON_TRANSFER_FAILING", runs: ["monday"] }]))
        isDown = false
        expect({ findings: yield* findings, status: (yield* Runs.describe("monday")).status }).toEqual({
          findings: [[], []],
          status: "succeeded"
        })
      })
      await Effect.runPromise(quietly(Effect.provide(TestEngine.run(program), engine)))
    }
  )

  it.each([
    ["write", "cancelled"],
    ["write", "failed"],
    ["rename", "cancelled"],
    ["rename", "failed"]
  ])("gets the record of a %s whose run is %s while it is down", async (operation, status) => {
    let isDown = true
    const stored = []
    const { onTransfer, records } = recording((_, record) =>
      isDown ? Effect.fail("down") : Effect.succeed(stored.push(record))
    )
    const timeouts = { scheduleToClose: "2 minutes" }
    const given = operation === "write" ? { path: "/b", content: "b" } : { from: "/a", to: "/b" }
    const Pay = Workflow.make("Pay")
    const pay = Pay.implement(() => Effect.orDie(Effect.asVoid(Bank[operation]({ ...given, timeouts }))))
    const engine = TestEngine.layer([pay, TestSftp.make({ "/a": "a" }).implement(Bank, { onTransfer })])
    const program = Effect.gen(function* () {
      yield* Pay.start(undefined, { id: "monday" })
      if (status === "cancelled") yield* Effect.delay(Runs.cancel("monday"), "1 minute")
      yield* Effect.sleep("4 minutes")
      expect(yield* Diagnosis.ofRun("monday")).toContainEqual(expect.objectContaining({ cause: "ON_TRANSFER_FAILING" }))
      isDown = false
      yield* Effect.sleep("1 minute")
      expect({ stored, status: (yield* Runs.describe("monday")).status }).toEqual({ stored: [records[0]], status })
    })
    await Effect.runPromise(quietly(Effect.provide(TestEngine.run(program), engine)))
  })

  it("hears of a folder's file again after its attempt has timed out, and the file is not sent again", async () => {
    const [server, taken] = [await setUp({}, {}), []]
    const { onTransfer, records } = recording((count, { path }) => {
      if (server.files.delete(path)) taken.push(path)
      return count === 1 ? Effect.andThen(Effect.forkDetach(TestClock.adjust("5 seconds")), Effect.never) : Effect.void
    })
    const folder = {
      from: folderWith({ a: "a", b: "b" }),
      to: "/in",
      window: 1,
      timeouts: { startToClose: "5 seconds" }
    }
    const handler = NodeSftp.implement(Bank, { ...server.login, onTransfer })
    const result = await withHandlers(
      [handler],
      quietly(Bank.uploadFolder(folder)),
      Layer.merge(platform, TestClock.layer())
    )
    expect({ files: result.files, taken }).toEqual({ files: 2, taken: ["/in/a", "/in/b"] })
    expect(records).toMatchObject([{ path: "/in/a", sha256: sha("a") }, records[0], { path: "/in/b" }])
  })

  it.each([undefined, { path: "/ack" }])(
    "hears of a rename with the reply %j, which no retry repeats",
    async (reply) => {
      const server = await setUp({}, { "/draft": content })
      const { onTransfer, records } = recording((count) => {
        if (count > 1) return Effect.void
        server.files.set("/draft", { ...server.files.get("/sent") })
        return Effect.andThen(Effect.forkDetach(TestClock.adjust("5 seconds")), Effect.never)
      })
      await withHandlers(
        [NodeSftp.implement(Bank, { ...server.login, onTransfer })],
        quietly(Bank.rename({ from: "/draft", to: "/sent", reply, timeouts: { startToClose: "5 seconds" } })),
        Layer.merge(platform, TestClock.layer())
      )
      const record = { direction: "rename", path: "/sent", source: "/draft", bytes: null, sha256: null }
      expect(records).toEqual(Array(2).fill({ ...records[0], ...record }))
      expect(server.files.has("/draft")).toBe(true)
    }
  )

  it("hears of a file whose call fails after its delivery", async () => {
    const server = await setUp({
      RENAME: first(loseReply),
      OPEN: (request) => (request.path.endsWith(".done") ? request.refuse(denied) : request.serve())
    })
    const { onTransfer, records } = recording()
    await failureOf(audited(server, onTransfer, server.upload({ retry: exactly(0, 0) })))
    expect(records).toMatchObject([{ path: "/copy", ...whole }])
    await failureOf(audited(server, onTransfer, server.upload({ to: "/b", doneFile: "{name}.done" })))
    expect(records.at(-1)).toMatchObject({ path: "/b", ...whole })
  })

  it("does not hear of a file whose rename never arrived", async () => {
    const [server, { onTransfer, records }] = [await setUp({ RENAME: die }, { "/copy": content }), recording()]
    await failureOf(audited(server, onTransfer, server.upload({ overwrite: true, retry: exactly(0, 0) })))
    expect(records).toEqual([])
  })

  it("hears of a download inside a handler before its rename, since no retry would", async () => {
    const [server, seen] = [await setUp(), []]
    const read = Effect.try(() => readFileSync(`${server.folder}/copy`))
    const { onTransfer, records } = recording(() => Effect.map(Effect.isSuccess(read), (is) => seen.push(is)))
    const Outer = Activity.make("Outer", {})
    await audited(server, onTransfer, Outer.execute(), [Outer.implement(() => Effect.asVoid(server.download()))])
    expect({ records, seen }).toMatchObject({ records: [{ path: "/remote", ...whole }], seen: [false] })
  })

  it("outlives kill -9 just after the rename, when the receiver has taken the file", async () => {
    const taken = []
    const server = await setUp({
      RENAME(request) {
        request.socket.cork()
        request.serve()
        taken.push(server.text("/pay.csv"))
        server.files.delete("/pay.csv")
        child.kill("SIGKILL")
      }
    })
    const filename = `${server.folder}/pulse.db`
    const child = fork(bundled("test/activities/auditWorker.ts"), [JSON.stringify({ filename, login: server.login })])
    onTestFinished(() => void child.kill("SIGKILL"))
    await once(child, "exit")
    const [killedAt, { onTransfer, records }] = [Date.now(), recording()]
    const worker = Worker.layer({ handlers: [send, NodeSftp.implement(Bank, { ...server.login, onTransfer })] })
    const layer = Layer.provideMerge(worker, Layer.merge(Sqlite.layer({ filename }), platform))
    const result = await Effect.runPromise(quietly(Effect.provide(Send.result("tuesday"), layer)))
    const file = { bytes: 3, sha256: sha("pay") }
    expect({ result, taken, records }).toMatchObject({
      result: file,
      taken: ["pay"],
      records: [{ ...file, run: "tuesday" }]
    })
    expect(records[0].at).toBeLessThanOrEqual(killedAt)
  })
})
