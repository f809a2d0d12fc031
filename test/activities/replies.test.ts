// `waitFor` with `newerThan`: a file that is sent again is answered only by a new reply.
import { utimesSync, writeFileSync } from "node:fs"
import { describe, expect, it, onTestFinished } from "vitest"
import { Effect, Layer, Stream } from "effect"
import { Activity } from "effect-pulse"
import { TestEngine, TestSftp } from "effect-pulse/testing"
import { Bank, platform, withBank } from "../support/clients.ts"
import { folderWith } from "../support/files.ts"
import { startSshd } from "../support/sshd.ts"
import { exactly } from "../support/world.ts"
import { denied, first, loseReply, setUp } from "./scriptedSftp.ts"

const onFake = (server, body, more = []) =>
  Effect.runPromise(
    Effect.provide(
      TestEngine.run(Effect.gen(body)),
      Layer.provide(TestEngine.layer([server.implement(Bank), ...more]), platform)
    )
  )
const reply = { path: "/out", pattern: "*.ack" }

describe("newerThan", () => {
  it.each([
    ["a file", { path: "/out/a.ack" }],
    ["a pattern", reply]
  ])("passes over the old reply at %s, and takes one that comes at the same instant", async (_, reply) => {
    const server = TestSftp.make({ "/in/": "" })
    await onFake(server, function* () {
      for (let index = 0; index < 150; index++) server.put(`/out/${index}.ack`, "old")
      server.put("/out/a.ack", "old")
      const send = Bank.write({ path: "/in/a", content: "a", overwrite: true, reply })
      const error = yield* Effect.flip(Bank.waitFor({ ...reply, newerThan: yield* send, timeout: "1 minute" }))
      expect(error.message).toMatch(/did not appear within 1m\. What was there before the delivery does not count\.$/)
      server.put("/out/a.ack", "old")
      const sent = yield* send
      server.put("/out/a.ack", "new")
      expect(yield* Bank.waitFor({ ...reply, newerThan: sent, stableFor: 0 })).toMatchObject({ name: "a.ack" })
    })
  })

  it("works after a rename, and after a folder whose copies have the times of their sources", async () => {
    const [server, local] = [TestSftp.make({ "/draft": "a", "/out/old.ack": "" }), folderWith({ a: "a" })]
    utimesSync(`${local}/a`, 1, 1)
    await onFake(server, function* () {
      const sends = {
        "r.ack": Bank.rename({ from: "/draft", to: "/final", reply }),
        "f.ack": Bank.uploadFolder({ from: local, to: "/in", reply })
      }
      for (const [name, send] of Object.entries(sends)) {
        const sent = yield* send
        server.put(`/out/${name}`, "")
        expect(yield* Bank.waitFor({ ...reply, newerThan: sent, stableFor: 0 })).toMatchObject({ name })
      }
    })
  })

  it("passes over a reply that came during the upload, and keeps its result when a handler is retried", async () => {
    const [server, results] = [TestSftp.make(), []]
    const content = Stream.sync(() => (results.length || server.put("/out/late.ack", ""), new Uint8Array(1)))
    const Outer = Activity.make("Outer", { retry: exactly(5000) })
    const outer = Outer.implement(
      Effect.fnUntraced(function* (_, { number }) {
        results.push(yield* Bank.writeStream({ path: "/a", content, reply }))
        if (number === 1) yield* (server.put("/out/new.ack", ""), Effect.fail({ code: "ECONNRESET" }))
      })
    )
    const body = function* () {
      yield* Outer.execute()
      return yield* Bank.waitFor({ ...reply, newerThan: results[1] })
    }
    expect(await onFake(server, body, [outer])).toMatchObject({ name: "new.ack" })
    expect(results[1]).toEqual(results[0])
  })

  it("refuses a result that has not noted this place, and sends nothing if the place is a bare folder", async () => {
    const server = TestSftp.make({ "/out/": "" })
    await onFake(server, function* () {
      const other = yield* Bank.write({ path: "/a", content: "", reply: { path: "/out/a.ack" } })
      for (const newerThan of [other, { bytes: 1 }, null])
        expect((yield* Effect.flip(Bank.waitFor({ ...reply, newerThan }))).message).toBe(
          'newerThan must be the result of a delivery that had reply: {"path":"/out","pattern":"*.ack"}. Only that has noted which replies were there before it.'
        )
      const refusal = yield* Effect.flip(Bank.write({ path: "/b", content: "", reply: { path: "/out" } }))
      expect({ code: refusal.code, paths: server.paths() }).toEqual({ code: "INVALID_OPTION", paths: ["/a"] })
    })
  })

  const ack = { path: "/a.ack" }
  it.each([
    ["write", Bank.write({ path: "/a", content: "a", reply: ack })],
    ["rename", Bank.rename({ from: "/remote", to: "/a", reply: ack })]
  ])("takes a reply that came before the retry of a %s whose answer was lost", async (_, send) => {
    const answer = (request) => {
      loseReply(request)
      server.files.delete("/a")
      server.files.set("/a.ack", { content: Buffer.from("ok") })
    }
    const server = await setUp({ RENAME: first(answer) })
    const wait = (newerThan) => Bank.waitFor({ ...ack, newerThan, stableFor: 0, timeout: 1 })
    expect(await server.run(Effect.flatMap(send, wait))).toMatchObject({ size: 2 })
  })

  it("asks nothing of a drop box but the write", async () => {
    const onlyAck = (request) => (request.path === ack.path ? request.serve() : request.refuse(denied))
    const server = await setUp({ STAT: onlyAck, OPENDIR: onlyAck, RENAME: onlyAck, REMOVE: onlyAck }, {})
    const sent = await server.run(Bank.write({ path: "/a", content: "a", temporaryName: false, window: 1, reply: ack }))
    expect({ sent, names: server.names() }).toEqual({
      sent: { bytes: 1, reply: { ...ack, lastAt: null } },
      names: ["/a"]
    })
  })

  it("tells two replies apart on OpenSSH, one just before the call and one just after it", async () => {
    const [sshd, folder] = [await startSshd(), folderWith({})]
    onTestFinished(sshd.stop)
    const reply = { path: `${folder}/a.ack` }
    await withBank(sshd.options, function* () {
      writeFileSync(reply.path, "old")
      const sent = yield* Bank.write({ path: `${folder}/a`, content: "a", reply })
      const wait = Bank.waitFor({ ...reply, newerThan: sent, stableFor: 0, timeout: 1 })
      expect((yield* Effect.flip(wait)).code).toBe("WAIT_TIMEOUT")
      writeFileSync(reply.path, "new")
      expect(yield* wait).toMatchObject({ size: 3 })
    })
  })
})
