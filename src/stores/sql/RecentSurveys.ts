// In a backlog of quick jobs a worker claims every few milliseconds, and each survey finds the same: one lane, with more
// rows than it has read. A claim takes rows by their count, so the next claims can use that survey again.
import type { Candidate } from "../../runtime/engine/store/choose.ts"
import { seenBy } from "../../runtime/engine/store/claiming.ts"
import type { Notice } from "../../runtime/engine/store/notices.ts"
import type { ClaimRequest } from "../../runtime/engine/store/Store.ts"
import type { Write } from "../../runtime/engine/store/writes.ts"

/** The most milliseconds for which a survey is used. Work whose notice is lost may be overtaken for so long. */
const maxAge = 100

/** The first due rows of a worker's queues, and when the next row becomes due. */
export interface Survey {
  readonly candidates: ReadonlyArray<Candidate>
  readonly nextDueAt: number | null
}

interface CachedSurvey extends Survey {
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

/** The surveys that a process's workers may use again. Anything that may have queued other work drops them. */
export class RecentSurveys {
  #byServed: Map<string, CachedSurvey> | undefined

  get(request: ClaimRequest): Survey | undefined {
    const { now, slots } = request
    const cached = this.#byServed?.get(seenBy(request))
    // A claim with no slots looks only for due runs, so it needs a fresh survey.
    const hasEnoughRows = cached !== undefined && slots > 0 && slots < cached.candidates.length
    return hasEnoughRows && cached.at <= now && now < cached.nextDueAt ? cached : undefined
  }

  /** Call it before a survey. It returns the function that keeps the result, unless surveys are dropped meanwhile. */
  begin(request: ClaimRequest): (survey: Survey) => void {
    const [byServed, at] = [(this.#byServed ??= new Map<string, CachedSurvey>()), request.now]
    return ({ candidates, nextDueAt }) => {
      if (!isBacklogOfJobs(candidates)) byServed.delete(seenBy(request))
      else byServed.set(seenBy(request), { candidates, at, nextDueAt: Math.min(nextDueAt ?? Infinity, at + maxAge) })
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
