import { expect } from "@effect/vitest"
import { Effect, Option, Schema } from "effect"
import { Diagnosis, Runs, Signal, Workflow } from "effect-pulse"
import { Engine } from "../../src/runtime/contract/service.ts"
import { makeEngine } from "../../src/runtime/engine/makeEngine.ts"
import { StoreError } from "../../src/runtime/model/WorkflowError.ts"
import { Flow, withRestarts } from "../support/flows.ts"
import { onEveryStore } from "../support/stores.ts"
import { intercept, now, startWorker } from "../support/world.ts"
import { discardParking, referenceOf } from "../support/discard.ts"

const Note = Signal.make("Note", Schema.Int)
const Other = Signal.make("Other", { at: Schema.Date })
const take = (count) => Effect.replicateEffect(Note.receive, count)
const sendAt = (time, send) => Effect.forkChild(Effect.delay(send, time))

onEveryStore((test) => {
  test("receives once and in order what was sent before any worker existed", function* () {
    const run = yield* Flow.start()
    for (const [value, key] of [[1, "a"], [1, "a"], [2], [2]]) yield* Note.send(run.id, value, { key })
    yield* Other.send(run.id, { at: new Date(5) })
    yield* startWorker([
      Flow.implement(() => Effect.all({ other: Effect.map(Other.receive, ({ at }) => at.getTime()), notes: take(3) }))
    ])
    expect(yield* run.result).toEqual({ other: 5, notes: [1, 2, 2] })
  })

  test("replays two timeouts as timeouts when a late signal comes", function* () {
    const wait = Effect.map(Effect.timeoutOption(Note.receive, 1100), Option.getOrNull)
    yield* sendAt(2800, Note.send("run", 7))
    expect(yield* withRestarts(Flow, () => Effect.tap(Effect.all([wait, wait, wait]), Effect.sleep(2000)), [])).toEqual(
      [null, null, 7]
    )
  })

  test("swallows no signal in a lost race", function* () {
    const Twin = Signal.make("Twin", Schema.Int)
    const either = Effect.race(Note.receive, Twin.receive)
    const body = Effect.all([
      either,
      either,
      Effect.delay(either, 500),
      either,
      Effect.race(Note.receive, Note.receive),
      Note.receive
    ])
    yield* startWorker([Flow.implement(() => body)])
    const run = yield* Flow.start()
    for (const [index, signal] of [Twin, Note, Note, Twin].entries()) yield* signal.send(run.id, index)
    yield* Effect.delay(Effect.all([Note.send(run.id, 4), Note.send(run.id, 5)]), 1000)
    expect(yield* run.result).toEqual([0, 1, 2, 3, 4, 5])
  })

  test("shows what a run waits for, and refuses a signal that has no run to go to", function* () {
    yield* startWorker([Flow.implement(() => Note.receive)])
    const run = yield* Flow.start(undefined, { id: "run" })
    expect((yield* Effect.delay(Runs.describe("run"), 10)).awaitedSignals).toEqual(["Note"])
    yield* Effect.andThen(Note.send("run", 1, { key: "k" }), run.result)
    yield* Note.send("run", 1, { key: "k" })
    const errors = yield* Effect.forEach(
      [Note.send("run", 2), Note.send("nobody", 2), Note.send("run", 0.5)],
      Effect.flip
    )
    expect(errors.map(({ reason }) => reason._tag)).toEqual(["AlreadyEnded", "NotFound", "Invalid"])
  })

  test("parks at a signal that does not fit its Schema, until code comes that takes it", function* () {
    const Text = Signal.make("Note", Schema.String)
    const old = yield* startWorker([Flow.implement(() => Effect.timeoutOption(Note.receive, "1 minute"))])
    const run = yield* Flow.start()
    yield* Effect.delay(Text.send(run.id, "one"), 10)
    expect((yield* Effect.delay(Runs.describe(run.id), "2 minutes")).parked).toMatch(
      /"Note".*does not fit.*discardSignal/s
    )
    expect((yield* Diagnosis.ofRun(run.id))[0].fix).toContain("pulse discard-signal")
    yield* old.stop
    yield* startWorker([Flow.implement(() => Effect.timeout(Text.receive, "1 minute"))])
    expect(yield* run.result).toBe("one")
  })

  test("discards one signal that does not fit for each time that an operator says so", function* () {
    const handlers = [Flow.implement(() => take(2))]
    const worker = yield* startWorker(handlers)
    const { id, result } = yield* Flow.start()
    expect(yield* Runs.discardSignal(id, "none")).toBe(false)
    for (const text of ["one", "two"]) yield* Signal.make("Note", Schema.String).send(id, text)
    yield* Note.send(id, 1)
    const discard = Effect.andThen(Effect.delay(discardParking(id), 10), Effect.delay(Runs.describe(id), 10))
    expect({ afterFirst: (yield* discard).status, afterSecond: (yield* discard).status }).toEqual({
      afterFirst: "parked",
      afterSecond: "running"
    })
    yield* Effect.all([worker.stop, startWorker(handlers), Note.send(id, 2)])
    expect(yield* result).toEqual([1, 2])
  })

  test("keeps a discarded signal from later code that could read it", function* () {
    const Amount = Signal.make("Note", Schema.Finite)
    const taking = (signal) => [Flow.implement(() => Effect.tap(signal.receive, Effect.sleep("1 day")))]
    const worker = yield* startWorker(taking(Note))
    const { id, result } = yield* Flow.start()
    yield* Effect.all([Amount.send(id, 1.5), Note.send(id, 7), Effect.delay(discardParking(id), 10)])
    yield* Effect.andThen(Effect.delay(worker.stop, 10), startWorker(taking(Amount)))
    expect(yield* Effect.timeout(result, "25 hours")).toBe(7)
  })

  test("discards a signal that is deep in a backlog", function* () {
    const { id, result } = yield* Flow.start()
    const send = (n) => Signal.make("Note", Schema.Finite).send(id, n === 120 ? 0.5 : n)
    yield* Effect.forEach(Array(130).keys(), send)
    const poll = Effect.map(Effect.timeoutOption(Note.receive, 0), Option.isSome)
    const counted = Effect.map(Effect.replicateEffect(poll, 130), (found) => found.filter(Boolean).length)
    yield* startWorker([Flow.implement(() => Effect.delay(counted, 10))])
    expect(yield* Effect.delay(discardParking(id), 1000)).toBe(true)
    expect(yield* Effect.timeout(result, 1000)).toBe(129)
  })

  test("discards only one of two signals that do not fit, in a backlog of large ones", function* () {
    const Text = Signal.make("Text", Schema.NonEmptyString)
    const { id } = yield* Flow.start()
    const large = Array(8).fill("x".repeat(700_000))
    yield* Effect.forEach(["", ...large, ""], (text) => Signal.make("Text", Schema.String).send(id, text))
    yield* startWorker([
      Flow.implement(() => Effect.as(Effect.replicateEffect(Effect.timeoutOption(Text.receive, "1 day"), 9), null))
    ])
    yield* Effect.delay(discardParking(id), 1000)
    expect((yield* Effect.delay(Runs.describe(id), "2 minutes")).parked).toContain('A signal "Text"')
  })

  test("drops only the signal that the operator has named, however often that is asked", function* () {
    const handlers = [Flow.implement(() => Note.receive)]
    const worker = yield* startWorker(handlers)
    const { id } = yield* Flow.start()
    for (const text of ["one", "two"]) yield* Signal.make("Note", Schema.String).send(id, text)
    const first = yield* Effect.delay(referenceOf(id), 10)
    yield* Effect.all([
      worker.stop,
      Runs.discardSignal(id, first),
      Runs.discardSignal(id, first),
      startWorker(handlers)
    ])
    const second = yield* Effect.delay(referenceOf(id), 10)
    expect({ isParkedAgain: second !== undefined, isSame: second === first }).toEqual({
      isParkedAgain: true,
      isSame: false
    })
    expect({
      wrong: yield* Runs.discardSignal(id, second.slice(0, -1)),
      right: yield* Runs.discardSignal(id, second)
    }).toEqual({ wrong: false, right: true })
  })

  test("parks a run whose Schema no longer fits a signal that it has taken", function* () {
    const listening = (signal) => [Flow.implement(() => Effect.forever(signal.receive))]
    const worker = yield* startWorker(listening(Note))
    yield* Effect.all([Flow.start(undefined, { id: "run" }), Note.send("run", 1), Effect.delay(worker.stop, 10)])
    yield* Effect.all([
      startWorker(listening(Signal.make("Note", Schema.String))),
      Note.send("run", 2),
      Effect.sleep(10)
    ])
    expect((yield* Runs.describe("run")).parked).toContain('A signal "Note", as stored, does not fit')
  })

  test("takes what came after its wait had timed out with no worker, before it ends", function* () {
    const handlers = [Flow.implement(() => Effect.andThen(Effect.timeoutOption(Note.receive, 1000), Note.receiveAll))]
    const worker = yield* startWorker(handlers)
    const run = yield* Flow.start()
    yield* Effect.all([
      Effect.delay(worker.stop, 10),
      Effect.delay(Note.send(run.id, 1), 5000),
      Note.send(run.id, 2),
      startWorker(handlers)
    ])
    expect(yield* run.result).toEqual([1, 2])
  })

  test("sends signals from a body, once across restarts", function* () {
    const Listener = Workflow.make("Listener", { success: Schema.Unknown })
    const listener = yield* Listener.start(undefined, { id: "listener" })
    const body = () =>
      Effect.all([
        Note.send("listener", 1),
        Effect.delay(Note.send("listener", 2), 1200),
        Effect.flip(Note.send("nobody", 3))
      ])
    const result = yield* withRestarts(Flow, () => Effect.map(body(), ([, , error]) => error.reason._tag), [
      Listener.implement(() => take(2))
    ])
    expect({ result, received: yield* listener.result }).toEqual({ result: "NotFound", received: [1, 2] })
  })

  /** Starts a run that sends 100 to "run". Its worker is lost just before the write that `isLost` picks. */
  const startPayer = Effect.fnUntraced(function* (store, isLost) {
    const Payer = Workflow.make("Payer", { taskList: "payers" })
    const serve = startWorker([Payer.implement(() => Note.send("run", 100))], { taskList: "payers" })
    let lost
    const failing = intercept(store, (call, method, [writes]) => {
      if (method === "commit") lost ??= writes.find(isLost)
      return lost ? new StoreError({ message: "Cut off" }) : call
    })
    const first = yield* Effect.provideServiceEffect(serve, Engine, makeEngine(failing))
    const { result } = yield* Payer.start(undefined, { id: "payer" })
    yield* Effect.delay(first.stop, 1000)
    const { id, info, taskList } = (yield* store.workers()).find((worker) => worker.taskList === "payers")
    yield* store.commit([{ _tag: "SaveWorker", id, info, taskList, lease: 0, tallies: [] }])
    return { lost, takeOver: Effect.andThen(serve, result) }
  })
  const recordsSignal = ({ events = [] }) => events.some((event) => event.includes('"SignalSent"'))
  const taking = (taken, next) => Flow.implement(() => Effect.flatMap(Note.receive, (n) => (taken.push(n), next)))

  test("sends a signal from a body once, if its record is late and the receiver has gone on", function* (store) {
    const taken = []
    yield* startWorker([taking(taken, Flow.continueAsNew())])
    yield* Effect.all([Flow.start(undefined, { id: "run" }), makeEngine(store, { retention: "10 hours" })])
    const { takeOver } = yield* startPayer(store, recordsSignal)
    yield* Effect.all([Effect.sleep("2 days"), takeOver, Effect.sleep(1000)])
    expect(taken).toEqual([100])
  })

  test("sends a signal from a body once, if its record is late and the receiver is replaced", function* (store) {
    const taken = []
    yield* Effect.all([startWorker([taking(taken, Effect.succeed(null))]), Flow.start(undefined, { id: "run" })])
    const { takeOver } = yield* startPayer(store, recordsSignal)
    yield* Effect.all([Runs.purge({ olderThan: 0 }), Flow.start(undefined, { id: "run" }), takeOver])
    yield* Effect.andThen(Note.send("run", 1), Flow.result("run"))
    expect(taken).toEqual([100, 1])
  })

  test("refuses a body's signal that an earlier owner sends days late", function* (store) {
    const taken = []
    yield* startWorker([taking(taken, Flow.continueAsNew())])
    yield* Flow.start(undefined, { id: "run" })
    const { lost, takeOver } = yield* startPayer(store, ({ _tag }) => _tag === "Post")
    yield* Effect.all([takeOver, Effect.sleep("2 days"), Note.send("run", 1), Effect.sleep(1)])
    const kept = yield* store.entries(lost.sender.key, [lost.sender.entry.kind])
    expect({ kept, accepted: yield* store.commit([lost]), taken }).toEqual({
      kept: [],
      accepted: [false],
      taken: [100, 1]
    })
  })

  test("keeps a key used in the run that startOrSignal starts, and frees it for a restart", function* () {
    yield* startWorker([Flow.implement(() => Effect.flatMap(Other.receive, () => take(1)))])
    const open = Flow.startOrSignal(undefined, { id: "run", signal: Other, value: { at: new Date(0) } })
    const [first, second] = [Note.send("run", 1, { key: "a" }), Note.send("run", 2, { key: "b" })]
    expect((yield* Effect.all([open, first, Flow.result("run")])).at(-1)).toEqual([1])
    expect((yield* Effect.all([open, first, second, Flow.result("run")])).at(-1)).toEqual([2])
    yield* Effect.all([open, Runs.terminate("run"), Flow.start(undefined, { id: "run", ifExists: "restartIfFailed" })])
    expect((yield* Effect.all([open, first, Flow.result("run")])).at(-1)).toEqual([1])
  })

  test("ends two runs whose last step is to signal each other", function* () {
    const Peer = Workflow.make("Peer", { payload: Schema.String })
    const runs = [yield* Peer.start("b", { id: "a" }), yield* Peer.start("a", { id: "b" })]
    yield* startWorker([Peer.implement((other) => Effect.ignore(Note.send(other, 1)))])
    expect(yield* Effect.forEach(runs, ({ result }) => result)).toEqual([undefined, undefined])
  })

  test("starts or signals in one step, and starts anew once the run has ended", function* () {
    yield* startWorker([Flow.implement(() => take(2))])
    const add = (value) => Flow.startOrSignal(undefined, { id: "cart", signal: Note, value, key: `item ${value}` })
    const [first] = yield* Effect.forEach([1, 2], add, { concurrency: 2 })
    expect((yield* first.result).toSorted()).toEqual([1, 2])
    const [, second] = yield* Effect.forEach([2, 3, 4], add)
    expect({ result: yield* second.result, runs: (yield* Runs.list()).length }).toEqual({ result: [3, 4], runs: 2 })
  })

  test("continues as new with a short history, and carries signals and their keys over", function* () {
    const Sum = Workflow.make("Sum", { payload: Schema.Int, success: Schema.Int })
    const sum = Sum.implement((total) =>
      Effect.flatMap(Effect.delay(Note.receive, 300), (n) =>
        n === 0 ? Effect.succeed(total) : Sum.continueAsNew(total + n)
      )
    )
    const run = yield* Sum.start(0, { id: "sum" })
    for (let n = 1; n <= 10; n++) yield* Note.send("sum", n, { key: `${n}` })
    yield* sendAt(2000, Effect.andThen(Note.send("sum", 1, { key: "1" }), Note.send("sum", 0)))
    const oneLife = Effect.scoped(Effect.andThen(startWorker([sum]), Effect.sleep(500)))
    expect(yield* Effect.raceFirst(run.result, Effect.forever(oneLife))).toBe(55)
    expect({ events: (yield* Runs.history("sum")).length, payload: (yield* Runs.describe("sum")).payload }).toEqual({
      events: 5,
      payload: 55
    })
  })

  test("begins a delayed run on time, and counts its timeout from then", function* () {
    yield* startWorker([Flow.implement(() => Effect.delay(now, 500))])
    expect(yield* Flow.execute(undefined, { delay: "1 day", timeout: 1000 })).toBe(86_400_500)
  })
})
