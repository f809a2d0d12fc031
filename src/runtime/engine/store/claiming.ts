// The parts of a claim that all stores share, before and after `choose`.
import { memoize } from "effect/Function"
import { shortHash } from "../../../internal/ids.ts"
import { priorities } from "../../model/precedence.ts"
import { type Candidate, type Choice, inOrder, type Rotation, type Turns, turnsAfter, type Waiter } from "./choose.ts"
import { fairnessOfHash } from "./queues.ts"
import type { ClaimRequest } from "./Store.ts"

/** Turns in which the given key had the latest turn at every priority. */
export const turnsFrom = (key: number): Array<number> => Array<number>(priorities.length + 1).fill(key)

/** Names the queues that a claim reads. Workers with other handlers see other rows, and must not move one another's turns. */
export const servedBy = memoize(({ activities, jobs, paused, taskList, workflows }: ClaimRequest): string =>
  [taskList, workflows, jobs, activities, paused].join("\n")
)

/** Names the rows that a claim may take. Some rows are for one worker only. */
export const seenBy = (request: ClaimRequest): string => `${request.claim.worker}\n${servedBy(request)}`

/** A process's turns, for each task list and set of handlers. Nothing stores them, so fairness takes no write and no lock. */
export class Rotations {
  readonly #byServed = new Map<string, Rotation>()

  /** Each process begins at a different fairness key. Otherwise short-lived workers might never reach the last keys. */
  of(request: ClaimRequest): Rotation {
    const known = this.#byServed.get(servedBy(request))
    if (known !== undefined) return known
    const turns = turnsFrom(fairnessOfHash(shortHash(request.claim.worker)))
    return { slots: turns, runs: turns }
  }

  /**
   * Advances the turns past the chosen rows. It reads the turns again, because another claim may have advanced them.
   */
  advance(request: ClaimRequest, { forSlots, withoutSlots }: Choice): void {
    const { runs, slots } = this.of(request)
    this.#byServed.set(servedBy(request), { slots: turnsAfter(slots, forSlots), runs: turnsAfter(runs, withoutSlots) })
  }
}

/** The turns that apply to one kind of waiter. */
export const turnsFor = (rotation: Rotation, waiter: Waiter): Turns =>
  waiter === "dueRun" ? rotation.runs : rotation.slots

/** A due limited queue may have no task that can start, so a claim reads at least this many limited queues. */
const fewestLimitedQueues = 16

/** The most rows of one queue that a claim could take. A store reads one more, to learn whether there are more. */
export const mostOf = ({ maxRuns, slotless, slots }: ClaimRequest, waiter: Waiter): number => {
  switch (waiter) {
    case "task":
      return slots
    case "newRun":
      return Math.max(slots, slotless.length > 0 ? maxRuns : 1)
    case "dueRun":
      return maxRuns
    case "limitedQueue":
      return slots === 0 ? 0 : Math.max(slots, fewestLimitedQueues)
  }
}

/**
 * Picks the limits whose tasks a claim will read. Returns their names, and the candidates without their limited queues.
 */
export const openLimits = (
  request: ClaimRequest,
  candidates: ReadonlyArray<Candidate>,
  rotation: Rotation
): readonly [names: Array<string>, others: ReadonlyArray<Candidate>] => {
  const queues = candidates.filter(({ waiter }) => waiter === "limitedQueue")
  if (queues.length === 0) return [[], candidates]
  const first = inOrder(queues, rotation.slots).slice(0, mostOf(request, "limitedQueue"))
  const names = new Set(first.map(({ name }) => name))
  return [[...names], candidates.filter(({ name, waiter }) => waiter !== "limitedQueue" || !names.has(name))]
}
