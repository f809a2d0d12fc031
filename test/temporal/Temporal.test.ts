// What only Temporal has, or lacks. test/behaviour has what it shares with the other engines.
import { inspect } from "node:util"
import { NodeServices } from "@effect/platform-node"
import { Client, Connection } from "@temporalio/client"
import { Effect, Layer, Logger, ManagedRuntime, Redacted, Schema } from "effect"
import { Activity, RetryPolicy, Runs, Schedules, Signal, TaskList, Update, Worker, Workflow } from "effect-pulse"
import * as Temporal from "effect-pulse/Temporal"
import { expect, inject, it, onTestFinished, vi } from "vitest"
import { describeSchedule } from "../../src/runtime/schedules/describe.ts"
import { tickId } from "../../src/runtime/schedules/ids.ts"
import { keysToCarry } from "../../src/temporal/protocol/protocol.ts"
import { resumeQuery, toReason } from "../../src/temporal/protocol/resumeOrder.ts"
import { Act, Add, Call, Close, handlers, Note, Story, Sum, Tab } from "../behaviour/workflows.ts"
import { failureOf } from "../support/clients.ts"
import { folderWith } from "../support/files.ts"
import { run as runProgram } from "../support/processes.ts"
import { recordLogs } from "../support/world.ts"
import { Chore, Errand, Go } from "../behaviour/resumeWorkflows.ts"
import { startFront } from "./front.ts"
import { Changing } from "./deploys.ts"
import { discardParking } from "../support/discard.ts"

const address = inject("temporalAddress")
const workflows = new URL("../behaviour/workflows.ts", import.meta.url)
const until = (condition) => vi.waitUntil(condition, { timeout: 30_000, interval: 100 })
const echo = Act.implement(({ does }) => Effect.succeed(does[0] === "large" ? "x".repeat(2_050_000) : does[0]))

const open = async (layer = Layer.empty, options = { address }) => {
  const runtime = ManagedRuntime.make(
    Layer.provide(Layer.provideMerge(layer, Temporal.layer(options)), Logger.layer([]))
  )
  onTestFinished(() => runtime.dispose())
  await runtime.runPromise(Effect.void)
  return runtime
}
const worker = (taskList, own, options) =>
  open(Temporal.layerWorker({ taskList, workflows, shutdownGrace: 0, handlers: own, ...options }))

/** Temporal's own client. */
const nativeClient = async (namespace = "default") => {
  const connection = await Connection.connect({ address })
  onTestFinished(() => connection.close())
  return new Client({ connection, namespace }).workflow
}

it("can be started, shown, signalled and cancelled with Temporal's command, and read with ours", async () => {
  const { runPromise: run } = await worker("cli", [echo])
  const temporal = async (...args) => (await runProgram("temporal", ["workflow", ...args, "--address", address])).output
  const pulse = (...args) => runProgram("node", ["bin/pulse.js", ...args, "--temporal", address])
  await temporal("start", "--type", "Sum", "--task-queue", "cli", "-w", "by hand", "--input", "1")
  for (const value of ["2", "0"]) await temporal("signal", "-w", "by hand", "--name", "Note", "--input", value)
  expect(await run(Sum.result("by hand"))).toBe(3)

  await run(Story.execute({ story: "block", tag: "" }, { id: "shown", taskList: "cli" }))
  expect(await temporal("show", "-w", "shown", "--detailed")).toMatch(
    /workflowType.name: Story.*activityType.name: Act.*Result +\["a","b"\]/s
  )
  expect(await pulse("show", "shown")).toEqual({
    code: 0,
    output: expect.stringMatching(/Act +attempt 1 succeeded.*succeeded with \["a","b"\]/s)
  })

  await run(Tab.start({ tag: "cli", sum: 0 }, { id: "tab", taskList: "cli" }))
  expect(await temporal("update", "execute", "-w", "tab", "--name", "Add", "--input", "12")).toMatch(/Result +12/)
  expect(await temporal("describe", "-w", "tab")).toMatch(/pulse.state.Stage.*PulseLabels/s)

  const { result } = await run(Sum.start(0, { id: "unwanted", taskList: "cli" }))
  await temporal("cancel", "-w", "unwanted")
  expect((await failureOf(run(result))).reason._tag).toBe("Cancelled")
  expect(await pulse("task-lists")).toEqual({ code: 0, output: expect.stringMatching(/^cli +0 .*worker-/m) })
})

