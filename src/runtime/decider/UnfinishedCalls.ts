// If a call's outcome is unknown, the next equal call takes over its idempotency key, so that a server can recognise
// the repeat.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import { digestOfJson } from "../../internal/digest.ts"
import type { UnfinishedCall } from "../model/history.ts"

/** A call that has ended, and may have acted. */
export interface PastCall {
  readonly activity: string
  readonly payload: Schema.Json
  readonly callKey: string
  readonly firstTriedAt: number
  /** Whether the body got its result. */
  readonly hasSucceeded: boolean
  /** The earlier call whose key this call took over. */
  readonly repeats: PastCall | UnfinishedCall | undefined
  /** Set once compensation has undone the call. An equal call is then a new action. */
  isUndone?: true
}

/** How many unfinished calls a run remembers from before `continueAsNew`. */
const remembered = 100

const digests = new WeakMap<PastCall, string>()

const digestOf = (call: PastCall | UnfinishedCall): string =>
  "digest" in call ? call.digest : (digests.get(call) ?? digests.set(call, digestOfJson(call.payload)).get(call)!)

const isUndone = (call: PastCall | UnfinishedCall): boolean => "isUndone" in call

/** The calls of a body whose keys the next equal calls take over, oldest first. */
export class UnfinishedCalls {
  readonly #byActivity = new Map<string, Map<string, Array<PastCall | UnfinishedCall>>>()

  add(call: PastCall | UnfinishedCall): void {
    const { activity } = call
    const byDigest = this.#byActivity.get(activity) ?? this.#byActivity.set(activity, new Map()).get(activity)!
    const equal = byDigest.get(digestOf(call)) ?? []
    if (!equal.includes(call)) byDigest.set(digestOf(call), [...equal, call])
  }

  /** Removes and returns the oldest unfinished call that a new call repeats, if there is one. */
  take(activity: string, payload: Schema.Json): PastCall | UnfinishedCall | undefined {
    const byDigest = this.#byActivity.get(activity)
    if (byDigest === undefined || byDigest.size === 0) return undefined
    const digest = digestOfJson(payload)
    const [oldest, ...rest] = byDigest.get(digest)?.filter((call) => !isUndone(call)) ?? []
    if (rest.length === 0) byDigest.delete(digest)
    else byDigest.set(digest, rest)
    return oldest
  }

  /** The calls that `continueAsNew` passes to the next body: at most `remembered` for each activity. */
  get carried(): Array<UnfinishedCall> {
    return [...this.#byActivity.values()].flatMap((byDigest) =>
      [...byDigest.values()]
        .flat()
        .filter((call) => !isUndone(call))
        .slice(-remembered)
        .map((call) => ({ ...Struct.pick(call, ["activity", "callKey", "firstTriedAt"]), digest: digestOf(call) }))
    )
  }
}

/** The unfinished calls of the body that is running. */
export const CurrentUnfinished = Context.Reference<UnfinishedCalls | undefined>("effect-pulse/UnfinishedCalls", {
  defaultValue: () => undefined
})

/** The call logs of the blocks that a fiber is in. Each call that may have acted is added to every log. */
export const CallLogs = Context.Reference<ReadonlyArray<Array<PastCall>>>("effect-pulse/CallLogs", {
  defaultValue: () => []
})

/** Adds the calls that an Effect makes to a log. */
export const logCalls = <A, E, R>(effect: Effect.Effect<A, E, R>, log: Array<PastCall>): Effect.Effect<A, E, R> =>
  Effect.flatMap(CallLogs, (outer) => Effect.provideService(effect, CallLogs, [...outer, log]))

/**
 * Makes the next equal calls take over the keys of a log's successful calls. Its other calls are already listed as
 * unfinished.
 */
export const keepKeys = (log: ReadonlyArray<PastCall>): Effect.Effect<void> =>
  Effect.map(CurrentUnfinished, (unfinished) => log.forEach((call) => call.hasSucceeded && unfinished!.add(call)))
