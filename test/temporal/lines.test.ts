// `inOrder` on Temporal. test/behaviour has what it shares with the other engines.
import { Client, Connection } from "@temporalio/client"
import { Effect, Layer, Logger, ManagedRuntime, Redacted } from "effect"
import { Runs } from "effect-pulse"
import * as Temporal from "effect-pulse/Temporal"
import { afterAll, beforeAll, expect, inject, it, vi } from "vitest"
import { wouldLeaveLine } from "../../src/runtime/contract/lines.ts"
import { Engine } from "../../src/runtime/contract/service.ts"
import { lineBounds } from "../../src/temporal/client/lineRoom.ts"
import { payloadsIn } from "../../src/temporal/connection/codec.ts"
import { lineIdOf, lineWorkflow, newLine } from "../../src/temporal/protocol/lineProtocol.ts"
import { Act, Call, Story, Sum } from "../behaviour/workflows.ts"
import { startFront } from "./front.ts"

const [address, taskList] = [inject("temporalAddress"), "lines"]
const workflows = new URL("../behaviour/workflows.ts", import.meta.url)
const until = (condition) => vi.waitUntil(condition, { timeout: 30_000, interval: 100 })

const runtimes = []
const open = async (layer, options) => {
  const runtime = ManagedRuntime.make(
    Layer.provide(Layer.provideMerge(layer, Temporal.layer({ address, ...options })), Logger.layer([]))
  )
  runtimes.push(runtime)
  await runtime.runPromise(Effect.void)
  return runtime.runPromise
}

/** An attempt notes its last action. It fails if its first is a status, but only the first time for each tag. */
const did = {}
const act = Act.implement(({ does, tag }) => {
  const isFirst = (did[tag] ??= []).push(does.at(-1)) === 1
  return isFirst && /^\d{3}$/.test(does[0]) ? Effect.fail({ status: 404 }) : Effect.succeed(does.at(-1))
})
const worker = (list, options?) =>
  open(Temporal.layerWorker({ taskList: list, workflows, shutdownGrace: 0, handlers: [act] }), options)

let [run, native] = []
beforeAll(async () => {
  run = await worker(taskList)
  native = new Client({ connection: await Connection.connect({ address }) })
})
afterAll(() => Promise.all([...runtimes.map((runtime) => runtime.dispose()), native.connection.close()]))

const start = (tag, name, options?) =>
  Act.start({ tag, does: [name] }, { id: `${tag} ${name}`, taskList, inOrder: tag, ...options })
const placeOf = (id) => Effect.map(Runs.describe(id), ({ inOrder }) => inOrder)

it("refuses a start of a full line before it stores the run, and still attaches", async ({ onTestFinished }) => {
  const [tag, real] = ["full", { ...lineBounds }]
  await run(start(tag, "first", { taskList: "lines full" }))
  onTestFinished(() => void Object.assign(lineBounds, real))
  Object.assign(lineBounds, { events: 1, wait: 1 })
  const other = await open(Layer.empty)
  const reasonOf = (effect) => other(Effect.map(Effect.flip(effect), ({ reason }) => reason._tag))
  expect({
    refused: await reasonOf(start(tag, "second")),
    stored: await reasonOf(Runs.describe(`${tag} second`)),
    attached: (await other(start(tag, "first", { taskList: "lines full" }))).id
  }).toEqual({ refused: "StoreFailed", stored: "NotFound", attached: `${tag} first` })
  await run(Runs.terminate(`${tag} first`))
})

it("serves a line without the stack that the SDK would take for each signal", async () => {
  const tag = "stackless"
  await run(Effect.flatMap(start(tag, "first"), ({ result }) => result))
  expect(await native.workflow.getHandle(lineIdOf({ key: tag })).query("__stack_trace")).not.toContain("at ")
})

