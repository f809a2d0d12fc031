/**
 * Activities for one HTTP API. A client holds only a name and defaults, so workflows may import it. Its address and
 * credentials go to `implement`, on a worker.
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as HttpClient from "effect/http/HttpClient"
import * as Predicate from "effect/Predicate"
import * as Redacted from "effect/Redacted"
import type * as Schema from "effect/Schema"
import type * as Stream from "effect/Stream"
import { checkOptionNames } from "../../internal/options.ts"
import type { Inferring } from "../../internal/types.ts"
import type { Executor } from "../../runtime/model/activity.ts"
import type { ActivityError } from "../../runtime/model/ActivityError.ts"
import { CurrentRun, rulesIn } from "../../runtime/model/CurrentRun.ts"
import { callOptionsOf } from "../../runtime/model/definition.ts"
import type { Handler } from "../../runtime/model/handler.ts"
import type { RestExecutor } from "../../runtime/model/marks.ts"
import type { RestError } from "../../runtime/model/ServiceErrors.ts"
import type { OptionsSource } from "../endpoints.ts"
import { readerIn } from "../formats/earlierReplies.ts"
import { forTenant } from "../tenants.ts"
import { discarding, toDestination, type Transferred } from "../transfer/calls.ts"
import type { FileAddress, RemoteFile } from "../transfer/RemoteFile.ts"
import type { ChecksumOption, ResultOf } from "../transfer/results.ts"
import { checkCallOptions, clientOptions, type Kind } from "./callOptions.ts"
import { openConnection } from "./connection.ts"
import { RedactedValues } from "./credentials.ts"
import { type Definitions, definitionsOf, type Request, type StoredReply, type Verb, verbs } from "./definitions.ts"
import { implementWith } from "./handlers.ts"
import { checking } from "./invalid.ts"
import type { CheckedOptions, CheckedUrl, ExecutorFor, OnThisWorker } from "./mistakes.ts"
import type {
  ClientOptions,
  DownloadOptions,
  FileOptions,
  Page,
  PagesOptions,
  RequestOptions,
  VerbOptions
} from "./options.ts"
import { pages } from "./pages.ts"
import { type Reply, toReply } from "./reply.ts"
import { toJson, toRequest } from "./request.ts"
import type { Options } from "./server.ts"
import { makeTransport } from "./transport.ts"
import type { Caller } from "./values.ts"

export { RestError } from "../../runtime/model/ServiceErrors.ts"
export type { OptionsSource } from "../endpoints.ts"
export type { Secret } from "../secret.ts"
export type { DeliveryOptions, Transferred } from "../transfer/calls.ts"
export type { FileAddress, RemoteFile } from "../transfer/RemoteFile.ts"
export type { ChecksumOption, ReplyPlace, ResultOf, Sent } from "../transfer/results.ts"
export type { OnProgress, Progress } from "../transfer/Transfer.ts"
export type { Auth, OAuth2 } from "./auth.ts"
export type { RefreshTokenStore } from "./refreshTokens.ts"
export type { Verb } from "./definitions.ts"
export type {
  ClientOptions,
  DownloadOptions,
  Fields,
  FileOptions,
  FilePart,
  NextPage,
  Page,
  PagesOptions,
  RequestOptions,
  Value,
  VerbOptions
} from "./options.ts"
export type { CheckedOptions, CheckedUrl, ExecutorFor, OnThisWorker } from "./mistakes.ts"
export type { Refusing } from "../../internal/types.ts"
export type { Reply } from "./reply.ts"
export type { Options } from "./server.ts"

/**
 * One call of a REST activity. Its error hides the credentials that a server echoes, names only the origin of a whole
 * URL, and never holds the body of a successful reply.
 */
export type Call<A, R = Executor> = Effect.Effect<A, RestError | ActivityError, R>