it("hands an attempt over at no cost, and keeps to a policy that has changed since", async () => {
  const seen = []
  const act = (ends) =>
    Act.implement(
      (_, { checkpoint, heartbeat, number }) => (
        seen.push({ attempt: number, checkpoint: checkpoint.value }),
        Effect.andThen(heartbeat(number), number === 1 ? Effect.fail({ status: 401 }) : ends)
      )
    )
  const policies = (text) =>
    Layer.provide(RetryPolicy.layerDirectory(folderWith({ "bank.json": text })), NodeServices.layer)
  const start = (ends, text) =>
    open(
      Layer.provide(
        Temporal.layerWorker({ taskList: "handover", workflows, shutdownGrace: 0, handlers: [act(ends)] }),
        policies(text)
      )
    )
  const first = await start(Effect.never, '{ "delay": 0, "retryableErrorCodes": [401] }')
  await first.runPromise(
    Call.start({ tag: "", does: [], options: { retry: "bank" } }, { id: "handover", taskList: "handover" })
  )
  await until(() => seen.length === 2)
  await first.dispose()
  const second = await start(Effect.succeed("done"), '{ "maxAttempts": 0 }')
  expect({ result: await second.runPromise(Call.result("handover")), seen }).toEqual({
    result: "done",
    seen: [
      { attempt: 1, checkpoint: undefined },
      { attempt: 2, checkpoint: 1 },
      { attempt: 2, checkpoint: 2 }
    ]
  })
})

it("charges no attempt to a worker that lacks its handler", async () => {
  const { runPromise: run } = await worker("unequal", [Chore.implement(() => Effect.never)], { concurrency: 1 })
  const options = { retry: { maxAttempts: 0 }, atMostOnce: true }
  const { id, result } = await run(Call.start({ tag: "", does: ["done"], options }, { taskList: "unequal" }))
  expect(await until(async () => (await run(Runs.describe(id))).parked)).toContain("has no handler for it")
  const parked = () => run(Runs.list({ status: "parked", taskList: "unequal" }))
  await until(async () => (await parked()).length > 0)
  expect(await parked()).toMatchObject([{ id, status: "parked" }])
  await worker("unequal", [echo])
  expect({ result: await run(result), parked: await parked() }).toEqual({ result: "done", parked: [] })
})

it("does not take a worker for lost while a step of its block waits for a slot", async () => {
  const seen = []
  const act = Act.implement(({ does: [name] }) =>
    Effect.map(Effect.sleep(seen.push("begins") === 3 ? 4000 : 0), () => (seen.push("ends"), name))
  )
  const { runPromise: run } = await worker("crowded", [act], { concurrency: 1, lease: "3 seconds" })
  expect(await run(Story.execute({ story: "wide block", tag: "" }, { taskList: "crowded" }))).toEqual(["slow", "b"])
  expect(seen).toEqual(["begins", "ends", "begins", "ends", "begins", "ends"])
})

it("confirms a flush only once no earlier heartbeat can overwrite it", async () => {
  const [front, earlier, seen] = [await startFront(), Promise.withResolvers(), []]
  front.holds.RecordActivityTaskHeartbeat = earlier.promise
  const act = Act.implement(
    Effect.fnUntraced(function* (_, { heartbeat }) {
      yield* Effect.promise(() => until(() => front.count("RecordActivityTaskHeartbeat") > 0))
      setTimeout(() => earlier.resolve(seen.push("the earlier heartbeat arrives")), 500)
      yield* heartbeat(7, { flush: true })
      return String(seen.push("the flush returns"))
    })
  )
  const layer = Temporal.layerWorker({ taskList: "flush", workflows, shutdownGrace: 0, handlers: [act] })
  const { runPromise: run } = await open(layer, { address: front.address })
  await run(Call.execute({ tag: "", does: [] }, { taskList: "flush" }))
  expect(seen).toEqual(["the earlier heartbeat arrives", "the flush returns"])
})

