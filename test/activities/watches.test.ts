// Watches that are created at run time, and the options inOrder, expect and ignoreCase, on a clock that jumps.
import { Effect, Schema } from "effect"
import { Activity, Diagnosis, Runs, Sftp, Signal, Watches, Worker, Workflow } from "effect-pulse"
import { TestEngine, TestSftp } from "effect-pulse/testing"
import { expect, it } from "vitest"
import { Engine } from "../../src/runtime/contract/service.ts"
import { onEveryStore } from "../support/stores.ts"
import { startWorker, unavailable } from "../support/world.ts"

const [minute, hour] = [60_000, 3_600_000]
const Partner = Sftp.make("partner", { limit: { concurrency: 2 } })
const Import = Workflow.make("Import", { payload: { tenant: Schema.String, path: Schema.String } })
const Post = Activity.make("Post", { payload: Schema.String })
const Alert = Activity.make("Alert", { payload: Watches.Missed })
const inbox = { path: "/out", ready: { stableFor: 0 }, workflow: Import }
const create = (options) => Watches.create("acme", { client: Partner.for("acme"), ...inbox, ...options })
const purge = Runs.purge({ olderThan: 0 })
const causes = Effect.map(Diagnosis.ofTaskList("default"), (all) => all.map(({ cause }) => cause))

/** Posts the text of each file. A text in `errors` fails with the next of its errors, and "slow" takes ten minutes. */
const setUp = (files = {}, errors = {}) => {
  const [server, posted, alerts] = [TestSftp.make({ "/out/": "", ...files }), [], []]
  const handlers = [
    Import.implement(({ path, tenant }) =>
      Effect.flatMap(Partner.for(tenant).read({ path }), (text) =>
        Effect.delay(Post.execute(text), text === "slow" ? 10 * minute : 0)
      )
    ),
    Post.implement((text) =>
      errors[text]?.length ? Effect.fail(errors[text].shift()) : Effect.sync(() => void posted.push(text))
    ),
    Alert.implement(({ expectedAt }) => Effect.sync(() => void alerts.push(expectedAt / hour))),
    TestSftp.implement(Partner, (tenant) => (tenant === "acme" ? server : TestSftp.make()))
  ]
  const put = (name, text = name) =>
    Effect.andThen(
      Effect.sync(() => server.put(`/out/${name}`, text)),
      Effect.sleep(2 * minute)
    )
  return { server, posted, alerts, handlers, put, start: (options) => startWorker(handlers, options) }
}
const refused = { category: "VALIDATION", code: "BAD", message: "Refused" }

