// Limits and pauses on Temporal. test/behaviour has what limits share with the other engines.
import { readFileSync } from "node:fs"
import { Client, Connection } from "@temporalio/client"
import { historyFromJSON } from "@temporalio/common/proto-utils"
import { Worker as NativeWorker } from "@temporalio/worker"
import { Effect, Layer, Logger, ManagedRuntime, Redacted } from "effect"
import { Activity, Runs, TaskList } from "effect-pulse"
import * as Temporal from "effect-pulse/Temporal"
import { afterAll, expect, inject, it, vi } from "vitest"
import { bundle } from "../../src/temporal/worker/bundle.ts"
import { payloadsIn } from "../../src/temporal/connection/codec.ts"
import { Gate, newGate } from "../../src/temporal/sandbox/Gate.ts"
import { gateOfLimit } from "../../src/temporal/protocol/gateProtocol.ts"
import { pausesOf } from "../../src/temporal/protocol/pauseLog.ts"
import { Act, Call } from "../behaviour/workflows.ts"
import { failureOf } from "../support/clients.ts"
import { run as runProgram } from "../support/processes.ts"
import { tags } from "../support/world.ts"

const address = inject("temporalAddress")
const workflows = new URL("../behaviour/workflows.ts", import.meta.url)
const until = (condition) => vi.waitUntil(condition, { timeout: 30_000, interval: 100 })

const runtimes = []
afterAll(() => Promise.all(runtimes.map((runtime) => runtime.dispose())))
const open = async (layer = Layer.empty, options = { address }) => {
  const runtime = ManagedRuntime.make(
    Layer.provide(Layer.provideMerge(layer, Temporal.layer(options)), Logger.layer([]))
  )
  runtimes.push(runtime)
  await runtime.runPromise(Effect.void)
  return runtime
}
const worker = (taskList, handlers) => open(Temporal.layerWorker({ taskList, workflows, shutdownGrace: 0, handlers }))
const replay = async (history, id) => {
  const workflowBundle = await Effect.runPromise(bundle(workflows.pathname, { lease: 10_000, policies: [] }))
  await NativeWorker.runReplayHistory({ workflowBundle }, history, id)
}

it.concurrent("holds a limit over two task lists and workers with other keys, and its waiters take no slot", async () => {
  const [running, seen] = [new Set(), []]
  const { promise: isFree, resolve: free } = Promise.withResolvers()
  const act = Act.implement(({ does, tag }) =>
    Effect.acquireUseRelease(
      Effect.sync(() => does.length > 0 && seen.push(running.add(tag).size)),
      () =>
        Effect.as(
          does.length > 0
            ? Effect.delay(
                Effect.promise(() => isFree),
                30
              )
            : Effect.void,
          tag
        ),
      () => Effect.sync(() => running.delete(tag))
    )
  )
  const limit = { name: "shared", key: "ada@example.com", concurrency: 2 }
  const apps = await Promise.all(
    ["left", "right"].map(async (taskList) => {
      const encryption = { keys: [{ id: taskList, key: Redacted.make(btoa(taskList.padEnd(32))) }] }
      const layer = Temporal.layerWorker({ taskList, workflows, concurrency: 3, handlers: [act] })
      const { runPromise: run } = await open(layer, { address, namespace: "limits", encryption })
      return (tag, does, options) => run(Call.execute({ tag, does, options }, { taskList }))
    })
  )
  const names = Array.from({ length: 12 }, (_, index) => String(index))
  const results = Promise.all(names.map((tag) => apps[tag % 2](tag, ["limited"], { limit })))
  await until(() => running.size === 2)
  expect(await Promise.all(apps.map((call) => call("free", [], {})))).toEqual(["free", "free"])
  free()
  expect({ results: await results, starts: seen.length, most: Math.max(...seen) }).toEqual({
    results: names,
    starts: 12,
    most: 2
  })
  const show = ["workflow", "show", "-w", gateOfLimit(limit), "-n", "limits", "-o", "json", "--address", address]
  const history = historyFromJSON(JSON.parse((await runProgram("temporal", show)).output))
  const texts = Array.from(payloadsIn(history), ({ data }) => Buffer.from(data).toString()).join()
  expect(texts).toMatch(/^(?!.*ada@).*"ticket"/s)
  await replay(history, gateOfLimit(limit))
})