it("resumes an encrypted run of an earlier format, once, although the reply to its reset is lost", async () => {
  const [front, attempts] = [await startFront(), []]
  const encryption = { keys: [{ id: "a", key: Redacted.make(btoa("k".repeat(32))) }] }
  const chore = Chore.implement(({ name }) =>
    attempts.push(name) === 2 ? Effect.fail({ status: 502, message: "a secret" }) : Effect.succeed(name)
  )
  const layer = Temporal.layerWorker({ taskList: "lost reply", workflows, shutdownGrace: 0, handlers: [chore] })
  const { runPromise: run } = await open(layer, { address: front.address, namespace: "encrypted", encryption })
  const [id, workflow] = ["lost reply", await nativeClient("encrypted")]
  // Its second argument names no format.
  await workflow.start("Errand", { workflowId: id, taskQueue: id, args: [{ plot: "plain", tag: "" }, {}] })
  await failureOf(run(Errand.result(id)))
  front.losesReplyTo.ResetWorkflowExecution = true
  await run(Runs.resume(id))
  expect({ result: await run(Errand.result(id)), attempts, resets: front.count("ResetWorkflowExecution") }).toEqual({
    result: ["charge", "ship!", "mail"],
    attempts: ["charge", "ship!", "ship!", "mail"],
    resets: 1
  })
  expect((await run(Runs.history(id))).find(({ _tag }) => _tag === "Resumed").outcome.message).toContain("a secret")
  expect(inspect(await workflow.getHandle(id).fetchHistory(), { depth: null, maxArrayLength: null })).not.toContain(
    "a secret"
  )
})

it("lets either a resume or a body's restart have a failed run, whichever has begun first", async () => {
  const [front, reset, taskList] = [await startFront(), Promise.withResolvers(), "rivals"]
  let isDown = true
  const chore = Chore.implement(({ name }) => (isDown ? Effect.fail({ status: 502 }) : Effect.succeed(name)))
  const layer = Temporal.layerWorker({ taskList, workflows, shutdownGrace: 0, handlers: [chore] })
  const { runPromise: run } = await open(layer, { address: front.address })
  const [resumed, restarted, steps] = ["rivals: resumed", "rivals: restarted", ["charge", "ship!", "mail"]]
  for (const id of [resumed, restarted])
    await failureOf(run(Errand.execute({ plot: "plain", tag: id }, { id, taskList })))
  isDown = false
  const restart = (tag) => run(Story.execute({ story: "restarting", tag }, { taskList }))

  // A body gets this far, and then has no worker.
  const reserving = { workflowId: "rivals: attacher", taskQueue: `${taskList}/pulse-jobs` }
  const args = [{ workflow: Errand.name, id: restarted, ifExists: "restartIfFailed" }]
  const native = await nativeClient()
  await native.execute("pulse/attach", { ...reserving, args })
  expect((await failureOf(run(Runs.resume(restarted)))).reason.because).toBe("replaced")
  // Its second argument names no format.
  const earlier = { taskQueue: taskList, args: [{ story: "restarting", tag: restarted }, {}] }
  expect(await native.execute("Story", { ...earlier, workflowId: "rivals: earlier" })).toEqual(steps)
  expect((await run(Runs.history("rivals: earlier"))).map(({ _tag }) => _tag)).toEqual([
    "RunStarted",
    "ChildRequested",
    "ChildStarted",
    "ChildEnded",
    "RunEnded"
  ])
  expect(await restart(restarted)).toEqual(steps)

  front.holds.ResetWorkflowExecution = reset.promise
  const resume = run(Runs.resume(resumed))
  await until(() => front.count("ResetWorkflowExecution") > 0)
  const starts = front.count("StartWorkflowExecution")
  const rival = restart(resumed)
  // The body's own start, and two tries for the claim.
  await until(() => front.count("StartWorkflowExecution") >= starts + 3)
  reset.resolve()
  await resume
  expect(await run(Errand.result(resumed))).toEqual(steps)
  expect(await rival).toBeOneOf(["AlreadyExists", steps])
  expect((await run(Runs.history(resumed))).filter(({ _tag }) => _tag === "Resumed")).toHaveLength(1)
})

