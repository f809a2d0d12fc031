// The commands that change nothing.
import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import * as Flag from "effect/cli/Flag"
import * as Clock from "effect/Clock"
import * as Console from "effect/Console"
import * as Effect from "effect/Effect"
import { sumAll } from "effect/Number"
import * as Option from "effect/Option"
import type * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { mostCounted } from "../diagnosis/attention.ts"
import * as Diagnosis from "../diagnosis/Diagnosis.ts"
import { ofHooks } from "../diagnosis/hooks.ts"
import { ofLine } from "../diagnosis/lines.ts"
import {
  brief,
  lastFailureOf,
  type Line,
  nameOfRun,
  narrator,
  precedenceOf,
  utc,
  waitingFor
} from "../diagnosis/narrate.ts"
import { formatMillis } from "../internal/duration.ts"
import { hideSecrets } from "../internal/secrets.ts"
import { counted, oneLine } from "../internal/text.ts"
import { Engine } from "../runtime/contract/service.ts"
import { statuses } from "../runtime/contract/views.ts"
import { problemOf } from "../runtime/decider/outcome.ts"
import { schedulePrefix, watchPrefix } from "../runtime/model/ownRuns.ts"
import { describeSignal } from "../runtime/model/update.ts"
import * as Runs from "../runtime/Runs.ts"
import * as TaskList from "../runtime/TaskList.ts"
import { findingLines, table } from "./format.ts"
import { asMeant, dismissed, endedFilter, filter, maybeRunId, name, runId, text, toggle } from "./inputs.ts"
import { printResult, UsageError, withReader } from "./root.ts"

/** The most unread signals of a run that are printed. */
const mostUnread = 20

/** What a run waits for, or what has ended it. */
const waitsOrProblem = (run: Runs.RunDescription, now: number): Array<string> => {
  const problem = run.outcome && problemOf(run.id, run.outcome)
  return problem ? [oneLine(problem, 4000)] : waitingFor(run, now).map(({ words }) => `Waiting for ${words}`)
}

const statusOf = ({ dismissed, status }: Runs.RunSummary): string => (dismissed ? `${status} (dismissed)` : status)

/** The requests of operators and senders that a run's history does not show yet. */
const unreadLines = Effect.fnUntraced(function* ({ cancelRequested, id, outcome, parked }: Runs.RunDescription) {
  if (outcome) return []
  const inbox = yield* (yield* Engine).inbox(id)
  const cancelling = parked === undefined ? "It is being cancelled." : "It is to be cancelled once it can go on."
  return [
    ...inbox
      .slice(-mostUnread)
      .map((message) => oneLine(`Not read yet: ${describeSignal(message)} with ${brief(hideSecrets(message.value))}`)),
    ...(inbox.length > mostUnread ? [`${inbox.length - mostUnread} earlier ones are not read either.`] : []),
    ...(cancelRequested ? [cancelling] : [])
  ]
})

const anyRuns = {
  ...filter,
  ...endedFilter,
  dismissed,
  status: Flag.Literals("status", statuses).pipe(
    Flag.withDescription("Only runs with this status; may be repeated"),
    Flag.atLeast(0),
    Flag.map((given) => (given.length > 0 ? given : undefined))
  )
}

const count = Command.make("count", anyRuns, (options) =>
  withReader(
    asMeant(options).pipe(
      Effect.flatMap(Runs.count),
      Effect.flatMap((count) => printResult({ count }, [String(count)]))
    )
  )
).pipe(Command.withDescription("Count runs"))

