import type * as Schema from "effect/Schema"
import { isSameData } from "../../internal/roundTrip.ts"
import type { Labels } from "../model/labels.ts"
import type { Reason } from "../model/WorkflowError.ts"

/** The states and labels that a body has set since its run's last write. Setting them is not a step. */
export interface EntryChanges {
  readonly states: ReadonlyMap<string, Schema.Json>
  /** All labels, if any label has changed. */
  readonly labels: Labels | undefined
}

/**
 * An engine's own bounds on a run's states and labels. Each method returns a reason if the engine cannot store the
 * value.
 */
export interface EntryBounds {
  admitState(name: string, value: Schema.Json): Reason | undefined
  admitLabels(labels: Labels): Reason | undefined
}

/**
 * A body's states and labels. A replay sets them again, so the next write stores them all, including any that a deploy
 * has added to the code.
 */
export class Published {
  /** The annotations of the body's logs and spans, which change with its labels. */
  readonly ofLogs: Record<string, unknown>
  readonly ofSpans: Record<string, unknown>
  #labels: Labels
  #hasNewLabels = false
  #states: Map<string, Schema.Json> | undefined
  readonly #own: Readonly<Record<string, string>>

  /** In logs, the run's `own` annotations override its labels, and the labels override the annotations `ofWorker`. */
  constructor(labels: Labels, ofWorker: Readonly<Record<string, unknown>>, own: Readonly<Record<string, string>>) {
    this.#own = own
    this.#labels = labels
    this.ofLogs = { ...ofWorker, ...labels, ...own }
    this.ofSpans = { ...labels }
  }

  get labels(): Labels {
    return this.#labels
  }

  setLabels(labels: Labels): void {
    this.#hasNewLabels ||= !isSameData(labels, this.#labels)
    this.#labels = labels
    Object.assign(this.ofLogs, labels, this.#own)
    Object.assign(this.ofSpans, labels)
  }

  /** Sets a state. The value is copied, because the body may change it before it is stored. */
  setState(name: string, value: Schema.Json): void {
    ;(this.#states ??= new Map()).set(name, JSON.parse(JSON.stringify(value)))
  }

  /** Returns the changes since the last call, merged with the changes from `before`, which have not been stored. */
  takeChanges(before: EntryChanges | undefined): EntryChanges | undefined {
    if (this.#states === undefined && !this.#hasNewLabels) return before
    const states = new Map([...(before?.states ?? []), ...(this.#states ?? [])])
    const labels = this.#hasNewLabels ? this.#labels : before?.labels
    ;[this.#states, this.#hasNewLabels] = [undefined, false]
    return { states, labels }
  }
}
