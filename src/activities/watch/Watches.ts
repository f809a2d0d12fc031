/**
 * A watch starts one run for each file that is ready in a folder. This module creates watches at run time, and operates
 * those as well as the ones among a worker's handlers. A watch is itself a run, with the id `watch:NAME`.
 */
import * as Effect from "effect/Effect"
import { checkName } from "../../internal/checks.ts"
import { messageOf, oneLine } from "../../internal/text.ts"
import { runOptionsOf } from "../../runtime/contract/options.ts"
import { allReadable } from "../../runtime/contract/ownRuns.ts"
import type { Engine } from "../../runtime/contract/service.ts"
import { engineTime } from "../../runtime/contract/time.ts"
import { watchWorkflow } from "../../runtime/model/builtIn.ts"
import { defaultTaskList } from "../../runtime/model/definition.ts"
import { watchPrefix } from "../../runtime/model/ownRuns.ts"
import type { StoreError, WorkflowError } from "../../runtime/model/WorkflowError.ts"
import {
  type AccessReason,
  accessReasons,
  type InstallReason,
  installReasons,
  withDeclaredReasons,
  type WorkflowErrorOf
} from "../../runtime/contract/reasons.ts"
import { toStoredClient } from "../../runtime/watches/created.ts"
import { type Description, describeWatches, watchNames } from "../../runtime/watches/describe.ts"
import { entryOf, withFileLabel } from "../../runtime/watches/fileRun.ts"
import { install, remove as removeRun, setPaused } from "../../runtime/watches/install.ts"
import { invalid } from "../../runtime/watches/stored.ts"
import { type WatchTarget, toTemplate } from "../../runtime/watches/template.ts"
import { checkLabels } from "../../runtime/model/labels.ts"
import type { Entry } from "../transfer/list.ts"
import type { Watchable } from "./client.ts"
import { withExpectation } from "./expect.ts"
import { checkWatchName, type FolderWatchOptions, toPlan } from "./options.ts"

export type { Description } from "../../runtime/watches/describe.ts"
export { Missed } from "../../runtime/watches/expected.ts"
export type { WaitingFile } from "../../runtime/watches/model.ts"
export type { WatchTarget } from "../../runtime/watches/template.ts"
export type { Watchable, WatchedClient } from "./client.ts"
export type { ExpectOptions } from "./expect.ts"
export type { AfterRun, FolderWatchOptions, Readiness } from "./options.ts"

/** The options of a watch that is created at run time. */
export interface CreateOptions extends FolderWatchOptions {
  /** Such as `Partner.for("acme")`. Only its name, its tenant's key and its settings are stored. */
  readonly client: Watchable
  /** Its payload is the file's entry. It may leave fields out, and have `tenant` for the key of the client's tenant. */
  readonly workflow: WatchTarget<Entry & { readonly tenant: string }>
}

const checkCreate = (name: string, options: CreateOptions) => {
  checkWatchName(name)
  const plan = toPlan(options, { client: true, workflow: true })
  if (options.client?.watched === undefined || typeof options.workflow?.start !== "function")
    throw new RangeError('A watch needs a client, such as Partner.for("acme"), and a workflow.')
  if (options.client.watched.tenant !== undefined) checkName("A tenant's key", options.client.watched.tenant)
  return plan
}

/**
 * Creates a watch from any process, or changes the watch of this name, which still remembers the files that it has
 * taken. The watch runs on the workflow's task list, on any worker that has the client's handler. It stores the
 * defaults of the client and the workflow, so create it again when you change those.
 *
 * @example
 * ```ts
 * import { Schema } from "effect"
 * import { Sftp, Watches, Workflow } from "effect-pulse"
 *
 * const Partner = Sftp.make("partner")
 * const Import = Workflow.make("Import", { payload: { tenant: Schema.String, path: Schema.String } })
 *
 * const onboard = (tenant: string) =>
 *   Watches.create(`inbox:${tenant}`, {
 *     client: Partner.for(tenant),
 *     path: "/out",
 *     ready: { marker: "{name}.done" },
 *     workflow: Import
 *   })
 * ```
 */
export const create = Effect.fnUntraced(
  function* (name: string, options: CreateOptions): Effect.fn.Return<void, WorkflowError, Engine> {
    const checked = <A>(check: () => A) =>
      Effect.try({ try: check, catch: (error) => invalid(oneLine(String(name)), messageOf(error)) })
    const plan = yield* checked(() => checkCreate(name, options))
    const client = yield* toStoredClient(options.client.watched)
    const taken = { plan, at: 0, file: { name: "a.csv", size: 1, modifiedAt: 1, etag: "1", key: "" } }
    const sample = { ...entryOf(taken), ...(client.tenant !== undefined && { tenant: client.tenant }) }
    const start = yield* toTemplate(
      watchPrefix + name,
      options.workflow as WatchTarget<typeof sample>,
      sample,
      entryOf({ ...taken, file: { name: "b.csv", size: 2, modifiedAt: 2, etag: "2", key: "" } }),
      runOptionsOf(options)
    )
    yield* checked(() => checkLabels(withFileLabel(start, taken, client.client, client.tenant).labels!))
    const whole = yield* withExpectation(name, { ...plan, created: { name, ...client, start } }, options.expect)
    yield* install(name, whole, { workflow: watchWorkflow, taskList: start.taskList ?? defaultTaskList })
  },
  (effect): Effect.Effect<void, WorkflowErrorOf<InstallReason>, Engine> => withDeclaredReasons(installReasons, effect)
)

/**
 * The watches, whether created at run time or listed among handlers, sorted by name. Each shows its last good listing,
 * last error and waiting files. A tenant's watch among the handlers is named `NAME(TENANT)`. A watch whose own run has
 * failed is listed as `stopped`. Fails with a `StoreError` that names any watch whose encryption key this process
 * lacks.
 */
export const list: Effect.Effect<
  ReadonlyArray<Description>,
  StoreError | WorkflowErrorOf<AccessReason>,
  Engine
> = withDeclaredReasons(
  accessReasons,
  Effect.gen(function* () {
    return yield* allReadable("watches", yield* describeWatches(yield* watchNames(), yield* engineTime))
  })
)

/**
 * Stops a watch from listing its folder until `unpause`, through deploys and `create` too. The files that it has found
 * still get their runs. Fails with `NotFound` if there is no such watch.
 */
export const pause = (name: string): Effect.Effect<void, WorkflowErrorOf<InstallReason>, Engine> =>
  withDeclaredReasons(installReasons, setPaused(name, true))

/**
 * Lets a paused watch list its folder now, and continue. The `expect` times that fell in the pause are judged after
 * that listing.
 */
export const unpause = (name: string): Effect.Effect<void, WorkflowErrorOf<InstallReason>, Engine> =>
  withDeclaredReasons(installReasons, setPaused(name, false))

/**
 * Ends a watch, and lets the runs of its files finish. Gives `false` if the watch had been removed already. If the
 * watch is among the handlers, the next worker that has it brings it back.
 *
 * The run `removed-watch:NAME` remembers the files that have stayed, so a later watch of this name does not take them
 * again. To take them anew, choose another name. Temporal forgets a watch that is only terminated, once its retention
 * is over.
 */
export const remove = (name: string): Effect.Effect<boolean, WorkflowErrorOf<InstallReason>, Engine> =>
  withDeclaredReasons(installReasons, removeRun(name))
