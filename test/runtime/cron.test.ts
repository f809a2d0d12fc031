// Cron expressions as people write them, and schedules that are made and steered at run time.
import { expect, it } from "@effect/vitest"
import { DateTime, Effect, Logger, Schema } from "effect"
import { Activity, Diagnosis, Runs, Schedules, TaskList, Workflow } from "effect-pulse"
import { endIfElsewhere } from "../../src/runtime/contract/ownRuns.ts"
import { Engine } from "../../src/runtime/contract/service.ts"
import { toBound } from "../../src/runtime/cron/bounds.ts"
import { countTimes } from "../../src/runtime/cron/count.ts"
import { latest, parse } from "../../src/runtime/cron/expression.ts"
import { sizeOf, ticksOf } from "../../src/runtime/cron/plan.ts"
import { onEveryStore } from "../support/stores.ts"
import { now, startWorker, withEngine } from "../support/world.ts"

const ticks = (cron, from, count, timeZone = "UTC") => {
  let time = Date.parse(from)
  return Array.from({ length: count }, () => new Date((time = parse(cron, timeZone)(time))).toJSON().slice(0, 16)).join(
    " "
  )
}

it.each([
  ["@daily", "2028-01-29T00:00 2028-01-30T00:00"],
  [" @Hourly ", "2028-01-28T13:00 2028-01-28T14:00"],
  ["@weekly", "2028-01-30T00:00 2028-02-06T00:00"],
  ["@monthly", "2028-02-01T00:00 2028-03-01T00:00"],
  ["@yearly", "2029-01-01T00:00 2030-01-01T00:00"],
  ["0 9 L * *", "2028-01-31T09:00 2028-02-29T09:00 2028-03-31T09:00 2028-04-30T09:00"],
  ["0 0 9 15,L FEB ?", "2028-02-15T09:00 2028-02-29T09:00 2029-02-15T09:00 2029-02-28T09:00"],
  ["0 9 L * SAT", "2028-01-29T09:00 2028-01-31T09:00 2028-02-05T09:00"],
  ["0 9 * * MON#2", "2028-02-14T09:00 2028-03-13T09:00 2028-04-10T09:00"],
  ["0 9 ? * tue#1,FRI#3", "2028-02-01T09:00 2028-02-18T09:00 2028-03-07T09:00"],
  ["0 9 3,L * 1#1,SAT", "2028-01-29T09:00 2028-01-31T09:00 2028-02-03T09:00 2028-02-05T09:00 2028-02-07T09:00"],
  ["0 9 * FEB TUE#5", "2028-02-29T09:00 2056-02-29T09:00"],
  ["0 9 ? * SAT-SUN", "2028-01-29T09:00 2028-01-30T09:00 2028-02-05T09:00"],
  ["0 9 * * 6-1", "2028-01-29T09:00 2028-01-30T09:00 2028-01-31T09:00 2028-02-05T09:00"]
])("reads %j", (cron, expected) => {
  expect(ticks(cron, "2028-01-28T12:00Z", expected.split(" ").length)).toBe(expected)
})

it("ticks for each time in the spring gap, and once for each in the autumn overlap", () => {
  expect(ticks("15,45 2 * * *", "2027-03-27T12:00Z", 3, "Europe/Berlin")).toBe(
    "2027-03-28T01:15 2027-03-28T01:45 2027-03-29T00:15"
  )
  expect(ticks("15,45 2 * * *", "2027-10-30T12:00Z", 3, "Europe/Berlin")).toBe(
    "2027-10-31T00:15 2027-10-31T00:45 2027-11-01T01:15"
  )
  expect(ticks("*/30 * * * *", "2027-03-28T00:10Z", 4, "Europe/Berlin")).toBe(
    "2027-03-28T00:30 2027-03-28T01:00 2027-03-28T01:30 2027-03-28T02:00"
  )
})

