// The logic of a limit's gate, which `protocol/gateProtocol.ts` introduces. It does no I/O, and takes all its times
// from workflow tasks. Its state has an entry for each worker and each ticket, and none for a waiter.
//
// The limit holds through these faults:
// - A message is lost, late or repeated. Each has the worker's whole count and a version, so the next message mends it.
// - A worker dies or is cut off. It interrupts its attempts one lease after its last renewal, and the gate frees its
//   shares up to 5 seconds later.
// - A run is terminated or reset. Its attempt holds its share until a heartbeat tells it to stop.
// - The worker that runs the gate dies. Renewals are signals, which need no worker, so running attempts go on and new
//   attempts wait. In case no worker serves gates any more, each worker checks `pulse/gates` for a backlog every 10
//   seconds.
// - A run is slow to join the lobby. The gate polls its lobby for 30 seconds after the last sign of a waiter, and a run
//   that is over 15 seconds late asks again.
//
// If an operator terminates a gate, the limit can be exceeded until renewals have restored the counts. A waiter then
// asks again after an hour, unless the next gate finds it.
import { sumAll } from "effect/Number"
import { interruptGrace } from "../../policy/timeouts.ts"
import {
  type Answers,
  type Ask,
  type Bounds,
  type Call,
  type Called,
  type Holding,
  linger
} from "../protocol/gateProtocol.ts"

/** All that a gate carries over `continueAsNew`. It does not grow with the number of waiters or of running attempts. */
export interface GateState {
  readonly holders: Record<string, { readonly version: number; readonly shares: number; readonly expiresAt: number }>
  /** The waiters that have been called and have not asked yet, each with the time until which its share is kept. */
  readonly tickets: Record<string, number>
  /** The bounds of the latest attempt that was sent to the lobby. */
  bounds: Bounds
  /** No attempt starts before this time. */
  nextAt: number
  /** An estimate of the waiters in the lobby. A waiter that leaves the lobby does not tell the gate. */
  waiting: number
  /** The time of the last sign of a waiter. */
  seenAt: number
  /** When to poll a lobby that is thought to be empty, because a run may be slow to join it. */
  sweepAt: number | null
}

/** What a gate does next. */
export type GateAction =
  | ({ readonly _tag: "Call" } & Omit<Call, "lobby">)
  | { readonly _tag: "Wait"; readonly until: number }
  | { readonly _tag: "End" }

/** For how many milliseconds a call of waiters plans ahead. Temporal's timers may be a second late. */
const horizon = 1500

/**
 * An attempt may wait this many milliseconds in its slot for its start. A waiter is called about as long before its
 * start.
 */
const lead = 200

/** The most waiters in one call, and the most tickets that may be outstanding. */
const [mostCalled, mostTickets] = [200, 5000]

/** The fewest milliseconds between two polls of a lobby that is thought to be empty. */
const sweepInterval = 3000

/**
 * A gate with no holders. It polls its lobby once, because an operator may have terminated an earlier gate that had
 * waiters.
 */
export const newGate = (now: number): GateState => ({
  holders: {},
  tickets: {},
  bounds: {},
  nextAt: 0,
  waiting: 0,
  seenAt: 0,
  sweepAt: now + sweepInterval
})

/** The gate of a pause that has just ended. It has no bounds, so it calls its whole lobby. */
export const openedGate = (now: number): GateState => ({ ...newGate(now), seenAt: now, sweepAt: now })

/**
 * Decides which attempts under one limit may start. Only `ask` gives out a share, so the bounds depend on it alone.
 * Lost tickets, a wrong count of waiters and resets can only disturb the order.
 */
export class Gate {
  readonly state: GateState
  /** The call under way, with the tickets that have been used and the number of attempts refused since it began. */
  #call: { readonly most: number; readonly at: number; readonly come: Set<string>; refusals: number } | undefined

  constructor(state: GateState) {
    this.state = state
  }

  /**
   * Notes a worker's shares. A worker interrupts its attempts when its lease ends, so the shares are kept until the
   * attempts have had time to stop.
   */
  hold({ holder, lease, shares, version }: Holding, now: number): void {
    const known = this.state.holders[holder]
    const latest = known !== undefined && known.version >= version ? known : { version, shares }
    this.state.holders[holder] = { ...latest, expiresAt: now + lease + Math.min(lease, interruptGrace) }
  }

