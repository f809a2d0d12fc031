// Uses a stored refresh token once. A server that sees a token twice revokes all its successors, so a worker marks the
// token in the user's store before it sends it. The mark outlives a lost reply or a killed worker, and no lock is held meanwhile.
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import { messageOf } from "../../internal/text.ts"
import { RestError } from "../../runtime/model/ServiceErrors.ts"
import { reveal, type Secret } from "../secret.ts"
import type { Secrets } from "../Secrets.ts"

/**
 * Under a lock that all workers respect, reads the stored token, stores what `replace` gives for it, and commits. While
 * a token is in use, the stored text has a prefix of up to 60 characters. The new refresh token is stored before its
 * access token is used.
 *
 * The store never joins the transaction of a request that waits for it. If requests are made inside transactions, as
 * under `ExactlyOnce`, give the store a `SqlClient` of its own.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { RestClient } from "effect-pulse"
 * import * as NodeRest from "effect-pulse/NodeRest"
 * import { SqlClient } from "effect/sql"
 *
 * declare const app: RestClient.OAuth2
 *
 * const books = NodeRest.implement(RestClient.make("books"), (tenant) =>
 *   Effect.map(SqlClient.SqlClient, (sql) => {
 *     const refreshToken: RestClient.RefreshTokenStore = (replace) =>
 *       sql.withTransaction(
 *         Effect.gen(function* () {
 *           const [row] = yield* sql<{ token: string }>`SELECT token FROM grants WHERE tenant = ${tenant} FOR UPDATE`
 *           if (row) yield* sql`UPDATE grants SET token = ${replace(row.token)} WHERE tenant = ${tenant}`
 *         })
 *       )
 *     return { baseUrl: "https://api.books.example", auth: { oauth2: { ...app, refreshToken } } }
 *   })
 * )
 * ```
 */
export type RefreshTokenStore = (replace: (stored: Secret) => string) => Effect.Effect<unknown, unknown>

/** What a refresh needs. */
export interface Refreshing {
  readonly store: RefreshTokenStore
  /** Whether a token may be sent again after a lost reply. */
  readonly mayRetry: boolean
  /** Sends the token request, and gives the text of a successful reply. It ends within 20 seconds. */
  readonly send: (token: string) => Effect.Effect<string, RestError>
  readonly secrets: Pick<Secrets, "add" | "scrub">
  /** Turns any other failure of the request into the caller's error. */
  readonly toError: (failure: RestError) => RestError
}

/**
 * The parsed text from the user's store. Its mark names the handler that has sent the token, and says whether a reply
 * may still come.
 */
interface Stored {
  readonly token: string
  readonly mark?: { readonly state: "refreshing" | "unanswered"; readonly owner: string }
}

const toText = ({ mark, token }: Stored): string => (mark ? `pulse-${mark.state}-${mark.owner}:${token}` : token)

const fromText = (text: string): Stored => {
  const [, state, owner, token] = /^pulse-(refreshing|unanswered)-([\da-f-]{36}):(.*)$/s.exec(text) ?? []
  return token === undefined ? { token: text } : { token, mark: { state: state as "refreshing", owner: owner! } }
}

/** A mark that lasts this long is abandoned, because a live worker would have stored its reply by then. */
const abandonedAfterMillis = 60_000

const storeTimeout = "10 seconds"

const storeTimedOut = `It has not ended within ${storeTimeout}. If requests are made inside transactions, those may hold every connection, so give the store a SqlClient of its own.`

/** A shutdown waits for these tries, since the only copy of a new token is in memory. */
const firstTries = { schedule: Schedule.exponential(50), times: 6 }

const decodeReply = Schema.decodeUnknownOption(
  Schema.fromJsonString(Schema.Struct({ refresh_token: Schema.optionalKey(Schema.NullOr(Schema.String)) }))
)

const permanent = (code: string, message: string): RestError =>
  new RestError({ category: "AUTHENTICATION", code, noEffect: true, message })

const authoriseAgain = "Authorise the app again, and store the new refresh token."

const unanswered = (why = ""): RestError =>
  permanent(
    "REFRESH_UNANSWERED",
    `The stored refresh token has been sent, and the reply was lost, so the server may have replaced it. ${authoriseAgain} If the server accepts a token twice, pass auth.oauth2.retryRefresh: true instead.${why && ` The cause: ${why}`}`
  )

/** Whether the server has certainly issued no new token. */
const wasRefused = ({ noEffect, status = 0 }: RestError): boolean =>
  noEffect === true || status === 503 || (status >= 300 && status < 500)

/**
 * Gives an Effect that fetches one grant, stores its new refresh token, and returns the grant as text. Only one such
 * Effect may run at a time.
 */
