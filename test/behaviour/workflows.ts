// The workflows of the behaviour suite. Temporal bundles this file, so it imports nothing of Node's.
import { Effect, Option, Random, Schema } from "effect"
import { Activity, Signal, State, Update, Workflow } from "../../src/index.ts"
import { talk } from "./feedWorkflows.ts"
import { Errand, errand } from "./resumeWorkflows.ts"

export class SoldOut extends Schema.TaggedError()("SoldOut", { at: Schema.Date }) {}

/** `does` has an action for each attempt, and the last is repeated. It notes each attempt under `tag`. */
export const Act = Activity.make("Act", {
  payload: { tag: Schema.String, does: Schema.Array(Schema.String) },
  success: Schema.String,
  error: SoldOut,
  checkpoint: Schema.Int,
  retry: { maxAttempts: 2, delay: 100, maxJitter: 0 }
})
export const Note = Signal.make("Note", Schema.Int)

/** Gives what its activity gave, or fails as that did. */
export const Call = Workflow.make("Call", {
  payload: { tag: Schema.String, does: Schema.Array(Schema.String), options: Schema.optionalKey(Schema.Json) },
  success: Schema.String,
  error: SoldOut
})
export const Story = Workflow.make("Story", {
  payload: { story: Schema.String, tag: Schema.String },
  success: Schema.Json,
  error: SoldOut
})
export const Sum = Workflow.make("Sum", { payload: Schema.Int, success: Schema.Int })

export const Echo = Workflow.make("Echo", {
  payload: {
    phone: Schema.optional(Schema.NullOr(Schema.String)),
    code: Schema.Union([Schema.BigInt, Schema.String])
  },
  success: Schema.Array(Schema.String)
})

export const Stage = State.make("Stage", Schema.Int)
export const Close = Signal.make("Close")
export const Add = Update.make("Add", { payload: Schema.Int, success: Schema.Int, error: SoldOut })
/** Adds up requests, shows the sum, and continues as new after each. */
export const Tab = Workflow.make("Tab", { payload: { tag: Schema.String, sum: Schema.Int }, success: Schema.Int })

/** Sends itself 1,500 notes with long keys, 500 between two `continueAsNew`s, and then adds up notes as `Sum` does. */
export const Keyed = Workflow.make("Keyed", { payload: Schema.Int, success: Schema.Int })
export const longKey = (n) => String(n).padStart(900, "k")
const keyed = Effect.fnUntraced(function* (total) {
  const id = yield* Workflow.runId
  const count = total < 1500 ? 500 : 0
  yield* Effect.forEach(Array(count), (_, n) => Note.send(id, 1, { key: longKey(total + n) }), { concurrency: 500 })
  const [note] = yield* Effect.replicateEffect(Note.receive, count || 1)
  return note === 0 ? total : yield* Keyed.continueAsNew(total + (count || note))
})

const act = (tag, ...does) => Act.execute({ tag, does })
const noteToSelf = (id, value, key) =>
  Effect.match(Note.send(id, value, { key }), { onSuccess: () => "sent", onFailure: ({ reason }) => reason._tag })
const undoable = (tag, name) => Workflow.withCompensation(act(tag, name), () => act(tag, `undo ${name}`))

