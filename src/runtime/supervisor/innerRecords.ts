// An inner call has no history of its own. An inner call that must not be made twice stores its checkpoint, and later
// its result, with the outermost attempt. A retry of that attempt finds them there.
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type * as Schema from "effect/Schema"
import { shortHash } from "../../internal/ids.ts"
import type { Attempt } from "../model/attempt.ts"
import type { InnerRecord } from "../model/checkpoint.ts"
import { type LiveAttempt, outerAttempts } from "./LiveAttempt.ts"

/** The oldest records are dropped once their JSON passes this length, which holds some 7,000 SFTP calls. */
const mostCharacters = 512 * 1024

const outermostOf = <Checkpoint>(attempt: Attempt<Checkpoint>): LiveAttempt | undefined =>
  outerAttempts(attempt as unknown as LiveAttempt).at(-1)

const makeRoom = (records: Map<string, InnerRecord>): void => {
  let excess = JSON.stringify([...records]).length - mostCharacters
  for (const entry of records) {
    if (excess <= 0) return
    excess -= JSON.stringify(entry).length
    records.delete(entry[0])
  }
}

/** How one kind of call is remembered. */
export interface Remembering<A, Kept extends Schema.Json, E, R> {
  /** Names what the call has created or changed, so that a call which undoes that work can find the record. */
  readonly subject: string
  /** Whether the call's checkpoints are kept too. They must be JSON, and be valid on every worker. */
  readonly resumes: boolean
  /** What to keep of the call's result. With `undefined`, a retry makes the call again. */
  readonly keep: (result: A) => Effect.Effect<Kept | undefined, E, R>
  /** The size of the call's content, once the call has read all of it. It is kept with the checkpoints and the result. */
  readonly size?: () => number | undefined
  /** The result that a retry gets, or `None` if the call must be made again. */
  readonly recall: (kept: Kept, size: number | undefined) => Effect.Effect<Option.Option<A>, E, R>
}

/** Runs an attempt's `work`, unless an earlier attempt of the activity around it has finished this call. */
export const onceAcrossRetries = <Checkpoint, A, Kept extends Schema.Json, E, R>(
  attempt: Attempt<Checkpoint>,
  work: () => Effect.Effect<A, E, R>,
  how: Remembering<NoInfer<A>, Kept, NoInfer<E>, NoInfer<R>>
): Effect.Effect<A, E, R> => {
  const [live, outermost] = [attempt as unknown as LiveAttempt, outermostOf(attempt)]
  if (outermost === undefined) return work()
  const records = (outermost.records ??= new Map<string, InnerRecord>())
  const [key, subject] = [shortHash(live.callKey), shortHash(how.subject)]
  const earlier = records.get(key)
  const store = (record: Omit<InnerRecord, "subject">, flush: boolean): Effect.Effect<void> => {
    const isNew = !records.has(key)
    const size = how.size?.() ?? records.get(key)?.size
    records.set(key, { subject, ...record, ...(size !== undefined && { size }) })
    // Measuring the records for each call would take longer than a small transfer.
    if (isNew && records.size % 16 === 0) makeRoom(records)
    return outermost.heartbeat(undefined, { flush })
  }
  const resume = (): Effect.Effect<A, E, R> => {
    const { checkpoint, result } = records.get(key) ?? {}
    // A finished call that is made again must not continue from the checkpoint with which it finished.
    if (result !== undefined) live.forgetCheckpoints()
    live.earlierCheckpoint = Option.orElse(live.earlierCheckpoint, () => Option.fromUndefinedOr(checkpoint))
    live.onCheckpoint = (checkpoint, flush) => store({ checkpoint: checkpoint as Schema.Json }, flush)
    // The call's clean-up acts on its last checkpoint, so a retry must not find an older checkpoint.
    return Effect.onError(work(), () => outermost.heartbeat(undefined, { flush: true }))
  }
  const run = Effect.tap(Effect.suspend(how.resumes ? resume : work), (result) =>
    Effect.flatMap(how.keep(result), (kept) => (kept === undefined ? Effect.void : store({ result: kept }, true)))
  )
  const recall = (kept: Schema.Json): Effect.Effect<A, E, R> =>
    Effect.flatMap(
      how.recall(kept as Kept, records.get(key)?.size),
      Option.match({ onSome: Effect.succeed, onNone: () => run })
    )
  if (earlier?.result !== undefined) return recall(earlier.result)
  if (earlier?.checkpoint === undefined) return run
  // A resumed call may only have confirmed the work of an earlier attempt, so its result needs the same check.
  return Effect.flatMap(run, (result) => {
    const kept = records.get(key)?.result
    return kept === undefined ? Effect.succeed(result) : recall(kept)
  })
}

/**
 * Forgets the finished inner calls whose subjects this call is about to undo, so that a retry makes them again. Returns
 * an Effect that restores the records, for the case that nothing was undone.
 */
export const forgetFinished = <Checkpoint>(
  attempt: Attempt<Checkpoint>,
  subjects: ReadonlyArray<string>
): Effect.Effect<Effect.Effect<void>> =>
  Effect.suspend(() => {
    const outermost = outermostOf(attempt)
    if (outermost?.records === undefined) return Effect.succeed(Effect.void)
    const [records, hashes] = [outermost.records, subjects.map(shortHash)]
    const undone = [...records].filter(([, { result, subject }]) => result !== undefined && hashes.includes(subject))
    const flush = undone.length === 0 ? Effect.void : outermost.heartbeat(undefined, { flush: true })
    for (const [key] of undone) records.delete(key)
    const restore = Effect.sync(() => undone.forEach(([key, record]) => records.set(key, record)))
    return Effect.as(flush, Effect.andThen(restore, flush))
  })
