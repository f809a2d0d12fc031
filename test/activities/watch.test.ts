// A watch, on a fake server and a clock that jumps.
import { Effect, Schema } from "effect"
import { Activity, Runs, Sftp, Workflow } from "effect-pulse"
import { TestEngine, TestSftp } from "effect-pulse/testing"
import { expect, it } from "vitest"
import { fileKeyOf } from "../../src/activities/watch/fileKey.ts"
import { afterScan } from "../../src/runtime/watches/memory.ts"
import { onEveryStore } from "../support/stores.ts"
import { startWorker } from "../support/world.ts"

const Partner = Sftp.make("partner")
const Import = Workflow.make("Import", { payload: { path: Schema.String }, error: Schema.String })
const moving = { onSuccess: { moveTo: "/archive" }, onFailure: { moveTo: "/error" } }
const watchWith = (options) =>
  Partner.watch("orders", {
    path: "/out",
    every: 10_000,
    ready: { stableFor: 5000 },
    workflow: Import,
    payload: ({ path }) => ({ path }),
    ...options
  })

/** A file that says "bad" fails its run, and one that says "slow" takes a minute. */
const setUp = (files = { "/out/": "" }) => {
  const [server, imported] = [TestSftp.make(files), []]
  const Note = Activity.make("Note", { payload: Schema.String })
  const body = Effect.fnUntraced(function* ({ path }) {
    const text = yield* Partner.read({ path })
    if (text === "bad") return yield* Effect.fail(text)
    if (text === "slow") yield* Effect.sleep("1 minute")
    yield* Note.execute(text)
  })
  const handlers = [
    Import.implement(body),
    Note.implement((text) => Effect.sync(() => void imported.push(text))),
    server.implement(Partner)
  ]
  const start = (options, worker) => startWorker([watchWith(options), ...handlers], worker)
  const contents = () => Object.fromEntries(server.paths().map((path) => [path, server.text(path)]))
  return { server, imported, start, contents }
}

onEveryStore((test) => {
  for (const cachedRuns of [10, 0]) {
    test(`imports each file once on two workers, never one that grows, with ${cachedRuns} cached runs`, function* () {
      const { contents, imported, server, start } = setUp({
        "/out/a.csv": "a",
        "/out/bad.csv": "bad",
        "/out/slow.csv": "slow",
        "/out/other": "",
        "/archive/a.csv": "older"
      })
      yield* Effect.replicateEffect(start({ pattern: "*.csv", ...moving }, { cachedRuns }), 2)
      for (let size = 1; size <= 8; size++)
        yield* Effect.delay(
          Effect.sync(() => server.put("/out/grows.csv", "x".repeat(size))),
          3000
        )
      expect(imported).toEqual(["a"])
      yield* Effect.sleep("1 minute")
      expect({ imported, contents: contents() }).toEqual({
        imported: ["a", "xxxxxxxx", "slow"],
        contents: {
          "/archive/a.csv": "older",
          "/archive/a.19700101T000005Z.csv": "a",
          "/archive/grows.csv": "xxxxxxxx",
          "/archive/slow.csv": "slow",
          "/error/bad.csv": "bad",
          "/out/other": ""
        }
      })
    })
  }

  test("takes a file that stays again only if it changes, through purges, outages, new options and a new task list", function* () {
    const { imported, server, start } = setUp({ "/out/a": "a", "/out/bad": "bad" })
    const later = Effect.andThen(Effect.sleep(30_000), Runs.purge({ olderThan: 0 }))
    const first = yield* start()
    yield* later
    server.failNext({ operation: "scan", times: 2, category: "NOT_FOUND" })
    yield* Effect.andThen(later, first.stop)
    yield* start({ every: 20_000 }, { taskList: "other" })
    yield* later
    expect({ imported, runs: (yield* Runs.list()).map(({ id }) => id) }).toEqual({
      imported: ["a"],
      runs: ["watch:orders"]
    })
    server.put("/out/a", "b")
    yield* later
    expect({ imported, isHistoryShort: (yield* Runs.history("watch:orders")).length < 10 }).toEqual({
      imported: ["a", "b"],
      isHistoryShort: true
    })
  })
})

