// Changing keys, on the test's clock and on every store. Each process is an engine with keys of its own.
import { expect } from "@effect/vitest"
import { Effect, Exit, Fiber, Option, Redacted, Schema, Scope, Stream } from "effect"
import { Activity, Feed, Keys, Runs, Signal, State, Update, Workflow } from "effect-pulse"
import { randomBytes } from "node:crypto"
import { toCipher } from "../../src/encryption/cipher.ts"
import { makeKeyring } from "../../src/encryption/Keyring.ts"
import { Engine } from "../../src/runtime/contract/service.ts"
import { sites } from "../../src/runtime/engine/store/values.ts"
import { StoreError } from "../../src/runtime/model/WorkflowError.ts"
import { engineWithKeys } from "../../src/stores/engine.ts"
import { onEveryStore } from "../support/stores.ts"
import { intercept, now, shared, startWorker, tags } from "../support/world.ts"

const keyNamed = (id) => ({ id, key: Redacted.make(randomBytes(32).toString("base64")) })
const [old, fresh] = ["old", "new"].map(keyNamed)

/** A process: it runs an Effect on its own engine. Its `worker` starts one. */
const open = Effect.fnUntraced(function* (store, keys, encrypts = true) {
  const cipher = toCipher(yield* makeKeyring(keys.length > 0 ? { keys } : undefined), encrypts)
  const run = Effect.provideService(Engine, yield* engineWithKeys(store, cipher))
  return Object.assign(run, { worker: (handlers, options) => run(startWorker(handlers, options)) })
})

const settle = Effect.sleep(1)
const valuesAt = (store, site) => store.values(site, { after: undefined, skip: "none" })
const usedKeys = (run) =>
  Effect.map(run(Keys.usage), (all) => all.flatMap(({ key, values }) => (values > 0 ? [key] : [])))

const strings = { payload: Schema.String, success: Schema.String }
const [Told, Later] = ["Told", "Later"].map((name) => Signal.make(name, Schema.String))
const [Shown, Other] = ["Shown", "Other"].map((name) => State.make(name, Schema.String))
const Ask = Update.make("Ask", strings)
const Echo = Activity.make("Echo", strings)
const Slow = Activity.make("Slow", { ...strings, checkpoint: Schema.String, timeouts: { startToClose: "1 hour" } })
const [Entity, Calls, Waits, Breaks] = ["Entity", "Calls", "Waits", "Breaks"].map((name) =>
  Workflow.make(name, strings)
)

const Alert = Activity.make("Alert", { payload: Runs.Ended })
const alerts = Runs.onEnd("alerts", { status: "terminated", start: Alert })

const Heard = Feed.make("Heard", Schema.String)

const echo = Echo.implement(Effect.succeed)
const calls = Calls.implement((text) => Echo.execute(text))
const waits = Waits.implement(() => Told.receive)
const entity = Entity.implement(
  Effect.fnUntraced(function* (text) {
    if (text === "end") return yield* Later.receive
    if (text === "first") yield* Effect.all([Shown.set(text), Other.set("other"), Ask.next(Effect.succeed)])
    return yield* Entity.continueAsNew(yield* Told.receive)
  })
)
const slow = Slow.implement((text, { checkpoint, heartbeat }) =>
  Option.isSome(checkpoint)
    ? Effect.succeed(checkpoint.value)
    : Effect.andThen(heartbeat(`${text} so far`, { flush: true }), Effect.never)
)

/** Leaves a value in every site. The attempt that holds a checkpoint goes on until the worker `attempts` stops. */
const fill = Effect.fnUntraced(function* (store, keys) {
  const run = yield* open(store, keys)
  const breaks = Breaks.implement((text) => Effect.sync(() => JSON.parse(text)))
  const bodies = yield* run.worker([
    entity,
    breaks,
    Calls.implement((text) => Slow.execute(text, { taskList: "far" })),
    Echo.implement((text) => Effect.as(Heard.write(text), text)),
    alerts
  ])
  const attempts = yield* (yield* open(store, [fresh, ...keys])).worker([slow], { taskList: "far" })
  yield* run(Effect.all([Entity.start("first", { id: "entity" }), Calls.start("slow", { id: "slow" })]))
  yield* run(Effect.all([Breaks.start("secret", { id: "parked" }), Echo.start("done", { id: "done" })]))
  yield* run(Ask.execute("entity", "answer", { key: "k" }))
  const { key } = yield* store.runById("entity")
  yield* store.commit([{ _tag: "Follow", key, follower: "f", position: 1, until: 1e12, at: yield* now }])
  yield* Effect.andThen(run(Told.send("entity", "end", { key: "t" })), settle)
  yield* bodies.stop
  yield* run(Later.send("entity", "unread"))
  yield* run(Effect.andThen(Waits.start("stopped", { id: "stopped" }), Runs.terminate("stopped", { note: "why" })))
  for (const site of sites) expect(yield* valuesAt(store, site), site).not.toEqual([])
  return attempts
})

