// A claim on a database. It surveys the queues, calls `choose`, and takes the chosen rows.
import * as Arr from "effect/Array"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Struct from "effect/Struct"
import {
  type Candidate,
  type Choice,
  choose,
  type LimitState,
  type Rotation
} from "../../runtime/engine/store/choose.ts"
import { openLimits, type Rotations, turnsFrom } from "../../runtime/engine/store/claiming.ts"
import type { Claimed, ClaimedRun, ClaimRequest } from "../../runtime/engine/store/Store.ts"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import { update, withRows } from "./bulk.ts"
import { type Columns, float, text } from "./columns.ts"
import type { Dialect, Results } from "./Dialect.ts"
import { keyRequired } from "./encrypted.ts"
import { type Floors, noFloor } from "./Floors.ts"
import { lockLimits, scheduleLimits } from "./limits.ts"
import type { RecentSurveys, Survey } from "./RecentSurveys.ts"
import { earliest, type RunRecord, toTask } from "./rows.ts"
import { type LimitedHead, nextOf, ofLimits, ofQueues, type Surveyed, toCandidates } from "./survey.ts"
import * as Tables from "./tables.ts"
import { firstDueAt, pairUp, toTaking, type TakenTask, type TakesRuns, takes } from "./take.ts"

/**
 * Milliseconds until the next claim, if another transaction had locked the due rows. That transaction may send no
 * notice.
 */
const recheckAfter = 10

/** The choice, with the tasks that have been taken for it. */
interface Chosen {
  readonly choice: Choice
  readonly tasks: ReadonlyArray<TakenTask>
  /** When the next task of the limits that were read becomes due. */
  readonly nextUnderLimits: number | null
}

type Choose = (limited: ReadonlyArray<Candidate>, limits: ReadonlyMap<string, LimitState>) => Choice

const tasksIn = ({ forSlots }: Choice): Array<Candidate> => forSlots.filter(({ waiter }) => waiter === "task")

const takeTasks = (dialect: Dialect, request: ClaimRequest, choice: Choice): Effect.Effect<Chosen, StoreError> => {
  const chosen = tasksIn(choice)
  const taken = chosen.length === 0 ? Effect.succeed([]) : dialect.write(takes(dialect).task(toTaking(request, chosen)))
  return Effect.map(taken, (tasks) => ({ choice, tasks, nextUnderLimits: null }))
}

const turnColumns = { id: text(({ id }) => id), fairness: float(({ turn }) => turn) } satisfies Columns<LimitedHead>
const saveTurns = update<LimitedHead>("limited_queues", { id: turnColumns.id }, { fairness: turnColumns.fairness })
const saveRates = update(
  "limits",
  Struct.pick(Tables.all.limits, ["name"]),
  Struct.pick(Tables.all.limits, ["next_at"])
)

const statesOf = (heads: ReadonlyArray<LimitedHead>): Map<string, LimitState> =>
  new Map(
    Array.from(
      Map.groupBy(heads, ({ limit_name }) => limit_name),
      ([name, queues]) => {
        const [{ next_at: nextAt, on_trial: onTrial, running }, turns] = [queues[0]!, turnsFrom(0)]
        for (const { priority, turn } of queues) turns[priority] = turn
        return [name, { running, onTrial, nextAt, turns }]
      }
    )
  )

/** Reads the queues of some limits, and chooses and takes tasks, all while those limits are locked. */
const takeTasksUnderLimits = (
  dialect: Dialect,
  request: Surveyed,
  chooseWith: Choose
): Effect.Effect<Chosen, StoreError> => {
  const [{ limits, now }, survey] = [request, ofLimits(dialect)]
  const reads = { lock: lockLimits(dialect, limits), heads: survey.heads(request), keys: survey.keys(request) }
  return dialect.transact(reads, ({ heads, keys }) => {
    const choice = chooseWith(toCandidates(heads, keys), statesOf(heads))
    const chosen = tasksIn(choice)
    const rates = [...choice.limits].flatMap(([name, { nextAt }]) => (nextAt > now ? { name, nextAt } : []))
    const turns = heads.flatMap((head) => {
      const turn = choice.limits.get(head.limit_name)!.turns[head.priority]!
      return turn === head.turn ? [] : { ...head, turn }
    })
    const schedule = scheduleLimits(dialect, limits, now).map((statement, index) => [`schedule ${index}`, statement])
    const last = {
      tasks: chosen.length > 0 && takes(dialect).task(toTaking(request, chosen)),
      ...(Object.fromEntries(schedule) as object)
    }
    return {
      writes: [...withRows(dialect, saveRates, rates), ...withRows(dialect, saveTurns, turns)],
      last,
      answer: ({ tasks }: Results<typeof last>) => ({ choice, tasks, nextUnderLimits: nextOf(heads) })
    }
  })
}

/**
 * Takes the chosen runs. A job starts under its claim, so that claim waits for the disk. Other claims need not wait:
 * nothing happens before the owner's next write, which is refused if the claim was lost, and otherwise syncs it.
 */
