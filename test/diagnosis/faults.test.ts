// Random workflows, each with one fault at a random place. Diagnosis must name that first, and nothing that is not so.
// The front page must lead to just the runs that are in trouble, and be green only once none is.
import { expect, it } from "@effect/vitest"
import { Effect, Logger, Random, Schema } from "effect"
import { Activity, Diagnosis, RetryPolicy, Runs, Signal, TaskList, Workflow } from "effect-pulse"
import { markup } from "../../src/dashboard/html.ts"
import { runsPage } from "../../src/dashboard/runs.ts"
import { exactly, startProcess, startWorker, unavailable, withEngine } from "../support/world.ts"

const Work = Activity.make("Work", { payload: Schema.String, checkpoint: Schema.Int })
const Lookup = Activity.make("Lookup")
const Flaky = Activity.make("Flaky", { payload: Schema.Boolean, retry: exactly(1000) })
const Unknown = Activity.make("Unknown")
const Plan = Workflow.make("Plan", { payload: Schema.Json, error: Schema.String })
const Go = Signal.make("Go")

const work = Work.implement(
  (does, { heartbeat }) =>
    ({
      fine: Effect.sleep(200),

      down: Effect.fail(unavailable),
      missing: Effect.fail({ status: 404 }),
      bug: Effect.die("A bug"),
      hang: Effect.never,
      stall: Effect.andThen(heartbeat(1), Effect.never),
      slow: Effect.forever(Effect.delay(heartbeat(1), 500))
    })[does]
)

const others = [
  Lookup.implement(() => Effect.fail({ status: 404 })),
  Flaky.implement((fails, { number }) => (fails && number === 1 ? Effect.fail(unavailable) : Effect.void))
]

const once = { retry: RetryPolicy.none }
const endless = { timeouts: { startToClose: "1 day" } }
const fine = Work.execute("fine")

/** What a body does for each fault, the cause that must come first, and what else is true of it. */
const faults = {
  none: [() => fine],
  "a signal that does not come": [() => Go.receive],
  "a long sleep": [() => Effect.sleep("1 day")],
  "an unserved list": [() => Work.execute("fine", { taskList: "nobody" }), "MISSING_POLLERS"],
  "a queue timeout": [
    () => Work.execute("fine", { taskList: "nobody", timeouts: { scheduleToStart: 5000 } }),
    "MISSING_POLLERS"
  ],
  "a missing handler": [() => Unknown.execute(), "MISSING_HANDLER"],
  "a pause": [() => Work.execute("fine", { taskList: "paused", timeouts: { scheduleToStart: 5000 } }), "PAUSED"],
  "a full worker": [() => Work.execute("fine", { taskList: "full" }), "BACKLOG"],
  "a body that throws": [() => Effect.map(fine, () => JSON.parse("{")), "RUN_PARKED"],
  "an error of its own": [() => Effect.andThen(fine, Effect.fail("Sold out")), "WORKFLOW_FAILED"],
  "an undo that fails": [
    () =>
      Effect.andThen(
        Workflow.withCompensation(fine, () => Work.execute("missing")),
        Effect.fail("Sold out")
      ),
    "NOT_RETRIED",
    "WORKFLOW_FAILED"
  ],
  "a refusal": [() => Work.execute("missing"), "NOT_RETRIED"],
  "a bug": [() => Work.execute("bug"), "NOT_RETRIED"],
  "an outage": [() => Work.execute("down", { retry: exactly(1000, 2) }), "RETRIED_IN_VAIN", "BACKOFF_DOMINATES"],
  "an outage that outlasts a wait": [
    () => Effect.timeout(Work.execute("down", { retry: exactly(3_600_000) }), 5000),
    "WORKFLOW_FAILED",
    "BACKOFF_DOMINATES"
  ],
  "no heartbeat": [
    () => Work.execute("hang", { timeouts: { heartbeat: 2000 }, ...once }),
    "HEARTBEAT_NEVER_SENT",
    "HEARTBEAT_WITHOUT_RETRY"
  ],
  "a stall": [
    () => Work.execute("stall", { timeouts: { heartbeat: 2000 }, retry: exactly(1000, 1) }),
    "HEARTBEAT_STALLED"
  ],
  "a short timeout": [() => Work.execute("slow", { timeouts: { startToClose: 5000 }, ...once }), "TIMEOUT_TOO_SHORT"],
  "a hang": [() => Work.execute("hang", { timeouts: { startToClose: 5000 }, ...once }), "NO_HEARTBEAT_NO_RETRY"],
  "a dead worker": [() => Work.execute("hang", { taskList: "doomed", ...endless, ...once }), "WORKER_DIED"]
}

/** Steps that do no harm. */
const harmless = {
  work: () => fine,
  sleep: () => Effect.sleep(500),
  flaky: () => Effect.andThen(Flaky.execute(false), Flaky.execute(true)),
  caught: () => Effect.ignore(Lookup.execute()),
  raced: () => Effect.race(Work.execute("hang", endless), Effect.sleep(300))
}

const carryOut = (step) => {
  if (typeof step === "string") return (harmless[step] ?? faults[step][0])()
  if (step.child) return Plan.execute(step.does, { id: step.child })
  return Effect.forEach(step.steps, carryOut, { concurrency: step.together ? "unbounded" : 1, discard: true })
}

const pick = (options) => Effect.map(Random.nextIntBetween(0, options.length - 1), (index) => options[index])

