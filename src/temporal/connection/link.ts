// A process's connection to a Temporal namespace, and calls over it.
import { Client, Connection, type TLSConfig } from "@temporalio/client"
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import * as SubscriptionRef from "effect/SubscriptionRef"
import type { Keyring } from "../../encryption/Keyring.ts"
import type { SignalKeys } from "../../runtime/model/SignalKeys.ts"
import { StoreError, WorkflowError } from "../../runtime/model/WorkflowError.ts"
import type { ApiKey } from "./apiKey.ts"
import { lenientCodec } from "./codec.ts"
import { failureAt, isDenied, isInvalid, isMissing, isRefused } from "./failures.ts"
import { retries } from "./retries.ts"

/** Where the cluster is, and the credentials for it. */
export interface Endpoint {
  readonly address: string
  readonly tls: TLSConfig | boolean
  readonly apiKey: ApiKey | undefined
}

/** The last run of a page of a listing, and when the first page was read. */
export interface PageEnd {
  readonly key: string
  readonly startedAt: number
  readonly listedAt: number
}

/** A connected client, with the endpoint to which a worker makes its own connection. */
export interface Link {
  readonly client: Client
  /** A client with no codec, for what a worker with other keys must read too: records, gates, pauses and definitions. */
  readonly plain: Client
  readonly endpoint: Endpoint
  readonly keyring: Keyring
  /** Whether the cluster keeps runs or listings in PostgreSQL or MySQL, whose columns are short. */
  readonly isInSql: boolean
  /** Calls Temporal. Interrupting the Effect cancels the request, and so does closing the link. */
  readonly call: <A>(request: () => Promise<A>) => Effect.Effect<A, StoreError>
  /** Why workers in this process have stopped. */
  readonly problems: Set<string>
  /** The ends of the recent pages of listings, by their keys. */
  readonly pageEnds: Map<string, PageEnd>
  /**
   * By the ids of recent runs: a lower bound for the size of each history, and below, the room reserved for its
   * attempts' checkpoints.
   */
  readonly historySizes: Map<string, number>
  readonly checkpointSizes: Map<string, ReadonlyMap<string, number>>
  /**
   * By the ids of recent runs: the token of the latest page of history that has been read, and below, the signal keys
   * of a closed run.
   */
  readonly historyEnds: Map<string, Uint8Array>
  readonly heldKeys: Map<string, SignalKeys>
  /** During a check: the task list on whose queue every run counts as ours. */
  readonly checkedList?: string
}

/** A value for each connection, such as a cache, which is made at its first use. */
export const perClient = <A>(make: () => A): ((link: Link) => A) => {
  const values = new WeakMap<Client, A>()
  return ({ client }) => values.get(client) ?? values.set(client, make()).get(client)!
}

/** The bundle of the worker that is being started, and the workflows that are in it. */
export const WorkflowBundle = Context.Reference<
  { readonly code: string; readonly workflows: ReadonlyMap<string, unknown> } | undefined
>("effect-pulse/Temporal/WorkflowBundle", {
  defaultValue: () => undefined
})

/** A page of history can be far above the 4 MB that gRPC takes by default. */
const channelArgs = { "grpc.max_receive_message_length": -1 }

/** Calls Temporal about one run, and fails with a `WorkflowError` for that run. */
export const callFor = <A>(link: Link, id: string, request: () => Promise<A>): Effect.Effect<A, WorkflowError> =>
  forRun(id, link.call(request))

/** Turns the failure of a call into a `WorkflowError` for one run. */
export const forRun = <A>(id: string, call: Effect.Effect<A, StoreError>): Effect.Effect<A, WorkflowError> =>
  Effect.mapError(
    call,
    ({ cause, message }) =>
      new WorkflowError({
        id,
        reason: isMissing(cause)
          ? { _tag: "NotFound" }
          : { _tag: isInvalid(cause) ? "Invalid" : "StoreFailed", message }
      })
  )