onEveryStore(
  (test) => {
    test("waits for a marker that is not left from before its file, and removes it", function* () {
      const { contents, imported, server, start } = setUp({ "/out/a.done": "" })
      yield* start({ ready: { marker: "{stem}.done" }, onSuccess: "remove" })
      yield* Effect.sleep(1000)
      server.put("/out/a.csv", "a")
      server.put("/out/b.csv", "b")
      yield* Effect.sleep(30_000)
      server.put("/out/b.done", "")
      yield* Effect.sleep(30_000)
      expect({ imported, contents: contents() }).toEqual({
        imported: ["b"],
        contents: { "/out/a.csv": "a", "/out/a.done": "" }
      })
    })

    test("takes every file that shares a marker, and one whose doneFile is made a second time", function* () {
      const { imported, server, start } = setUp({ "/out/a.csv": "csv", "/out/a.xml": "x" })
      yield* start({ ready: { marker: "{stem}.done", stableFor: 25_000 }, onSuccess: "remove" })
      yield* Effect.sleep(15_000)
      server.put("/out/a.xml", "xml")
      server.put("/out/a.done", "")
      yield* Effect.sleep("2 minutes")
      const write = Partner.write({ path: "/out/a.csv", content: "again", doneFile: "{stem}.done" })
      yield* Effect.provide(write, Activity.layerLocal([server.implement(Partner)]))
      yield* Effect.sleep("2 minutes")
      expect(imported).toEqual(["csv", "xml", "again"])
    })

    test("imports no file again when its pattern changes, or its folder has another name", function* () {
      const { contents, imported, start } = setUp({ "/out/a.csv": "a" })
      for (const options of [{ onSuccess: { moveTo: "out/." } }, { pattern: "*.xml" }, { path: "./out/" }]) {
        const worker = yield* start(options)
        yield* Effect.andThen(Effect.sleep("1 minute"), worker.stop)
      }
      expect({ imported, contents: contents() }).toEqual({ imported: ["a"], contents: { "/out/a.csv": "a" } })
    })

    test("fails the run that expects a file which has been replaced, and imports the new one once", function* () {
      const [server, read] = [TestSftp.make({ "/out/a": "monday" }), []]
      const Late = Workflow.make("Late", { payload: Sftp.Entry })
      const Read = Activity.make("Read", { payload: Sftp.Entry })
      yield* startWorker([
        watchWith({ ...moving, workflow: Late, payload: (file) => file }),
        Late.implement((file) => Effect.delay(Read.execute(file), "1 minute")),
        Read.implement((file) =>
          Partner.read({ path: file.path, expected: file }).pipe(
            Effect.tapError(({ code }) => Effect.sync(() => read.push(code))),
            Effect.map((text) => void read.push(text))
          )
        ),
        server.implement(Partner)
      ])
      yield* Effect.sleep(30_000)
      server.put("/out/a", "tuesday")
      yield* Effect.sleep("3 minutes")
      expect({ read, paths: server.paths() }).toEqual({ read: ["SOURCE_REPLACED", "tuesday"], paths: ["/archive/a"] })
    })

    test("does not archive a file that has replaced the one it imported", function* () {
      const { contents, imported, server, start } = setUp({ "/out/a": "slow" })
      yield* start({ ...moving, every: "5 minutes" })
      yield* Effect.sleep(30_000)
      server.put("/out/a", "newer")
      yield* Effect.sleep("2 minutes")
      expect(contents()).toEqual({ "/out/a": "newer" })
      yield* Effect.sleep("5 minutes")
      expect({ imported, contents: contents() }).toEqual({
        imported: ["slow", "newer"],
        contents: { "/archive/a": "newer" }
      })
    })

    test("takes a file that is moved back before its next look, and waits out a server that is down", function* () {
      const { contents, server, start } = setUp({ "/out/a": "bad" })
      server.failNext({ operation: "putAway", times: 6 })
      yield* start({ ...moving, every: "5 minutes" })
      yield* Effect.sleep("2 minutes")
      const Back = Workflow.make("Back")
      yield* startWorker([Back.implement(() => Partner.rename({ from: "/error/a", to: "/out/a" }))])
      yield* Back.execute()
      yield* Effect.sleep("5 minutes")
      expect({
        failedRuns: (yield* Runs.list({ workflow: "Import", status: "failed" })).length,
        contents: contents()
      }).toEqual({ failedRuns: 2, contents: { "/error/a": "bad" } })
    })

    test("gives runs their options, copes with any name, and fails a file whose payload cannot be made", function* () {
      const { contents, start } = setUp({
        "/out/a": "a",
        "/out/two\nlines": "b",
        "/out/unfit": "c",
        "/out/.hidden": ""
      })
      yield* start({
        ...moving,
        labels: { from: "acme" },
        payload: ({ name, path }) => ({ path: name === "unfit" ? 7 : path })
      })
      yield* Effect.sleep(20_000)
      expect((yield* Runs.list({ labels: { from: "acme" } })).map(({ id }) => id)).toEqual(
        expect.arrayContaining([
          expect.stringMatching(/^orders\/a@1970-01-01T00:00:05/),
          expect.stringMatching(/^orders\/[\w+/]{9}@/)
        ])
      )
      expect(contents()).toEqual({
        "/archive/a": "a",
        "/archive/two\nlines": "b",
        "/error/unfit": "c",
        "/out/.hidden": ""
      })
    })
  },
  ["memory"]
)

