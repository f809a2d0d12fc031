// A server that honours keys books each row once, whatever an attempt repeats.
import { expect, it } from "@effect/vitest"
import { Effect, Option, Schema, Stream } from "effect"
import { Activity, RestClient, Runs } from "effect-pulse"
import { TestRest } from "effect-pulse/testing"
import { exactly, onJumpingClock, startProcess, startWorker, withEngine } from "../support/world.ts"

const Till = RestClient.make("till", { honoursIdempotencyKeys: true })
const Import = Activity.make("Import", {
  checkpoint: Schema.Int,
  retry: exactly(1000),
  timeouts: { startToClose: "1 hour" }
})
const rows = ["coffee", "tea", "coffee", "cake", "coffee", "coffee", "tea", "bun"]
const sell = (item) => Till.post("/sales", { body: item })
const from = ({ checkpoint }) => [...rows.keys()].slice(Option.getOrElse(checkpoint, () => 0))

/** Books a request unless it knows its key. `fault` may replace the answer to the request with a number. */
const makeTill = (fault, took = () => 1000) => {
  const byKey = new Map()
  let requests = 0
  const handler = TestRest.implement(Till, ({ body, headers }) => {
    byKey.set(headers["idempotency-key"], body)
    return Effect.delay(Effect.succeed(fault(++requests) ?? {}), took(requests))
  })
  return { handler, booked: () => [...byKey.values()].sort() }
}

const oneByOne = (every) => (attempt) =>
  Effect.forEach(from(attempt), (row) =>
    Effect.andThen(sell(rows[row]), (row + 1) % every === 0 ? attempt.heartbeat(row + 1) : Effect.void)
  )

const styles = {
  "a checkpoint after each row": oneByOne(1),
  "a checkpoint after every third row": oneByOne(3),
  "a checkpoint before each row": (attempt) =>
    Effect.forEach(from(attempt), (row) => Effect.andThen(attempt.heartbeat(row), sell(rows[row]))),
  "a checkpoint that it never reads": ({ heartbeat }) =>
    Effect.forEach(rows, (item, row) => Effect.andThen(sell(item), heartbeat(row + 1))),
  "concurrent batches": (attempt) =>
    Stream.runForEach(Stream.grouped(Stream.fromArray(from(attempt)), 3), (batch) =>
      Effect.andThen(
        Effect.forEach(batch, (row) => sell(rows[row]), { concurrency: 3 }),
        attempt.heartbeat(batch.at(-1) + 1)
      )
    ),
  "a concurrent stream": (attempt) =>
    Stream.fromArray(from(attempt)).pipe(
      Stream.mapEffect((row) => Effect.as(sell(rows[row]), row + 1), { concurrency: 3 }),
      Stream.runForEach((done) => attempt.heartbeat(done))
    ),
  "concurrent rows and the first that is not done as its checkpoint": (attempt) => {
    const left = new Set(from(attempt))
    const done = (row) => Effect.suspend(() => (left.delete(row), attempt.heartbeat(Math.min(...left, rows.length))))
    return Effect.forEach([...left], (row) => Effect.andThen(sell(rows[row]), done(row)), { concurrency: 3 })
  }
}
const unevenly = (request) => [2300, 700, 1100][request % 3]
const cases = Object.keys(styles).flatMap((style) => rows.map((_, row) => [style, row + 1]))
const implement = (style) => Import.implement((_, attempt) => Effect.asVoid(styles[style](attempt)))

it.effect.each(cases)("books each row once with %s, if request %i fails", ([style, failing]) =>
  Effect.gen(function* () {
    const [stored, local] = [0, 1].map(() =>
      makeTill((request) => (request === failing ? { status: 502 } : undefined), unevenly)
    )
    yield* withEngine(function* () {
      yield* startWorker([stored.handler, implement(style)])
      yield* (yield* Import.start()).result
    })
    yield* onJumpingClock(Effect.provide(Import.execute(), Activity.layerLocal([local.handler, implement(style)])))
    expect({ stored: stored.booked(), local: local.booked() }).toEqual({
      stored: rows.toSorted(),
      local: rows.toSorted()
    })
  })
)

it.effect.each(cases)("books each row once with %s, if its worker is lost at request %i", ([style, last]) =>
  withEngine(function* (store) {
    const till = makeTill((request) => void (first.cut ||= request === last), unevenly)
    const first = yield* startProcess(store, [till.handler, implement(style)])
    const job = yield* Import.start()
    yield* Effect.sleep(30_000)
    yield* startProcess(store, [till.handler, implement(style)])
    yield* Effect.sleep(60_000)
    yield* job.result
    expect(till.booked()).toEqual(rows.toSorted())
  })
)

it.effect("keeps the key of a call that every attempt begins with", () =>
  withEngine(function* () {
    const till = makeTill((request) => (request === 5 ? { status: 502 } : undefined))
    const handler = Import.implement((_, attempt) => {
      const rest = oneByOne(1)(attempt)
      return Effect.asVoid(Effect.andThen(sell("opening"), rest))
    })
    yield* startWorker([till.handler, handler])
    yield* (yield* Import.start()).result
    expect(till.booked()).toEqual(["opening", ...rows].sort())
  })
)

it.effect("keeps keys apart, and its checkpoint small, over more rows than it keeps counts of", () =>
  withEngine(function* () {
    const [keys, count] = [new Set(), 5200]
    const Book = Activity.make("Book", { payload: Schema.Int })
    const book = Book.implement((_, { idempotencyKey }) => Effect.sync(() => void keys.add(idempotencyKey)))
    const handler = Import.implement(
      Effect.fnUntraced(function* (_, { checkpoint, heartbeat, number }) {
        for (let row = Option.getOrElse(checkpoint, () => 0); row < count; row++) {
          yield* Book.execute(row % 5050)
          if (row === 5100 && number === 1) return yield* Effect.fail({ status: 503 })
          yield* heartbeat(row + 1)
        }
      })
    )
    yield* startWorker([book, handler])
    const job = yield* Import.start()
    yield* job.result
    expect(keys.size).toBe(count)
    expect(JSON.stringify(yield* Runs.history(job.id)).length).toBeLessThan(10_000)
  })
)

it.effect.each([
  ["may have acted", 504, 2],
  ["was turned away", 429, 2],
  ["was refused for good", 402, 3]
])("gives Effect.retry the key of a call that %s (%i) only if it did not finish", ([_, status, keys]) =>
  Effect.gen(function* () {
    const [inner, local] = [0, 1].map(() => makeTill((request) => (request === 1 ? { status } : undefined)))
    const call = Effect.suspend(() => Till.post("/", { body: "coffee", retry: { maxAttempts: 0 } }))
    const twice = (one) => Effect.asVoid(Effect.andThen(Effect.retry(one, { times: 1 }), one))
    const handlers = [inner.handler, Import.implement(() => twice(call))]
    yield* onJumpingClock(Effect.provide(Import.execute(), Activity.layerLocal(handlers)))
    yield* onJumpingClock(twice(Effect.provide(call, Activity.layerLocal([local.handler]))))
    expect({ inner: inner.booked().length, local: local.booked().length }).toEqual({ inner: keys, local: keys })
  })
)
