// Signals that come faster than a body takes them, and values too large for one read or write.
import { expect } from "@effect/vitest"
import { Effect, Fiber, Schema } from "effect"
import { Activity, Diagnosis, Runs } from "effect-pulse"
import { pageBytes } from "../../src/runtime/engine/store/Store.ts"
import { Close, Flow, Item, upTo, withBacklog, Work, work } from "../support/backlog.ts"
import { onEveryStore } from "../support/stores.ts"
import { intercept, recordLogs, startWorker, tags } from "../support/world.ts"

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0)

/** Calls `before` ahead of each commit, with its writes. */
const beforeCommits = (before) => ({
  wrap: (store) =>
    intercept(store, (call, method, [writes]) =>
      method === "commit" ? Effect.andThen(before(writes, store) ?? Effect.void, call) : call
    )
})

/** Another signal gets in just ahead of every ending, as it would in a flood. */
const flooded = (message = (key) => ({ _tag: "Signal", signal: "Item", value: 1, key })) => {
  let count = 0
  return beforeCommits((writes, store) => {
    const { at, key } = writes.find((write) => write.ending) ?? {}
    const sent = { at, ...message(`flood ${count++}`) }
    const signal = sent._tag === "Signal" ? sent : undefined
    return key && store.commit([{ _tag: "Post", kind: "signal", key, at, message: JSON.stringify(sent), signal }])
  })
}

