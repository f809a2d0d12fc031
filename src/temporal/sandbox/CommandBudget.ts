import * as Temporal from "@temporalio/workflow"
import { field } from "../../internal/errors.ts"
import { byteSize } from "../../internal/text.ts"
import type { Reason } from "../../runtime/model/WorkflowError.ts"
import { bounds } from "../protocol/bounds.ts"
import { asRecorded, patched } from "./markers.ts"
import { namesProblem } from "../protocol/names.ts"

/**
 * The kinds of command, in the order in which waiting commands are sent. Markers store these names. The kind
 * `"record"` is a command that opens no step: it writes a memo, an answer or an ending.
 */
const kinds = ["record", "timer", "signal", "activity", "child"] as const
type Kind = (typeof kinds)[number]

/**
 * The bytes that a command counts beside its values. This also keeps a workflow task to 1,000 commands, well within its
 * timeout.
 */
const bytesPerCommand = 3000

/** The events that an open activity, child or signal may still add, with its cancellation. */
const eventsToClose = 4

/** A command that Temporal would not take. */
class Refusal extends Error {}

interface Waiting {
  readonly bytes: number
  readonly resume: () => void
}

/** A history that has reached one of its bounds. */
export interface Overrun {
  readonly reason: Reason
  /** Whether there is no room left for finalizers. */
  readonly isFinal: boolean
}

/**
 * Keeps a run's commands within the server's bounds. A command that does not fit into this workflow task, or among the
 * open steps, waits until there is room. Markers record where that happened, because a deploy may change sizes.
 */
export class CommandBudget {
  /** How many workflow tasks have followed a full workflow task. */
  resumptions = 0
  /** Whether the cluster's database holds only short ids. */
  isInSql = false
  readonly #open = { record: 0, timer: 0, signal: 0, activity: 0, child: 0 }
  readonly #sent = { ...this.#open }
  readonly #waiting = new Map<Kind, Set<Waiting>>()
  /** The current workflow task, by the length of the history before it, and what it has sent. */
  #task = { after: 0, bytes: 0, commands: 0 }
  #isTaskFull = false
  #children = 0
  #checks = 0
  #isLong = false

