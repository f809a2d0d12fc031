// Which runs a resume continues, and when a resume is refused. Every engine plans its resumes here.
import * as Effect from "effect/Effect"
import type { Consent, Refusal, ResumeQuestion } from "../decider/resumePoint.ts"
import { fileRunOf } from "../model/ownRuns.ts"
import { WorkflowError } from "../model/WorkflowError.ts"
import { type EndedHistory, isOpen, type RunToResume, unconfirmedAlone, whyNotAlone } from "./loneChild.ts"

/** The error of a resume that is refused. */
export const notResumable = (id: string, refusal: Refusal): WorkflowError =>
  new WorkflowError({ id, reason: { _tag: "NotResumable", ...refusal } })

/** The refusal to resume a run whose id now belongs to another run. */
export const replaced: Refusal = { message: "a new run has taken its place.", because: "replaced" }

/** The point from which a run continues, in an engine's own terms. */
interface PointOfRun {
  readonly children: ReadonlyArray<{ readonly id: string }>
}

/** How an engine reads its runs for a resume. */
export interface ResumeReader<Run extends RunToResume, Point extends PointOfRun, R> {
  /** Gives `undefined` for a run that no parent waits for: it is neither attached nor `executed`. */
  parentOf(run: Run): Effect.Effect<Run | "purged" | undefined, WorkflowError, R>
  /** Gives `undefined` if the child's id is another run's now. */
  childOf(parent: Run, child: Point["children"][number]): Effect.Effect<Run | "purged" | undefined, WorkflowError, R>
  historyOf(run: Run): Effect.Effect<EndedHistory, WorkflowError, R>
  /** The answer of `resumePoint`. It fails with a refusal. */
  pointOf(run: Run, question: ResumeQuestion): Effect.Effect<Point, WorkflowError, R>
}

/** The runs that are resumed together, each before its descendants. */
export type ResumePlan<Run, Point> = Array<{ readonly run: Run; readonly point: Point }>

/** Plans the resume of the run that an operator has asked for. It changes nothing. */
export const planResume = Effect.fnUntraced(function* <Run extends RunToResume, Point extends PointOfRun, R>(
  reader: ResumeReader<Run, Point, R>,
  asked: Run,
  { fromStep, ignoreFinalizers, keepLaterSteps, repeatAtMostOnce, withoutParent }: Consent
): Effect.fn.Return<ResumePlan<Run, Point>, WorkflowError, R> {
  const consent = { fromStep, ignoreFinalizers, keepLaterSteps, repeatAtMostOnce }

  const checkAlone = Effect.fnUntraced(function* (run: Run) {
    const found = yield* reader.parentOf(run)
    if (found === undefined) return
    const parent = found === "purged" ? undefined : found
    const failure = parent?.status === "failed" ? yield* reader.historyOf(parent) : undefined
    const refusal = parent && whyNotAlone(run.id, parent, failure)
    if (refusal) return yield* notResumable(run.id, refusal)
    if (withoutParent !== true) return yield* notResumable(run.id, unconfirmedAlone(parent))
  })

  const plan = Effect.fnUntraced(function* (
    run: Run,
    isChild: boolean
  ): Effect.fn.Return<ResumePlan<Run, Point>, WorkflowError, R> {
    const { id, status } = run
    if (status !== "failed" && !(isChild && status === "cancelled"))
      return yield* notResumable(id, { message: `its status is ${status}, and only a failed run can be.` })
    if (!isChild) yield* checkAlone(run)
    const point = yield* reader.pointOf(run, { ...consent, isChild, takesFromStep: id === asked.id })
    const planned = [{ run, point }]
    for (const each of point.children) {
      const child = yield* reader.childOf(run, each)
      if (child === "purged") {
        const message = `its child "${each.id}" has been purged, so nothing says which of its steps have run.`
        return yield* notResumable(id, { message })
      }
      if (child === undefined || isOpen(child) || child.status === "succeeded") continue
      const own = Effect.catchReason(plan(child, true), "WorkflowError", "NotResumable", (refusal) =>
        notResumable(id, { ...refusal, message: `its child "${child.id}" cannot be: ${refusal.message}` })
      )
      planned.push(...(yield* own))
    }
    return planned
  })

  // The parent of a watched file's run only puts the file away, so a resume of the child also resumes the parent.
  const parent = yield* reader.parentOf(asked)
  const isOfFile = typeof parent === "object" && parent.status === "failed" && fileRunOf(parent) === asked.id
  return yield* plan(isOfFile ? parent : asked, false)
})