it("goes on across a deploy and a time with no worker as the other engines do", async () => {
  const { runPromise: run } = await open()
  const deploy = (file) =>
    worker(
      "deploys",
      [Act.implement(({ does: [result] }) => (result ? Effect.succeed(result) : Effect.fail({ status: 503 })))],
      {
        workflows: new URL(file, import.meta.url)
      }
    )
  const start = (id) => run(Changing.start(id, { id, taskList: "deploys" }))
  const has = (id, tag) => until(async () => (await run(Runs.history(id))).some(({ _tag }) => _tag === tag))
  const old = await deploy("before.ts")
  for (const id of ["marker", "added", "removed", "deadline"]) await start(id)
  const changed = ["other payloads", "other child", "other answer"]
  await Promise.all(changed.map(start))
  await run(Add.execute("other answer", 1))
  await Promise.all([
    ...["marker", "added", "removed", ...changed].map((id) => has(id, "TimerFired")),
    has("deadline", "ActivityFailed")
  ])
  await start("late").then(() => has("late", "TimerStarted"))
  await old.dispose()
  await has("late", "TimerFired")
  for (const id of ["marker", "added", "removed", "deadline", "late", ...changed]) await run(Note.send(id, 1))
  await Promise.all([start("itself"), start("continuing").then(() => run(Runs.cancel("continuing")))])
  const check = (file) => {
    const options = { taskList: "deploys", workflows: new URL(file, import.meta.url) }
    return run(Temporal.check([echo], options))
  }
  await until(async () => (await run(Runs.list({ taskList: "deploys", status: "running" }))).length === 10)
  const [ofOld, ofNew] = [await check("before.ts"), await check("after.ts")]
  expect({ ofOld, changed: ofNew.problems.map(({ id }) => id).sort() }).toEqual({
    ofOld: { checked: 10, problems: [] },
    changed: changed.toSorted()
  })
  await deploy("after.ts")
  const results = Object.fromEntries(
    ["marker", "deadline", "late", "itself", "continuing"].map((id) => [
      id,
      Effect.catch(Changing.result(id), ({ reason }) => Effect.succeed(reason._tag))
    ])
  )
  expect(await run(Effect.all(results))).toEqual({
    marker: 1,
    deadline: "gave up",
    late: null,
    itself: 5,
    continuing: "Cancelled"
  })
  for (const id of ["added", "removed"]) {
    expect(await run(Changing.result(id))).toBe(1)
    expect(await run(Runs.describe(id))).toMatchObject({ states: { Stage: 7 }, labels: { stage: "seven" } })
  }
  const whyParked = (id) => until(async () => (await run(Runs.describe(id))).parked)
  expect(await Promise.all(changed.map(whyParked))).toEqual([
    expect.stringContaining("step 1 with payload"),
    expect.stringContaining('other values where the code asks for child "Call"'),
    expect.stringContaining("does not give a request Add the answer")
  ])
  await Promise.all(changed.map((id) => run(Runs.terminate(id))))
})

it("undoes a run's steps, and tells late signals of Temporal's client, when deadlines pass with no worker", async () => {
  const [taskList, did, native] = ["past deadlines", [], await nativeClient()]
  const [id, early, late] = ["timed out", "early", "late"].map((name) => `${taskList}: ${name}`)
  const { runPromise: run } = await open()
  const act = Act.implement(({ does: [name] }) => Effect.sync(() => (did.push(name), name)))
  const start = (own, story, options) => run(Story.start({ story, tag: "" }, { id: own, taskList, ...options }))
  const has = (own, tag) => until(async () => (await run(Runs.history(own))).some(({ _tag }) => _tag === tag))
  const first = await worker(taskList, [act], { cachedRuns: 0 })
  await run(Call.execute({ tag: "", does: ["warm-up"] }, { taskList }))
  await start(id, "timeout, continued", { timeout: "5 seconds" })
  const { deadline, startedAt } = await run(Runs.describe(id))
  await Promise.all([run(Close.send(id)), start(early, "offer"), start(late, "offer")])
  await Promise.all([has(id, "ActivitySucceeded"), has(early, "TimerStarted"), has(late, "TimerStarted")])
  await first.dispose()
  await native.getHandle(early).signal("Note", 1)
  await Promise.all([has(id, "CancelRequested"), has(early, "TimerFired"), has(late, "TimerFired")])
  await native.getHandle(late).signal("Note", 2)
  expect({
    deadlines: [deadline, (await run(Runs.describe(id))).deadline],
    endedByTemporalAt: (await native.getHandle(id).describe()).raw.workflowExtendedInfo.executionExpirationTime
  }).toEqual({ deadlines: [startedAt + 5000, startedAt + 5000], endedByTemporalAt: null })
  await worker(taskList, [act], { cachedRuns: 0 })
  expect({
    reason: (await failureOf(run(Story.result(id)))).reason,
    did,
    offers: await run(Effect.forEach([early, late], (own) => Story.result(own)))
  }).toEqual({ reason: { _tag: "TimedOut", timeout: 5000 }, did: ["warm-up", "a", "undo a"], offers: [1, null] })
})

