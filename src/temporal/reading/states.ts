// Reads a run's states, which needs no worker. Small states are in the run's memo, and large states in its history.
import type { WorkflowExecutionDescription } from "@temporalio/client"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Record from "effect/Record"
import type * as Schema from "effect/Schema"
import { decoding } from "../../runtime/model/messages.ts"
import type { WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { readable, reveal } from "../connection/codec.ts"
import { callFor, type Link } from "../connection/link.ts"
import type { StoredState } from "../protocol/memo.ts"
import { decoded } from "../history/nativeEvents.ts"
import { stateKey } from "../protocol/protocol.ts"

/** Temporal counts a page in batches of events, each of which may hold a whole state. */
const batchesPerPage = 10

/** The latest value that a run's history has for a state. A run that has continued as new begins with its states. */
const fromHistory = Effect.fnUntraced(function* (
  link: Link,
  { runId, workflowId }: WorkflowExecutionDescription,
  name: string
): Effect.fn.Return<Option.Option<Schema.Json>, WorkflowError> {
  const { options, workflowService } = link.client
  const request = { namespace: options.namespace, execution: { workflowId, runId }, maximumPageSize: batchesPerPage }
  let nextPageToken: Uint8Array = new Uint8Array()
  do {
    const page = yield* callFor(link, workflowId, () =>
      workflowService.getWorkflowExecutionHistoryReverse({ ...request, nextPageToken })
    )
    for (const event of page.history?.events ?? []) {
      const memo =
        event.workflowPropertiesModifiedEventAttributes?.upsertedMemo ??
        event.workflowExecutionStartedEventAttributes?.memo
      const payload = memo?.fields?.[stateKey(name)]
      if (!payload) continue
      const [stored] = yield* decoding(workflowId, () =>
        decoded<[StoredState]>(reveal(link.keyring, { payloads: [payload] }))
      )
      if (stored && "value" in stored) return Option.some(stored.value)
    }
    nextPageToken = page.nextPageToken
  } while (nextPageToken.length > 0)
  return Option.none()
})

/** What a run's memo has for a state. This value changes whenever the state does. */
export const storedState = ({ memo }: WorkflowExecutionDescription, name: string): StoredState | undefined =>
  memo?.[stateKey(name)] as StoredState | undefined

/** The latest value of one of a run's states. */
export const stateOf = (
  link: Link,
  found: WorkflowExecutionDescription,
  name: string
): Effect.Effect<Option.Option<Schema.Json>, WorkflowError> =>
  Effect.flatMap(
    decoding(found.workflowId, () => readable(storedState(found, name))),
    (stored) =>
      stored === undefined
        ? Effect.succeedNone
        : "value" in stored
          ? Effect.succeedSome(stored.value)
          : fromHistory(link, found, name)
  )

/** The latest values of all of a run's states, by their names. */
export const statesOf = (
  link: Link,
  found: WorkflowExecutionDescription
): Effect.Effect<Record<string, Schema.Json>, WorkflowError> => {
  const prefix = stateKey("")
  const names = Object.keys(found.memo ?? {}).flatMap((key) => (key.startsWith(prefix) ? key.slice(prefix.length) : []))
  const values = Object.fromEntries(names.map((name) => [name, stateOf(link, found, name)]))
  return Effect.map(Effect.all(values), Record.getSomes)
}
