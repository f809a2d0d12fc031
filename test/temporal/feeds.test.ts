// The record of a run's feeds. Each test plays the worker, so that it decides which attempt holds the task.
import { Effect, Exit, Redacted, Schema, Scope, Stream } from "effect"
import { Feed, Keys } from "effect-pulse"
import * as Temporal from "effect-pulse/Temporal"
import { expect, inject, it, onTestFinished } from "vitest"
import { makeKeyring } from "../../src/encryption/Keyring.ts"
import { readFeed } from "../../src/temporal/client/feeds.ts"
import { connect } from "../../src/temporal/connection/link.ts"
import { millisOf } from "../../src/temporal/history/nativeEvents.ts"
import { keepSweepingFeeds, sweepFeeds } from "../../src/temporal/operating/feeds.ts"
import { feedBounds, feedRecordOf, feedType } from "../../src/temporal/protocol/feedLog.ts"
import { feedSink } from "../../src/temporal/worker/feeds.ts"
import { startFront } from "./front.ts"

const [address, namespace] = [inject("temporalAddress"), "feeds"]
const encryption = { keys: [{ id: "feeds", key: Redacted.make(btoa("k".repeat(32))) }] }
const Words = Feed.make("Words", Schema.String)
const failure = { applicationFailureInfo: {} }
const run = Effect.runPromise
const client = (options) => (effect) => run(Effect.provide(effect, Temporal.layer({ address, namespace, ...options })))
const read = async (id) =>
  (await client({ encryption })(Stream.runCollect(Words.read(id)))).map(
    ({ attempt, value = "(retried)" }) => `${attempt} ${value.slice(0, 20)}`
  )
const eventually = (read) => expect.poll(read, { timeout: 30_000, interval: 100 })

const startRun = async (id, options = { encryption }) => {
  const scope = Scope.makeUnsafe()
  onTestFinished(() => run(Scope.close(scope, Exit.void)))
  const keyring = await run(makeKeyring(options.encryption))
  const link = await run(
    Scope.provide(connect({ address: options.address ?? address, tls: false }, namespace, keyring), scope)
  )
  const { workflow, workflowService: service } = link.client
  const handle = await workflow.start("Played", { workflowId: id, taskQueue: id })
  const execution = { workflowId: id, runId: handle.firstExecutionRunId }
  const queue = { namespace, taskQueue: { name: id } }
  const decide = async (command) => {
    const { taskToken } = await service.pollWorkflowTaskQueue(queue)
    await service.respondWorkflowTaskCompleted({ namespace, taskToken, commands: [command] })
  }
  const attempt = async (spec, via = link) => {
    const activity = { activityId: "step", activityType: { name: "Say" }, retryPolicy: { maximumAttempts: 1 } }
    await decide({
      commandType: 1,
      scheduleActivityTaskCommandAttributes: { ...activity, ...queue, startToCloseTimeout: { seconds: 600 } }
    })
    const { scheduledTime, taskToken } = await service.pollActivityTaskQueue(queue)
    const info = { activityId: "step", workflowExecution: execution, scheduledTimestampMs: millisOf(scheduledTime) }
    const input = { key: "call", scheduled: {}, spec: { runId: id, number: 1, ...spec } }
    const sink = feedSink(via, { info, cancellationSignal: new AbortController().signal }, input)
    const write = (serial, ...words) => {
      const text = JSON.stringify({ value: words.map((word) => ["Words", word]) })
      return run(sink.appendToFeed({ serial, text, bytes: words.join("").length }))
    }
    return { info, write, lose: () => service.respondActivityTaskFailed({ namespace, taskToken, failure }) }
  }
  const record = workflow.getHandle(feedRecordOf(execution.runId))
  const status = () =>
    record.describe().then(
      ({ status }) => status.name,
      ({ name }) => name
    )
  const fail = () => decide({ commandType: 5, failWorkflowExecutionCommandAttributes: { failure } })
  return { attempt, execution, fail, handle, link, record, status }
}

it("drops a repeated batch, and all that an attempt sends after its successor", async () => {
  const { attempt, handle, record } = await startRun("stale")
  const first = await attempt()
  for (const [serial, word] of [
    [0, "a"],
    [0, "a"],
    [1, "b"],
    [0, "a"]
  ])
    await first.write(serial, word)
  await first.lose()
  const second = await attempt({ handedOver: true })
  expect(await first.write(2, "refused")).toEqual({ _tag: "Interrupted" })
  await second.write(0)
  // This batch was under way when its attempt lost the task.
  const late = { call: "call", scheduledAt: first.info.scheduledTimestampMs, number: 1, serial: 2 }
  await record.signal(feedType, { ...late, values: [["Words", "late"]] })
  await second.write(1, "c")
  await handle.terminate()
  expect(await second.write(2, "ended")).toEqual({ _tag: "Interrupted" })
  expect(await read("stale")).toEqual(["1 a", "1 b", "2 (retried)", "2 c"])
})

it("gives each value once when a reply is lost and the namespace has no room for a long poll", async () => {
  const front = Object.assign(await startFront(), { isCrowded: true })
  const { attempt, handle, link } = await startRun("crowded", { address: front.address, encryption })
  const seen = []
  const reader = run(
    Stream.runForEach(readFeed(link, "crowded"), ({ values }) => Effect.sync(() => seen.push(values[0][1])))
  )
  const { write } = await attempt()
  front.losesReplyTo.SignalWithStartWorkflowExecution = true
  const written = write(0, "a")
  await eventually(() => seen).toEqual(["a"])
  front.losesReplyTo = {}
  await written
  await write(1, "b")
  await eventually(() => seen).toEqual(["a", "b"])
  front.isCrowded = false
  await write(2, "c")
  await handle.terminate()
  await reader
  expect(seen).toEqual(["a", "b", "c"])
})

