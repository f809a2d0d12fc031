import { fork } from "node:child_process"
import { Effect, Random, Result } from "effect"
import { engineFor, readLedger } from "../support/app.ts"
import { Chain } from "./app.ts"

/** Each step was always given what the last execution of the one before gave, and under one key of its own. */
const isRight = (input, result, entries = []) => {
  const steps = [0, 1, 2].map((step) => entries.filter((entry) => entry.step === step))
  const values = [input, ...steps.map((executions) => executions.at(-1)?.output)]
  const keys = new Set(entries.map((entry) => entry.key))
  return result === values[3] && keys.size === 3 && entries.every((entry) => entry.input === values[entry.step])
}

/** Runs workflows on three worker processes, kills one of those about once a second, and checks the ledger. */
export const chaos = async (place, ledger, count) => {
  const start = () => fork(new URL("worker.ts", import.meta.url), [JSON.stringify({ place, ledger })], { execArgv: [] })
  const workers = [start(), start(), start()]
  let kills = 0
  const killOne = Effect.gen(function* () {
    yield* Effect.sleep(yield* Random.nextIntBetween(500, 1500))
    const index = yield* Random.nextIntBetween(0, 2)
    if (workers[index].kill("SIGKILL")) kills++
    workers[index] = start()
  })
  const runOne = (_, n) => Effect.result(Effect.timeout(Chain.execute(n, { id: `run-${n}` }), "2 minutes"))
  const results = await Effect.forEach(Array(count), runOne, { concurrency: 200 })
    .pipe(Effect.raceFirst(Effect.forever(killOne)), Effect.provide(engineFor(place)), Effect.runPromise)
    .finally(() => workers.forEach((worker) => worker.kill("SIGKILL")))

  const entries = readLedger(ledger)
  const byRun = Map.groupBy(entries, (entry) => entry.id)
  return {
    kills,
    repeatedAttempts: entries.length - 3 * count,
    lost: results.filter(Result.isFailure).length,
    wrong: results.filter((result, n) => Result.isSuccess(result) && !isRight(n, result.success, byRun.get(`run-${n}`)))
      .length
  }
}
