/**
 * Tracks whether a retry of an attempt would repeat a `nonIdempotent` request that may have taken effect. The request
 * may be the attempt's own, or that of an inner call.
 */
export class Writes {
  readonly #outer: Writes | undefined
  /** Whether the attempt's own request is under way, or has ended with no known outcome. */
  #isOpen = false
  /**
   * How many requests of this attempt and its inner calls are open in that sense. No checkpoint covers an open request.
   */
  #open = 0
  /** Whether an inner request has succeeded since the last checkpoint. */
  #hasSucceeded = false

  constructor(outer?: Writes) {
    this.#outer = outer
  }

  get mayHaveActed(): boolean {
    return this.#open > 0 || this.#hasSucceeded
  }

  /** Notes that the attempt's request is about to be sent. */
  send(): void {
    if (!this.#isOpen) this.#count(1, false)
    this.#isOpen = true
  }

  /** Notes that the attempt's request certainly had no effect. */
  refuse(): void {
    this.#close(false)
  }

  succeed(): void {
    this.#close(true)
  }

  /** Notes a new checkpoint. A retry then continues after the requests that have succeeded. */
  checkpoint(): void {
    this.#hasSucceeded = false
  }

  #close(hasSucceeded: boolean): void {
    if (this.#isOpen) this.#count(-1, hasSucceeded)
    this.#isOpen = false
  }

  #count(change: number, hasSucceeded: boolean): void {
    this.#open += change
    this.#hasSucceeded ||= hasSucceeded
    if (this.#outer !== undefined) this.#outer.#count(change, hasSucceeded)
  }
}
