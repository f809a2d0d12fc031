// Records which replies exist before a delivery. A server's times have whole seconds, so the time of the delivery
// cannot separate its answer from the previous delivery's. This also works with a drop box, which never shows the
// delivered file.
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import type { Attempt } from "../../runtime/model/attempt.ts"
import type { LiveAttempt } from "../../runtime/supervisor/LiveAttempt.ts"
import { keepingAlive } from "../../runtime/supervisor/waits.ts"
import { list, matcherOf } from "../transfer/list.ts"
import type { ReplyPlace, Sent } from "../transfer/results.ts"
import { FileError, ifFound, type Volume } from "../transfer/Volume.ts"

/**
 * After this wait, a new file on the server gets a later time than every existing file. The extra 100 ms allow for a
 * kernel's file clock, which lags a little.
 */
const nextSecondMillis = 1100

/** The time of the newest reply, as `waitFor` will see it. */
const lastReplyIn = Effect.fnUntraced(function* (volume: Volume, place: ReplyPlace, beat: Effect.Effect<void>) {
  const { path, pattern } = place
  if (pattern === undefined) {
    const found = yield* volume.stat(path)
    if (found?.type !== "directory" && (found !== undefined || !/[*?]/.test(path))) return found?.modifiedAt ?? null
    const message = `reply must be a file's path, or a folder as path with a glob as pattern, but is ${JSON.stringify(path)} alone.`
    return yield* new FileError({ category: "VALIDATION", code: "INVALID_OPTION", path, message })
  }
  const listing = { path, pattern, sort: "modifiedAt", descending: true, limit: 1 } as const
  const matches = matcherOf(listing)
  const found = yield* ifFound(
    list(volume, listing, beat, { keeps: (entry) => entry.type !== "directory" && matches(entry) })
  )
  return found?.[0]?.modifiedAt ?? null
})

/** The part of a checkpoint that remembers the replies. */
interface Noted {
  readonly lastReplyAt?: number | null
}

/**
 * Runs a delivery, and adds the time of the newest earlier reply to its result. Every checkpoint carries that time,
 * because a retry that listed the replies again could take this delivery's answer for an old one. `deliver` may call
 * `lookAgain` as long as it has certainly delivered nothing.
 */
export const notingReplies = Effect.fnUntraced(function* <Checkpoint extends object, A, E, R>(
  place: ReplyPlace,
  connect: Effect.Effect<Volume, FileError, Scope.Scope>,
  attempt: Attempt<Checkpoint>,
  deliver: (
    attempt: Attempt<Checkpoint>,
    lookAgain: (volume: Volume) => Effect.Effect<void, FileError>
  ) => Effect.Effect<A, E, R>
): Effect.fn.Return<A & Sent, E | FileError, R> {
  const live = attempt as unknown as LiveAttempt
  let lastAt = (Option.getOrUndefined(attempt.checkpoint) as Noted | undefined)?.lastReplyAt
  const look = Effect.fnUntraced(function* (volume: Volume) {
    const found = yield* lastReplyIn(volume, place, attempt.heartbeat())
    if (found !== null && found !== lastAt) yield* keepingAlive(live, Effect.sleep(nextSecondMillis))
    lastAt = found
  })
  if (lastAt === undefined) yield* Effect.scoped(Effect.flatMap(connect, look))
  const { callKey, idempotencyKey, number, outer, run } = live
  const noting: Attempt<Checkpoint> & Pick<LiveAttempt, "callKey" | "outer"> = {
    ...{ callKey, idempotencyKey, number, outer, run, checkpoint: attempt.checkpoint },
    heartbeat: (checkpoint, options) => attempt.heartbeat(checkpoint && { ...checkpoint, lastReplyAt: lastAt }, options)
  }
  const result = yield* deliver(noting, look)
  return { ...result, reply: { ...place, lastAt: lastAt! } }
})