it("fixes places with no worker, through lost replies and a client's death, and hides the key", async () => {
  const [tag, front] = ["ada@example.com", await startFront()]
  const encryption = { keys: [{ id: "lines", key: Redacted.make(btoa("lines".padEnd(32))) }] }
  const options = { namespace: "limits", encryption }
  const client = await open(Layer.empty, { ...options, address: front.address })
  const own = (name) => start(tag, name, { id: `unserved ${name}`, taskList: "lines unserved" })
  const joins = () => front.count("SignalWithStartWorkflowExecution")
  const cutShort = async (name) => {
    const [before, controller] = [joins(), new AbortController()]
    front.holds.SignalWithStartWorkflowExecution = new Promise(() => {})
    const started = client(own(name), { signal: controller.signal }).catch(() => {})
    await until(() => joins() > before)
    controller.abort()
    await started
  }

  front.losesReplyTo.SignalWithStartWorkflowExecution = true
  const first = client(own("first"))
  await until(() => joins() > 1)
  front.losesReplyTo = {}
  await first
  await cutShort("abandoned")
  await cutShort("repeated")
  await client(own("repeated"))
  await client(own("third"))
  await until(async () => (await client(placeOf("unserved first"))).waiting === 2)
  expect(await client(placeOf("unserved third"))).toEqual({
    key: tag,
    onFailure: "hold",
    behind: { id: "unserved first", status: "running", holds: false, ahead: 2 }
  })

  await worker("lines unserved", options)
  await client(Act.result("unserved abandoned"))
  expect(did[tag]).toEqual(["first", "repeated", "third", "abandoned"])
  const { workflow } = new Client({ connection: native.connection, namespace: "limits" })
  for (const id of [lineIdOf({ key: tag }), "unserved third"]) {
    const history = await workflow.getHandle(id).fetchHistory()
    const texts = Array.from(payloadsIn(history), ({ data }) => Buffer.from(data).toString())
    expect(texts + JSON.stringify(history)).not.toContain("ada@")
  }
})

it.concurrent("keeps a line held after its failed run has been removed, until that is dismissed", async () => {
  const [tag, id] = ["removed", "removed 404"]
  await run(start(tag, "404"))
  const next = await run(start(tag, "next"))
  const held = async () => (await run(Engine.use(({ heldLines }) => heldLines))).find((each) => each.id === id)
  await until(held)
  await native.workflowService.deleteWorkflowExecution({ namespace: "default", workflowExecution: { workflowId: id } })
  await until(() => run(Effect.isFailure(Runs.describe(id))))
  const line = native.workflow.getHandle(lineIdOf({ key: tag }))
  const checks = async () =>
    (await line.fetchHistory()).events.filter((event) => event.activityTaskCompletedEventAttributes).length
  const before = await checks()
  await line.signal("ended", { id, runId: "" })
  await until(async () => (await checks()) > before)
  expect({ held: await held(), place: await run(placeOf(next.id)), did: did[tag] }).toMatchObject({
    held: { workflow: "Act", status: "failed", waiting: 1 },
    place: { behind: { id, status: "failed", holds: true, ahead: 1 } },
    did: ["404"]
  })
  expect({ isDismissed: await run(Runs.dismiss(id)), next: await run(next.result), held: await held() }).toEqual({
    isDismissed: true,
    next: "next",
    held: undefined
  })
})

it.concurrent("keeps a place through Temporal's own reset, and goes on after its own termination", async () => {
  const tag = "native"
  await run(Sum.start(0, { id: tag, taskList, inOrder: tag }))
  const ordered = { taskList, inOrder: tag, timeout: "1 hour" }
  const [reset, last] = [await run(Call.start({ tag, does: ["reset"] }, ordered)), await run(start(tag, "last"))]
  const taskOf = async (id) =>
    (await native.workflow.getHandle(id).fetchHistory()).events.find(
      (each) => each.workflowTaskCompletedEventAttributes
    )
  await native.workflowService.resetWorkflowExecution({
    namespace: "default",
    workflowExecution: { workflowId: reset.id },
    workflowTaskFinishEventId: (await until(() => taskOf(reset.id))).eventId,
    requestId: crypto.randomUUID()
  })
  await until(() => taskOf(reset.id))
  const [{ deadline }, check] = await run(
    Effect.all([Runs.describe(reset.id), Temporal.check([act], { workflows, taskList })])
  )
  expect({ deadline, problems: check.problems }).toEqual({ deadline: undefined, problems: [] })
  await native.workflow.getHandle(tag).terminate()
  await run(last.result)
  const after = await run(Runs.describe(reset.id))
  expect({ did: did[tag], timeout: after.deadline - after.inOrder.dueAt }).toEqual({
    did: ["reset", "last"],
    timeout: 3_600_000
  })
})

