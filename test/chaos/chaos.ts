import { fork } from "node:child_process"
import { SqliteClient } from "@effect/sql-sqlite-node"
import { Deferred, Effect, Fiber, Layer, Random, Result, Schedule } from "effect"
import { Runs } from "effect-pulse"
import * as Outbox from "effect-pulse/Outbox"
import { SqlClient } from "effect/sql"
import { engineFor, readLedger } from "../support/app.ts"
import { bulkOf, Chain, concurrency, Confirm, Note, Poison, tenantOf } from "./app.ts"
import { isFeedRight, readFeed } from "./feeds.ts"
import { editAll } from "./edits.ts"
import { makeHookCheck } from "./hooks.ts"
import { runLines } from "./lines.ts"
import { makePauses } from "./pauses.ts"
import { countMisbooked } from "./payments.ts"

const notes = ["first", "second"]

/**
 * Each step was always given what the last execution of the one before gave, and under one key of its own. Each signal
 * arrived once and in order, and the large value came through whole. The request had one answer, which is the one that the body saw.
 */
const isRight = (n, result, entries = []) => {
  const steps = [0, 1, 2].map((step) => entries.filter((entry) => entry.step === step))
  const values = [n, ...steps.map((executions) => executions.at(-1)?.output)]
  const keys = new Set(entries.map((entry) => entry.key))
  return (
    result.value === values[3] &&
    keys.size === 3 &&
    entries.every((entry) => entry.input === values[entry.step]) &&
    result.notes.join() === notes.join() &&
    result.bulk === bulkOf(n) &&
    (result.feed === undefined || isFeedRight(result.feed, values.slice(1, 3))) &&
    result.answers.every((answer) => answer === result.confirmed)
  )
}

/** How many limited steps began while their limit was full. Only a step's last execution is sure to have kept its claim. */
const countOverLimit = (byRun) => {
  const limited = [...byRun.values()].flatMap((entries) => entries.findLast(({ step }) => step === 1) ?? [])
  const runningAt = (time, tenant) =>
    limited.filter(({ from, n, until }) => tenantOf(n) === tenant && from <= time && time < until)
  return limited.filter(({ from, n }) => runningAt(from, tenantOf(n)).length > concurrency).length
}

/** Three worker processes, each of which is replaced when it dies. */
const startWorkers = (settings) => {
  let isStopped = false
  const serving = new Set()
  const start = (index) => {
    const worker = fork(new URL("worker.ts", import.meta.url), [JSON.stringify(settings)], { execArgv: [] })
    worker.on("message", () => serving.add(worker))
    return worker.on("exit", () => isStopped || (workers[index] = start(index)))
  }
  const workers = [0, 1, 2].map(start)
  return {
    /** Spares one that is still starting. On a busy machine, none would otherwise ever get to work. */
    kill: (index) => serving.delete(workers[index]) && workers[index].kill("SIGKILL"),
    stop() {
      isStopped = true
      for (const worker of workers) worker.kill("SIGKILL")
    }
  }
}

/** A client repeats a call that could not reach the store. Ids and keys make that harmless. */
const retried = Effect.retry({
  while: (error) => error._tag === "StoreError" || error.reason?._tag === "StoreFailed",
  schedule: Schedule.spaced(200)
})

const untilStarted = Effect.retry({
  while: (error) => error.reason._tag === "NotFound",
  schedule: Schedule.spaced(200)
})

const runChain = Effect.fnUntraced(function* (n) {
  const [id, sql] = [`run-${n}`, yield* SqlClient.SqlClient]
  // Every other run starts through the outbox, after a start that is rolled back. The first signal is sent twice.
  if (n % 2 === 0) {
    yield* Effect.flip(
      sql.withTransaction(Effect.andThen(Outbox.start(Chain, n, { id: `undone-${n}` }), Effect.fail("no")))
    )
    yield* sql.withTransaction(
      Effect.andThen(Outbox.start(Chain, n, { id }), Outbox.signal(Note, id, notes[0], { key: notes[0] }))
    )
  } else yield* retried(Chain.start(n, { id }))
  const reader = yield* Effect.forkChild(readFeed(n, id, (read) => untilStarted(retried(read))))
  for (const note of [notes[0], ...notes]) yield* untilStarted(retried(Note.send(id, note, { key: note })))
  const confirm = retried(Confirm.execute(id, undefined, { key: "once" }))
  const answers = yield* Effect.all([confirm, confirm], { concurrency: 2 })
  const result = yield* retried(Chain.result(id))
  return { ...result, feed: yield* Fiber.join(reader), answers: [...answers, yield* confirm] }
})

