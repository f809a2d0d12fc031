// The cases of the behaviour suite in which a failed run is resumed. test/runtime has those that need exact times.
import { Effect, Fiber, Option } from "effect"
import { Runs } from "effect-pulse"
import { TestEngine } from "effect-pulse/testing"
import { tags } from "../support/world.ts"
import { Ask, Chore, Errand, errand, Go, Phase } from "./resumeWorkflows.ts"

/** The attempts of each case, and the cases whose steps fail no more. */
const [attempts, mended] = [[], new Set()]
const attemptsOf = (tag, name) => attempts.filter((each) => each.tag === tag && (name ?? each.name) === each.name)
const namesOf = (tag) => attemptsOf(tag).map(({ name }) => name)

export const chore = Chore.implement(
  Effect.fnUntraced(function* ({ after, name, tag }, { checkpoint, heartbeat, idempotencyKey: key, number }) {
    const isDown = !mended.has(tag)
    attempts.push({ tag, name, key, number, from: Option.getOrNull(checkpoint) })
    while (isDown && !after.every((other) => namesOf(tag).includes(other))) yield* Effect.sleep(20)
    if (isDown && name.includes("!")) return yield* Effect.andThen(heartbeat(number), Effect.fail({ status: 502 }))
    if (!isDown || !name.includes("~")) return name
    // Its heartbeats bring it a cancellation sooner on Temporal.
    const hang = Effect.forever(Effect.delay(heartbeat(0, { flush: true }), 300))
    return yield* Effect.onInterrupt(hang, () => Effect.sync(() => attempts.push({ tag, name: `${name} interrupted` })))
  })
)

