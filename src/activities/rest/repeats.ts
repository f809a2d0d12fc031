// Knows whether a request may have reached its server before, because that changes what a 404 or a 409 means.
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type { RestError } from "../../runtime/model/ServiceErrors.ts"
import { type LiveAttempt, outerAttempts } from "../../runtime/supervisor/LiveAttempt.ts"
import { keyHeaders, type Request, type Sent, type StoredReply } from "./definitions.ts"
import type { Server } from "./server.ts"

/** The most records that a handler keeps of calls that are made inside other activities. */
const maxRecords = 1000

/** What one attempt knows about the earlier attempts of its call. */
export interface Repeat {
  /** Whether an earlier attempt may have taken effect. */
  readonly mayHaveActed: boolean
  /** Whether a caller chose its idempotency key, which any earlier call may have sent. */
  readonly hasOwnKey: boolean
  /** Records for the next attempt that this one certainly had no effect. */
  readonly didNothing: Effect.Effect<void>
  /** Records that the server has turned this attempt away, so that even a POST may be sent again. */
  readonly wasRefused: Effect.Effect<void>
}

/**
 * The requests of one attempt. An attempt makes a second request if the first was refused and the credentials have
 * changed.
 */
export interface Requests {
  /** Runs before each request is sent. */
  readonly sending: Effect.Effect<Repeat>
  readonly hasDoneNothing: () => boolean
}

/** The `Repeat` of a read, which never has an effect. */
export const noRepeat: Repeat = {
  mayHaveActed: false,
  hasOwnKey: false,
  didNothing: Effect.void,
  wasRefused: Effect.void
}

/** Keeps, for the calls of one handler, which attempts may have taken effect. */
export class Repeats {
  /**
   * The records of calls made inside other activities, by call key. They stay in this process, because such a call's
   * checkpoint does not survive a retry of the outer activity.
   */
  readonly #inner = new Map<string, Sent>()

  /**
   * Begins the record of whether an attempt may have taken effect. The record is the attempt's checkpoint, which is
   * stored with a failure or a handover and so costs no write. An attempt that left no checkpoint, as on a lost worker,
   * may have taken effect.
   */
  begin(attempt: LiveAttempt): Requests {
    const outer = outerAttempts(attempt)
    const isInner = outer.length > 0
    // An inner call's own retries follow each other in this process, so only the outer attempts are counted.
    const number = outer.reduce((sum, each) => sum + each.number - 1, isInner ? 1 : attempt.number)
    const isFirst =
      number === 1 &&
      attempt.number === 1 &&
      outer.every((each) => Option.isNone(each.earlierCheckpoint) && !each.wasHandedOver)
    const fromOuter = isInner ? this.#take(attempt, isFirst) : undefined
    const earlier = (Option.getOrUndefined(attempt.checkpoint) as Sent | undefined) ?? fromOuter
    const mayHaveActed = earlier ? earlier.mayHaveActed || earlier.attempt < number - 1 : !isFirst
    const unsent: Sent = (attempt.sent = { attempt: number, mayHaveActed })
    const wasRefused = Effect.sync(() => attempt.writes.refuse())
    const didNothing = Effect.sync(() => {
      attempt.writes.refuse()
      attempt.sent = unsent
      if (!isInner) return
      this.#inner.set(attempt.callKey, unsent)
      if (this.#inner.size > maxRecords) this.#inner.delete(this.#inner.keys().next().value!)
    })
    const sending = Effect.map(attempt.beforeWrite(), (): Repeat => {
      attempt.sent = { attempt: number, mayHaveActed: true } satisfies Sent
      if (isInner) this.#inner.delete(attempt.callKey)
      return { mayHaveActed, hasOwnKey: attempt.idempotencyKey !== attempt.callKey, didNothing, wasRefused }
    })
    return { sending, hasDoneNothing: () => attempt.sent === unsent }
  }

  #take({ callKey }: LiveAttempt, isFirst: boolean): Sent | undefined {
    const record = this.#inner.get(callKey)
    this.#inner.delete(callKey)
    return isFirst ? undefined : record
  }
}

/** Marks a page if the server may have answered an earlier attempt, since a scroll has then moved on by a page. */
export const notingRepeat = <R>(
  page: Effect.Effect<StoredReply, RestError, R>,
  attempt: LiveAttempt
): Effect.Effect<StoredReply, RestError, R> => {
  const { number, wasHandedOver } = attempt
  const earlier = Option.getOrUndefined(attempt.checkpoint) as Sent | undefined
  const mayHaveActed = wasHandedOver || earlier?.mayHaveActed === true || (earlier?.attempt ?? 0) < number - 1
  return page.pipe(
    Effect.tapError(({ noEffect, status }) => {
      const wasRefused = noEffect || status === 408 || status === 503
      return Effect.sync(
        () => (attempt.sent = { attempt: number, mayHaveActed: mayHaveActed || !wasRefused } satisfies Sent)
      )
    }),
    Effect.map((reply) => (mayHaveActed ? { ...reply, wasRepeated: true } : reply))
  )
}

/**
 * Whether the server may have seen a request's idempotency key before. A key that the caller chose may have been sent
 * by any earlier call.
 */
export const mayRepeatKey = (server: Server, request: Request, sendsKey: boolean, repeat: Repeat): boolean => {
  const names = [server.idempotencyHeader, ...keyHeaders]
  const isCallersKey = names.some((name) => name !== undefined && request.headers?.[name] !== undefined)
  return isCallersKey || (sendsKey && (repeat.mayHaveActed || repeat.hasOwnKey))
}
