import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import * as Queue from "effect/Queue"

type AnyFiber = Fiber.Fiber<unknown, unknown>
type AnyQueue = Queue.Dequeue<unknown, unknown>

/** A forked fiber that has taken signals. Its lineage is the fiber and its ancestors. */
interface Reader {
  readonly signal: string
  readonly lineage: ReadonlyArray<AnyFiber>
}

/** A queue that a reader may have fed, and whether the reader waited for room in it with a value in hand. */
interface Holder {
  readonly signal: string
  readonly queue: AnyQueue
  readonly isOffering: boolean
}

/**
 * Whether a queue holds a value, or has dropped one. An interrupted buffer drops its values, and the rest of the last
 * chunk that was taken from it.
 */
const holdsValue = ({ isOffering, queue }: Holder): boolean =>
  queue.state._tag === "Done"
    ? Exit.hasInterrupts(queue.state.exit) && (isOffering || queue.capacity > 0)
    : isOffering || Queue.sizeUnsafe(queue) > 0

/**
 * Finds signals that a forked fiber has passed into a Queue and that nothing has taken out, as the concurrent operators
 * of a `Stream` do. These signals are no longer in the mailbox, so `continueAsNew` could not carry them over.
 */
export class ReadAhead {
  /** The queue that each fiber has last waited for. */
  readonly #queues = new WeakMap<AnyFiber, AnyQueue>()
  readonly #offering = new WeakSet<AnyFiber>()
  readonly #readers = new Map<AnyFiber, Reader>()
  /** The queues that held a value when their readers were interrupted. The body may still empty them. */
  readonly #left: Array<Holder> = []

  /** The name of a signal that has been read ahead and not consumed, if there is one. */
  get held(): string | undefined {
    const live = [...this.#readers.keys()].flatMap((fiber) => this.#holdersOf(fiber))
    return [...this.#left, ...live].find(holdsValue)?.signal
  }

  onBlock(fiber: AnyFiber, blockedOn: object): void {
    this.#offering.delete(fiber)
    if (!Queue.isQueue(blockedOn)) return
    this.#queues.set(fiber, blockedOn)
    if (this.#readers.has(fiber) && Queue.isFullUnsafe(blockedOn)) this.#offering.add(fiber)
  }

  /** Notes that the first fiber of a lineage has taken a signal. */
  onTake(signal: string, lineage: ReadonlyArray<AnyFiber>): void {
    this.#readers.set(lineage[0]!, { signal, lineage })
  }

  onEnd(fiber: AnyFiber, wasInterrupted: boolean): void {
    if (wasInterrupted) this.#left.push(...this.#holdersOf(fiber).filter(holdsValue))
    this.#readers.delete(fiber)
  }

  #holdersOf(fiber: AnyFiber): Array<Holder> {
    const reader = this.#readers.get(fiber)
    return (reader?.lineage ?? []).flatMap((each) => {
      const [queue, isOffering] = [this.#queues.get(each), each === fiber && this.#offering.has(fiber)]
      return queue === undefined ? [] : { signal: reader!.signal, queue, isOffering }
    })
  }
}