export const refresher = ({
  mayRetry,
  secrets,
  send,
  store,
  toError
}: Refreshing): Effect.Effect<string, RestError> => {
  const owner = crypto.randomUUID()

  /** Changes the stored token, and gives what it has become. */
  const change = (to: (stored: Stored) => Stored): Effect.Effect<Stored, RestError> => {
    let changed: Stored | undefined
    const replace = (given: Secret): string => {
      const text = Predicate.isNullish(given) ? "" : reveal(given).trim()
      const stored = fromText(text)
      secrets.add(stored.token)
      return text === "" ? text : toText((changed = to(stored)))
    }
    return Effect.suspend(() => store(replace)).pipe(
      Effect.timeoutOrElse({ duration: storeTimeout, orElse: () => Effect.fail(storeTimedOut) }),
      Effect.catchCause((cause) => {
        // The error of a database may quote a statement's values, and `messageOf` shortens it.
        const error = Cause.squash(cause)
        const text = Predicate.hasProperty(error, "message") && error.message ? String(error.message) : messageOf(error)
        const message = `auth.oauth2.refreshToken has failed: ${messageOf(secrets.scrub(text))}`
        return new RestError({ category: "SERVICE_UNAVAILABLE", code: "TOKEN_STORE_FAILED", noEffect: true, message })
      }),
      Effect.flatMap(() =>
        changed
          ? Effect.succeed(changed)
          : permanent("NO_TOKEN", `auth.oauth2.refreshToken has given no token to replace. ${authoriseAgain}`)
      )
    )
  }

  /** Replaces this handler's mark. A token that the user has stored in the meantime stays. */
  const settle = (next: (stored: Stored) => Stored): Effect.Effect<unknown, RestError> =>
    Effect.catchIf(
      change((stored) => (stored.mark?.owner === owner ? next(stored) : stored)),
      ({ code }) => code === "NO_TOKEN",
      () => Effect.void
    )

  /**
   * Marks the token as this handler's, unless another handler has marked it. `abandoned` is a stored text whose mark
   * has lasted too long.
   */
  const claim = (abandoned: string | undefined): Effect.Effect<Stored, RestError> =>
    change((stored) => {
      const { mark, token } = stored
      const isLost = mark?.state === "unanswered" || toText(stored) === abandoned
      const isFree = mark === undefined || (isLost ? mayRetry : mark.owner === owner)
      if (isFree) return { token, mark: { state: "refreshing", owner } }
      return isLost ? { token, mark: { ...mark, state: "unanswered" } } : stored
    }).pipe(
      // The mark may have been committed despite the error.
      Effect.tapError(() =>
        Effect.ignore(settle((stored) => (stored.mark?.state === "refreshing" ? { token: stored.token } : stored)))
      )
    )

  const use = Effect.fnUntraced(function* (token: string) {
    const sent = yield* Effect.result(send(token))
    const reply = Option.flatMap(Result.getSuccess(sent), decodeReply)
    const isLost = !mayRetry && (Result.isFailure(sent) ? !wasRefused(sent.failure) : Option.isNone(reply))
    const next = Option.getOrUndefined(reply)?.refresh_token || token
    secrets.add(next)
    const save = settle(() => (isLost ? { token, mark: { state: "unanswered", owner } } : { token: next }))
    yield* Effect.catch(Effect.retry(save, firstTries), () =>
      save.pipe(
        Effect.tapError(({ message }) => Effect.logError(`A refresh token waits to be stored. ${message}`)),
        Effect.retry(Schedule.spaced("5 seconds")),
        Effect.interruptible
      )
    )
    if (isLost) return yield* unanswered(Result.isFailure(sent) ? sent.failure.message : "the reply is not JSON.")
    if (Result.isSuccess(sent)) return sent.success
    const { body = "", message } = sent.failure
    return yield* body.includes("invalid_grant")
      ? permanent(
          "REFRESH_REFUSED",
          `The stored refresh token has expired or been revoked. ${authoriseAgain} ${message}`
        )
      : toError(sent.failure)
  })

  return Effect.gen(function* () {
    let seen: { readonly text: string; readonly since: number } | undefined
    for (let pause = 10; ; pause = Math.min(2 * pause, 500)) {
      const now = yield* Clock.currentTimeMillis
      const stored = yield* claim(seen && now - seen.since >= abandonedAfterMillis ? seen.text : undefined)
      if (stored.mark!.state === "unanswered") return yield* unanswered()
      if (stored.mark!.owner === owner) return yield* use(stored.token)
      if (seen?.text !== toText(stored)) seen = { text: toText(stored), since: now }
      yield* Effect.interruptible(Effect.sleep(pause))
    }
  }).pipe(Effect.uninterruptible)
}
