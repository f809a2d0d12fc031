// In a backlog of quick jobs a worker claims every few milliseconds, and each survey finds the same: one lane, with more
// rows than it has read. A claim takes rows by their count, so the next claims can use that survey again.
import type { Candidate } from "../../runtime/engine/store/choose.ts"
import { servedBy } from "../../runtime/engine/store/claiming.ts"
import type { Notice } from "../../runtime/engine/store/notices.ts"
import type { ClaimRequest } from "../../runtime/engine/store/Store.ts"
import type { Write } from "../../runtime/engine/store/writes.ts"

/** The most milliseconds for which a survey is used. Work whose notice is lost may be overtaken for so long. */
const life = 20

/** The first due rows of a worker's queues, and when the next row becomes due. */
export interface Survey {
  readonly candidates: ReadonlyArray<Candidate>
  readonly nextDueAt: number | null
}

interface Kept extends Survey {
  readonly at: number
  /** The survey is used until this time, and the worker then claims again. */
  readonly nextDueAt: number
}

const isBacklogOfJobs = (candidates: ReadonlyArray<Candidate>): boolean =>
  candidates.at(-1)?.isLastRead === true &&
  candidates.every(
    ({ fairness, kind, queue, waiter }) =>
      waiter === "newRun" && kind === "job" && fairness === 0 && queue === candidates[0]!.queue
  )

const nameOf = (request: ClaimRequest): string => `${request.claim.worker}\n${servedBy(request)}`

/** The surveys that a process's workers may use again. Anything that may have queued other work drops them. */
export class RecentSurveys {
  #byServed: Map<string, Kept> | undefined

  get(request: ClaimRequest): Survey | undefined {
    const { now, slots } = request
    const kept = this.#byServed?.get(nameOf(request))
    // A worker with no free slot claims for its due runs.
    const fits = kept !== undefined && slots > 0 && slots < kept.candidates.length
    return fits && kept.at <= now && now < kept.nextDueAt ? kept : undefined
  }

  /** Call it before a survey. It returns the function that keeps the result, unless surveys are dropped meanwhile. */
  begin(request: ClaimRequest): (survey: Survey) => void {
    const [byServed, at] = [(this.#byServed ??= new Map<string, Kept>()), request.now]
    return ({ candidates, nextDueAt }) => {
      if (!isBacklogOfJobs(candidates)) byServed.delete(nameOf(request))
      else byServed.set(nameOf(request), { candidates, at, nextDueAt: Math.min(nextDueAt ?? Infinity, at + life) })
    }
  }

  drop(): void {
    this.#byServed = undefined
  }

  hear({ _tag }: Notice): void {
    if (_tag !== "Settled" && _tag !== "Kept") this.drop()
  }

  /** No notice announces when an owned run is due again, so a commit counts too, unless it only ends runs. */
  onCommit(writes: ReadonlyArray<Write>): void {
    if (!writes.every((write) => write._tag === "AdvanceRun" && write.ending !== null)) this.drop()
  }
}
