// Turns a handler's options into an endpoint, such as a connection pool: once or for each tenant, and again when a
// secret has changed.
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import { identity } from "effect/Function"
import * as Predicate from "effect/Predicate"
import * as RcMap from "effect/RcMap"
import * as Redacted from "effect/Redacted"
import * as Result from "effect/Result"
import * as Scope from "effect/Scope"
import { field } from "../internal/errors.ts"
import { messageOf } from "../internal/text.ts"
import { type Category, classify } from "../policy/Classification.ts"
import { type Configured, configured } from "../runtime/model/handler.ts"

/**
 * A handler's options: as they are, from an Effect such as a `Config`, or from a function of the tenant.
 *
 * An Effect or a function is read again after an `AUTHENTICATION` error. If the options have changed, the call is
 * repeated at once, unless it may have taken effect. After a `NETWORK` error the options are read again for the retry.
 *
 * A tenant's lookup may take 20 seconds, and its error is classified and retried like any other. A busy tenant's
 * options are read again every five minutes, and an idle tenant is dropped after a minute. A call for a tenant on a
 * handler with one set of options, or the reverse, fails with `INVALID_TENANT`.
 */
export type OptionsSource<Options, E, R> =
  | Configured<Options, E, R>
  | ((tenant: string) => Configured<Options, unknown, R>)

/** What the errors of REST and SFTP have in common. */
export interface Problem {
  readonly category: Category
  readonly code: string
  readonly message: string
  readonly noEffect?: boolean
}

/**
 * Runs `work` with a tenant's endpoint. After an authentication or network failure, the options are read again. The
 * work is repeated at once if authentication failed, the options have changed, and `mayRepeat` agrees.
 */
export type WithEndpoint<Endpoint, Err> = <A, E, R>(
  tenant: string | undefined,
  work: (endpoint: Endpoint) => Effect.Effect<A, E, R>,
  mayRepeat?: () => boolean
) => Effect.Effect<A, E | Err, R | Scope.Scope>

/** How one kind of client makes its endpoints. */
export interface Kind<Options, Endpoint, Err, R> {
  readonly client: string
  readonly open: (options: Options) => Effect.Effect<Endpoint, Err, R | Scope.Scope>
  readonly toError: (problem: Problem) => Err
  /** How many tenants with no call keep their endpoints. The default of 100 suits endpoints that hold connections. */
  readonly maxIdleTenants?: number
  /** The codes, besides failed logins, with which a server rejects the options, such as `WRONG_REGION`. */
  readonly refusals?: ReadonlyArray<unknown>
}

class Unreadable extends Data.TaggedError("Unreadable")<{ readonly error: unknown }> {}

/** How long a tenant's connections and tokens outlive its last call. */
const tenantIdleTime = "1 minute"

/** How long a busy tenant's options are used without being read again, in milliseconds. */
const tenantMaxAge = 5 * 60_000

/** Options as text, with their secrets, to see whether they have changed. */
const textOf = (options: unknown): string =>
  JSON.stringify(options, function (this: Record<string, unknown>, key, value: unknown) {
    if (key === "client") return undefined
    return Redacted.isRedacted(this[key]) ? Redacted.value(this[key]) : value
  })

const tenantProblem = (client: string, tenant: string | undefined): Problem => ({
  category: "VALIDATION",
  code: "INVALID_TENANT",
  noEffect: true,
  message:
    tenant === undefined
      ? `The handler of "${client}" has options for each tenant, and this call names none. Call it through for(tenant).`
      : `This call is for the tenant ${JSON.stringify(tenant)}, but the handler of "${client}" has the same options for all. Give implement a function of the tenant.`
})

const lookupProblem = (client: string, tenant: string | undefined, error: unknown): Problem => {
  const { category, code } = classify(error)
  const whose = tenant === undefined ? "" : ` for the tenant ${JSON.stringify(tenant)}`
  const message = `The options of "${client}"${whose} could not be read: ${messageOf(error)}`
  return { category, code, message, noEffect: true }
}

