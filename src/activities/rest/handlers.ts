import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { defined } from "../../internal/options.ts"
import { asSentence } from "../../internal/text.ts"
import { categoryDefaults } from "../../policy/category.ts"
import { outcomeUnknown } from "../../policy/rules.ts"
import { waysToRepeat } from "../../policy/verdict.ts"
import type { Attempt } from "../../runtime/model/attempt.ts"
import { combine, type Handler } from "../../runtime/model/handler.ts"
import { RestError } from "../../runtime/model/ServiceErrors.ts"
import type { LiveAttempt } from "../../runtime/supervisor/LiveAttempt.ts"
import { makeEndpoints, type OptionsSource, type WithEndpoint } from "../endpoints.ts"
import { discard } from "../transfer/checkpoint.ts"
import { deliver } from "../transfer/deliver.ts"
import { downloadOnce } from "../transfer/downloadOnce.ts"
import { fileSource } from "../transfer/fileSource.ts"
import { localVolume } from "../transfer/localVolume.ts"
import { defineFile, sourceAt } from "../transfer/RemoteFile.ts"
import type { Source } from "../transfer/sources.ts"
import { call, errorContextOf, toHop } from "./call.ts"
import type { Connection } from "./connection.ts"
import {
  actsEachTime,
  byVerb,
  type Definitions,
  definitionsOf,
  Request,
  type Sent,
  type StoredReply,
  type Upload,
  type Verb
} from "./definitions.ts"
import { urlSource } from "./download.ts"
import { insideHandler } from "./insideHandler.ts"
import { fromFileError, invalid } from "./invalid.ts"
import { noRepeat, notingRepeat, Repeats } from "./repeats.ts"
import type { RestClient } from "./RestClient.ts"
import type { StreamedBody } from "./transport.ts"
import { withBodyFrom } from "./upload.ts"

const decodeRequest = Schema.decodeUnknownSync(Schema.toCodecJson(Request))

/**
 * Gives the code `OUTCOME_UNKNOWN` to a transient failure of a POST or a PATCH that the server may have carried out.
 */
const orOutcomeUnknown = <A, R>(
  sent: Effect.Effect<A, RestError, R>,
  attempt: Attempt<Sent>
): Effect.Effect<A, RestError, R> =>
  Effect.mapError(sent, (error) => {
    const { body, category, code, retryAfter, status } = error
    if (!(attempt as LiveAttempt).writes.mayHaveActed || categoryDefaults[category] !== "retry") return error
    const message = `${asSentence(error.message)} The server may have carried it out. ${waysToRepeat}`
    return new RestError(
      defined({ category, code: outcomeUnknown, causeCode: code, message, status, body, retryAfter })
    )
  })