it("counts a time in the spring gap for its own day, also if it moves to the next", () => {
  expect({
    fourthSaturday: ticks("30 23 * * SAT#4", "2026-03-20", 1, "America/Nuuk"),
    lastDay: ticks("30 23 L * *", "2030-03-20", 1, "America/Nuuk"),
    fifthSunday: ticks("30 0 * * SUN#5", "2026-03-20", 1, "America/Nuuk")
  }).toEqual({ fourthSaturday: "2026-03-29T01:30", lastDay: "2030-04-01T00:30", fifthSunday: "2026-03-29T01:30" })
})

it("keeps the time of day of an interval of whole days when the clocks change", () => {
  const [first, last] = [Date.parse("2026-10-24T00:00+02:00"), Date.parse("2026-10-27T00:00+01:00")]
  const times = { every: 86_400_000, from: first, timeZone: "Europe/Berlin" }
  expect({
    size: sizeOf(times, { first, last }),
    ticks: Array.from(ticksOf(times, { first, last }), (tick) => new Date(tick).toJSON().slice(5, 13))
  }).toEqual({ size: 4, ticks: ["10-23T22", "10-24T22", "10-25T23", "10-26T23"] })
})

it.each([
  ["from", { year: 2027, month: 3, day: 2, hour: 9 }, "2027-03-02T00:00:00.000Z"],
  ["until", { year: 2027, month: 3, day: 2 }, "2027-03-02T14:59:59.999Z"],
  ["to", "2027-03-02", "2027-03-02T14:59:59.999Z"],
  ["to", new Date("2027-03-02"), "2027-03-02T00:00:00.000Z"]
])("reads %s: %j for a schedule in Tokyo", (option, input, expected) => {
  expect(new Date(toBound(option, input, "Asia/Tokyo")).toJSON()).toBe(expected)
})

it("finds the latest tick after any pause", () => {
  const [first, time] = [Date.parse("2020-01-31T00:00Z"), Date.parse("2028-03-15T10:00:00.500Z")]
  expect(
    ["* * * * * *", "0 0 L * *"].map((cron) => new Date(latest(parse(cron, "UTC"), first, time)).toJSON())
  ).toEqual(["2028-03-15T10:00:00.000Z", "2028-02-29T00:00:00.000Z"])
})

it.each([
  ["*/20 1-3 * * *", "Europe/Berlin"],
  ["*/30 * * * *", "Australia/Lord_Howe"],
  ["*/20 30 0 * * SAT-SUN", "America/Santiago"],
  ["15 */6 L * MON#2", "Asia/Kathmandu"]
])("counts the ticks of %j in %s without visiting each", (cron, timeZone) => {
  const next = parse(cron, timeZone)
  for (const from of ["2027-03-25T01:10Z", "2027-09-02T07:00Z", "2027-09-30T00:40Z", "2027-10-28T00:40Z"]) {
    const [first, last] = [next(Date.parse(from)), Date.parse(from) + 12.3 * 86_400_000]
    let visited = 0
    for (let tick = first; tick <= last; tick = next(tick)) visited++
    expect(countTimes(next, timeZone, first, last)).toBe(visited)
  }
})

const Remind = Workflow.make("Remind", { payload: Schema.String })
const hour = 3_600_000

it.each([
  [{ cron: "0 9 * * MON#6" }, "a number from 1 to 5"],
  [{ cron: "0 9 * * MON-FRI#2" }, "follows one weekday"],
  [{ cron: "0 9 */10 * MON#4" }, "has no step"],
  [{ cron: "0 9 ? * 2#1" }, '"0 9 * * MON#1"'],
  [{}, "needs either cron"],
  [{ cron: "@daily", every: "1 day" }, "needs either cron"],
  [{ every: 90 }, "whole seconds"],
  [{ every: Infinity }, "at most 100 years"],
  [{ every: "1 day", timeZone: "Berlin" }, "Invalid time zone"],
  [{ every: "1 day", from: "2026-02-30" }, "from must be a point in time"],
  [{ every: "1 day", until: "03/04/2026" }, "until must be a point in time"],
  [{ cron: "@yearly", from: "2026-02-01", until: "2026-12-31" }, "no tick between from and until"],
  [{ cron: "@daily", workflow: Activity.make("Mail"), timeout: "1 hour" }, "A job takes no timeout"]
])("refuses %j", (options, words) => {
  expect(() => Schedules.make("n", { workflow: Remind, payload: "a", ...options })).toThrow(words)
})

