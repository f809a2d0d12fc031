// A run's side of its line: the run does nothing until it is released, and it puts its children into their lines.
import * as Temporal from "@temporalio/workflow"
import { Advance } from "../../runtime/decider/Advance.ts"
import { cancelledBy } from "../../runtime/decider/outcome.ts"
import type { Execution } from "../../runtime/decider/Execution.ts"
import type { Event } from "../../runtime/model/history.ts"
import type { InOrder } from "../../runtime/model/inOrder.ts"
import type { RunInput } from "../../runtime/model/messages.ts"
import { joinActivity, type Member, type Release, releaseSignal } from "../protocol/lineProtocol.ts"
import type { WorkflowInput } from "../protocol/protocol.ts"
import type { ResumeOrder } from "../protocol/resumeOrder.ts"
import { asRecorded } from "./markers.ts"
import { askOwnWorker } from "./NativeKeys.ts"
import type { CommandBudget } from "./CommandBudget.ts"

/** Puts a run into its line. Only a reset makes the activity fail, and the run then joins by itself. */
const join = (budget: CommandBudget, member: Member): Promise<unknown> =>
  Temporal.CancellationScope.nonCancellable(() => askOwnWorker(budget, joinActivity, member)).catch(() => {})

const isCancel = (input: RunInput): input is Extract<RunInput, { _tag: "Cancel" }> =>
  input._tag === "Cancel" && input.timedOut === undefined

/** The place of a run that has an `inOrder` key. */
export class NativePlace {
  /** When the line last released the run. */
  dueAt: number | undefined
  readonly #inbox: Array<RunInput>
  readonly #budget: CommandBudget
  readonly #isJob: boolean
  readonly #isRehearsal: () => boolean
  /** The ids of Temporal's runs that have been released. `#joined` has the ids of the runs that have joined. */
  readonly #given = new Set<string>()
  readonly #joined = new Set<string>()
  #changes = 0
  #hasBegun: boolean

  constructor(input: WorkflowInput, inbox: Array<RunInput>, budget: CommandBudget, isRehearsal: () => boolean) {
    this.dueAt = input.dueAt
    this.#inbox = inbox
    this.#budget = budget
    this.#isJob = input.job !== undefined
    this.#isRehearsal = isRehearsal
    this.#hasBegun = input.continued !== undefined
    if (this.#hasBegun) this.#given.add(Temporal.workflowInfo().originalExecutionRunId)
    Temporal.setHandler(Temporal.defineSignal<[Release]>(releaseSignal), ({ at, runId }) => {
      this.#given.add(runId)
      this.dueAt = at
      this.#changes++
    })
  }

  /**
   * If the run may not go on yet, returns a wait for its next input. The caller then checks for a reset and asks again.
   * A cancellation ends the wait, unless the body may have finalizers to run. A cancellation that a `resume` repeats
   * does not count.
   */
  nextChange(runId: string, resume?: ResumeOrder): Promise<void> | undefined {
    const isCancelled = this.#inbox.filter(isCancel).length > (resume?.inputs.Cancel ?? 0)
    if (this.#given.has(runId) || this.#isRehearsal() || (isCancelled && (this.#isJob || !this.#hasBegun)))
      return undefined
    // The starter may have died before it could join the line.
    if (!this.#joined.has(runId))
      void join(this.#budget, { id: Temporal.workflowInfo().workflowId, runId }).then(() => this.#changes++)
    this.#joined.add(runId)
    const [changes, { length }] = [this.#changes, this.#inbox]
    return Temporal.condition(() => this.#changes > changes || this.#inbox.length > length)
  }

  /**
   * The advance that ends the run if it is cancelled before its body has begun. The other inputs go back into the
   * inbox.
   */
  endUnbegun({ length, steps }: Execution, inputs: ReadonlyArray<RunInput>, at: number): Advance | undefined {
    const cancel = this.#hasBegun ? undefined : inputs.find(isCancel)
    this.#hasBegun ||= cancel === undefined
    if (cancel === undefined) return undefined
    this.#inbox.unshift(...inputs.filter((input) => !isCancel(input)))
    const [event, advance] = [{ _tag: "CancelRequested", at } satisfies Event, new Advance()]
    steps.apply(length, event)
    advance.events.push(JSON.stringify(event))
    advance.outcome = cancelledBy(cancel)
    return advance
  }
}

/** The start of a child that has an `inOrder` key. */
export interface OrderedStart {
  /** A wait for the earlier starts, if this start must follow any of them. */
  readonly earlier: Promise<unknown> | undefined
  /** Puts the child into its line if it has started, and lets the later starts go on. */
  readonly finish: (child?: Member) => Promise<void>
}

/**
 * Orders the starts of children. A child joins its line by itself as soon as it runs, so the next child with the same
 * key is started only once the earlier child has its place.
 */
export class OrderedStarts {
  readonly #budget: CommandBudget
  /** The key of each start that is under way. */
  readonly #open = new Map<Promise<void>, string | undefined>()
  #count = 0

  constructor(budget: CommandBudget) {
    this.#budget = budget
  }

  /**
   * Begins a start. The result is undefined for a child with no key. Markers record each choice, because a deploy may
   * change keys.
   */
  begin(inOrder: InOrder | undefined): OrderedStart | undefined {
    const number = ++this.#count
    if (!asRecorded(`pulse/in order ${number}`, inOrder !== undefined)) return undefined
    const follows = asRecorded(`pulse/follows ${number}`, [...this.#open.values()].includes(inOrder?.key))
    const earlier = follows ? Promise.all(this.#open.keys()) : undefined
    let resolve: () => void
    const own = new Promise<void>((given) => (resolve = given))
    this.#open.set(own, inOrder?.key)
    const finish = async (child?: Member): Promise<void> => {
      if (child) await join(this.#budget, child)
      this.#open.delete(own)
      resolve()
    }
    return { earlier, finish }
  }
}