export const resumes = (test, taskList) => {
  const start = (plot, tag, options) => Errand.start({ plot, tag }, { id: tag, taskList, ...options })
  const failed = (plot, tag, options) => Effect.tap(start(plot, tag, options), (run) => Effect.flip(run.result))
  /** Mends a case, resumes a run, and gives its result with the steps that have run since. */
  const resumed = Effect.fnUntraced(function* (tag, options, id = tag) {
    const before = namesOf(tag).length
    mended.add(tag)
    yield* Runs.resume(id, options)
    return { result: yield* Errand.result(id), steps: namesOf(tag).slice(before).sort() }
  })
  const refusal = (id, options) => Effect.map(Effect.flip(Runs.resume(id, options)), ({ reason }) => reason)
  const statusOf = (id) => Effect.map(Runs.describe(id), ({ status }) => status)

  test("resumes a step with its key and checkpoint, under a new policy, and again", function* ({ expect, tag, until }) {
    const run = yield* failed("plain", tag)
    yield* Runs.resume(tag, { retry: { maxAttempts: 1, delay: 10, maxJitter: 0 } })
    expect((yield* Effect.flip(Errand.result(tag))).attempts.map(({ number }) => number)).toEqual([1, 2, 3])
    expect(yield* resumed(tag)).toEqual({ result: ["charge", "ship!", "mail"], steps: ["mail", "ship!"] })
    const [{ key }] = attemptsOf(tag, "ship!")
    expect(attemptsOf(tag, "ship!")).toMatchObject([null, 1, 2, 3].map((from) => ({ key, from })))
    const history = yield* Runs.history(tag)
    expect(tags(history).slice(4, -3)).toEqual([
      ...["ActivityFailed", "Resumed", "ActivityReopened", "AttemptFailed"],
      ...["ActivityFailed", "Resumed", "ActivityReopened", "ActivitySucceeded"]
    ])
    expect(history[5]).toMatchObject({ from: 4, outcome: { _tag: "Failed", step: 2 }, policy: { maxAttempts: 1 } })
    expect(yield* run.result).toEqual(["charge", "ship!", "mail"])
    yield* until(
      Effect.map(Runs.list({ idPrefix: tag }), (runs) => String(runs.map(({ status }) => status)) === "succeeded")
    )
    yield* TestEngine.replay([errand], yield* Runs.exportHistory(tag))
  })

  test("resumes what a failure interrupted, and nothing that succeeded or had a fallback", function* ({ expect, tag }) {
    yield* failed("beside", tag)
    expect(yield* resumed(tag)).toEqual({
      result: ["ship!", "kept", "cut~", "retried!"],
      steps: ["cut~", "retried!", "ship!"]
    })
  })

  test("resumes failed and cancelled descendants with their parent", function* ({ expect, tag }) {
    yield* failed("family", tag)
    expect((yield* refusal(`${tag} middle`, { withoutParent: true })).message).toContain("Resume its parent")
    expect(yield* resumed(tag)).toEqual({ result: ["ship!", "slow~"], steps: ["ship!", "slow~"] })
    const ends = (yield* Runs.history(tag)).filter(({ _tag }) => _tag === "ChildEnded")
    expect(ends.map(({ outcome }) => outcome._tag)).toEqual(["Failed", "Aborted", "Succeeded", "Succeeded"])
    // A run that went on before its child would find that child as it had ended.
    const resumedAt = (id) => Effect.map(Runs.history(id), (events) => events.find(({ _tag }) => _tag === "Resumed").at)
    const times = yield* Effect.forEach([`${tag} late`, `${tag} middle`, tag], resumedAt)
    expect(times).toEqual(times.toSorted((a, b) => a - b))
  })

  for (const [verb, status, last] of [
    ["cancel", "cancelled", "tidy"],
    ["terminate", "terminated", "slow~"]
  ]) {
    test(`can ${verb} a resumed parent together with its resumed child`, function* ({ expect, tag, until }) {
      yield* failed("waiting family", tag)
      mended.add(tag)
      yield* Runs.resume(tag)
      const isWaiting = (events) => tags(events).includes("ActivitySucceeded")
      for (const child of ["late", "waiting"]) yield* until(Effect.map(Runs.history(`${tag} ${child}`), isWaiting))
      yield* (verb === "cancel" ? Runs.cancel : Runs.terminate)(tag)
      yield* Effect.all([Effect.flip(Errand.result(tag)), Effect.flip(Errand.result(`${tag} waiting`))])
      expect({
        statuses: yield* Effect.forEach([tag, `${tag} waiting`], statusOf),
        last: namesOf(tag).findLast((name) => name !== "ship!")
      }).toEqual({ statuses: [status, status], last })
    })
  }

  test("repeats no activity, child or signal that came after the failure", function* ({ expect, tag }) {
    const listener = yield* start("listener", `${tag} listener`)
    yield* failed("later", tag)
    expect(yield* refusal(tag)).toMatchObject({ needs: "keepLaterSteps" })
    expect(yield* resumed(tag, { keepLaterSteps: true })).toEqual({ result: "ship!", steps: ["ship!"] })
    yield* Go.send(listener.id, 2)
    expect(yield* listener.result).toEqual([1, 2])
  })

  test("gives a new step another key than the voided step with its number", function* ({ expect, tag }) {
    yield* Effect.andThen(failed("other way", tag), resumed(tag, { keepLaterSteps: true }))
    expect(namesOf(tag)).toEqual(["ship!", "refund", "ship!", "mail"])
    expect(new Set(attemptsOf(tag).map(({ key }) => key)).size).toBe(3)
  })

  test("delivers the signals from before and after a resume once, and no request that was turned away", function* ({
    expect,
    tag,
    until
  }) {
    const run = yield* start("signalled", tag)
    yield* until(Effect.map(Runs.history(tag), (events) => tags(events).includes("ActivityFailed")))
    const early = Effect.map(Effect.flip(Ask.execute(tag, "early", { key: "early" })), ({ reason }) => reason._tag)
    const asking = yield* Effect.forkChild(early)
    yield* until(Effect.map(Runs.history(tag), (events) => tags(events).includes("SignalReceived")))
    yield* Effect.all([Go.send(tag, 1, { key: "first" }), Effect.flip(run.result), Fiber.join(asking)])
    mended.add(tag)
    yield* Effect.all([Runs.resume(tag), Go.send(tag, 1, { key: "first" }), Go.send(tag, 2)])
    expect({ late: yield* Ask.execute(tag, "late"), early: yield* early }).toEqual({
      late: "late",
      early: "AlreadyEnded"
    })
    expect(yield* run.result).toEqual(["ship!", 1, 2, "late"])
  })

  test("keeps answers, states and labels through a resume", function* ({ expect, tag, until }) {
    const run = yield* start("asked", tag)
    yield* until(Effect.map(Runs.history(tag), (events) => tags(events).includes("ActivityFailed")))
    const first = Ask.execute(tag, "one", { key: "first" })
    yield* Effect.andThen(first, Effect.flip(run.result))
    expect(yield* refusal(tag)).toMatchObject({ needs: "fromStep" })
    const resume = yield* Effect.forkChild(resumed(tag, { fromStep: 1 }))
    yield* until(Effect.map(Phase.get(tag), Option.contains("shipped")))
    expect({ second: yield* Ask.execute(tag, "two"), first: yield* first }).toEqual({
      second: "two",
      first: "one after the failure"
    })
    expect((yield* Fiber.join(resume)).result).toEqual(["one", "two"])
    const { labels, lastFailure } = yield* Runs.describe(tag)
    expect({ labels, lastFailure }).toEqual({ labels: { errand: tag }, lastFailure: undefined })
  })

  // test/runtime/repair.test.ts has this case for our own engine, with no wait.
  if (taskList === "Temporal")
    test("counts the time that a run spent failed against no timer or timeout", function* ({ expect, tag }) {
      yield* Effect.andThen(failed("timed", tag, { timeout: "8 seconds" }), Effect.sleep("8 seconds"))
      expect((yield* resumed(tag)).steps).toEqual(["ship!"])
    })

  test("gives a resumed body the time, chance and markers that it had", function* ({ expect, tag }) {
    yield* failed("chance", tag)
    expect(yield* resumed(tag)).toEqual({
      result: { isSameDraw: true, isPatched: true, shipped: "ship!" },
      steps: ["ship!"]
    })
  })

  test("resumes a run that has continued as new", function* ({ expect, tag }) {
    yield* failed("continued", tag)
    expect((yield* resumed(tag)).steps).toEqual(["mail", "ship!"])
  })

  test("gives a resumed run the result of a detached child that ended meanwhile", function* ({ expect, tag }) {
    const free = `${tag} free`
    yield* Effect.all([failed("detached", tag), Go.send(free, 1), Go.send(free, 2), Errand.result(free)])
    expect((yield* resumed(tag)).result).toEqual([1, 2])
  })

  test("resumes a child whose failure its parent has caught, once an operator confirms", function* ({ expect, tag }) {
    yield* failed("caught", tag)
    expect(yield* refusal(`${tag} plain`, { fromStep: 2 })).toMatchObject({ needs: "withoutParent" })
    expect((yield* resumed(tag, { withoutParent: true }, `${tag} plain`)).steps).toEqual(["mail", "ship!"])
    expect(yield* resumed(tag)).toEqual({ result: "invoice!", steps: ["invoice!"] })
  })

  test("asks the same of a detached child that its parent has executed", function* ({ expect, tag }) {
    yield* Effect.flatMap(start("caught detached", tag), (run) => run.result)
    expect(yield* refusal(`${tag} free`)).toMatchObject({ needs: "withoutParent" })
    expect((yield* resumed(tag, { withoutParent: true }, `${tag} free`)).steps).toEqual(["mail", "ship!"])
  })

  test("refuses a resume that is not safe, and says what would lift that", function* ({ expect, tag }) {
    const refusalOf = (plot) => Effect.andThen(failed(plot, `${tag} ${plot}`), refusal(`${tag} ${plot}`))
    const refusals = yield* Effect.forEach(["compensated", "finalizer", "once", "own"], refusalOf, { concurrency: 4 })
    expect(refusals.map(({ because, needs }) => because ?? needs)).toEqual([
      "compensated",
      "ignoreFinalizers",
      "repeatAtMostOnce",
      "fromStep"
    ])
  })

  test("lets one of several resumes and restarts have a failed run", function* ({ expect, tag }) {
    for (const [id, rival] of [
      [`${tag} 1`, Runs.resume],
      [`${tag} 2`, (own) => start("plain", own, { ifExists: "restartIfFailed" })]
    ]) {
      yield* failed("plain", id)
      mended.add(id)
      yield* Effect.forEach([Runs.resume, rival, Runs.resume], (act) => Effect.ignore(act(id)), { concurrency: 3 })
      yield* Errand.result(id)
      expect(namesOf(id).filter((name) => name !== "charge")).toEqual(["ship!", "ship!", "mail"])
    }
  })

  test("resumes jobs in bulk, but none that a restart has replaced", function* ({ expect, tag, until }) {
    const fail = (id) =>
      Effect.flatMap(
        Chore.start({ tag, name: "mail!", after: [] }, { id, taskList, ifExists: "restartIfFailed" }),
        (job) => Effect.flip(job.result)
      )
    const ids = [`${tag} a`, `${tag} b`]
    yield* Effect.forEach([...ids, ids[0]], fail)
    yield* until(Effect.map(Runs.list({ idPrefix: tag, status: "failed" }), (runs) => runs.length === 3))
    mended.add(tag)
    const repaired = yield* Runs.resumeAll({ idPrefix: tag })
    yield* Effect.forEach(ids, Chore.result)
    expect({ ids: repaired.ids.toSorted(), attempts: namesOf(tag).length }).toEqual({ ids, attempts: 5 })
  })
}