onEveryStore((test) => {
  test("moves every kind of value, so that the new key alone carries every run on", function* (store) {
    const attempts = yield* fill(store, [old])
    const both = yield* open(store, [fresh, old])
    // The checkpoint is put under the old key, although the attempt that holds it writes with the new one.
    const [checkpoint] = yield* valuesAt(store, "checkpoints")
    const [ofNew, ofOld] = [
      toCipher(yield* makeKeyring({ keys: [fresh] })),
      toCipher(yield* makeKeyring({ keys: [old] }))
    ]
    const { owner, place, text } = checkpoint
    const next = ofOld.seal(ofNew.open(text, owner, place), owner, "json", place)
    yield* store.replaceValues("checkpoints", [{ ...checkpoint, next }])
    const [, { values }] = yield* both(Keys.usage)
    expect(yield* both(Keys.reencrypt())).toEqual({
      moved: values,
      left: 0,
      otherOutboxes: [],
      erased: true,
      usage: [{ key: "new", values, unbound: 0, workers: [expect.any(String)] }]
    })
    yield* attempts.stop
    expect((yield* both(Keys.reencrypt())).moved).toBe(0)

    const run = yield* open(store, [fresh])
    expect((yield* run(Runs.describe("parked"))).parked).toContain("secret")
    yield* run.worker([entity, Calls.implement((text) => Slow.execute(text, { taskList: "far" })), alerts])
    yield* run.worker([slow], { taskList: "far" })
    const [alert] = yield* run(Effect.andThen(settle, Runs.list({ workflow: "Alert" })))
    expect((yield* run(Runs.describe(alert.id))).payload.error).toBe('Run "stopped" was terminated: why')
    const reads = [
      Entity.result("entity"),
      Calls.result("slow"),
      Echo.result("done"),
      Ask.execute("entity", "answer", { key: "k" })
    ]
    expect(yield* run(Effect.all(reads))).toEqual(["unread", "slow so far", "done", "answer"])
    expect(yield* run(Stream.runCollect(Heard.read("done")))).toMatchObject([{ value: "done" }])
  })

  test("opens no value in another place of its own run", function* (store) {
    const run = yield* open(store, [fresh])
    const bodies = yield* run.worker([
      entity,
      Calls.implement((text) => Effect.as(Effect.all([Echo.execute(text), Echo.execute("b")], { concurrency: 2 }), ""))
    ])
    yield* run(Effect.all([Entity.start("first", { id: "entity" }), Calls.start("a", { id: "calls" })]))
    yield* Effect.andThen(settle, bodies.stop)
    yield* run(Effect.all([Told.send("entity", "one"), Told.send("entity", "two")]))
    const swap = Effect.fnUntraced(function* (site, id, pick = (own) => own) {
      const { key } = yield* store.runById(id)
      const [a, b] = pick((yield* valuesAt(store, site)).filter(({ owner }) => owner === key))
      expect(
        yield* store.replaceValues(site, [
          { ...a, next: b.text },
          { ...b, next: a.text }
        ])
      ).toBe(2)
    })
    const moved = "have changed or been moved"
    yield* swap("entries", "entity", (own) => own.filter(({ place }) => place.startsWith("state")))
    expect((yield* Effect.flip(run(Shown.get("entity")))).message).toContain(moved)
    yield* swap("messages", "entity")
    yield* swap("specs", "calls")
    const started = []
    yield* run.worker([entity, Echo.implement((text) => Effect.sync(() => (started.push(text), text)))])
    yield* run(Ask.execute("entity", "")).pipe(Effect.timeoutOption(100))
    expect({ started, parked: (yield* run(Runs.describe("entity"))).parked }).toEqual({
      started: [],
      parked: expect.stringContaining(moved)
    })
    yield* swap("events", "calls", (own) => own.slice(1))
    expect((yield* Effect.flip(run(Runs.exportHistory("calls")))).message).toContain(moved)
  })

  test("moves what continues as new to the current key, with its states, answers and keys", function* (store) {
    const before = yield* open(store, [old])
    const first = yield* before.worker([entity])
    yield* before(Effect.andThen(Entity.start("first", { id: "e" }), Ask.execute("e", "answer", { key: "k" })))
    yield* first.stop
    let reads = 0
    const run = yield* open(
      intercept(store, (call, method) => ((reads += method === "values"), call)),
      [fresh, old]
    )
    yield* run.worker([entity])
    const tell = (client, key) => Effect.andThen(client(Told.send("e", "again", { key })), settle)
    yield* tell(run, "a")
    const readsOfFirst = reads
    yield* tell(run, "b")
    expect({ reads, keys: yield* usedKeys(before) }).toEqual({ reads: readsOfFirst, keys: ["new"] })
    // A client that has not been deployed yet adds a key under the old one.
    yield* tell(yield* open(store, [old, fresh]), "c")
    const only = yield* open(store, [fresh])
    expect({ keys: yield* usedKeys(only), state: yield* only(Shown.get("e")) }).toEqual({
      keys: ["new"],
      state: Option.some("first")
    })
  })

  test("never overwrites a newer value, and goes on after it has been stopped", function* (store) {
    const run = yield* open(store, [old, fresh])
    const shows = Waits.implement(() => Effect.forever(Effect.flatMap(Told.receive, Shown.set)))
    const show = (text) =>
      Effect.flatMap(run.worker([shows]), ({ stop }) => Effect.all([run(Told.send("w", text)), settle, stop]))
    yield* Effect.andThen(run(Waits.start("", { id: "w" })), show("earlier"))
    const atEntries = (first) =>
      intercept(store, (call, method, [site]) =>
        method === "replaceValues" && site === "entries" ? Effect.andThen(first, call) : call
      )
    const killed = yield* open(atEntries(Effect.interrupt), [fresh, old])
    expect(Exit.hasInterrupts(yield* Fiber.await(yield* Effect.forkChild(killed(Keys.reencrypt()))))).toBe(true)
    expect(yield* usedKeys(run)).toEqual(["old", "new"])
    const overtaken = yield* open(
      atEntries(yield* Effect.cached(yield* Effect.map(Effect.scope, (scope) => Scope.provide(show("newer"), scope)))),
      [fresh, old]
    )
    expect((yield* overtaken(Keys.reencrypt())).left).toBeGreaterThan(0)
    expect((yield* overtaken(Keys.reencrypt())).left).toBe(0)
    expect(yield* (yield* open(store, [fresh]))(Shown.get("w"))).toEqual(Option.some("newer"))
  })

  test("hands runs, jobs and attempts to a worker that has their key, with no wait and no parking", function* (store) {
    const handlers = [calls, waits, echo]
    const [lacking, run] = [yield* open(store, [old]), yield* open(store, [fresh, old])]
    for (const identity of ["a", "b"])
      for (const taskList of ["default", "far"]) yield* lacking.worker(handlers, { identity, taskList })
    yield* Effect.andThen(lacking(Waits.start("", { id: "owned" })), settle)
    yield* run.worker([...handlers, Entity.implement((text) => Echo.execute(text, { taskList: "far" }))])
    yield* run.worker([echo], { taskList: "far" })
    const [client, from] = [yield* open(store, [fresh, old]), yield* now]
    yield* client(Told.send("owned", "signal"))
    const results = [
      Waits.result("owned"),
      Calls.execute("run"),
      Effect.flatMap(Echo.start("job"), (job) => job.result),
      Entity.execute("far", { id: "far" })
    ]
    expect(yield* client(Effect.all(results))).toEqual(["signal", "run", "job", "far"])
    expect((yield* now) - from).toBe(0)
    const handovers = (yield* client(Runs.history("far"))).filter(({ _tag }) => _tag === "AttemptHandedOver")
    expect(handovers).toMatchObject([{ heir: expect.any(String) }])
  })

  test("hands over only the task that it cannot read, and takes that back from an heir that has gone", function* (store) {
    const [lacking, run] = [yield* open(shared(store), [old]), yield* open(shared(store), [fresh, old])]
    const far = Calls.implement((text) => Echo.execute(text, { taskList: "far", retry: { maxAttempts: 1 } }))
    const as = (name) => Echo.implement((text) => (text === "busy" ? Effect.never : Effect.succeed(name)))
    const options = { taskList: "far", concurrency: 1, shutdownGrace: 0 }
    const canary = yield* run.worker([as("canary")], options)
    yield* Effect.andThen(lacking(Echo.start("busy", { id: "busy", taskList: "far" })), settle)
    yield* Effect.all([lacking.worker([as("lacking")], options), run.worker([far])])
    yield* Effect.andThen(run(Calls.start("new", { id: "new" })), settle)
    yield* lacking.worker([far], { taskList: "old" })
    const from = yield* now
    const result = yield* lacking(Calls.execute("old", { taskList: "old" }))
    expect({ result, took: (yield* now) - from }).toEqual({ result: "lacking", took: 0 })

    yield* Effect.andThen(canary.stop, run(Runs.terminate("busy")))
    yield* Effect.sleep("30 seconds")
    expect((yield* run(Runs.describe("new"))).parked).toContain('the key "new", which this process lacks')
    yield* run.worker([as("next")], options)
    expect(yield* run(Calls.result("new"))).toBe("next")
  })
})

