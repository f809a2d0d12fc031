// PostgreSQL keeps the index entry of a row that has left a queue until a vacuum, and a long snapshot such as pg_dump's
// delays the vacuum. A claim that read its queues from the start would step over all those dead entries. So most claims
// begin at a floor: a due time below which no row is known to wait. worker/Horizon.ts bounds the other end.
import { seenBy } from "../../runtime/engine/store/claiming.ts"
import { type Notice, pauseAfterRead, pollInterval } from "../../runtime/engine/store/notices.ts"
import type { ClaimRequest } from "../../runtime/engine/store/Store.ts"

/**
 * The floor of a claim that reads its queues from the start. `-Infinity` would have another SQL type, and so another
 * plan.
 */
export const noFloor = -9e15

/** A floor stays this many milliseconds behind the present, for the rows whose commits and notices are under way. */
const margin = 100

/** What one worker's claims have found out. */
interface Known {
  floor: number
  /** When a claim next ignores the floor, in case a notice was lost. `pause` is the time between two such checks. */
  readonly checkAt: number
  readonly pause: number
}

/** One claim's floor, with the callback by which the claim reports what it found. */
export interface Reading {
  readonly floor: number
  /** Takes the due time of the first row that the claim saw, and how many milliseconds its survey took. */
  readonly end: (firstDueAt: number, took: number) => void
}

/** The floors of a process's workers. Commits and notices lower them. */
export class Floors {
  readonly #byServed = new Map<string, Known>()
  /** For each claim that is under way, the earliest due time that has been announced since it began. */
  readonly #underWay = new Map<string, { floor: number }>()

  lower(dueAt: number): void {
    for (const floors of [this.#byServed, this.#underWay])
      for (const each of floors.values()) each.floor = Math.min(each.floor, dueAt)
  }

  hear(notice: Notice): void {
    if (notice._tag === "Unknown") this.lower(noFloor)
    else if (notice._tag === "RunQueued" || notice._tag === "TaskQueued") this.lower(notice.at)
  }

  begin(request: ClaimRequest): Reading {
    const { claim, now } = request
    const served = seenBy(request)
    const last = this.#byServed.get(served) ?? this.#first(now)
    const isCheck = last.checkAt <= now
    // The worker's other pollers keep using the floor while this poller checks it.
    const known = isCheck ? { ...last, checkAt: now + last.pause } : last
    const announced = { floor: now - margin }
    this.#byServed.set(served, known)
    this.#underWay.set(claim.token, announced)
    const end: Reading["end"] = (firstDueAt, took) => {
      this.#underWay.delete(claim.token)
      // A check that has begun or ended since this claim began has newer information.
      if (this.#byServed.get(served) !== known) return
      const [floor, pause] = [Math.min(announced.floor, firstDueAt), pauseAfterRead(took)]
      if (isCheck) this.#byServed.set(served, { ...known, floor, checkAt: now + pause, pause })
      else known.floor = floor
    }
    return { floor: isCheck ? noFloor : known.floor, end }
  }

  /** The initial floor of a new worker. This also forgets the workers that no longer claim. */
  #first(now: number): Known {
    for (const [served, { checkAt }] of this.#byServed) if (checkAt < now - pollInterval) this.#byServed.delete(served)
    return { floor: noFloor, checkAt: now, pause: pollInterval }
  }
}
