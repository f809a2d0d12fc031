// A handler that is retried does not deliver again what its earlier attempt has delivered.
import { readFileSync, rmSync, writeFileSync } from "node:fs"
import { Effect, Stream } from "effect"
import { Activity, Engine, Runs, Sftp } from "effect-pulse"
import * as NodeSftp from "effect-pulse/NodeSftp"
import { TestSftp } from "effect-pulse/testing"
import { expect, it, vi } from "vitest"
import { Bank, platform, withHandlers } from "../support/clients.ts"
import { folderWith } from "../support/files.ts"
import { onEveryStore } from "../support/stores.ts"
import { exactly, startWorker } from "../support/world.ts"
import { first, loseReply, setUp } from "./scriptedSftp.ts"

const Partner = Sftp.make("partner")
const Send = Activity.make("Send", { retry: exactly(0) })
const failsAtFirst = ({ number }) => (number === 1 ? Effect.fail({ status: 503 }) : Effect.void)
const rows = Stream.make(Buffer.from("rows"))

onEveryStore((test) => {
  const deliveries = {
    write: Partner.write({ path: "/a", content: "rows" }),
    writeStream: Partner.writeStream({ path: "/a", content: rows }),
    copy: Partner.upload({ from: Partner.file("/source"), to: "/a" }),
    "write and rename": Effect.tap(
      Partner.write({ path: "/b", content: "rows" }),
      Partner.rename({ from: "/b", to: "/a" })
    )
  }
  for (const [name, delivery] of Object.entries(deliveries)) {
    test(`a retry gets the result of a finished ${name}, and sends nothing`, function* () {
      const [server, results] = [TestSftp.make({ "/source": "rows" }), []]
      const send = Send.implement((_, attempt) =>
        Effect.flatMap(delivery, ({ bytes }) => {
          results.push({ bytes, checkpoint: attempt.checkpoint._tag })
          // The receiver's own file has the name by the time of the retry.
          if (attempt.number === 1) server.put("/a", "taken")
          return failsAtFirst(attempt)
        })
      )
      yield* startWorker([send, server.implement(Partner)])
      const { id } = yield* Send.start()
      yield* Effect.sleep(5000)
      expect({ status: (yield* Runs.describe(id)).status, results, file: server.text("/a") }).toEqual({
        status: "succeeded",
        results: Array(2).fill({ bytes: 4, checkpoint: "None" }),
        file: "taken"
      })
    })
  }
})

it("sends a file again that the handler has taken back", async () => {
  const server = TestSftp.make()
  const takeBack = () => Partner.remove({ path: "/a" })
  const send = Send.implement((_, attempt) =>
    Effect.andThen(Partner.write({ path: "/a", content: "rows" }), Effect.tapError(failsAtFirst(attempt), takeBack))
  )
  await withHandlers([send, server.implement(Partner)], Send.execute())
  expect(server.text("/a")).toBe("rows")
})

/** Runs a handler that makes `calls` and fails once. `between` gets the first attempt's end. */
const retried = (server, calls, between) =>
  withHandlers(
    [
      Send.implement((_, attempt) =>
        Effect.andThen(
          calls,
          Effect.tapError(failsAtFirst(attempt), () => Effect.ignore(between))
        )
      ),
      server.implement(Partner)
    ],
    Send.execute()
  )

it("does not remove a new file that has the name of one which it has copied and removed", async () => {
  const server = TestSftp.make({ "/source": "first" })
  const move = Effect.andThen(
    Partner.upload({ from: Partner.file("/source"), to: "/a" }),
    Partner.remove({ path: "/source" })
  )
  await retried(
    server,
    move,
    Effect.sync(() => server.put("/source", "second"))
  )
  expect({ copy: server.text("/a"), source: server.text("/source") }).toEqual({ copy: "first", source: "second" })
})

it("makes room again for a file whose content differs in each attempt", async () => {
  const server = TestSftp.make({ "/a": "old" })
  let count = 0
  const write = () => Partner.write({ path: "/a", content: `${++count}` })
  await retried(server, Effect.flatMap(Partner.remove({ path: "/a" }), write), Effect.void)
  expect(server.text("/a")).toBe("2")
})

it("does not send a file again that the receiver took before the handler could take it back", async () => {
  const server = TestSftp.make()
  const tooLate = Effect.andThen(Partner.rename({ from: "/a", to: "/taken" }), Partner.remove({ path: "/a" }))
  await retried(server, Partner.write({ path: "/a", content: "rows" }), tooLate)
  expect(server.text("/a")).toBeUndefined()
})

it("does not send a file again for which the handler makes room, once the receiver has taken it", async () => {
  const server = TestSftp.make()
  const send = Effect.andThen(
    Partner.remove({ path: "/a", ifExists: true }),
    Partner.write({ path: "/a", content: "rows" })
  )
  await retried(server, send, Partner.rename({ from: "/a", to: "/taken" }))
  expect(server.paths()).toEqual(["/taken"])
})