it("checks what waits on a task list, and starts by the definitions of a worker that has stopped", async () => {
  const { runPromise: run } = await open()
  const pulse = (...args) => runProgram("node", ["bin/pulse.js", ...args, "--temporal", address])
  const taskList = "checked"
  const mail = (payload) => Activity.make("Mail", { payload, taskList, atMostOnce: true }).implement(() => Effect.void)
  const chore = Chore.implement(({ name }) => (name === "ship!" ? Effect.fail({ status: 502 }) : Effect.succeed(name)))
  const old = await worker(taskList, [mail(Schema.String), chore])
  // The worker stops between the two halves of a resume: the query for its point, and the reset.
  const connection = await Connection.connect({ address })
  onTestFinished(() => connection.close())
  const resetLater = async (plot) => {
    const workflowId = `check: ${plot}`
    const { result } = await run(Errand.start({ plot, tag: "" }, { id: workflowId, taskList }))
    await run(Effect.andThen(plot === "signalled" ? Go.send(workflowId, 1) : Effect.void, Effect.flip(result)))
    const { eventId, place } = await new Client({ connection }).workflow.getHandle(workflowId).query(resumeQuery, {})
    const request = { namespace: "default", workflowExecution: { workflowId }, workflowTaskFinishEventId: eventId }
    return () =>
      connection.workflowService.resetWorkflowExecution({
        ...request,
        requestId: crypto.randomUUID(),
        reason: toReason(place)
      })
  }
  const resets = await Promise.all(["plain", "signalled"].map(resetLater))
  await old.dispose()
  await Promise.all(resets.map((reset) => reset()))
  await run(Signal.make("Go", Schema.String).send("check: signalled", "a"))
  await run(Sum.start(0, { id: "check: signal", taskList }))
  await until(
    async () => (await pulse("start", "Mail", '"a"', "--job", "--id", "check: job", "--delay", "1h")).code === 0
  )
  expect((await run(Runs.history("check: job")))[0].job).toMatchObject({ atMostOnce: true })

  await run(Signal.make("Note", Schema.String).send("check: signal", "a"))
  await worker("checked from", [echo])
  await run(
    Call.start({ tag: "", does: [], options: { taskList } }, { id: "check: attempt", taskList: "checked from" })
  )
  const check = (own) => run(Temporal.check(own, { taskList, workflows }))
  await until(async () => (await run(Runs.list({ idPrefix: "check: ", status: "running" }))).length === 5)
  await until(async () => (await run(Runs.describe("check: attempt"))).activities.length > 0)
  expect(await check([mail(Schema.Int)])).toEqual({
    checked: 5,
    problems: expect.arrayContaining([
      { id: "check: plain", message: 'Activity "Chore" is not among the handlers.' },
      { id: "check: signalled", message: expect.stringContaining('signal "Go", as stored') },
      { id: "check: signal", message: expect.stringContaining('signal "Note", as stored') },
      { id: "check: job", message: expect.stringContaining("Its payload, as stored") },
      { id: "check: attempt", message: 'Activity "Act" is not among the handlers.' }
    ])
  })
  const { problems } = await check([mail(Schema.String), echo, chore])
  expect(problems.map(({ id }) => id).sort()).toEqual(["check: signal", "check: signalled"])
  expect((await failureOf(run(Worker.check(handlers, { taskList })))).message).toContain("Temporal.check")
  await run(Effect.forEach(["signal", "job", "attempt", "plain", "signalled"], (id) => Runs.terminate(`check: ${id}`)))
})

it("starts one run for each tick of a schedule", async () => {
  const { runPromise: run } = await worker("scheduled", [echo], { workflows: new URL("scheduled.ts", import.meta.url) })
  const ticks = await until(async () => {
    const runs = await run(Runs.list({ idPrefix: "often@", status: "succeeded" }))
    return runs.length >= 2 && runs
  })
  expect({
    distinctTicks: new Set(ticks.map(({ id }) => id)).size,
    schedules: await run(Schedules.list)
  }).toMatchObject({ distinctTicks: ticks.length, schedules: [{ name: "often", workflow: "Call" }] })
  expect(await run(Schedules.remove("often"))).toBe(true)
})

