// States and labels.
import { Effect, Fiber, Logger, Option, References, Schema, Stream } from "effect"
import { Activity, Runs, Signal, State, Workflow } from "effect-pulse"
import { expect } from "vitest"
import { Flow, step, stepHandler } from "../support/flows.ts"
import { onEveryStore } from "../support/stores.ts"
import { intercept, startWorker } from "../support/world.ts"

const Stage = State.make("Stage", Schema.NullOr(Schema.Date))
const Go = Signal.make("Go")
const ids = (options) => Effect.map(Runs.list(options), (runs) => runs.map(({ id }) => id))
const problem = (effect) => Effect.map(Effect.flip(effect), ({ message }) => message)

onEveryStore((test) => {
  test("gives a state before, during and after a run, and across continueAsNew", function* () {
    const Count = Workflow.make("Count", { payload: Schema.Int })
    const body = (n) =>
      n === 3
        ? Stage.set(null)
        : Effect.all([Effect.sleep(1000), Stage.set(new Date(n)), Effect.sleep(1000), Count.continueAsNew(n + 1)])
    const { result } = yield* Count.start(1, { id: "run" })
    const changes = yield* Effect.forkScoped(Stream.runCollect(Stage.changes("run")))
    const worker = yield* startWorker([Count.implement(body)], { cachedRuns: 0 })
    expect({ before: yield* Stage.get("run"), after: yield* Effect.delay(Stage.get("run"), 2500) }).toEqual({
      before: Option.none(),
      after: Option.some(new Date(1))
    })
    yield* Effect.andThen(result, worker.stop)
    expect(yield* Fiber.join(changes)).toEqual([new Date(1), new Date(2), null])
    expect({ state: yield* Stage.get("run"), changes: yield* Stream.runCollect(Stage.changes("run")) }).toEqual({
      state: Option.some(null),
      changes: [null]
    })
    expect(yield* problem(State.make("Stage", Schema.Int).get("run"))).toContain("its state does not fit its Schema")
    yield* Runs.purge({ olderThan: 0 })
    expect(yield* problem(Stage.get("run"))).toBe('Run "run" does not exist.')
  })

  const writes = []
  test(
    "costs no write for a state or a label, and leaves a run in flight alone",
    function* () {
      const marks = (n) => Effect.andThen(Stage.set(new Date(n)), Workflow.label({ stage: String(n) }))
      const body = (mark) =>
        Flow.implement(() => Effect.as(Effect.all([mark(1), step("a"), mark(2), Go.receive, step("b")]), null))
      const run = Effect.fnUntraced(function* (id, before, after) {
        const old = yield* startWorker([body(before), stepHandler()])
        writes.length = 0
        const { result } = yield* Flow.start(undefined, { id })
        yield* Effect.delay(old.stop, 100)
        const next = yield* startWorker([body(after), stepHandler()])
        yield* Effect.all([Go.send(id), result, next.stop])
        return writes.filter(({ _tag }) => _tag === "AdvanceRun").length
      })
      const none = () => Effect.void
      expect(
        new Set([yield* run("plain", none, none), yield* run("added", none, marks), yield* run("both", marks, marks)])
          .size
      ).toBe(1)
      expect(yield* Runs.describe("added")).toMatchObject({
        labels: { stage: "2" },
        states: { Stage: new Date(2).toJSON() }
      })
    },
    {
      wrap: (store) => intercept(store, (call, method, [batch]) => (method === "commit" && writes.push(...batch), call))
    }
  )

  test("hands labels to logs, attempts, children and jobs, and keeps them across continueAsNew", function* () {
    const [logged, Who] = [[], Activity.make("Who", { success: Schema.Json })]
    const Child = Workflow.make("Child", { success: Schema.Json, labels: { kind: "child" } })
    const body = Effect.gen(function* () {
      if ((yield* Workflow.labels).stage === undefined)
        return yield* Effect.andThen(Workflow.label({ stage: "two" }), Flow.continueAsNew())
      yield* Effect.log("body")
      const job = yield* Who.start(undefined, { id: "job", labels: { stage: "own" } })
      return { activity: yield* Who.execute(), child: yield* Child.execute(), job: yield* job.result }
    })
    const handlers = [
      Flow.implement(() => body),
      Child.implement(() => Workflow.labels),
      Who.implement((_, { run }) => Effect.as(Effect.log("attempt"), run))
    ]
    const logger = Logger.make(({ fiber }) => logged.push({ ...fiber.getRef(References.CurrentLogAnnotations) }))
    yield* Effect.provide(startWorker(handlers), Logger.layer([logger]))
    const labels = { tenant: "acme", stage: "two" }
    expect(yield* Flow.execute(undefined, { id: "run", labels: { tenant: "acme" } })).toEqual({
      activity: { id: "run", workflow: "Flow", labels },
      child: { ...labels, kind: "child" },
      job: { id: "job", workflow: "Who", labels: { ...labels, stage: "own" } }
    })
    expect(logged).toEqual(
      expect.arrayContaining([
        { ...labels, run: "run", workflow: "Flow" },
        { ...labels, run: "run", activity: "Who" }
      ])
    )
    expect(
      yield* Effect.provide(
        Who.execute(),
        Activity.layerLocal([Who.implement((_, { run }) => Effect.succeed(run === undefined))])
      )
    ).toBe(true)
  })

  test("lists runs by their labels as they are now, with every other filter and in pages", function* () {
    const odd = 'it\'s "50%" \\ 語'.padEnd(500, "語")
    yield* startWorker([
      Flow.implement(() => Effect.as(Effect.andThen(Go.receive, Workflow.label({ stage: "done" })), null))
    ])
    const all = { a: ["acme", "new"], b: ["acme", "old"], c: [odd, "new"], d: ["acme", "new"] }
    for (const [id, [tenant, stage]] of Object.entries(all))
      yield* Flow.start(undefined, { id, labels: { tenant, stage } })
    yield* Effect.all([Go.send("d"), Flow.result("d")])
    const [labels, [{ key }]] = [{ tenant: "acme" }, yield* Runs.list({ idPrefix: "d" })]
    const filters = [
      [{ labels }, "dba"],
      [{ labels, after: key, limit: 1 }, "b"],
      [{ labels: { ...labels, stage: "new" } }, "a"],
      [{ labels: { stage: "done" }, workflow: "Flow" }, "d"],
      [{ labels, status: ["running", "failed"] }, "ba"],
      [{ labels, status: "succeeded" }, "d"],
      [{ labels, idPrefix: "b" }, "b"],
      [{ labels: { tenant: odd } }, "c"],
      [{ labels: { tenant: "\0" } }, ""],
      [{ labels: {} }, "dcba"]
    ]
    for (const [filter, found] of filters) expect((yield* ids(filter)).join("")).toBe(found)
    expect(
      yield* Effect.catchDefect(ids({ labels: { tenant: undefined } }), ({ message }) => Effect.succeed(message))
    ).toContain("must be a string")
  })

  test("refuses labels and states that do not fit", function* () {
    const many = Object.fromEntries(Array.from({ length: 20 }, (_, n) => [`l${n}`, "x"]))
    const Big = State.make("Big", Schema.String)
    const body = Effect.forEach([Workflow.label({ more: "x" }), Stage.set(5), Big.set("x".repeat(3e6))], problem)
    yield* startWorker([Flow.implement(() => body)])
    const starts = [{ "a b": "x" }, { a: 5 }, { a: "x".repeat(501) }].map((labels) =>
      problem(Flow.start(undefined, { labels }))
    )
    expect([...(yield* Effect.all(starts)), ...(yield* Flow.execute(undefined, { labels: many }))]).toEqual(
      [
        "needs a name of at most 64",
        "must be a string",
        "501 characters",
        "would have 21",
        "its state does not fit",
        "has a state of"
      ].map((words) => expect.stringContaining(words))
    )
  })
})
