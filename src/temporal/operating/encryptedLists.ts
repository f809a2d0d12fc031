// Temporal takes plain text from any client. So a worker that encrypts marks its task list with a record, and processes
// without keys go by that record. Its type and its memo are stored.
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { shortHash } from "../../internal/ids.ts"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import { isMissing } from "../connection/failures.ts"
import { type Link, streamOf } from "../connection/link.ts"
import { recordQueue } from "../protocol/records.ts"

const type = "pulse/encrypted"

const idOf = (taskList: string): string => `${type}:${shortHash(taskList)}`

const falseIfMissing = (error: unknown): boolean | Promise<never> => (isMissing(error) ? false : Promise.reject(error))

/** Whether a task list is marked as encrypted. Unlike a listing, this never lags. */
export const isEncrypted = ({ call, plain }: Link, taskList: string): Effect.Effect<boolean, StoreError> =>
  call(() =>
    plain.workflow
      .getHandle(idOf(taskList))
      .describe()
      .then(({ status }) => status.name === "RUNNING", falseIfMissing)
  )

/** The task lists that a listing shows as encrypted. */
export const encryptedLists = (link: Link): Effect.Effect<ReadonlyArray<unknown>, StoreError> => {
  const query = `WorkflowType = '${type}' AND ExecutionStatus = 'Running'`
  const records = streamOf(link, () => link.plain.workflow.list({ query }))
  return Stream.runCollect(Stream.map(records, ({ memo }) => memo?.taskList))
}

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
    const record = { workflowId, taskQueue: recordQueue, memo: { taskList }, startDelay: "3650 days" } as const
    yield* call(() => plain.workflow.start(type, { ...record, workflowIdConflictPolicy: "USE_EXISTING" }))
  } else if (!keyring.isEmpty) {
    yield* call(() => plain.workflow.getHandle(workflowId).terminate("Encryption is off.").catch(falseIfMissing))
  } else if (yield* isEncrypted(link, taskList)) throw new Error(`On Temporal, ${keysRequired(taskList)}`)
})
