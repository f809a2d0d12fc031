import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import { type Event, type Message, type Outcome, read } from "../decider/history.ts"
import { WorkflowError } from "../errors/WorkflowError.ts"
import type { RunRow } from "../store/Store.ts"
import type { CreateRun } from "../store/writes.ts"
import type { Backend } from "./backend.ts"
import { abort, timeOut } from "./ending.ts"
import { decoding, findRun } from "./lookup.ts"
import type { Engine, StartedRun, StartRequest } from "./service.ts"

type Client = Pick<Engine["Service"], "start" | "execute" | "attach" | "cancel" | "terminate">

/** Starts, awaits and ends runs. None of it needs a worker in this process. */
export const makeClient = (backend: Backend): Client => {
  const { clock, recovery, store, submit, waiters } = backend

  /** A worker in this process holds the run from the start, which saves a claim. */
  const creation = (request: StartRequest, key: string, replaces: string | null): CreateRun => {
    const { id = key, payload, taskList, timeout, workflow } = request
    const at = clock.currentTimeMillisUnsafe()
    const deadline = timeout === Infinity ? null : at + timeout
    const owner = [...backend.workers.values()].find((worker) => worker.taskList === taskList && worker.offer(workflow))
    const offer = owner?.offer(workflow)
    return {
      _tag: "CreateRun",
      run: { key, id, workflow, taskList, status: "running", startedAt: at, deadline, endedAt: null, detail: null },
      event: JSON.stringify({ _tag: "RunStarted", at, workflow, payload } satisfies Event),
      hold: offer?.hold ?? null,
      wakeAt: offer?.dueAgainAt ?? at,
      replaces
    }
  }

  /** Gives the new run, or the one that has its id. */
  const createOrFind = Effect.fnUntraced(function* (
    request: StartRequest,
    key: string,
    replaces: string | null = null
  ): Effect.fn.Return<RunRow, WorkflowError> {
    const write = creation(request, key, replaces)
    const { id } = write.run
    if (yield* recovery.requestFor(id, submit(write))) return write.run
    const run = yield* recovery.requestFor(id, store.runById(id))
    if (run === undefined) return yield* createOrFind(request, key)
    const refuse = (message: string): WorkflowError =>
      new WorkflowError({ id, reason: { _tag: "AlreadyExists", message } })
    if (run.workflow !== request.workflow) return yield* refuse(`It is a run of "${run.workflow}". Choose another id.`)
    if (request.ifExists === "fail") return yield* refuse(`Its status is ${run.status}.`)
    if (request.ifExists === "restartIfFailed" && run.endedAt !== null && run.status !== "succeeded") {
      return yield* createOrFind(request, key, run.key)
    }
    const [first] = yield* recovery.requestFor(id, store.history(run.key, 0, 1))
    if (first === undefined) return yield* createOrFind(request, key)
    const started = yield* decoding(id, () => read.event(first))
    if (started._tag === "RunStarted" && Equal.equals(started.payload, request.payload)) return run
    return yield* refuse("It was started with another payload. Choose another id, or pass the same payload.")
  })

  /** Whoever waits also fires the run's timeout, because there may be no worker to do it. */
  const untilEnded = (run: RunRow, stored: Effect.Effect<string>): Effect.Effect<Outcome, WorkflowError> => {
    const expire = Effect.suspend(() => submit(timeOut(run, clock.currentTimeMillisUnsafe())))
    const text =
      run.deadline === null
        ? stored
        : Effect.timeoutOrElse(stored, {
            duration: run.deadline - clock.currentTimeMillisUnsafe(),
            orElse: () => Effect.andThen(recovery.insist(expire), stored)
          })
    return Effect.flatMap(text, (outcome) => decoding(run.id, () => read.outcome(outcome)))
  }

  const outcomeOf = Effect.fnUntraced(function* (run: RunRow) {
    const stored = yield* waiters.listen(run.id, run.key)
    const [current] = yield* recovery.insist(store.runsByKey([run.key]))
    if (current === undefined) return yield* new WorkflowError({ id: run.id, reason: { _tag: "NotFound" } })
    backend.notice(current)
    return yield* untilEnded(current, stored)
  }, Effect.scoped)

  const started = (run: RunRow): StartedRun => ({ id: run.id, workflow: run.workflow, outcome: outcomeOf(run) })

  return {
    start: (request) => Effect.suspend(() => Effect.map(createOrFind(request, backend.nextKey()), started)),
    execute: Effect.fnUntraced(function* (request) {
      const key = backend.nextKey()
      const stored = yield* waiters.listen(request.id ?? key, key)
      const run = yield* createOrFind(request, key)
      return [run.id, yield* run.key === key ? untilEnded(run, stored) : outcomeOf(run)] as const
    }, Effect.scoped),
    attach: (id) => Effect.map(findRun(backend, id), started),
    cancel: Effect.fnUntraced(function* (id, note) {
      const { key } = yield* findRun(backend, id)
      const at = clock.currentTimeMillisUnsafe()
      const message = JSON.stringify({ _tag: "Cancel", at, ...(note !== undefined && { note }) } satisfies Message)
      return yield* recovery.requestFor(id, submit({ _tag: "Post", key, at, message }))
    }),
    terminate: Effect.fnUntraced(function* (id, note) {
      const run = yield* findRun(backend, id)
      const write = abort(
        run,
        { _tag: "Terminated", ...(note !== undefined && { note }) },
        clock.currentTimeMillisUnsafe()
      )
      return yield* recovery.requestFor(id, submit(write))
    })
  }
}