it("starts the ticks before a pause that came with no worker, one after another, and none after it", async () => {
  const { runPromise: run } = await open()
  const options = { workflow: Call, every: "1 second", missed: "all", taskList: "outage" }
  const described = () => run(describeSchedule("outage"))
  await run(Schedules.create("outage", { ...options, payload: { tag: "", does: ["done"] } }))
  await until(async () => (await described()).pending.ticks >= 2)
  await run(Schedules.pause("outage"))
  const { nextTickAt, paused, pending } = await described()
  await until(async () => (await described()).skipped.count > 0)
  await worker("outage", [echo])
  await until(async () => (await described()).pending.ticks === 0)
  const ticks = Array.from({ length: pending.ticks + 1 }, (_, index) => tickId("outage", nextTickAt + 1000 * index))
  const runs = await Promise.all(ticks.map((id) => run(Effect.orElseSucceed(Runs.describe(id), () => undefined))))
  expect({ paused, started: runs.map(Boolean), isInOrder: runs[1].startedAt >= runs[0].endedAt }).toEqual({
    paused: true,
    started: ticks.map((_, index) => index < pending.ticks),
    isInOrder: true
  })
  await run(Schedules.create("outage", { ...options, taskList: "moved", payload: { tag: "", does: ["done"] } }))
  expect(await described()).toMatchObject({ paused: true })
  await run(Schedules.remove("outage"))
  expect(await described()).toBeUndefined()
})

it("runs jobs on a worker that has only their activity, by priority and in turn, and times their wait", async () => {
  const [started, taskList] = [[], "jobs"]
  const { promise: isFree, resolve: free } = Promise.withResolvers()
  const act = Act.implement(({ tag }) => Effect.promise(() => (started.push(tag), isFree.then(() => tag))))
  const { runPromise: run } = await open()
  const job = (tag, options) => run(Act.start({ tag, does: [] }, { taskList, ...options }))
  const impatient = await job("impatient", { timeouts: { scheduleToStart: 1 } })
  await open(Worker.layer({ taskList, concurrency: 1, shutdownGrace: 0, handlers: [act] }))
  expect((await failureOf(run(impatient.result))).code).toBe("SCHEDULE_TO_START_TIMEOUT")

  const [jobs, names] = [[], [..."-5aaaab1"]]
  for (const [waiting, name] of names.entries()) {
    jobs.push(await job(name, Number(name) ? { priority: Number(name) } : { fairness: name }))
    await until(async () => started.length > 0 && (await run(TaskList.describe(taskList))).backlog === waiting)
  }
  free()
  expect(await Promise.all(jobs.map(({ result }) => run(result)))).toEqual(names)
  expect(started.join("")).toMatch(/^-1a{0,2}ba{2,4}5$/)
})

it("parks at a request that does not fit its Schema, and refuses it once it is discarded", async () => {
  const { runPromise: run } = await worker("misfits", [echo])
  const tab = await run(Tab.start({ tag: "", sum: 1 }, { taskList: "misfits" }))
  const refusal = failureOf(run(Update.make("Add", { payload: Schema.String }).execute(tab.id, "two")))
  await until(() => run(discardParking(tab.id)))
  expect((await refusal).message).toContain("does not fit its Schema")
})

it("says that a namespace lacks the attribute for labels, as a worker starts, at a start and in a body", async () => {
  await runProgram("temporal", ["operator", "namespace", "create", "-n", "bare", "--address", address])
  const logs = recordLogs()
  const layer = Layer.provide(Temporal.layerWorker({ workflows, shutdownGrace: 0, handlers: [] }), logs.layer)
  const { runPromise: run } = await vi.waitFor(() => open(layer, { address, namespace: "bare" }), 30_000)
  expect(logs.lines.join()).toMatch(/"bare" lacks the search attribute PulseLabels.*temporal operator.*Cloud run: tcld/)
  const advice = expect.stringContaining("search-attribute create")
  const Tell = Activity.make("Tell", { payload: Runs.Ended })
  const hooked = Worker.layer({ handlers: [Runs.onEnd("tell", { start: Tell }), Tell.implement(() => Effect.void)] })
  expect((await failureOf(open(hooked, { address, namespace: "bare" }))).message).toContain("onEnd could start no run")
  const { reason } = await failureOf(run(Sum.start(0, { labels: { a: "b" } })))
  const { id } = await run(Tab.start({ tag: "bare", sum: 0 }))
  await until(async () => (await run(Runs.describe(id))).status === "parked")
  expect({ reason, parked: (await run(Runs.describe(id))).parked }).toEqual({
    reason: { _tag: "Invalid", message: advice },
    parked: advice
  })
})

