// A resume must take up the step that the run failed by, and repeat nothing that has taken effect.
import { expect } from "@effect/vitest"
import { Effect, Fiber, Schema } from "effect"
import { Activity, Diagnosis, RetryPolicy, Runs, Signal, Workflow } from "effect-pulse"
import { onEveryStore } from "../support/stores.ts"
import { now, startWorker } from "../support/world.ts"

class Refused extends Schema.TaggedError()("Refused", {
  message: Schema.String,
  cause: Schema.optional(Schema.Defect())
}) {}

const error = Schema.Union([Refused, Schema.String])
const Act = Activity.make("Act", {
  payload: { name: Schema.String, takes: Schema.Int },
  error,
  retry: RetryPolicy.none
})
const Order = Workflow.make("Order", { error })
const Child = Workflow.make("Child", { payload: Schema.Array(Schema.String), error })
const Go = Signal.make("Go")

const act = (name, takes = 0) => Act.execute({ name, takes })
const charge = Effect.catch(act("primary!"), () => act("backup"))
const own = Effect.mapError(() => new Refused({ message: "The carrier declined the parcel" }))
const both = (...effects) => Effect.all(effects, { concurrency: "unbounded" })
const failLater = (step, meanwhile) => Effect.flatten(Effect.tap(Effect.exit(step), meanwhile))

/** Runs a body until it has failed. Until then each step whose name has a "!" fails, and all with the same words. */
const failed = Effect.fnUntraced(function* (body, fail = () => new Refused({ message: "declined" }), start) {
  const state = { isDown: true, effects: [] }
  const perform = ({ name }) =>
    state.isDown && name.includes("!") ? fail() : Effect.sync(() => void state.effects.push(name))
  yield* startWorker([
    Order.implement(() => Effect.asVoid(body)),
    Child.implement((names) => Effect.forEach(names, (name) => act(name), { discard: true })),
    Act.implement((payload) => Effect.flatMap(Effect.sleep(payload.takes), () => perform(payload)))
  ])
  yield* start?.() ?? Effect.flip(Order.execute(undefined, { id: "run" }))
  state.isDown = false
  return state.effects
})
const resumed = (options) => Effect.andThen(Runs.resume("run", options), Order.result("run"))
const confirmed = (options) => resumed({ ...options, keepLaterSteps: true })
const refusal = (options) => Effect.map(Effect.flip(Runs.resume("run", options)), ({ message }) => message)

const constant = Effect.fail("declined")
const bodies = {
  "is passed on": [Effect.andThen(charge, act("ship!")), ["backup", "ship!"]],
  "becomes an error of the body's own": [Effect.andThen(charge, own(act("ship!"))), ["backup", "ship!"]],
  "is escalated": [Effect.andThen(charge, Effect.orDie(act("ship!"))), ["backup", "ship!"]],
  "is raised in a traced function": [
    Effect.fn("order")(() => Effect.andThen(charge, own(act("ship!"))))(),
    ["backup", "ship!"]
  ],
  "becomes an error that an earlier one has become too": [
    Effect.andThen(
      Effect.catch(
        Effect.catch(act("primary!"), () => constant),
        () => act("backup")
      ),
      Effect.catch(act("ship!"), () => constant)
    ),
    ["backup", "ship!"]
  ],
  "is reported before it is passed on": [own(Effect.tapError(act("ship!"), () => act("report"))), ["report", "ship!"]],
  "is passed on after a report that fails": [
    Effect.tapError(act("ship!"), () => Effect.ignore(act("report!"))),
    ["ship!"]
  ],
  "comes before one that the body gets over": [failLater(act("ship!"), charge), ["backup", "ship!"]],
  "comes beside one that the body gets over": [
    both(own(act("ship!", 10)), Effect.uninterruptible(Effect.andThen(act("wait", 20), charge))),
    ["wait", "backup", "ship!"]
  ],
  "is one of several that are collected": [
    Effect.flatMap(both(Effect.exit(act("a!")), Effect.exit(act("b!", 10))), Effect.all),
    ["a!", "b!"]
  ],
  "comes while another step is being cancelled": [
    both(Effect.race(act("loser", 500), Effect.sleep(10)), Effect.andThen(Effect.sleep(10), Child.execute(["ship!"]))),
    ["ship!"]
  ]
}

