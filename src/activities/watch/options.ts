import type * as Duration from "effect/Duration"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { checkName } from "../../internal/checks.ts"
import { millisOrZero, positiveMillis } from "../../internal/duration.ts"
import { checkOptionNames, defined } from "../../internal/options.ts"
import { messageOf } from "../../internal/text.ts"
import { longestFailureFolder } from "../../runtime/watches/label.ts"
import { Plan } from "../../runtime/watches/model.ts"
import type * as Workflow from "../../runtime/Workflow.ts"
import { type Entry, patternProblem } from "../transfer/list.ts"
import { hasPlace, NamePattern } from "../transfer/names.ts"
import { Path } from "../transfer/Volume.ts"
import { checkExpect, type ExpectOptions } from "./expect.ts"

/** The signs that a file is complete. */
export interface ReadySigns {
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

/** How to tell that a file is complete. At least one sign must be given. If both are, both must hold. */
export type Readiness = ReadySigns &
  ({ readonly stableFor: Duration.Input | undefined } | { readonly marker: string | undefined })

/** What becomes of a file once its run has ended. A folder is made if it is missing, and nothing in it is replaced. */
export type AfterRun = { readonly moveTo: string } | "remove"

/** What a watch looks for, and what becomes of the files. The options of a run apply to that of each file. */
export interface FolderWatchOptions extends Workflow.RunOptions {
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
  /** Matches `pattern` in any letter case, and so the fixed part of a marker's name, such as `.done`. */
  readonly ignoreCase?: boolean | undefined
  /**
   * Runs one file at a time, in this order. Numbers in names count by their value, so `9.csv` is before `10.csv`. A file that
   * is not ready keeps the later ones waiting, and so does one whose run has failed, until that is resumed or dismissed.
   */
  readonly inOrder?: "name" | "modifiedAt" | undefined
  /** Raises an alarm for each time by which no file has come. */
  readonly expect?: ExpectOptions | undefined
  /** If left out, the file stays, and is taken again only if it changes. */
  readonly onSuccess?: AfterRun | undefined
  /** Also for a run that is cancelled, terminated or timed out. A resumed run reads its file from `moveTo`. */
  readonly onFailure?: AfterRun | undefined
}

/** The options of a watch among a worker's handlers. */
export interface WatchOptions<Payload> extends FolderWatchOptions {
  readonly workflow: Pick<Workflow.Workflow<Payload, unknown, unknown>, "name" | "start">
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

const withoutSlash = (folder: string): string => folder.replace(/\/+$/, "")

/** The plan without its `expect`. Throws a `RangeError` that names an invalid option. `ownNames` are those of one kind of watch. */
export const toPlan = (options: FolderWatchOptions, ownNames: Record<string, true>): Plan => {
  checkOptionNames("A watch", options, { ...known, ...ownNames })
  if (options.expect !== undefined) checkExpect(options.expect)
  const { every = "1 minute", ignoreCase, inOrder, onFailure, onSuccess, path, pattern = "*", ready } = options
  const { marker, stableFor = marker === undefined ? undefined : 0, ...others } = ready ?? {}
  if (stableFor === undefined || Object.keys(others).length > 0) {
    throw new RangeError(
      'ready must be { marker: "{name}.done" }, { stableFor: "5 minutes" } or both. stableFor must be longer than the sender ever pauses in a file.'
    )
  }
  for (const action of [onSuccess, onFailure])
    if (typeof action === "object") checkOptionNames("What a watch does after a run", action, { moveTo: true })
  const times = { every: positiveMillis("every", every), stableFor: millisOrZero("ready.stableFor", stableFor) }
  const decoded = decodePlan(defined({ path, pattern, ...times, marker, onSuccess, onFailure, ignoreCase, inOrder }))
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
