// Finds an activity call that crashes its workers. Calls that lose a worker together for a second time become suspects,
// and that loss uses up no retry. Suspects then go on trial, a quarter of them at a time, until one crashes a worker
// alone. A trial ends with its attempt, or after a few leases.
import { isSameData } from "../../internal/roundTrip.ts"
import type { Verdict } from "../../policy/verdict.ts"
import type { EventOf } from "../model/history.ts"
import type { OpenActivity } from "./Steps.ts"

/** How strongly a call is suspected of crashing its workers. */
export interface Suspicion {
  /** How many workers in a row have died while they ran this call's attempts. */
  readonly losses: number
  /**
   * How many of the latest losses came with no new checkpoint. A call that saves new checkpoints is never quarantined.
   */
  readonly stuck: number
  /** How many suspects, on all workers, may be on trial together with this call. */
  readonly groupSize: number
}

/** The due time of a quarantined attempt: the latest time that a `Date` can hold. */
export const never = 8.64e15

/** Each worker's death divides the size of a group of suspects by this number. */
const parts = 4

/** A lone suspect is quarantined once `stuck` reaches this number, or one less if the call has no retry left. */
const stuckLimit = 5

/** After this many losses the groups have had time to shrink, so a suspect whose `groupSize` is 1 counts as alone. */
const aloneAt = 8

/**
 * For how many leases an attempt is on trial. The time doubles with each loss, in case the call takes long to crash its
 * worker.
 */
export const leasesOnTrial = (losses: number): number => 3 * 2 ** Math.min(Math.max(0, losses - 2), 6)

/** A call's suspicion after one more loss, in which its attempt got as far as the checkpoint `newer`. */
const afterLoss = ({ checkpoint, suspicion }: OpenActivity, newer: unknown): Suspicion => {
  const { groupSize, losses, stuck } = suspicion ?? { losses: 0, stuck: 0, groupSize: Infinity }
  return { losses: losses + 1, stuck: newer === undefined || isSameData(newer, checkpoint) ? stuck + 1 : 1, groupSize }
}

/** A call's suspicion once an attempt has ended. */
export const suspicionAfter = (
  open: OpenActivity,
  event: EventOf<"AttemptFailed" | "AttemptHandedOver">
): Suspicion | undefined => {
  const { suspects } = event.attempt
  if (event._tag === "AttemptFailed" && event.attempt.cause._tag !== "WorkerLost") return undefined
  if (event._tag === "AttemptHandedOver" && suspects === undefined) return open.suspicion
  const next = afterLoss(open, event.checkpoint)
  const isShared = suspects !== undefined && suspects > 1
  return isShared ? { ...next, groupSize: Math.ceil(Math.min(next.groupSize, suspects) / parts) } : next
}

/**
 * The value of `suspects` to record for each attempt of a dead worker, given the losses of their calls so far.
 *
 * - Nothing, if this is the first loss for all of the calls. Each call then uses up a retry.
 * - 0, if something else is the likelier cause: an attempt with more losses, or a body that `wasOnTrial`.
 * - Otherwise how many attempts share the blame, this one included.
 */
export const blame = (losses: ReadonlyArray<number>, wasOnTrial: boolean): Array<number | undefined> => {
  const threshold = Math.min(2, Math.max(...losses))
  const suspects = losses.filter((count) => count >= threshold).length
  return losses.map((count) => (wasOnTrial || count < threshold ? 0 : threshold === 0 ? undefined : suspects))
}

/**
 * Decides whether a lost attempt is retried for free, uses up a retry, or quarantines its call. It applies only if the
 * policy retries the loss of a first attempt.
 */
export const sentence = (
  open: OpenActivity,
  suspects: number,
  checkpoint: unknown,
  verdict: Verdict
): "excused" | "charged" | "quarantined" => {
  const { groupSize, losses, stuck } = afterLoss(open, checkpoint)
  if (suspects !== 1 && (groupSize > 1 || losses < aloneAt)) return "excused"
  return stuck >= (verdict.retry ? stuckLimit : stuckLimit - 1) ? "quarantined" : "charged"
}
