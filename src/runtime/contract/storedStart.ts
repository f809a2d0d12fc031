// A start or a signal as data, for carrying it out later and in another process.
import * as Effect from "effect/Effect"
import { isSameData } from "../../internal/roundTrip.ts"
import { withLabels } from "../model/labels.ts"
import { inherit } from "../model/precedence.ts"
import { ChildStarter, type SignalRequest, type StarterService, type StartRequest } from "../model/Starter.ts"
import type { StoredStart } from "../model/StoredStart.ts"
import type { WorkflowError } from "../model/WorkflowError.ts"
import type { Starter } from "./service.ts"

/** Keeps all fields of a start's request except its id. */
export const toStoredStart = (request: StartRequest): StoredStart => {
  const { debounce, delay, inOrder, job, labels, payload, retention, taskList, timeout, workflow } = request
  return {
    workflow,
    payload,
    ...(job && { job }),
    ...(taskList !== undefined && { taskList }),
    ...(timeout < Infinity && { timeout }),
    ...(delay > 0 && { delay }),
    ...(debounce && { debounce }),
    ...(inOrder && { inOrder }),
    ...(retention && { retention }),
    ...withLabels(labels),
    ...inherit(request)
  }
}

/** The request that starts a run under an id, or attaches to it. */
export const fromStoredStart = (stored: StoredStart, id: string): StartRequest => ({
  taskList: undefined,
  timeout: Infinity,
  delay: 0,
  ...stored,
  id,
  ifExists: "attach",
  detached: false,
  matches: (payload) => isSameData(payload, stored.payload)
})

/** Gives the checked and encoded request that a `start` or a `send` makes, in place of carrying it out. */
export const requestOf = <Request extends StartRequest | SignalRequest>(
  call: Effect.Effect<unknown, WorkflowError, Starter>
): Effect.Effect<Request, WorkflowError> =>
  Effect.suspend(() => {
    let request: StartRequest | SignalRequest | undefined
    const starter: StarterService = {
      start: (given) => Effect.as(Effect.succeed((request = given)), { ...given, id: "", outcome: Effect.never }),
      execute: () => Effect.never,
      signal: (given) => Effect.sync(() => void (request = given))
    }
    const noted = Effect.provideService(call, ChildStarter, starter) as Effect.Effect<unknown, WorkflowError>
    return Effect.map(noted, () => request as Request)
  })
