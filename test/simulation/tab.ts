// A run that an app starts through its outbox, and that callers send requests to. Their processes crash and repeat.
import { Effect, Fiber, Latch, Schema } from "effect"
import { Signal, Update, Workflow } from "../../src/index.ts"
import { relay } from "../../src/outbox/relay.ts"
import { Engine } from "../../src/runtime/contract/service.ts"
import { startProcess } from "./processes.ts"

const Strings = Schema.Array(Schema.String)
const Book = Update.make("Book", { payload: Schema.String, success: Schema.Int })
const Note = Signal.make("Note", Schema.String)
const Tab = Workflow.make("Tab", { payload: Strings, success: Strings })

/** It lists what it has taken, answers a request with its place in that list, and continues as new after each note. */
export const tabHandler = (add) =>
  Tab.implement(
    Effect.fnUntraced(function* (before) {
      const taken = [...before]
      const book = (name) =>
        Effect.map(Effect.ignore(name.endsWith("0") ? add(0) : Effect.void), () => taken.push(name) - 1)
      const note = yield* Effect.scoped(Effect.andThen(Book.serve(book), Note.receive))
      return note === "end" ? taken : yield* Tab.continueAsNew([...taken, note])
    })
  )

/** The app's table. It has only the rows that have been committed. */
const tableOf = (rows) => ({
  due: () =>
    Effect.sync(() => {
      const [floor] = rows.keys()
      const receiptOf = (number) => ({ sender: "app", number, floor, at: 0 })
      return { rows: Array.from(rows.values(), (row) => ({ ...row, receipt: receiptOf(row.id) })), hasMore: false }
    }),
  remove: (sent) => Effect.sync(() => (sent.forEach(({ id }) => rows.delete(id)), false)),
  refuse: ({ id }, reason) => (rows.has(id) ? Effect.die(`Row ${id} was refused: ${reason}`) : Effect.succeed(false)),
  early: () => Effect.succeed([])
})

/** Starts the app and the callers. It gives the check to make once the weather is calm. */
export const useTab = Effect.fnUntraced(function* (store, weather, referee) {
  const { roll } = weather
  const requests = [
    { _tag: "Start", workflow: "Tab", payload: [] },
    ...["a", "b", "c"].map((value) => ({ _tag: "Signal", signal: "Note", value, key: value }))
  ]
  const rows = new Map()
  const commit = (request, id) => Effect.sync(() => rows.set(id, { id, run: "tab", request: JSON.stringify(request) }))
  const app = yield* Effect.forkDetach(
    Effect.forEach(requests, (request, id) => Effect.delay(commit(request, String(id)), roll(3000)))
  )
  /** Runs an Effect in one process after another, each of which crashes if it takes long. */
  const throughCrashes = (effect) =>
    Effect.forkDetach(
      Effect.eventually(
        Effect.gen(function* () {
          const process = yield* startProcess(store, weather)
          const work = Fiber.join(yield* process.run(effect))
          return yield* Effect.tapError(Effect.timeout(work, weather.calm ? 60_000 : 200 + roll(8000)), () =>
            Effect.delay(process.running.close, 300)
          )
        })
      )
    )
  const isRelayed = Effect.andThen(Fiber.await(app), Effect.repeat(Effect.sleep(500), { until: () => rows.size === 0 }))
  const relaying = Effect.raceFirst(
    Engine.use((engine) => relay(engine, tableOf(rows), Latch.makeUnsafe())),
    isRelayed
  )
  const relays = yield* Effect.all([throughCrashes(relaying), throughCrashes(relaying)])
  const names = ["r0", "r1", "r0", "r1", "r2"]
  const ask = (name) => Book.execute("tab", name, { key: name })
  const callers = yield* Effect.forEach(names, (name) => throughCrashes(Effect.delay(ask(name), roll(150))))

  return Effect.gen(function* () {
    const finish = Effect.gen(function* () {
      const [answers] = yield* Effect.all([Fiber.joinAll(callers), Fiber.joinAll(relays)])
      const end = Effect.all([Note.send("tab", "end", { key: "end" }), Tab.result("tab"), ask("r2")])
      const [, taken, late] = yield* Fiber.join(yield* throughCrashes(end))
      return {
        "a request was lost, or answered in two ways":
          answers.every((at, index) => taken[at] === names[index]) && taken[late] === "r2",
        "a request was handled twice": new Set(taken).size === taken.length,
        "outbox rows were lost or out of order": taken.filter((name) => !names.includes(name)).join("") === "abc"
      }
    })
    const stuck = Effect.succeed({ "a request or an outbox row never got through": false })
    referee.onFacts(yield* Effect.timeoutOrElse(finish, { duration: "10 minutes", orElse: () => stuck }), "tab")
  })
})
