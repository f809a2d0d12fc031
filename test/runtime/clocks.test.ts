import { describe, expect, inject, it } from "@effect/vitest"
import { Clock, Effect, Fiber, Redacted, Schema } from "effect"
import { Activity, Engine, Runs, Schedules, Signal, TaskList, Workflow } from "effect-pulse"
import { Engine as Service } from "../../src/runtime/contract/service.ts"
import { makeEngine } from "../../src/runtime/engine/makeEngine.ts"
import { makeMemoryStore } from "../../src/runtime/engine/store/memory.ts"
import * as Postgres from "../../src/stores/Postgres.ts"
import * as Sqlite from "../../src/stores/Sqlite.ts"
import { folderWith } from "../support/files.ts"
import { newSchema } from "../support/stores.ts"
import { exactly, now, onJumpingClock, shared, startWorker, tags, unavailable } from "../support/world.ts"

const tenMinutes = 600_000

/** A clock whose wall time is `wall.shift` ahead. */
const shifted = (clock, wall) => {
  const millis = () => clock.currentTimeMillisUnsafe() + wall.shift
  return {
    currentTimeMillisUnsafe: millis,
    currentTimeMillis: Effect.sync(millis),
    currentTimeNanosUnsafe: () => BigInt(millis()) * 1_000_000n,
    currentTimeNanos: Effect.sync(() => BigInt(millis()) * 1_000_000n),
    monotonicTimeNanosUnsafe: () => clock.monotonicTimeNanosUnsafe(),
    monotonicTimeNanos: clock.monotonicTimeNanos,
    sleep: (duration) => clock.sleep(duration)
  }
}

/** Runs a test with a store and processes that each have a wall clock of their own. They start an hour after 1970. */
const withClocks = (test) =>
  onJumpingClock(
    Effect.gen(function* () {
      yield* Effect.sleep("1 hour")
      const clock = yield* Clock.Clock
      const database = { shift: 0 }
      const own = shifted(clock, database)
      const store = {
        ...shared(yield* Effect.provideService(makeMemoryStore, Clock.Clock, own)),
        now: () => own.currentTimeMillis
      }
      const open = Effect.fnUntraced(function* (shift = 0) {
        const wall = { shift }
        const onClock = Effect.provideService(Clock.Clock, shifted(clock, wall))
        const engine = yield* onClock(makeEngine(store))
        return Object.assign(wall, { run: (effect) => onClock(Effect.provideService(effect, Service, engine)) })
      })
      yield* Effect.gen(() => test(open, database))
    })
  )

const Go = Signal.make("Go", Schema.Void)
const Work = Activity.make("Work", { timeouts: { heartbeat: "3 seconds", scheduleToClose: "5 minutes" } })
const Flow = Workflow.make("Flow", { payload: Schema.String })
const flow = Flow.implement((kind) =>
  kind === "signal"
    ? Go.receive
    : kind === "work"
      ? Work.execute(undefined, { retry: exactly(120_000, 1) })
      : Effect.sleep(kind)
)
const beating = (seconds) =>
  Work.implement((_, { heartbeat }) =>
    Effect.forEach(Array(seconds), () => Effect.delay(heartbeat(), 1000), { discard: true })
  )
const status = (id) => Effect.map(Runs.describe(id), (run) => run.status)

