// What an operator is told of a run that waits, or has stopped, so that nothing is lost or done twice.
import { Effect, Schema } from "effect"
import { Activity, Diagnosis, Runs, Signal, TaskList, Update, Workflow } from "effect-pulse"
import { expect } from "vitest"
import { resultPage } from "../../src/dashboard/action.ts"
import { markup } from "../../src/dashboard/html.ts"
import { newNonce } from "../../src/dashboard/once.ts"
import { runActions } from "../../src/dashboard/runActions.ts"
import { narrator } from "../../src/diagnosis/narrate.ts"
import { breakable, Flow, step, stepHandler } from "../support/flows.ts"
import { onEveryStore } from "../support/stores.ts"
import { startWorker } from "../support/world.ts"

const findings = Diagnosis.ofRun("run")
const findingOf = (cause) => Effect.map(findings, (all) => all.find((each) => each.cause === cause))

onEveryStore((test) => {
  const doubts = {
    "an error": step("bad", 0, { atMostOnce: true }),
    "a timeout": step("slow", 2000, { atMostOnce: true, timeouts: { startToClose: 1000 } })
  }
  for (const [ending, call] of Object.entries(doubts)) {
    test(`names the repair of a step that may have taken effect before ${ending}`, function* () {
      yield* startWorker([Flow.implement(() => call), breakable([])])
      yield* Effect.flip(Flow.execute(undefined, { id: "run" }))
      expect(yield* findingOf("NOT_RETRIED")).toMatchObject({
        evidence: expect.stringContaining("may have taken effect"),
        fix: expect.stringContaining("pulse resume --repeat-at-most-once")
      })
    })
  }

  test("warns that a run is in its grace, and afterwards names the undo that was cut off", function* () {
    const Refund = Activity.make("Refund")
    const charge = Workflow.withCompensation(step("charge"), () => Refund.execute())
    yield* startWorker([Flow.implement(() => Effect.andThen(charge, Effect.sleep("1 day"))), stepHandler()])
    const run = yield* Flow.start(undefined, { id: "run", timeout: 1000 })
    expect((yield* Effect.delay(findingOf("WORKFLOW_TIMED_OUT"), 2000)).evidence).toContain("It is terminated unless")
    yield* Effect.flip(run.result)
    expect((yield* findingOf("WORKFLOW_TIMED_OUT")).evidence).toContain('terminated while it waited for "Refund"')
  })

  test("offers no repair of a parked run once that has timed out", function* () {
    yield* startWorker([Flow.implement(() => Signal.make("Note", Schema.Int).receive)])
    const run = yield* Flow.start(undefined, { id: "run", timeout: 1000 })
    yield* Effect.delay(Signal.make("Note", Schema.String).send("run", "one"), 10)
    yield* Effect.flip(run.result)
    expect((yield* findingOf("RUN_PARKED")).fix).toContain("The run has ended")
  })

  test("tells once of a task that no worker can read, and blames no retry policy", function* () {
    const [sent, expected] = [Schema.String, Schema.Int].map((payload) => Activity.make("Mail", { payload }))
    yield* startWorker([Flow.implement(() => sent.execute("ada")), expected.implement(() => Effect.void)])
    yield* Effect.andThen(Flow.start(undefined, { id: "run" }), Effect.sleep("1 minute"))
    const lines = (yield* Runs.history("run")).flatMap(narrator({ id: "run", workflow: "Flow" }))
    expect({
      causes: (yield* findings).map(({ cause }) => cause),
      tellings: lines.filter(({ what }) => what.includes("does not fit")).length
    }).toEqual({ causes: ["RUN_PARKED"], tellings: 1 })
  })

  /** Gives an Effect that posts one form, and gives the title and the text of its page. */
  const formOf = Effect.fnUntraced(function* (action, fields = {}) {
    const query = new URLSearchParams({ id: "run" })
    const shown = new URLSearchParams((yield* action.preview(query, new URLSearchParams())).shown)
    const body = new URLSearchParams({ ...fields, nonce: yield* newNonce, shown })
    return Effect.map(resultPage(action, { page: "action", query }, body), (page) => ({
      title: page.title,
      text: markup`${page.body}`.text
    }))
  })

  test("carries out a slow form once, gives its repeats the result once there is one, and refuses it after a day", function* () {
    let acts = 0
    const post = yield* formOf({
      back: () => "",
      preview: () => Effect.succeed({ title: "Preview", shown: {} }),
      perform: () => Effect.as(Effect.sleep(++acts * 40_000), { verdict: "done", words: "It has acted." })
    })
    const after = [0, 1000, 20_000, "23 hours", "25 hours"]
    const pages = yield* Effect.forEach(after, (wait) => Effect.delay(post, wait), { concurrency: "unbounded" })
    expect({ acts, titles: pages.map(({ title }) => title) }).toEqual({
      acts: 1,
      titles: ["Done", "No result yet", "Done", "Done", "Preview"]
    })
  })

  test("says that a request has no answer yet, and gives a reload the answer to that one request", function* () {
    const Count = Update.make("Count", { success: Schema.Int })
    const counter = Flow.implement(() => {
      let count = 0
      return Effect.forever(Count.next(() => Effect.sync(() => ++count)))
    })
    const worker = yield* startWorker([counter])
    yield* Effect.andThen(Flow.start(undefined, { id: "run" }), Effect.delay(worker.stop, 1000))
    const post = yield* formOf(runActions.update, { update: "Count" })
    expect({ first: (yield* post).title, second: (yield* post).title }).toEqual({
      first: "No result yet",
      second: "No result yet"
    })
    yield* startWorker([counter])
    expect({ page: yield* post, next: yield* Count.execute("run") }).toEqual({
      page: { title: "Done", text: expect.stringContaining("<pre>1</pre>") },
      next: 2
    })
  })

  test("names a pause, and no backlog or missing worker, for a job and for its task list", function* () {
    const Mail = Activity.make("Mail")
    yield* startWorker([Mail.implement(() => Effect.void)])
    yield* Effect.all([TaskList.pause("default", { activity: "Mail" }), TaskList.pause("idle")])
    yield* Effect.all([Mail.start(undefined, { id: "run" }), Mail.start(undefined, { id: "idle", taskList: "idle" })])
    const all = [findings, Diagnosis.ofRun("idle"), Diagnosis.ofTaskList("default"), Diagnosis.ofTaskList("idle")]
    const found = yield* Effect.delay(Effect.all(all), "1 minute")
    expect(found.map((each) => each.map(({ cause }) => cause))).toEqual(all.map(() => ["PAUSED"]))
  })
})
