// Reads what runs show beside their histories: their states and their answers.
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Stream from "effect/Stream"
import type * as Schema from "effect/Schema"
import type { UpdateRequest } from "../../contract/requests.ts"
import { isTurnedAway } from "../../decider/Answers.ts"
import type { Outcome } from "../../model/history.ts"
import { decoding, read } from "../../model/messages.ts"
import { signalKeyOf } from "../../model/update.ts"
import { WorkflowError } from "../../model/WorkflowError.ts"
import { entryName, type EntryRow, type RunRow } from "../store/Store.ts"
import { brieflyFor, callFor, persistently } from "./calls.ts"
import type { Services } from "./services.ts"
import { Watchers } from "./Watchers.ts"
import { findRun, reread } from "./inspect.ts"
import { deliver, earlierUses, isAmong, isKeyKnown, type Outgoing, toOutgoing } from "./signals.ts"

type Kind = EntryRow["kind"]

/** An entry's stored value. The value is final once the run has ended. */
interface Found {
  readonly value: string | undefined
  readonly hasEnded: boolean
}

const valueOf = (
  { id, key }: Pick<RunRow, "id" | "key">,
  kind: Kind,
  name: string
): Effect.Effect<string | undefined, WorkflowError, Services> =>
  Effect.map(
    brieflyFor(id, (store) => store.entries(key, [kind], entryName(name))),
    ([entry]) => entry?.value
  )

/**
 * Waits until an entry's value differs from `last`, or its run has ended. The wait outlasts an outage. `check` runs
 * after each wake-up that finds no change, and may fail the wait.
 */
const nextValue = (
  run: RunRow,
  kind: Kind,
  name: string,
  last: string | undefined,
  check: Effect.Effect<void, WorkflowError, Services> = Effect.void
): Effect.Effect<Found, WorkflowError, Services> =>
  Watchers.use((watchers) =>
    watchers.watch(
      run.key,
      `entry ${entryName(name)}`,
      Effect.fnUntraced(function* ({ changed }) {
        for (; ; yield* changed) {
          const hasEnded = (yield* reread(run)).endedAt !== null
          const [entry] = yield* persistently((store) => store.entries(run.key, [kind], entryName(name)))
          if (hasEnded || entry?.value !== last) return { value: entry?.value, hasEnded }
          yield* check
        }
      })
    )
  )

/** Fails if a request's answer has been purged. A request's key is released only once the request has been answered. */
const checkNotPurged = Effect.fnUntraced(function* (
  { id, key }: RunRow,
  { entry, message }: Outgoing
): Effect.fn.Return<void, WorkflowError, Services> {
  const [own] = yield* persistently((store) => store.entries(key, [entry.kind], entry.name))
  if (own !== undefined && !Predicate.isNumber(own.releasedAt)) return
  const answers = yield* persistently((store) => store.entries(key, ["answer"], entryName(message.key)))
  if (answers.length > 0 || (yield* persistently((store) => store.runsByKey([key]))).length === 0) return
  const reason = { _tag: "Invalid", message: "it has answered this request, and that answer has been purged." } as const
  return yield* new WorkflowError({ id, reason })
})

const alreadyEnded = (id: string): WorkflowError => new WorkflowError({ id, reason: { _tag: "AlreadyEnded" } })

/**
 * The answer from an earlier run with the same id, if such a run took the request. It fails if that run took the
 * request but ended without answering.
 */
const earlierAnswer = Effect.fnUntraced(function* (
  run: RunRow,
  signal: Outgoing
): Effect.fn.Return<string | undefined, WorkflowError, Services> {
  for (const use of yield* earlierUses(signal, run)) {
    const answer = yield* valueOf({ id: run.id, key: use.run }, "answer", signal.message.key)
    if (answer !== undefined && isTurnedAway(yield* decoding(run.id, () => read.outcome(answer)))) continue
    yield* isAmong(signal, [use])
    return answer ?? (yield* alreadyEnded(run.id))
  }
  return undefined
})

/** Sends a request unless it has been answered, and waits for its answer. */
export const request = Effect.fnUntraced(function* ({
  id,
  keyless,
  to,
  update,
  value
}: UpdateRequest): Effect.fn.Return<Outcome, WorkflowError, Services> {
  const key = signalKeyOf(id)
  const signal = yield* toOutgoing({ to, signal: update, value, key, keyless }, true)
  const send = Effect.gen(function* () {
    const run = yield* findRun(to)
    const own = keyless ? undefined : yield* valueOf(run, "answer", key)
    if (own !== undefined) yield* isKeyKnown(signal, run)
    const known = own ?? (yield* earlierAnswer(run, signal))
    if (known === undefined && !(yield* deliver(run, signal))) return yield* alreadyEnded(to)
    return [run, known] as const
  })
  const [run, known] = yield* callFor(to, send)
  const answer = known ?? (yield* nextValue(run, "answer", key, undefined, checkNotPurged(run, signal))).value
  return yield* answer === undefined ? alreadyEnded(to) : decoding(to, () => read.outcome(answer))
})

const toValues = ({ id }: RunRow, stored: string | undefined): Effect.Effect<Array<Schema.Json>, WorkflowError> =>
  decoding(id, () => (stored === undefined ? [] : [read.state(stored).value]))

/** The latest value of one of a run's states. */
export const state = Effect.fnUntraced(function* (id: string, name: string) {
  const run = yield* findRun(id)
  return Arr.head(yield* toValues(run, yield* valueOf(run, "state", name)))
})

/** Streams a state's latest value, and then each new value until the run ends. */
export const stateChanges = (id: string, name: string): Stream.Stream<Schema.Json, WorkflowError, Services> =>
  Stream.unwrap(
    Effect.map(findRun(id), (run) =>
      Stream.paginate(
        undefined as string | undefined,
        Effect.fnUntraced(function* (last) {
          const { hasEnded, value } = yield* nextValue(run, "state", name, last)
          const values = yield* toValues(run, value === last ? undefined : value)
          return [values, hasEnded ? Option.none() : Option.some(value)] as const
        })
      )
    )
  )