onEveryStore(
  (test) => {
    test("parks a run whose keys no one worker has, until one that has them all starts", function* (store) {
      const [a, b, both] = [yield* open(store, [old]), yield* open(store, [fresh]), yield* open(store, [fresh, old])]
      yield* Effect.andThen(a(Waits.start("", { id: "w" })), both(Told.send("w", "told")))
      yield* Effect.all([a.worker([waits]), b.worker([waits]), both.worker([calls]), settle])
      expect((yield* both(Runs.describe("w"))).parked).toContain("which this process lacks")
      const from = yield* now
      yield* both.worker([waits])
      expect({ result: yield* both(Waits.result("w")), took: (yield* now) - from }).toEqual({ result: "told", took: 0 })
    })

    test("refuses no child and no signal because it cannot decrypt what the other run has stored", function* (store) {
      const [lacking, run] = [yield* open(store, [old]), yield* open(store, [fresh, old])]
      const first = yield* run.worker([calls, echo])
      yield* run(
        Effect.all([
          Calls.execute("child", { id: "child" }),
          Waits.start("", { id: "w" }),
          Told.send("w", "told", { key: "k" })
        ])
      )
      yield* first.stop
      const parent = Entity.implement((text) =>
        text === "child" ? Calls.execute(text, { id: "child" }) : Effect.as(Told.send("w", "told", { key: "k" }), text)
      )
      const ids = ["child", "signal"]
      yield* lacking.worker([parent])
      yield* Effect.andThen(lacking(Effect.forEach(ids, (id) => Entity.start(id, { id: `for ${id}` }))), settle)
      expect((yield* run(Runs.describe("for child"))).parked).toContain('the key "new", which this process lacks')
      const from = yield* now
      yield* run.worker([parent])
      expect({
        results: yield* run(Effect.forEach(ids, (id) => Entity.result(`for ${id}`))),
        took: (yield* now) - from
      }).toEqual({ results: ids, took: 0 })
    })

    test("scans no run that has one key, and moves a run's locked rows when it next continues", function* (store) {
      let [reads, isLocked] = [0, true]
      const watched = intercept(store, (call, method, [site]) => {
        reads += method === "values"
        return method === "replaceValues" && site === "entries" && isLocked ? Effect.succeed(0) : call
      })
      const tell = (client) => Effect.andThen(client(Told.send("e", "again")), Effect.sleep("5 seconds"))
      const before = yield* open(watched, [old])
      const first = yield* before.worker([entity])
      yield* before(Effect.andThen(Entity.start("first", { id: "e" }), Ask.execute("e", "answer")))
      yield* Effect.andThen(tell(before), first.stop)
      expect(reads).toBe(0)
      const run = yield* open(watched, [fresh, old])
      const second = yield* run.worker([entity])
      yield* Effect.andThen(tell(run), second.stop)
      const restarted = yield* open(watched, [fresh, old])
      yield* Effect.andThen(restarted.worker([entity]), tell(run))
      expect(yield* usedKeys(run)).toEqual(["new", "old"])
      isLocked = false
      yield* tell(run)
      expect(yield* usedKeys(run)).toEqual(["new"])
    })

    test("gives no all-clear beside a worker that writes with another key", function* (store) {
      const [behind, ahead] = [yield* open(shared(store), [old, fresh]), yield* open(shared(store), [fresh, old])]
      yield* behind(Waits.start(""))
      const worker = yield* behind.worker([], { identity: "w1" })
      const refusalOf = (run) => Effect.map(Effect.flip(run(Keys.reencrypt())), ({ message }) => message)
      expect(yield* refusalOf(ahead)).toContain('"w1" writes with the key "old", and this process with the key "new"')
      expect(yield* refusalOf(yield* open(store, [old], false))).toContain("and this process plain text")
      expect(yield* usedKeys(behind)).toEqual(["old"])
      yield* worker.stop
      const starts = Scope.provide(behind.worker([], { identity: "w2" }), yield* Effect.scope)
      const late = intercept(store, (call, method) => (method === "replaceValues" ? Effect.tap(call, starts) : call))
      expect(yield* refusalOf(yield* open(late, [fresh, old]))).toContain('has started meanwhile. Worker "w2"')
    })

    test("counts the lost attempt of a job that a worker without its key has taken over", function* (store) {
      let isDead = false
      const down = new StoreError({ message: "cut off" })
      const dying = yield* open(
        intercept(shared(store), (call) => (isDead ? Effect.fail(down) : call)),
        [fresh]
      )
      yield* dying.worker([Echo.implement(() => Effect.suspend(() => ((isDead = true), Effect.never)))])
      const run = yield* open(shared(store), [fresh, old])
      yield* Effect.andThen(run(Echo.start("job", { id: "job" })), settle)
      yield* (yield* open(shared(store), [old])).worker([echo])
      yield* Effect.sleep("20 seconds")
      yield* run.worker([Echo.implement((_, { number }) => Effect.succeed(`attempt ${number}`))])
      expect(yield* run(Echo.result("job"))).toBe("attempt 2")
      expect(tags(yield* run(Runs.history("job"))).filter((tag) => tag === "AttemptFailed")).toHaveLength(1)
      isDead = false
    })

    test("moves nothing to a key that a live worker lacks, and says what it cannot decrypt", function* (store) {
      const before = yield* open(shared(store), [old])
      const worker = yield* before.worker([waits], { identity: "w1" })
      yield* before(Waits.start(""))
      const refusalOf = (keys) => Effect.flatMap(open(store, keys), (run) => Effect.flip(run(Keys.reencrypt())))
      expect((yield* refusalOf([fresh, old])).message).toContain('Worker "w1" lacks the key "new"')
      expect((yield* refusalOf([keyNamed("old")])).message).toContain('has another key with the id "old"')
      expect((yield* refusalOf([])).message).toContain("has no keys")
      yield* worker.stop
      expect(yield* (yield* open(store, [fresh]))(Keys.reencrypt())).toMatchObject({ moved: 0, left: 2 })
    })

    test("encrypts plain values, and decrypts them again where encryption is off", function* (store) {
      const plain = yield* open(store, [])
      yield* plain(Waits.start("secret", { id: "w" }))
      expect(yield* (yield* open(store, [fresh]))(Keys.reencrypt())).toMatchObject({ moved: 1, left: 0 })
      expect((yield* plain(Runs.describe("w"))).payload).toBe("(encrypted with key new)")
      expect(yield* (yield* open(store, [fresh], false))(Keys.reencrypt())).toMatchObject({ moved: 1, left: 0 })
      expect((yield* plain(Runs.describe("w"))).payload).toBe("secret")
    })

    test("gives a follower the events that were kept for it, at their own positions", function* (store) {
      const run = yield* open(store, [fresh])
      yield* run(Entity.start("again", { id: "e" }))
      const follower = yield* Effect.forkChild(run(Stream.runCollect(Runs.follow("e"))))
      yield* Effect.all([
        settle,
        run(Effect.forEach(["one", "two", "end"], (text) => Told.send("e", text))),
        run(Later.send("e", "last"))
      ])
      yield* run.worker([entity])
      const continued = (yield* Fiber.join(follower)).filter(({ _tag }) => _tag === "ContinuedAsNew")
      expect(continued.map(({ payload }) => payload)).toEqual(["one", "two", "end"])
    })
  },
  ["memory"]
)
