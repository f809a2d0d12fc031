import { expect } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { Activity, Engine, Runs, Signal, Workflow } from "effect-pulse"
import { Engine as Service } from "../../src/runtime/contract/service.ts"
import { fromStoredStart } from "../../src/runtime/contract/storedStart.ts"
import { makeEngine } from "../../src/runtime/engine/makeEngine.ts"
import { onEveryStore } from "../support/stores.ts"
import { intercept, startProcess, startWorker, tags } from "../support/world.ts"

const Work = Activity.make("Work", { payload: Schema.String, success: Schema.String })
const Flow = Workflow.make("Flow", { payload: Schema.String, success: Schema.String })
const on = (store, effect, options) =>
  Effect.scoped(Effect.provideServiceEffect(effect, Service, makeEngine(store, options)))
const fault = Effect.fail(new Engine.StoreError({ message: "It broke" }))

onEveryStore((test) => {
  const starts = { start: Work.start("a", { id: "job" }), startMany: Work.startMany([{ id: "job", payload: "a" }]) }
  for (const [name, start] of Object.entries(starts)) {
    test(`runs a job once if the answer to its ${name} is lost until it has been purged`, function* (store) {
      let runs = 0
      yield* startWorker([Work.implement((word) => Effect.sync(() => (runs++, word)))])
      const services = yield* Effect.context()
      const startWithLoss = (lostFor) => {
        let writes = 0
        const purge = Effect.provide(Effect.delay(Runs.purge({ olderThan: 0 }), lostFor), services)
        const losing = intercept(store, (call, method) =>
          method === "commit" && writes++ === 0 ? Effect.all([call, purge, fault]) : call
        )
        const told = Effect.match(on(losing, start), {
          onSuccess: () => "stored",
          onFailure: ({ reason }) => reason._tag
        })
        return Effect.tap(told, Effect.sleep(1000))
      }
      expect({ told: yield* startWithLoss(1000), runs }).toEqual({ told: "stored", runs: 1 })
      expect({ told: yield* startWithLoss("1 hour"), runs }).toEqual({ told: "StoreFailed", runs: 2 })
    })
  }

  test("starts no second run for a signal whose answer is lost until its run has been purged", function* (store) {
    const Note = Signal.make("Note")
    let writes = 0
    yield* startWorker([Flow.implement(() => Effect.as(Note.receive, "done"))])
    const purge = Effect.provide(Effect.delay(Runs.purge({ olderThan: 0 }), 1000), yield* Effect.context())
    const losing = intercept(store, (call, method) =>
      method === "commit" && writes++ === 0 ? Effect.all([call, purge, fault]) : call
    )
    yield* Flow.start("", { id: "run" })
    const { reason } = yield* Effect.flip(
      on(losing, Flow.startOrSignal("", { id: "run", signal: Note, value: undefined }))
    )
    expect({ told: reason._tag, stored: yield* Runs.list() }).toEqual({ told: "StoreFailed", stored: [] })
  })

  test("takes each receipt once, whatever is purged, and none that its sender has settled", function* (store) {
    const engine = yield* Service
    const Note = Signal.make("Note")
    let runs = 0
    yield* startWorker([Flow.implement(() => Effect.map(Note.receive, () => String(++runs)))])
    const receipt = (number, settledBelow) => ({ sender: "app", number, settledBelow, at: 0 })
    const start = (...given) =>
      engine.start({ ...fromStoredStart({ workflow: "Flow", payload: "" }, "run"), receipt: receipt(...given) })
    const signal = (...given) => engine.signal({ to: "run", signal: "Note", value: null, receipt: receipt(...given) })
    const purge = Effect.delay(Runs.purge({ olderThan: 0 }), "1 day")
    yield* Effect.all([start("1", "1"), signal("2", "1"), purge, start("1", "1"), signal("2", "1")])
    expect({ runs, stored: yield* Runs.list() }).toEqual({ runs: 1, stored: [] })

    yield* Effect.all([start("3", "2"), signal("2", "1")])
    const late = yield* Effect.flip(start("1", "1"))
    expect({ late: late.reason._tag, purged: yield* purge, runs }).toEqual({ late: "Invalid", purged: 0, runs: 1 })
    expect(yield* store.receiptStatus(receipt("1"))).toBe("late")
  })

  test("settles the receipt of a start that attaches, of a known key and of a refusal", function* () {
    const [engine, Note] = [yield* Service, Signal.make("Note")]
    yield* startWorker([Flow.implement(() => Effect.as(Note.receive, ""))])
    const receipt = (number) => ({ sender: "app", number, settledBelow: "", at: 0 })
    const start = (number) =>
      engine.start({ ...fromStoredStart({ workflow: "Flow", payload: "" }, "run"), receipt: receipt(number) })
    const signal = (number) =>
      engine.signal({ to: "run", signal: "Note", value: null, key: "k", receipt: receipt(number) })
    const missing = yield* Effect.flip(signal("0"))
    expect(yield* Effect.flip(engine.settleRefusal(missing, receipt("0")))).toEqual(missing)
    yield* Effect.all([start("1"), start("2")])
    expect(yield* Effect.flip(signal("0"))).toEqual(missing)

    yield* Effect.all([signal("3"), signal("4"), Effect.delay(Runs.purge({ olderThan: 0 }), "1 day")])
    yield* Effect.all([start("2"), signal("4"), engine.settleRefusal(missing, receipt("3"))])
    expect(yield* Runs.list()).toEqual([])
  })

  test("finishes a run with no event or attempt doubled, whichever write fails, before or after its commit", function* (store) {
    for (const afterCommit of [false, true]) {
      for (let failing = 1, reached = true; reached; failing++) {
        let writes = 0
        const breaking = intercept(store, (call, method) =>
          ["commit", "claim"].includes(method) && ++writes === failing
            ? Effect.andThen(afterCommit ? call : Effect.void, fault)
            : call
        )
        const [id, ran] = [`${afterCommit} ${failing}`, []]
        const work = Work.implement(
          (word, { heartbeat }) => (ran.push(word), Effect.as(heartbeat(1, { flush: true }), word))
        )
        const body = () =>
          Effect.all([Work.execute("here"), Effect.sleep(100), Work.execute("there", { taskList: "far" })]).pipe(
            Effect.as(id)
          )
        const workers = Effect.all([
          startWorker([work, Flow.implement(body)]),
          startWorker([work], { taskList: "far" })
        ])
        expect({ result: yield* on(breaking, Effect.andThen(workers, Flow.execute("", { id }))), ran }, id).toEqual({
          result: id,
          ran: ["here", "there"]
        })
        const step = ["ActivityScheduled", "ActivitySucceeded"]
        expect(tags(yield* Runs.history(id)), id).toEqual([
          "RunStarted",
          ...step,
          "TimerStarted",
          "TimerFired",
          ...step,
          "RunEnded"
        ])
        reached = writes >= failing
      }
    }
  })

  test("tells a client about a store that keeps failing", function* (store) {
    const [error, health] = yield* on(
      intercept(store, () => fault),
      Effect.all([Effect.flip(Flow.start("")), Engine.health])
    )
    expect({ reason: error.reason, health }).toEqual({
      reason: { _tag: "StoreFailed", message: "It broke" },
      health: { healthy: false, problems: ["It broke"] }
    })
  })

  test(
    "parks the run of a task that cannot be read, and runs the others",
    function* () {
      yield* startWorker([Flow.implement((word) => Work.execute(word, { taskList: "far" }))])
      const runs = yield* Effect.forEach(["spoilt", "fine"], (word) => Flow.start(word))
      yield* startWorker([Work.implement(Effect.succeed)], { taskList: "far" })
      expect(yield* runs[1].result).toBe("fine")
      expect((yield* Effect.delay(Runs.describe(runs[0].id), 100)).parked).toContain('cannot read the task of "Work"')
    },
    {
      wrap: (store) => {
        const spoil = (task) => (task.spec.includes("spoilt") ? { ...task, spec: "{" } : task)
        return {
          ...store,
          commit: (writes) =>
            store.commit(
              writes.map((write) => (write.addTasks ? { ...write, addTasks: write.addTasks.map(spoil) } : write))
            )
        }
      }
    }
  )

  test("purges the runs that ended long enough ago, on request or by retention", function* (store) {
    yield* startWorker([Flow.implement((wait) => Effect.as(Effect.sleep(wait), ""))])
    const left = Effect.map(Runs.list({ limit: 1000 }), (runs) => runs.map((run) => run.id))
    yield* Effect.forEach(Array(450), () => Flow.start("0 millis"), { concurrency: "unbounded" })
    yield* Effect.all([
      Flow.start("30 minutes", { id: "recent" }),
      Flow.start("1 day", { id: "open" }),
      Effect.sleep("1 hour")
    ])
    expect({ purged: yield* Runs.purge({ olderThan: "45 minutes" }), left: yield* left }).toEqual({
      purged: 450,
      left: ["open", "recent"]
    })
    yield* on(store, Effect.sleep("1 hour"), { retention: "1 hour" })
    expect(yield* left).toEqual(["open"])
  })

  test("stops the attempt of a run that is terminated and purged at once, and holds its limit until then", function* (store) {
    const seen = []
    const note = (what) => Effect.sync(() => (seen.push(what), what))
    const slowToStop = Effect.onInterrupt(Effect.never, () => Effect.delay(note("stopped"), 500))
    const handlers = [
      Work.implement((word) => (word === "first" ? Effect.andThen(note(word), slowToStop) : note(word))),
      Flow.implement((word) => Work.execute(word, { limit: { concurrency: 1 } }))
    ]
    yield* startProcess(store, handlers)
    yield* Effect.andThen(Flow.start("first", { id: "first" }), Effect.sleep("3 seconds"))
    yield* Effect.andThen(Flow.start("second", { id: "second" }), Effect.sleep("3 seconds"))
    const { key } = yield* store.runById("first")
    yield* Runs.terminate("first")
    expect({ purged: yield* Runs.purge({ olderThan: 0 }), run: yield* store.runById("first") }).toEqual({
      purged: 1,
      run: undefined
    })
    yield* Effect.sleep("5 seconds")
    expect({ seen, tasks: yield* store.tasksOf(key) }).toEqual({ seen: ["first", "stopped", "second"], tasks: [] })
  })
})