onEveryStore(
  (test) => {
    test("takes nothing from a new folder that has a known file, until it is told where that came from", function* () {
      const { imported, server, start } = setUp({
        "/a/day.csv": "1",
        "/b/day.csv": "2",
        "/b/new.csv": "3",
        "/c/x": "4"
      })
      const after = Effect.fnUntraced(function* (options) {
        yield* Effect.andThen(start(options), Effect.sleep("1 minute"))
        return { imported: imported.join(""), failure: (yield* Runs.describe("watch:orders")).lastFailure?.code }
      })
      expect(yield* after({ path: "/a" })).toEqual({ imported: "1" })
      expect(yield* after({ path: "/a/" })).toEqual({ imported: "1" })
      expect(yield* after({ path: "/b" })).toEqual({ imported: "1", failure: "FOLDER_CHANGED" })
      expect(yield* after({ path: "/b", movedFrom: "/a" })).toEqual({ imported: "13" })
      server.put(`/c/${"y".repeat(240)}`, "5")
      expect(yield* after({ path: "/c" })).toEqual({ imported: "1345" })
      expect((yield* Runs.list()).filter(({ id }) => id.length > 255)).toEqual([])
    })
  },
  ["memory"]
)

it("copes with a folder that is too large for a list in a workflow", async () => {
  const names = Array.from({ length: 17_000 }, (_, n) => `/out/${String(n).padStart(60, "0")}`)
  const ready = names.slice(0, 1500)
  const server = TestSftp.make(
    Object.fromEntries([...names, ...ready.map((name) => `${name}.ok`)].map((name) => [name, ""]))
  )
  const handlers = [
    watchWith({ every: "1 hour", ready: { stableFor: 5000, marker: "{name}.ok" } }),
    Import.implement(() => Effect.void),
    server.implement(Partner)
  ]
  const runs = Effect.andThen(
    Effect.sleep("1 minute"),
    Runs.list({ workflow: "Import", status: "succeeded", limit: 10_000 })
  )
  expect(await Effect.runPromise(Effect.provide(TestEngine.run(runs), TestEngine.layer(handlers)))).toHaveLength(1500)
})

it("remembers 200,000 files that came one by one within the smallest limit on a payload", () => {
  const key = fileKeyOf({ path: "", size: 0, modifiedAt: 0 })
  const taken = Array.from({ length: 200_000 }, (_, n) => ({ at: 1.8e12 + n, keys: key }))
  const scanned = { memory: { seen: [], taken }, newKeys: "", ready: [], hasMore: false }
  expect(
    JSON.stringify(afterScan({ plan: { every: 1, stableFor: 0 }, at: 0 }, scanned, 2e12, 2e12)).length
  ).toBeLessThan(1_850_000)
})

it.each([
  [{ pattern: "sub/*.csv" }, "no slash"],
  [{ ready: { marker: "READY" } }, "{name}.done"],
  [{ ready: { stable: 5 } }, "ready must be"],
  [{ ready: undefined }, "ready must be"],
  [{ ready: {} }, "ready must be"],
  [{ onSuccess: { moveTo: "/archive", overwrite: true } }, 'no option "overwrite"'],
  [{ onSuccess: "delete" }, "onSuccess"],
  [{ onFailure: { moveTo: "/out/" } }, "another folder"],
  [{ every: 0 }, "every"]
])("refuses %j", (options, words) => expect(() => watchWith(options)).toThrow(words))

it("refuses an option that it does not have", () => {
  expect(() => watchWith({ stableFor: "10 minutes" })).toThrow('no option "stableFor"')
})
