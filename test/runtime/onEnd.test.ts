import { expect, it } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { Activity, Runs, Schedules, Workflow } from "effect-pulse"
import { onEveryStore } from "../support/stores.ts"
import { recordLogs, startWorker, unavailable } from "../support/world.ts"

const once = { retry: { maxAttempts: 0 } }
const Alert = Activity.make("Alert", { payload: Runs.Ended })
const Charge = Activity.make("Charge", { payload: Schema.Boolean, ...once })
const Order = Workflow.make("Order", { payload: Schema.String, error: Schema.String })
const app = [
  Charge.implement((isUp) => (isUp ? Effect.void : Effect.fail(unavailable))),
  Order.implement((how) =>
    how === "label"
      ? Workflow.label({ tenant: "acme" })
      : how === "wait"
        ? Effect.sleep("1 day")
        : Effect.fail(how === "large" ? "x".repeat(2_000_000) : how)
  )
]
const settle = Effect.sleep(100)

/** Gives a function that starts a worker with a hook, and the payloads of the alerts. */
const alerting = () => {
  const seen = []
  const alert = Alert.implement((ended) => Effect.sync(() => void seen.push(ended)))
  const serve = (options, taskList) =>
    startWorker([alert, Runs.onEnd("alerts", { start: Alert, ...options })], { taskList })
  return { serve, seen, endings: () => seen.map(({ id, status }) => `${id} ${status}`).toSorted() }
}

