import * as Cause from "effect/Cause"
import * as Deferred from "effect/Deferred"
import type * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import type * as Supervisor from "effect/Supervisor"
import { messageOf, oneLine } from "../../internal/text.ts"
import type { Abandoned, Address } from "../model/history.ts"
import { addressIn, type Channel, channelOf } from "../model/update.ts"
import { ReadAhead } from "./ReadAhead.ts"

type AnyFiber = Fiber.Fiber<unknown, unknown>

interface Failure {
  readonly message: string
  isLogged: boolean
}

/**
 * Notices when a fiber that a body has forked fails and nothing waits for it. Effect does not report such a failure.
 */
export class Forks implements Supervisor.Supervisor {
  readonly #isOwnWait: (blockedOn: object) => boolean
  readonly #warn: (message: string) => void
  /** The map is created at the first fork, so a body without forks tracks nothing. */
  #fibers: WeakMap<AnyFiber, { parent?: AnyFiber; isElsewhere?: boolean; channels?: Set<Channel> }> | undefined
  #readAhead: ReadAhead | undefined
  #hasStarted = false
  /** The channels whose last receiver has failed. */
  #lost: Map<Channel, Failure> | undefined

  /** `isOwnWait` says whether a fiber waits for a step or a signal, and not for other fibers. */
  constructor(isOwnWait: (blockedOn: object) => boolean, warn: (message: string) => void) {
    this.#isOwnWait = isOwnWait
    this.#warn = warn
  }

  /** The name of a signal that a forked fiber has taken, and that still waits in a Queue. */
  get readAhead(): string | undefined {
    return this.#readAhead?.held
  }

  /**
   * The first fiber is the body's own. Effect passes no parent for the fibers of a race, so the running fiber counts as
   * their parent.
   */
  onStart(fiber: AnyFiber, given: AnyFiber | undefined): void {
    const parent = this.#hasStarted ? (given ?? Fiber.getCurrent()) : undefined
    this.#hasStarted = true
    if (parent === undefined) return
    this.#readAhead ??= new ReadAhead()
    const fibers = (this.#fibers ??= new WeakMap()).set(fiber, { parent })
    if (!fibers.has(parent)) fibers.set(parent, {})
  }

  onBlock(fiber: AnyFiber, blockedOn: object | undefined): void {
    const known = this.#fibers?.get(fiber)
    if (known === undefined || blockedOn === undefined) return
    known.isElsewhere = this.#isOwnWait(blockedOn) || Deferred.isDeferred(blockedOn)
    this.#readAhead!.onBlock(fiber, blockedOn)
  }

  onUnblock(fiber: AnyFiber): void {
    const known = this.#fibers?.get(fiber)
    if (known) known.isElsewhere = false
  }

  onEnd(fiber: AnyFiber, exit: Exit.Exit<unknown, unknown>): void {
    this.#readAhead?.onEnd(fiber, exit._tag === "Failure" && Cause.hasInterruptsOnly(exit.cause))
    if (exit._tag === "Success" || Cause.hasInterruptsOnly(exit.cause)) return
    const { parent, channels = [] } = this.#fibers?.get(fiber) ?? {}
    if (parent === undefined) return
    const failure = { message: oneLine(messageOf(Cause.squash(exit.cause))), isLogged: false }
    for (const channel of channels) (this.#lost ??= new Map()).set(channel, failure)
    if (this.#fibers!.get(parent)?.isElsewhere) this.#log(failure)
  }

  /** Notes that a fiber asks for signals. Its ancestors then count as receivers of these channels too. */
  onReceive(fiber: AnyFiber, channels: Iterable<Channel>): void {
    for (const channel of this.#fibers ? channels : []) {
      this.#lost?.delete(channel)
      for (let known = this.#fibers!.get(fiber); known?.parent; known = this.#fibers!.get(known.parent))
        (known.channels ??= new Set()).add(channel)
    }
  }

  /** Notes that a fiber has been given a signal. */
  onTake(fiber: AnyFiber, signal: string): void {
    if (this.#fibers?.get(fiber)?.parent === undefined) return
    const lineage = [fiber]
    for (const each of lineage) {
      const parent = this.#fibers.get(each)?.parent
      if (parent !== undefined) lineage.push(parent)
    }
    this.#readAhead!.onTake(signal, lineage)
  }

  /**
   * The waiting signals whose last receiver has failed, with the failure's message. Each failure is logged once, and
   * not at all if its channel is already `known`.
   */
  abandoned(firstOf: (channel: Channel) => Address | undefined, known: Abandoned): Abandoned {
    if (this.#lost === undefined) return []
    return [...this.#lost].flatMap(([channel, failure]) => {
      const waiting = firstOf(channel)
      if (waiting === undefined) return []
      if (!known.some((other) => channelOf(other) === channel)) this.#log(failure)
      return { ...addressIn(waiting), message: failure.message }
    })
  }

  #log(failure: Failure): void {
    if (!failure.isLogged)
      this.#warn(`A fiber that the body has forked has failed, and the run goes on without it: ${failure.message}`)
    failure.isLogged = true
  }
}