onEveryStore((test) => {
  for (const [how, [body, effects]] of Object.entries(bodies)) {
    for (const [kind, fail] of [
      ["an object", undefined],
      ["a string", () => Effect.fail("declined")]
    ]) {
      test(`repeats only the step whose failure, ${kind}, ${how}`, function* () {
        const seen = yield* failed(body, fail)
        yield* resumed({ ignoreFinalizers: true, keepLaterSteps: /report|comes before/.test(how) })
        expect(seen).toEqual(effects)
      })
    }
  }

  test("follows a failure that an error of the body's own has as its cause", function* () {
    const wrapped = (cause) => Effect.andThen(act("report"), new Refused({ message: "Not shipped", cause }))
    const seen = yield* failed(Effect.andThen(charge, Effect.catch(act("ship!"), wrapped)))
    expect((yield* Runs.describe("run")).outcome.step).toBe(3)
    yield* confirmed()
    expect(seen).toEqual(["backup", "report", "ship!"])
  })

  const beside = { "an activity": act("check", 100), "a child": Child.execute(["check"]), "a timer": Effect.sleep(100) }
  for (const [what, step] of Object.entries(beside)) {
    test(`does not blame a failure that was caught for an error that another fiber raises after ${what}`, function* () {
      yield* failed(both(Effect.ignore(act("optional!")), Effect.andThen(step, new Refused({ message: "declined" }))))
      const { lastFailure, outcome } = yield* Runs.describe("run")
      expect({ step: outcome.step, lastFailure }).toEqual({ step: null, lastFailure: undefined })
    })
  }

  const gotOver = {
    "the end of a step beside it": both(Effect.ignore(act("primary!")), act("check", 100)),
    "a fallback": charge,
    "a fallback that cannot be interrupted": Effect.uninterruptible(charge),
    "a timer": Effect.andThen(Effect.ignore(act("primary!")), Effect.sleep(10)),
    "a signal": Effect.andThen(
      Effect.flatMap(Workflow.runId, Go.send),
      Effect.andThen(Effect.ignore(act("primary!")), Go.receive)
    )
  }
  for (const [what, body] of Object.entries(gotOver)) {
    test(`does not take a failure for the fatal one once ${what} has followed it`, function* () {
      yield* failed(Effect.andThen(body, new Refused({ message: "declined" })))
      expect(yield* refusal({ ignoreFinalizers: true })).toMatch(
        /after it had got over the failure of activity "Act".*fromStep/
      )
      expect((yield* Diagnosis.ofRun("run")).map(({ cause }) => cause)).toEqual(["WORKFLOW_FAILED"])
    })
  }

  test("goes on from the step that an operator names", function* () {
    const seen = yield* failed(Effect.catch(act("ship!"), () => Effect.andThen(act("report"), Effect.fail("late"))))
    expect(yield* refusal({ fromStep: 2 })).toContain("its step 2 has not failed")
    yield* confirmed({ fromStep: 1 })
    expect(seen).toEqual(["report", "ship!"])
  })

  test("takes two resumes for two failures that each had other work after them", function* () {
    const seen = yield* failed(
      Effect.flatMap(
        Effect.forEach(["a!", "b!", "c"], (name) => Effect.exit(act(name))),
        Effect.all
      )
    )
    yield* Effect.flip(confirmed())
    yield* confirmed()
    expect(seen).toEqual(["c", "a!", "b!"])
  })

  test("refuses where a timeout has put another step in a step's place since the failure", function* () {
    yield* failed(
      failLater(
        act("ship!"),
        Effect.catch(Effect.timeout(act("primary", 500), 10), () => act("backup"))
      )
    )
    expect(yield* refusal()).toContain("a timer has cut a wait off")
  })

  const timerWon = {
    "a slow step": Effect.race(act("primary", 500), Effect.delay(act("backup"), 10)),
    "a signal": Effect.andThen(Effect.timeoutOption(Go.receive, 10), act("refund"))
  }
  for (const [loser, meanwhile] of Object.entries(timerWon)) {
    test(`refuses where a timer has beaten ${loser} since the failure`, function* () {
      yield* failed(failLater(act("ship!"), meanwhile))
      expect(yield* refusal()).toContain("a timer has cut a wait off")
    })
  }

  test("goes on from the later failure if the body fails with the error of one that it has got over", function* () {
    const fallBack = (first) =>
      Effect.andThen(
        act("backup"),
        Effect.mapError(act("ship!"), () => first)
      )
    const seen = yield* failed(Effect.catch(act("primary!"), fallBack))
    yield* resumed()
    expect(seen).toEqual(["backup", "ship!"])
  })

  test("follows a failure that the body picks out of those that it has collected", function* () {
    const seen = yield* failed(
      Effect.mapError(
        Effect.validate(["a!", "b"], (name) => act(name)),
        ([first]) => first
      )
    )
    yield* confirmed()
    expect(seen).toEqual(["b", "a!"])
  })

  test("knows a later step by its idempotency key though its payload has changed", function* () {
    const pay = Effect.flatMap(now, (time) =>
      Act.execute({ name: `pay at ${time}`, takes: 0 }, { idempotencyKey: "pay" })
    )
    const seen = yield* failed(failLater(act("ship!"), pay))
    yield* Effect.delay(confirmed(), 1000)
    expect(seen).toEqual(["pay at 0", "ship!"])
  })

  for (const [how, after] of Object.entries({
    "a refund": act("refund"),
    "a refund that failed, and may have acted": Effect.ignore(act("refund!")),
    "a child": Child.execute(["refund"]),
    "a detached child": Child.start(["refund"], { detached: true }),
    "a signal": Go.send("run")
  })) {
    test(`refuses after ${how} has followed the failure, until the operator confirms`, function* () {
      const seen = yield* failed(
        Effect.andThen(
          act("charge"),
          Effect.tapError(act("ship!"), () => after)
        )
      )
      expect(yield* refusal()).toMatch(/since its failure it has gone on with .* as step 3.*set keepLaterSteps/)
      expect(yield* refusal({ fromStep: 2 })).toContain("set keepLaterSteps")
      expect(seen).not.toContain("ship!")
      yield* confirmed()
      expect(seen).toContain("ship!")
    })
  }

  test("lets either a resume or a restart have a failed run", function* () {
    const seen = yield* failed(act("charge!"))
    const restart = Order.start(undefined, { id: "run", ifExists: "restartIfFailed" })
    yield* both(Effect.ignore(Runs.resume("run")), restart)
    yield* Effect.sleep(1000)
    expect(seen).toEqual(["charge!"])
  })

  const purgeChildren = Runs.purge({ olderThan: 500 })

  test("refuses to resume a run whose failed child has been purged", function* () {
    yield* failed(Effect.tapError(Child.execute(["charge", "ship!"], { id: "kid" }), () => Effect.sleep(1000)))
    expect(yield* purgeChildren).toBe(1)
    expect(yield* refusal()).toContain('its child "kid" has been purged')
  })

  for (const [why, retention, options] of [
    ["holds a line", undefined, { inOrder: "account" }],
    ["has its own retention", "1 day", {}]
  ])
    test(`keeps the failed descendants of a run that ${why} from a purge`, function* () {
      const seen = yield* failed(Child.execute(["charge", "ship!"], { id: "kid" }), undefined, function* () {
        const Top = Workflow.make("Top", { error, retention })
        const top = Top.implement(() => Order.execute(undefined, { id: "run", taskList: "default" }))
        yield* startWorker([top], { taskList: "top" })
        yield* Effect.flip(Top.execute(undefined, { id: "top", taskList: "top", ...options }))
      })
      expect(yield* Runs.purge({ olderThan: 0 })).toBe(0)
      yield* Effect.andThen(Runs.resume("top"), Effect.sleep(1000))
      expect(seen).toEqual(["charge", "ship!"])
    })

  const children = {
    "began after the failure": failLater(act("ship!"), Effect.andThen(Child.execute(["charge"]), Effect.sleep(1000))),
    "was open at the failure": Effect.flatMap(Effect.forkChild(Effect.delay(Child.execute(["charge"]), 0)), (child) =>
      failLater(act("ship!"), Effect.andThen(Fiber.join(child), Effect.sleep(1000)))
    ),
    "was detached": Effect.andThen(
      Child.start(["charge"], { detached: true }),
      failLater(act("ship!"), Effect.sleep(1000))
    )
  }
  for (const [which, body] of Object.entries(children)) {
    test(`does not start a purged child again that ${which}`, function* () {
      const seen = yield* failed(body)
      expect(yield* purgeChildren).toBe(1)
      yield* Effect.andThen(confirmed(), Effect.sleep(1000))
      expect(seen).toEqual(["charge", "ship!"])
    })
  }
})
