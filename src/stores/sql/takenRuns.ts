// The rows that a claim gives back for the runs that it has taken.
import * as Predicate from "effect/Predicate"
import * as Struct from "effect/Struct"
import type { Candidate } from "../../runtime/engine/store/choose.ts"
import type { ClaimedRun, ClaimRequest } from "../../runtime/engine/store/Store.ts"
import type { RecordOf } from "./columns.ts"
import { toNextInLine } from "./plainInLine.ts"
import { type RunRecord, type RunRowRecord, readLinePlace, toFirstAttempt, toParent, toRun } from "./rows.ts"
import * as Tables from "./tables.ts"
import { toUnread, type UnreadRecord } from "./unread.ts"

/** The columns in which the new runs of a queue differ. The rest is known: a new run has only its start, and no message. */
export const newRunColumns = Struct.pick(Tables.all.runs, [
  "key",
  "id",
  "started_at",
  "deadline",
  "fairness",
  "line",
  "line_place",
  "line_terms",
  "parent",
  "parent_task",
  "attached",
  "queue",
  "token",
  "takeovers",
  "attempt_worker",
  "attempt_started_at"
])

/** A new run that has been taken, with its first event unless that event is too large. */
export interface TakenNewRun extends RecordOf<typeof newRunColumns> {
  readonly start: string | null
  readonly next: string | null
}

/** A due run that has been taken. `history` is a JSON array of its events, with null for an event that is too large. */
export interface TakenDueRun extends UnreadRecord, RunRowRecord, Pick<RunRecord, "queue"> {
  readonly history: string | null
}

/** A new run as its owner gets it. */
export const fromNewRun = (
  record: TakenNewRun,
  hasSlot: boolean,
  { claim, taskList }: ClaimRequest,
  { handler, kind, priority }: Candidate
): ClaimedRun => ({
  run: {
    key: record.key,
    id: record.id,
    workflow: handler,
    job: kind === "job",
    taskList,
    status: "running",
    startedAt: record.started_at,
    deadline: record.deadline,
    endedAt: null,
    detail: null,
    takeovers: record.takeovers,
    isOrphaned: false,
    priority,
    fairness: record.fairness,
    failure: null,
    inLine: readLinePlace(record),
    parent: toParent(record)
  },
  token: record.token!,
  events: 1,
  read: 0,
  posted: 0,
  messages: [],
  history: record.start === null ? undefined : [record.start],
  // A run that keeps an earlier token is back with its owner, whose attempt may be under way or over.
  hasSlot: hasSlot && record.token === claim.token,
  nextInLine: toNextInLine(record),
  firstAttempt: toFirstAttempt(record)
})

/** A due run as its owner gets it. */
export const fromDueRun = (record: TakenDueRun, hasSlot: boolean): ClaimedRun => {
  const texts = (JSON.parse(record.history ?? "[]") as Array<[string | null]>).flat()
  const history = texts.length > 0 && texts.every(Predicate.isNotNull) ? texts : undefined
  return { run: toRun(record), ...toUnread(record), history, hasSlot }
}