it.concurrent("keeps its order and its hold when Temporal's own tools terminate a line, which ours refuse", async () => {
  const [tag, line] = ["lost", lineIdOf({ key: "lost" })]
  const terminateLine = () => native.workflow.getHandle(line).terminate()
  const first = await run(start(tag, "404"))
  await run(Effect.andThen(Effect.flip(first.result), start(tag, "second")))
  const refusal = await run(Effect.flip(Runs.terminate(line)))
  await terminateLine()
  const third = await run(start(tag, "third"))
  await until(async () => (await run(Engine.use(({ heldLines }) => heldLines))).some(({ id }) => id === first.id))
  const { behind } = await run(placeOf(third.id))
  await terminateLine()
  await run(Effect.andThen(Runs.dismiss(first.id), third.result))
  expect({ refusal: refusal.reason._tag, behind, did: did[tag] }).toEqual({
    refusal: "NotFound",
    behind: { id: first.id, status: "failed", holds: true, ahead: 2 },
    did: ["404", "second", "third"]
  })
})

it.concurrent("resumes a parent with the children that it cancelled as they waited, in their order", async () => {
  const tag = "resumed parent"
  const parent = await run(Story.start({ story: "children in order", tag }, { taskList }))
  await run(Effect.flip(parent.result))
  await run(Runs.resume(parent.id))
  await run(Story.result(parent.id))
  expect(did[tag]).toEqual(["0", "0", "1", "2", "3"])
})

it.concurrent("forwards no signal over a run that has come to hold its line meanwhile", async () => {
  const [tag, id] = ["forwarded", "forwarded 404"]
  await run(Effect.flip(Call.execute({ tag, does: ["404"] }, { id, taskList, inOrder: tag })))
  const request = { workflow: "Call", id, taskList, payload: { tag, does: ["late"] } }
  const forwarded = { to: id, signal: "Note", value: 1, turn: ["an earlier run", 0] }
  const forward = Engine.use((engine) => engine.startOrSignal({ ...request, delay: 0, timeout: Infinity }, forwarded))
  const [{ reason }, { inOrder }] = await run(Effect.all([Effect.flip(forward), Runs.describe(id)]))
  expect({ reason, inOrder }).toMatchObject({ reason: wouldLeaveLine(id).reason, inOrder: { holds: true } })
  await run(Runs.dismiss(id))
})

it.concurrent("keeps a long line in pages, and passes over the runs that are gone", async () => {
  const [tag, line] = ["long", lineIdOf({ key: "long" })]
  const gone = Array.from({ length: 498 }, (_, index) => ({ id: "gone", runId: crypto.randomUUID(), place: index + 2 }))
  const { firstExecutionRunId: runId } = await native.workflow.start("unserved", {
    workflowId: tag,
    taskQueue: "nobody"
  })
  const state = {
    ...newLine(),
    head: { first: { id: tag, runId, isReleased: true }, taken: 1 },
    waiting: gone,
    places: 499
  }
  await native.workflow.start(lineWorkflow, { workflowId: line, taskQueue: "pulse/gates", args: [state] })
  const runs = await run(Effect.forEach(["one", "two", "three"], (name) => start(tag, name)))
  await until(
    async () =>
      (await native.workflow.getHandle(line).fetchHistory()).events[0].workflowExecutionStartedEventAttributes
        .continuedExecutionRunId
  )
  const places = await run(Effect.forEach(runs, ({ id }) => placeOf(id)))
  expect(places.map(({ behind }) => behind.ahead)).toEqual([499, 500, 501])
  await native.workflow.getHandle(tag).terminate()
  await native.workflow.getHandle(line).signal("ended", { id: tag, runId })
  await run(runs[2].result)
  expect(did[tag]).toEqual(["one", "two", "three"])
})
