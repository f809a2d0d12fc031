import type * as Duration from "effect/Duration"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { millisOrZero, positiveMillis } from "../../internal/duration.ts"
import { checkOptionNames, defined } from "../../internal/options.ts"
import { messageOf } from "../../internal/text.ts"
import type * as Workflow from "../../runtime/Workflow.ts"
import { type Entry, patternProblem } from "../transfer/list.ts"
import { Plan } from "./model.ts"
import { longestFailureFolder } from "./watchedFile.ts"

/** How to tell that a file is complete. At least one must be given. If both are, both must hold. */
export interface Readiness {
  /**
   * It has kept its size and time for this long, which must exceed any pause of its sender. Give 0 for a sender that
   * renames its files into place.
   */
  readonly stableFor?: Duration.Input | undefined
  /**
   * A file with a name such as `"{name}.done"` or `"{stem}.ok"` is beside it. A marker that is left from an earlier file
   * does not count. It is removed when its file is moved or removed, unless several files share it.
   */
  readonly marker?: string | undefined
}

/** What becomes of a file once its run has ended. A folder is made if it is missing, and nothing in it is replaced. */
export type AfterRun = { readonly moveTo: string } | "remove"

/** What a watch looks for, and what it starts. The options of a run apply to each. */
export interface WatchOptions<Payload> extends Workflow.RunOptions {
  /** The folder. Links and the folders below it are not watched. */
  readonly path: string
  /**
   * A glob for the names, `"*"` by default, which leaves out those that start with a dot. A last `*` also leaves out
   * the endings of unfinished uploads: `.filepart`, `.part`, `.partial` and `.tmp`.
   */
  readonly pattern?: string | undefined
  /** The pause between two looks, 1 minute by default. */
  readonly every?: Duration.Input | undefined
  /** There is no default, because only you know how the sender writes. */
  readonly ready: Readiness
  readonly workflow: Pick<Workflow.Workflow<Payload, unknown, unknown>, "name" | "start">
  readonly payload: (file: Entry) => NoInfer<Payload>
  /** If left out, the file stays, and is taken again only if it changes. */
  readonly onSuccess?: AfterRun | undefined
  /** Also for a run that is cancelled, terminated or timed out. A resumed run reads its file from `moveTo`. */
  readonly onFailure?: AfterRun | undefined
}

const decodePlan = Schema.decodeUnknownResult(Plan)

const known: Record<keyof WatchOptions<unknown>, true> = {
  path: true,
  pattern: true,
  every: true,
  ready: true,
  workflow: true,
  payload: true,
  onSuccess: true,
  onFailure: true,
  taskList: true,
  timeout: true,
  priority: true,
  fairness: true,
  labels: true
}

const withoutSlash = (folder: string): string => folder.replace(/\/+$/, "")

/** Throws a `RangeError` that names an invalid option. */
export const toPlan = <Payload>(options: WatchOptions<Payload>): Plan => {
  checkOptionNames("A watch", options, known)
  const { every = "1 minute", onFailure, onSuccess, path, pattern = "*", ready } = options
  const { marker, stableFor = marker === undefined ? undefined : 0, ...others } = ready ?? {}
  if (stableFor === undefined || Object.keys(others).length > 0) {
    throw new RangeError(
      'ready must be { marker: "{name}.done" }, { stableFor: "5 minutes" } or both. stableFor must be longer than the sender ever pauses in a file.'
    )
  }
  for (const action of [onSuccess, onFailure])
    if (typeof action === "object") checkOptionNames("What a watch does after a run", action, { moveTo: true })
  const times = { every: positiveMillis("every", every), stableFor: millisOrZero("ready.stableFor", stableFor) }
  const decoded = decodePlan(defined({ path, pattern, ...times, marker, onSuccess, onFailure }))
  const plan = Result.getOrThrowWith(decoded, (error) => new RangeError(messageOf(error)))
  if (patternProblem(plan) !== undefined)
    throw new RangeError("pattern is matched against the names in one folder, so it must have no slash.")
  for (const action of [plan.onSuccess, plan.onFailure]) {
    if (typeof action === "object" && withoutSlash(action.moveTo) === withoutSlash(path))
      throw new RangeError("moveTo must be another folder than path.")
  }
  if (typeof plan.onFailure === "object" && plan.onFailure.moveTo.length > longestFailureFolder)
    throw new RangeError(`onFailure.moveTo may have at most ${longestFailureFolder} characters.`)
  return plan
}