const growing = {
  upload(rows, overwrite, from) {
    writeFileSync(from, rows)
    return Partner.upload({ from, to: "/a", overwrite })
  },
  writeStream: (rows, overwrite) =>
    Partner.writeStream({ path: "/a", content: Stream.make(Buffer.from(rows)), overwrite })
}

it.each(Object.entries(growing))("does not pass off a finished %s for one with more rows", async (_, deliver) => {
  const send = async (overwrite) => {
    const [server, from] = [TestSftp.make(), `${folderWith()}/a`]
    let rows = ""
    const call = Effect.suspend(() => deliver((rows += "row;"), overwrite, from))
    const error = await retried(server, call, Effect.void).catch(String)
    return { error, file: server.text("/a") }
  }
  expect(await send(true)).toEqual({ error: undefined, file: "row;row;" })
  expect(await send(false)).toEqual({
    error: expect.stringContaining("with 4 bytes, and its content now has 8"),
    file: "row;"
  })
})

it("sends a file of a folder again that the handler has taken back", async () => {
  const [server, from] = [TestSftp.make(), folderWith()]
  writeFileSync(`${from}/a`, "rows")
  await retried(server, Partner.uploadFolder({ from, to: "/in/" }), Partner.remove({ path: "/in/a" }))
  expect(server.text("/in/a")).toBe("rows")
})

it.each([
  ["is not made again while its file is there", () => {}, "first"],
  ["is made again if its file has gone", rmSync, "second"]
])("a download %s", async (_, touch, expected) => {
  const [server, to] = [TestSftp.make({ "/a": "first" }), `${folderWith()}/a`]
  await retried(
    server,
    Partner.download({ from: "/a", to }),
    Effect.sync(() => (server.put("/a", "second"), touch(to)))
  )
  expect(readFileSync(to, "utf8")).toBe(expected)
})

it("delivers once if the reply to the rename is lost, and the receiver takes the file", async () => {
  const server = await setUp({ RENAME: first((request) => (loseReply(request), server.files.delete("/copy"))) }, {})
  await withHandlers(
    [Send.implement(() => Effect.asVoid(server.upload())), NodeSftp.implement(Bank, server.login)],
    Send.execute()
  )
  expect({ files: server.names(), opened: server.counts.OPEN }).toEqual({ files: [], opened: 1 })
})

it("delivers once if the worker goes just after the rename", async () => {
  const server = await setUp({ RENAME: ({ path }) => server.files.delete(path) }, {})
  const handlers = [Send.implement(() => Effect.asVoid(server.upload())), NodeSftp.implement(Bank, server.login)]
  await Effect.gen(function* () {
    const worker = yield* startWorker(handlers)
    const { result } = yield* Send.start()
    yield* Effect.promise(() => vi.waitUntil(() => server.counts.RENAME, 10_000))
    yield* Effect.all([worker.stop, startWorker(handlers), result])
  }).pipe(Effect.scoped, Effect.provide([Engine.layerMemory, platform]), Effect.runPromise)
  expect({ renames: server.counts.RENAME, opened: server.counts.OPEN }).toEqual({ renames: 1, opened: 1 })
})

/** Runs a handler that loses the reply to its first rename. `deliver` gets the number of the handler's attempt. */
const afterLostRename = async (deliver) => {
  const server = await setUp({ RENAME: first(loseReply) }, {})
  const send = Send.implement((_, { number }) => Effect.asVoid(deliver(number, `${server.folder}/a`)))
  const handlers = [send, NodeSftp.implement(Partner, server.login)]
  const error = await withHandlers(handlers, Send.execute()).catch(String)
  return { error, file: server.text("/a") }
}

it.each([
  { retried: "the handler", retry: undefined },
  { retried: "the call", retry: exactly(0) }
])(
  "lets a handler count its rows once if the reply to the rename is lost, and $retried is retried",
  async ({ retry }) => {
    let counted
    const outcome = await afterLostRename(() => {
      counted = 0
      const content = () => Stream.tap(rows, () => Effect.sync(() => counted++))
      return Partner.writeStream({ path: "/a", content, retry })
    })
    expect({ ...outcome, counted }).toEqual({ error: undefined, file: "rows", counted: 1 })
  }
)

it.each(Object.entries(growing))("does not pass off an unanswered %s for one with more rows", async (_, deliver) => {
  const send = (overwrite) => afterLostRename((number, from) => deliver("row;".repeat(number), overwrite, from))
  expect(await send(true)).toEqual({ error: undefined, file: "row;row;" })
  expect(await send(false)).toEqual({
    error: expect.stringContaining("with 4 bytes, and its content now has 8"),
    file: "row;"
  })
})
