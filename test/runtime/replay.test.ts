// Random workflows run under random completion orders. Replaying any stored prefix must ask for nothing new, and
// carrying on from there must give the same events and the same result.
import { expect, it } from "@effect/vitest"
import { Context, Deferred, Effect, Fiber, Random, Schedule, Schema, Semaphore } from "effect"
import { Activity, RetryPolicy, Signal, Workflow } from "effect-pulse"
import { seededRandom } from "../../src/internal/random.ts"
import { Execution } from "../../src/runtime/decider/Execution.ts"
import { read } from "../../src/runtime/model/messages.ts"
import { now } from "../support/world.ts"

const Step = Activity.make("Step", { payload: Schema.Int, success: Schema.String })
const Flow = Workflow.make("Flow", { success: Schema.Unknown })

const Child = Workflow.make("Child", { payload: Schema.Int, success: Schema.Int })
const Note = Signal.make("Note", Schema.Int)

const dice = (seed) => {
  const random = seededRandom(seed)
  return (sides) => Math.floor(random.nextDoubleUnsafe() * sides)
}

const program = (roll, depth) => {
  const sub = () => program(roll, depth - 1)
  const leaves = [
    () => Step.execute(roll(1000)),
    () => Step.execute(roll(1000)),
    () => Effect.andThen(Effect.sleep(roll(300)), Effect.all([now, Random.next])),
    () => Child.execute(roll(1000)),
    () => Effect.map(Child.start(roll(1000), { detached: roll(2) === 0 }), ({ id }) => id),
    () => Note.receive,
    () => Note.receiveAll,
    () => Effect.as(Note.send("other", roll(1000)), "sent"),
    (a = roll(1000), name = `patch ${roll(3)}`) =>
      Effect.flatMap(Workflow.patched(name), (isNew) => Step.execute(isNew ? a : -1))
  ]
  const nodes = [
    () => Effect.all([sub(), sub(), sub()], { concurrency: 1 + roll(3) }),
    () => Effect.race(sub(), sub()),
    () => Effect.raceFirst(sub(), sub()),
    () => Effect.timeout(sub(), roll(400)),
    () => Effect.retry(sub(), { times: 2, schedule: Schedule.jittered(Schedule.exponential(20)) }),
    () => Effect.orElseSucceed(sub(), () => "recovered"),
    (undo = sub()) => Workflow.withCompensation(sub(), () => undo),
    () => Workflow.onOneWorker(Effect.all([sub(), sub()], { concurrency: 2 })),
    () => Effect.ensuring(sub(), Effect.ignore(sub())),
    (a = sub(), b = sub()) =>
      Effect.scoped(
        Effect.andThen(
          Effect.acquireRelease(a, () => Effect.ignore(b)),
          sub()
        )
      ),
    (a = sub(), b = sub()) => Effect.flatMap(Effect.forkChild(a), (fiber) => Effect.all([b, Fiber.join(fiber)])),
    (a = sub(), b = sub()) => Effect.flatMap(Effect.forkChild(a), (fiber) => Effect.tap(b, Fiber.interrupt(fiber))),
    (a = sub(), b = sub()) =>
      Effect.flatMap(Semaphore.make(1), (lock) =>
        Effect.all([lock.withPermit(a), lock.withPermit(b)], { concurrency: 2 })
      ),
    (a = sub(), b = sub()) =>
      Effect.flatMap(Deferred.make(), (box) =>
        Effect.all([Effect.tap(Deferred.await(box), b), Deferred.into(a, box)], { concurrency: 2 })
      )
  ]
  const choices = depth === 0 ? leaves : nodes
  return choices[roll(choices.length)]()
}

const load = (code, seed, history) =>
  new Execution(
    {
      code,
      seed,
      runId: "run",
      taskList: "default",
      telemetry: Context.empty(),
      onHalt() {},
      newId: () => "child",
      drawWait: (_, number) => (number < 2 ? 10 : undefined),
      policyOf: () => RetryPolicy.default
    },
    history.map(read.event)
  )

const nextMessages = (roll, { steps }, at) => {
  if (roll(40) === 0) return [{ _tag: "Cancel", at }]
  const failed = (category) => ({ _tag: "Failed", cause: { _tag: "Failed", category, code: "X", message: "" } })
  const ends = [failed("NETWORK"), failed("UNKNOWN"), { _tag: "Interrupted" }]
  const outcomes = [{ _tag: "Aborted", reason: { _tag: "Cancelled" } }]
  const reports = [...steps.byTask.keys()].map((task) => ({
    _tag: "Report",
    task,
    pin: "w",
    end: ends[roll(12)] ?? { _tag: "Succeeded", value: `task ${task}` }
  }))
  const answers = [...steps.outboundByTask].map(([task, request]) => {
    if (!("key" in request)) return { _tag: "SignalSent", task }
    const ended = {
      _tag: "ChildEnded",
      task,
      key: "k",
      outcome: outcomes[roll(6)] ?? { _tag: "Succeeded", value: task }
    }
    return [
      { _tag: "ChildStarted", task, key: "k" },
      { _tag: "ChildStarted", task, key: "k" },
      ended,
      ended,
      { _tag: "Refused", task, reason: { _tag: "NotFound" } }
    ][roll(5)]
  })
  return [...reports, ...answers, { _tag: "Signal", signal: "Note", value: roll(9), key: `${roll(500)}` }]
    .filter(() => roll(3) === 0)
    .map((news) => [roll(100), { ...news, at }])
    .sort(([a], [b]) => a - b)
    .map(([, report]) => report)
}

it("replays 500 random workflows to the same commands and result", () => {
  const seen = new Set()
  for (let number = 0; number < 500; number++) {
    const seed = `seed ${number}`
    const roll = dice(seed)
    const body = program(roll, 1 + roll(4))
    const [code] = Effect.runSync(Flow.implement(() => body).build)
    const history = [JSON.stringify({ _tag: "RunStarted", at: 0, workflow: "Flow", payload: null })]
    const live = load(code, seed, history)
    let resumed = load(code, seed, history)
    for (let at = 0, outcome; outcome === undefined; at += roll(80)) {
      const messages = nextMessages(roll, live, at)
      const [original, replayed] = [live.advance(messages, at), resumed.advance(messages, at)]
      expect({ live: live.problem, resumed: resumed.problem }, seed).toEqual({ live: undefined, resumed: undefined })
      expect({ events: replayed.events, outcome: replayed.outcome }, seed).toEqual({
        events: original.events,
        outcome: original.outcome
      })
      history.push(...original.events)
      outcome = original.outcome
      for (const event of original.events) seen.add(JSON.parse(event)._tag)
      if (outcome !== undefined) {
        expect(load(code, seed, history).advance([], at), seed).toMatchObject({ events: [], outcome })
        seen.add(outcome._tag)
      } else if (original.events.length > 0 && roll(3) === 0) resumed = load(code, seed, history)
    }
  }
  expect(seen.size).toBe(24)
})