it.effect("says that an expression never matches, and refuses an abbreviation", () =>
  withEngine(function* () {
    const options = { workflow: Remind, cron: "@daily", payload: "a" }
    expect(() => Schedules.make("n", { ...options, cron: "0 0 30 2 *" })).toThrow("never matches")
    expect(() => Schedules.make("n", { ...options, timeZone: "BST" })).toThrow("is an abbreviation")
    yield* startWorker([Schedules.make("n", options)])
    const refusal = (name, own) =>
      Effect.map(Effect.flip(Schedules.create(name, { ...options, ...own })), ({ message }) => message)
    expect([
      yield* refusal("a", { timeZone: "BST" }),
      yield* refusal("a", { cron: "0 0 31 4 *" }),
      yield* refusal("a", { payload: 5 }),
      yield* refusal("n")
    ]).toEqual(
      ["is an abbreviation", "never matches", "does not fit its Schema", "among a worker's handlers"].map((words) =>
        expect.stringContaining(words)
      )
    )
    yield* Schedules.remove("n")
    yield* Schedules.create("n", options)
    expect(yield* Schedules.list).toMatchObject([{ name: "n", timeZone: "UTC" }])
  })
)

onEveryStore((test) => {
  const recording = (takes = 0) => Remind.implement((text) => Effect.andThen(Effect.sleep(takes), Note.execute(text)))
  const Note = Activity.make("Note", { payload: Schema.String })
  const noting = (seen) =>
    Note.implement((text) => Effect.map(now, (time) => void seen.push(`${text} ${Math.floor(time / hour)}`)))
  const hourly = { workflow: Remind, cron: "@hourly" }

  test("creates, changes and removes a schedule that no worker was told of", function* () {
    const seen = []
    yield* Schedules.create("ada", { ...hourly, payload: "a", taskList: "mail", labels: { user: "ada" } })
    yield* startWorker([recording(), noting(seen)], { taskList: "mail" })
    yield* Effect.sleep(2.5 * hour)
    yield* Schedules.create("ada", { ...hourly, cron: "0 */2 * * *", payload: "b", taskList: "mail" })
    expect(yield* Schedules.list).toMatchObject([{ name: "ada", workflow: "Remind", nextTickAt: 4 * hour }])
    yield* Effect.all([Effect.sleep(2 * hour), Schedules.remove("ada"), Effect.sleep(5 * hour)])
    expect({ seen, labelledRuns: (yield* Runs.list({ labels: { user: "ada" } })).length }).toEqual({
      seen: ["a 1", "a 2", "b 4"],
      labelledRuns: 2
    })
    expect((yield* TaskList.describe("mail")).workers).toMatchObject([{ workflows: ["Remind"], activities: ["Note"] }])
    expect((yield* Effect.flip(Schedules.pause("ada"))).reason._tag).toBe("NotFound")
  })

  const kinds = {
    "at run time": (seen, takes) =>
      Effect.andThen(startWorker([recording(takes), noting(seen)]), Schedules.create("s", { ...hourly, payload: "x" })),
    "among the handlers": (seen, takes) =>
      startWorker([recording(takes), noting(seen), Schedules.make("s", { ...hourly, payload: () => "x" })])
  }
  for (const [kind, setUp] of Object.entries(kinds)) {
    test(`pauses and triggers a schedule made ${kind}, and keeps the pause over a new version`, function* () {
      const seen = []
      yield* Effect.all([
        setUp(seen),
        Effect.sleep(1.5 * hour),
        Schedules.pause("s"),
        setUp(seen),
        Effect.sleep(2 * hour)
      ])
      expect(yield* Schedules.list).toMatchObject([{ paused: true }])
      const id = yield* Schedules.trigger("s")
      yield* Effect.all([
        Effect.sleep(1000),
        Remind.result(id),
        Effect.sleep(hour),
        Schedules.unpause("s"),
        Effect.sleep(hour)
      ])
      expect(seen).toEqual(["x 1", "x 3", "x 5"])
    })

    test(`backfills a schedule made ${kind} one run after another, and leaves a tick that has run alone`, function* () {
      const seen = []
      yield* Effect.all([setUp(seen, 2 * hour), Effect.sleep(1.5 * hour), Schedules.pause("s"), Effect.sleep(2 * hour)])
      const ids = yield* Schedules.backfill("s", { from: hour, to: 100 * hour })
      expect(ids).toEqual([2, 3].map((at) => `s@1970-01-01T0${at}:00:00Z`))
      yield* Effect.sleep(5 * hour)
      expect(seen).toEqual(["x 3", "x 5", "x 7"])
      const tooMany = yield* Effect.flip(Schedules.backfill("s", { from: -2000 * hour, to: 0 }))
      expect(tooMany.message).toContain("may have 1000 ticks")
    })
  }
})

