// What a check foresees of a deploy. undecodable.test.ts compares the rest with what a worker then does.
import { expect, it } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { Activity, Runs, Signal, Worker, Workflow } from "effect-pulse"
import { startWorker, withEngine } from "../support/world.ts"

const messagesOf = (check) =>
  Effect.map(check, ({ problems }) => Object.fromEntries(problems.map(({ id, message }) => [id, message])))
const Story = Workflow.make("Story", { payload: Schema.String })
const [Close, Tick, nap] = [Signal.make("Close"), Signal.make("Tick"), Effect.sleep("1 day")]
const tell = Effect.fnUntraced(function* (stories, others = []) {
  const worker = yield* startWorker([Story.implement((id) => Effect.asVoid(stories[id])), ...others])
  for (const id of Object.keys(stories)) yield* Story.start(id, { id })
  yield* Effect.sleep(1000)
  return worker
})

it.effect("finds a waiting signal that no longer fits, in any loop that takes it", () =>
  withEngine(function* () {
    const Book = Activity.make("Book", { success: Schema.Literals(["closed", "open"]) })
    const book = Book.implement(() => Effect.as(nap, "open"))
    const loopsOf = (schema) => {
      const { receive, receiveAll } = Signal.make("Note", schema)
      const slowly = Effect.forever(Effect.andThen(receive, nap))
      return {
        plain: slowly,
        "until a signal": Effect.raceFirst(slowly, Close.receive),
        "until a result": Effect.repeat(Effect.andThen(receive, Book.execute()), { until: (is) => is === "closed" }),
        "with many steps": Effect.forever(Effect.andThen(receive, Effect.replicateEffect(nap, 100))),
        "in batches": Effect.raceFirst(Effect.forever(Effect.andThen(receiveAll, nap)), Close.receive),
        "after other signals": Effect.andThen(Effect.replicateEffect(Tick.receive, 3), slowly),
        "after a sleep, until a signal": Effect.raceFirst(Effect.andThen(nap, slowly), Close.receive)
      }
    }
    const ids = Object.keys(loopsOf(Schema.Json))
    const send = (value) => Effect.forEach(ids, (id) => Signal.make("Note", Schema.Json).send(id, value))
    yield* tell(loopsOf(Schema.Json), [book])
    yield* Effect.all([send(1), Effect.sleep(1000), send(2), send("a"), Effect.sleep(1000)])
    const check = (schema) =>
      messagesOf(Worker.check([book, Story.implement((id) => Effect.asVoid(loopsOf(schema)[id]))]))
    expect(yield* check(Schema.Json)).toEqual({})
    expect(yield* check(Schema.Int)).toEqual(
      Object.fromEntries(ids.map((id) => [id, expect.stringContaining('A signal "Note", as stored, does not fit')]))
    )
  })
)

it.effect("finds a handler that a waiting run will need later on this task list", () =>
  withEngine(function* () {
    const [Kept, Gone, Child] = [Activity.make("Kept"), Activity.make("Gone"), Workflow.make("Child")]
    const stories = {
      sleeps: Effect.andThen(nap, Gone.execute()),
      waits: Effect.andThen(Close.receive, Gone.execute()),
      "times out": Effect.catch(Effect.timeout(Close.receive, "3 days"), () => Gone.execute()),
      "two steps on": Effect.all([nap, Kept.execute(), nap, Gone.execute()]),
      child: Effect.andThen(nap, Child.execute()),
      restarts: Effect.andThen(nap, Story.continueAsNew("sleeps")),
      elsewhere: Effect.andThen(nap, Gone.execute(undefined, { taskList: "other" })),
      "past it": Effect.andThen(Gone.execute(), Effect.forever(Effect.andThen(nap, Kept.execute())))
    }
    const [kept, ...gone] = [Kept, Gone, Child].map((each) => each.implement(() => Effect.void))
    yield* tell(stories, [kept, ...gone])
    const story = Story.implement((id) => Effect.asVoid(stories[id]))
    const missing = 'Activity "Gone" is not among the handlers.'
    expect(yield* messagesOf(Worker.check([story, kept, ...gone]))).toEqual({})
    expect(yield* messagesOf(Worker.check([story, kept]))).toEqual({
      sleeps: missing,
      waits: missing,
      "times out": missing,
      "two steps on": missing,
      child: 'Workflow "Child" is not among the handlers.',
      restarts: missing
    })
  })
)

it.effect("finds an onEnd whose target is gone, and one that is gone while endings wait for it", () =>
  withEngine(function* () {
    const Alert = Activity.make("Alert", { payload: Runs.Ended })
    const Page = Activity.make("Page", { payload: Runs.Ended, taskList: "pager" })
    const [alert, alerts] = [
      Alert.implement(() => Effect.void),
      Runs.onEnd("alerts", { status: "terminated", start: Alert })
    ]
    const pages = Runs.onEnd("pages", { start: Page })
    const check = (handlers, taskList = "billing") => messagesOf(Worker.check(handlers, { taskList }))
    yield* (yield* startWorker([alert, alerts, pages], { taskList: "billing" })).stop
    expect({ withAll: yield* check([alert, alerts, pages]), withNone: yield* check([]) }).toEqual({
      withAll: {},
      withNone: {}
    })
    expect(yield* check([alerts])).toEqual({ "onEnd:alerts@billing": 'Activity "Alert" is not among the handlers.' })

    yield* Effect.andThen(Story.start("", { id: "run" }), Runs.terminate("run"))
    expect({ withSome: yield* check([alert, alerts]), onDefaultList: yield* check([], "default") }).toEqual({
      withSome: {},
      onDefaultList: {}
    })
    expect(yield* check([alert])).toEqual({ "onEnd:alerts@billing": expect.stringContaining("1 ending waits") })
  })
)