onEveryStore((test) => {
  test("takes each file once through an update, a pause, a move, a removal and a purge", function* () {
    const { handlers, posted, put, start } = setUp({ "/out/a": "a", "/out/slow": "slow" })
    yield* create()
    yield* start({ cachedRuns: 0 })
    yield* Effect.andThen(put("b"), create({ every: 30_000 }))
    expect((yield* Worker.check(handlers)).problems).toEqual([])
    yield* Effect.all([
      Watches.pause("acme"),
      put("c"),
      start({ taskList: "other" }),
      create({ taskList: "other" }),
      put("d")
    ])
    expect({ posted, list: yield* Watches.list }).toMatchObject({
      posted: ["a", "b"],
      list: [{ name: "acme", path: "/out", taskList: "other", created: true, paused: true }]
    })
    yield* Effect.andThen(Watches.unpause("acme"), Effect.sleep(1000))
    expect({ first: yield* Watches.remove("acme"), again: yield* Watches.remove("acme") }).toEqual({
      first: true,
      again: false
    })
    yield* Effect.all([put("e"), Effect.sleep(10 * minute), purge])
    expect({ posted, list: yield* Watches.list }).toEqual({ posted: ["a", "b", "c", "d", "slow"], list: [] })
    expect({
      causes: yield* causes,
      problems: (yield* Worker.check(handlers, { taskList: "other" })).problems
    }).toEqual({ causes: [], problems: [] })
    yield* Effect.all([create(), put("f"), purge])
    expect(posted.slice(5)).toEqual(["e", "f"])
    expect((yield* Runs.list()).map(({ id }) => id)).toEqual(["watch:acme"])
  })

  // The watch takes a file just before its run is ended, and the remover dies at one of the writes that follow.
  for (const writes of [0, 1]) {
    test(`takes no file again after a removal that dies after ${writes} more writes, and a purge`, function* () {
      const { posted, put, start } = setUp(writes > 0 ? { "/out/a": "a" } : {})
      yield* Effect.all([start(), create(), Effect.sleep(minute)])
      const engine = yield* Engine
      let left = Infinity
      const unlessDead = (write) => Effect.suspend(() => (left-- > 0 ? write : Effect.interrupt))
      const ending = (end) => Effect.andThen(put("b"), () => ((left = writes), end))
      const dying = {
        ...engine,
        start: (...given) => unlessDead(engine.start(...given)),
        terminate: (id, note) => (id === "watch:acme" ? ending : unlessDead)(engine.terminate(id, note))
      }
      yield* Effect.exit(Effect.provideService(Watches.remove("acme"), Engine, dying))
      yield* Effect.all([purge, purge, create(), put("c"), purge])
      expect({ posted, runs: (yield* Runs.list()).map(({ id }) => id) }).toEqual({
        posted: writes > 0 ? ["a", "b", "c"] : ["b", "c"],
        runs: ["watch:acme"]
      })
    })
  }

  test("keeps a terminated watch through a purge until it is removed, and takes no file again", function* () {
    const { posted, put, start } = setUp({ "/out/a": "a" })
    const ids = Effect.map(Effect.andThen(purge, Runs.list()), (runs) => runs.map(({ id }) => id))
    yield* Effect.all([start(), create(), Effect.sleep(minute), Runs.terminate("watch:acme")])
    expect(yield* ids).toEqual(["watch:acme"])
    expect(yield* Effect.andThen(Watches.remove("acme"), ids)).toEqual(["removed-watch:acme"])
    yield* Effect.andThen(create(), put("b"))
    expect(posted).toEqual(["a", "b"])
  })

  for (const [repair, listed] of [
    ["create", [{ name: "acme" }]],
    ["remove", []]
  ])
    test(`lists a watch whose own run has failed until its ${repair}, and takes no file again`, function* () {
      const { handlers, posted, put } = setUp({ "/out/a": "a" })
      // This stands for the run of a watch among the handlers, and fails with the state of a real one.
      const Paused = Signal.make("Paused", Schema.Boolean)
      const Broken = Workflow.make("watch:acme", { payload: Schema.Unknown, error: Schema.String })
      yield* startWorker([...handlers, Broken.implement(() => Effect.andThen(Paused.receive, Effect.fail("No room")))])
      yield* Effect.all([create(), Effect.sleep(3 * minute), Runs.terminate("watch:acme")])
      const { payload } = yield* Runs.describe("watch:acme")
      expect(payload.ready).toEqual([])
      const run = yield* Broken.startOrSignal(payload, { id: "watch:acme", signal: Paused, value: false })
      expect(yield* Effect.flip(run.result)).toBe("No room")
      expect((yield* Effect.flip(Runs.dismiss("watch:acme"))).message).toContain("call Watches.remove")
      expect(yield* Watches.list).toMatchObject([
        { name: "acme", stopped: true, lastError: { message: expect.stringContaining("No room") } }
      ])
      expect((yield* Effect.flip(Watches.unpause("acme"))).message).toContain("the watch has stopped")
      expect(yield* Diagnosis.ofTaskList("default")).toMatchObject([
        { cause: "WATCH_CANNOT_LOOK", runs: ["watch:acme"] }
      ])
      if (repair === "remove")
        expect([yield* Watches.remove("acme"), yield* Watches.remove("acme")]).toEqual([true, false])
      else yield* create()
      expect((yield* Watches.list).map(({ name, stopped }) => ({ name, stopped }))).toEqual(listed)
      yield* Effect.all([purge, create(), put("b")])
      expect(posted).toEqual(["a", "b"])
    })

  test("keeps the order of files through a 503, a failure with its resume, and one with its dismissal", function* () {
    const files = Object.fromEntries(["1", "2", "9", "10", "11"].map((name) => [`/out/${name}`, name]))
    const { posted, server, start } = setUp(files, { 1: [unavailable], 2: [refused], 10: [refused] })
    const failed = Effect.map(
      Effect.delay(Runs.list({ workflow: "Import", status: "failed" }), 2 * minute),
      ([run]) => run.id
    )
    yield* Effect.andThen(start(), create({ inOrder: "name", onSuccess: "remove", onFailure: { moveTo: "/error" } }))
    const second = yield* failed
    expect({ posted, held: yield* Runs.heldLines }).toMatchObject({
      posted: ["1"],
      held: [{ id: `watch:${second}`, waiting: 3 }]
    })
    expect({ list: yield* Watches.list, findings: yield* Diagnosis.ofRun("watch:acme") }).toMatchObject({
      list: [{ heldByRun: { id: `watch:${second}`, waiting: 3 } }],
      findings: [{ cause: "LINE_HELD", fix: "Mend its cause and resume it. To go on without its file, dismiss it." }]
    })
    yield* Runs.resume(second)
    const tenth = yield* failed
    expect(posted).toEqual(["1", "2", "9"])
    yield* Effect.andThen(Runs.dismiss(tenth), Effect.sleep(minute))
    expect({ posted, paths: server.paths(), failures: yield* Runs.failures }).toEqual({
      posted: ["1", "2", "9", "11"],
      paths: ["/error/10"],
      failures: []
    })
  })
})

