import { expect, it } from "@effect/vitest"
import { Effect, Exit, Fiber, Schema } from "effect"
import { Activity, Engine, Runs, Workflow } from "effect-pulse"
import { makeJournal } from "../../src/runtime/engine/client/Journal.ts"
import { Retries } from "../../src/runtime/engine/client/Recovery.ts"
import { intercept, now, onJumpingClock, startWorker, withEngine } from "../support/world.ts"

const never = Effect.fail(new Engine.StoreError({ message: "Too wide", permanent: true }))
const timeout = Effect.delay(Effect.fail(new Engine.StoreError({ message: "No answer" })), 10_000)
const post = (message) => ({ _tag: "Post", key: "00", at: 0, message })
const numbers = (count) => Array.from({ length: count }, (_, n) => String(n))
const atOnce = (items, each) => Effect.forEach(items, each, { concurrency: "unbounded" })

/** A journal on a store that answers `poison` to each batch with the message "bad". */
const openJournal = Effect.fnUntraced(function* (poison) {
  const batches = []
  const commit = (writes) => {
    const messages = writes.map(({ message }) => message)
    return messages.includes("bad") ? poison : Effect.sync(() => (batches.push(messages), writes.map(() => true)))
  }
  return { batches, ...(yield* makeJournal({ commitsAtOnce: 1, commit })) }
})

const journalTest = (name, body) => it.effect(name, () => onJumpingClock(Effect.gen(body)))

journalTest("keeps a batch within 8 MiB, and sends a larger write alone", function* () {
  const { batches, submit } = yield* openJournal()
  yield* atOnce([3, 3, 2, 1, 9, 1, 1], (size) => submit(post("x".repeat(size * 2 ** 20))))
  expect(batches.map((batch) => batch.map(({ length }) => length / 2 ** 20))).toEqual([[3, 3, 2], [1], [9], [1, 1]])
})

for (const [kind, poison] of Object.entries({ "permanent failure": never, defect: Effect.die("Too long") })) {
  journalTest(`sets apart the writes that meet a ${kind}, and commits the others in order`, function* () {
    const { batches, submit } = yield* openJournal(poison)
    const messages = numbers(300).with(7, "bad").with(200, "bad")
    const exits = yield* atOnce(messages, (message) => Effect.exit(submit(post(message))))
    expect(exits.map(Exit.isSuccess)).toEqual(messages.map((message) => message !== "bad"))
    expect(batches.flat()).toEqual(messages.filter((message) => message !== "bad"))
    expect(batches.length).toBeLessThan(20)
  })
}

journalTest("gets the rest of a batch past a write that always times out, and holds up no new write", function* () {
  const { answers, batches, submit } = yield* openJournal(timeout)
  const recovery = new Retries({ shared: true }, answers)
  const store = (message) => recovery.retryForever(submit(post(message)))
  yield* Effect.forkChild(store("bad"))
  const others = yield* Effect.forkChild(atOnce(numbers(499), store))
  yield* Effect.delay(store("new"), 11_000)
  expect(yield* now).toBe(11_000)
  yield* Fiber.join(others)
  expect(yield* now).toBeLessThan(61_000)
  expect(batches.flat().toSorted()).toEqual([...numbers(499), "new"].toSorted())
})

const Work = Activity.make("Work", { payload: Schema.String, success: Schema.String, checkpoint: Schema.String })
const Flow = Workflow.make("Flow", { payload: Schema.String, success: Schema.String })

/** A store that can never take a write with the word "poison", and counts how often it is given one. */
const picky = (seen) => ({
  wrap: (store) =>
    intercept(store, (call, method, [writes]) =>
      method === "commit" && JSON.stringify(writes).includes("poison") ? (seen.count++, never) : call
    )
})

it.effect("tells a client at once about a write that can never succeed", () => {
  const seen = { count: 0 }
  return withEngine(function* () {
    const { message, reason } = yield* Effect.flip(Flow.start("poison", { id: "a" }))
    expect({ message, tag: reason._tag, tries: seen.count, at: yield* now }).toEqual({
      message: 'Run "a" is invalid: the store can never take it. Too wide',
      tag: "Invalid",
      tries: 1,
      at: 0
    })
  }, picky(seen))
})

it.effect("fails an attempt whose result or checkpoint can never be stored, and goes on with the others", () =>
  withEngine(
    function* () {
      const work = Work.implement((where, { heartbeat }) =>
        Effect.as(
          heartbeat(where === "checkpoint" ? "poison" : "", { flush: true }),
          where === "result" ? "poison" : ""
        )
      )
      yield* startWorker([work], { taskList: "far" })
      const body = (where) => Effect.catch(Work.execute(where, { taskList: "far" }), ({ code }) => Effect.succeed(code))
      yield* startWorker([Flow.implement(body)])
      expect(yield* atOnce(["result", "checkpoint", "nowhere"], (where) => Flow.execute(where))).toEqual([
        "UNSTORABLE",
        "UNSTORABLE",
        ""
      ])
    },
    picky({ count: 0 })
  )
)

it.effect("refuses a child that can never be stored, in its parent", () =>
  withEngine(
    function* () {
      const body = () => Effect.catch(Flow.execute("", { id: "child" }), ({ reason }) => Effect.succeed(reason._tag))
      yield* startWorker([Flow.implement(body)])
      expect(yield* Flow.execute("")).toBe("Invalid")
    },
    {
      wrap: (store) =>
        intercept(store, (call, method, [writes]) =>
          method === "commit" && writes.some(({ run }) => run?.id === "child") ? never : call
        )
    }
  )
)

it.effect("keeps a worker alive and unhealthy while its claims fail for good, and tries every five seconds", () => {
  const claims = { count: 0, fail: true }
  return withEngine(
    function* () {
      yield* startWorker([Flow.implement(Effect.succeed)], { pollers: 1 })
      yield* Effect.sleep(12_000)
      expect({ claims: claims.count, health: yield* Engine.health }).toEqual({
        claims: 3,
        health: { healthy: false, problems: ["Too wide"] }
      })
      claims.fail = false
      expect(yield* Flow.execute("done", { delay: 5000 })).toBe("done")
      expect({ health: yield* Engine.health, runs: (yield* Runs.list()).length }).toEqual({
        health: { healthy: true, problems: [] },
        runs: 1
      })
    },
    {
      wrap: (store) =>
        intercept(store, (call, method) => (method === "claim" && claims.fail ? (claims.count++, never) : call))
    }
  )
})

journalTest("answers each of many writes by itself, when one of them can never be stored", function* () {
  const { submitAll } = yield* openJournal(never)
  const results = yield* submitAll(["1", "bad", "2"].map(post))
  expect(results.map(Exit.isSuccess)).toEqual([true, false, true])
})

journalTest("sends the writes of many fibers in two parts, and the writes of one fiber whole", function* () {
  const sizes = []
  const commit = (writes) =>
    Effect.delay(
      Effect.sync(() => (sizes.push(writes.length), writes.map(() => true))),
      1
    )
  const { submit, submitAll } = yield* makeJournal({ commitsAtOnce: 2, commit })
  const writes = numbers(100).map((key) => ({ ...post("m"), key }))
  yield* atOnce(writes, (write) => submit(write))
  yield* submitAll(writes)
  expect(sizes).toEqual([50, 50, 100])
})
