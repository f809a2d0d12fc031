// Temporal takes plain text from any client. So a command without keys learns from the workers' publications whether
// they encrypt.
import * as Effect from "effect/Effect"
import { latestOf } from "../runtime/contract/definitions.ts"
import type { EngineService } from "../runtime/contract/service.ts"
import { defaultTaskList } from "../runtime/model/definition.ts"
import type { StartRequest } from "../runtime/model/Starter.ts"
import { WorkflowError } from "../runtime/model/WorkflowError.ts"

/** An engine that refuses to store a value for a task list whose workers encrypt. */
export const refusingPlainText = (engine: EngineService): EngineService => {
  const checkList = Effect.fnUntraced(function* (id: string, taskList: string) {
    const all = yield* Effect.mapError(
      engine.publications,
      ({ message }) => new WorkflowError({ id, reason: { _tag: "StoreFailed", message } })
    )
    if (!latestOf(all.filter((each) => each.taskList === taskList)).some(({ encrypts }) => encrypts)) return
    const message = `the workers on "${taskList}" encrypt, and this would be stored in clear. Give pulse their keys in PULSE_KEYS.`
    return yield* new WorkflowError({ id, reason: { _tag: "Invalid", message } })
  })
  const checkStart = ({ id, taskList = defaultTaskList, workflow }: StartRequest) => checkList(id ?? workflow, taskList)
  const checkRun = (id: string) => Effect.flatMap(engine.summary(id), ({ taskList }) => checkList(id, taskList))
  const checkingNote =
    (end: EngineService["cancel"]): EngineService["cancel"] =>
    (id, note, ...rest) =>
      Effect.andThen(note ? checkRun(id) : Effect.void, end(id, note, ...rest))
  return {
    ...engine,
    start: (request) => Effect.andThen(checkStart(request), engine.start(request)),
    startMany: (requests) => Effect.andThen(Effect.forEach(requests, checkStart), engine.startMany(requests)),
    execute: (request) => Effect.andThen(checkStart(request), engine.execute(request)),
    startOrSignal: (request, signal) => Effect.andThen(checkStart(request), engine.startOrSignal(request, signal)),
    signal: (request) => Effect.andThen(checkRun(request.to), engine.signal(request)),
    request: (request) => Effect.andThen(checkRun(request.to), engine.request(request)),
    cancel: checkingNote(engine.cancel),
    terminate: checkingNote(engine.terminate)
  }
}