onEveryStore((test) => {
  const events = []
  test(
    "takes a backlog in order across continueAsNew, and carries little of it along",
    function* (store) {
      const run = yield* withBacklog(store, 1500)
      const body = Effect.fnUntraced(function* (done) {
        // This waits for a signal that never comes, and must not pull the others in.
        yield* Effect.forkChild(Close.receive)
        yield* Work.execute()
        for (const expected of upTo(150)) if ((yield* Item.receive) !== done + expected) return -1
        return done === 1350 ? 1500 : yield* Flow.continueAsNew(done + 150)
      })
      yield* startWorker([work, Flow.implement(body)])
      expect(yield* run.result).toBe(1500)
      const carried = events.splice(0).flatMap((event) => JSON.parse(event).signals ?? [])
      expect(carried.filter((signal) => signal.key).length).toBeLessThanOrEqual(9 * 100)
    },
    beforeCommits((writes) => void events.push(...writes.flatMap((write) => write.events ?? [])))
  )

  for (const cachedRuns of [2000, 0]) {
    test(`lets no later signal or timer overtake those that the body waits for (${cachedRuns} cached)`, function* (store) {
      const run = yield* withBacklog(store, 400)
      yield* Close.send("run")
      const body = Effect.fnUntraced(function* () {
        const deadline = yield* Effect.forkChild(Effect.sleep("1 hour"))
        yield* Work.execute()
        let count = 0
        while ((yield* Effect.raceAll([Item.receive, Close.receive, Fiber.join(deadline)])) === count) count++
        return count
      })
      yield* startWorker([work, Flow.implement(body)], { cachedRuns })
      expect(yield* run.result).toBe(400)
    })

    test(`gives a body the signal that it waits for from behind a backlog, once (${cachedRuns} cached)`, function* (store) {
      const run = yield* withBacklog(store, 400)
      yield* Close.send("run")
      const body = Effect.fnUntraced(function* () {
        yield* Close.receive
        yield* Work.execute()
        return sum(yield* Item.receiveAll) + (yield* Close.receiveAll).length
      })
      yield* startWorker([work, Flow.implement(body)], { cachedRuns })
      expect(yield* run.result).toBe(sum(upTo(400)))
    })
  }

  test("ignores a repeated signal, however far back in the backlog it is", function* (store) {
    const run = yield* withBacklog(store, 1301, (value) => String(value % 1300))
    const body = Effect.fnUntraced(function* (done) {
      if (done === 1300) return (yield* Item.receiveAll).length
      yield* Effect.replicateEffect(Item.receive, 100)
      return yield* Flow.continueAsNew(done + 100)
    })
    yield* startWorker([Flow.implement(body)])
    expect(yield* run.result).toBe(0)
  })

  test("cancels a run from behind a backlog, and keeps its signals on record", function* (store) {
    const run = yield* withBacklog(store, 300)
    yield* startWorker([Flow.implement(() => Effect.as(Effect.sleep("1 day"), 0))])
    yield* Effect.delay(Runs.cancel("run"), 1000)
    expect((yield* Effect.flip(run.result)).reason._tag).toBe("Cancelled")
    expect(tags(yield* Runs.history("run")).filter((tag) => tag === "SignalReceived")).toHaveLength(300)
  })

  const endsIn = Effect.fnUntraced(function* (lastStep) {
    let starts = 0
    yield* startWorker([work, Flow.implement(() => (starts++, Effect.andThen(Work.execute(), lastStep)))])
    const result = yield* Effect.catch(Flow.execute(0, { id: "run" }), ({ reason }) => Effect.succeed(reason._tag))
    return {
      result,
      starts,
      signals: tags(yield* Runs.history("run")).filter((tag) => tag === "SignalReceived").length
    }
  })

  test(
    "ends in a flood of signals with no replay",
    function* () {
      expect(yield* endsIn(Effect.succeed(7))).toEqual({ result: 7, starts: 1, signals: 1 })
    },
    flooded()
  )

  test(
    "ends in a flood with one replay if its last step takes all signals, and misses none",
    function* () {
      expect(yield* endsIn(Effect.map(Item.receiveAll, sum))).toEqual({ result: 1, starts: 2, signals: 1 })
    },
    flooded()
  )

  const sizes = { commits: [], reads: [] }
  const measured = {
    wrap: (store) =>
      intercept(store, (call, method, [writes]) => {
        if (method === "commit") for (const write of writes) sizes.commits.push(write.events?.join("").length ?? 0)
        return method === "history"
          ? Effect.tap(call, (page) => Effect.succeed(sizes.reads.push(page.join("").length)))
          : call
      })
  }
  const megabyte = (index) => String(index).padEnd(2 ** 20)
  const Echo = Activity.make("Echo", { payload: Schema.String, success: Schema.String })

  test(
    "writes a large fan-out in parts, and replays it in pages",
    function* () {
      const body = Effect.fnUntraced(function* () {
        const echoes = yield* Effect.forEach(upTo(9), (index) => Echo.execute(megabyte(index)), { concurrency: 9 })
        yield* Close.receive
        return echoes.filter((echo, index) => echo === megabyte(index)).length
      })
      const handlers = [Flow.implement(body), Echo.implement(Effect.succeed)]
      const first = yield* startWorker(handlers)
      const run = yield* Flow.start(0, { id: "run" })
      yield* Effect.delay(first.stop, 1000)
      expect((yield* Runs.describe("run")).awaitedSignals).toEqual(["Close"])
      yield* Effect.andThen(startWorker(handlers), Close.send("run"))
      expect(yield* run.result).toBe(9)
      for (const all of Object.values(sizes)) expect(Math.max(...all.splice(0))).toBeLessThan(pageBytes + 2 ** 21)
    },
    measured
  )

  test("resumes a run whose kept results were left out of its outline", function* () {
    const ran = []
    const Last = Activity.make("Last", { retry: { maxAttempts: 0 } })
    const body = Effect.fnUntraced(function* () {
      for (const index of upTo(3)) yield* Echo.execute(megabyte(index))
      const [failure, kept] = yield* Effect.all(
        [Effect.exit(Last.execute()), Effect.delay(Echo.execute(megabyte(3)), 50)],
        {
          concurrency: 2
        }
      )
      yield* failure
      return kept.length
    })
    yield* startWorker([
      Flow.implement(body),
      Echo.implement((text) => (ran.push(text.trim()), Effect.succeed(text))),
      Last.implement(() => (ran.push("last") === 4 ? Effect.fail("no") : Effect.void))
    ])
    yield* Effect.flip(Flow.execute(0, { id: "run" }))
    yield* Runs.resume("run", { keepLaterSteps: true })
    expect({ result: yield* Flow.result("run"), ran }).toEqual({
      result: 2 ** 20,
      ran: ["0", "1", "2", "last", "3", "last"]
    })
  })
})

onEveryStore(
  (test) => {
    test("fails a body whose last receiveAll cannot take everything, in place of leaving signals out", function* (store) {
      const run = yield* withBacklog(store, 46_000)
      yield* startWorker([Flow.implement(() => Effect.map(Item.receiveAll, sum))])
      expect((yield* Effect.flip(run.result)).reason._tag).toBe("HistoryTooLong")
    })

    test("warns once, well before a history is full", function* (store) {
      const logs = recordLogs()
      yield* withBacklog(store, 21_000)
      const body = () => Effect.andThen(Effect.replicateEffect(Item.receive, 21_001), Effect.succeed(0))
      yield* Effect.provide(startWorker([Flow.implement(body)]), logs.layer)
      yield* Effect.sleep(1000)
      expect(logs.lines).toEqual([expect.stringMatching(/"run" is growing. HISTORY_GROWING: .* and fails at 50000/)])
      expect(yield* Diagnosis.ofRun("run")).toMatchObject([{ cause: "HISTORY_GROWING" }])
    })
  },
  ["memory"]
)