/** Whether the poison run ends up parked. */
const runPoison = retried(Poison.start(undefined, { id: "poison" })).pipe(
  Effect.andThen(
    Effect.repeat(retried(Runs.describe("poison")), {
      until: ({ status }) => status === "parked",
      schedule: Schedule.spaced(500)
    })
  ),
  Effect.timeout("3 minutes"),
  Effect.isSuccess
)

/** Random kills can strike a healthy run in both of its trials. This releases such runs, and says how many there were. */
const releaseHealthy = Effect.gen(function* () {
  const parked = yield* Effect.orElseSucceed(Runs.list({ status: "parked" }), () => [])
  const healthy = parked.filter(({ id }) => id !== "poison")
  const released = yield* Effect.filter(healthy, ({ id }) => Effect.orElseSucceed(Runs.retryNow(id), () => false))
  return released.length
})

/**
 * Runs workflows on three worker processes, kills one of those about once a second, and checks the ledger. `restart`
 * restarts the database, and is called once a third of the runs have ended. The kills pause while a run is over a minute
 * old, and it is lost if it has not ended after three. So a run that the kills only hold up is not taken for a lost one.
 */
export const chaos = async ({ count, hasPoison, ledger, place, restart }) => {
  const workers = startWorkers({ place, ledger })
  const aThirdEnded = Deferred.makeUnsafe()
  let [kills, ended, released, late] = [0, 0, 0, 0]
  const killOne = Effect.gen(function* () {
    yield* Effect.sleep(yield* Random.nextIntBetween(500, 1500))
    if (late === 0 && workers.kill(yield* Random.nextIntBetween(0, 2))) kills++
  })
  const operate = Effect.map(Effect.delay(releaseHealthy, "2 seconds"), (count) => (released += count))
  const { countStartedInPause, keepPausing, pauses } = makePauses("Mix", retried)
  const meddle = Effect.raceAllFirst([Effect.forever(killOne), Effect.forever(operate), keepPausing])
  const countAsLate = Effect.acquireUseRelease(
    Effect.sync(() => late++),
    () => Effect.never,
    () => Effect.sync(() => late--)
  )
  const watched = (n) => Effect.raceFirst(runChain(n), Effect.delay(countAsLate, "1 minute"))
  const runOne = (_, n) =>
    Effect.tap(Effect.result(Effect.timeout(watched(n), "3 minutes")), () =>
      ++ended >= count / 3 ? Deferred.succeed(aThirdEnded, undefined) : Effect.void
    )
  const app = Layer.provideMerge(Outbox.layer(), [SqliteClient.layer({ filename: `${ledger}.db` }), engineFor(place)])
  const countUndone = Effect.map(Runs.list({ idPrefix: "undone-" }), ({ length }) => length)
  const hooks = makeHookCheck(retried)
  const runAll = Effect.andThen(hooks.whenStored, Effect.forEach(Array(count), runOne, { concurrency: 200 }))
  const cancelSome = Effect.andThen(Deferred.await(aThirdEnded), hooks.cancelSome(count))
  const [[[results], undone, endings], isPoisonParked, edits, outOfOrder, misbooked] = await Effect.all(
    [
      Effect.all([Effect.all([runAll, cancelSome], { concurrency: 2 }), countUndone, hooks.count]),
      hasPoison ? runPoison : Effect.undefined,
      editAll(Math.ceil(count / 5), ledger, retried),
      runLines(Math.ceil(count / 4), ledger, retried),
      countMisbooked({ ledger, place }, count, retried),
      restart ? Effect.andThen(Deferred.await(aThirdEnded), Effect.promise(restart)) : Effect.void
    ],
    { concurrency: "unbounded" }
  )
    .pipe(Effect.raceFirst(meddle), Effect.provide(app), Effect.runPromise)
    .finally(workers.stop)

  const entries = readLedger(ledger)
  const byRun = Map.groupBy(entries, (entry) => entry.n)
  return {
    kills,
    released,
    repeatedAttempts: entries.length - 3 * count,
    lost: results.filter(Result.isFailure).length,
    wrong:
      undone +
      results.filter((result, n) => Result.isSuccess(result) && !isRight(n, result.success, byRun.get(n))).length,
    overLimit: countOverLimit(byRun),
    outOfOrder,
    pauses: pauses.length,
    startedInPause: countStartedInPause(entries),
    ...endings,
    ...edits,
    misbooked,
    isPoisonParked,
    poisoned: readLedger(`${ledger}.poison`).length
  }
}