/** A random step. With a `fault` it has that somewhere, and the children that lead to it are added to `path`. */
const draw = Effect.fnUntraced(function* (depth, name, fault, path) {
  const shape = depth === 0 ? "leaf" : yield* pick(["leaf", "child", "child", "group", "group", "group"])
  if (shape === "leaf") return fault ?? (yield* pick(Object.keys(harmless)))
  if (shape === "child") {
    if (fault) path.push(name)
    return { child: name, does: yield* draw(depth - 1, `${name}/`, fault, path) }
  }
  const size = yield* pick([2, 3, 8])
  const at = yield* Random.nextIntBetween(0, size - 1)
  const steps = yield* Effect.forEach(Array.from({ length: size }), (_, n) =>
    draw(depth - 1, name + n, n === at ? fault : undefined, path)
  )
  return { steps, together: yield* Random.nextBoolean }
})

const pageAt = (query) =>
  Effect.map(runsPage({ query: new URLSearchParams(query), actions: true }), ({ body }) =>
    markup`${body}`.text.replaceAll("&#38;", "&")
  )

/** The sections of the front page, and the runs that its counts lead to. It checks each count on the way. */
const frontPage = Effect.gen(function* () {
  const [attention] = (yield* pageAt("")).split('<form id="filters"')
  const runs = new Set()
  for (const [, query, count] of attention.matchAll(/href="\.\/\?([^"]*)">(\d+) runs?</g)) {
    const ids = Array.from((yield* pageAt(query)).matchAll(/"Id"><a [^>]*>([^<]*)/g), ([, id]) => id)
    expect(ids.length, query).toBe(Number(count))
    for (const id of ids) runs.add(id)
  }
  return { sections: Array.from(attention.matchAll(/<section id="(\w+)"/g), ([, id]) => id), runs: [...runs].sort() }
})

/** Where a fault that ends no run shows. The count of such a section leads to the run that waits, and not to its parents. */
const waiting = {
  "an unserved list": "unserved",
  "a missing handler": "unserved",
  "a full worker": "behind",
  "a body that throws": "parked",
  "a pause": "paused",
  "a dead worker": "unserved"
}

const checkFrontPage = Effect.fnUntraced(function* (fault, family, what) {
  const own = fault in waiting ? (/pause|dead/.test(fault) ? [] : family.slice(-1)) : faults[fault][1] ? family : []
  expect((yield* frontPage).runs, what).toEqual([...own, "other 1", "other 2"].sort())

  yield* Runs.terminateAll({ idPrefix: "other " })
  const ended = faults[fault][1] ? expect.stringMatching(/^fail(ing|ed)$/) : "calm"
  expect(yield* frontPage, what).toEqual({ sections: [waiting[fault] ?? ended], runs: own.toSorted() })

  yield* Effect.all([Runs.terminate("run"), TaskList.unpause("paused"), Effect.sleep("1 minute"), Runs.dismissAll()])
  expect(yield* frontPage, what).toEqual({ sections: ["calm"], runs: [] })
})

const check = (seed) =>
  withEngine(
    function* (store) {
      const [fault, path] = [Object.keys(faults)[seed % Object.keys(faults).length], []]
      const plan = yield* draw(3, "child ", fault, path)

      yield* startWorker([Plan.implement(carryOut), work, ...others])
      yield* startWorker([work], { taskList: "full", concurrency: 1 })
      const doomed = fault === "a dead worker" ? yield* startProcess(store, [work], { taskList: "doomed" }) : {}
      // Other runs are in trouble too, which is none of this one's.
      yield* Work.start("hang", { taskList: "full", ...endless })
      yield* Plan.start("none", { id: "other 1", taskList: "nobody" })
      yield* Plan.start("a body that throws", { id: "other 2" })
      if (fault === "a pause") yield* TaskList.pause("paused")

      yield* Plan.start(plan, { id: "run" })
      yield* Effect.sleep("3 minutes")
      doomed.cut = true
      yield* Effect.sleep("1 minute")
      const findings = yield* Diagnosis.ofRun("run")

      const [, cause, ...alsoTrue] = faults[fault]
      const { endedAt, startedAt } = yield* Runs.describe("run")
      const retries = (yield* Runs.history("run")).filter(({ _tag }) => _tag === "AttemptFailed").length
      const mayBeBackoff = 2000 * retries > endedAt - startedAt
      const rest = findings.filter((each) => each.cause !== "BACKOFF_DOMINATES" || !mayBeBackoff)
      const told = {
        first: rest[0]?.cause,
        where: rest[0]?.runs ?? [],
        untrue: rest.slice(1).filter((each) => !alsoTrue.includes(each.cause))
      }
      expect(told, `seed ${seed}, ${fault} in ${JSON.stringify(plan)}`).toEqual({
        first: cause,
        where: cause ? path : [],
        untrue: []
      })
      yield* Effect.ensuring(
        checkFrontPage(fault, ["run", ...path], `seed ${seed}, ${fault}`),
        Effect.sync(() => (doomed.cut = false))
      )
    },
    { seed: `faults ${seed}` }
  ).pipe(Effect.provide(Logger.layer([])))

const seeds = (count) => Array.from({ length: count }, (_, seed) => seed)

it.effect(
  "names the injected fault first, finds nothing false and has a true front page, in 180 random workflows",
  () => Effect.forEach(seeds(Number(process.env.SEEDS ?? 180)), (seed) => check(seed))
)
