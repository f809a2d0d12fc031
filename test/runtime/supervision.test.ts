// One supervisor serves local calls and workers, so each case runs both ways.
import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, Option, Schema } from "effect"
import { Activity, RetryPolicy, Runs, Workflow } from "effect-pulse"
import { exactly, now, onJumpingClock, startWorker, unavailable, withEngine } from "../support/world.ts"

class Busy extends Schema.TaggedError<Busy>()("Busy", { status: Schema.Int }) {}

const hosts = {
  "under layerLocal": {
    run: (test) => onJumpingClock(Effect.gen(test)),
    call: (handlers, effect) => Effect.provide(effect, Activity.layerLocal(handlers))
  },
  "in a workflow": {
    run: withEngine,
    call: Effect.fnUntraced(function* (handlers, effect) {
      const Caller = Workflow.make("Caller", { success: Schema.Unknown, error: Busy })
      const worker = yield* startWorker([...handlers, Caller.implement(() => effect)], { concurrency: 1000 })
      const run = yield* Caller.start()
      return yield* run.result.pipe(
        Effect.onInterrupt(() => Effect.andThen(Runs.cancel(run.id), Effect.ignore(run.result))),
        Effect.ensuring(worker.stop)
      )
    })
  }
}

describe.each(Object.entries(hosts))("an activity %s", (_, host) => {
  const test = (name, body) => it.effect(name, () => host.run(body))
  const define = (options, name = "Work") => Activity.make(name, { success: Schema.Unknown, error: Busy, ...options })
  const call = (options, run) =>
    host.call([define(options).implement((_, attempt) => run(attempt))], define(options).execute())
  const failure = (options, run) => Effect.flip(call(options, run))

  test("is tried four times by default, and the caller gets its typed error", function* () {
    const times = []
    const error = yield* failure({}, () => Effect.flatMap(now, (at) => (times.push(at), new Busy({ status: 503 }))))
    expect(error).toBeInstanceOf(Busy)
    const gaps = times.slice(1).map((at, index) => at - times[index])
    expect(
      gaps.map((gap, index) => gap - [3000, 6000, 10_000][index]).map((jitter) => jitter >= 0 && jitter <= 500)
    ).toEqual([true, true, true])
  })

  test("stops at a 404 by rule 1, whatever the lists say", function* () {
    const error = yield* failure({ retry: { retryableErrorCodes: ["HTTP_404"] } }, () => Effect.fail({ status: 404 }))
    expect(error.attempts.map((attempt) => attempt.verdict)).toEqual([{ retry: false, rule: 1, because: "Rule" }])
  })

  test("keeps the cause of every attempt, and passes an undeclared error as Failed", function* () {
    const codes = ["ECONNRESET", "ETIMEDOUT", "EACCES"]
    const error = yield* failure({}, ({ number }) =>
      Effect.fail(Object.assign(new Error("no luck"), { code: codes[number - 1] }))
    )
    expect(error.attempts.map(({ cause }) => cause.code)).toEqual(codes)
    expect(error.reason).toEqual({ _tag: "Failed", category: "AUTHENTICATION", code: "EACCES", message: "no luck" })
  })

  test("says how to retry an unclassified error", function* () {
    const error = yield* failure({}, () => Effect.fail({ _tag: "Odd" }))
    expect(error.message).toContain(
      'unclassified errors stop. To retry it, add "Odd" to the policy\'s retryableErrorCodes'
    )
  })

  test("is classified by its own function first", function* () {
    const classify = (error) => (error.status === 404 ? { category: "NETWORK", code: "LAGGING" } : undefined)
    let executions = 0
    yield* failure({ classify }, ({ number }) => ((executions = number), new Busy({ status: number < 3 ? 404 : 400 })))
    expect(executions).toBe(3)
  })

  test("waits as long as an error asks, up to maxRetryAfter", function* () {
    const asks = ["1 minute", 1, "9 hours"]
    const error = yield* failure({ retry: exactly(1000) }, ({ number }) =>
      Effect.fail({ ...unavailable, retryAfter: asks[number - 1] })
    )
    expect(error.attempts.map(({ verdict }) => verdict.wait)).toEqual([60_000, 1000, 3_600_000, undefined])
  })

  test("spreads 1,000 retries over the whole jitter window, at the cap too", function* () {
    const Work = define({})
    const calls = Array.from({ length: 1000 }, () =>
      Effect.map(Effect.flip(Work.execute()), (error) => error.attempts.map((each) => each.verdict.wait ?? 0))
    )
    const waits = yield* host.call(
      [Work.implement(() => Effect.fail(unavailable))],
      Effect.all(calls, { concurrency: "unbounded" })
    )
    for (const [retry, base] of [3000, 6000, 10_000].entries()) {
      const tenths = Object.groupBy(waits, (each) => Math.min(9, Math.floor((each[retry] - base) / 50)))
      expect(Object.values(tenths).map((group) => group.length > 60)).toEqual(Array(10).fill(true))
    }
  })

  test("lives as long as it beats", function* () {
    const beating = ({ heartbeat, number }) =>
      Effect.as(
        Effect.forEach([1, 2, 3], (beat) => Effect.delay(beat < 3 ? heartbeat() : Effect.void, 600)),
        number
      )
    expect({ result: yield* call({ timeouts: { heartbeat: 1000 } }, beating), now: yield* now }).toEqual({
      result: 1,
      now: 1800
    })
  })

  test("is interrupted when it falls silent, and its retry resumes from its checkpoint", function* () {
    const events = []
    const note = (what) => Effect.map(now, (at) => events.push({ what, at }))
    const result = yield* call(
      { timeouts: { heartbeat: 1000 }, retry: exactly(0) },
      ({ checkpoint, heartbeat, number }) =>
        number > 1
          ? Effect.as(note("retried"), Option.getOrNull(checkpoint))
          : Effect.forEach([0, 1, 2], (page) => Effect.delay(heartbeat(page), 100)).pipe(
              Effect.andThen(Effect.never),
              Effect.onInterrupt(() => Effect.all([note("interrupted"), Effect.sleep(250), note("finalized")]))
            )
    )
    expect({ result, events }).toEqual({
      result: 2,
      events: [
        { what: "interrupted", at: 1300 },
        { what: "finalized", at: 1550 },
        { what: "retried", at: 1550 }
      ]
    })
  })

  test("says what to do about a heartbeat timeout", function* () {
    const error = yield* failure({ timeouts: { heartbeat: "10 seconds" } }, ({ heartbeat }) =>
      Effect.andThen(heartbeat(1200), Effect.never)
    )
    expect(error.message).toBe(
      'Activity "Work" sent no heartbeat for 10s on attempt 4 of 4 (last checkpoint: 1200). No retries are left. ' +
        'Likely cause: HEARTBEAT_STALLED. Attempt 4 of "Work" was silent for 10s on a live worker, after 1 heartbeat. ' +
        "Its last checkpoint was 1200. Look at what it does after that point. If that is slow and not stuck, raise timeouts.heartbeat."
    )
  })

  test("carries a checkpoint through an attempt that only beats automatically", function* () {
    const options = { timeouts: { heartbeat: 1000 }, autoHeartbeat: true, checkpoint: Schema.Date }
    const result = yield* call(options, ({ checkpoint, heartbeat, number }) =>
      number === 3
        ? Effect.succeed(Option.getOrThrow(checkpoint).getTime())
        : Effect.andThen(number === 1 ? heartbeat(new Date(7)) : Effect.sleep(20_000), Effect.fail(unavailable))
    )
    expect(result).toBe(7)
  })

  test.each = (rows) => (name, body) =>
    rows.forEach((row) => test(`${name} ${JSON.stringify(row[0])}`, () => body(...row)))

  test.each([
    [{}, "StartToCloseTimeout", 60_000],
    [{ timeouts: { heartbeat: 1000 }, autoHeartbeat: true }, "StartToCloseTimeout", 60_000],
    [{ timeouts: { heartbeat: 90_000 } }, "HeartbeatTimeout", 90_000],
    [{ timeouts: { heartbeat: 500, startToClose: 500 } }, "StartToCloseTimeout", 500],
    [{ timeouts: { heartbeat: 500, startToClose: 500, scheduleToClose: 500 } }, "ScheduleToCloseTimeout", 500]
  ])("is ended by the right timeout under", function* (options, reason, at) {
    const error = yield* failure({ ...options, retry: RetryPolicy.none }, () => Effect.never)
    expect({ reason: error.reason._tag, now: yield* now }).toEqual({ reason, now: at })
  })

  test("ends inside an attempt at scheduleToClose, with the earlier causes", function* () {
    const error = yield* failure({ timeouts: { scheduleToClose: 7000 }, retry: exactly(1000) }, () =>
      Effect.delay(Effect.fail(unavailable), 2000)
    )
    expect({ now: yield* now, causes: error.attempts.map(({ cause }) => cause.code ?? cause._tag) }).toEqual({
      now: 7000,
      causes: ["HTTP_503", "HTTP_503", "ScheduleToCloseTimeout"]
    })
  })

  test("stops at once with its own error if the next wait would pass scheduleToClose", function* () {
    const error = yield* failure(
      { timeouts: { scheduleToClose: "1 hour" }, retry: exactly("24 hours") },
      () => new Busy({ status: 503 })
    )
    expect({ error: error._tag, now: yield* now }).toEqual({ error: "Busy", now: 0 })
  })

  test("times out even if it cannot be interrupted", function* () {
    const error = yield* failure({ timeouts: { startToClose: 1000 }, retry: RetryPolicy.none }, () =>
      Effect.uninterruptible(Effect.never)
    )
    expect({ reason: error.reason._tag, now: yield* now }).toEqual({ reason: "StartToCloseTimeout", now: 6000 })
  })

  test("refuses the late result of an abandoned attempt", function* () {
    const result = yield* call({ timeouts: { startToClose: 4000 }, retry: exactly(0) }, ({ number }) =>
      Effect.uninterruptible(Effect.delay(Effect.succeed(number), number === 1 ? 10_000 : 3000))
    )
    expect(result).toBe(2)
  })

  test.each([
    ["an attempt", Effect.never],
    ["a backoff", Effect.fail(unavailable)]
  ])("is not tried again once its caller is interrupted during", function* (_, outcome) {
    const events = []
    const run = () => (
      events.push("started"),
      Effect.ensuring(
        outcome,
        Effect.sync(() => events.push("ended"))
      )
    )
    const caller = yield* Effect.forkChild(call({}, run))
    yield* Effect.delay(Fiber.interrupt(caller), 1000)
    expect({ events, now: yield* now }).toEqual({ events: ["started", "ended"], now: 1000 })
    yield* Effect.sleep("1 hour")
    expect(events).toHaveLength(2)
  })

  test("is not retried after a defect, whose stack is kept", function* () {
    const buggy = () => {
      throw new TypeError("a bug")
    }
    const error = yield* failure({ retry: { retryableCategories: ["UNKNOWN"] } }, buggy)
    expect(error.attempts).toHaveLength(1)
    expect(error.reason.stack).toMatch(/TypeError: a bug\n\s+at buggy/)
  })

  test("has a Scope for each attempt", function* () {
    const events = []
    const resource = Effect.acquireRelease(
      Effect.sync(() => events.push("open")),
      () => Effect.sync(() => events.push("close"))
    )
    yield* failure({ retry: exactly(0, 1) }, () => Effect.andThen(resource, Effect.fail(unavailable)))
    expect(events).toEqual(["open", "close", "open", "close"])
  })

  test("is repeated under atMostOnce only if it certainly had no effect", function* () {
    const codes = ["ECONNREFUSED", "ECONNRESET"]
    const error = yield* failure({ atMostOnce: true }, ({ number }) => Effect.fail({ code: codes[number - 1] }))
    expect(error.attempts.map(({ verdict }) => verdict.because)).toEqual([undefined, "AtMostOnce"])
  })

  test("has one idempotency key for all its attempts, and another for the next call", function* () {
    const Work = define({ retry: exactly(0, 1) })
    const keys = []
    const handler = Work.implement((_, { idempotencyKey }) =>
      keys.push(idempotencyKey) % 2 ? Effect.fail(unavailable) : Effect.succeed(null)
    )
    yield* host.call([handler], Effect.as(Effect.all([Work.execute(), Work.execute()]), null))
    expect(keys.map((key) => keys.indexOf(key))).toEqual([0, 0, 2, 2])
  })

  test("refuses a payload or a result that does not fit its Schema", function* () {
    const Work = define({ payload: { day: Schema.String }, success: Schema.Int })
    const handlers = [Work.implement(() => Effect.succeed(1.5))]
    expect((yield* Effect.flip(host.call(handlers, Work.execute({ day: 1 })))).code).toBe("INVALID_PAYLOAD")
    expect((yield* Effect.flip(host.call(handlers, Work.execute({ day: "x" })))).code).toBe("INVALID_RESULT")
  })

  test("runs a call from inside a handler once, under the outer policy and a derived key", function* () {
    const Page = define({ payload: Schema.Int }, "Page")
    const Outer = define({ timeouts: { heartbeat: 1000 }, retry: exactly(0) })
    const seen = []
    const page = Page.implement((number, attempt) =>
      Effect.gen(function* () {
        seen.push([number, attempt.idempotencyKey])
        for (let beat = 0; beat < 3; beat++) yield* Effect.delay(attempt.heartbeat(), 600)
        return seen.length === 2 ? yield* new Busy({ status: 503 }) : number
      })
    )
    const outer = Outer.implement(() => Effect.forEach([1, 2], (number) => Page.execute(number)))
    expect(yield* host.call([page, outer], Outer.execute())).toEqual([1, 2])
    expect(
      seen.map(([number, key]) => ({ page: number, firstWithKey: seen.findIndex((each) => each[1] === key) }))
    ).toEqual([
      { page: 1, firstWithKey: 0 },
      { page: 2, firstWithKey: 1 },
      { page: 1, firstWithKey: 0 },
      { page: 2, firstWithKey: 1 }
    ])
  })
})
