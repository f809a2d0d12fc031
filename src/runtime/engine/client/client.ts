import * as Effect from "effect/Effect"
import { type EngineService, traced } from "../../contract/service.ts"
import { aborted } from "../../decider/outcome.ts"
import type { Outcome } from "../../model/history.ts"
import { decoding, type Message, read } from "../../model/messages.ts"
import type { StartedRun } from "../../model/Starter.ts"
import { WorkflowError } from "../../model/WorkflowError.ts"
import type { RunRow } from "../store/Store.ts"
import type { Backend } from "./Backend.ts"
import { abort, expire, makeQueueSnapshot } from "./endings.ts"
import { findRun } from "./inspect.ts"
import { sendSignal, startOrSignal } from "./signals.ts"
import { createOrFind } from "./starting.ts"

type Client = Pick<EngineService, "start" | "execute" | "signal" | "startOrSignal" | "attach" | "cancel" | "terminate">

/** Starts, signals, awaits and ends runs. None of it needs a worker in this process. */
export const makeClient = (backend: Backend): Client => {
  const { clock, nextKey, recovery, store, submit, waiters } = backend

  const reread = Effect.fnUntraced(function* ({ id, key }: RunRow) {
    const [current] = yield* recovery.retryForever(store.runsByKey([key]))
    if (current === undefined) return yield* new WorkflowError({ id, reason: { _tag: "NotFound" } })
    backend.notifyWaiters(current)
    return current
  })

  /** Waits for a run's outcome. The waiter also fires the run's timeout, because there may be no worker to do it. */
  const untilEnded = (run: RunRow, stored: Effect.Effect<string>): Effect.Effect<Outcome, WorkflowError> => {
    const outcome = Effect.flatMap(stored, (text) => decoding(run.id, () => read.outcome(text)))
    if (run.deadline === null || run.endedAt !== null) return outcome
    const orElse = Effect.fnUntraced(function* (): Effect.fn.Return<Outcome, WorkflowError> {
      const current = yield* reread(run)
      if (current.endedAt !== null || current.deadline! > run.deadline!) return yield* untilEnded(current, stored)
      const hasEnded = yield* recovery.retryForever(submit(yield* expire(backend, current, makeQueueSnapshot(backend))))
      return yield* hasEnded ? outcome : untilEnded(yield* reread(run), stored)
    })
    return Effect.timeoutOrElse(outcome, { duration: run.deadline - clock.currentTimeMillisUnsafe(), orElse })
  }

  const outcomeOf = (run: RunRow): Effect.Effect<Outcome, WorkflowError> =>
    waiters.listen(run.id, run.key, (stored) => Effect.flatMap(reread(run), (current) => untilEnded(current, stored)))

  const started = (run: RunRow): StartedRun => ({ id: run.id, workflow: run.workflow, outcome: outcomeOf(run) })

  return {
    start: (request) =>
      traced(request, (trace) => Effect.map(createOrFind(backend, request, { key: nextKey(), trace }), started)),
    execute: (request) =>
      traced(request, (trace) => {
        const key = nextKey()
        return waiters.listen(request.id ?? key, key, (stored) =>
          Effect.flatMap(createOrFind(backend, request, { key, trace }), (run) =>
            Effect.map(
              run.key === key ? untilEnded(run, stored) : outcomeOf(run),
              (outcome) => [run.id, outcome] as const
            )
          )
        )
      }),
    signal: (request) => sendSignal(backend, { ...request, key: request.key ?? nextKey() }),
    startOrSignal: (start, request) =>
      traced(start, (trace) =>
        Effect.map(startOrSignal(backend, start, { ...request, key: request.key ?? nextKey() }, trace), started)
      ),
    attach: (id) => Effect.map(findRun(backend, id), started),
    cancel: Effect.fnUntraced(function* (id, note) {
      const { key } = yield* findRun(backend, id)
      const at = clock.currentTimeMillisUnsafe()
      const message = JSON.stringify({ _tag: "Cancel", at, ...(note !== undefined && { note }) } satisfies Message)
      return yield* recovery.retryBrieflyFor(id, submit({ _tag: "Post", kind: "operator", key, at, message }))
    }),
    terminate: Effect.fnUntraced(function* (id, note) {
      const run = yield* findRun(backend, id)
      const outcome = aborted({ _tag: "Terminated", ...(note !== undefined && { note }) })
      return yield* recovery.retryBrieflyFor(id, submit(abort(run, outcome, clock.currentTimeMillisUnsafe())))
    })
  }
}
