// The cases of the behaviour suite in which activities write to feeds. test/runtime has those that need faults or exact times.
import { Effect, Fiber, Option, Schema, Stream } from "effect"
import { Activity, Feed, Runs } from "effect-pulse"
import { Next, Say, Talk } from "./feedWorkflows.ts"

const Words = Feed.make("Words", Schema.String)
const Times = Feed.make("Times", { at: Schema.Date })
const Aside = Activity.make("Aside", { payload: Schema.Array(Schema.String), retry: { maxAttempts: 2, delay: 10 } })
const Rows = Activity.make("Rows", {
  payload: Schema.Boolean,
  checkpoint: Schema.Int,
  retry: { delay: 10, maxJitter: 0 }
})

const orders = {
  "!retry": Effect.fail({ status: 503 }),
  "!fail": Effect.fail({ status: 400 }),
  "!pause": Effect.sleep(20),
  "!hang": Effect.never,
  "!time": Times.write({ at: new Date(5) }),
  "!number": Words.write(7),
  "!large": Words.write("é".repeat(140_000)),
  "!many": Effect.forEach(Array(3000), (_, n) => Words.write(`${n}`.padEnd(100)), { discard: true }),
  "!aside": Aside.execute(["aside", "!retry"])
}
const perform = (words) => Effect.forEach(words, (word) => orders[word] ?? Words.write(word), { discard: true })

export const feedHandlers = [
  Say.implement(({ says }, { number }) => perform(says[number - 1])),
  Aside.implement(perform),
  // Its first two attempts each fail between a value and the next checkpoint.
  Rows.implement(
    Effect.fnUntraced(function* (resumes, attempt) {
      for (let row = resumes ? Option.getOrElse(attempt.checkpoint, () => 0) : 0; row < 4; row++) {
        yield* Effect.andThen(Words.write(`${row}`), attempt.heartbeat(row))
        if (row === attempt.number && row < 3) return yield* Effect.fail({ code: "ECONNRESET" })
        yield* attempt.heartbeat(row + 1, { flush: row === 1 })
      }
    })
  )
]

