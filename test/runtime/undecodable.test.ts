// A task that a worker's code cannot decode waits for code that can, and the check of a deploy says so beforehand.
import { expect } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { Activity, Diagnosis, Runs, Schedules, Signal, Update, Worker, Workflow } from "effect-pulse"
import { TestEngine } from "effect-pulse/testing"
import { onEveryStore } from "../support/stores.ts"
import { exactly, intercept, now, recordLogs, startWorker, tags } from "../support/world.ts"

const options = {
  success: Schema.Int,
  atMostOnce: true,
  retry: exactly(0, 0),
  timeouts: { scheduleToStart: "5 seconds" }
}
const Ship = Activity.make("Ship", { ...options, payload: { to: Schema.String } })
const good = Ship.implement((_, { number }) => Effect.succeed(number))
const bad = Activity.make("Ship", { ...options, payload: { to: Schema.Int } }).implement(() => Effect.succeed(0))
const Order = Workflow.make("Order", { success: Schema.Int })
const order = Order.implement(() => Ship.execute({ to: "private-street" }))

onEveryStore((test) => {
  for (const [kind, start] of [
    ["a call", Order.start(undefined, { id: "run" })],
    ["a job", Ship.start({ to: "private-street" }, { id: "run" })]
  ]) {
    test(`parks ${kind} whose payload does not fit, and runs its first attempt soon after the rollback`, function* () {
      const worker = yield* startWorker([order, bad])
      const run = yield* start
      yield* Effect.sleep("20 minutes")
      const { parked, status } = yield* Runs.describe("run")
      expect({ status, parked }).toEqual({
        status: "parked",
        parked: expect.stringMatching(/task of "Ship".*payload, as stored, does not fit/s)
      })
      expect(parked).not.toContain("private-street")
      expect(JSON.stringify(yield* Diagnosis.ofRun("run"))).toContain("RUN_PARKED")
      yield* worker.stop
      yield* Effect.sleep("10 minutes")
      const rolledBackAt = yield* now
      yield* startWorker([order, good])
      expect({ attempt: yield* run.result, waited: (yield* now) - rolledBackAt }).toEqual({ attempt: 1, waited: 0 })
    })
  }

  test("waits for code that can decode its checkpoint", function* () {
    const withCheckpoint = (checkpoint) =>
      Activity.make("Export", { checkpoint, success: Schema.Json, retry: exactly(5000, 1) })
    const Export = withCheckpoint(Schema.Int)
    const handler = Export.implement((_, { checkpoint, heartbeat, number }) =>
      number === 1
        ? Effect.andThen(heartbeat(7), Effect.fail({ status: 503 }))
        : Effect.succeed({ number, from: checkpoint.value })
    )
    const job = yield* Export.start()
    for (const each of [handler, withCheckpoint(Schema.String).implement(() => Effect.succeed("wrong"))])
      yield* Effect.scoped(Effect.andThen(startWorker([each]), Effect.sleep(4000)))
    expect((yield* Runs.describe(job.id)).parked).toContain("Its checkpoint, as stored")
    yield* startWorker([handler])
    expect(yield* job.result).toEqual({ number: 2, from: 7 })
  })
})

onEveryStore(
  (test) => {
    test("hands the task to a worker that can decode it within seconds, in a rolling deploy", function* () {
      yield* startWorker([order, bad])
      yield* startWorker([order, good])
      const runs = yield* Effect.forEach([1, 2, 3, 4], () => Order.start())
      expect(yield* Effect.forEach(runs, ({ result }) => result)).toEqual([1, 1, 1, 1])
      expect(yield* now).toBeLessThan(5000)
    })

    test("adds two events every 5 minutes, and can be cancelled", function* () {
      yield* startWorker([order, bad], { lease: "10 minutes" })
      const run = yield* Order.start()
      yield* Effect.sleep("1 day")
      expect(tags(yield* Runs.history(run.id)).length).toBeLessThan(700)
      yield* Runs.cancel(run.id)
      expect((yield* Effect.flip(run.result)).reason._tag).toBe("Cancelled")
    })
  },
  ["memory"]
)