/** Makes a handler's endpoints. Options that do not depend on the tenant are read and checked at once. */
export const makeEndpoints = Effect.fnUntraced(function* <Options, Endpoint, Err, E, R, R2>(
  source: OptionsSource<Options, E, R>,
  { client, maxIdleTenants = 100, open, refusals = [], toError }: Kind<Options, Endpoint, Err, R2>
): Effect.fn.Return<WithEndpoint<Endpoint, Err>, E | Err, R | R2 | Scope.Scope> {
  const isByTenant = typeof source === "function" && !Effect.isEffect(source)
  if (!isByTenant && !Effect.isEffect(source)) {
    const endpoint = yield* open(source as Options)
    return (tenant, work) =>
      tenant === undefined ? work(endpoint) : Effect.fail(toError(tenantProblem(client, tenant)))
  }

  // Options are read with the handler's services, and hold on to nothing of the call that happened to come first.
  const services = yield* Effect.context<R | R2>()
  const asHandler = <A, F>(effect: Effect.Effect<A, F, R | R2 | Scope.Scope>): Effect.Effect<A, F, Scope.Scope> =>
    Effect.updateContext(effect, (own: Context.Context<Scope.Scope>) =>
      Context.add(services, Scope.Scope, Context.get(own, Scope.Scope))
    )
  const ofTenant = source as (tenant: string) => Configured<Options, unknown, R>
  const read = (tenant: string | undefined): Effect.Effect<Options, Unreadable, R> =>
    Effect.mapError(
      tenant === undefined
        ? (source as Effect.Effect<Options, unknown, R>)
        : Effect.filterOrFail(
            Effect.timeout(configured(ofTenant(tenant)), "20 seconds"),
            (options) => Predicate.isObject(options),
            () => "there are none."
          ),
      (error) => new Unreadable({ error })
    )
  interface Entry {
    readonly endpoint: Endpoint
    readonly text: string
    readAt: number
    isReplaced: boolean
    calls: number
  }
  /** The entries that have no call, the longest idle first, with their tenants. */
  const idle = new Map<Entry, string | undefined>()
  const entries = yield* RcMap.make({
    lookup: Effect.fnUntraced(function* (tenant: string | undefined) {
      const options = yield* read(tenant)
      const entry: Entry = {
        endpoint: yield* open(options),
        text: textOf(options),
        isReplaced: false,
        calls: 0,
        readAt: yield* Clock.currentTimeMillis
      }
      yield* Effect.addFinalizer(() => Effect.sync(() => idle.delete(entry)))
      return entry
    }, asHandler),
    idleTimeToLive: isByTenant ? tenantIdleTime : Infinity
  })
  const get = (tenant: string | undefined, ifUnreadable: (error: unknown) => unknown) =>
    RcMap.get(entries, tenant).pipe(
      Effect.onError((cause) => (Cause.hasInterruptsOnly(cause) ? Effect.void : RcMap.invalidate(entries, tenant))),
      Effect.mapError((error) => (error instanceof Unreadable ? (ifUnreadable(error.error) as Err) : error))
    )
  if (!isByTenant) yield* Effect.scoped(get(undefined, identity))

  const drop = Effect.fnUntraced(function* (tenant: string | undefined, entry: Entry) {
    if (entry.isReplaced) return
    entry.isReplaced = true
    idle.delete(entry)
    yield* RcMap.invalidate(entries, tenant)
  })
  const scope = yield* Effect.scope
  const release = (tenant: string | undefined, entry: Entry): Effect.Effect<unknown> => {
    if (--entry.calls === 0 && !entry.isReplaced) idle.set(entry, tenant)
    if (idle.size <= maxIdleTenants) return Effect.void
    const [oldest, owner] = idle.entries().next().value!
    idle.delete(oldest)
    // A call does not wait for another tenant's connections to close.
    return Effect.forkIn(drop(owner, oldest), scope)
  }
  const hold = (tenant: string | undefined, entry: Entry): Effect.Effect<unknown, never, Scope.Scope> =>
    Effect.acquireRelease(
      Effect.sync(() => (entry.calls++, idle.delete(entry))),
      () => release(tenant, entry)
    )
  const hasChanged = (tenant: string | undefined, entry: Entry): Effect.Effect<boolean, Unreadable> =>
    Effect.map(Effect.scoped(asHandler(read(tenant))), (options) => textOf(options) !== entry.text)

  return Effect.fnUntraced(function* (tenant, work, mayRepeat) {
    if (isByTenant === (tenant === undefined)) return yield* Effect.fail(toError(tenantProblem(client, tenant)))
    const found = get(tenant, (error) => toError(lookupProblem(client, tenant, error)))
    const current = isByTenant ? Effect.tap(found, (entry) => hold(tenant, entry)) : found
    let entry = yield* current
    const now = yield* Clock.currentTimeMillis
    if (isByTenant && now - entry.readAt >= tenantMaxAge) {
      entry.readAt = now
      // Options that cannot be read may be those of a tenant that has been removed.
      if (yield* Effect.orElseSucceed(hasChanged(tenant, entry), () => true))
        entry = yield* Effect.andThen(drop(tenant, entry), current)
    }
    const result = yield* Effect.result(work(entry.endpoint))
    const failure = Result.isFailure(result) ? result.failure : undefined
    const isRefused = field(failure, "category") === "AUTHENTICATION" || refusals.includes(field(failure, "code"))
    if (!isRefused && field(failure, "category") !== "NETWORK") return yield* Effect.fromResult(result)
    const isOutdated = yield* Effect.catch(hasChanged(tenant, entry), ({ error }) =>
      Effect.as(Effect.logWarning(lookupProblem(client, tenant, error).message), false)
    )
    if (isOutdated) yield* drop(tenant, entry)
    const repeats = isOutdated && isRefused && (mayRepeat?.() ?? true)
    return yield* repeats ? work((yield* current).endpoint) : Effect.fromResult(result)
  })
})
