// The part of `Runs.onEnd` that all engines share.
import * as Effect from "effect/Effect"
import { checkName } from "../../internal/checks.ts"
import { shortHash } from "../../internal/ids.ts"
import { checkOptionNames, type OptionNames } from "../../internal/options.ts"
import { shown } from "../../internal/text.ts"
import type { Outcome } from "../model/history.ts"
import { Ended, type Hook, hooksBehind, hooksLabel } from "../model/hook.ts"
import { checkLabels, type Labels } from "../model/labels.ts"
import type { StartRequest } from "../model/Starter.ts"
import type { WorkflowError } from "../model/WorkflowError.ts"
import { describeEnding } from "./reporting.ts"
import type { Starter } from "./service.ts"
import { requestOf } from "./storedStart.ts"

/** Which endings set a hook off, and what the hook starts. */
export interface OnEndOptions {
  /** `"failed"` and `"timedOut"` if left out. */
  readonly status?: Ended["status"] | ReadonlyArray<Ended["status"]> | undefined
  /** Only the runs of the workflow or the job's activity that has this name. */
  readonly workflow?: string | undefined
  /** Only the runs that have all of these labels as they end. */
  readonly labels?: Labels | undefined
  /**
   * A workflow, or an activity to start as a job, whose payload is `Runs.Ended`. The run gets the options of its
   * definition, and by default the worker's task list.
   */
  readonly start: {
    readonly start: (
      payload: Ended,
      options: { readonly id: string; readonly labels: Labels }
    ) => Effect.Effect<unknown, WorkflowError, Starter>
  }
}

const optionNames: OptionNames<OnEndOptions> = { status: true, workflow: true, labels: true, start: true }

/** The `error` of an ending, which always fits in a payload. */
export const withError = (id: string, outcome: Outcome): Pick<Ended, "error"> =>
  outcome._tag === "Succeeded" ? {} : { error: describeEnding(id, outcome) }

/** Throws a `RangeError` that names an invalid option. */
export const toHook = (name: string, options: OnEndOptions): Hook => {
  // The names of several hooks share one label.
  if (typeof name !== "string" || !/^[\w.:-]{1,60}$/.test(name))
    throw new RangeError(
      `onEnd needs a name of at most 60 letters, digits, "_", ".", ":" and "-", but has ${shown(name, 80)}.`
    )
  checkOptionNames("onEnd", options, optionNames)
  const { labels, start: target, status = ["failed", "timedOut"], workflow } = options
  const [statuses, { literals }] = [[status].flat(), Ended.fields.status]
  if (statuses.length === 0 || !statuses.every((each) => literals.includes(each)))
    throw new RangeError(`The status of onEnd must be some of ${literals.join(", ")}, but is ${shown(status, 80)}.`)
  if (typeof target?.start !== "function") throw new RangeError("onEnd needs start: a workflow or an activity.")
  return {
    name,
    filter: {
      statuses,
      ...(workflow !== undefined && { workflow: checkName("The workflow of onEnd", workflow) }),
      ...(labels !== undefined && { labels: checkLabels(labels) })
    },
    startFor: (ended, occasion, ownList) =>
      Effect.suspend(() => {
        const behind = [...hooksBehind(ended.labels), name].join(" ")
        const options = { id: `onEnd:${name}:${occasion}`, labels: { [hooksLabel]: behind } }
        return Effect.map(requestOf<StartRequest>(target.start(ended, options)), (request) => {
          const { taskList = ownList } = request
          // The hooks of several task lists share one run if they start the same definition on the same task list.
          return { ...request, taskList, id: `${options.id}:${shortHash(`${taskList}\n${request.workflow}`)}` }
        })
      })
  }
}
