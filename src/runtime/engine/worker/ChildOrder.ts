import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type { OutboundRequest } from "../../decider/Steps.ts"

/** Starts those of one run's children that share an `inOrder` key one after another, in the order of the body's calls. */
export class ChildOrder {
  /** By key: the end of the latest start. */
  readonly #latest = new Map<string, Deferred.Deferred<void>>()

  /** Gives a request its place at once. The Effect that it returns must be run. */
  inOrder<R>(request: OutboundRequest, send: Effect.Effect<void, never, R>): Effect.Effect<void, never, R> {
    const key = request.kind === "child" ? request.requested.inOrder?.key : undefined
    if (key === undefined) return send
    const [earlier, own] = [this.#latest.get(key), Deferred.makeUnsafe<void>()]
    this.#latest.set(key, own)
    return Effect.flatMap(earlier ? Effect.andThen(Deferred.await(earlier), send) : send, () => {
      if (this.#latest.get(key) === own) this.#latest.delete(key)
      return Effect.asVoid(Deferred.succeed(own, undefined))
    })
  }
}