onEveryStore((test) => {
  test("starts one run for each ending since it was stored, whatever has become of the run", function* () {
    const { endings, seen, serve } = alerting()
    yield* Effect.all([startWorker(app), Charge.start(false, { id: "old" }), settle])
    yield* (yield* serve()).stop
    for (const id of ["resumed", "replaced"]) yield* Charge.start(false, { id })
    yield* Effect.all([Order.start("wait", { id: "slow", timeout: 10 }), Charge.start(true), settle])
    yield* Effect.all([Runs.resume("resumed"), Charge.start(true, { id: "replaced", ifExists: "restartIfFailed" })])
    yield* Effect.delay(Runs.purge({ olderThan: 0 }), 100)
    yield* Effect.andThen(Order.start("large", { id: "large", labels: { tenant: "acme" } }), settle)
    expect(yield* Runs.hooks).toEqual([{ name: "alerts", served: false, waiting: 5, oldestAt: 100 }])
    yield* Effect.andThen(Effect.all([serve(), serve(), serve()], { concurrency: 3 }), settle)
    expect(endings()).toEqual(["large failed", "replaced failed", "resumed failed", "resumed failed", "slow timedOut"])
    expect(seen.find(({ id }) => id === "large")).toEqual({
      id: "large",
      workflow: "Order",
      status: "failed",
      labels: { tenant: "acme" },
      endedAt: 300,
      error: `Run "large" failed: ${"x".repeat(1000)}…`
    })
    expect(seen.find(({ id }) => id === "slow").error).toBe('Run "slow" has been purged, with its error.')
    expect(yield* Runs.hooks).toEqual([{ name: "alerts", served: true, waiting: 0, oldestAt: undefined }])
  })

  test("follows successes and bulk cancels by the filter of the latest worker", function* () {
    const { endings, seen, serve } = alerting()
    yield* Effect.all([startWorker(app), serve({ status: "succeeded", workflow: "Charge" })])
    yield* Effect.all([Charge.start(true, { id: "job" }), Charge.start(false), Order.start("label"), settle])
    yield* serve({ status: ["succeeded", "cancelled"], labels: { tenant: "acme" } })
    yield* Effect.all([Order.start("label", { id: "labelled" }), Charge.start(true), settle])
    const { id } = yield* Effect.tap(Order.start("label"), settle)
    expect(endings()).toEqual([`${id} succeeded`, "job succeeded", "labelled succeeded"])
    yield* Charge.startMany(Array(250).fill({ payload: true, taskList: "far", labels: { tenant: "acme" } }))
    yield* Effect.andThen(Runs.cancelAll({ taskList: "far" }), settle)
    expect({ calls: seen.length, distinctEndings: new Set(endings()).size }).toEqual({
      calls: 253,
      distinctEndings: 253
    })
  })

  test("keeps the hooks of two task lists apart, and starts the runs of each on its own list", function* () {
    const [orders, charges] = [alerting(), alerting()]
    yield* Effect.all([startWorker(app), orders.serve({ workflow: "Order" }, "shop")])
    const billing = yield* charges.serve({}, "shop 2")
    yield* Effect.all([Order.start("no", { id: "a" }), Charge.start(false, { id: "b" }), settle, billing.stop])
    yield* Effect.andThen(Order.start("no", { id: "c" }), settle)
    expect(yield* Runs.hooks).toMatchObject([
      { name: "alerts@shop", served: true, waiting: 0 },
      { name: "alerts@shop 2", served: false, waiting: 1 }
    ])
    yield* Effect.andThen(charges.serve({}, "shop 2"), settle)
    expect({ orders: orders.endings(), charges: charges.endings() }).toEqual({
      orders: ["a failed", "c failed"],
      charges: ["a failed", "b failed", "c failed"]
    })
  })

  test("starts one run for the hooks of two task lists that name the same job on the same list", function* () {
    const { endings, serve } = alerting()
    const start = Activity.make("Alert", { payload: Runs.Ended, taskList: "shop" })
    yield* Effect.all([startWorker(app), serve({ start }, "shop"), serve({ start }, "bulk")])
    yield* Effect.andThen(Order.start("no", { id: "a" }), settle)
    expect(endings()).toEqual(["a failed"])
    expect(yield* Runs.hooks).toMatchObject([{ waiting: 0 }, { waiting: 0 }])
  })

  test("is not set off by what it has started, and two do not set each other off for ever", function* () {
    const Page = Workflow.make("Page", { payload: Runs.Ended })
    const Again = Workflow.make("Again", { payload: Schema.Boolean })
    yield* startWorker(
      [
        ...app,
        Page.implement(() => Effect.asVoid(Again.start(false, { detached: true }))),
        Again.implement((isLast) => (isLast ? Charge.execute(false) : Again.continueAsNew(true))),
        ...["a", "b"].map((name) => Runs.onEnd(name, { start: Page }))
      ],
      { taskList: "shop" }
    )
    yield* Effect.andThen(Charge.start(false, { taskList: "shop" }), settle)
    const pages = yield* Effect.forEach(yield* Runs.list({ workflow: "Page" }), ({ id }) => Runs.describe(id))
    expect(pages.map(({ labels }) => labels["pulse.onEnd"]).toSorted()).toEqual(["a", "a b", "b", "b a"])
  })

  test("is not set off by a run that its handler starts, but is by the ticks of a schedule that it creates", function* () {
    const seen = []
    const remind = Schedules.create("remind", { workflow: Order, every: "1 minute", payload: "no" })
    const alert = Alert.implement(({ workflow }) =>
      Effect.asVoid(
        seen.push(workflow) === 1 ? Effect.andThen(Charge.start(false, { id: "again" }), remind) : Effect.void
      )
    )
    yield* startWorker([...app, alert, Runs.onEnd("alerts", { start: Alert })])
    yield* Effect.andThen(Charge.start(false), Effect.sleep("90 seconds"))
    expect({ seen, again: (yield* Runs.describe("again")).status }).toEqual({
      seen: ["Charge", "Order"],
      again: "failed"
    })
  })

  test("keeps the endings of a hook that a deploy has removed, says so, and stops after a week", function* () {
    const [{ endings, serve }, logs] = [alerting(), recordLogs()]
    const fail = (id, after) => Effect.all([Effect.sleep(after), Order.start("no", { id }), settle])
    const first = yield* serve()
    expect((yield* Effect.flip(Runs.removeHook("alerts"))).message).toContain("A worker still has")
    yield* Effect.all([first.stop, Effect.sleep("30 days"), Effect.provide(startWorker(app), logs.layer)])
    yield* Effect.all([fail("a", "1 hour"), fail("b", "7 days"), fail("c", "1 day")])
    expect(yield* Runs.hooks).toMatchObject([{ served: false, waiting: 2, retired: true }])
    expect(logs.lines.findLast((line) => line.includes("onEnd"))).toBe(
      'No worker has onEnd "alerts", and 2 endings wait for it. It gets no more. Put it back among the handlers, or call Runs.removeHook("alerts").'
    )
    const back = yield* serve()
    yield* Effect.all([fail("d", 0), back.stop, fail("e", 0)])
    expect(endings()).toEqual(["a failed", "b failed", "d failed"])
    expect(yield* Runs.removeHook("alerts")).toBe(1)
    expect(yield* Effect.andThen(fail("f", 0), Runs.hooks)).toEqual([])
  })

  test("keeps an ending that cannot start its run, and starts the others", function* () {
    const [{ endings, serve }, logs] = [alerting(), recordLogs()]
    const Picky = Activity.make("Alert", { payload: { ...Runs.Ended.fields, id: Schema.Literal("b") } })
    const picky = yield* Effect.provide(serve({ start: Picky }), logs.layer)
    yield* Effect.all([startWorker(app), ...["a", "b"].map((id) => Order.start("no", { id })), Effect.sleep(15_000)])
    expect(endings()).toEqual(["b failed"])
    expect(logs.lines[0]).toContain('onEnd "alerts" cannot start 1 run, and will try again. For run "a"')
    yield* Effect.all([picky.stop, serve(), settle])
    expect(endings()).toEqual(["a failed", "b failed"])
  })
})

it("refuses an invalid name or option", () => {
  const given = [
    ["a b", {}],
    ...[{ status: "running" }, { status: [] }, { workflw: "A" }, { start: "Alert" }].map((own) => ["a", own])
  ]
  for (const [name, options] of given) expect(() => Runs.onEnd(name, { start: Alert, ...options })).toThrow(RangeError)
})
