import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import type { FileError } from "../../transfer/Volume.ts"
import type { Connect, Remote } from "../remote.ts"
import type { Session } from "./Session.ts"
import { toRemote } from "./sshRemote.ts"

interface Connection {
  readonly session: Session
  readonly remote: Remote
  expiry?: Fiber.Fiber<void>
}

/**
 * How often an attempt sends a heartbeat while it waits for a connection. Waiting is no sign of a stall, because the
 * attempts that hold the connections are supervised themselves.
 */
const queueBeat = "200 millis"

/**
 * Lends each operation a connection of its own, so that dropping a stalled one harms no other. Effect's `Pool` would
 * connect in the background, where a timed-out attempt could not stop it.
 */
export const makePool = Effect.fnUntraced(function* (
  connect: Effect.Effect<Session, FileError>,
  size: number,
  idleTimeout: number
): Effect.fn.Return<Connect, never, Scope.Scope> {
  const fork = Effect.runForkWith(yield* Effect.context<never>())
  const permits = Semaphore.makeUnsafe(size)
  const idle: Array<Connection> = []
  let closed = false

  const take = Effect.suspend((): Effect.Effect<Connection, FileError> => {
    const connection = idle.pop()
    if (connection === undefined) return Effect.map(connect, (session) => ({ session, remote: toRemote(session) }))
    connection.expiry?.interruptUnsafe()
    return connection.session.isReusable ? Effect.succeed(connection) : take
  })

  const giveBack = (connection: Connection): void => {
    if (closed || !connection.session.isReusable) return connection.session.close()
    connection.expiry = fork(Effect.map(Effect.sleep(idleTimeout), () => connection.session.close()))
    idle.push(connection)
  }

  yield* Effect.addFinalizer(() =>
    Effect.sync(() => {
      closed = true
      for (const { expiry, session } of idle.splice(0)) {
        expiry?.interruptUnsafe()
        session.close()
      }
    })
  )

  return Effect.fnUntraced(function* (beat) {
    const release = (): Effect.Effect<unknown> => permits.release(1)
    const isFree = yield* Effect.acquireRelease(permits.takeIfAvailable(1), (taken) =>
      taken ? release() : Effect.void
    )
    if (!isFree) {
      const beating = yield* Effect.forkChild(Effect.forever(Effect.delay(beat, queueBeat)))
      yield* Effect.acquireRelease(permits.take(1), release, { interruptible: true })
      beating.interruptUnsafe()
      yield* beat
    }
    const connection = yield* Effect.acquireRelease(take, (used) => Effect.sync(() => giveBack(used)), {
      interruptible: true
    })
    return connection.remote
  })
})
