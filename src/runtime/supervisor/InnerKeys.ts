// Numbers an attempt's equal inner calls, so that a repeated call gets its earlier key and every other call gets a new
// key. A retry continues the numbers from its checkpoint, because the calls before the checkpoint are not made again.
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import type { InnerCall, TakenKeys } from "../model/checkpoint.ts"

type AnyFiber = Fiber.Fiber<unknown, unknown>

/** A checkpoint holds the counts of at most about this many fingerprints, which is some 100 KB. */
const maxCounts = 5000

/** How many of the calls after a checkpoint are remembered with that checkpoint. */
const maxNext = 100

/** The key of one inner call, from when it is taken until a checkpoint covers the call. */
export interface TakenKey {
  readonly fingerprint: string
  readonly ordinal: string
  /** The fiber that made the call. It is undefined for a key that an earlier attempt has left open. */
  fiber: AnyFiber | undefined
  isRunning: boolean
  /** Whether the key was first taken after the latest checkpoint. A retry then reaches the same key by counting. */
  isNew: boolean
  /** Set once a call of this attempt has used the key and has not finished. */
  isRepeat?: boolean
}

const increment = (counts: Map<string, number>, fingerprint: string, from = 0): number =>
  counts.set(fingerprint, (counts.get(fingerprint) ?? from) + 1).get(fingerprint)!

/** The keys of one attempt's inner calls. */
export class InnerKeys {
  #generation = 0
  /** The number of keys of each fingerprint at the latest checkpoint. `#grown` has the counts that have risen since. */
  #counts = new Map<string, number>()
  readonly #grown = new Map<string, number>()
  /** The calls that no checkpoint covers, in the order in which they began. */
  readonly #uncovered = new Set<TakenKey>()
  /** The keys of calls that did not finish, by fingerprint. */
  readonly #free = new Map<string, Array<TakenKey>>()
  /**
   * Set until the attempt reaches the calls that followed its checkpoint. Until then, a call with a known fingerprint
   * is a repeat.
   */
  #catchingUp: { readonly next: ReadonlyArray<string>; readonly counts: Map<string, number> } | undefined

  /** Continues from the keys that an earlier attempt had taken at its checkpoint. */
  constructor(earlier?: TakenKeys) {
    if (earlier === undefined) return
    this.#generation = earlier.generation
    this.#counts = new Map(Object.entries(earlier.counts))
    if (earlier.next.length > 0) this.#catchingUp = { next: earlier.next, counts: new Map() }
    for (const [fingerprint, ordinal] of earlier.open)
      this.end({ fingerprint, ordinal, fiber: undefined, isRunning: false, isNew: false }, false)
  }

  /** Gives a call the key of an equal call that did not finish, or else the next new key. */
  take(fingerprint: string, fiber: AnyFiber): TakenKey {
    if (this.#catchingUp?.next.includes(fingerprint) || !this.#counts.has(fingerprint)) this.#catchingUp = undefined
    const key = this.#free.get(fingerprint)?.shift() ?? this.#next(fingerprint)
    this.#uncovered.add(Object.assign(key, { fiber, isRunning: true }))
    return key
  }

  /** Notes that a call has ended. Unless it has finished, the next equal call gets its key. */
  end(key: TakenKey, hasFinished: boolean): void {
    key.isRunning = false
    key.isRepeat = !hasFinished && key.fiber !== undefined
    if (!hasFinished) this.#free.set(key.fingerprint, [...(this.#free.get(key.fingerprint) ?? []), key])
  }

  /**
   * Notes that a fiber has given a new checkpoint. The checkpoint covers that fiber's calls, and the calls of fibers
   * that have succeeded, up to the first call that is still being worked on. Returns whether the checkpoint must be
   * stored before the next call.
   */
  checkpoint(fiber: AnyFiber): boolean {
    let isInOrder = true
    for (const key of this.#uncovered) {
      const exit = key.fiber?.pollUnsafe()
      const isDone = key.fiber === fiber || (isInOrder && exit !== undefined && Exit.isSuccess(exit))
      key.isNew = false
      if (isDone && !key.isRunning) this.#uncovered.delete(key)
      else isInOrder = false
    }
    for (const [fingerprint, count] of this.#grown) this.#counts.set(fingerprint, count)
    this.#grown.clear()
    if (this.#counts.size < maxCounts) return false
    this.#generation++
    this.#counts.clear()
    for (const [fingerprint, keys] of this.#free)
      if (!keys.some((key) => this.#uncovered.has(key))) this.#free.delete(fingerprint)
    return true
  }

  /** The state to store with the latest checkpoint. */
  get taken(): TakenKeys {
    const uncovered = [...this.#uncovered]
    const open = [...new Set([...uncovered, ...[...this.#free.values()].flat()])].filter(({ isNew }) => !isNew)
    return {
      generation: this.#generation,
      counts: Object.fromEntries(this.#counts),
      open: open.map(({ fingerprint, ordinal }): InnerCall => [fingerprint, ordinal]),
      next: this.#catchingUp?.next ?? uncovered.slice(0, maxNext).map(({ fingerprint }) => fingerprint)
    }
  }

  /** Makes a new key. Generation 0 gives the same keys as format 2 did. */
  #next(fingerprint: string): TakenKey {
    const count = this.#catchingUp
      ? increment(this.#catchingUp.counts, fingerprint)
      : increment(this.#grown, fingerprint, this.#counts.get(fingerprint))
    const ordinal = this.#generation === 0 ? `${count}` : `${this.#generation}.${count}`
    return { fingerprint, ordinal, fiber: undefined, isRunning: true, isNew: true }
  }
}
