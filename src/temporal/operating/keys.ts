// Counts the values that each encryption key protects in a namespace. Temporal never changes a history, so its values
// cannot be moved to another key.
import type { WorkflowExecutionInfo } from "@temporalio/client"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { Census } from "../../encryption/Census.ts"
import { toCipher } from "../../encryption/cipher.ts"
import { countColumns, makeExternalColumns } from "../../encryption/columns.ts"
import { cannotReencrypt, type KeysService } from "../../runtime/contract/keys.ts"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import { keyOfPayload, payloadsIn } from "../connection/codec.ts"
import { isMissing } from "../connection/failures.ts"
import { type Link, streamOf } from "../connection/link.ts"
import { feedRecords } from "../reading/feedRecords.ts"
import type { NativeEvent } from "../history/nativeEvents.ts"
import { followUpType } from "../protocol/debounce.ts"
import { releaseSignal } from "../protocol/lineProtocol.ts"
import { ownRuns } from "../reading/ownRuns.ts"

/** Goes through the pages of one of Temporal's replies. */
const eachPage = Effect.fnUntraced(function* <Reply extends { readonly nextPageToken: Uint8Array }>(
  link: Link,
  request: (nextPageToken: Uint8Array | null) => Promise<Reply>,
  use: (reply: Reply) => Effect.Effect<unknown, StoreError>
): Effect.fn.Return<void, StoreError> {
  let token: Uint8Array | null = null
  do {
    const reply: Reply = yield* link.call(() => request(token))
    yield* use(reply)
    token = reply.nextPageToken
  } while (token.length > 0)
})

/** Counts the payloads in each of our histories. A search attribute, which has a `type`, and a line's release are never encrypted and are left out. */
const countHistories = (link: Link, census: Census): Effect.Effect<void, StoreError> => {
  const { options, workflowService } = link.client
  const { namespace } = options
  const count = (events: ReadonlyArray<NativeEvent>): void => {
    const own = events.filter((event) => event.workflowExecutionSignaledEventAttributes?.signalName !== releaseSignal)
    for (const payload of payloadsIn(own)) if (!payload.metadata?.type) census.add(keyOfPayload(payload))
  }
  const countRun = ({ runId, workflowId }: WorkflowExecutionInfo): Effect.Effect<void, StoreError> =>
    eachPage(
      link,
      (nextPageToken) =>
        workflowService.getWorkflowExecutionHistory({ namespace, execution: { workflowId, runId }, nextPageToken }),
      ({ history }) => Effect.sync(() => count(history?.events ?? []))
    ).pipe(
      Effect.catchIf(
        ({ cause }) => isMissing(cause),
        () => Effect.void
      )
    )
  return Stream.runDrain(
    Stream.mapEffect(
      streamOf(link, () => ownRuns(link, "")).pipe(
        Stream.concat(feedRecords(link, "all")),
        Stream.concat(streamOf(link, () => link.client.workflow.list({ query: `WorkflowType = '${followUpType}'` })))
      ),
      countRun,
      { concurrency: 8, unordered: true }
    )
  )
}

/** The keys of an engine on Temporal. */
export const keysOn = (link: Link): KeysService => {
  const { columns, include, move } = makeExternalColumns(toCipher(link.keyring))
  return {
    include,
    move,
    otherOutboxes: Effect.succeed([]),
    usage: Effect.gen(function* () {
      const census = new Census(link.keyring.current)
      yield* countHistories(link, census)
      return (yield* countColumns(census, columns.keys())).usage
    }),
    reencrypt: () =>
      cannotReencrypt(
        "Temporal never changes a history. A run moves to the current key when it continues as new. " +
          "Keep an old key until the namespace's retention has removed what pulse keys counts under it."
      )
  }
}
