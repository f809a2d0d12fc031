import { fork } from "node:child_process"
import { Deferred, Effect, Random, Result, Schedule } from "effect"
import { Runs } from "effect-pulse"
import { engineFor, readLedger } from "../support/app.ts"
import { bulkOf, Chain, concurrency, Note, Poison, tenantOf } from "./app.ts"

const notes = ["first", "second"]

/**
 * Each step was always given what the last execution of the one before gave, and under one key of its own. Each signal
 * arrived once and in order, and the large value came through whole.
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
    result.bulk === bulkOf(n)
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
const retried = Effect.retry({ while: (error) => error.reason?._tag === "StoreFailed", schedule: Schedule.spaced(200) })

const runChain = Effect.fnUntraced(function* (n) {
  const { id } = yield* retried(Chain.start(n, { id: `run-${n}` }))
  // The first signal is sent twice. Only a repeat of the second can find that the run has ended.
  for (const note of [notes[0], ...notes]) {
    const send = retried(Note.send(id, note, { key: note }))
    yield* Effect.catchIf(
      send,
      ({ reason }) => reason._tag === "AlreadyEnded",
      () => Effect.void
    )
  }
  return yield* retried(Chain.result(id))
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
  const meddle = Effect.race(Effect.forever(killOne), Effect.forever(operate))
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
  const [results, isPoisonParked] = await Effect.all(
    [
      Effect.forEach(Array(count), runOne, { concurrency: 200 }),
      hasPoison ? runPoison : Effect.undefined,
      restart ? Effect.andThen(Deferred.await(aThirdEnded), Effect.promise(restart)) : Effect.void
    ],
    { concurrency: "unbounded" }
  )
    .pipe(Effect.raceFirst(meddle), Effect.provide(engineFor(place)), Effect.runPromise)
    .finally(workers.stop)

  const entries = readLedger(ledger)
  const byRun = Map.groupBy(entries, (entry) => entry.n)
  return {
    kills,
    released,
    repeatedAttempts: entries.length - 3 * count,
    lost: results.filter(Result.isFailure).length,
    wrong: results.filter((result, n) => Result.isSuccess(result) && !isRight(n, result.success, byRun.get(n))).length,
    overLimit: countOverLimit(byRun),
    isPoisonParked,
    poisoned: readLedger(`${ledger}.poison`).length
  }
}
