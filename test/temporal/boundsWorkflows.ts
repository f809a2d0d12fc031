// Bodies that go to the bounds of Temporal's server. Temporal bundles this file.
import { workflowInfo } from "@temporalio/workflow"
import { Effect, Schema } from "effect"
import { Activity, Runs, Signal, State, Update, Workflow } from "../../src/index.ts"
import { bounds } from "../../src/temporal/protocol/bounds.ts"

// Reaching the real counts would take minutes. The tests' own process has the real bounds, except where a test lowers one.
if (!("process" in globalThis)) {
  Object.defineProperty(bounds, "waitForForwarded", {
    get: () => (workflowInfo().workflowId.startsWith("parks") ? 1 : 600_000)
  })
  Object.assign(bounds, {
    openSteps: 20,
    openChildren: 10,
    longHistory: { ...bounds.longHistory, events: 400 },
    fullHistory: { ...bounds.fullHistory, events: 1000 }
  })
}

/** Gives a text of `gives` bytes. With `saves` it stores a checkpoint of that size, and hangs. */
export const Work = Activity.make("Work", {
  payload: { text: Schema.String, gives: Schema.optionalKey(Schema.Int), saves: Schema.optionalKey(Schema.Int) },
  success: Schema.String,
  checkpoint: Schema.String
})
export const Alert = Activity.make("Alert", { payload: Runs.Ended })
export const Text = Signal.make("Text", Schema.String)
export const Go = Signal.make("Go")
export const [Approve, Ship] = ["Approve", "Ship"].map((name) =>
  Update.make(name, { payload: Schema.Int, success: Schema.String })
)
export const [Good, Bad, Small] = ["Good", "Bad", "Small"].map((name) => State.make(name, Schema.String))

export const Bounded = Workflow.make("Bounded", {
  payload: { story: Schema.String, next: Schema.optionalKey(Schema.String), pad: Schema.optionalKey(Schema.String) },
  success: Schema.Json,
  error: Schema.String
})

const text = (bytes) => "x".repeat(bytes)
const all = (count, effect) => Effect.forEach(Array(count), (_, n) => effect(n), { concurrency: "unbounded" })
const sleeps = (count) => all(count, (n) => Effect.sleep(n === 0 ? 1 : "1 day"))
const refusal = (effect) => Effect.map(Effect.flip(effect), ({ message }) => message)
const tidily = (effect) =>
  Effect.ensuring(effect, Effect.orDie(Effect.flatMap(Workflow.runId, (id) => Work.execute({ text: `tidy ${id}` }))))
const initials = Effect.map(Text.receiveAll, (texts) => texts.map((each) => each[0]).join(""))

/** Fails, unless the first of its detached children ends sooner. */
const failBeside = Effect.fnUntraced(function* (count) {
  const id = yield* Workflow.runId
  const [first] = yield* all(count, (n) => Bounded.start({ story: "end" }, { id: `${id} ${n}`, detached: true }))
  return yield* Effect.raceFirst(first.result, Work.execute({ text: "down" }, { retry: { maxAttempts: 0 } }))
})

const stories = {
  end: () => Effect.as(Go.receive, null),
  approve: () => Approve.next(() => Effect.succeed("approved")),
  ship: () =>
    Effect.replicateEffect(
      Ship.next((n) => Effect.succeed(`${n}`)),
      12
    ),
  "large answers": () =>
    Effect.as(
      Effect.replicateEffect(
        Ship.next((n) => Effect.succeed(text(n))),
        3
      ),
      text(1_500_000)
    ),
  states: Effect.fnUntraced(function* () {
    yield* Effect.all([Good.set(text(1_100_000)), Small.set("s")])
    yield* Small.set(yield* refusal(Bad.set(text(1_100_000))))
    yield* Go.receive
  }),
  names: () =>
    Effect.all([
      refusal(Workflow.label({ a: "語".repeat(150), b: "語".repeat(150) })),
      refusal(Bounded.execute({ story: "end" }, { id: "é".repeat(600) })),
      refusal(Work.execute({ text: "" }, { taskList: "é".repeat(600) })),
      refusal(Go.send("é".repeat(600)))
    ]),
  "long id": () => refusal(Bounded.execute({ story: "end" }, { id: "x".repeat(256) })),
  "large steps": () =>
    Effect.map(
      all(3, () => Work.execute({ text: text(1_500_000) })),
      ({ length }) => length
    ),
  "many steps": () =>
    Effect.race(
      Effect.as(
        all(25, () => Work.execute({ text: "" }, { taskList: "nobody" })),
        "all"
      ),
      Effect.as(Go.receive, "went on")
    ),
  "many children": () =>
    Effect.flatMap(Workflow.runId, (id) =>
      Effect.map(
        all(11, () => refusal(Bounded.start({ story: "end" }, { id }))),
        (messages) => messages.at(-1)
      )
    ),
  "detached child": () => failBeside(1),
  "detached children": () => failBeside(6),
  "large results": () => refusal(all(3, () => Work.execute({ text: "", gives: 200_000 }))),
  "long history": () => tidily(sleeps(250)),
  "endless finalizer": () => Effect.ensuring(sleeps(250), sleeps(400)),
  checkpoints: () => refusal(all(5, () => Work.execute({ text: "", saves: 4000 }))),
  "wait, then read": () => Effect.andThen(Go.receive, initials),
  "read and wait": () => Effect.andThen(Text.receiveAll, Effect.andThen(Go.receive, Text.receiveAll)),
  initials: () => initials,
  refuse: () => Effect.fail("no"),
  "send keys": () =>
    Effect.flatMap(Workflow.runId, (id) => {
      const send = (value, key) => Text.send(id.replace(/ sender$/, ""), value, { key: key.repeat(900) })
      return Effect.all([send("a", "a"), send("f", "f"), refusal(send("other", "f"))]).pipe(Effect.map((all) => all[2]))
    }),
  "long result": () => Effect.succeed(text(2_010_000)),
  "signal, then request": () => Effect.andThen(Go.receive, stories.approve()),
  "long error": () => Effect.fail(text(1_500_000))
}

/** After its story it continues as new with the one named `next`, if there is one. */
export const bounded = Bounded.implement(({ pad = "", story, next }) =>
  Effect.flatMap(stories[story](), (result) =>
    next === undefined ? Effect.succeed(result) : Bounded.continueAsNew({ story: next, pad })
  )
)
