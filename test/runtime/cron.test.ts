// Cron expressions as people write them, and schedules that are made and steered at run time.
import { expect, it } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { Activity, Runs, Schedules, TaskList, Workflow } from "effect-pulse"
import { countTimes } from "../../src/runtime/cron/count.ts"
import { latest, parse } from "../../src/runtime/cron/expression.ts"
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
    expect([seen, (yield* Runs.list({ labels: { user: "ada" } })).length]).toEqual([["a 1", "a 2", "b 4"], 2])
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
      expect(ids).toEqual([1, 2, 3].map((at) => `s@1970-01-01T0${at}:00:00Z`))
      yield* Effect.sleep(5 * hour)
      expect(seen).toEqual(["x 3", "x 5", "x 7"])
      const tooMany = yield* Effect.flip(Schedules.backfill("s", { from: -2000 * hour, to: 0 }))
      expect(tooMany.message).toContain("may have 1000 ticks")
    })
  }
})