  /**
   * Sends a command now, or once there is room. The promise is rejected if Temporal would refuse one of its `names`.
   */
  send<A>(kind: Kind, values: unknown, names: ReadonlyArray<string>, command: () => Promise<A>): Promise<A> {
    const problem = namesProblem(names, kind === "child" && this.isInSql)
    if (problem !== undefined && patched("pulse/refuses names")) return Promise.reject(new Refusal(problem))
    const close = (): void => (this.#open[kind]--, this.#sendWaiting())
    // The caller gets the command's own promise, so that results reach the run in the same order as in earlier
    // releases.
    const give = (): Promise<A> => {
      const given = command()
      given.then(close, close)
      return given
    }
    return this.#awaitRoom(kind, [values, names])?.then(give) ?? give()
  }

  /** `send` for the start of a child, which stays open until it has ended. */
  startChild<Child extends { result(): Promise<unknown> }>(
    values: unknown,
    names: ReadonlyArray<string>,
    start: () => Promise<Child>
  ): Promise<Child> {
    if (!this.hasRoomForChildren(1) && patched("pulse/refuses children"))
      return Promise.reject(
        new Refusal(`on Temporal its parent may have ${bounds.openChildren} open children. Start fewer at a time.`)
      )
    const [started, close] = [this.send("child", values, names, start), (): void => void this.#children--]
    this.#children++
    started.then((child) => child.result().then(close, close), close)
    return started
  }

  /** Whether `count` more children may be open. */
  hasRoomForChildren(count: number): boolean {
    return this.#children + count <= bounds.openChildren
  }

  /**
   * Reserves room for a memo, an answer or an ending, in the order of the calls. It returns a promise to wait for if the room is in a later
   * workflow task.
   */
  reserve(values: unknown): Promise<void> | undefined {
    return this.#awaitRoom("record", values)
  }

  /** Writes a memo or an answer now, or once there is room. */
  write(values: unknown, write: () => void): void {
    const wait = this.reserve(values)
    if (wait === undefined) write()
    else void wait.then(write)
  }

  /** Drops the steps that still wait, as their run ends. */
  dropSteps(): void {
    for (const kind of kinds) if (kind !== "record") this.#waiting.delete(kind)
  }

  /** Whether the history can take these values before the run ends. */
  hasRoomFor(values: unknown): boolean {
    return this.#historyBytes + byteSize(JSON.stringify(values), 0) < bounds.fullHistory.bytes
  }

  /** The bound that the history has passed since the last call, if any. */
  overrun(): Overrun | undefined {
    const bound = this.#isLong ? bounds.fullHistory : bounds.longHistory
    const { activity, signal, timer } = this.#open
    const toCome = timer + eventsToClose * (activity + signal + this.#children)
    const { after, commands } = this.#currentTask
    const isTooLarge = this.#historyBytes > bound.bytes
    if (!asRecorded(`pulse/history full ${++this.#checks}`, isTooLarge || after + commands + toCome > bound.events))
      return undefined
    const limit = isTooLarge ? ({ limit: bound.bytes, unit: "bytes" } as const) : { limit: bound.events }
    const isFinal = this.#isLong
    this.#isLong = true
    return { reason: { _tag: "HistoryTooLong", ...limit }, isFinal }
  }

  get #currentTask(): { readonly after: number; bytes: number; commands: number } {
    const after = Temporal.workflowInfo().historyLength
    return after === this.#task.after ? this.#task : (this.#task = { after, bytes: 0, commands: 0 })
  }

  get #historyBytes(): number {
    return Temporal.workflowInfo().historySize + this.#currentTask.bytes
  }

  #awaitRoom(kind: Kind, values: unknown): Promise<void> | undefined {
    const bytes = bytesPerCommand + byteSize(JSON.stringify(values), 0)
    if (!this.#waiting.get(kind)?.size && this.#take(kind, bytes)) return undefined
    const queue = this.#waiting.get(kind) ?? this.#waiting.set(kind, new Set()).get(kind)!
    return new Promise((resume, reject) => {
      const waiting = { bytes, resume }
      queue.add(waiting)
      const scope = Temporal.CancellationScope.current()
      if (scope.cancellable) scope.cancelRequested.catch((failure) => queue.delete(waiting) && reject(failure))
    })
  }

  /** Takes room for a command, and says whether there was any. */
  #take(kind: Kind, bytes: number): boolean {
    const isCounted = kind === "activity" || kind === "signal"
    if (this.#isTaskFull || (isCounted && this.#open[kind] >= bounds.openSteps && patched("pulse/paces steps")))
      return false
    const task = this.#currentTask
    const marker = `pulse/task ${this.resumptions} full at ${kind} ${this.#sent[kind]}`
    if (asRecorded(marker, task.bytes > 0 && task.bytes + bytes > bounds.bytesPerTask)) {
      this.#awaitNextTask()
      return false
    }
    task.bytes += bytes
    task.commands++
    this.#sent[kind]++
    this.#open[kind]++
    return true
  }

  #awaitNextTask(): void {
    this.#isTaskFull = true
    void Temporal.CancellationScope.nonCancellable(() => Temporal.sleep(1, { summary: "next task" })).then(() => {
      this.#isTaskFull = false
      this.resumptions++
      this.#sendWaiting()
    })
  }

  #sendWaiting(): void {
    if (this.#waiting.size === 0) return
    for (const kind of kinds) {
      const queue = this.#waiting.get(kind)
      for (const waiting of queue ?? []) {
        if (!this.#take(kind, waiting.bytes)) break
        queue!.delete(waiting)
        waiting.resume()
      }
    }
  }
}

/** Why a signal from a body has not been sent. */
export const whyNotSent = (error: unknown): Reason => {
  if (error instanceof Refusal) return { _tag: "Invalid", message: error.message }
  return /limit/i.test(String(field(error, "type")))
    ? { _tag: "Invalid", message: "it has had as many signals as Temporal allows between two continueAsNews." }
    : { _tag: "NotFound" }
}
