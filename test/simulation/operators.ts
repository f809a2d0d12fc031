// Starts short runs, lets operators repair, restart and remove them at any moment, and checks how they end.
import { Effect, Fiber } from "effect"
import { Runs } from "../../src/index.ts"
import { startProcess } from "./processes.ts"

/** What an operator may do to a run. `nudge` is a signal that its body takes. */
const operations = ({ id, nudge, payload, workflow }, roll) => {
  const resume = Runs.resume(id, { ignoreFinalizers: true, keepLaterSteps: true })
  const restart = workflow.start(payload, { id, ifExists: "restartIfFailed" })
  const purge = Runs.purge({ olderThan: roll(2) * roll(3000) })
  const together = (...effects) => Effect.all(effects, { concurrency: "unbounded", mode: "result" })
  return [
    resume,
    resume,
    resume,
    Runs.resumeAll(),
    restart,
    together(resume, restart),
    purge,
    together(purge, resume),
    roll(3) === 0 ? Runs.terminate(id) : resume,
    nudge ?? resume
  ]
}

const operate = Effect.fnUntraced(function* (world, run) {
  const { roll } = world
  const desk = yield* startProcess(world)
  for (let left = 2 + roll(5); left > 0; left--) {
    yield* Effect.sleep(roll(2500))
    const choices = operations(run, roll)
    if (!world.calm) yield* Effect.exit(desk.run(choices[roll(choices.length)]))
  }
})

const repaired = ({ id, workflow }) =>
  Effect.catchTag(workflow.result(id), ["ActivityError", "Refused"], () =>
    Effect.andThen(Effect.ignore(Runs.resume(id)), workflow.result(id))
  )

/** Starts each run from the client or from a worker, and gives the check to make once the world is calm. */
export const startRuns = Effect.fnUntraced(function* (world, runs) {
  const { client, fleet, referee, roll } = world
  const [accepted, operators, isOrdered] = [[], [], roll(2) === 0]
  const startOne = Effect.fnUntraced(function* (run) {
    const { id, payload, workflow } = run
    yield* Effect.sleep(roll(8000))
    const precedence = isOrdered ? { priority: 1 + roll(5), fairness: `tenant ${roll(2)}` } : {}
    yield* (roll(2) ? client : fleet.any).run(workflow.start(payload, { id, ...precedence }))
    const cancelled = roll(6) === 0
    accepted.push({ ...run, cancelled })
    if (cancelled) yield* client.fork(Effect.delay(Runs.cancel(id), roll(3000)))
    if (run.operated) operators.push(yield* Effect.forkDetach(operate(world, run)))
  })
  for (const run of runs) yield* Effect.forkDetach(startOne(run))

  return Effect.gen(function* () {
    yield* Fiber.awaitAll(operators)
    for (const run of accepted) {
      const ended = Effect.catch(repaired(run), Effect.succeed)
      const { _tag, value } = yield* client.run(Effect.timeoutOption(ended, "3 minutes"))
      const isRight = {
        ActivityError: true,
        Refused: run.mayBeRefused,
        Cancelled: run.cancelled,
        Terminated: run.operated,
        NotFound: referee.seen.Purged > 0,
        NotResumable: referee.seen.Purged > 0,
        result: value === run.result
      }[(value?._tag === "WorkflowError" ? value.reason : value)?._tag ?? "result"]
      referee.onResult(run.id, _tag === "Some", isRight)
    }
  })
})
