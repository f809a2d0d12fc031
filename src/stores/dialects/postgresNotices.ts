// Notices by NOTIFY and LISTEN. They are sent after their commit and not within it, because PostgreSQL commits only one
// notifying transaction at a time.
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as References from "effect/References"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import { type Listener, pollInterval, type Topic, topicOf, unknown } from "../../runtime/engine/store/notices.ts"
import type { Dialect } from "../sql/Dialect.ts"
import { bound } from "../sql/prepared.ts"
import { fromMessage, PendingNotices } from "./noticeText.ts"
import { explain } from "./postgresErrors.ts"
import type { Session, WithSession } from "./postgresSessions.ts"

/** Where notices go, and where they are heard. */
export interface Channel {
  /** The name of the store, for a log line. */
  readonly name: string
  readonly schema: string
  readonly withSession: WithSession
  /** Sessions for LISTEN, for when `withSession` leads to a pooler. */
  readonly withListener: WithSession | undefined
}

/** How long notices may take to send, also when the store closes. */
const sendTimeout = "1 second"

const notify = "SELECT pg_notify(value ->> 0, value ->> 1) FROM json_array_elements(CAST($1 AS json))"

const topics: ReadonlyArray<Topic> = ["work", "runs"]

/** A channel's name has at most 63 bytes. */
const channelOf = (schema: string, topic: Topic): string =>
  topic === "work" ? schema : `${schema.slice(0, 55)}/${topic}`

/**
 * Runs `use` on a connection that can listen, and reconnects after a failure. Behind a pooler without `listenUrl`, it
 * only logs.
 */
const keepListening = (
  { name, withListener, withSession }: Channel,
  use: (session: Session) => Effect.Effect<unknown, Error>
): Effect.Effect<unknown, Error> => {
  const polling = Effect.logInfo(
    `${name} is behind a pooler, so the writes of other processes are found by polling. Set listenUrl to hear of them at once.`
  )
  const again = (effect: Effect.Effect<unknown, Error>): typeof effect =>
    Effect.retry(effect, Schedule.spaced("1 second"))
  if (!withListener) return again(withSession((session) => (session.isDirect ? use(session) : polling)))
  return Effect.catch(withListener(use), (error) =>
    Effect.andThen(
      Effect.logWarning(`Polling until listenUrl works. ${explain(name, error).message}`),
      again(withListener(use))
    )
  )
}

/** Notices that arise while others are being sent share the next statement. */
export const makeNotices = Effect.fnUntraced(function* (
  channel: Channel
): Effect.fn.Return<Pick<Dialect, "announce" | "watch">, never, Scope.Scope> {
  const { schema, withSession } = channel
  const sender = crypto.randomUUID()
  const pending = { work: new PendingNotices(), runs: new PendingNotices() }
  const listeners = new Set<Listener>()
  const sending = yield* FiberSet.make<void, never>()
  const fork = yield* FiberSet.runtime(sending)<never>()
  yield* Effect.addFinalizer(() =>
    Effect.timeoutOption(Effect.interruptible(FiberSet.awaitEmpty(sending)), sendTimeout)
  )
  let isSending = false
  const send: Effect.Effect<void> = Effect.suspend(() => {
    const messages = topics.flatMap((topic) =>
      pending[topic].take(sender).map((text) => [channelOf(schema, topic), text])
    )
    if (!(isSending = messages.length > 0)) return Effect.void
    const statement = bound(notify, [JSON.stringify(messages)])
    const sent = withSession((session) => session.write(statement))
    return Effect.andThen(Effect.ignore(Effect.timeout(sent, sendTimeout)), send)
  })

  const watch = Effect.fnUntraced(function* (listener: Listener, whenNeeded: (topic: Topic) => Effect.Effect<void>) {
    const channels = topics.map((topic) => Effect.as(whenNeeded(topic), channelOf(schema, topic)))
    listeners.add(listener)
    let isListening = false
    const hear = (message?: string): void => {
      isListening = true
      listener(message === undefined ? unknown : fromMessage(message, sender))
    }
    const listen = (session: Session): Effect.Effect<unknown, Error> =>
      Effect.ensuring(
        session.listen(channels, hear),
        Effect.sync(() => (isListening = false))
      )
    const poll = Effect.sync(() => isListening || listener(unknown))
    yield* Effect.forkScoped(Effect.provideService(keepListening(channel, listen), References.TracerEnabled, false))
    yield* Effect.forkScoped(Effect.forever(Effect.delay(poll, pollInterval)))
  })

  return {
    announce(notices) {
      if (notices.length === 0) return
      for (const notice of notices) pending[topicOf(notice)].add(notice)
      if (!isSending) fork(send)
      for (const listener of listeners) listener(notices, true)
    },
    watch
  }
})