/** One app in two versions. The new one takes numbers where the old one took text, and has changed or lost some code. */
const app = (isNew, seen = []) => {
  const value = isNew ? Schema.Int : Schema.String
  const Note = Signal.make("Note", value)
  const Go = Signal.make("Go", { at: Schema.Date })
  const Ask = Update.make("Ask", { payload: value })
  const Mail = Activity.make("Mail", { payload: value })
  const Slow = Activity.make("Slow", {
    success: Schema.Struct({ n: Schema.BigInt }),
    timeouts: { startToClose: "9 days" }
  })
  const Copy = Activity.make("Copy", { checkpoint: value, timeouts: { startToClose: "9 days" } })
  const Gone = Activity.make("Gone")
  const Later = Workflow.make("Later", { payload: value })
  const Story = Workflow.make("Story", { payload: Schema.String })
  const nap = Effect.sleep("1 day")
  const stories = {
    fine: Effect.ensuring(
      Effect.andThen(Effect.log("begun"), Effect.forever(nap)),
      Effect.sync(() => seen.push("finalizer"))
    ),
    "other step": isNew ? Slow.execute() : nap,
    "throws later": Effect.map(Go.receive, () => (isNew ? JSON.parse("{") : 0)),
    "signal awaited": Note.receive,
    "signal after a sleep": Effect.andThen(nap, Note.receive),
    "signal after a call": Effect.andThen(
      Effect.tap(Slow.execute(), ({ n }) => Effect.log(n + 1n)),
      Note.receive
    ),
    "signal after another": Effect.andThen(Go.receive, Note.receive),
    "signal never taken": Effect.forever(nap),
    "signal after a restart": Effect.andThen(nap, Story.continueAsNew("signal awaited")),
    "signal after a cancel": Note.receive,
    "signal discarded": Effect.andThen(Go.receive, nap),
    request: Ask.next(() => Effect.void),
    checkpoint: Copy.execute()
  }
  const handlers = [
    Story.implement((story) => Effect.asVoid(stories[story])),
    Later.implement(() => Effect.void),
    Mail.implement(() => Effect.sync(() => void seen.push("mail"))),
    Slow.implement(() => Effect.never),
    Copy.implement((_, { heartbeat }) => Effect.andThen(heartbeat(isNew ? 1 : "half", { flush: true }), Effect.never)),
    ...(isNew
      ? []
      : [
          Gone.implement(() => Effect.void),
          Schedules.make("own", { workflow: Story, payload: "fine", cron: "@yearly" })
        ])
  ]
  return { Ask, Go, Gone, handlers, Later, Mail, Note, stories, Story }
}

const messagesOf = ({ problems }) => Object.fromEntries(problems.map(({ id, message }) => [id, message]))