const Pay = Workflow.make("Pay", { payload: Schema.Finite })
const until = (time) => Effect.flatMap(now, (current) => Effect.sleep(time * hour - current))
const listed = Effect.map(Schedules.list, (all) => all.find(({ name }) => name === "pay"))
const skips = Effect.map(listed, ({ skipped }) =>
  skipped.latest.map(({ from, reason, to }) => `${reason} ${from / hour}-${to / hour}`)
)
const causes = Effect.map(Diagnosis.ofTaskList("default"), (found) => found.map(({ cause }) => cause))
const backfill = (from, to, options) =>
  Effect.map(Schedules.backfill("pay", { from: from * hour, to: to * hour, ...options }), (ids) =>
    ids.map((id) => Date.parse(id.slice("pay@".length)) / hour)
  )
const hourOf = (tick) => DateTime.toEpochMillis(tick) / hour
/** A worker with an hourly schedule. A run notes the hour of its tick once it has taken so many hours. */
const paying = (paid, options = {}, takes = () => 0) =>
  startWorker([
    Pay.implement((at) => Effect.map(Effect.sleep(takes(at) * hour), () => void paid.push(at))),
    Schedules.make("pay", { workflow: Pay, cron: "@hourly", payload: hourOf, ...options })
  ]).pipe(Effect.provide(Logger.layer([])))

onEveryStore((test) => {
  test("keeps a schedule's orders through a move that is interrupted, undone or made twice", function* () {
    const create = (taskList) => Schedules.create("pay", { workflow: Pay, cron: "@yearly", payload: 0, taskList })
    const [engine, triggered] = [yield* Engine, []]
    const trigger = Effect.map(Effect.delay(Schedules.trigger("pay"), 1), (id) => triggered.push(id))
    const interrupted = Effect.flatMap(Runs.describe("schedule:pay"), (run) => endIfElsewhere(run, "c"))
    yield* Effect.all([create("a"), Schedules.pause("pay"), interrupted, until(1), Runs.purge({ olderThan: 0 })])
    expect(yield* listed).toMatchObject({ paused: true, movesTo: "c" })
    expect(yield* Diagnosis.ofTaskList("a")).toMatchObject([
      { cause: "MISSING_POLLERS" },
      { cause: "SCHEDULE_FAILING" }
    ])
    yield* Effect.all([create("a"), interrupted, trigger])
    const terminate = (...given) =>
      Effect.andThen(
        Effect.provideService(Effect.all([create("b"), trigger]), Engine, engine),
        engine.terminate(...given)
      )
    yield* Effect.provideService(create("b"), Engine, { ...engine, terminate })
    expect({ listed: yield* listed, run: yield* Runs.describe("schedule:pay") }).toMatchObject({
      listed: { paused: true, pending: { triggered } },
      run: { taskList: "b", status: "running" }
    })
    yield* Effect.andThen(interrupted, Schedules.remove("pay"))
    expect(yield* Schedules.list).toEqual([])
  })

  test("names a tick whose payload throws, lets a trigger pass it, and goes on once it is skipped", function* () {
    const paid = []
    const payload = (tick) => {
      if (hourOf(tick) === 1) throw new Error("no rate")
      return hourOf(tick)
    }
    yield* Effect.all([paying(paid, { payload }), until(1.25), Schedules.trigger("pay"), until(2.01)])
    expect({ paid, found: yield* Diagnosis.ofTaskList("default") }).toMatchObject({
      paid: [1.25],
      found: [{ cause: "SCHEDULE_FAILING", evidence: expect.stringContaining('01:00:00Z". no rate.') }]
    })
    expect(yield* Schedules.skipPending("pay", { to: hour })).toEqual({ ticks: 1, backfill: 0, triggered: [] })
    yield* until(2.1)
    expect({ paid, skipped: yield* skips, found: yield* causes }).toEqual({
      paid: [1.25, 2],
      skipped: ["byHand 1-1"],
      found: []
    })
    expect((yield* Runs.describe("pay@1970-01-01T02:00:00Z")).labels).toBeUndefined()
  })

  test("starts a tick ahead of a backlog of priority 1 with many fairness keys", function* () {
    const Bulk = Activity.make("Bulk")
    const minutely = Schedules.make("pay", { workflow: Pay, cron: "* * * * *", payload: 0 })
    yield* Bulk.startMany(Array.from({ length: 60 }, (_, n) => ({ priority: 1, fairness: `tenant ${n}` })))
    yield* startWorker([minutely, Bulk.implement(() => Effect.sleep(7000))], { concurrency: 1 })
    yield* Effect.sleep(64_000)
    expect(yield* Runs.list({ workflow: "Pay" })).toMatchObject([{ id: "pay@1970-01-01T00:01:00Z" }])
  })
})

