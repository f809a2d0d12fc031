// `pulse check`, which loads the code of a deploy.
import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import * as Arr from "effect/Array"
import * as Clock from "effect/Clock"
import * as Console from "effect/Console"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { resolve } from "node:path"
import { pathToFileURL } from "node:url"
import { counted, messageOf, oneLine, quoted } from "../internal/text.ts"
import { onlyReading } from "../runtime/contract/readOnly.ts"
import { Engine } from "../runtime/contract/service.ts"
import { defaultTaskList } from "../runtime/model/definition.ts"
import { StoreError } from "../runtime/model/WorkflowError.ts"
import * as Runs from "../runtime/Runs.ts"
import * as Worker from "../runtime/serving/Worker.ts"
import { exportedHandlers } from "../temporal/protocol/exportedHandlers.ts"
import { text, toggle } from "./inputs.ts"
import { printResult, pulse, UsageError, withReader } from "./root.ts"

const importFile = (file: string): Effect.Effect<Record<string, unknown>, UsageError> =>
  Effect.tryPromise({
    try: () => import(pathToFileURL(resolve(file)).href),
    catch: (error) => new UsageError({ message: `${file} cannot be loaded: ${messageOf(error)}` })
  }).pipe(
    Effect.filterOrFail(
      (module) => exportedHandlers(module).length > 0 || Layer.isLayer(module.services),
      () =>
        new UsageError({
          message: `${file} exports no handler. Export what implement gives, on its own or in an array.`
        })
    )
  )

/** Writes the counts to standard error, at most once a second. */
const makeProgress = (): Worker.CheckOptions["onProgress"] => {
  let shownAt = -Infinity
  return Effect.fnUntraced(function* ({ checked, problems }) {
    const now = yield* Clock.currentTimeMillis
    if (now - shownAt < 1000) return
    shownAt = now
    yield* Console.error(`Checking: ${counted(checked, "run")} so far, ${problems} with a problem.`)
  })
}

/**
 * The most causes that are printed, and the most runs for each cause. Most problems of a deploy have the same cause.
 */
const [mostCauses, mostIds] = [20, 5]

const problemLines = (problems: Worker.CheckResult["problems"]): Array<string> => {
  const causes = [...Map.groupBy(problems, ({ message }) => message)].sort(([, a], [, b]) => b.length - a.length)
  const lines = causes.slice(0, mostCauses).flatMap(([message, runs]) => {
    const ids = runs.map(({ id }) => oneLine(id))
    return [quoted(ids, mostIds), `  ${oneLine(message, 4000)}`]
  })
  const isCut = causes.length > mostCauses || causes.some(([, runs]) => runs.length > mostIds)
  return isCut ? [...lines, "--json lists them all."] : lines
}

const live = ["running", "parked"] as const

/**
 * A check of the wrong task list would pass. So a task list that may be a slip is refused while another task list has
 * live runs.
 */
const checkChoice = Effect.fnUntraced(function* (given: string | undefined) {
  const [engine, taskList] = [yield* Engine, given ?? defaultTaskList]
  const newest = yield* Runs.list({ status: live, limit: 1000 })
  const inUse = new Set([
    ...(yield* engine.taskLists).map(({ name }) => name),
    ...[...newest, ...(yield* engine.publications)].map((each) => each.taskList)
  ])
  const hasRun = (filter: Runs.ListOptions) =>
    Effect.map(Runs.list({ ...filter, limit: 1 }), Arr.isReadonlyArrayNonEmpty)
  if (given !== undefined && (inUse.has(given) || (yield* hasRun({ taskList })))) return
  inUse.delete(taskList)
  const others = yield* Effect.filter([...inUse].sort(), (other) => hasRun({ status: live, taskList: other }))
  if (others.length === 0) return
  const unchecked = `The live runs on ${quoted(others)} are not checked.`
  return yield* new UsageError({
    message:
      given === undefined
        ? `${unchecked} Say with --task-list which task list these handlers serve, also if that is default.`
        : `The task list "${given}" has had no worker and no run. ${unchecked} Correct --task-list, or add --new-list.`
  })
})

/** `pulse check`. */
export const check = Command.make(
  "check",
  {
    files: Argument.String("file").pipe(
      Argument.withDescription(
        "A module that exports handlers, and as services a Layer that they need to be set up; that Layer may have no worker or outbox"
      ),
      Argument.atLeast(0)
    ),
    given: text("task-list", "The task list that these handlers are to serve; needed unless default is the only one"),
    isNew: toggle("new-list", "Accept a task list that has had no worker and no run yet"),
    workflows: text("workflows", "On Temporal: the module of workflows that the worker bundles")
  },
  Effect.fnUntraced(function* ({ files, given, isNew, workflows }) {
    const [{ json, temporal }, taskList] = [yield* pulse, given ?? defaultTaskList]
    const modules = yield* Effect.forEach([...new Set(workflows ? [...files, workflows] : files)], importFile)
    if (modules.length === 0) return yield* new UsageError({ message: "Name the module that exports the handlers." })
    const handlers = [...new Set(modules.flatMap(exportedHandlers))]
    const services = modules.flatMap((module) =>
      Layer.isLayer(module.services) ? (module.services as unknown as Layer.Layer<never, unknown>) : []
    )
    const options = { taskList, onProgress: json ? undefined : makeProgress() }
    const checking =
      temporal && workflows
        ? (yield* Effect.promise(() => import("../temporal/Temporal.ts"))).check(handlers, { ...options, workflows })
        : Worker.check(handlers, options)
    const advice = services.length === 0 ? " If they need services, export a Layer of those as services." : ""
    const notSetUp = (error: unknown): UsageError =>
      new UsageError({
        message: `The handlers cannot be set up: ${messageOf(error)}${advice}`
      })
    // The engine that the flags name takes precedence over any engine among the app's services.
    const withServices = Effect.flatMap(Engine, (engine) =>
      Effect.provide(Effect.provideService(checking, Engine, engine), Layer.mergeAll(Layer.empty, ...services))
    )
    const result = yield* onlyReading(withServices).pipe(
      Effect.mapError((error) => (error instanceof StoreError ? error : notSetUp(error))),
      Effect.catchDefect(notSetUp)
    )
    const { checked, problems } = result
    if (problems.length === 0 && (given === undefined || (checked === 0 && !isNew))) yield* checkChoice(given)
    const others = (yield* (yield* Engine).taskLists).flatMap(({ name }) => (name === taskList ? [] : oneLine(name)))
    const verdict = problems.length === 0 ? "No problems." : `${problems.length} would not go on.`
    const lines = [
      ...problemLines(problems),
      oneLine(`Checked ${counted(checked, "run")} on "${taskList}". ${verdict}`),
      ...(others.length > 0 ? [`Not checked: ${quoted(others)}. Name another task list with --task-list.`] : [])
    ]
    yield* printResult(result, lines, problems.length === 0)
  }, withReader)
).pipe(
  Command.withDescription(
    "Name the live runs that new code would park or has no handler for; exit with 1 if there are any"
  )
)
