// A process's connection to a Temporal namespace, and calls over it.
import { Client, Connection, isGrpcServiceError, type TLSConfig, WorkflowNotFoundError } from "@temporalio/client"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { chainOf } from "../internal/errors.ts"
import { messageOf } from "../internal/text.ts"
import { StoreError, WorkflowError } from "../runtime/model/WorkflowError.ts"

/** A connected client, with the options from which a worker makes its own connection. */
export interface Link {
  readonly client: Client
  readonly connection: { readonly address: string; readonly tls?: TLSConfig | boolean; readonly apiKey?: string }
  /** Why workers in this process have stopped. */
  readonly problems: Set<string>
}

/** The bundle of the worker that is being started, and the workflows that are in it. */
export const WorkflowBundle = Context.Reference<
  { readonly code: string; readonly workflows: ReadonlyMap<string, unknown> } | undefined
>("effect-pulse/Temporal/WorkflowBundle", {
  defaultValue: () => undefined
})

/** A page of history can be far above the 4 MB that gRPC takes by default. */
const channelArgs = { "grpc.max_receive_message_length": -1 }

/** gRPC's status for something that does not exist. */
const notFound = 5

/** Calls Temporal. Interrupting it cancels the request. */
export const call = <A>({ client, connection }: Link, request: () => Promise<A>): Effect.Effect<A, StoreError> =>
  Effect.tryPromise({
    try: (signal) => client.withAbortSignal(signal, request),
    catch: (cause) =>
      new StoreError({ cause, message: `Temporal at ${connection.address}: ${messageOf(chainOf(cause).at(-1))}` })
  })

/** Calls Temporal about one run, and fails with a `WorkflowError` for that run. */
export const callFor = <A>(link: Link, id: string, request: () => Promise<A>): Effect.Effect<A, WorkflowError> =>
  Effect.mapError(call(link, request), ({ cause, message }) => {
    const isMissing = cause instanceof WorkflowNotFoundError || (isGrpcServiceError(cause) && cause.code === notFound)
    return new WorkflowError({ id, reason: isMissing ? { _tag: "NotFound" } : { _tag: "StoreFailed", message } })
  })

/** Gives `undefined` for a run that does not exist, or has ended. */
export const unlessMissing = <A>(
  effect: Effect.Effect<A, WorkflowError>
): Effect.Effect<A | undefined, WorkflowError> =>
  Effect.catchReason(effect, "WorkflowError", "NotFound", () => Effect.undefined)

/** Connects, and makes sure that the namespace exists. */
export const connect = Effect.fnUntraced(function* (
  options: Link["connection"],
  namespace: string
): Effect.fn.Return<Link, StoreError, Scope.Scope> {
  const open = Effect.try({
    try: () => Connection.lazy({ ...options, channelArgs }),
    catch: (cause) => new StoreError({ message: `Temporal at ${options.address}: ${messageOf(cause)}` })
  })
  const connection = yield* Effect.acquireRelease(open, (opened) => Effect.promise(() => opened.close()))
  const link: Link = { client: new Client({ connection, namespace }), connection: options, problems: new Set() }
  yield* probe(link, 10_000)
  return link
})

/** Checks that the namespace can be reached within `millis`. */
export const probe = (link: Link, millis: number): Effect.Effect<void, StoreError> => {
  const { client } = link
  return Effect.asVoid(
    call(link, () =>
      client.withDeadline(Date.now() + millis, () =>
        client.workflowService.describeNamespace({ namespace: client.options.namespace })
      )
    )
  )
}
