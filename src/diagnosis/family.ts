// Diagnoses a run together with the runs that hold it up: its descendants, and the first runs of the lines that they wait in.
import * as Cache from "effect/Cache"
import * as Effect from "effect/Effect"
import { counted } from "../internal/text.ts"
import { queueFacts } from "../runtime/contract/description.ts"
import { Engine } from "../runtime/contract/service.ts"
import { engineTime } from "../runtime/contract/time.ts"
import {
  anyHandler,
  type ListOptions,
  type RunDescription,
  type TaskListDescription
} from "../runtime/contract/views.ts"
import { byLikelihood, type Finding } from "../runtime/findings/Finding.ts"
import type { Event } from "../runtime/model/history.ts"
import { handlerOf } from "../runtime/model/job.ts"
import type { StoreError, WorkflowError } from "../runtime/model/WorkflowError.ts"
import * as Runs from "../runtime/Runs.ts"
import * as TaskList from "../runtime/TaskList.ts"
import { awaitedBy, ofDeadlock } from "./deadlock.ts"
import { type DiagnosisContext, readContext } from "./DiagnosisContext.ts"
import { type Explanation, explainRun } from "./run.ts"
import { failed } from "./wholeRun.ts"

type Read<A> = Effect.Effect<A, WorkflowError | StoreError, Engine>

/** How many generations are read, and how many runs of each generation. */
const [maxGenerations, maxRuns] = [3, 250]

/** What all runs of one diagnosis share. */
interface Shared extends DiagnosisContext {
  /** Reads each task list once. */
  readonly listNamed: (name: string) => Read<TaskListDescription>
  /** Reads once what each run waits for. */
  readonly awaitedBy: typeof awaitedBy
}

/**
 * Whether a run is due while no worker has its workflow. Other runs of that workflow may be due while this run sleeps.
 */
const isUnserved = (run: RunDescription, list: TaskListDescription, { names }: Shared): Read<boolean> => {
  const { kind, name } = handlerOf(run)
  const someWait = list.waiting.some((each) => each.kind === kind && [name, anyHandler].includes(each.name))
  if (run.endedAt !== undefined || !someWait || queueFacts(list, names, kind, name).capable > 0)
    return Effect.succeed(false)
  const waiting = Runs.list({
    waitingOn: list.name,
    workflow: run.workflow,
    idPrefix: run.id.slice(0, 1000),
    limit: 10_000
  })
  return Effect.map(waiting, (runs) => runs.some(({ id }) => id === run.id))
}

/** A run that another run waits for, with the words that describe the relation. */
interface Awaited {
  readonly id: string
  readonly words: string
}

/** An `Explanation` with all the runs that are to be looked into next. */
interface Explained extends Explanation {
  readonly awaited: ReadonlyArray<Awaited>
}

const explain = Effect.fnUntraced(function* (run: RunDescription, events: ReadonlyArray<Event>, shared: Shared) {
  const used = events.flatMap((event) => (event._tag === "ActivityScheduled" ? event.taskList : []))
  const lists = yield* Effect.forEach(new Set([run.taskList, ...used]), shared.listNamed)
  const isInBacklog = yield* isUnserved(run, lists[0]!, shared)
  const inbox = isInBacklog ? yield* (yield* Engine).inbox(run.id) : []
  const own = explainRun({ ...shared, run, events, lists, isInBacklog, inbox, now: yield* engineTime })
  const decisive = [...(yield* ofDeadlock(run, shared.awaitedBy)), ...own.decisive]
  // A held line and a deadlock have their own findings.
  const ahead = decisive.length === 0 ? (run.inOrder?.behind?.id ?? run.debounce?.follows) : undefined
  const awaited = [
    ...own.children.map((id) => ({ id, words: `In child "${id}": ` })),
    ...(ahead === undefined ? [] : [{ id: ahead, words: `In "${ahead}", which it waits behind: ` }])
  ]
  return { ...own, decisive, awaited }
})

/**
 * The ids of runs that may be stuck, the likeliest first: the runs that are parked, unserved, failing, or in a backlog.
 */
