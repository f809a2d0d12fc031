// How the runs of an `inOrder` key keep their order on Temporal, and the messages for that. They are stored: add
// optional keys, and change none.
//
// Each key has a workflow on the gates' queue, named by a digest. The order of its signals is the order of the line, so
// a start needs no worker. Its payloads hold only ids and are not encrypted, so any worker can serve it.
//
// 1. A client, a parent or a resume starts the run, and returns once it has joined the line for the run
//    (`client/lines.ts`).
// 2. The run joins as well, in case its starter has died. It does nothing until the line releases it, and waits again
//    after each reset (`sandbox/NativePlace.ts`).
// 3. The line releases its first run by a signal. It skips a run that has ended, which also disposes of a repeated join
//    (`sandbox/LineWorkflow.ts`).
// 4. A worker reads what has become of that run when told of its end, and otherwise at least every 30 seconds
//    (`worker/lineActivities.ts`).
import type { InOrder } from "../../runtime/model/inOrder.ts"
import { type InLines, lineOf, linesHeldBy } from "../../runtime/model/line.ts"

/** The type of a line's workflow, and that of the record which holds a page of its runs. */
export const [lineWorkflow, pageType] = ["pulse/line", "pulse/line-page"]

/** The id of the workflow of a key's line. */
export const lineIdOf = (inOrder: InOrder): string => `${lineWorkflow}:${lineOf(inOrder)}`

/** The ids of the lines that wait for a run's attempts. */
export const lineIdsOf = (start: InLines): Array<string> => linesHeldBy(start).map((name) => `${lineWorkflow}:${name}`)

const continuesKey = "pulse/line-continues"

type Memo = Readonly<Record<string, unknown>> | undefined

/**
 * What a run's memo says about its line. The facts are in the memo's keys, which a process with other encryption keys
 * can read too.
 */
export const lineMemo = (inOrder: InOrder | undefined): Record<string, true> =>
  inOrder ? { [lineIdOf(inOrder)]: true, ...(inOrder.onFailure === "continue" && { [continuesKey]: true }) } : {}

/** The id of the line of the run that has this memo, if the run is in a line. */
export const lineIn = (memo: Memo): string | undefined =>
  Object.keys(memo ?? {}).find((key) => key.startsWith(`${lineWorkflow}:`))

/** Whether the failure of the run that has this memo holds its line. */
export const holdsOnFailure = (memo: Memo): boolean => memo?.[continuesKey] === undefined

/** One of Temporal's runs in a line. A reset creates a new such run, which must join the line again. */
export interface Member {
  readonly id: string
  readonly runId: string
}

/** The signals of a line that take a `Member`: the run joins the line, or it has ended or been dismissed. */
export const [joinSignal, endedSignal] = ["join", "ended"]

/** The signal by which a worker renews an `OpenAttempt`. */
export const attemptSignal = "attempt"

/** An attempt of a run that has ended, and the milliseconds for which it may still run. */
export type OpenAttempt = [name: string, millis: number]

/** The name of an `OpenAttempt`. */
export const attemptName = (runId: string, activityId: string): string => `${runId}/${activityId}`

/** The signal with which a line releases its first run, which may then begin. */
export const releaseSignal = "pulse/release"

/**
 * The argument of `releaseSignal`. A reset repeats signals, so the argument says which of Temporal's runs it is for.
 */
export interface Release {
  readonly runId: string
  readonly at: number
}

/** The activity by which a run puts itself or its child into a line, on the queue that each worker of its task list polls. */
export const joinActivity = "pulse/join-line"

/**
 * The activity by which a parent tells lines of a terminated child's attempts. It returns the time by which the
 * attempts will have stopped.
 */
export const leftAttemptsActivity = "pulse/left-attempts"

/** A terminated child, by the first of Temporal's runs for it, and the lines that wait for its parent. */
export interface TerminatedChild extends Member {
  readonly lines: ReadonlyArray<string>
}

/** A run with its place. Places rise in the order of the joins. */
export interface Waiter extends Member {
  readonly place: number
}

/** Stands for `size` waiters, up to `place`, that are stored in the record with the id `page`. */
export interface Page {
  readonly page: string
  readonly place: number
  readonly size: number
}

/** The run at the head of a line. */
export interface First extends Member {
  /** Whether the run has been released. */
  readonly isReleased: boolean
  /** Set once it is known that a failure of the run does not hold the line. */
  readonly continues?: boolean | undefined
  /** Set while the run has failed and holds the line. */
  readonly holds?: boolean | undefined
}

/** How far a line has come. Its workflow keeps this in its memo under `headKey`. */
export interface Head {
  readonly first?: First | undefined
  /** The place of the latest waiter that has become the first. */
  readonly taken: number
}

/** The key of a line's `Head` in its memo. */
export const headKey = "head"

/** The input of a line's workflow. */
export interface LineState {
  head: Head
  waiting: Array<Waiter | Page>
  /** How many places the line has given out. */
  places: number
  /** The `runId`s of the latest joins. Both a run and its starter join, at about the same time. */
  recent: Array<string>
  /** By the name of each `OpenAttempt`: the time until which it may run. */
  attempts: Record<string, number>
}

/** The state of a line that has just started. */
export const newLine = (): LineState => ({ head: { taken: 0 }, waiting: [], places: 0, recent: [], attempts: {} })

const recentJoins = 500

/**
 * Applies a signal to the waiters. The result does not depend on the head, so a client that reads the signals arrives
 * at the same places. A repeat that is mistaken for a new join is harmless, because its run has ended by the time that
 * the line reaches it.
 */
export const applySignal = (state: LineState, signal: string, { id, runId }: Member): void => {
  if (signal === endedSignal) state.waiting = state.waiting.filter((each) => "page" in each || each.runId !== runId)
  if (signal !== joinSignal || state.recent.includes(runId)) return
  state.waiting.push({ id, runId, place: ++state.places })
  if (state.recent.push(runId) > recentJoins) state.recent.shift()
}

/** What has become of the first run of a line. */
export interface Checked {
  /** The same run, or the run that has taken its place. It is absent if the line may go on. */
  readonly first?: First | undefined
  readonly attempts: ReadonlyArray<OpenAttempt>
}

/** The activities of a line, which read what a workflow cannot see from its sandbox. */
export interface LineActivities {
  "pulse/check-first"(line: string, first: First): Promise<Checked>
  /** Gives the `runId`s of the members that have ended, up to the first open member. */
  "pulse/find-ended"(members: ReadonlyArray<Member>): Promise<Array<string>>
  "pulse/read-page"(page: string): Promise<Array<Waiter>>
  "pulse/drop-page"(page: string): Promise<void>
}