/**
 * Sends one request. `url` is added to the handler's `baseUrl`, unless it is a whole URL. An attempt has 30 seconds, or
 * with `file` a heartbeat timeout of 30 seconds.
 *
 * A 429 is `RATE_LIMITED`, and so is a 403 with `Retry-After` or `X-RateLimit-Remaining: 0`. `Retry-After` on any
 * status lengthens the next wait. Without that header, a rate limit's wait lasts until `X-RateLimit-Reset`, which may
 * be seconds from now, a time since the epoch or a date. The spellings `X-Rate-Limit-*`, `RateLimit-*` and `RateLimit`
 * count too.
 *
 * Up to 10 redirects are followed, and never from HTTPS to HTTP. A 307 or a 308 repeats the request, and a 303 leads to
 * a GET. A 301 or a 302 for a write is an error unless it is in `accept`. Only `Content-Type`, `Accept`,
 * `Accept-Encoding`, `Range` and `If-Range` follow a redirect to another origin.
 *
 * After an attempt that may have taken effect, a 409 to a request with an idempotency key is retried, and a 404 or 410
 * to a DELETE is a success with no `body`. With the caller's own key, a first 409 is retried too. `accept` and
 * `statuses` override these rules.
 */
export interface Method<ForFiles extends Executor = Executor> {
  <A, Url extends string = string, Given extends VerbOptions = {}>(
    url: CheckedUrl<Url, Given>,
    options: { readonly schema: Schema.Codec<A, unknown>; readonly accept?: undefined } & CheckedOptions<
      VerbOptions,
      Url,
      Given
    >
  ): Call<Reply<A>, ExecutorFor<Given, ForFiles>>
  <A, Url extends string = string, Given extends VerbOptions = {}>(
    url: CheckedUrl<Url, Given>,
    options: { readonly schema: Schema.Codec<A, unknown> } & CheckedOptions<VerbOptions, Url, Given>
  ): Call<Reply<A | undefined>, ExecutorFor<Given, ForFiles>>
  <Url extends string = string, Given extends VerbOptions = {}>(
    url: CheckedUrl<Url, Given>,
    options: { readonly as: "text" } & CheckedOptions<VerbOptions, Url, Given>
  ): Call<Reply<string>, ExecutorFor<Given, ForFiles>>
  <Url extends string = string, Given extends VerbOptions = {}>(
    url: CheckedUrl<Url, Given>,
    options: { readonly as: "bytes" } & CheckedOptions<VerbOptions, Url, Given>
  ): Call<Reply<Uint8Array>, ExecutorFor<Given, ForFiles>>
  <Url extends string = string, Given extends VerbOptions = {}>(
    url: CheckedUrl<Url, Given>,
    options?: CheckedOptions<VerbOptions, Url, Given>
  ): Call<Reply<unknown>, ExecutorFor<Given, ForFiles>>
}

/** The activities for one API. `ForFiles` is what its calls with a local file require, and `make` infers it. */
export interface RestClient<ForFiles extends Executor = Executor> extends Readonly<Record<Verb, Method<ForFiles>>> {
  readonly name: string
  /** The option of this name that was given to `make`. */
  readonly honoursIdempotencyKeys: boolean
  /**
   * Streams a reply of any size to a file. A retry resumes, if the server confirms that the resource is unchanged. It
   * asks with `Range` and `If-Range`, which needs a strong `ETag` or a `Last-Modified`. Progress does not reset the
   * count of retries.
   *
   * A 202 means that the file is not ready, and is retried with its `Retry-After`. A 204, a 205 and an unrequested 206
   * that is not the whole file are errors. So is any status in `statuses`, even a success or a redirect.
   */
  readonly download: <
    Sum extends boolean = false,
    Url extends string = string,
    Given extends DownloadOptions = DownloadOptions
  >(
    url: CheckedUrl<Url, Given>,
    options: ChecksumOption<Sum> & CheckedOptions<DownloadOptions, Url, Given>
  ) => Call<ResultOf<Transferred, Sum>, ExecutorFor<Given, ForFiles>>
  /** The same activities for one tenant, whose options the handler looks up. Only the key is stored. */
  readonly for: (tenant: string) => RestClient<ForFiles>
  /** Names the reply to a GET, for another client's `upload` or `put`. */
  readonly file: <Url extends string = string, Given extends FileOptions = {}>(
    url: CheckedUrl<Url, Given>,
    options?: CheckedOptions<FileOptions, Url, Given>
  ) => RemoteFile<RestError>
  /**
   * Gets one page after another. Each is a call of `get`, or with `method: "POST"` of `post`. A page is fetched only
   * when the Stream is asked for it. If paging cannot continue after a page, the Stream gives that page and then fails.
   * The same rows with the same next page are a `PAGE_LOOP`.
   *
   * @example
   * ```ts
   * import { Schema, Stream } from "effect"
   * import { RestClient } from "effect-pulse"
   *
   * const schema = Schema.Array(Schema.Struct({ id: Schema.Int }))
   * const orders = RestClient.make("shop")
   *   .pages("/orders", { schema, next: "link", retry: { maxAttempts: 5 } })
   *   .pipe(Stream.flatMap(({ body }) => Stream.fromArray(body)))
   * ```
   */
  readonly pages: <A = unknown, Url extends string = string, Given = RequestOptions>(
    url: CheckedUrl<Url, Given>,
    options: PagesOptions<A> & CheckedOptions<unknown, Url, Given>
  ) => Stream.Stream<Page<A>, RestError | ActivityError, Executor>
}