const suspects = Effect.fnUntraced(function* ({ names, parked }: Shared) {
  const lists = (served: boolean): Array<ListOptions> =>
    names.flatMap((list) => (list.served === served ? { waitingOn: list.name } : []))
  const failing = (yield* Effect.orElseSucceed(Runs.failures, () => [])).slice(0, 10)
  const filters = [...lists(false), ...failing.map(({ activity, code }) => ({ activity, code })), ...lists(true)]
  const found = yield* Effect.forEach(filters, (filter) =>
    Effect.orElseSucceed(Runs.list({ ...filter, limit: 10_000 }), () => [])
  )
  return [parked, ...found].flat().map(({ id }) => id)
})

/** The runs that lead from the diagnosed run to a run that holds it up. */
type Path = ReadonlyArray<Awaited>

const choose = Effect.fnUntraced(function* (paths: ReadonlyArray<Path>, shared: Shared) {
  if (paths.length <= maxRuns) return paths
  const byId = new Map(paths.map((path) => [path.at(-1)!.id, path]))
  const first = (yield* suspects(shared)).filter((id) => byId.has(id))
  return [...new Set([...first, ...byId.keys()])].slice(0, maxRuns).map((id) => byId.get(id)!)
})

const explainChild = (id: string, shared: Shared): Read<Explained | undefined> =>
  Effect.all([Runs.describe(id), Runs.history(id)]).pipe(
    Effect.flatMap(([run, events]) => explain(run, events, shared)),
    // The awaited run may not have started yet, or may have been purged.
    Effect.catchReason("WorkflowError", "NotFound", () => Effect.undefined)
  )

/** One finding for each cause that is decisive for a run that holds the diagnosed run up. */
const ofAwaited = Effect.fnUntraced(function* (awaited: ReadonlyArray<Awaited>, shared: Shared) {
  const found: Array<Finding & { readonly path: Path }> = []
  let paths: ReadonlyArray<Path> = awaited.map((run) => [run])
  for (let generation = 1; generation <= maxGenerations; generation++) {
    const chosen = yield* choose(paths, shared)
    const explained = yield* Effect.forEach(chosen, (path) => explainChild(path.at(-1)!.id, shared), {
      concurrency: 10
    })
    found.push(
      ...chosen.flatMap((path, index) => explained[index]?.decisive.map((finding) => ({ ...finding, path })) ?? [])
    )
    paths = chosen.flatMap((path, index) => explained[index]?.awaited.map((run) => [...path, run]) ?? [])
  }
  return Array.from(Map.groupBy(found, ({ cause }) => cause).values(), (same): Finding => {
    const [{ path, ...first }, others] = [same[0]!, new Set(same.map((each) => each.path.at(-1)!.id)).size - 1]
    const more = others > 0 ? ` ${counted(others, "other child has", "other children have")} this finding too.` : ""
    const evidence = path.map(({ words }) => words).join("") + first.evidence + more
    return { ...first, evidence, runs: path.map(({ id }) => id) }
  })
})

/** The findings about a run that has been read, the likeliest root cause first. */
export const explainFamily = Effect.fnUntraced(function* (
  run: RunDescription,
  events: ReadonlyArray<Event>
): Effect.fn.Return<Array<Finding>, WorkflowError | StoreError, Engine> {
  const lists = yield* Cache.make({ capacity: 1000, lookup: TaskList.describe })
  const awaited = yield* Cache.make({ capacity: 1000, lookup: awaitedBy })
  const shared: Shared = {
    ...(yield* readContext),
    listNamed: (name) => Cache.get(lists, name),
    awaitedBy: (id) => Cache.get(awaited, id)
  }
  const own = yield* explain(run, events, shared)
  const decisive = byLikelihood([...own.decisive, ...(yield* ofAwaited(own.awaited, shared))])
  const isUnexplained = run.status === "failed" && decisive.length === 0
  return [...(isUnexplained ? [failed(run, run.outcome!)] : decisive), ...own.others]
})
