// PostgreSQL keeps the index entry of a row that has left a queue until a vacuum, and a held snapshot, as pg_dump's, puts that off.
// A claim that read whole queues would step over all those entries, so most claims read only a window of due times.
import { servedBy } from "../../runtime/engine/store/claiming.ts"
import { type Notice, pauseAfterRead, pollInterval } from "../../runtime/engine/store/notices.ts"
import type { ClaimRequest } from "../../runtime/engine/store/Store.ts"

/** The due times that a claim reads. Nothing is known to wait below the `floor`, and the next claim comes by the `horizon`. */
export interface Window {
  readonly floor: number
  readonly horizon: number
}

/** The window of a claim that reads its queues whole. An infinite number would have another SQL type, and so another plan. */
export const unbounded: Window = { floor: -9e15, horizon: 9e15 }

/** A floor stays so many milliseconds behind, for the rows whose commits and notices are under way. */
const margin = 100

/** Each write of a run leaves an entry one lease ahead, so the busier a worker is, the less far it looks. */
const lookAhead = (sinceLastClaim: number): number => Math.min(Math.max(20, 4 * sinceLastClaim), pollInterval)

/** What one worker's claims have learnt. */
interface Known {
  floor: number
  claimedAt: number
  /** When a claim next goes without the floor, in case a notice was lost, and how long the pause before that is. */
  readonly checkAt: number
  readonly pause: number
}

/** One claim's window, and how that claim says what it has found. */
export interface Reading {
  readonly window: Window
  /** Is given the due time of the first row that the claim has seen, and how many milliseconds its survey took. */
  readonly end: (firstDueAt: number, took: number) => void
}

/** The windows of a process's workers. Commits and notices lower their floors. */
export class Windows {
  readonly #byServed = new Map<string, Known>()
  /** For each claim that is under way, the earliest due time that has been announced since it began. */
  readonly #underWay = new Map<string, { floor: number }>()

  lower(dueAt: number): void {
    for (const floors of [this.#byServed, this.#underWay])
      for (const each of floors.values()) each.floor = Math.min(each.floor, dueAt)
  }

  hear(notice: Notice): void {
    if (notice._tag === "Unknown") this.lower(unbounded.floor)
    else if (notice._tag === "RunQueued" || notice._tag === "TaskQueued") this.lower(notice.at)
  }

  begin(request: ClaimRequest): Reading {
    const { claim, now } = request
    // Some rows are for one worker only, so each has a floor of its own.
    const served = `${claim.worker}\n${servedBy(request)}`
    const last = this.#byServed.get(served) ?? this.#first(now)
    const isCheck = last.checkAt <= now
    // The worker's other pollers keep the floor while this one checks it.
    const known = isCheck ? { ...last, checkAt: now + last.pause } : last
    const window = { floor: isCheck ? unbounded.floor : known.floor, horizon: now + lookAhead(now - known.claimedAt) }
    const announced = { floor: now - margin }
    known.claimedAt = now
    this.#byServed.set(served, known)
    this.#underWay.set(claim.token, announced)
    const end: Reading["end"] = (firstDueAt, took) => {
      this.#underWay.delete(claim.token)
      // A check that has begun or ended since knows better.
      if (this.#byServed.get(served) !== known) return
      const [floor, pause] = [Math.min(announced.floor, firstDueAt), pauseAfterRead(took)]
      if (isCheck) this.#byServed.set(served, { ...known, floor, checkAt: now + pause, pause })
      else known.floor = floor
    }
    return { window, end }
  }

  /** What a new worker knows. Workers that no longer claim are forgotten then. */
  #first(now: number): Known {
    for (const [served, { checkAt }] of this.#byServed) if (checkAt < now - pollInterval) this.#byServed.delete(served)
    return { floor: unbounded.floor, claimedAt: -Infinity, checkAt: now, pause: pollInterval }
  }
}