/** The handlers of a REST client. */
export const handlersOf = (
  name: string,
  withConnection: WithEndpoint<Connection, RestError>
): ReadonlyArray<Handler> => {
  const activities = definitionsOf(name)
  const repeats = new Repeats()

  const send = (
    verb: Verb,
    request: Request & { readonly tenant?: string },
    attempt: Attempt<Sent>,
    body?: StreamedBody
  ): Effect.Effect<StoredReply, RestError, Scope.Scope> => {
    if (verb === "get" || verb === "head" || request.paging !== undefined) {
      const read = withConnection(request.tenant, (connection) => call(connection, verb, request, attempt, noRepeat))
      return request.paging === undefined ? read : notingRepeat(read, attempt as LiveAttempt)
    }
    const repeat = repeats.begin(attempt as LiveAttempt)
    return withConnection(
      request.tenant,
      (connection) =>
        connection.server.idempotencyHeader === undefined && actsEachTime(verb) && (attempt as LiveAttempt).hasOwnKey
          ? invalid(
              "INVALID_OPTION",
              "The call has an idempotencyKey, but its handler has idempotencyHeader: false, so a repeat could act twice. Drop one of the two."
            )
          : Effect.flatMap(repeat.sending, (sent) => call(connection, verb, request, attempt, sent, body)),
      repeat.hasDoneNothing
    )
  }

  /** A URL as a transfer's source. `connected` is called with the connection that reads it. */
  const sourceOf =
    (
      request: Request,
      tenant: string | undefined,
      wantsGzip: boolean,
      connected?: (connection: Connection) => void
    ): Source<RestError> =>
    (resumable, requestSize) =>
      withConnection(
        tenant,
        Effect.fnUntraced(function* (connection) {
          connected?.(connection)
          const errorContext = yield* errorContextOf(connection.server, "get", request)
          const hop = yield* toHop(connection.server, "get", request, { idempotencyKey: "" })
          return yield* urlSource(
            connection,
            errorContext,
            { ...hop, wantsGzip },
            request.statuses
          )(resumable, requestSize)
        })
      )

  const upload = Effect.fnUntraced(function* ({ file, verb, ...request }: typeof Upload.Type, attempt: Attempt<Sent>) {
    const beat = attempt.heartbeat()
    const source =
      typeof file === "string"
        ? fileSource(localVolume, file)
        : yield* sourceAt(file, { beat, to: request.url.split("?")[0]! })
    return yield* orOutcomeUnknown(
      withBodyFrom(source, beat, (body) => send(verb, request, attempt, body)),
      attempt
    )
  })

  const handlers: Record<keyof Definitions, Handler> = {
    ...byVerb((verb) =>
      activities[verb].implement((request, attempt) =>
        insideHandler(name, verb, request, attempt, () => orOutcomeUnknown(send(verb, request, attempt), attempt))
      )
    ),
    upload: activities.upload.implement((request, attempt) =>
      insideHandler(name, request.verb, request, attempt, () => upload(request, attempt))
    ),
    download: activities.download.implement(
      Effect.fnUntraced(function* ({ destination, request, tenant }, attempt) {
        let used: Connection | undefined
        const source = sourceOf(request, tenant, isGzipName(destination.to), (connection) => (used = connection))
        const target = yield* localVolume
        const delivery = deliver({ source, target, destination, attempt, onProgress: (now) => used?.onProgress?.(now) })
        return yield* downloadOnce(attempt, destination.to, () => Effect.catchTag(delivery, "FileError", fromFileError))
      })
    ),
    discard: activities.discard.implement((leftovers) =>
      Effect.flatMap(localVolume, (disk) => discard(disk, leftovers))
    )
  }
  const file = defineFile(name).implement(({ location, tenant }) =>
    Effect.succeed(({ to }) => sourceOf(decodeRequest(location), tenant, isGzipName(to)))
  )
  return [...Object.values(handlers), file]
}

const isGzipName = (path: string): boolean => /\.(gz|gzip|tgz|svgz)$/i.test(path)

/** The handler of a client, with `open` for making a connection out of its options. */
export const implementWith = <Options, E, R, R2>(
  { honoursIdempotencyKeys, name: client }: RestClient,
  options: OptionsSource<Options, E, R>,
  open: (options: Options) => Effect.Effect<Connection, RestError, R2 | Scope.Scope>
): Handler<E | RestError, R | R2> =>
  combine(
    Effect.map(
      makeEndpoints(options, {
        client,
        open: (given) =>
          Effect.filterOrFail(
            open(given),
            ({ server }) => !honoursIdempotencyKeys || server.idempotencyHeader !== undefined,
            () =>
              invalid(
                "INVALID_OPTION",
                `"${client}" has honoursIdempotencyKeys, but idempotencyHeader: false sends no key. Drop one of the two.`
              )
          ),
        toError: (problem) => new RestError(problem),
        // An idle tenant holds little more than its token. Sockets are bounded separately, in `idleSockets.ts`.
        maxIdleTenants: 10_000
      }),
      (withConnection) => handlersOf(client, withConnection)
    )
  )
