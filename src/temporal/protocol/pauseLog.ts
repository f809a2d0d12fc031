// The pauses of a task list are the signals in one workflow's history, so they are written and read with no worker. They
// are stored. That workflow and every reader apply the orders with the same function.
import { shortHash } from "../../internal/ids.ts"

/** The id of the workflow that has a task list's pauses. */
export const pausesOf = (taskList: string): string => `pulse/pauses:${shortHash(taskList)}`

/** The name of its signal. */
export const orderSignal = "order"

/** An order to pause or unpause a list, or one of its activities. */
export interface PauseOrder {
  readonly id: string
  readonly at: number
  readonly activity?: string | undefined
  readonly isPaused: boolean
}

/** The latest pause of a list or of an activity. Its id is that of the order which began it. */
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

/** The pauses after an order, with the one that it has changed first. It gives `undefined` if the order changes nothing. */
export const applyOrder = (
  pauses: ReadonlyArray<StoredPause>,
  { activity, at, id, isPaused }: PauseOrder
): [StoredPause, ...Array<StoredPause>] | undefined => {
  const current = pauses.find((pause) => pause.activity === activity && isInForce(pause))
  if (isPaused === (current !== undefined)) return undefined
  const others = pauses.filter((pause) => pause.activity !== activity && (pause.endedAt ?? at) > at - keptFor)
  return [current ? { ...current, endedAt: at } : { id, activity, since: at }, ...others]
}