it.for(["StartWorkflowExecution", "SignalWithStartWorkflowExecution"])(
  "drops a first batch whose %s is under way until a retry has begun and written nothing",
  async (request) => {
    const [id, front, held] = [`late ${request}`, await startFront(), Promise.withResolvers()]
    const { attempt, handle, link } = await startRun(id, { address: front.address, encryption })
    const [first, before] = [await attempt(), front.count(request)]
    front.holds[request] = held.promise
    const written = first.write(0, "stale")
    await eventually(() => front.count(request)).toBe(before + 1)
    await first.lose()
    // Another worker's attempt does not wait for its turn behind this one.
    await (await attempt({ number: 2 }, { ...link, client: Object.create(link.client) })).write(0)
    held.resolve()
    await written
    await handle.terminate()
    expect(await read(id)).toEqual([])
  }
)

it("makes no record for the retry of a run that has written nothing", async () => {
  const { attempt, handle, status } = await startRun("silent")
  expect(await (await attempt({ number: 2 })).write(0)).toBe(undefined)
  await handle.terminate()
  expect({ events: await read("silent"), record: await status() }).toEqual({
    events: [],
    record: "WorkflowNotFoundError"
  })
})

it("tells a reader that the record is gone, and not the run", async () => {
  const { attempt, handle, link, record } = await startRun("deleted")
  await (await attempt()).write(0, "one")
  const workflowExecution = { workflowId: record.workflowId }
  const remove = async () => {
    await link.client.workflowService.deleteWorkflowExecution({ namespace, workflowExecution })
    await eventually(() => record.describe().catch(({ name }) => name)).toBe("WorkflowNotFoundError")
    await handle.terminate()
  }
  const reading = Stream.runForEach(readFeed(link, "deleted", undefined), () => Effect.promise(remove))
  const { reason } = await run(Effect.flip(reading))
  expect(reason).toEqual({ _tag: "Invalid", message: expect.stringContaining("its feeds were removed") })
})

it("encrypts the values, and counts them under their key", async () => {
  const options = { encryption: { keys: [{ ...encryption.keys[0], id: "counted" }] } }
  const { attempt, handle, link, record } = await startRun("secret", options)
  await (await attempt()).write(0, "hush")
  await handle.terminate()
  const { events } = await record.fetchHistory()
  const [{ data }] = events.at(-1).workflowExecutionSignaledEventAttributes.input.payloads
  expect(Buffer.from(data).includes("hush")).toBe(false)
  await expect(read("secret")).rejects.toThrow(/key "counted"/)
  expect(await run(Stream.runCollect(readFeed(link, "secret")))).toMatchObject([{ values: [["Words", "hush"]] }])
  await eventually(() => client(options)(Keys.usage)).toContainEqual(
    expect.objectContaining({ key: "counted", values: 2 })
  )
})

it("refuses values past a record's bounds, and still tells of a retry", async () => {
  const real = { ...feedBounds }
  onTestFinished(() => void Object.assign(feedBounds, real))
  Object.assign(feedBounds, { bytes: 20_000, batches: 3 })
  const { attempt, handle } = await startRun("full")
  const first = await attempt()
  const large = await Promise.all([0, 1, 2].map((serial) => first.write(serial, "a".repeat(8000))))
  expect(large).toMatchObject([
    undefined,
    undefined,
    { cause: { code: "FEED_FULL", message: expect.stringContaining("limit of 20000") } }
  ])
  await first.write(2, "b")
  expect((await first.write(3, "c")).cause.message).toContain("have 3 batches, and on Temporal the limit is 3.")
  await first.lose()
  await (await attempt({ number: 2 })).write(0)
  await handle.terminate()
  expect((await read("full")).slice(2)).toEqual(["1 b", "2 (retried)"])
})

it("keeps a record open while its run can go on, and deletes it once the run is gone", async () => {
  const runs = {}
  for (const id of ["live", "failed", "terminated", "replaced"]) {
    runs[id] = await startRun(id)
    const attempt = await runs[id].attempt()
    await attempt.write(0, "a")
    await attempt.lose()
  }
  await Promise.all([runs.failed.fail(), runs.terminated.handle.terminate(), runs.replaced.fail()])
  const { link } = await startRun("replaced")
  const statuses = async () =>
    Object.fromEntries(await Promise.all(Object.entries(runs).map(async ([id, { status }]) => [id, await status()])))
  const swept = () => run(sweepFeeds(link)).then(statuses)
  const kept = { live: "RUNNING", failed: "RUNNING", terminated: "TERMINATED", replaced: "TERMINATED" }
  await eventually(swept).toEqual(kept)
  expect({ terminated: await read("terminated"), failed: await read("failed") }).toEqual({
    terminated: ["1 a"],
    failed: ["1 a"]
  })

  await link.client.workflowService.deleteWorkflowExecution({ namespace, workflowExecution: runs.failed.execution })
  await eventually(swept).toEqual({ ...kept, failed: "WorkflowNotFoundError" })

  await runs.live.handle.terminate()
  const worker = Effect.runFork(keepSweepingFeeds(link))
  onTestFinished(() => worker.interruptUnsafe())
  await eventually(runs.live.status).toBe("TERMINATED")
})