const callerIn = (context: Context.Context<never>): Caller => {
  const run = Context.getOrUndefined(context, CurrentRun)
  return {
    isStored: run !== undefined,
    checksRequests: rulesIn(context).checksRequests,
    allowsInexact: () => run?.allowsInexact() ?? false
  }
}

const asCaller = <A>(check: (caller: Caller) => A): Effect.Effect<A, RestError> =>
  Effect.withFiber((fiber) => checking(() => check(callerIn(fiber.context))))

const prepare = (kind: Kind, verb: Verb, url: string, options: VerbOptions): Effect.Effect<Request, RestError> =>
  asCaller((caller) => {
    checkCallOptions(kind, options, caller)
    return toRequest(verb, url, options, caller)
  })

/** Tells the handler which of a call's headers were `Redacted`, so that its errors can hide them. */
const hidingRedacted = <A>(call: Call<A>, { headers }: RequestOptions): Call<A> => {
  const values = headers ? Object.values<unknown>(headers).flat().filter(Redacted.isRedacted) : []
  if (values.length === 0) return call
  return Effect.provideService(
    call,
    RedactedValues,
    values.map((value) => String(Redacted.value(value)))
  )
}

const read = (
  verb: Verb,
  request: Request,
  stored: StoredReply,
  options: VerbOptions
): Effect.Effect<Reply<unknown>, RestError> =>
  Effect.withFiber(({ context }) => toReply(readerIn(context, verb, request, stored), stored, options))

const clientOf = (
  shared: Pick<RestClient, "name" | "honoursIdempotencyKeys" | "for">,
  activities: Definitions,
  whose: { tenant?: string }
): RestClient => {
  const send = (verb: Verb, request: Request, options: VerbOptions): Call<StoredReply> => {
    const { file } = options
    if (file === undefined) return hidingRedacted(activities[verb].execute(request, callOptionsOf(options)), options)
    const found = Predicate.hasProperty(file, "address") ? file.address : Effect.succeed(file)
    return Effect.flatMap(found as Effect.Effect<FileAddress | string, RestError>, (file) =>
      hidingRedacted(activities.upload.execute({ ...request, verb, file }, callOptionsOf(options)), options)
    )
  }
  const method =
    (verb: Verb) =>
    (url: string, options: VerbOptions = {}): Call<Reply<unknown>> =>
      Effect.flatMap(prepare("verb", verb, url, options), (request) =>
        Effect.flatMap(send(verb, request, options), (stored) => read(verb, request, stored, options))
      )
  return {
    ...shared,
    ...(Object.fromEntries(verbs.map((verb) => [verb, method(verb)])) as Record<Verb, Method>),
    download(url, options) {
      const destination = toDestination(options.to, options)
      const cleanup = discarding(activities.discard, destination, options)
      return Effect.flatMap(prepare("download", "get", url, options), (request) =>
        hidingRedacted(activities.download.execute({ request, destination }, callOptionsOf(options), cleanup), options)
      ) as Call<never, never>
    },
    file: (url: string, options: FileOptions = {}) => ({
      address: Effect.map(prepare("file", "get", url, options), (request) => ({
        client: shared.name,
        location: request as Schema.Json,
        ...whose
      }))
    }),
    pages(url, options) {
      const verb = options.method === "POST" ? "post" : "get"
      const get = (request: Request) =>
        Effect.flatMap(send(verb, request, options), (stored) =>
          Effect.map(read(verb, request, stored, options), (reply) => [reply, stored] as const)
        )
      // A cursor comes from a reply that is stored already, so it may have any name.
      const urlOf = (next: string, values: RequestOptions) =>
        asCaller((caller) => toRequest("get", next, values, { ...caller, isStored: false }).url)
      const jsonOf = (body: object) => asCaller((caller) => toJson(body, caller))
      return pages({ verb, first: prepare("pages", verb, url, options), urlOf, jsonOf, get }, url, options)
    }
  }
}

