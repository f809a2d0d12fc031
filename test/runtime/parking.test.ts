import { expect } from "@effect/vitest"
import { Config, Effect, Schema } from "effect"
import { Activity, Runs, Workflow } from "effect-pulse"
import { onEveryStore } from "../support/stores.ts"
import { recordLogs, startWorker } from "../support/world.ts"

const Flow = Workflow.make("Flow", { success: Schema.String })
const Say = Activity.make("Say", { payload: Schema.String, success: Schema.String })
const parkedReason = Effect.map(Effect.delay(Runs.describe("run"), 2000), (run) => run.parked)

const bugs = [
  [
    "a promise while a timer is pending",
    Effect.race(
      Effect.promise(() => new Promise(() => {})),
      Effect.sleep("1 hour")
    ),
    "move it into an activity"
  ],
  ["a promise that resolves", Effect.promise(() => Promise.resolve("x")), "move it into an activity"],
  ["reading Config", Config.String("HOME"), "Read it in an activity"],
  ["waiting for nothing", Effect.never, "nothing could ever wake it"],
  ["a loop that never waits", Effect.forever(Effect.void), "loops without waiting"],
  ["a throw", Effect.sync(() => JSON.parse("{")), "threw SyntaxError"],
  [
    "a throw in Effect.fn",
    Effect.suspend(
      Effect.fn("inner")(function* () {
        return null.length
      })
    ),
    "threw TypeError"
  ],
  ["an unknown policy", Say.execute("x", { retry: "bank" }), 'There is no retry policy named "bank"']
]

onEveryStore((test) => {
  for (const [name, bug, message] of bugs) {
    test(`parks on ${name} with no finalizer run, and mended code carries on`, function* () {
      const said = []
      const say = Say.implement((word) => (said.push(word), Effect.succeed(word)))
      const body = (rest) => () =>
        Effect.andThen(
          Say.execute("one"),
          Effect.onError(rest, () => Effect.orDie(Say.execute("undo")))
        )
      const broken = yield* startWorker([say, Flow.implement(body(bug))])
      const run = yield* Flow.start(undefined, { id: "run" })
      expect(yield* parkedReason).toContain(message)
      yield* broken.stop
      yield* startWorker([say, Flow.implement(body(Say.execute("two")))])
      expect({ result: yield* run.result, said }).toEqual({ result: "two", said: ["one", "two"] })
    })
  }

  const deploy = Effect.fnUntraced(function* (changedBody) {
    const say = Say.implement(Effect.succeed)
    const original = [say, Flow.implement(() => Effect.tap(Say.execute("one"), Effect.sleep(1000)))]
    const first = yield* startWorker(original)
    const run = yield* Flow.start(undefined, { id: "run" })
    yield* Effect.delay(first.stop, 500)
    const second = yield* startWorker([say, Flow.implement(changedBody)])
    const logs = recordLogs()
    yield* Effect.provide(Effect.timeoutOption(run.result, "5 minutes"), logs.layer)
    const reason = yield* parkedReason
    expect(logs.lines).toEqual([`Run "run" is parked, so waiting for it goes on. ${reason}`])
    yield* second.stop
    yield* startWorker(original)
    expect(yield* run.result).toBe("one")
    return reason
  })

  test("parks when code no longer matches, shows both steps, and tells whoever waits", function* () {
    expect(yield* deploy(() => Say.execute("other"))).toContain(
      'History has activity "Say" with "one" as step 1, but the code asks for activity "Say" with "other" as step 1.'
    )
  })

  test("parks when a stored result no longer fits its Schema", function* () {
    const Changed = Activity.make("Say", { payload: Schema.String, success: Schema.Int })
    expect(yield* deploy(() => Changed.execute("one"))).toContain(
      'The result of "Say", as stored, does not fit its Schema'
    )
  })
})
