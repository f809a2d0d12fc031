// The loads whose growth is measured. A client runs `prepare`, and then a worker with the `handlers` runs `finish`.
import { Clock, Effect, Schema } from "effect"
import { Activity, Signal, Workflow } from "../../dist/index.js"

const numbers = { payload: Schema.Number, success: Schema.Number }
const [Echo, Fan, Timers, Sleeper] = ["Echo", "Fan", "Timers", "Sleeper"].map((name) => Workflow.make(name, numbers))
const Consumer = Workflow.make("Consumer", { payload: { from: Schema.Int, size: Schema.Int }, success: Schema.Number })
const Bulky = Workflow.make("Bulky", { payload: Schema.String, success: Schema.Number })
const Measure = Activity.make("Measure", { payload: Schema.String, success: Schema.Number })
const Keyed = Activity.make("Keyed", { ...numbers, limit: { concurrency: 1, key: (n) => `tenant-${n}` } })
const Item = Signal.make("Item", Schema.Int)

const mebibyte = 2 ** 20

const times = (count, work, concurrency = 500) =>
  Effect.forEach(Array(count), (_, n) => work(n), { concurrency, discard: true })

const expect = (expected, result) =>
  Effect.flatMap(result, (value) => (value === expected ? Effect.void : Effect.die(`${value} is not ${expected}.`)))

const startEach = (workflow) => (size) => times(size, (n) => workflow.start(n, { id: `run-${n}` }))

const awaitEach = (workflow, concurrency) => (size) =>
  times(size, (n) => expect(n, workflow.result(`run-${n}`)), concurrency)

/** Sleeps until the clock reaches a multiple of two seconds, so that timers which start close together end at once. */
const untilTick = Effect.flatMap(Clock.currentTimeMillis, (now) => Effect.sleep(2000 - (now % 2000)))

export const loads = {
  signals: {
    what: "signals that wait for a body which continues as new every 100",
    usual: 5000,
    handlers: [
      Consumer.implement(
        Effect.fnUntraced(function* ({ from, size }) {
          const to = Math.min(from + 100, size)
          for (let n = from; n < to; n++) yield* Item.receive
          return to === size ? size : yield* Consumer.continueAsNew({ from: to, size })
        })
      )
    ],
    prepare: (size) =>
      Effect.andThen(
        Consumer.start({ from: 0, size }, { id: "run" }),
        times(size, (n) => Item.send("run", n))
      ),
    finish: (size) => expect(size, Consumer.result("run"))
  },
  limits: {
    what: "limit keys with two tasks each",
    usual: 1000,
    handlers: [
      Fan.implement((size) =>
        Effect.as(
          times(2 * size, (n) => Keyed.execute(n >> 1), "unbounded"),
          size
        )
      ),
      Keyed.implement(Effect.succeed)
    ],
    prepare: (size) => Fan.start(size, { id: "run" }),
    finish: (size) => expect(size, Fan.result("run"))
  },
  timers: {
    what: "timers of one run that are due at once",
    usual: 2000,
    handlers: [
      Timers.implement((size) =>
        Effect.as(
          times(size, () => Effect.sleep(100), "unbounded"),
          size
        )
      )
    ],
    prepare: (size) => Timers.start(size, { id: "run" }),
    finish: (size) => expect(size, Timers.result("run"))
  },
  sleepers: {
    what: "runs whose timers are due at once",
    usual: 2000,
    handlers: [Sleeper.implement((n) => Effect.as(untilTick, n))],
    prepare: startEach(Sleeper),
    finish: awaitEach(Sleeper, 100)
  },
  waiters: {
    what: "waiters, each for a run of its own",
    usual: 2000,
    handlers: [Echo.implement(Effect.succeed)],
    prepare: startEach(Echo),
    finish: awaitEach(Echo, "unbounded")
  },
  bytes: {
    what: "runs that pass a payload of 1 MiB to an activity",
    usual: 20,
    handlers: [
      Bulky.implement((text) => Measure.execute(text)),
      Measure.implement((text) => Effect.succeed(text.length))
    ],
    prepare: (size) => times(size, (n) => Bulky.start("x".repeat(mebibyte), { id: `run-${n}` }), 4),
    finish: (size) => times(size, (n) => expect(mebibyte, Bulky.result(`run-${n}`)))
  }
}