const takeRuns = <Row extends Pick<RunRecord, "key" | "queue" | "fairness">>(
  dialect: Dialect,
  request: ClaimRequest,
  { forSlots, withoutSlots }: Choice,
  { synced, toClaimedRun, unsynced, waiter }: TakesRuns<Row>
): Effect.Effect<Array<ClaimedRun>, StoreError> => {
  const chosen = [...forSlots, ...withoutSlots].filter((candidate) => candidate.waiter === waiter)
  if (chosen.length === 0) return Effect.succeed([])
  const mayBeLost = waiter === "dueRun" || chosen.every(({ kind }) => kind !== "job")
  const statement = (mayBeLost ? unsynced : synced)(toTaking(request, chosen))
  return Effect.map(dialect.write(statement, { mayBeLost, size: chosen.length }), (records) => {
    const [slotless, byKey] = [new Set(withoutSlots), records.toSorted((a, b) => (a.key < b.key ? -1 : 1))]
    return pairUp(chosen, byKey).map(([candidate, record]) =>
      toClaimedRun(record, !slotless.has(candidate), request, candidate)
    )
  })
}

const byAge = (a: TakenTask, b: TakenTask): number =>
  a.due_at - b.due_at || (a.run === b.run ? a.id - b.id : a.run < b.run ? -1 : 1)

/** What a process remembers from one claim to the next. */
export interface ClaimMemory {
  readonly rotations: Rotations
  /** Only PostgreSQL needs floors. SQLite removes an index entry together with its row. */
  readonly floors: Floors | undefined
  readonly surveys: RecentSurveys
}

/** Reads the first due rows of the queues that a worker serves. */
const surveyQueues = Effect.fnUntraced(function* (
  dialect: Dialect,
  { floors, surveys }: ClaimMemory,
  request: ClaimRequest,
  rotation: Rotation
): Effect.fn.Return<Survey, StoreError> {
  const [statements, reading, keep] = [ofQueues(dialect), floors?.begin(request), surveys.begin(request)]
  const surveyed = { ...request, rotation, limits: [], floor: reading?.floor ?? noFloor }
  const [took, { heads }] = yield* Effect.timed(dialect.read({ heads: statements.heads(surveyed) }))
  if (heads[0]?.lacks_key) return yield* keyRequired(dialect)
  const withKeys = new Set(
    heads.flatMap(({ first_with_key, waiter }) => ((first_with_key ?? Infinity) <= request.now ? waiter : []))
  )
  const keys = yield* Effect.forEach(withKeys, (waiter) =>
    dialect.read({ rows: statements.keys.get(waiter)!(surveyed) })
  )
  const candidates = toCandidates(
    heads,
    keys.flatMap(({ rows }) => rows)
  )
  const firstWithKey = earliest(heads.map(({ first_with_key }) => first_with_key)) ?? Infinity
  reading?.end(Math.min(firstDueAt(candidates), firstWithKey), Duration.toMillis(took))
  const survey = { candidates, nextDueAt: nextOf(heads) }
  keep(survey)
  return survey
})

/** Claims the work that goes next. While nothing is due, a claim is one read. */
export const claim = Effect.fnUntraced(function* (
  dialect: Dialect,
  memory: ClaimMemory,
  request: ClaimRequest
): Effect.fn.Return<Claimed, StoreError> {
  const [{ rotations, surveys }, { maxBytes, now, repeated }] = [memory, request]
  const earlier = repeated ? (yield* dialect.read({ rows: takes(dialect).earlier(request) })).rows : []
  if (earlier.length > 0) return { runs: [], tasks: earlier.map(toTask), nextDueAt: now, backlog: null }

  const recent = surveys.get(request)
  const rotation = rotations.of(request)
  const { candidates, nextDueAt } = recent ?? (yield* surveyQueues(dialect, memory, request, rotation))
  const [limits, others] = openLimits(request, candidates, rotation)
  const chooseWith: Choose = (limited, states) => {
    const chosen = choose(request, [...others, ...limited], rotation, states)
    rotations.advance(request, chosen)
    return chosen
  }
  // Tasks are taken first. If a later write fails, a repeated claim finds its tasks again, but it would not find its
  // runs.
  const { choice, nextUnderLimits, tasks } = yield* limits.length === 0
    ? takeTasks(dialect, request, chooseWith([], new Map()))
    : takeTasksUnderLimits(dialect, { ...request, rotation, limits, floor: noFloor }, chooseWith)
  const dueRuns = yield* takeRuns(dialect, request, choice, takes(dialect).dueRun)
  // New runs are taken last, so that no later failure leaves a job with a recorded attempt that never began.
  const runs = [...(yield* takeRuns(dialect, request, choice, takes(dialect).newRun)), ...dueRuns]

  const withSlots = tasks.length + Arr.countBy(runs, ({ hasSlot }) => hasSlot)
  const hasMissed =
    withSlots < choice.forSlots.length || tasks.length + runs.length < withSlots + choice.withoutSlots.length
  // The budget of bytes or a reused survey explains a miss as well as a lock does, and then there is nothing to wait for.
  const mayBeLocked = recent === undefined && tasks.reduce((sum, { size }) => sum + size, 0) < maxBytes
  if (hasMissed) surveys.drop()
  return {
    runs,
    tasks: pairUp(tasksIn(choice), tasks.toSorted(byAge)).map(([, record]) => toTask(record)),
    backlog: choice.backlog,
    nextDueAt: earliest([
      nextDueAt,
      nextUnderLimits,
      choice.nextDueAt === Infinity ? null : choice.nextDueAt,
      hasMissed ? now + (mayBeLocked ? recheckAfter : 0) : null
    ])
  }
})
