import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type { OutboundRequest } from "../../decider/Steps.ts"

/** Starts a run's children that share an `inOrder` key one after another, in the order of the body's calls. */
export class ChildOrder {
  /** By `inOrder` key: completes when the latest start has finished. */
  readonly #latest = new Map<string, Deferred.Deferred<void>>()

  /**
   * Fixes the request's place in the order immediately. The caller must run the returned Effect, or later starts hang.
   */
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
