import type { Inputs } from "../../decider/Advance.ts"
import type { Execution } from "../../decider/Execution.ts"
import type { RunInput } from "../../model/messages.ts"
import type { Channel } from "../../model/update.ts"
import type { Inbox, WaitingMessage } from "./Inbox.ts"

/** An input that arises on the run's own worker, and so does not pass through its inbox. */
export interface LocalInput {
  readonly input: RunInput
  /** Set for an attempt's report: is told whether the run has stored the report. */
  readonly onAnswer?: (isStored: boolean) => void
}

/** A run's messages and its local inputs, earliest first. */
export class MergedInputs implements Inputs {
  /** How many of the local inputs have been taken. */
  taken = 0
  readonly #execution: Execution
  readonly #inbox: Inbox
  readonly #local: ReadonlyArray<LocalInput>
  #unread: WaitingMessage | undefined

  constructor(execution: Execution, inbox: Inbox, local: ReadonlyArray<LocalInput>) {
    this.#execution = execution
    this.#inbox = inbox
    this.#local = local
  }

  peek(): RunInput | "later" | undefined {
    const unread = this.#inbox.next(this.#execution)
    const local = this.#execution.isFetching ? undefined : this.#local[this.taken]?.input
    this.#unread = unread !== undefined && unread.at <= (local?.at ?? Infinity) ? unread : undefined
    return this.#unread === undefined ? local : (this.#unread.message ?? "later")
  }

  has(channel: Channel, by = Infinity): boolean {
    return this.#inbox.has(channel, by, false)
  }

  nextOtherAt(): number {
    return Math.min(this.#inbox.first(undefined)?.at ?? Infinity, this.#local[this.taken]?.input.at ?? Infinity)
  }

  hasPassed(channel: Channel, by: number): boolean {
    return this.#inbox.has(channel, by, true)
  }

  passAll(): void {
    this.#inbox.passAll()
  }

  get discards(): ReadonlyArray<string> {
    return this.#inbox.discards
  }

  shift(): void {
    if (this.#unread === undefined) this.taken++
    else this.#inbox.take(this.#unread)
  }
}
