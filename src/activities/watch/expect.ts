// A watch's option `expect`, and the part of the plan that it gives.
import * as Effect from "effect/Effect"
import { checkOptionNames } from "../../internal/options.ts"
import type { Engine } from "../../runtime/contract/service.ts"
import { engineTime } from "../../runtime/contract/time.ts"
import { cronProblem, timeZoneProblem } from "../../runtime/cron/ambiguity.ts"
import { tickAfter } from "../../runtime/cron/plan.ts"
import { watchPrefix } from "../../runtime/model/ownRuns.ts"
import type { WorkflowError } from "../../runtime/model/WorkflowError.ts"
import type { Missed } from "../../runtime/watches/expected.ts"
import type { Plan } from "../../runtime/watches/model.ts"
import { type WatchTarget, toTemplate } from "../../runtime/watches/template.ts"

/** When a file has to have come. A file counts once it is ready. */
export interface ExpectOptions {
  /** The times, as for a schedule. Each needs a file that has come since the time before. */
  readonly cron: string
  /** An IANA name such as `"Europe/Berlin"`. `"UTC"` if left out. */
  readonly timeZone?: string | undefined
  /** A job or a workflow, which starts once for each time with no file. Its payload is `Watches.Missed`, a part of that, or nothing. */
  readonly otherwise: WatchTarget<Missed>
}

/** Throws a `RangeError` that names an invalid option. */
export const checkExpect = (expect: ExpectOptions): void => {
  checkOptionNames("expect", expect, { cron: true, timeZone: true, otherwise: true })
  const { cron, otherwise, timeZone = "UTC" } = expect
  if (typeof cron !== "string" || typeof otherwise?.start !== "function")
    throw new RangeError('expect needs a cron, such as "0 9 * * MON-FRI", and a job or a workflow as otherwise.')
  const problem = timeZoneProblem(timeZone) ?? cronProblem(cron)
  if (problem !== undefined) throw new RangeError(problem)
  tickAfter({ cron, timeZone }, 0)
}

/** A plan that expects files from now on, if the option is given. */
export const withExpectation = Effect.fnUntraced(function* (
  watch: string,
  plan: Plan,
  expect: ExpectOptions | undefined
): Effect.fn.Return<Plan, WorkflowError, Engine> {
  if (expect === undefined) return plan
  const [{ cron, timeZone = "UTC" }, from] = [expect, Math.floor(yield* engineTime)]
  const sample = { watch, path: plan.path, since: from, expectedAt: from }
  const otherwise = yield* toTemplate(watchPrefix + watch, expect.otherwise, sample, { since: 0, expectedAt: 0 }, {})
  return { ...plan, expect: { cron, timeZone, from, otherwise } }
})
