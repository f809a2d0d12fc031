import type * as Duration from "effect/Duration"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { checkName } from "../../internal/checks.ts"
import { millisOrZero, positiveMillis } from "../../internal/duration.ts"
import { checkOptionNames, defined } from "../../internal/options.ts"
import { withoutSlash } from "../../internal/paths.ts"
import { messageOf } from "../../internal/text.ts"
import { longestFailureFolder } from "../../runtime/watches/label.ts"
import { Plan } from "../../runtime/watches/model.ts"
import type * as Workflow from "../../runtime/Workflow.ts"
import { type Entry, patternProblem } from "../transfer/list.ts"
import { hasPlace, NamePattern } from "../transfer/names.ts"
import { Path } from "../transfer/Volume.ts"
import { checkExpect, type ExpectOptions } from "./expect.ts"

/** How to tell that a file is complete. At least one sign must be given. If both are, both must hold. */
export interface Readiness {
  /**
   * How long the file must have kept its size and time, which must exceed any pause of its sender. Give 0 for a sender
   * that renames its files into place.
   */
  readonly stableFor?: Duration.Input | undefined
  /**
   * A file with a name such as `"{name}.done"` or `"{stem}.ok"` is beside it. A marker that is left from an earlier
   * file does not count. It is removed when its file is moved or removed, unless several files share it. The sender's
   * clock may differ from the server's.
   */
  readonly marker?: string | undefined
}

/**
 * What becomes of a file once its run has ended. Only the run's own version is touched. A missing folder is made, and a
 * file is copied to a folder on another file system. If its name is taken there, `a.csv` becomes
 * `a.20260302T013000Z.csv`.
 */
export type AfterRun = { readonly moveTo: string } | "remove"

/**
 * Which files a watch takes, and what becomes of them. The options of a run apply to each file's run.
 *
 * Files start oldest first, with ids such as `orders/a.csv@2026-03-02T01:30:00.000Z`. To bound how many are worked on
 * at once, give their activities a `limit`. A run, its children and their activities read, remove and rename only the
 * version that the label `pulse.file` names.
 */
export interface FolderWatchOptions extends Workflow.RunOptions {
  /** The folder. Links and the folders below it are not watched. */
  readonly path: string
  /**
   * The watch's earlier `path`, if the files that have had their runs were moved or copied from there. Without this
   * option, a watch that finds such a file in a new folder takes nothing, and fails with `FOLDER_CHANGED`.
   */
  readonly movedFrom?: string | undefined
  /**
   * A glob for the names, `"*"` by default, which leaves out those that start with a dot. A last `*` also leaves out
   * the endings of unfinished uploads: `.filepart`, `.part`, `.partial` and `.tmp`.
   */
  readonly pattern?: string | undefined
  /** The pause between two listings of the folder, 1 minute by default. */
  readonly every?: Duration.Input | undefined
  /** There is no default, because only you know how the sender writes. */
  readonly ready: Readiness
  /**
   * Matches `pattern` in any letter case, and so the fixed part of a marker's name, such as `.done`. Without this
   * option, diagnosis names the files that differ from the pattern only in case.
   */
  readonly ignoreCase?: boolean | undefined
  /**
   * Runs one file at a time, in this order. Numbers in names count by their value, so `9.csv` is before `10.csv`. A file that
   * is not ready keeps the later ones waiting, and so does one whose run has failed, until that is resumed or dismissed.
   */
  readonly inOrder?: "name" | "modifiedAt" | undefined
  /**
   * Raises an alarm for each time by which no file has come. The alarm is also raised while the folder cannot be
   * listed, and catches up after an outage or a pause.
   */
  readonly expect?: ExpectOptions | undefined
  /**
   * What to do with a file whose run has succeeded. By default the file stays, and is taken again only if it changes.
   */
  readonly onSuccess?: AfterRun | undefined
  /**
   * What to do with a file whose run has failed, or was cancelled, terminated or timed out. A resumed run reads its
   * file from `moveTo`. Without `onSuccess` the file then stays there, because in the watched folder it would get a
   * second run.
   */
  readonly onFailure?: AfterRun | undefined
}

/**
 * The options of a watch among a worker's handlers. The watch is the run `watch:NAME`, or `watch:NAME(TENANT)` for a
 * tenant. The worker that started last sets its options, and a worker's start also ends its wait after a refused login.
 */
export interface WatchOptions<Payload> extends FolderWatchOptions {
  /** A workflow, or an activity to start as a job. */
  readonly workflow: Workflow.Target<Payload>
  readonly payload: (file: Entry) => NoInfer<Payload>
}

const Marker = NamePattern.check(
  Schema.makeFilter(
    (marker) =>
      (hasPlace(marker) && !marker.includes("/")) || 'Expected the name of a file beside it, such as "{name}.done"'
  )
)

const action = Schema.optionalKey(Schema.Union([Schema.Literal("remove"), Schema.Struct({ moveTo: Path })]))

const decodePlan = Schema.decodeUnknownResult(
  Schema.Struct({
    ...Plan.fields,
    path: Path,
    marker: Schema.optionalKey(Marker),
    onSuccess: action,
    onFailure: action
  })
)

const known: Record<keyof FolderWatchOptions, true> = {
  path: true,
  movedFrom: true,
  pattern: true,
  every: true,
  ready: true,
  ignoreCase: true,
  inOrder: true,
  expect: true,
  onSuccess: true,
  onFailure: true,
  taskList: true,
  timeout: true,
  priority: true,
  fairness: true,
  labels: true
}

/** The plan without its `expect`. Throws a `RangeError` that names an invalid option. `ownNames` are those of one kind of watch. */
export const toPlan = (options: FolderWatchOptions, ownNames: Record<string, true>): Plan => {
  checkOptionNames("A watch", options, { ...known, ...ownNames })
  if (options.expect !== undefined) checkExpect(options.expect)
  const {
    every = "1 minute",
    ignoreCase,
    inOrder,
    movedFrom,
    onFailure,
    onSuccess,
    path,
    pattern = "*",
    ready
  } = options
  const { marker, stableFor = marker === undefined ? undefined : 0, ...others } = ready ?? {}
  if (stableFor === undefined || Object.keys(others).length > 0) {
    throw new RangeError(
      'ready must be { marker: "{name}.done" }, { stableFor: "5 minutes" } or both. stableFor must be longer than the sender ever pauses in a file.'
    )
  }
  for (const action of [onSuccess, onFailure])
    if (typeof action === "object") checkOptionNames("What a watch does after a run", action, { moveTo: true })
  const times = { every: positiveMillis("every", every), stableFor: millisOrZero("ready.stableFor", stableFor) }
  const decoded = decodePlan(
    defined({ path, movedFrom, pattern, ...times, marker, onSuccess, onFailure, ignoreCase, inOrder })
  )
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

/** The id of a file's run has 1,000 characters for the watch's name, the file's and a time. */
const longestName = 700

/** Throws a `RangeError` unless a watch can start runs under this name. */
export const checkWatchName = (name: string): void => {
  if (checkName("A watch's name", name).length > longestName)
    throw new RangeError(`A watch's name may have ${longestName} characters, and this one has ${name.length}.`)
}