  /**
   * Gives a share to each attempt that may start, and sends the others to the lobby. A repeated message gets no
   * answers.
   */
  ask(holding: Holding, asks: ReadonlyArray<Ask>, now: number): Answers {
    const { holders } = this.state
    if ((holders[holding.holder]?.version ?? -1) >= holding.version) return []
    this.hold(holding, now)
    this.#expire(now)
    return asks.map((ask) => {
      const startsIn = this.#answer(ask, now)
      const own = holders[holding.holder]!
      if (startsIn !== null) holders[holding.holder] = { ...own, shares: own.shares + 1 }
      return startsIn
    })
  }

  /** The gate's next action. After a `Call`, the workflow must call `called`. */
  next(now: number): GateAction {
    this.#expire(now)
    const { bounds, holders, nextAt, sweepAt, tickets, waiting } = this.state
    if (waiting === 0 && sweepAt === null) {
      const until = Math.max(nextAt, ...Object.values(holders).map(({ expiresAt }) => expiresAt))
      return until > now ? { _tag: "Wait", until } : { _tag: "End" }
    }
    if (waiting === 0 && sweepAt! > now) return { _tag: "Wait", until: sweepAt! }

    const { spacing = 0 } = bounds
    const promised = Object.values(tickets)
    const startsIn = Math.max(nextAt - now, 0) + promised.length * spacing
    const inHorizon = spacing === 0 ? Infinity : Math.floor((horizon - startsIn) / spacing) + 1
    const vacancies = Math.min(this.#vacancies(bounds), mostTickets) - promised.length
    const most = Math.min(vacancies, inHorizon, Math.max(waiting, 1), mostCalled)
    if (most > 0) {
      this.#call = { most, at: now, come: new Set(), refusals: 0 }
      return { _tag: "Call", most, firstIn: Math.max(startsIn - lead, 0), spacing }
    }
    const leases = Object.values(holders).flatMap(({ expiresAt, shares }) => (shares > 0 ? expiresAt : []))
    const paced = vacancies > 0 && nextAt > now ? now + startsIn - horizon : Infinity
    return { _tag: "Wait", until: Math.min(paced, ...promised, ...leases) }
  }

  /** Takes in the result of a call. */
  called({ isEmpty, tickets }: Called, now: number): void {
    const [{ at, come, refusals }, { state }] = [this.#call!, this]
    this.#call = undefined
    if (state.bounds.concurrency !== undefined || state.bounds.spacing !== undefined)
      for (const [ticket, keptFor] of tickets) if (!come.has(ticket)) state.tickets[ticket] = now + keptFor
    if (tickets.length > 0) state.seenAt = now
    // If more waiters came than were counted, assume a full lobby.
    state.waiting = isEmpty ? refusals : tickets.length > state.waiting ? mostCalled : state.waiting - tickets.length
    const lastSweepAt = state.seenAt + linger
    state.sweepAt =
      isEmpty && at >= lastSweepAt ? null : Math.min(now + Math.max(now - state.seenAt, sweepInterval), lastSweepAt)
  }

  /** Answers one attempt. An attempt with no ticket starts only if there is also room for all earlier waiters. */
  #answer({ ticket, ...bounds }: Ask, now: number): number | null {
    const [{ state }, call, { spacing = 0 }] = [this, this.#call, bounds]
    if (ticket !== undefined) {
      delete state.tickets[ticket]
      call?.come.add(ticket)
    }
    const ahead =
      ticket === undefined ? Math.max(state.waiting, call?.most ?? 0) + Object.keys(state.tickets).length : 0
    const startsIn = Math.max(state.nextAt - now, 0)
    if (this.#vacancies(bounds) > ahead && startsIn + ahead * spacing <= (ticket === undefined ? lead : horizon)) {
      if (state.waiting === 0) state.bounds = bounds
      if (spacing > 0) state.nextAt = now + startsIn + spacing
      return startsIn
    }
    Object.assign(state, { bounds, waiting: state.waiting + 1, seenAt: now })
    if (call) call.refusals++
    return null
  }

  #vacancies({ concurrency = Infinity }: Bounds): number {
    return concurrency - sumAll(Object.values(this.state.holders).map(({ shares }) => shares))
  }

  #expire(now: number): void {
    const { holders, tickets } = this.state
    for (const [holder, { expiresAt }] of Object.entries(holders)) if (expiresAt <= now) delete holders[holder]
    for (const [ticket, keptUntil] of Object.entries(tickets)) if (keptUntil <= now) delete tickets[ticket]
  }
}
