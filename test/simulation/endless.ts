// A run that continues as new after each signal, fails once and is resumed, while callers give up on calls and repeat them.
import { Effect, Fiber, Schema } from "effect"
import { Activity, Runs, Signal, Update, Workflow } from "../../src/index.ts"
import { retried, startProcess } from "./processes.ts"

class Closed extends Schema.TaggedError()("Closed", {}) {}

const Strings = Schema.Array(Schema.String)
const Book = Update.make("Book", { payload: Schema.String, success: Schema.Int })
const Note = Signal.make("Note", Schema.String)
const Clerk = Activity.make("Clerk", { payload: Schema.String, error: Closed })
const Tab = Workflow.make("Tab", { payload: Strings, success: Strings, error: Closed })

/** It lists what it has taken, and answers a request with its place in that list. While it closes, it takes nothing. */
const tab = Tab.implement(
  Effect.fnUntraced(function* (before) {
    const taken = [...before]
    const book = (name) =>
      Effect.map(Effect.ignore(name.endsWith("0") ? Clerk.execute("look") : Effect.void), () => taken.push(name) - 1)
    const note = yield* Effect.scoped(Effect.andThen(Book.serve(book), Note.receive))
    if (note === "close") yield* Clerk.execute(note)
    return note === "end" ? taken : yield* Tab.continueAsNew([...taken, note])
  })
)

/**
 * What one signal or request must have come to. `answers` are those that its caller got, `stored` are the times at which the
 * store took it, and `places` are where the run lists it. A key guards only for the retention, so a later repeat is new.
 */
const factsOf = ({ answers, hasKey, stored }, places, retention) => {
  const isForgotten = hasKey && stored.length > 1 && stored.slice(1).every((at, n) => at - stored[n] >= retention)
  const given = answers.filter(({ refusal }) => refusal === undefined)
  const refusal = answers.findLast((answer) => answer.refusal === "AlreadyEnded")
  const isRefused = refusal !== undefined && stored.every((at) => at <= refusal.at)
  return {
    "a signal or a request took effect twice": places.length <= (isForgotten ? stored.length : 1),
    "an acknowledged signal or request was lost": given.length === 0 || places.length > 0,
    "a request got a wrong answer": given.every(({ value }) => value === undefined || places.includes(value)),
    "a refused signal or request was carried out": !isRefused || given.length > 0 || places.length === 0,
    "one key had two answers": !isRefused || given.length === 0 || retention < Infinity,
    "a call was refused without cause": answers.every(
      (answer) =>
        [undefined, "AlreadyEnded"].includes(answer.refusal) || (answer.refusal === "Invalid" && retention < Infinity)
    )
  }
}

export const endless = (world) => {
  const { referee, roll, time } = world
  const names = ["note 0", "note 1", "note 2", "book 0", "book 1", "book 2", "book 3", ...(roll(2) ? ["close"] : [])]
  const calls = new Map(names.map((name) => [name, { hasKey: roll(4) > 0, answers: [], stored: [] }]))
  let [isOpen, outcome, isPurged] = [false, undefined, false]
  referee.follow((id) => id === "tab", {
    onSignal: (_, { value }) => calls.get(value)?.stored.push(time.now),
    onEnding: (_, ended) => (outcome = ended),
    onPurge: () => (isPurged = true)
  })
  const clerk = Clerk.implement((task) =>
    Effect.andThen(
      Effect.sleep(roll(task === "close" ? 4000 : 1000)),
      task === "close" && !isOpen ? new Closed() : Effect.void
    )
  )

  /** With a key, a caller may stop waiting and ask again, also once it has its answer. */
  const call = Effect.fnUntraced(function* (name) {
    const { answers, hasKey } = calls.get(name)
    const once = (name.startsWith("book") ? Book.execute : Note.send)("tab", name, hasKey ? { key: name } : {})
    const wanted = 1 + roll(3)
    while (answers.length < wanted && !isPurged) {
      yield* Effect.sleep(roll(answers.length === 0 ? 6000 : 4000))
      const { failure, success } = yield* Effect.result(Effect.timeout(once, world.calm ? 60_000 : 200 + roll(8000)))
      const refusal = failure && (failure.reason?._tag ?? "StoreFailed")
      if (refusal !== "StoreFailed") answers.push({ value: success, refusal, at: time.now })
      if (refusal === "AlreadyEnded") referee.count("AlreadyEnded")
      if (!hasKey || refusal === "AlreadyEnded") return
    }
  })

  /** Resumes the run whenever it has failed, until it succeeds. */
  const repair = Effect.gen(function* () {
    while (outcome?._tag !== "Succeeded" && !isPurged) {
      yield* Effect.sleep(500 + roll(3000))
      if (outcome?._tag !== "Failed") continue
      isOpen = true
      yield* Effect.ignore(Runs.resume("tab", { keepLaterSteps: true }))
    }
  })

  const start = Effect.gen(function* () {
    const processes = [world.client, yield* startProcess(world)]
    const calling = yield* Effect.forkDetach(
      Effect.andThen(
        world.client.run(retried(Tab.start([], { id: "tab" }))),
        Effect.forEach(names, (name) => processes[roll(2)].run(call(name)), { concurrency: "unbounded" })
      )
    )
    const repairing = yield* world.client.fork(repair)
    const end = Effect.delay(Effect.ignore(Note.send("tab", "end", { key: "end" })), 500)
    return Effect.gen(function* () {
      yield* Fiber.join(calling)
      yield* world.client.run(Effect.raceFirst(Effect.forever(end), Fiber.join(repairing)))
      // It has been purged while it stood failed, and its list with it.
      if (outcome._tag !== "Succeeded") return
      for (const [name, made] of calls) {
        const places = outcome.value.flatMap((taken, place) => (taken === name ? place : []))
        referee.onFacts(factsOf(made, places, world.retention ?? Infinity), name)
      }
    })
  })
  return { handlers: () => [tab, clerk], start }
}