onEveryStore((test) => {
  let writes = 0
  const counting = (store) => intercept(store, (call, method) => ((writes += Number(method === "commit")), call))

  test(
    "checks a deploy: names the runs that its worker then parks or leaves, as a replay of their exports does",
    function* () {
      const { Ask, Go, Gone, handlers, Later, Mail, Note, stories, Story } = app(false)
      const Sender = Workflow.make("Sender", { taskList: "other" })
      yield* startWorker([Sender.implement(() => Mail.execute("a", { taskList: "default" }))], { taskList: "other" })
      const worker = yield* startWorker(handlers)
      for (const id of Object.keys(stories)) yield* Story.start(id, { id })
      yield* Later.start("a", { id: "delayed", delay: "1 hour" })
      yield* Mail.start("a", { id: "delayed job", delay: "1 hour" })
      yield* Schedules.create("stored", { workflow: Later, payload: "a", cron: "@yearly" })
      yield* Signal.make("Go", Schema.Int).send("signal discarded", 1)
      yield* Effect.sleep("1 minute")
      const whileRunning = messagesOf(yield* Worker.check(app(true).handlers))
      expect(whileRunning).toMatchObject({
        checkpoint: expect.stringContaining("Its checkpoint, as stored"),
        "signal discarded": expect.stringContaining('A signal "Go"')
      })
      yield* worker.stop

      yield* Runs.discardSignal("signal discarded", /reference (\w+)/.exec(whileRunning["signal discarded"])[1])
      yield* Runs.cancel("signal after a cancel")
      for (const id of Object.keys(stories)) if (id.startsWith("signal")) yield* Note.send(id, "a")
      yield* Go.send("throws later", { at: new Date(0) })
      yield* Effect.timeoutOption(Ask.execute("request", "a"), 1000)
      yield* Effect.all([Later.start("a", { id: "not begun" }), Story.start("fine", { id: "fine, not begun" })])
      yield* Effect.all([Mail.start("a", { id: "job" }), Gone.start(undefined, { id: "gone" })])
      yield* Effect.all([Sender.start(undefined, { id: "sender" }), Mail.start("a", { taskList: "unserved" })])
      yield* Effect.sleep(1000)
      expect(yield* Worker.check(handlers)).toEqual({ checked: 22, problems: [] })

      const [seen, logs, before] = [[], recordLogs(), writes]
      const next = app(true, seen).handlers
      const found = messagesOf(yield* Effect.provide(Worker.check(next), logs.layer))
      expect({ seen, logs: logs.lines, writes }).toEqual({ seen: [], logs: [], writes: before })
      const saying = (pattern) => expect.stringMatching(pattern)
      const [note, mail] = [saying(/signal "Note", as stored/), saying(/task of "Mail". Its payload, as stored/)]
      expect(found).toEqual({
        "other step": saying(/no longer matches/),
        "throws later": saying(/body threw SyntaxError/),
        "signal awaited": note,
        "signal after a sleep": note,
        "signal after a call": note,
        "signal after another": note,
        "signal after a restart": note,
        request: saying(/request to "Ask", as stored/),
        checkpoint: saying(/Its checkpoint, as stored/),
        delayed: saying(/run's payload, as stored/),
        "not begun": saying(/run's payload, as stored/),
        "delayed job": mail,
        job: mail,
        sender: mail,
        gone: 'Activity "Gone" is not among the handlers.',
        "schedule:own": 'Workflow "schedule:own" is not among the handlers.',
        "schedule:stored": saying(/start "Later" with a payload that does not fit/)
      })

      const own = (yield* Runs.list({ taskList: "default" })).map(({ id }) => id)
      const isRejected = (id) =>
        Effect.isFailure(Effect.flatMap(Runs.exportHistory(id), (run) => TestEngine.replay(next, run)))
      expect(yield* Effect.filter(own, isRejected)).toEqual(own.filter((id) => id in found))

      yield* startWorker(next, { lease: "1 day" })
      yield* Effect.sleep("1 minute")
      const waiting = ["signal after a sleep", "signal after a call", "signal after another", "signal after a restart"]
      const notYet = [...waiting, "other step", "delayed", "delayed job", "gone", "schedule:own", "schedule:stored"]
      expect([...(yield* Runs.list({ status: "parked" })).map(({ id }) => id), ...notYet].sort()).toEqual(
        Object.keys(found).sort()
      )
    },
    { wrap: counting }
  )
})

onEveryStore(
  (test) => {
    test("checks a history and an inbox of many pages, and more runs than one batch has", function* () {
      const Big = Activity.make("Big", { payload: Schema.String })
      const Long = Workflow.make("Long")
      const version = (last, value) => [
        Big.implement(() => Effect.void),
        Long.implement(() =>
          Effect.andThen(
            Effect.forEach([..."abcd", last], (letter) => Big.execute(letter.repeat(1_200_000))),
            Effect.forever(Effect.andThen(Effect.sleep("1 day"), Signal.make("Note", value).receive))
          )
        )
      ]
      const worker = yield* startWorker(version("e", Schema.Json))
      yield* Effect.andThen(Long.start(undefined, { id: "long" }), Effect.sleep(1000))
      yield* worker.stop
      const send = (value) => Signal.make("Note", Schema.Json).send("long", value)
      yield* Effect.andThen(
        Effect.all(
          Array.from({ length: 150 }, () => send(1)),
          { concurrency: 150 }
        ),
        send("a")
      )
      yield* Big.startMany(Array.from({ length: 250 }, () => ({ payload: "a" })))
      const counts = []
      const onProgress = ({ checked }) => Effect.sync(() => counts.push(checked))
      expect({ report: yield* Worker.check(version("e", Schema.Json), { onProgress }), progress: counts }).toEqual({
        report: { checked: 251, problems: [] },
        progress: [200, 251]
      })
      expect(messagesOf(yield* Worker.check(version("f", Schema.Json)))).toEqual({
        long: expect.stringContaining("no longer matches")
      })
      expect(messagesOf(yield* Worker.check(version("e", Schema.Int)))).toEqual({
        long: expect.stringContaining('signal "Note"')
      })
    })
  },
  ["SQLite"]
)
