// The keys of signals, and what becomes of a signal that its run ends without.
import { Effect, Schema } from "effect"
import { Diagnosis, Runs, Signal, Workflow } from "effect-pulse"
import { expect } from "vitest"
import { Engine } from "../../src/runtime/contract/service.ts"
import { makeEngine } from "../../src/runtime/engine/makeEngine.ts"
import { step, stepHandler } from "../support/flows.ts"
import { onEveryStore } from "../support/stores.ts"
import { startWorker } from "../support/world.ts"

const Paid = Signal.make("Paid", Schema.String)
const Invoice = Workflow.make("Invoice", { payload: Schema.String })
const pay = (value, key = value, from = "shop") =>
  Invoice.startOrSignal(from, { id: "invoice", signal: Paid, value, key })
const bookOne = Effect.flatMap(Paid.receive, (name) => Effect.asVoid(step(name.trim(), 100)))
const settled = Effect.delay(Runs.list(), "1 hour")

const serving = Effect.fnUntraced(function* (body) {
  const booked = []
  yield* startWorker([Invoice.implement(() => body), stepHandler(booked)])
  return booked
})

onEveryStore((test) => {
  test("gives each unread signal of startOrSignal to a new run, in order, and each key once across them", function* () {
    const booked = yield* serving(bookOne)
    yield* Effect.forEach(["a", "b", "c"], (value) => pay(value, value, `from ${value}`))
    yield* Effect.delay(
      Effect.forEach(["a", "b", "c"], (value) => pay(value)),
      150
    )
    expect((yield* settled).map(({ status }) => status)).toEqual(["succeeded", "succeeded", "succeeded"])
    expect({ booked, payload: (yield* Runs.describe("invoice")).payload }).toEqual({
      booked: ["a", "b", "c"],
      payload: "from c"
    })
    expect((yield* Effect.flip(pay("other", "a"))).reason._tag).toBe("KeyReused")
  })

  test("keeps the key of a signal with the run that it is passed on to", function* () {
    const booked = yield* serving(Effect.andThen(bookOne, Effect.sleep("1 day")))
    yield* Effect.all([pay("a"), pay("b"), pay("c"), Effect.sleep("25 hours")])
    expect((yield* Effect.flip(Paid.send("invoice", "other", { key: "b" }))).reason._tag).toBe("KeyReused")
    expect(yield* Effect.delay(Runs.purge({ olderThan: "1 day" }), "25 hours")).toBe(1)
    yield* Effect.andThen(pay("b"), Effect.sleep("2 days"))
    expect(booked).toEqual(["a", "b", "c"])
  })

  test("passes on a backlog that is too large for the history of the run that ends", function* () {
    const names = Array.from({ length: 6 }, (_, index) => `event ${index}`)
    yield* Effect.forEach(names, (name) => pay(name + " ".repeat(700_000), name))
    const booked = yield* serving(bookOne)
    yield* settled
    expect(booked).toEqual(names)
  })

  for (const [how, body, end] of [
    ["fails", Effect.andThen(bookOne, Effect.die("A bug")), Effect.void],
    ["is cancelled", Effect.andThen(bookOne, Effect.sleep("1 minute")), Effect.delay(Runs.cancel("invoice"), 500)]
  ]) {
    test(`passes a signal on from a run that ${how}`, function* () {
      const booked = yield* serving(body)
      yield* Effect.all([pay("a"), pay("b"), end, settled])
      expect(booked).toEqual(["a", "b"])
    })
  }

  test("passes signals on from a run that times out with no worker, and forgets the key of one that it drops", function* (store) {
    const send = (value) =>
      Invoice.startOrSignal("shop", { id: "invoice", signal: Paid, value, key: value, timeout: "1 day" })
    yield* Effect.all([send("a"), Effect.delay(send("b"), "2 days")])
    // A signal arrives between the reading of the inbox and the ending.
    const late = yield* Effect.cached(Effect.provide(send("c"), yield* Effect.context()))
    const commit = (writes) =>
      Effect.andThen(
        writes.some(({ _tag }) => _tag === "EndRun") ? Effect.orDie(late) : Effect.void,
        store.commit(writes)
      )
    const booked = yield* Effect.provideServiceEffect(serving(bookOne), Engine, makeEngine({ ...store, commit }))
    expect((yield* Runs.describe((yield* settled).at(-1).id)).outcome).toMatchObject({
      reason: { _tag: "TimedOut" },
      unread: [{ signal: "Paid", count: 1 }]
    })
    yield* Effect.all([send("a"), send("b"), send("c"), settled])
    expect(booked).toEqual(["b", "c", "a"])
  })

  test("starts only one run for each signal that a body never takes, and shows it there", function* () {
    yield* serving(Effect.sleep(100))
    yield* Effect.all([pay("a"), pay("b"), pay("c")])
    const outcomes = yield* Effect.forEach(yield* settled, ({ id }) =>
      Effect.map(Runs.describe(id), ({ outcome }) => outcome.unread)
    )
    expect(outcomes).toEqual(Array(3).fill([{ signal: "Paid", count: 1 }]))
  })

  test("puts other unread signals into the outcome, and diagnoses them", function* () {
    yield* serving(bookOne)
    const run = yield* Invoice.start("shop")
    yield* Effect.forEach(["a", "b", "c"], (value) => Paid.send(run.id, value))
    yield* run.result
    expect((yield* Runs.describe(run.id)).outcome.unread).toEqual([{ signal: "Paid", count: 2 }])
    expect(yield* Diagnosis.ofRun(run.id)).toMatchObject([
      { cause: "SIGNALS_NOT_TAKEN", evidence: expect.stringContaining("2 unread signals Paid") }
    ])
  })

  test("counts the signals that wait for a run when it is terminated", function* () {
    yield* Effect.all([pay("a"), pay("b"), Runs.terminate("invoice")])
    expect((yield* Runs.describe("invoice")).outcome.unread).toEqual([{ signal: "Paid", count: 2 }])
  })

  test("takes one of two values that race under one key, and refuses the other", function* () {
    const run = yield* Invoice.start("shop")
    const send = (value) => Effect.isSuccess(Paid.send(run.id, value, { key: "key" }))
    expect(yield* Effect.forEach(["a", "b"], send, { concurrency: 2 })).toEqual([true, false])
  })

  test("takes a key again in a run that restartIfFailed has started", function* () {
    const booked = yield* serving(Effect.andThen(bookOne, Effect.die("A bug")))
    for (const _ of Array(2)) {
      const run = yield* Invoice.start("shop", { id: "invoice", ifExists: "restartIfFailed" })
      yield* Effect.andThen(Paid.send("invoice", "a", { key: "key" }), Effect.flip(run.result))
    }
    expect(booked).toEqual(["a", "a"])
  })
})
