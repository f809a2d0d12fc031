import { expect, it } from "@effect/vitest"
import { Effect, Exit, Fiber, Option, Schedule, Schema, Supervisor, Tracer } from "effect"
import { Activity } from "effect-pulse"
import { TestClock } from "effect/testing"
import { exactly, now, onJumpingClock, recordLogs, unavailable } from "../support/world.ts"

it.effect("supervises any Effect, which can reach its attempt", () =>
  Effect.gen(function* () {
    const work = Effect.gen(function* () {
      const { checkpoint, number } = yield* Activity.attempt
      if (number > 1) return checkpoint
      yield* Activity.heartbeat("page 3")
      return yield* Effect.never
    })
    const result = yield* work.pipe(
      Activity.supervise({ name: "load", timeouts: { heartbeat: "5 seconds" }, retry: exactly(1000) })
    )
    expect({ result, now: yield* now }).toEqual({ result: Option.some("page 3"), now: 6000 })
  }).pipe(onJumpingClock)
)

it.effect("keeps an inner call's classification, and never retries its bug or its atMostOnce work", () =>
  Effect.gen(function* () {
    const Inner = Activity.make("Inner", {
      payload: Schema.Boolean,
      error: Schema.Struct({}),
      classify: () => unavailable
    })
    const local = Activity.layerLocal([Inner.implement((isBug) => (isBug ? Effect.die("A bug") : Effect.fail({})))])
    const triesOf = (inner, retry = {}) => {
      let tries = 0
      const outer = Activity.superviseWith({ name: "outer", retry }, () => (tries++, inner))
      return Effect.map(Effect.exit(Effect.provide(outer, local)), () => tries)
    }
    const once = Activity.supervise(Effect.fail(unavailable), { name: "once", atMostOnce: true })
    const all = {
      failingCall: triesOf(Inner.execute(false)),
      retryableByOuter: triesOf(Inner.execute(true), { retryableCategories: ["UNKNOWN"] }),
      atMostOnce: triesOf(once)
    }
    expect(yield* Effect.all(all)).toEqual({ failingCall: 4, retryableByOuter: 1, atMostOnce: 1 })
  }).pipe(onJumpingClock)
)

it.effect("classifies what Effect.tryPromise has caught, and lets an undefined option override nothing", () =>
  Effect.gen(function* () {
    const Query = Activity.make("Query", {
      payload: Schema.Boolean,
      timeouts: { startToClose: 50 },
      retry: { maxAttempts: 0 }
    })
    const deadlock = Effect.tryPromise(() => Promise.reject(Object.assign(new Error("Deadlock"), { code: "40P01" })))
    const calls = Effect.forEach([false, true], (hangs) =>
      Effect.flip(Query.execute(hangs, { timeouts: { startToClose: undefined } }))
    )
    const errors = yield* Effect.provide(
      calls,
      Activity.layerLocal([Query.implement((hangs) => (hangs ? Effect.never : deadlock))])
    )
    expect(errors.map(({ reason }) => reason)).toMatchObject([{ code: "40P01", message: "Deadlock" }, { timeout: 50 }])
  }).pipe(onJumpingClock)
)

it.effect("takes its waits from any Schedule, and still stops by classification", () =>
  Effect.gen(function* () {
    const error = yield* Effect.flip(
      Activity.superviseWith({ name: "load", retry: Schedule.spaced(100) }, ({ number }) =>
        Effect.fail(number < 10 ? unavailable : "odd")
      )
    )
    expect({ error, now: yield* now }).toEqual({ error: "odd", now: 900 })
  }).pipe(onJumpingClock)
)

it.effect("keeps a defect a defect", () =>
  Effect.gen(function* () {
    expect(Exit.hasDies(yield* Effect.exit(Activity.supervise(Effect.die("bug"), { name: "load" })))).toBe(true)
  })
)

it.effect.each([Effect.never, Effect.fail(unavailable)])(
  "leaves no fiber or timer when it is interrupted (%#)",
  (work) =>
    Effect.gen(function* () {
      yield* TestClock.adjust(0)
      const alive = new Set()
      const supervisor = {
        onStart: (fiber) => alive.add(fiber),
        onEnd: (fiber) => alive.delete(fiber),
        onBlock() {},
        onUnblock() {}
      }
      const caller = yield* Effect.provideService(
        Effect.forkChild(Activity.supervise(work, { name: "load" })),
        Supervisor.Supervisor,
        supervisor
      )
      yield* TestClock.adjust(1000)
      expect(alive.size).toBeGreaterThan(0)
      yield* Fiber.interrupt(caller)
      expect({
        alive: alive.size,
        sleeps: yield* TestClock.testClockWith((clock) => Effect.succeed(clock.stateUnsafe().sleeps))
      }).toEqual({ alive: 0, sleeps: [] })
    })
)

it.effect("makes a span for each attempt and a log line for each retry", () =>
  Effect.gen(function* () {
    const spans = []
    const tracer = Tracer.make({ span: (options) => spans[spans.push(new Tracer.NativeSpan(options)) - 1] })
    const logs = recordLogs()
    yield* Activity.superviseWith({ name: "load", retry: exactly(1500) }, ({ number }) =>
      number < 2 ? Effect.fail(unavailable) : Effect.void
    ).pipe(Effect.withTracer(tracer), Effect.provide(logs.layer))
    expect(
      spans.map((span) => ({
        name: span.name,
        attempt: span.attributes.get("pulse.attempt"),
        exit: span.status.exit._tag
      }))
    ).toEqual([
      { name: "load", attempt: 1, exit: "Failure" },
      { name: "load", attempt: 2, exit: "Success" }
    ])
    expect(logs.lines).toEqual([
      'Activity "load" failed on attempt 1 with HTTP_503 (SERVICE_UNAVAILABLE): Try later. Retrying in 1.5s (rule 6).'
    ])
  }).pipe(onJumpingClock)
)

it("names an invalid timeout", () => {
  expect(() => Activity.make("A", { timeouts: { heartbeat: 0 } })).toThrow(
    "timeouts.heartbeat must be a duration above zero"
  )
  expect(() => Activity.make("A", { timeouts: { heartBeat: 1 } })).toThrow("There is no timeouts.heartBeat")
})

it.effect("keeps nothing for each time that the supervisor has woken", () =>
  onJumpingClock(
    Effect.gen(function* () {
      const options = { name: "long", autoHeartbeat: true, timeouts: { heartbeat: 1000, startToClose: "1 hour" } }
      const supervisor = yield* Effect.forkChild(Activity.supervise(Effect.never, options))
      const depth = Effect.delay(
        Effect.sync(() => supervisor._stack.length),
        10_250
      )
      expect(yield* depth).toBe(yield* depth)
    })
  )
)
