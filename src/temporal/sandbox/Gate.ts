// It does no I/O, and all its times are those of workflow tasks.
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
  /** The waiters that have been called and have not come yet, each with the time until which its share is kept. */
  readonly tickets: Record<string, number>
  /** The bounds of the latest attempt that was sent to the lobby. */
  bounds: Bounds
  /** No attempt starts before this time. */
  nextAt: number
  /** How many are thought to be in the lobby. Those that leave it do not say so. */
  waiting: number
  /** The last sign of a waiter. */
  seenAt: number
  /** When to poll a lobby that is thought to be empty, because a run may be slow to join it. */
  sweepAt: number | null
}

/** What a gate does next. */
export type GateAction =
  | ({ readonly _tag: "Call" } & Omit<Call, "lobby">)
  | { readonly _tag: "Wait"; readonly until: number }
  | { readonly _tag: "End" }

/** Milliseconds for which a call plans ahead. Temporal's timers may be a second late. */
const horizon = 1500

/** An attempt may wait so many milliseconds for its start in its slot. A waiter is called about as long before its start. */
const lead = 200

/** The most waiters in one call, and the most that may be on their way. */
const [mostCalled, mostTickets] = [200, 5000]

/** The fewest milliseconds between two polls of a lobby that is thought to be empty. */
const sweepInterval = 3000

/** A gate with no holders. It polls its lobby once, because an operator may have terminated the gate before it. */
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
 * Decides which attempts under one limit may start. Only `ask` gives out a share, so the bounds rest on it alone. The
 * lobby, the tickets and the count of waiters only keep the order.
 */
export class Gate {
  readonly state: GateState
  /** The call under way, with the tickets that have come and the refusals that were given since it began. */
  #call: { readonly most: number; readonly at: number; readonly come: Set<string>; refusals: number } | undefined

  constructor(state: GateState) {
    this.state = state
  }

  /** A worker interrupts its attempts when its lease ends, so its shares are kept until those have had time to stop. */
  hold({ holder, lease, shares, version }: Holding, now: number): void {
    const known = this.state.holders[holder]
    const latest = known !== undefined && known.version >= version ? known : { version, shares }
    this.state.holders[holder] = { ...latest, expiresAt: now + lease + Math.min(lease, interruptGrace) }
  }

  /** Gives a share to each attempt that may start, and sends the others to the lobby. A repeat gets no answers. */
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

  /** What to do now. A `Call` has to be followed by `called`. */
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

  /** An attempt with no ticket starts only if there is room for all who were there before it too. */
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