const list = Command.make(
  "list",
  {
    ...anyRuns,
    limit: Flag.Int("limit").pipe(Flag.withDescription("The most runs to list"), Flag.withDefault(50)),
    after: text("after", "Continue after the run with this key, as the previous page printed it")
  },
  Effect.fnUntraced(function* (options) {
    const [runs, now] = [yield* Runs.list(yield* asMeant(options)), yield* Clock.currentTimeMillis]
    const rows = runs.map((run) => [
      run.id,
      nameOfRun(run),
      statusOf(run),
      utc(run.startedAt),
      formatMillis((run.endedAt ?? now) - run.startedAt),
      lastFailureOf(run)
    ])
    const head = ["ID", "WORKFLOW", "STATUS", "STARTED", "TOOK", runs.some(lastFailureOf) ? "LAST FAILURE" : ""]
    const more = runs.length === options.limit ? [`For more, add --after ${runs.at(-1)!.key}`] : []
    yield* printResult(runs, runs.length === 0 ? ["No runs."] : [...table([head, ...rows]), ...more])
  }, withReader)
).pipe(Command.withDescription("List runs, newest first"))

const show = Command.make(
  "show",
  { id: runId, follow: toggle("follow", "Go on until the run ends; exit with 1 unless it succeeds") },
  Effect.fnUntraced(function* ({ follow, id }) {
    const run = yield* Runs.describe(id)
    const narrate = narrator(run)
    const print = ({ at, what, who }: Line): string =>
      `${`+${formatMillis(Math.max(0, at - run.startedAt))}`.padStart(10)}  ${who.padEnd(16)}  ${what}`
    if (follow) {
      yield* Stream.runForEach(Runs.follow(id), (event) =>
        printResult(event, narrate(event).map(print), event._tag !== "RunEnded" || event.outcome._tag === "Succeeded")
      )
      return
    }
    const events = yield* Runs.history(id)
    const parent = run.parent === undefined ? "" : `, child of "${run.parent}"`
    const followUp = run.debounce?.followUp === undefined ? "" : `, to be followed by "${run.debounce.followUp}"`
    yield* printResult({ ...run, events }, [
      oneLine(
        `${nameOfRun(run)} "${id}": ${statusOf(run)}. Started ${utc(run.startedAt)} on "${run.taskList}"${precedenceOf(run)}${parent}${followUp}.`,
        4000
      ),
      ...Object.entries(run.labels ?? {}).map(([label, value]) => oneLine(`Label ${label}=${value}`)),
      ...Object.entries(run.states ?? {}).map(([state, value]) => oneLine(`State ${state}: ${brief(value)}`)),
      ...(run.encrypted === undefined ? [] : [run.encrypted]),
      ...events.flatMap(narrate).map(print),
      ...(run.outcome ? [] : waitsOrProblem(run, yield* Clock.currentTimeMillis)),
      ...ofLine(run).map(({ evidence }) => oneLine(evidence, 4000)),
      ...(run.parked === undefined ? [] : [`Parked: ${oneLine(run.parked, 4000)}`]),
      ...(yield* unreadLines(run))
    ])
  }, withReader)
).pipe(Command.withDescription("Show a run's timeline of attempts, and what it waits for"))

const failures = Command.make(
  "failures",
  {},
  Effect.fnUntraced(function* () {
    const [ofActivities, own] = [yield* Runs.failures, yield* Runs.ownFailures]
    const ended = ({ at, failed, since, timedOut }: Runs.FailingActivity | Runs.FailingWorkflow) => [
      failed,
      timedOut,
      utc(since),
      utc(at)
    ]
    const ofEnded = ["FAILED", "TIMED OUT", "SINCE", "LATEST"]
    const tables = [
      [
        ["ACTIVITY", "CODE", "RETRYING", ...ofEnded],
        ...ofActivities.map((each) => [each.activity, each.code, each.retrying, ...ended(each)])
      ],
      [["WORKFLOW", "OWN CODE", ...ofEnded], ...own.map((each) => [each.workflow, each.ownCode, ...ended(each)])]
    ].filter(({ length }) => length > 1)
    const lines = [
      ...tables.flatMap((rows) => ["", ...table(rows)]).slice(1),
      ...ofActivities.flatMap(({ watches = [] }) => watches.map(({ message }) => oneLine(message, 4000)))
    ]
    yield* printResult([...ofActivities, ...own], lines.length === 0 ? ["Nothing is failing."] : lines)
  }, withReader)
).pipe(Command.withDescription("List the causes that runs are retrying after, or have ended by and are not dismissed"))

