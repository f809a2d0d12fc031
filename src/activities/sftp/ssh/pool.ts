// Lends connections. Effect's `Pool` would connect in the background, where a timed-out attempt could not stop it.
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import type { FileError } from "../../transfer/Volume.ts"
import type { Connect, Remote, Use } from "../remote.ts"
import type { Session } from "./Session.ts"
import { choose, type Occupancy } from "./sharing.ts"

/** How a pool makes and keeps its connections. */
export interface PoolOptions {
  readonly connect: Effect.Effect<Session, FileError>
  /** `retire` keeps a connection from being lent again. */
  readonly toRemote: (session: Session, retire: Effect.Effect<void>) => Remote
  readonly size: number
  readonly idleTimeout: number
  readonly shares: boolean
}

class Connection implements Occupancy {
  readonly users: Record<Use, number> = { small: 0, large: 0, stream: 0 }
  readonly opening: Fiber.Fiber<Remote, FileError>
  session: Session | undefined
  expiry: Fiber.Fiber<void> | undefined
  #isRetired = false

  constructor({ connect, toRemote }: PoolOptions, fork: Fork) {
    const retire = Effect.sync(() => this.retire())
    this.opening = fork(
      Effect.onError(
        Effect.map(connect, (session) => toRemote((this.session = session), retire)),
        () => retire
      )
    )
  }

  get count(): number {
    return this.users.small + this.users.large + this.users.stream
  }

  get isRetired(): boolean {
    return this.#isRetired || this.session?.isLost === true
  }

  retire(): void {
    this.#isRetired = true
  }

  close(): void {
    this.expiry?.interruptUnsafe()
    this.opening.interruptUnsafe()
    this.session?.close()
  }
}

type Fork = <A, E>(effect: Effect.Effect<A, E>) => Fiber.Fiber<A, E>

/** An operation that holds a connection, or waits for one. */
interface Borrower {
  readonly use: Use
  readonly served: Deferred.Deferred<Connection>
  connection?: Connection
}

/**
 * How often an attempt sends a heartbeat while it waits for a connection. Waiting is no sign of a stall, because the
 * attempts that hold the connections are supervised themselves.
 */
const queueBeat = "200 millis"

/** Serves borrowers in the order in which they came. `sharing.ts` decides which connection each borrower gets. */
export const makePool = Effect.fnUntraced(function* (
  options: PoolOptions
): Effect.fn.Return<Connect, never, Scope.Scope> {
  const fork: Fork = Effect.runForkWith(yield* Effect.context<never>())
  const connections = new Set<Connection>()
  const queue = new Set<Borrower>()
  let isClosed = false

  const drop = (connection: Connection): void => {
    connections.delete(connection)
    connection.close()
  }

  const lend = (borrower: Borrower): boolean => {
    for (const each of connections) if (each.isRetired && each.count === 0) drop(each)
    const choice = choose([...connections], borrower.use, options.size)
    if (choice === "wait") return false
    const connection = choice === "new" ? new Connection(options, fork) : choice
    connections.add(connection)
    connection.users[borrower.use]++
    borrower.connection = connection
    queue.delete(borrower)
    connection.expiry?.interruptUnsafe()
    return true
  }

  const giveBack = (borrower: Borrower, exit: Exit.Exit<unknown, unknown>): void => {
    const { connection, use } = borrower
    queue.delete(borrower)
    if (connection !== undefined) {
      connection.users[use]--
      // An unanswered request may mean a stall, and may still take effect. So the connection takes no new operations,
      // and closes once its other operations have ended.
      if ((connection.count === 0 || Exit.hasInterrupts(exit)) && !connection.session?.isReusable) connection.retire()
      if (connection.count === 0 && (isClosed || connection.isRetired)) drop(connection)
      else if (connection.count === 0)
        connection.expiry = fork(Effect.map(Effect.sleep(options.idleTimeout), () => drop(connection)))
    }
    for (const next of queue) {
      if (!lend(next)) break
      Deferred.doneUnsafe(next.served, Effect.succeed(next.connection!))
    }
  }

  yield* Effect.addFinalizer(() =>
    Effect.sync(() => {
      isClosed = true
      for (const each of connections) if (each.count === 0) drop(each)
    })
  )

  return Effect.fnUntraced(function* ({ beat, use }) {
    const borrower: Borrower = {
      use: use === "small" && !options.shares ? "large" : use,
      served: Deferred.makeUnsafe()
    }
    yield* Effect.addFinalizer((exit) => Effect.sync(() => giveBack(borrower, exit)))
    if ((queue.size > 0 && use !== "stream") || !lend(borrower)) {
      queue.add(borrower)
      yield* Effect.raceFirst(Deferred.await(borrower.served), Effect.forever(Effect.delay(beat, queueBeat)))
      yield* beat
    }
    return yield* Fiber.join(borrower.connection!.opening)
  })
})
