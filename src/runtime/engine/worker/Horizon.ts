import * as Context from "effect/Context"
import * as Layer from "effect/Layer"
import { pollInterval } from "../store/notices.ts"

/** A claim looks ahead by this many times the usual gap between two claims. */
const claimsAhead = 20

/**
 * Decides how far ahead a worker's claims look for due work. Each claimed run leaves a dead entry in PostgreSQL's
 * index, one lease ahead, which a scan has to step over. So a busy worker, which will soon claim again anyway, looks
 * less far ahead than an idle worker.
 */
export class Horizon {
  static readonly Service = Context.Service<Horizon>("effect-pulse/worker/Horizon")
  static readonly layer = Layer.sync(Horizon.Service, () => new Horizon())
  #claimedAt = -Infinity
  /** A moving average of the milliseconds between two claims. */
  #gap = pollInterval

  /** How many milliseconds ahead a claim should look if it begins now. */
  ahead(now: number): number {
    this.#gap += (Math.min(Math.abs(now - this.#claimedAt), pollInterval) - this.#gap) / 10
    this.#claimedAt = now
    return Math.min(claimsAhead * Math.ceil(this.#gap), pollInterval)
  }
}