/**
 * Defines the activities `name.get`, `name.post` and so on. The activity options are defaults for all of them, and they
 * share one `limit`. Throws if an option is unknown or invalid.
 *
 * @example
 * ```ts
 * import { Effect, Schema } from "effect"
 * import { RestClient } from "effect-pulse"
 *
 * const Shop = RestClient.make("shop", { timeouts: { startToClose: "10 seconds" } })
 * const Order = Schema.Struct({ total: Schema.Number })
 * const total = Effect.map(Shop.get("/orders/17", { schema: Order }), ({ body }) => body.total)
 * ```
 */
export const make = <Given extends ClientOptions = {}>(
  name: string,
  options: Inferring<Given, ClientOptions> = {}
): RestClient<OnThisWorker<Given>> => {
  const { honoursIdempotencyKeys = false } = options
  checkOptionNames(`RestClient "${name}"`, options, clientOptions)
  if (!Predicate.isBoolean(honoursIdempotencyKeys))
    throw new RangeError("honoursIdempotencyKeys must be true or false.")
  const activities = definitionsOf(name, options)
  const shared = {
    name,
    honoursIdempotencyKeys,
    for: (tenant: string): RestClient => clientOf(shared, forTenant(activities, tenant, options), { tenant })
  }
  return clientOf(shared, activities, {}) as RestClient<OnThisWorker<Given>>
}

/**
 * The handler for a client. Its options may come from an Effect, such as a `Config`, or from a function of the tenant.
 * Both are read again after an authentication failure. An invalid one fails the worker's Layer, unless it is a
 * tenant's. `download` and bodies with a `file` also need a `FileSystem`. The compiler asks for one if a handler in
 * the same list makes such a call.
 *
 * This handler sends through any `HttpClient`. On Node, prefer `NodeRest.implement`: Node's `fetch` cuts a call that is
 * silent for 300 seconds, reports a proxy's 407 as a network error, drops or replaces `Host` and `Sec-Fetch-Mode`,
 * refuses some ports, and keeps a whole `file` body in memory.
 *
 * For a proxy or mutual TLS, provide an `HttpClient` that is set up for it and does not follow redirects. The handler
 * turns redirects off in `FetchHttpClient` for you. If that client has a custom `Fetch` and is also wrapped, as by
 * `HttpClient.retry`, provide the `Fetch` to the handler too.
 *
 * Node's `fetch` reports some cut replies as complete, so the handler adds a `dispatcher` to `init`, which forwards to
 * the one in `FetchHttpClient.RequestInit` or to the global one. A custom `Fetch` that copies `init` loses that check.
 * The handler then asks for no compression, and fails with `UNCHECKED_REPLY` on a reply whose cut it would miss.
 *
 * @example
 * ```ts
 * import { Config } from "effect"
 * import { RestClient } from "effect-pulse"
 *
 * const Shop = RestClient.make("shop")
 * const handler = RestClient.implement(Shop, Config.all({ baseUrl: Config.String("SHOP_URL") }))
 * ```
 */
export const implement = <E = never, R = never>(
  client: RestClient,
  options: OptionsSource<Options, E, R> = {}
): Handler<NoInfer<E> | RestError, NoInfer<R> | HttpClient.HttpClient, RestExecutor> =>
  implementWith(client, options, (given) =>
    openConnection(given, () =>
      Effect.map(given.client ? Effect.succeed(given.client) : HttpClient.HttpClient, makeTransport)
    )
  )