it("ends all the runs whose starts have just been acknowledged", async () => {
  const [{ runPromise: run }, taskList] = [await open(), "just started"]
  const starts = Array.from({ length: 100 }, () => ({ payload: 0, taskList }))
  const { ids } = await run(Effect.andThen(Sum.startMany(starts), Runs.terminateAll({ taskList })))
  expect(ids).toHaveLength(100)
})

it.each([
  ["cancelAll", Runs.cancelAll, "RequestCancelWorkflowExecution"],
  ["terminateAll", Runs.terminateAll, "TerminateWorkflowExecution"]
])("spares the run that takes the id of a listed one during %s", async (verb, endAll, request) => {
  const [front, sent, id] = [await startFront(), Promise.withResolvers(), `replaced during ${verb}`]
  const { runPromise: run } = await open(Layer.empty, { address: front.address })
  const start = Sum.start(0, { id, taskList: id, ifExists: "restartIfFailed" })
  await run(start)
  front.holds[request] = sent.promise
  const ending = run(endAll({ taskList: id }))
  await until(() => front.count(request) > 0)
  await run(Effect.andThen(Runs.terminate(id), start))
  sent.resolve()
  const [{ ids }, { cancelRequested, status }] = [await ending, await run(Runs.describe(id))]
  expect({ ids, status, isCancelled: Boolean(cancelRequested) }).toEqual({
    ids: [],
    status: "running",
    isCancelled: false
  })
  await run(Runs.terminate(id))
})

it("says what it cannot do", async () => {
  const { runPromise: run } = await worker("refusals", [echo])
  const call = (does, options = {}) => Call.execute({ tag: "", does, options }, { taskList: "refusals" })
  const refusals = [
    [Runs.purge({ olderThan: 0 }), "retention"],
    [Sum.start(0, { id: "é".repeat(600) }), "at most 1000 bytes"],
    [Activity.make("Long", { retention: "30 days" }).start(), 'for 30d, but namespace "default" removes them after 1d'],
    [TaskList.tallies(), "keeps no counts"],
    [call(["x".repeat(2_050_000)]), "above the limit of 2000000"],
    [call(["large"]), "above the limit of 2000000"]
  ]
  await run(Effect.tap(Activity.make("Brief", { retention: "1 hour" }).start(), ({ id }) => Runs.terminate(id)))
  for (const [effect, words] of refusals) expect((await failureOf(run(effect))).message).toContain(words)
})

it("refuses wiring that cannot work, when it starts", async () => {
  const stray = Workflow.make("Stray").implement(() => Effect.void)
  const kept = Activity.make("Kept", { retention: { failed: Infinity } }).implement(() => Effect.void)
  const needsNode = `${folderWith({ "flows.mjs": `import "node:fs"; export { handlers } from ${JSON.stringify(workflows.pathname)}` })}/flows.mjs`
  const mistakes = [
    [() => open(Worker.layer({ handlers })), 'workflow "Call" runs from a bundle'],
    [() => open(Worker.layer({ handlers: [kept] })), /"Kept" keeps its runs for ever.*--retention/],
    [() => worker("wiring", [stray]), 'workflow "Stray" runs from a bundle'],
    [() => worker("wiring", [], { workflows: "missing.ts" }), "missing.ts cannot be loaded"],
    [() => worker("wiring", [], { workflows: needsNode }), /cannot be bundled.*node:fs/s],
    [() => open(Layer.empty, { address, namespace: "nowhere" }), "nowhere is not found"]
  ]
  for (const [start, words] of mistakes) expect((await failureOf(start())).message).toMatch(words)
  const error = await failureOf(
    open(Layer.empty, { address, tls: false, namespace: "nowhere", apiKey: Redacted.make("marker") })
  )
  expect(inspect(error, { depth: 9 })).not.toContain("marker")
})

it("carries over continueAsNew no key of either kind that does not fit", () => {
  const [keys, keyless] = ["a", "b"].map((name) => Array.from({ length: 2000 }, (_, n) => `${name}${n}`.padStart(97)))
  const beside = (bytes) => keysToCarry({ keys, keyless }, "x".repeat(bytes - 2))
  expect(beside(1_995_000)).toEqual({ keys: [], keyless: keyless.slice(-50) })
  expect(beside(1_799_990)).toEqual({ keys: keys.slice(-1000), keyless: keyless.slice(-1000) })
})