export const feeds = (test, taskList) => {
  const job = (id, says, options) => Say.start({ says }, { id, taskList, ...options })
  const read = (id, options) => Stream.runCollect(Words.read(id, options))

  test("reads the feed of the latest debounced start, while the run before it goes on", function* ({ expect, tag }) {
    const start = (...words) => job(tag, [words], { debounce: { quiet: 20 } })
    yield* start("old", "!hang")
    yield* Stream.runHead(Words.read(tag))
    yield* start("new")
    const reader = yield* Effect.forkChild(read(tag))
    yield* Effect.delay(Runs.cancel(tag), 100)
    expect((yield* Fiber.join(reader)).map(({ value }) => value)).toEqual(["new"])
  })
  const values = (items) => items.map(({ value }) => value)
  const tries = (items) => items.map(({ attempt, value }) => `${attempt} ${value ?? "(retried)"}`)

  test("gives a quick job's values, each feed its own, and keeps them out of history", function* ({ expect, tag }) {
    yield* (yield* job(tag, [["Hel", "!time", "lo"]])).result
    const items = yield* read(tag)
    const origin = { _tag: "Written", offset: expect.any(String), step: items[0].step, attempt: 1 }
    expect(items).toEqual([
      { ...origin, value: "Hel" },
      { ...origin, value: "lo" }
    ])
    expect(values(yield* Stream.runCollect(Times.read(tag)))).toEqual([{ at: new Date(5) }])
    expect(JSON.stringify(yield* Runs.history(tag))).not.toContain(new Date(5).toISOString())
  })

  test("gives values while their attempt runs, and ends with the run", function* ({ expect, tag }) {
    yield* job(tag, [["a", "!pause", "b", "!hang"]])
    const whole = yield* Effect.forkChild(read(tag))
    expect(values(yield* Stream.runCollect(Stream.take(Words.read(tag), 2)))).toEqual(["a", "b"])
    yield* Runs.terminate(tag)
    expect(values(yield* Fiber.join(whole))).toEqual(["a", "b"])
  })

  test("gives every reader one order of parallel steps, and goes on from any offset", function* ({ expect, tag }) {
    const steps = ["a", "b", "c"].map((name) => [[`${name}1`, `${name}2`, "!pause", `${name}3`]])
    yield* Talk.start([steps], { id: tag, taskList })
    const [items, other] = yield* Effect.all([read(tag), read(tag, { after: "" })], { concurrency: 2 })
    expect(other).toEqual(items)
    const byStep = Map.groupBy(items, ({ step }) => step)
    expect([...byStep.values()].map((own) => values(own).join(" ")).sort()).toEqual([
      "a1 a2 a3",
      "b1 b2 b3",
      "c1 c2 c3"
    ])
    const rests = yield* Effect.forEach(items, ({ offset }) => read(tag, { after: offset }))
    expect(rests).toEqual(items.map((_, index) => items.slice(index + 1)))
  })

  test("keeps the order of many values over several batches", function* ({ expect, tag }) {
    yield* job(tag, [["!many"]])
    expect(values(yield* read(tag)).map(Number)).toEqual(Array.from({ length: 3000 }, (_, n) => n))
  })

  test("tells of each retry, also of one that writes nothing", function* ({ expect, tag }) {
    yield* job(tag, [["a", "!retry"], ["b", "!retry"], []])
    const events = yield* Stream.runCollect(Words.read(tag))
    expect(tries(events)).toEqual(["1 a", "2 (retried)", "2 b", "3 (retried)"])
    expect(new Set(events.map(({ step }) => step)).size).toBe(1)
    expect(yield* Stream.runCollect(Words.read(tag, { after: events[1].offset }))).toEqual(events.slice(2))
  })

  for (const [does, resumes, keeps] of [
    ["goes on from its checkpoint", true, [1, 2]],
    ["never reads its checkpoint", false, [0, 0]]
  ])
    test(`leaves a reader with each value once if a retry ${does}`, function* ({ expect, tag }) {
      yield* Rows.start(resumes, { id: tag, taskList })
      const events = yield* read(tag)
      expect({
        keeps: events.flatMap((event) => event.keeps ?? []),
        kept: events.reduce(
          (kept, { _tag, keeps, value }) => (_tag === "Written" ? [...kept, value] : kept.slice(0, keeps)),
          []
        )
      }).toEqual({ keeps, kept: ["0", "1", "2", "3"] })
    })

  test("retries the step, and not an inner call that has written", function* ({ expect, tag }) {
    yield* job(tag, [["a", "!aside"], ["b"]])
    expect(tries(yield* read(tag))).toEqual(["1 a", "1 aside", "2 (retried)", "2 b"])
  })

  test("goes on across continueAsNew, with a new step", function* ({ expect, tag }) {
    yield* Talk.start([[[["a"]]], [[["b"]]]], { id: tag, taskList })
    const items = yield* Stream.runCollect(
      Stream.tap(Words.read(tag), ({ value }) => (value === "a" ? Next.send(tag, undefined) : Effect.void))
    )
    expect({ tries: tries(items), steps: new Set(items.map(({ step }) => step)).size }).toEqual({
      tries: ["1 a", "1 b"],
      steps: 2
    })
  })

  test("goes on after a resume, with a new attempt of the same step", function* ({ expect, tag }) {
    yield* Talk.start([[[["a", "!fail"], ["b"]]]], { id: tag, taskList })
    const [first] = yield* read(tag)
    yield* Runs.resume(tag)
    expect(yield* read(tag, { after: first.offset })).toMatchObject([
      { _tag: "Retried", step: first.step, attempt: 2, keeps: 0 },
      { step: first.step, attempt: 2, value: "b" }
    ])
  })

  test("refuses the offset of an earlier run with the id, and any other text", function* ({ expect, tag }) {
    const says = [["a", "b", "!fail"]]
    yield* Effect.flip((yield* job(tag, says)).result)
    const [{ offset: earlier }] = yield* read(tag)
    yield* Effect.flip((yield* job(tag, says, { ifExists: "restartIfFailed" })).result)
    const [{ offset }] = yield* read(tag)
    for (const after of [earlier, "7", offset.replace(/-0-0$/, "-9-0"), offset.replace(/-0$/, "-9")])
      expect((yield* Effect.flip(read(tag, { after }))).message).toMatch(/no such offset.*read again without "after"/)
    expect((yield* Effect.flip(read(`${tag} too`))).reason._tag).toBe("NotFound")
  })

  test("fails an attempt for good whose value does not fit, and keeps those before it", function* ({ expect, tag }) {
    const refusal = (id, order) => Effect.flatMap(job(id, [["a", order, "b"]]), ({ result }) => Effect.flip(result))
    expect(yield* refusal(tag, "!number")).toMatchObject({ code: "INVALID_FEED_VALUE", attempts: { length: 1 } })
    expect(values(yield* read(tag))).toEqual(["a"])
    expect((yield* refusal(`${tag} too`, "!large")).message).toContain(
      'A value for feed "Words" has 280012 bytes, above the limit of 262144.'
    )
  })
}
