// Many runs that are to be read into memory at once.
import { expect, it } from "@effect/vitest"
import { Deferred, Effect, Fiber } from "effect"
import { TestClock } from "effect/testing"
import { ReadLimiter } from "../../src/runtime/engine/worker/ReadLimiter.ts"
import { Close, Flow, upTo, Work, work } from "../support/backlog.ts"
import { onEveryStore } from "../support/stores.ts"
import { intercept, startWorker } from "../support/world.ts"

const newLimiter = () => new ReadLimiter(32 * 2 ** 20, () => {})
const newRun = () => ({ unloaded: Deferred.makeUnsafe() })

/** Queues twenty loads, each of which evicts a run. */
const evictingLoads = Effect.fnUntraced(function* (limiter) {
  const evicted = []
  const load = Effect.sync(() => limiter.onEvicted(evicted[evicted.push(newRun()) - 1]))
  yield* Effect.forEach(upTo(20), () => Effect.forkChild(limiter.withPermit(newRun(), "load", load)))
  yield* TestClock.adjust(500)
  return evicted
})

it.effect("loads one more run for each evicted run that has left", () =>
  Effect.gen(function* () {
    const limiter = newLimiter()
    const evicted = yield* evictingLoads(limiter)
    expect(evicted).toHaveLength(4)
    limiter.onUnloaded(evicted[0])
    yield* Effect.andThen(Deferred.succeed(evicted[0].unloaded, undefined), TestClock.adjust(100))
    expect(evicted).toHaveLength(5)
  })
)

it.effect("waits neither for an evicted run that needs a permit itself, nor for ever for one that stays", () =>
  Effect.gen(function* () {
    const limiter = newLimiter()
    const evicted = yield* evictingLoads(limiter)
    expect(yield* limiter.withPermit(evicted[3], "messages", Effect.succeed("read"))).toBe("read")
    yield* TestClock.adjust("20 seconds")
    expect(evicted).toHaveLength(20)
  })
)

it.effect("stops waiting for an evicted run as soon as that queues behind those who wait", () =>
  Effect.gen(function* () {
    const [limiter, evicted, read] = [newLimiter(), upTo(4).map(newRun), []]
    const queue = (run) =>
      Effect.forkChild(
        limiter.withPermit(
          run,
          "messages",
          Effect.sync(() => read.push(run))
        )
      )
    for (const run of evicted) limiter.onEvicted(run)
    yield* Effect.andThen(Effect.forEach(upTo(4).map(newRun), queue), TestClock.adjust(10))
    expect(read).toHaveLength(0)
    yield* Effect.flatMap(Effect.forEach(evicted, queue), Fiber.joinAll)
    expect(read).toHaveLength(8)
  })
)

onEveryStore((test) => {
  const [readKeys, claimed, ahead] = [[], new Set(), []]
  const onClaimed = ({ runs }) => {
    for (const { run } of runs) claimed.add(run.key)
    ahead.push(claimed.difference(new Set(readKeys)).size)
  }
  const oneEventAPage = (store) =>
    intercept(store, (call, method, [key]) => {
      if (method === "claim") return Effect.tap(call, (answer) => Effect.sync(() => onClaimed(answer)))
      return method === "history"
        ? Effect.map(Effect.delay(call, 1), (page) => (readKeys.push(key), page.slice(0, 1)))
        : call
    })

  test(
    "has few histories half read, and claims few runs ahead of its reads",
    function* () {
      const handlers = [Flow.implement((n) => Effect.as(Effect.andThen(Work.execute(), Close.receive), n)), work]
      const first = yield* startWorker(handlers)
      const runs = yield* Effect.forEach(upTo(400), (n) => Flow.start(n, { id: `run-${n}` }))
      yield* Effect.delay(first.stop, 1000)
      yield* Effect.forEach(runs, (run) => Close.send(run.id))
      readKeys.length = ahead.length = 0
      claimed.clear()
      yield* startWorker(handlers)
      expect(yield* Effect.forEach(runs, (run) => run.result)).toEqual(upTo(400))
      const halfRead = readKeys.map((_, at) =>
        new Set(readKeys.slice(0, at + 1)).intersection(new Set(readKeys.slice(at)))
      )
      expect(Math.max(...halfRead.map(({ size }) => size))).toBeLessThanOrEqual(16)
      expect(Math.max(...ahead)).toBeLessThanOrEqual(300)
    },
    { wrap: oneEventAPage }
  )
})
