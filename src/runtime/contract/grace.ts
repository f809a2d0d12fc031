// A pause must not use up the time that a timed-out run has for its finalizers, so the grace begins again when a pause ends.
import * as Effect from "effect/Effect"
import type { Event } from "../model/history.ts"
import { timeoutGrace } from "../model/runTimeout.ts"
import type { StoreError, WorkflowError } from "../model/WorkflowError.ts"
import { covers, type Pause } from "./pauses.ts"
import type { PendingActivity, RunDescription } from "./views.ts"

/** The latest pause of a task list or of an activity. The pause may have ended. */
export type LatestPause = Pause & { readonly endedAt?: number | null }

/** How an engine reads a run at the end of its grace. */
export interface GraceReader<R> {
  readonly describe: (id: string) => Effect.Effect<RunDescription, WorkflowError, R>
  readonly history: (id: string) => Effect.Effect<ReadonlyArray<Event>, WorkflowError, R>
  readonly pauses: (taskList: string) => Effect.Effect<ReadonlyArray<LatestPause>, StoreError, R>
}

/**
 * When a pause began or ended. A pause that has just begun may have replaced the record of a pause that has just ended.
 */
export const changedAt = ({ endedAt, since }: LatestPause): number => endedAt ?? since

const holdsBack = (pause: LatestPause, { activity, pausedCall, state, taskList }: PendingActivity): boolean =>
  typeof pause.endedAt !== "number" &&
  (state === "running" ? pausedCall !== undefined : covers(pause, taskList, activity))

/** The children that were open at some time since `from`. */
const childrenSince = (events: ReadonlyArray<Event>, from: number): Array<string> => {
  const children = new Map<number, string>()
  for (const event of events) {
    if (event._tag === "ChildRequested") children.set(event.step, event.id)
    if (event._tag === "ChildRefused" || (event._tag === "ChildEnded" && event.at < from)) children.delete(event.step)
  }
  return [...children.values()]
}

/**
 * The milliseconds of grace that pauses give a run whose grace has passed. The run gets the whole grace again while a
 * pause holds back its call or a descendant's. History does not say which calls a pause has held, so a pause that has
 * ended counts for its whole task list.
 */
export const graceLeft = Effect.fnUntraced(function* <R>(
  reader: GraceReader<R>,
  id: string,
  now: number
): Effect.fn.Return<number, never, R> {
  const [family, byList] = [new Set([id]), new Map<string, ReadonlyArray<LatestPause>>()]
  const from = now - timeoutGrace

  const lastHeldAt = Effect.fnUntraced(function* (member: string) {
    const events = yield* reader.history(member)
    for (const child of childrenSince(events, from)) family.add(child)
    const pauses: Array<LatestPause> = []
    for (const list of new Set(events.flatMap((event) => (event._tag === "ActivityScheduled" ? event.taskList : [])))) {
      if (!byList.has(list)) byList.set(list, yield* reader.pauses(list))
      pauses.push(...byList.get(list)!)
    }
    const calls = pauses.length === 0 ? [] : (yield* reader.describe(member)).activities
    const isHeld = calls.some((call) => pauses.some((pause) => holdsBack(pause, call)))
    return isHeld ? now : Math.max(from, ...pauses.map(changedAt))
  })

  let latest = from
  for (const member of family) {
    // A store that does not answer is no reason to terminate a run. A child that is gone or unreadable waits for no pause.
    const at = yield* Effect.catch(lastHeldAt(member), (error) =>
      Effect.succeed(error._tag === "StoreError" || error.reason._tag === "StoreFailed" ? now : from)
    )
    if (at >= now) return timeoutGrace
    latest = Math.max(latest, at)
  }
  return latest - from
})