const stories = {
  job: (tag) =>
    Effect.flatMap(Act.start({ tag, does: ["done"] }, { id: `${tag} job`, priority: 4 }), (job) => job.result),
  concurrency: Effect.fnUntraced(function* (tag) {
    const [, winner] = yield* Effect.all([
      act(tag, "a"),
      Effect.race(act(tag, "hang"), Effect.as(Effect.sleep(1500), "timer"))
    ])
    const drawn = String(yield* Random.next)
    return { winner, isSameDraw: (yield* act(tag, drawn)) === drawn, isPatched: yield* Workflow.patched("marker") }
  }),
  cancellation: (tag) => Effect.ensuring(act(tag, "hang"), Effect.orDie(act(tag, "tidy"))),
  compensation: (tag) => Effect.all([undoable(tag, "a"), undoable(tag, "b"), act(tag, "sold out")]),
  signals: () =>
    Effect.all({
      first: Note.receive,
      second: Note.receive,
      third: Effect.map(Effect.timeoutOption(Note.receive, 300), Option.getOrNull),
      rest: Note.receiveAll
    }),
  "own keys": (tag) =>
    Effect.andThen(Effect.andThen(noteToSelf(tag, 1, "earlier"), Note.receive), () =>
      Story.continueAsNew({ story: "own keys again", tag })
    ),
  "own keys again": (tag) =>
    Effect.all({
      earlierKey: noteToSelf(tag, 2, "earlier"),
      newKey: Effect.forEach([3, 3, 4], (value) => noteToSelf(tag, value, "key")),
      received: Note.receiveAll
    }),
  sender: (tag) => Effect.as(Effect.all([Note.send(tag, 4), Note.send(tag, 0)]), null),
  children: (tag) =>
    Effect.all(
      [
        Call.execute({ tag, does: ["one"] }),
        Effect.catchTag(Call.execute({ tag, does: ["sold out"] }), "SoldOut", ({ at }) => Effect.succeed(at.getTime()))
      ],
      { concurrency: 2 }
    ),
  parent: (tag) =>
    Effect.andThen(
      Sum.start(0, { id: `${tag} free`, detached: true }),
      Story.execute({ story: "cancellation", tag }, { id: `${tag} child` })
    ),
  fallback: (tag) => Effect.catch(Sum.execute(0, { id: `${tag} child` }), () => act(tag, "fallback")),
  attaching: (tag) =>
    Effect.forEach(
      [
        Call.execute({ tag, does: ["done"] }, { id: `${tag} ended` }),
        Call.execute({ tag, does: ["other"] }, { id: `${tag} ended` }),
        Sum.execute(0, { id: `${tag} open` })
      ],
      (child) => Effect.catch(child, ({ reason }) => Effect.succeed(reason.message.split(/[.,]/)[0]))
    ),
  restarting: (tag) =>
    Effect.catch(Errand.execute({ plot: "plain", tag }, { id: tag, ifExists: "restartIfFailed" }), ({ reason }) =>
      Effect.succeed(reason._tag)
    ),
  "restarting a job": (tag) =>
    Act.start(
      { tag, does: ["504"] },
      { id: `${tag} job`, ifExists: "restartIfFailed", retry: { maxAttempts: 0 } }
    ).pipe(
      Effect.flatMap((job) => job.result),
      Effect.retry({ times: 1 }),
      Effect.orElseSucceed(() => null)
    ),
  "restarting ended": (tag) =>
    Effect.forEach(["first", "second"], (does) =>
      Call.execute({ tag, does: [does] }, { id: `${tag} child`, ifExists: "restartIfEnded" })
    ),
  "wide block": (tag) =>
    Workflow.onOneWorker(
      Effect.andThen(act(tag, "a"), Effect.all([act(tag, "slow"), act(tag, "b")], { concurrency: 2 }))
    ),
  block: (tag) => Workflow.onOneWorker(Effect.all([act(tag, "a"), act(tag, "b")])),
  values: Effect.fnUntraced(function* (tag) {
    const refused = yield* Effect.flip(Echo.execute({ code: "007" }))
    const keys = yield* Echo.execute({ phone: undefined, code: 7n })
    return { refusal: refused.reason.message.split(".")[0], keys, next: yield* act(tag, "a") }
  }),
  any: () => Effect.forEach(Array(3), () => Effect.map(Signal.receiveAny([Note, Close]), ({ signal }) => signal)),
  labels: Effect.fnUntraced(function* (tag) {
    yield* Workflow.label({ stage: "it's 50% 語" })
    yield* Call.execute({ tag, does: ["run"] }, { id: `${tag} child` })
    return { labels: yield* Workflow.labels, shouldContinueAsNew: yield* Workflow.shouldContinueAsNew }
  }),
  timeout: (tag) => Effect.andThen(undoable(tag, "a"), Note.receive),
  "timeout, continued": (tag) => Effect.andThen(Close.receive, Story.continueAsNew({ story: "timeout", tag })),
  offer: () => Effect.map(Effect.timeoutOption(Note.receive, "5 seconds"), Option.getOrNull),
  unawaited: (tag) => Effect.as(Act.start({ tag, does: ["503", "done"] }), null),
  retried: (tag) =>
    Effect.ignore(Effect.retry(Act.execute({ tag, does: ["504"] }, { retry: { maxAttempts: 0 } }), { times: 1 })).pipe(
      Effect.as(null)
    ),
  "one note": (tag) => Effect.flatMap(Effect.tap(Note.receive, Close.receive), (n) => act(tag, `note ${n}`)),
  "next note": (tag) => Effect.flatMap(Effect.delay(Note.receive, 1500), (n) => act(tag, `note ${n}`)),
  chance: Effect.fnUntraced(function* (tag) {
    const drawn = `${Date.now()} ${new Date().getTime()} ${Math.random()} ${crypto.randomUUID()}`
    yield* Effect.sleep(20)
    return (yield* act(tag, drawn)) === drawn
  }),
  "children in order": (tag) =>
    Effect.forEach([["503", "0"], ["1"], ["2"], ["3"]], (does) => Call.execute({ tag, does }, { inOrder: tag }), {
      concurrency: 4
    }),
  "named job": (tag) =>
    Effect.flatMap(Act.start({ tag, does: ["linger"] }, { id: `${tag} job` }), (job) => Effect.ignore(job.result)).pipe(
      Effect.as(null)
    ),
  "above named job": (tag) => Story.execute({ story: "named job", tag }),
  "above failing child": (tag) => Call.execute({ tag, does: ["404", "linger"] }, { id: `${tag} child` }),
  "one step": (tag) => act(tag, "step"),
  "fails on a note": (tag) => Effect.andThen(Note.receive, act(tag, "404")),
  "job below": (tag) => Effect.flatMap(Act.start({ tag, does: ["linger"] }), (job) => job.result),
  "two below": (tag) => Story.execute({ story: "job below", tag }),
  "line above": (tag) =>
    Effect.match(Act.start({ tag, does: ["child"] }, { inOrder: tag }), {
      onSuccess: () => "started",
      onFailure: ({ reason }) => reason._tag
    }),
  "own line": (tag) =>
    Effect.andThen(
      Act.start({ tag, does: ["detached"] }, { id: `${tag} detached`, inOrder: tag, detached: true }),
      Effect.all([stories["line above"](tag), Story.execute({ story: "line above", tag })])
    ),
  promise: () => Effect.promise(() => new Promise(() => {})),
  logs: (tag) => Effect.andThen(Effect.log(`before ${tag}`), Effect.andThen(Effect.sleep(50), act(tag, "a")))
}

export const handlers = [
  Call.implement(({ options, ...payload }) => Act.execute(payload, options)),
  Story.implement(({ story, tag }) => stories[story](tag)),
  Tab.implement(
    Effect.fnUntraced(function* ({ sum, tag }) {
      if (sum === 0) yield* Effect.andThen(Stage.set(0), Workflow.label({ tab: tag }))
      const add = (n) => (n < 0 ? new SoldOut({ at: new Date(5) }) : Effect.as(act(tag, "a"), sum + n))
      const next = yield* Add.next(add)
      yield* Stage.set(next)
      return next >= 10 ? next : yield* Tab.continueAsNew({ tag, sum: next })
    })
  ),
  errand,
  talk,
  Keyed.implement(keyed),
  Echo.implement((payload) => Effect.succeed(Object.keys(payload))),
  Sum.implement((total) =>
    Effect.flatMap(Note.receive, (n) => (n === 0 ? Effect.succeed(total) : Sum.continueAsNew(total + n)))
  )
]