describe.each([tenMinutes, -tenMinutes])("with a clock that is off by %d ms", (shift) => {
  it.effect.each(["from the start", "after it has opened"])(
    "a client starts, signals and cancels on time: %s",
    (when) =>
      withClocks(function* (open) {
        const [worker, client] = [yield* open(), yield* open(when === "from the start" ? shift : 0)]
        yield* worker.run(startWorker([flow]))
        yield* client.run(Effect.all([Flow.start("1 day", { id: "long" }), Flow.start("signal", { id: "signalled" })]))
        client.shift = shift
        const startedAt = yield* now
        yield* client.run(Flow.start("1 second", { id: "short", timeout: "5 minutes" }))
        yield* client.run(Effect.all([Runs.cancel("long"), Go.send("signalled", undefined), Effect.sleep(4000)]))
        expect(yield* client.run(Effect.forEach(["short", "long", "signalled"], status))).toEqual([
          "succeeded",
          "cancelled",
          "succeeded"
        ])
        expect(yield* client.run(Runs.list({ since: startedAt, idPrefix: "short" }))).toMatchObject([{ startedAt }])
        expect(yield* client.run(Runs.purge({ olderThan: "5 minutes" }))).toBe(0)
        expect(yield* client.run(Runs.purge({ olderThan: 0 }))).toBe(3)
      })
  )

  it.effect("a waiter times a run out at its deadline, and reports the true age of a backlog", () =>
    withClocks(function* (open) {
      const client = yield* open()
      const startedAt = yield* now
      const waiting = yield* Effect.forkChild(client.run(Effect.flip(Flow.execute("1 day", { timeout: "5 minutes" }))))
      yield* Effect.sleep(2000)
      client.shift = shift
      expect(yield* client.run(TaskList.describe("default"))).toMatchObject({ backlog: 1, oldestAge: 2000 })
      expect({ reason: (yield* Fiber.join(waiting)).reason._tag, took: (yield* now) - startedAt }).toEqual({
        reason: "TimedOut",
        took: 300_000
      })
    })
  )

  it.effect("a client hastens a retry, and resumes a run with its whole timeout", () =>
    withClocks(function* (open) {
      const [worker, client] = [yield* open(), yield* open(shift)]
      let tries = 0
      const work = Work.implement(() => (++tries < 3 ? Effect.fail(unavailable) : Effect.void))
      yield* worker.run(startWorker([flow, work]))
      yield* client.run(Effect.andThen(Flow.start("work", { id: "a", timeout: "4 minutes" }), Effect.sleep(3000)))
      expect(yield* client.run(Runs.retryNow("a"))).toBe(true)
      expect(yield* client.run(Effect.delay(status("a"), 3000))).toBe("failed")
      expect(yield* client.run(Effect.andThen(Runs.resume("a"), Effect.delay(status("a"), 3000)))).toBe("succeeded")
    })
  )

  it.effect("a worker keeps its lease, its attempt and its polling over a step, and reports its skew", () =>
    withClocks(function* (open) {
      const [worker, other, client] = [yield* open(), yield* open(), yield* open()]
      yield* worker.run(startWorker([flow, beating(20)], { identity: "a" }))
      yield* other.run(startWorker([], { taskList: "other" }))
      yield* client.run(Effect.andThen(Flow.start("work", { id: "before" }), Effect.sleep(3000)))
      worker.shift = shift
      yield* client.run(Effect.andThen(Flow.start("work", { id: "after" }), Effect.sleep(23_000)))
      for (const id of ["before", "after"])
        expect(tags(yield* client.run(Runs.history(id)))).toEqual([
          "RunStarted",
          "ActivityScheduled",
          "ActivitySucceeded",
          "RunEnded"
        ])
      const side = shift > 0 ? "ahead of" : "behind"
      expect(yield* worker.run(Engine.health)).toEqual({
        healthy: true,
        problems: [`Worker "a" has a clock skew: it is 10m ${side} the store. Set both clocks by NTP.`]
      })
      expect(yield* other.run(Engine.health)).toEqual({ healthy: true, problems: [] })
    })
  )

  it.effect("no worker is taken for lost, and all go on polling, when the store's clock steps", () =>
    withClocks(function* (open, database) {
      const [worker, other, client] = [yield* open(), yield* open(), yield* open()]
      const Slow = Activity.make("Slow", { timeouts: { startToClose: "1 hour" } })
      const Chore = Workflow.make("Chore")
      yield* worker.run(
        startWorker([flow, Chore.implement(() => Slow.execute()), Slow.implement(() => Effect.sleep(20_000))])
      )
      yield* other.run(startWorker([], { taskList: "other" }))
      yield* client.run(Effect.andThen(Chore.start(undefined, { id: "before" }), Effect.sleep(3500)))
      database.shift = shift
      yield* client.run(Effect.delay(Flow.start("1 second", { id: "after" }), 7000))
      yield* Effect.sleep(12_000)
      expect(yield* client.run(Effect.forEach(["before", "after"], status))).toEqual(["succeeded", "succeeded"])
      expect(tags(yield* client.run(Runs.history("before")))).not.toContain("AttemptFailed")
    })
  )

  it.effect("a worker ticks a schedule by the store's time", () =>
    withClocks(function* (open) {
      const worker = yield* open(shift)
      const schedule = Schedules.make("s", { workflow: Flow, cron: "* * * * *", payload: () => "0 millis" })
      yield* worker.run(Effect.andThen(startWorker([flow, schedule]), Effect.sleep(125_000)))
      expect((yield* worker.run(Runs.list({ workflow: "Flow" }))).map(({ id }) => id)).toEqual([
        "s@1970-01-01T01:02:00Z",
        "s@1970-01-01T01:01:00Z"
      ])
    })
  )
})

it.live.each([
  ["SQLite", () => Sqlite.layer({ filename: `${folderWith()}/pulse.db` })],
  ["PostgreSQL", () => Postgres.layer({ url: Redacted.make(inject("postgresUrl")), schema: newSchema() })]
])("stores the time of the database on %s", ([, layer]) =>
  Effect.gen(function* () {
    const before = yield* now
    const { startedAt } = yield* Effect.andThen(Flow.start("", { id: "a" }), Runs.describe("a")).pipe(
      Effect.provide(layer()),
      Effect.provideService(Clock.Clock, shifted(yield* Clock.Clock, { shift: tenMinutes }))
    )
    expect(Math.abs(startedAt - before)).toBeLessThan(60_000)
  })
)