onEveryStore(
  (test) => {
    test("holds later files for an earlier one that is not ready, and says so", function* () {
      const { posted, put, start } = setUp()
      yield* Effect.andThen(
        start(),
        create({ inOrder: "modifiedAt", ready: { marker: "{name}.done" }, every: 10 * minute })
      )
      yield* Effect.all([put("b"), put("a"), put("a.done"), Effect.sleep(2 * hour)])
      const first = [
        { name: "b", waitsFor: "marker" },
        { name: "a", waitsFor: "earlierFile" }
      ]
      expect({ posted, list: yield* Watches.list, causes: yield* causes }).toMatchObject({
        posted: [],
        list: [{ waiting: { count: 2, first }, heldBy: { name: "b", since: 10 * minute } }],
        causes: ["WATCH_HELD"]
      })
      yield* Effect.andThen(put("b.done"), Effect.sleep(10 * minute))
      expect({ posted, causes: yield* causes }).toEqual({ posted: ["b", "a"], causes: [] })
    })

    test("diagnoses a file in the wrong letter case, and takes it and its marker with ignoreCase", function* () {
      const { posted, put, server, start } = setUp({ "/out/A.CSV": "upper", "/out/A.CSV.DONE": "" })
      const options = { pattern: "*.csv", ready: { marker: "{name}.done" }, onSuccess: "remove" }
      yield* Effect.all([start(), create(options), put("a.csv")])
      expect(yield* Diagnosis.ofRun("watch:acme")).toMatchObject([
        { cause: "WATCH_LETTER_CASE", evidence: expect.stringContaining('1 file, such as "A.CSV"') }
      ])
      yield* Effect.andThen(create({ ...options, ignoreCase: true }), Effect.sleep(2 * minute))
      expect({ posted, paths: server.paths(), causes: yield* causes }).toEqual({
        posted: ["upper"],
        paths: ["/out/a.csv"],
        causes: []
      })
    })

    const hourly = {
      every: 25 * minute,
      ready: { stableFor: 5 * minute },
      expect: { cron: "0 * * * *", otherwise: Alert }
    }
    const until = (hours) => Effect.clockWith((clock) => Effect.sleep(hours * hour - clock.currentTimeMillisUnsafe()))

    test("raises one alarm for each time with no file, also while it cannot look", function* () {
      const { alerts, put, server, start } = setUp()
      yield* Effect.all([
        start({ cachedRuns: 0 }),
        create(hourly),
        until(1.5),
        put("a"),
        until(2.5),
        create(hourly),
        until(3.5)
      ])
      expect(alerts).toEqual([1, 3])
      server.failNext({ times: Infinity, category: "AUTHENTICATION" })
      yield* Effect.all([
        until(5.5),
        purge,
        start({ taskList: "other" }),
        create({ ...hourly, taskList: "other" }),
        until(6.5)
      ])
      expect({ alerts, list: yield* Watches.list }).toMatchObject({
        alerts: [1, 3, 4, 5, 6],
        list: [{ expectedAt: 7 * hour, lastError: { message: expect.stringContaining('cannot look at "/out"') } }]
      })
    })

    test("raises an alarm whose id another run has, and none that is under way already", function* () {
      const { alerts, start } = setUp()
      const [first, second] = ["01", "02"].map((hour) => `acme:missed@1970-01-01T${hour}:00:00.000Z`)
      const missed = { watch: "acme", path: "/out", since: hour, expectedAt: 2 * hour }
      yield* Effect.all([Post.start("a", { id: first }), Alert.start(missed, { id: second, delay: 2.2 * hour })])
      yield* Effect.all([start({ cachedRuns: 0 }), create(hourly), until(2.5)])
      expect(alerts).toEqual([1, 2])
    })

    test("counts a file that came while no worker ran for its own period, and for no other", function* () {
      const { alerts, posted, put, start } = setUp()
      const worker = yield* start()
      yield* Effect.all([create(hourly), until(0.5), worker.stop, until(1.5), put("a"), until(3.5)])
      expect(yield* Watches.list).toMatchObject([{ overdue: true }])
      yield* Effect.andThen(start(), until(4.5))
      expect({ alerts, posted }).toEqual({ alerts: [1, 3, 4], posted: ["a"] })
    })

    test("operates a watch among the handlers, and passes its memory to one that is created", function* () {
      const { alerts, handlers, posted, put } = setUp({ "/out/a": "a" })
      const own = Partner.for("acme").watch("in", {
        ...inbox,
        expect: hourly.expect,
        payload: ({ path }) => ({ path, tenant: "acme" })
      })
      const again = Watches.create("in(acme)", { client: Partner.for("acme"), ...inbox })
      const worker = yield* startWorker([own, ...handlers])
      yield* Effect.all([until(2.5), Watches.pause("in(acme)"), worker.stop, startWorker([own, ...handlers]), put("b")])
      expect({ alerts, posted, list: yield* Watches.list }).toMatchObject({
        alerts: [2],
        posted: ["a"],
        list: [{ name: "in(acme)", paused: true }]
      })
      expect((yield* Worker.check([own, ...handlers])).problems).toEqual([])
      expect((yield* Effect.flip(again)).reason._tag).toBe("AlreadyExists")
      yield* Effect.all([Watches.remove("in(acme)"), again, put("c")])
      expect(posted).toEqual(["a", "b", "c"])
    })

    test("takes the files that came during a deploy with that deploy's options", function* () {
      const { handlers, posted, put } = setUp()
      const payload = ({ path }) => ({ path, tenant: "acme" })
      const watchWith = (options) => Partner.for("acme").watch("in", { ...inbox, payload, ...options })
      const worker = yield* startWorker([watchWith({}), ...handlers])
      yield* Effect.all([until(0.1), worker.stop, put("10"), put("9")])
      const slowToStart = { build: Effect.succeed([{ onStart: () => Effect.sleep(1000) }]) }
      yield* Effect.andThen(startWorker([slowToStart, watchWith({ inOrder: "name" }), ...handlers]), until(0.5))
      expect(posted).toEqual(["9", "10"])
    })

    test("lets no file overtake one that was running when the watch got inOrder, and shows that wait", function* () {
      const { posted, put, start } = setUp()
      yield* Effect.all([start(), create(), put("1", "slow"), create({ inOrder: "name" }), put("2")])
      const [{ heldBy, waiting }] = yield* Watches.list
      yield* Effect.sleep(10 * minute)
      expect({ heldBy: heldBy?.name, waiting: waiting.first, posted }).toEqual({
        heldBy: "1",
        waiting: [
          { name: "1", waitsFor: "unorderedRun" },
          { name: "2", waitsFor: "earlierFile" }
        ],
        posted: ["slow", "2"]
      })
    })

    test("leaves nothing of a watch that is removed before any worker has had it", function* () {
      const { posted, put, start } = setUp()
      yield* Effect.all([create(), Watches.remove("acme"), start(), put("a")])
      expect({ posted, running: yield* Runs.count({ status: "running" }) }).toEqual({ posted: [], running: 0 })
      expect((yield* Effect.flip(Watches.pause("acme"))).reason._tag).toBe("NotFound")
    })

    test("takes a file that it has put away and that comes back, also after a move or a removal", function* () {
      const { handlers, posted, start } = setUp({ "/out/a": "a" })
      const Back = Workflow.make("Back")
      const back = Back.implement(() => Partner.for("acme").rename({ from: "/done/a", to: "/out/a" }))
      const options = { every: hour, onSuccess: { moveTo: "/done" } }
      const thenBack = (change) =>
        Effect.all([change, Effect.sleep(minute), Back.execute(), Effect.sleep(hour + minute)])
      yield* Effect.all([
        startWorker([back, ...handlers]),
        start({ taskList: "other" }),
        create(options),
        Effect.sleep(minute)
      ])
      yield* thenBack(create({ ...options, taskList: "other" }))
      yield* Effect.all([Watches.remove("acme"), purge])
      expect((yield* Runs.list()).map(({ id }) => id)).toEqual(["removed-watch:acme"])
      yield* thenBack(create(options))
      expect(posted).toEqual(["a", "a", "a"])
    })

    test("refuses a watch that could not work", function* () {
      const withPayload = (payload) => ({ workflow: Workflow.make("Other", { payload }) })
      const keyedBy = (field) => ({
        workflow: Activity.make("Job", {
          payload: { tenant: Schema.String, path: Schema.String },
          limit: { concurrency: 1, key: (file) => file[field] }
        })
      })
      for (const [options, words] of [
        [keyedBy("path"), "differs from start to start"],
        [withPayload({ customer: Schema.String }), "may have only these fields"],
        [{ client: Partner }, "may have only these fields"],
        [{ client: undefined }, "needs a client"],
        [{ client: Partner.for("") }, "A tenant's key"],
        [{ payload: () => 1 }, 'no option "payload"'],
        [{ inOrder: true }, "inOrder"],
        [{ expect: { cron: "0 9 * * *" } }, "otherwise"],
        [{ expect: { cron: "nine", otherwise: Alert } }, "nine"],
        [{ expect: { cron: "0 9 * * *", otherwise: Post } }, "may have only these fields"]
      ])
        expect((yield* Effect.flip(create(options))).message).toContain(words)
      const own = { ...inbox, payload: (file) => file }
      expect(() => Partner.for("x".repeat(200)).watch("x".repeat(600), own)).toThrow("may have 700 characters")
      expect(yield* Runs.list()).toEqual([])
      yield* create(keyedBy("tenant"))
    })
  },
  ["memory"]
)

it("serves a watch that is created at run time on the test engine", async () => {
  const { handlers, posted } = setUp({ "/out/a": "a" })
  const program = Effect.andThen(create(), TestEngine.run(Effect.sleep(minute)))
  await Effect.runPromise(Effect.provide(program, TestEngine.layer(handlers)))
  expect(posted).toEqual(["a"])
})
