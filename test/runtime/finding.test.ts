// Finding runs: by their latest failure, a part of their id, their task list and the backlog that they are in.
import { expect } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { Activity, Runs, Workflow } from "effect-pulse"
import { Engine } from "../../src/runtime/contract/service.ts"
import { onEveryStore } from "../support/stores.ts"
import { exactly, now, startWorker } from "../support/world.ts"

const hour = 3_600_000
const Codes = Schema.Array(Schema.String)
const long = "長".repeat(1000)
const activities = Object.fromEntries(
  ["Charge", "Ship", long].map((name) => [name, Activity.make(name, { payload: Codes })])
)

/** Each call has a code for each of its attempts, and succeeds when they run out. */
const Call = Schema.Struct({
  activity: Schema.String,
  codes: Codes,
  retries: Schema.Int,
  taskList: Schema.optionalKey(Schema.String)
})
const Pay = Workflow.make("Pay", {
  payload: { calls: Schema.Array(Call), ending: Schema.optionalKey(Schema.String) },
  error: Schema.String
})
const Parent = Workflow.make("Parent", { payload: Call, error: Schema.String })

const call = (codes, retries = 5, activity = "Charge") => ({ activity, codes, retries })

const handlers = (service = { isUp: false }) => [
  ...Object.values(activities).map((activity) =>
    activity.implement((codes, { number }) =>
      service.isUp || number > codes.length
        ? Effect.void
        : Effect.fail({ category: "SERVICE_UNAVAILABLE", code: codes[number - 1], message: "Down" })
    )
  ),
  Pay.implement(({ calls, ending }) => {
    const each = ({ activity, codes, retries, taskList }) =>
      activities[activity].execute(codes, { retry: exactly(hour, retries), taskList })
    const all = Effect.forEach(calls, each, { concurrency: "unbounded", discard: true })
    if (ending === "wrap") return Effect.mapError(all, () => "wrapped")
    if (ending === "impatient") return Effect.timeout(all, 5000)
    if (ending === "fall back")
      return Effect.ignore(Effect.timeout(all, 5000)).pipe(
        Effect.andThen(activities.Ship.execute([])),
        Effect.andThen(Effect.die("no stock"))
      )
    return ending === "refuse"
      ? Effect.ignore(all).pipe(Effect.andThen(Effect.sleep(1000)), Effect.andThen(Effect.fail("refused")))
      : all
  }),
  Parent.implement((own) => Pay.execute({ calls: [own], ending: "wrap" }, { id: "child" }))
]

const start = (id, calls, ending, options) =>
  Effect.andThen(Pay.start({ calls, ...(ending && { ending }) }, { id, ...options }), Effect.sleep(10))
const ids = (options) => Effect.map(Runs.list(options), (runs) => runs.map(({ id }) => id))
const failureOf = (id) => Effect.map(Runs.describe(id), ({ lastFailure }) => lastFailure)

