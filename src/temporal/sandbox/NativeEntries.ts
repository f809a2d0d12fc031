import * as Temporal from "@temporalio/workflow"
import { sumAll } from "effect/Number"
import * as Predicate from "effect/Predicate"
import type * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import { byteSize } from "../../internal/text.ts"
import type { Advance } from "../../runtime/decider/Advance.ts"
import type { EntryBounds } from "../../runtime/decider/Published.ts"
import type { Address } from "../../runtime/model/history.ts"
import type { Labels } from "../../runtime/model/labels.ts"
import { namesOf } from "../../runtime/model/update.ts"
import type { Reason } from "../../runtime/model/WorkflowError.ts"
import { toAttributes, tooManyLabels } from "../protocol/labels.ts"
import { asRecorded, patched } from "./markers.ts"
import { type Awaited, awaitedKey, type StoredState } from "../protocol/memo.ts"
import type { CommandBudget } from "./CommandBudget.ts"
import { failureKey, sizeLimit, stateKey } from "../protocol/protocol.ts"

/** In bytes. A larger state stays out of the memo, and so out of every listing. */
const largestInMemo = 1024

/** The bytes that a state takes in a memo beside its name and value, with encryption. */
const bytesPerState = 250

/** The most awaited names in a memo, which every listing carries. */
const mostAwaited = 50

/**
 * Keeps a run's states, its failure and the names that it waits for in its memo, and its labels in a search attribute.
 * Temporal checks those commands on replay, but they are not steps, so markers record where they were issued.
 */
export class NativeEntries implements EntryBounds {
  readonly #budget: CommandBudget
  /**
   * Set for a run that Temporal's own tools have started. It must write its memo, or listings would not know that it is
   * ours.
   */
  readonly #isUnmarked: boolean
  #advances = 0
  #refusals = 0
  /**
   * After its first state, failure or wait for a signal, a run writes its memo with each advance. That needs one marker
   * in all, and not a marker for each write.
   */
  #writesMemo = false
  readonly #states = new Map<string, Schema.Json>()
  readonly #sizes = new Map<string, number>()
  /** The states whose entries in the memo are out of date, each with whether history lacks its value too. */
  readonly #unwritten = new Map<string, boolean>()
  /** The states that the memo is known to have. */
  readonly #stored = new Set<string>()
  #labels: Labels | undefined

  constructor(budget: CommandBudget, isUnmarked: boolean) {
    this.#budget = budget
    this.#isUnmarked = isUnmarked
    for (const [key, stored] of Object.entries(Temporal.workflowInfo().memo ?? {})) {
      if (!key.startsWith(stateKey("")) || !Predicate.hasProperty(stored, "value")) continue
      const [name, value] = [key.slice(stateKey("").length), stored.value as Schema.Json]
      this.#stored.add(name)
      this.#states.set(name, value)
      this.#sizes.set(name, sizeOf(name, value))
      if (this.#isLarge(name)) this.#unwritten.set(name, false)
    }
  }

  /**
   * The memo for the run that continues this run. It has every state, since retention may remove this run's history.
   */
  get carried(): Record<string, unknown> {
    return {
      ...Struct.omit(Temporal.workflowInfo().memo ?? {}, [awaitedKey]),
      ...this.#memoOf([...this.#states.keys()])
    }
  }

  /** Refuses a state unless all states together fit into the memo of a `continueAsNew`. */
  admitState(name: string, value: Schema.Json): Reason | undefined {
    const own = sizeOf(name, value)
    const size = sumAll(this.#sizes.values()) - (this.#sizes.get(name) ?? 0) + own
    if (size > sizeLimit && this.#refuses()) return { _tag: "PayloadTooLarge", what: "state", size, limit: sizeLimit }
    this.#sizes.set(name, own)
    return undefined
  }

  admitLabels(labels: Labels): Reason | undefined {
    const reason = tooManyLabels(labels)
    return reason && this.#refuses() ? reason : undefined
  }

  /** Takes in what each advance has published, and what the body waits for after it. */
  apply({ continued, failure, entryChanges, outcome }: Advance, addresses: ReadonlyArray<Address>): void {
    const number = ++this.#advances
    for (const [name, value] of entryChanges?.states ?? []) {
      this.#states.set(name, value)
      this.#unwritten.set(name, true)
    }
    this.#labels = entryChanges?.labels ?? this.#labels
    const isWaiting = addresses.length > 0 && (outcome ?? continued) === undefined
    const awaited: Awaited | null = isWaiting ? namesOf(addresses.slice(0, mostAwaited)) : null
    const isWanted = this.#unwritten.size > 0 || failure !== undefined || isWaiting || this.#isUnmarked
    if ((this.#writesMemo ||= asRecorded(`pulse/states ${number}`, isWanted)))
      this.#writeMemo(number, { "pulse/advances": number, [failureKey]: failure ?? null, [awaitedKey]: awaited })
    if (asRecorded(`pulse/labels ${number}`, this.#labels !== undefined)) {
      Temporal.upsertSearchAttributes(toAttributes(this.#labels ?? {}))
      this.#labels = undefined
    }
  }

  #writeMemo(number: number, rest: Record<string, unknown>): void {
    const large = [...this.#unwritten].flatMap(([name, isNew]) => (isNew && this.#isLarge(name) ? name : []))
    const values = asRecorded(`pulse/large states ${number}`, large.length > 0) && this.#memoOf(large)
    const added = [...this.#unwritten.keys()].filter((name) => !this.#stored.has(name)).length
    const isAdded = added > 0 && patched(`pulse/added states ${number} ${added}`)
    // A replay stores nothing. So states that a deploy has added or made large are left to the first advance after it.
    const written = [...this.#unwritten.keys()].filter(
      (name) => (isAdded || this.#stored.has(name)) && (values || !large.includes(name))
    )
    const entries = this.#memoOf(written, (name) => (this.#isLarge(name) ? { inHistory: number } : undefined))
    for (const name of written) {
      this.#unwritten.delete(name)
      this.#stored.add(name)
    }
    this.#budget.write([values, entries, rest], () => {
      if (values) Temporal.upsertMemo(values)
      Temporal.upsertMemo({ ...rest, ...entries })
    })
  }

  #memoOf(
    names: ReadonlyArray<string>,
    instead?: (name: string) => StoredState | undefined
  ): Record<string, StoredState> {
    return Object.fromEntries(
      names.map((name) => [stateKey(name), instead?.(name) ?? { value: this.#states.get(name)! }])
    )
  }

  #isLarge(name: string): boolean {
    return this.#sizes.get(name)! > bytesPerState + largestInMemo
  }

  /**
   * Whether to refuse an oversized entry. Earlier releases accepted a little more, and their runs must replay as they
   * ran.
   */
  #refuses(): boolean {
    return patched(`pulse/refused entry ${++this.#refusals}`)
  }
}

const sizeOf = (name: string, value: Schema.Json): number => bytesPerState + byteSize(JSON.stringify([name, value]), 0)
