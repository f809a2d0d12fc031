// The pauses of a task list are the signals in one workflow's history, so a client writes them and a worker reads them
// without running that workflow. They are stored. The workflow and every reader apply the orders with the same
// function.
//
// A worker starts attempts for only 2 seconds after it has asked for the pauses (`gates/PauseCache.ts`), and `pause`
// waits that long. A paused attempt waits in the lobby of its pause (see `gateProtocol.ts`). When the pause ends, the
// workflow starts a gate with no bounds, which calls the whole lobby.
//
// Temporal's own `scheduleToStart` keeps running while a paused task list has no worker. So after that timeout a run
// asks one of its own workers, in the activity `pulse/overdue`, whether the attempt is really too late.
import { shortHash } from "../../internal/ids.ts"

/** The id of the workflow that has a task list's pauses. */
export const pausesOf = (taskList: string): string => `pulse/pauses:${shortHash(taskList)}`

/** The name of the signal that carries a `PauseOrder`. */
export const orderSignal = "order"

/** An order to pause or unpause a list, or one of its activities. */
export interface PauseOrder {
  readonly id: string
  readonly at: number
  readonly activity?: string | undefined
  readonly isPaused: boolean
}

/** The latest pause of a task list or of an activity. It has the id of the order that began it. */
export interface StoredPause {
  readonly id: string
  readonly activity?: string | undefined
  readonly since: number
  readonly endedAt?: number
}

/** Milliseconds for which a pause that has ended is kept, for the attempts that have waited through it. */
const keptFor = 7 * 24 * 3_600_000

/** Whether a pause has not ended. */
export const isInForce = ({ endedAt }: StoredPause): boolean => endedAt === undefined

/** The pauses after an order, with the changed pause first. It gives `undefined` if the order changes nothing. */
export const applyOrder = (
  pauses: ReadonlyArray<StoredPause>,
  { activity, at, id, isPaused }: PauseOrder
): [StoredPause, ...Array<StoredPause>] | undefined => {
  const current = pauses.find((pause) => pause.activity === activity && isInForce(pause))
  if (isPaused === (current !== undefined)) return undefined
  const others = pauses.filter((pause) => pause.activity !== activity && (pause.endedAt ?? at) > at - keptFor)
  return [current ? { ...current, endedAt: at } : { id, activity, since: at }, ...others]
}