onEveryStore((test) => {
  test("has a run's latest failure for as long as it is open", function* () {
    yield* startWorker(handlers())
    const began = yield* now
    yield* start("run", [call(["A", "B", "B"]), call(["C"], 5, "Ship")])
    const seen = []
    for (let hours = 0; hours < 4; hours++) {
      seen.push({
        lastFailure: (yield* Runs.list())[0].lastFailure,
        failingSince: (yield* Runs.failures).map(({ since }) => since - began)
      })
      yield* Effect.sleep(hour)
    }
    expect(seen).toEqual([
      { lastFailure: { activity: "Ship", code: "C", at: began }, failingSince: [0] },
      { lastFailure: { activity: "Charge", code: "B", at: began + hour }, failingSince: [hour] },
      { lastFailure: { activity: "Charge", code: "B", at: began + 2 * hour }, failingSince: [hour] },
      { lastFailure: undefined, failingSince: [] }
    ])
  })

  test("goes back to an earlier failure that is still open, also on another worker", function* () {
    const first = yield* startWorker(handlers())
    yield* start("run", [call(["A", "A", "A"]), call(["C"], 5, "Ship")])
    yield* first.stop
    yield* startWorker(handlers().slice(1))
    yield* Effect.sleep(hour + 1000)
    expect(yield* failureOf("run")).toMatchObject({ activity: "Charge", code: "A" })
  })

  test("keeps the failure that ended a run, and no other", function* () {
    yield* startWorker(handlers())
    yield* start("fatal", [call(["A"], 0)])
    yield* start("wrapped", [call(["A"], 0)], "wrap")
    yield* start("own error", [call(["A"], 0)], "refuse")
    yield* start("timed out", [call(["A"])], undefined, { timeout: 5000 })
    yield* start("impatient", [call(["A"])], "impatient")
    yield* start("fell back", [call(["A"])], "fall back")
    yield* start("unserved", [], undefined, { timeout: 5000, taskList: "nobody" })
    yield* Parent.start(call(["A"]), { id: "parent", timeout: 5000 })
    for (const id of ["cancelled", "terminated"]) yield* start(id, [call(["A"])])
    yield* Effect.all([Runs.cancel("cancelled"), Runs.terminate("terminated"), Effect.sleep(10_000)])
    const causes = (yield* Runs.list()).map(({ id, lastFailure, ownCode }) => [id, lastFailure?.code ?? ownCode])
    expect(Object.fromEntries(causes)).toEqual({
      ...Object.fromEntries(["fatal", "wrapped", "timed out", "impatient", "parent"].map((id) => [id, "A"])),
      "own error": "FAILED",
      "fell back": "DEFECT",
      unserved: "TIMED_OUT"
    })
    const groups = [...(yield* Runs.failures), ...(yield* Runs.ownFailures)]
    expect(groups).toMatchObject([
      { code: "A", failed: 3, timedOut: 2 },
      { workflow: "Pay", ownCode: "TIMED_OUT", failed: 0, timedOut: 1 },
      { workflow: "Pay", ownCode: "DEFECT", failed: 1, timedOut: 0 },
      { workflow: "Pay", ownCode: "FAILED", failed: 1, timedOut: 0 }
    ])
    for (const { activity, code, ownCode, workflow, ...counts } of groups)
      for (const status of ["failed", "timedOut"])
        expect(yield* Runs.count({ activity, code, workflow, ownCode, status, dismissed: false })).toBe(counts[status])
    expect({
      byCode: yield* ids({ code: "DEFECT" }),
      byEmptyActivity: yield* ids({ activity: "", code: "DEFECT" })
    }).toEqual({ byCode: [], byEmptyActivity: [] })
  })

  test("finds a parent by its child's failure, and resumes both", function* () {
    const service = { isUp: false }
    yield* startWorker(handlers(service))
    yield* Effect.flip(Parent.execute(call(["A"], 0), { id: "parent" }))
    expect(yield* ids({ activity: "Charge", code: "A" })).toEqual(["child", "parent"])
    service.isUp = true
    expect(yield* Runs.resumeAll({ activity: "Charge" })).toEqual({ ids: ["parent"], refused: [] })
    expect(yield* ids({ activity: "Charge" })).toEqual([])
    yield* Parent.result("parent")
  })

  test("filters, counts and repairs by activity and code", function* () {
    const service = { isUp: false }
    yield* startWorker(handlers(service))
    const began = yield* now
    yield* start("a", [call(["HTTP_503"])], undefined, { labels: { tenant: "acme" } })
    yield* start("b", [call(["HTTP_503"], 0)])
    yield* start("c", [call(["HTTP_429"])])
    yield* start("d", [call(["HTTP_503"], 5, "Ship")])
    yield* start("e", [call(["HTTP_503"])])
    const [newest] = yield* Runs.list({ activity: "Charge", limit: 1 })
    const filters = [
      { activity: "Charge" },
      { code: "HTTP_503" },
      { activity: "Charge", code: "HTTP_503" },
      { activity: "Charge", status: "failed" },
      { activity: "Charge", after: newest.key, limit: 2 },
      { code: "HTTP_503", labels: { tenant: "acme" } },
      { code: "HTTP_503", idPrefix: "d" },
      { activity: "Charge", status: "succeeded" },
      { failedSince: began + 20 },
      { activity: "Char" },
      { activity: "" },
      { code: "\0'%" }
    ]
    expect((yield* Effect.forEach(filters, ids)).map((found) => found.join(""))).toEqual([
      "ecba",
      "edba",
      "eba",
      "b",
      "cb",
      "a",
      "d",
      "",
      "edc",
      "",
      "",
      ""
    ])
    expect(yield* Runs.failures).toEqual([
      { activity: "Charge", code: "HTTP_503", retrying: 2, failed: 1, timedOut: 0, since: began, at: began + 40 },
      { activity: "Ship", code: "HTTP_503", retrying: 1, failed: 0, timedOut: 0, since: began + 30, at: began + 30 },
      { activity: "Charge", code: "HTTP_429", retrying: 1, failed: 0, timedOut: 0, since: began + 20, at: began + 20 }
    ])
    service.isUp = true
    expect((yield* Runs.retryNowAll({ activity: "Charge", code: "HTTP_503" })).ids.toSorted()).toEqual(["a", "e"])
    yield* Effect.sleep(1000)
    expect(yield* ids({ status: "succeeded" })).toEqual(["e", "a"])
    yield* Effect.sleep("25 hours")
    expect(yield* Runs.failures).toMatchObject([{ retrying: 0, failed: 1, since: began + 10 }])
  })

  test("counts a failure until its run is resumed, replaced or dismissed", function* () {
    yield* startWorker(handlers())
    const began = yield* now
    for (const id of "abc") yield* start(id, [call(["A", "A"], 0)])
    yield* start("b", [], undefined, { ifExists: "restartIfFailed" })
    expect(yield* Effect.forEach(["c", "c", "b"], (id) => Runs.dismiss(id))).toEqual([true, false, false])
    expect(yield* Runs.list({ dismissed: true })).toMatchObject([{ id: "c", dismissed: true }, { dismissed: true }])
    expect(yield* Effect.delay(Runs.resumeAll(), hour)).toEqual({ ids: ["a"], refused: [] })
    expect(yield* Effect.delay(Runs.failures, 10)).toMatchObject([{ failed: 1, since: began }])
    yield* Runs.resume("c")
    expect(yield* Effect.delay(ids({ status: "failed", dismissed: false }), 10)).toEqual(["c", "a"])
    expect(yield* ids({ endedSince: (yield* now) - 10 })).toEqual(["c"])
    expect({ dismissed: yield* Runs.dismissAll({ code: "A" }), failures: yield* Runs.failures }).toEqual({
      dismissed: { ids: ["a", "c"], refused: [] },
      failures: []
    })
  })

  test("finds an activity with many codes, and one with the longest name", function* () {
    yield* startWorker(handlers())
    const codes = Array.from({ length: 25 }, (_, n) => `CODE_${n}`)
    for (const code of codes) yield* start(code, [call([code])])
    yield* start("long", [call(["A"], 5, long)])
    const { activity } = yield* failureOf("long")
    expect(yield* Effect.forEach(["Charge", long, activity, long.slice(1)], (name) => ids({ activity: name }))).toEqual(
      [codes.toReversed(), ["long"], ["long"], []]
    )
  })

  test("finds a part of an id as it is written", function* () {
    const packed = `${"語".repeat(900)}49221${"語".repeat(90)}`
    for (const id of ["order:49221", "49221", "a%b_c", "A49", packed, "語".repeat(1000)]) yield* start(id, [])
    const parts = ["4922", "%", "_", "a", "語4", "(", "x\n", ""]
    expect((yield* Effect.forEach(parts, (idContains) => ids({ idContains }))).map(({ length }) => length)).toEqual([
      3, 1, 1, 1, 1, 0, 0, 6
    ])
    expect(yield* ids({ idContains: "4922", idPrefix: "order" })).toEqual(["order:49221"])
  })

  test("finds the runs of a task list, and those in its backlog", function* () {
    yield* startWorker(handlers())
    yield* start("own", [], undefined, { taskList: "emails" })
    yield* start("its activity", [{ ...call([]), taskList: "emails" }])
    yield* start("in backoff", [call(["A"])])
    yield* start("long", [], undefined, { taskList: long })
    const filters = [
      { taskList: "emails" },
      { taskList: "default" },
      { taskList: long },
      { taskList: "emails", status: "running", workflow: "Pay" },
      { taskList: "" },
      { waitingOn: "emails" },
      { waitingOn: "emails", idPrefix: "its" },
      { waitingOn: "emails", idPrefix: "in" },
      { waitingOn: "default" },
      { waitingOn: long }
    ]
    expect((yield* Effect.forEach(filters, ids)).map(String)).toEqual([
      "own",
      "in backoff,its activity",
      "long",
      "own",
      "",
      "its activity,own",
      "its activity",
      "",
      "",
      "long"
    ])
    yield* activities.Ship.start([])
    expect(yield* (yield* Engine).workflows).toEqual(["Pay", "Ship"])
  })

  test("pages through more matches than any index is probed for", function* () {
    const all = Array.from({ length: 1100 }, (_, n) => `order:${n}`)
    const options = { taskList: "emails", labels: { tenant: "acme" } }
    yield* Effect.forEach(all, (id) => Pay.start({ calls: [] }, { id, ...options }), { concurrency: "unbounded" })
    for (const filter of [
      { idContains: "der:" },
      { ...options, status: "running" },
      { waitingOn: "emails", idPrefix: "order" }
    ]) {
      const first = yield* Runs.list({ ...filter, limit: 700 })
      const rest = yield* ids({ ...filter, limit: 700, after: first.at(-1).key })
      expect([...first.map(({ id }) => id), ...rest]).toEqual(all.toReversed())
      expect(yield* Runs.count(filter)).toBe(1100)
    }
  })
})
