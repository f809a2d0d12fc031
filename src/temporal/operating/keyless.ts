// Keeps a process without keys from storing plain text for a task list whose workers encrypt.
import { dedupeWith } from "effect/Array"
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import type { EngineService } from "../../runtime/contract/service.ts"
import { defaultTaskList } from "../../runtime/model/definition.ts"
import type { StartRequest } from "../../runtime/model/Starter.ts"
import { WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { forRun, type Link, unlessMissing } from "../connection/link.ts"
import { hasMarks, isEncrypted, keysRequired } from "./encryptedLists.ts"

/** A namespace without marks is asked again only after this many milliseconds, so most calls cost nothing more. */
const recheckAfter = 5000

/** An engine that refuses to store a value for a task list whose workers encrypt. */
export const refusingPlainText = (link: Link, engine: EngineService): EngineService => {
  const [oneAtATime, latest] = [Semaphore.makeUnsafe(1), { hasMarks: false, at: -Infinity }]
  const mayBeMarked = Effect.gen(function* () {
    if (!latest.hasMarks && Date.now() > latest.at + recheckAfter)
      Object.assign(latest, { hasMarks: yield* hasMarks(link), at: Date.now() })
    return latest.hasMarks
  }).pipe(oneAtATime.withPermit)
  const check = Effect.fnUntraced(function* (id: string, findList: Effect.Effect<string, WorkflowError>) {
    if (!(yield* forRun(id, mayBeMarked))) return
    const taskList = yield* findList
    if (yield* forRun(id, isEncrypted(link, taskList)))
      return yield* new WorkflowError({ id, reason: { _tag: "Invalid", message: keysRequired(taskList) } })
  })
  const checkStart = ({ id, taskList = defaultTaskList, workflow }: StartRequest) =>
    check(id ?? workflow, Effect.succeed(taskList))
  const checkRun = (id: string) =>
    check(
      id,
      Effect.map(engine.summary(id), ({ taskList }) => taskList)
    )
  const checkingNote =
    (end: EngineService["cancel"]): EngineService["cancel"] =>
    (id, note, ...rest) =>
      Effect.andThen(note ? checkRun(id) : Effect.void, end(id, note, ...rest))
  return {
    ...engine,
    start: (request) => Effect.andThen(checkStart(request), engine.start(request)),
    startMany: (requests) =>
      Effect.andThen(
        Effect.forEach(
          dedupeWith(requests, (a, b) => a.taskList === b.taskList),
          checkStart
        ),
        engine.startMany(requests)
      ),
    execute: (request) => Effect.andThen(checkStart(request), engine.execute(request)),
    // The signal may go to a live run on another task list.
    startOrSignal: (request, signal) =>
      Effect.andThen(
        Effect.andThen(checkStart(request), unlessMissing(checkRun(signal.to))),
        engine.startOrSignal(request, signal)
      ),
    signal: (request) => Effect.andThen(checkRun(request.to), engine.signal(request)),
    request: (request) => Effect.andThen(checkRun(request.to), engine.request(request)),
    cancel: checkingNote(engine.cancel),
    terminate: checkingNote(engine.terminate)
  }
}