/** A run that has ended is not stuck, and so gives no finding. But "No findings" alone would say that all is well. */
const failedLines = Effect.match(Effect.all([Runs.failures, Runs.ownFailures]), {
  onSuccess: (both) => {
    const size = sumAll(both.flat().map(({ failed, timedOut }) => failed + timedOut))
    return size === 0 ? [] : [`${counted(size, "run has", "runs have")} failed or timed out: see pulse failures.`]
  },
  onFailure: ({ message }) => [oneLine(`The failed runs cannot be counted. ${message}`, 4000)]
})

/** The task lists in use. A stopped schedule or watch leaves no work on its task list, which may have no worker either. */
const listsToDiagnose = Effect.gen(function* () {
  const stopped = yield* Effect.forEach([schedulePrefix, watchPrefix], (idPrefix) =>
    Runs.list({ idPrefix, status: "failed", dismissed: false, limit: mostCounted })
  )
  return new Set([...(yield* TaskList.list).map(({ name }) => name), ...stopped.flat().map(({ taskList }) => taskList)])
})

const diagnose = Command.make(
  "diagnose",
  { id: maybeRunId, taskList: text("task-list", "Diagnose this task list") },
  Effect.fnUntraced(function* ({ id, taskList }) {
    if (id !== undefined && taskList !== undefined)
      return yield* new UsageError({ message: "Give a run's id or --task-list, and not both." })
    const lists = id !== undefined ? [] : taskList !== undefined ? [taskList] : yield* listsToDiagnose
    const findings =
      id !== undefined
        ? yield* Diagnosis.ofRun(id)
        : [
            ...(yield* Effect.forEach(lists, (name) => Diagnosis.ofTaskList(name))).flat(),
            ...(taskList === undefined
              ? [...(yield* Diagnosis.ofLines), ...(yield* ofHooks), ...(yield* Diagnosis.ofOutboxes)]
              : [])
          ]
    const state =
      id !== undefined && findings.length === 0
        ? waitsOrProblem(yield* Runs.describe(id), yield* Clock.currentTimeMillis)
        : []
    const failed = id === undefined && taskList === undefined ? yield* failedLines : []
    yield* printResult(findings, [...findingLines(findings), ...state, ...failed], findings.length === 0)
  }, withReader)
).pipe(
  Command.withDescription(
    "Say why a run, a task list, or any task list, line, onEnd or outbox is stuck; exit with 1 if there are findings"
  )
)

const state = Command.make(
  "state",
  {
    id: runId,
    state: Argument.optional(name("state")),
    follow: toggle("follow", "Print each new value until the run ends")
  },
  Effect.fnUntraced(function* ({ follow, id, state }) {
    if (Option.isNone(state)) {
      if (follow) return yield* new UsageError({ message: "Name the state to follow." })
      const { states = {} } = yield* Runs.describe(id)
      const rows = Object.entries(states).map(([own, value]) => [own, brief(value, 1000)])
      return yield* printResult(states, rows.length === 0 ? ["It has set no state."] : table(rows))
    }
    const engine = yield* Engine
    const print = (stored: Schema.Json) => printResult(hideSecrets(stored), [brief(hideSecrets(stored), Infinity)])
    if (follow) return yield* Stream.runForEach(engine.stateChanges(id, state.value), print)
    yield* Option.match(yield* engine.state(id, state.value), {
      onSome: print,
      onNone: () => printResult(null, ["It has not set that state."], false)
    })
  }, withReader)
).pipe(Command.withDescription("Print a run's states, or one of them; exit with 1 if that has not been set"))

const exportRun = Command.make("export", { id: runId }, ({ id }) =>
  withReader(Effect.flatMap(Runs.exportHistory(id), (exported) => Console.log(JSON.stringify(exported))))
).pipe(Command.withDescription("Print a run's history as JSON, for TestEngine.replay"))

/** The commands that look at runs. */
export const readCommands = [list, count, show, failures, diagnose, state, exportRun] as const
