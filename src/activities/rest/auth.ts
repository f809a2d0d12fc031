import * as Cache from "effect/Cache"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Base64 from "effect/encoding/Base64"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { categoryDefaults } from "../../policy/category.ts"
import { RestError } from "../../runtime/model/ServiceErrors.ts"
import { reveal, type Secret } from "../secret.ts"
import { refresher, type RefreshTokenStore } from "./refreshTokens.ts"
import type { Secrets } from "../Secrets.ts"

/**
 * OAuth 2's client credentials grant, or with `refreshToken` its refresh grant. An access token is kept for 90% of its
 * life, or for 5 minutes if none is stated. After a 401 or a 403 the request is repeated once with a new token. Once
 * three such repeats in a row have got a 403 too, that status brings a new token only every two minutes.
 */
export interface OAuth2 {
  readonly tokenUrl: string | URL
  readonly clientId: Secret
  /** Only a public client, which has a `refreshToken`, may leave it out. */
  readonly clientSecret?: Secret | undefined
  /** Reads and replaces the stored refresh token. A new one is stored before its access token is used. */
  readonly refreshToken?: RefreshTokenStore | undefined
  /** Sends a refresh token again after a lost reply. Set it if the server's tokens do not rotate, or have a grace period. */
  readonly retryRefresh?: boolean | undefined
  readonly scope?: string | undefined
  /** Further fields of the token request, such as `audience`. */
  readonly fields?: Readonly<Record<string, string>> | undefined
  /** Where the client's id and secret go, `"header"` by default. */
  readonly sendIn?: "header" | "body" | undefined
}

/** How to prove who is calling. It is sent to the origin of `baseUrl` only. */
export type Auth =
  | { readonly bearer: Secret }
  | { readonly basic: { readonly username: Secret; readonly password: Secret } }
  | {
      readonly apiKey:
        | { readonly header: string; readonly value: Secret }
        | { readonly query: string; readonly value: Secret }
    }
  | { readonly oauth2: OAuth2 }

/** The value of an `Authorization` header for a name and a password. */
export const basic = (username: string, password: string): string => `Basic ${Base64.encode(`${username}:${password}`)}`

/** How long a token is kept if its grant states no life. An API may answer a dead token with any status. */
const unstatedLife = "5 minutes"

/**
 * A call that is not permitted gets a 403 with every token, and a token server may grant only ten tokens in ten
 * minutes. So once this many repeats in a row have also got a 403, new tokens are fetched only after a pause.
 */
const mostForbiddenRepeats = 3
const pauseMillis = 120_000

/** Access tokens, each kept until shortly before it expires. */
export interface Tokens {
  /** Concurrent calls share one request for a token. */
  readonly get: Effect.Effect<string, RestError>
  /** Drops a token that was refused, unless it has been replaced already. */
  readonly reject: (token: string) => Effect.Effect<unknown>
  /** Notes whether a request that was repeated with this new token has got a 403. */
  readonly noteRepeat: (token: string, isForbidden: boolean) => Effect.Effect<void>
  /** Whether a 403 may be the fault of this token, so that a new token is worth fetching. */
  readonly isSuspect: (token: string) => Effect.Effect<boolean>
}

/** Sends the token request, and gives the text of a successful reply. */
export type Post = (headers: Record<string, string>, body: string) => Effect.Effect<string, RestError>

const decodeGrant = Schema.decodeUnknownEffect(
  Schema.fromJsonString(
    Schema.Struct({
      access_token: Schema.String.check(Schema.isPattern(/^[\x21-\x7e]+$/)),
      expires_in: Schema.optionalKey(Schema.Unknown)
    })
  )
)

/** GitHub, Slack and others send an error with the status 200. */
const decodeError = Schema.decodeUnknownOption(
  Schema.fromJsonString(Schema.Struct({ error: Schema.String.check(Schema.isPattern(/^[\w -]{1,60}$/)) }))
)

/** A token's life in seconds. For a token that does not expire, servers may state -1, or a word. */
const decodeLife = Schema.decodeUnknownOption(
  Schema.Union([Schema.Finite, Schema.NonEmptyString.pipe(Schema.decodeTo(Schema.FiniteFromString))])
)

/**
 * The error of a token request. A permanent failure gets the code `NO_TOKEN`, or a wrong `tokenUrl` would look like the
 * API's 404.
 */