it.concurrent("pauses a list or an activity, also with no worker, and counts that against no scheduleToStart", async ({
  onTestFinished
}) => {
  const [taskList, started, mail] = ["paused", [], { activity: "Act" }]
  const { runPromise: run } = await open()
  const options = { taskList: "paused", timeouts: { scheduleToStart: 1500 }, retry: { maxAttempts: 0 } }
  const call = (tag) => run(Call.start({ tag, does: [], options }, { taskList: "pausing" }))
  const pauses = [
    TaskList.pause(taskList),
    TaskList.pause(taskList, mail),
    TaskList.pause(taskList, { activity: "Other" })
  ]
  const [areNew] = await Promise.all([run(Effect.all(pauses, { concurrency: 3 })), worker("pausing", [])])
  const unserved = [await call("unserved"), await run(Act.start({ tag: "job", does: [] }, options))]
  const cancelled = await call("cancelled")
  expect({ areNew, isNew: await run(pauses[0]) }).toEqual({ areNew: [true, true, true], isNew: false })

  // Neither ending of their workflow ends the pauses. A worker starts a terminated one again, out of retention's reach.
  const connection = await Connection.connect({ address })
  onTestFinished(() => connection.close())
  const log = new Client({ connection }).workflow.getHandle(pausesOf(taskList))
  await log.terminate()
  const Relay = Activity.make("Relay", { timeouts: { startToClose: 1000 }, retry: { maxAttempts: 0 } })
  await worker(taskList, [
    Act.implement(({ tag }) => Effect.sync(() => (started.push(tag), tag))),
    Relay.implement(() => Effect.asVoid(Act.execute({ tag: "inner", does: [] })))
  ])
  const relay = await run(Relay.start(undefined, { taskList }))
  const served = await call("served")
  await until(async () => (await log.describe()).status.name === "RUNNING")
  await log.cancel()
  const closing = { ...options, timeouts: { scheduleToClose: 3000 } }
  const closed = failureOf(run(Call.execute({ tag: "closed", does: [], options: closing }, { taskList: "pausing" })))
  await run(Runs.cancel(cancelled.id))
  expect(await run(Effect.all([TaskList.unpause(taskList), TaskList.unpause(taskList)]))).toEqual([true, false])
  await until(async () => (await run(Runs.describe(relay.id))).activities[0]?.pausedCall === "Act")
  expect({
    closed: (await closed).code,
    cancelled: (await failureOf(run(cancelled.result))).reason._tag,
    started,
    waiting: (await run(Runs.describe(served.id))).activities,
    paused: (await run(TaskList.list))
      .find(({ name }) => name === taskList)
      .pauses.map(({ activity }) => activity)
      .sort()
  }).toMatchObject({
    closed: "SCHEDULE_TO_CLOSE_TIMEOUT",
    cancelled: "Cancelled",
    started: [],
    waiting: [{ state: "queued", attempt: 1 }],
    paused: ["Act", "Other"]
  })

  await run(TaskList.unpause(taskList, mail))
  await run(relay.result)
  expect(started).toContain("inner")
  const runs = [...unserved, served]
  expect(await run(Effect.all(runs.map(({ result }) => result)))).toEqual(["unserved", "job", "served"])
  for (const { id } of runs)
    expect(tags(await run(Runs.history(id)))).toEqual([
      "RunStarted",
      "ActivityScheduled",
      "ActivitySucceeded",
      "RunEnded"
    ])
})

it("replays a history of format 2 in which a call has failed for its limit", async () => {
  const history = historyFromJSON(
    JSON.parse(readFileSync(new URL("../fixtures/format-2/limit.json", import.meta.url), "utf8"))
  )
  await expect(replay(history, "limited")).resolves.toBeUndefined()
})

const holding = (holder, version, shares) => ({ holder, version, shares, lease: 10_000 })

it("keeps a silent worker's share until its attempt has had time to stop, whatever old messages come", () => {
  const [gate, one] = [new Gate(newGate(0)), { concurrency: 1 }]
  const asks = (holder, version, now) => gate.ask(holding(holder, version, 0), [{ ...one, ticket: "t" }], now)
  const [first, repeated] = [asks("a", 2, 0), asks("a", 2, 0)]
  gate.hold(holding("a", 1, 0), 1000)
  const [early, afterLease] = [asks("b", 1, 15_999), asks("b", 2, 16_000)]
  expect({ first, repeated, early, afterLease }).toEqual({ first: [0], repeated: [], early: [null], afterLease: [0] })
})

it("lets no newcomer pass the lobby, calls 10,000 waiters within its rate and a small state, and then ends", () => {
  const bounds = { concurrency: 50, spacing: 20 }
  let [gate, now, version, lobby, largest] = [new Gate(newGate(0)), 0, 0, 0, 0]
  const starts = []
  const ask = (ticket) => {
    const [startsIn] = gate.ask(holding("a", ++version, 0), [{ ...bounds, ticket }], now)
    if (startsIn === null) lobby++
    else starts.push(now + startsIn)
    gate.hold(holding("a", ++version, 0), now)
    return startsIn
  }
  for (let count = 0; count < 10_000; count++) ask()
  now = 5000
  expect(ask()).toBe(null)
  for (let step; (step = gate.next(now))._tag !== "End";) {
    if (step._tag === "Wait") now = step.until
    else {
      const tickets = Array.from({ length: Math.min(step.most, lobby) }, () => [`turn ${lobby--}`, 10_000])
      gate.called({ tickets, isEmpty: tickets.length < step.most }, (now += step.firstIn + 50))
      largest = Math.max(largest, JSON.stringify(gate.state).length)
      gate = new Gate(JSON.parse(JSON.stringify(gate.state)))
      for (const [ticket] of tickets) ask(ticket)
    }
  }
  expect({
    starts: starts.length,
    closest: Math.min(...starts.slice(1).map((at, index) => at - starts[index])),
    isSmall: largest < 2000,
    endsSoon: now - starts.at(-1) < 35_000
  }).toEqual({ starts: 10_001, closest: 20, isSmall: true, endsSoon: true })
})
