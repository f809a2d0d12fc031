// Temporal takes plain text from any client. So a worker that encrypts marks its task list with a record, and processes
// without keys go by that record. Its type and its id are stored.
import * as Effect from "effect/Effect"
import { shortHash } from "../../internal/ids.ts"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import { isMissing } from "../connection/failures.ts"
import type { Link } from "../connection/link.ts"
import { recordQueue } from "../protocol/records.ts"

const type = "pulse/encrypted"

const idOf = (taskList: string): string => `${type}:${shortHash(taskList)}`

const falseIfMissing = (error: unknown): boolean | Promise<never> => (isMissing(error) ? false : Promise.reject(error))

const isOpen = ({ call, plain }: Link, recordId: string): Effect.Effect<boolean, StoreError> =>
  call(() =>
    plain.workflow
      .getHandle(recordId)
      .describe()
      .then(({ status }) => status.name === "RUNNING", falseIfMissing)
  )

/** Whether a task list is marked as encrypted. */
export const isEncrypted = (link: Link, taskList: string): Effect.Effect<boolean, StoreError> =>
  isOpen(link, idOf(taskList))

/**
 * Whether any task list of the namespace has ever been marked. This has a record of its own, because a listing of the
 * marks would lag, and would make every start depend on the server's search index.
 */
export const hasMarks = (link: Link): Effect.Effect<boolean, StoreError> => isOpen(link, type)

/** Why a process without keys may store nothing for a task list. */
export const keysRequired = (taskList: string): string =>
  `the workers on "${taskList}" encrypt, and this process would store plain text. Give it their keys in encryption.keys, ` +
  'or in PULSE_KEYS for pulse. To stop encrypting, start a worker with encryption: { keys, mode: "off" }.'

/**
 * Runs as a worker starts. A worker that encrypts sets the mark, a worker whose keys only decrypt removes the mark, and
 * a worker without keys throws if the mark is set. The record stays open, so that retention leaves it alone.
 */
export const settleEncryption = Effect.fnUntraced(function* (
  link: Link,
  taskList: string
): Effect.fn.Return<void, StoreError> {
  const [{ call, keyring, plain }, workflowId] = [link, idOf(taskList)]
  if (keyring.current !== undefined) {
    const record = {
      taskQueue: recordQueue,
      startDelay: "3650 days",
      workflowIdConflictPolicy: "USE_EXISTING"
    } as const
    yield* call(() => plain.workflow.start(type, { ...record, workflowId: type }))
    yield* call(() => plain.workflow.start(type, { ...record, workflowId, memo: { taskList } }))
  } else if (!keyring.isEmpty) {
    yield* call(() => plain.workflow.getHandle(workflowId).terminate("Encryption is off.").catch(falseIfMissing))
  } else if (yield* isEncrypted(link, taskList)) throw new Error(`On Temporal, ${keysRequired(taskList)}`)
})