// These concern no store.
onEveryStore(
  (test) => {
    test("backfills only what has had no run, once, also after a purge and a change of its times", function* () {
      const paid = []
      yield* until(1.5)
      const first = yield* paying(paid)
      yield* Effect.all([until(2.5), Schedules.pause("pay"), until(5.5), Schedules.unpause("pay"), until(6.5)])
      yield* Effect.all([first.stop, paying(paid, { cron: "@yearly" }), Runs.purge({ olderThan: 0 })])
      expect({ backfilled: yield* backfill(4, 4), skips: yield* skips }).toEqual({
        backfilled: [4],
        skips: ["paused 3-3", "paused 5-5"]
      })
      expect(yield* backfill(0, 7)).toEqual([0, 3, 5])
      yield* Effect.all([until(7), Runs.purge({ olderThan: 0 })])
      expect({
        backfilled: yield* backfill(0, 7),
        forced: yield* backfill(0, 7, { force: true }),
        skipped: (yield* listed).skipped
      }).toEqual({ backfilled: [], forced: [0], skipped: { count: 0, latest: [] } })
      expect(yield* Effect.as(until(8), paid)).toEqual([2, 6, 4, 0, 3, 5, 0])
    })

    test("refuses to backfill a time of which it has no record, and an order that it has no room for", function* () {
      const create = (payload) => Schedules.create("pay", { workflow: Remind, cron: "@hourly", payload })
      yield* Effect.all([create("a"), until(1.5), Schedules.remove("pay"), until(2.5), create("a".repeat(1_999_400))])
      expect({ refusal: (yield* Effect.flip(backfill(1, 2))).message, backfilled: yield* backfill(1.6, 2) }).toEqual({
        refusal: expect.stringContaining("no full record of the ticks up to 1970-01-01T01:30"),
        backfilled: [2]
      })
      const full = yield* Effect.flip(Effect.replicateEffect(Schedules.trigger("pay"), 10))
      expect(full.message).toContain("over 2000000 bytes")
    })

    test("ends its alarm once the skipped ticks are backfilled, among any number of schedules", function* () {
      yield* paying([], { overlap: "skip", until: 4 * hour }, (at) => (at === 1 ? 4 : 0))
      for (let n = 0; n < 51; n++) yield* Schedules.create(`n${n}`, { workflow: Pay, cron: "@yearly", payload: 0 })
      expect(yield* Effect.andThen(until(6), causes)).toEqual(["SCHEDULE_SKIPPING"])
      expect(yield* Effect.andThen(backfill(0.5, 6), causes)).toEqual([])
    })

    for (const overlap of ["skip", "cancel"]) {
      test(`loses no tick and no run to a backfill with overlap: ${overlap}`, function* () {
        const paid = []
        yield* Effect.all([until(2.6), paying(paid, { overlap }, () => 0.8), backfill(1, 2), until(6.9)])
        expect({ paid, skipped: yield* skips }).toEqual({ paid: [1, 3, 4, 5, 2], skipped: [] })
      })
    }

    test("holds a backfill in a pause, and skips what is pending until it is backfilled", function* () {
      const paid = []
      yield* Effect.all([until(2.5), Effect.scoped(paying(paid)), backfill(1, 2), until(3.5), Schedules.pause("pay")])
      yield* Effect.all([paying(paid), until(3.7)])
      expect({ paid, schedule: yield* listed }).toMatchObject({ paid: [3], schedule: { held: 2 } })
      yield* Effect.all([Schedules.skipPending("pay", { to: hour }), Schedules.unpause("pay"), until(3.8)])
      expect({ paid, skips: yield* skips, backfilled: yield* backfill(1, 3) }).toEqual({
        paid: [3, 2],
        skips: ["byHand 1-1"],
        backfilled: [1]
      })
    })

    test("starts none of an outage's ticks once they are skipped", function* () {
      const paid = []
      yield* Effect.all([Effect.scoped(paying(paid)), until(24.5), Schedules.pause("pay")])
      expect(yield* Schedules.skipPending("pay")).toMatchObject({ ticks: 24 })
      yield* Effect.all([paying(paid), until(24.9)])
      expect({ paid, skipped: yield* skips }).toEqual({ paid: [], skipped: ["byHand 1-24"] })
    })

    for (const [missed, expected] of Object.entries({ skip: [], latest: [2] })) {
      test(`judges missed: ${missed} when a pass gets its slot`, function* () {
        const [Hog, paid] = [Activity.make("Hog", { timeouts: { startToClose: "1 day" } }), []]
        const own = [
          Hog.implement(() => Effect.sleep(2 * hour)),
          Pay.implement((at) => Effect.sync(() => void paid.push(at))),
          Schedules.make("pay", { workflow: Pay, cron: "@hourly", payload: hourOf, missed })
        ]
        yield* Effect.all([startWorker(own, { concurrency: 1 }), until(0.5), Hog.start(), until(2.9)])
        expect({ paid, overlap: (yield* listed).overlap }).toEqual({ paid: expected, overlap: "skip" })
      })
    }

    test("starts the tick of a from that has just passed, and does not count anew at each deploy", function* () {
      const paid = []
      for (const boot of [0, 20, 40]) {
        const worker = Effect.andThen(
          paying(paid, { cron: undefined, every: "1 day", from: boot * hour }),
          until(boot + 19)
        )
        yield* Effect.andThen(until(boot + 0.001), Effect.scoped(worker))
      }
      expect(paid).toEqual([0, 24, 48])
    })

    test("takes no run of another workflow for a trigger's or a backfill's", function* () {
      const ids = ["pay@1970-01-01T01:00:00Z", "pay@1970-01-01T01:30:00.000Z"]
      for (const id of ids) yield* Workflow.make("Other").start(undefined, { id })
      yield* Effect.all([until(1.5), paying([], { overlap: "cancel" }), Schedules.trigger("pay"), backfill(1, 1)])
      expect(yield* Effect.andThen(until(2.5), skips)).toEqual(["idTaken 1.5-1.5", "idTaken 1-1"])
      expect(yield* Runs.list({ workflow: "Other" })).toMatchObject([{ status: "running" }, { status: "running" }])
    })

    test("says that one tick has waited long for a stuck run", function* () {
      yield* paying([], { cron: "0 1,2 * * *" }, () => 100)
      expect({
        before: yield* Effect.andThen(until(2.9), causes),
        after: yield* Effect.andThen(until(3.1), causes)
      }).toEqual({ before: [], after: ["SCHEDULE_BEHIND"] })
    })
  },
  ["memory"]
)