const failure = (error: Pick<RestError, "category" | "code" | "message" | "retryAfter">): RestError => {
  const { category, code, message, retryAfter } = error
  const common = { noEffect: true, ...(retryAfter !== undefined && { retryAfter }) }
  return new RestError(
    categoryDefaults[category] === "retry"
      ? { ...common, category, code, message: `No OAuth 2 token: ${message}` }
      : {
          ...common,
          category: "AUTHENTICATION",
          code: "NO_TOKEN",
          message: `No OAuth 2 token, so check auth.oauth2: ${message}`
        }
  )
}

/** Fetches tokens through `post`. `secrets` gets each secret and token, so that errors can leave them out. */
export const makeTokens = Effect.fnUntraced(function* (
  options: OAuth2,
  post: Post,
  secrets: Pick<Secrets, "add" | "scrub">
): Effect.fn.Return<Tokens, never, Scope.Scope> {
  const { clientSecret, fields, refreshToken: store, retryRefresh = false, scope } = options
  const sendIn = clientSecret === undefined ? "body" : (options.sendIn ?? "header")
  const clientId = reveal(options.clientId)
  const secret = reveal(clientSecret ?? "")
  const authorization = basic(encodeURIComponent(clientId), encodeURIComponent(secret))
  for (const each of [secret, authorization.slice("Basic ".length)]) secrets.add(each)
  const headers = {
    accept: "application/json",
    "content-type": "application/x-www-form-urlencoded",
    ...(sendIn === "header" && { authorization })
  }
  const form = {
    ...(scope !== undefined && { scope }),
    ...(sendIn === "body" && { client_id: clientId, ...(clientSecret !== undefined && { client_secret: secret }) }),
    ...fields
  }
  const ask = (grant: Record<string, string>): Effect.Effect<string, RestError> =>
    Effect.timeoutOrElse(post(headers, new URLSearchParams({ ...grant, ...form }).toString()), {
      duration: "20 seconds",
      orElse: () => new RestError({ category: "TIMEOUT", code: "TOKEN_TIMEOUT", message: "no reply within 20s." })
    })
  const send = (refresh_token: string) => ask({ grant_type: "refresh_token", refresh_token })
  const reply = store
    ? refresher({ store, mayRetry: retryRefresh, send, secrets, toError: failure })
    : Effect.mapError(ask({ grant_type: "client_credentials" }), failure)
  const grant = reply.pipe(
    Effect.flatMap((text) =>
      Effect.mapError(decodeGrant(text), () => {
        const error = Option.getOrUndefined(decodeError(text))?.error
        const message = `the reply has no access_token${error ? `, and its error is "${secrets.scrub(error)}"` : ""}.`
        return failure({ category: "AUTHENTICATION", code: "NO_TOKEN", message })
      })
    ),
    Effect.tap((granted) => Effect.sync(() => secrets.add(granted.access_token)))
  )
  const cache = yield* Cache.makeWith((_: "token") => grant, {
    capacity: 1,
    timeToLive(exit) {
      if (Exit.isFailure(exit)) return 0
      const seconds = Option.getOrUndefined(decodeLife(exit.value.expires_in))
      return seconds === undefined || seconds < 0 ? unstatedLife : seconds * 1000 * 0.9
    }
  })
  const get = Effect.map(Cache.get(cache, "token"), (granted) => granted.access_token)
  // A refresh belongs to the handler. It must outlast the attempt that asked first, and stay out of that attempt's transaction.
  const detached = Effect.forkIn(Effect.setContext(get, yield* Effect.context<never>()), yield* Effect.scope)
  // An attempt that timed out while it waited would count as one that may have sent its request.
  const refreshed = Effect.timeoutOrElse(Effect.flatMap(detached, Fiber.join), {
    duration: "25 seconds",
    orElse: () =>
      failure({ category: "TIMEOUT", code: "TOKEN_TIMEOUT", message: "a refresh is still under way after 25s." })
  })
  let forbidden: { readonly token: string; readonly repeats: number; readonly at: number } | undefined
  return {
    get: store ? refreshed : get,
    reject: (token) => Cache.invalidateWhen(cache, "token", (granted) => granted.access_token === token),
    noteRepeat: (token, isForbidden) =>
      Effect.map(Clock.currentTimeMillis, (at) => {
        forbidden = isForbidden ? { token, repeats: (forbidden?.repeats ?? 0) + 1, at } : undefined
      }),
    isSuspect: (token) =>
      Effect.map(
        Clock.currentTimeMillis,
        (now) =>
          forbidden?.token !== token || forbidden.repeats < mostForbiddenRepeats || forbidden.at + pauseMillis <= now
      )
  }
})