/** One of the SDK's listings as a Stream. */
export const streamOf = <A>(link: Link, list: () => AsyncIterable<A>): Stream.Stream<A, StoreError> =>
  Stream.suspend(() => {
    const items = list()[Symbol.asyncIterator]()
    return Stream.fromEffectRepeat(link.call(() => items.next())).pipe(
      Stream.takeWhile((next) => !next.done),
      Stream.map(({ value }): A => value)
    )
  })

/** Gives `undefined` for a run that does not exist, or has ended. */
export const unlessMissing = <A>(
  effect: Effect.Effect<A, WorkflowError>
): Effect.Effect<A | undefined, WorkflowError> =>
  Effect.catchReason(effect, "WorkflowError", "NotFound", () => Effect.undefined)

/** Connects, and makes sure that the namespace exists. */
export const connect = Effect.fnUntraced(function* (
  endpoint: Endpoint,
  namespace: string,
  keyring: Keyring
): Effect.fn.Return<Link, StoreError, Scope.Scope> {
  const { address, apiKey, tls } = endpoint
  const key = (): string => (apiKey ? SubscriptionRef.getUnsafe(apiKey.current) : "")
  const closed = yield* Deferred.make<never, StoreError>()
  const isClosed = (): boolean => Deferred.isDoneUnsafe(closed)
  let retried = 0
  const interceptors = [retries({ isClosed, onRetry: () => void retried++ })]
  const open = Effect.try({
    try: () => Connection.lazy({ address, tls, apiKey: key, channelArgs, interceptors }),
    catch: (cause) => failureAt(endpoint, cause)
  })
  const connection = yield* Effect.acquireRelease(open, (opened) => Effect.promise(() => opened.close()))
  const message = `The Layer of Temporal at ${address} has closed. Runs go on, and another client can attach to them.`
  yield* Effect.addFinalizer(() => Deferred.fail(closed, new StoreError({ message, permanent: true })))
  const client = new Client({ connection, namespace, dataConverter: { payloadCodecs: [lenientCodec(keyring)] } })

  const send: Link["call"] = (request) =>
    Effect.suspend(() => {
      const [sentWith, retriedBefore] = [key(), retried]
      const once = Effect.tryPromise({
        try: (signal) => client.withAbortSignal(signal, request),
        catch: (cause) => failureAt(endpoint, cause)
      })
      // A denied request has had no effect, unless gRPC had sent it before. So it can be sent again with a newer key.
      return Effect.catch(once, (error) =>
        apiKey && isDenied(error)
          ? Effect.flatMap(apiKey.refresh, () => (key() !== sentWith && retried === retriedBefore ? once : error))
          : error
      )
    })
  const call: Link["call"] = (request) => Effect.raceFirst(Deferred.await(closed), send(request))

  const caches = {
    pageEnds: new Map(),
    historySizes: new Map(),
    checkpointSizes: new Map(),
    historyEnds: new Map(),
    heldKeys: new Map()
  }
  const link: Omit<Link, "isInSql"> = {
    client,
    plain: new Client({ connection, namespace }),
    endpoint,
    keyring,
    call,
    problems: new Set(),
    ...caches
  }
  yield* probe(link, 10_000)
  return { ...link, isInSql: yield* usesSql(link) }
})

/** A hosted cluster may refuse to name its databases. */
const usesSql = ({ call, client }: Pick<Link, "call" | "client">): Effect.Effect<boolean, StoreError> =>
  call(() => client.workflowService.getClusterInfo({})).pipe(
    Effect.map(({ persistenceStore, visibilityStore }) => /postgres|mysql/.test(persistenceStore + visibilityStore)),
    Effect.catchIf(
      ({ cause }) => isRefused(cause) || isMissing(cause),
      () => Effect.succeed(false)
    )
  )

/** Checks that the namespace can be reached within `millis`. */
export const probe = (
  { call, client }: Pick<Link, "call" | "client">,
  millis: number
): Effect.Effect<void, StoreError> =>
  Effect.asVoid(
    call(() =>
      client.withDeadline(Date.now() + millis, () =>
        client.workflowService.describeNamespace({ namespace: client.options.namespace })
      )
    )
  )
