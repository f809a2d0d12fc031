import { dropWhile } from "effect/Array"
import { isSameData } from "../../internal/roundTrip.ts"
import { orWithRoundedIntegers } from "../model/formats/format1Integers.ts"
import { rulesOf } from "../model/formats/rules.ts"
import type { Event, EventOf, PositionedEvent } from "../model/history.ts"
import type { Command, UsedKey } from "./commands.ts"
import { needsEncryption, secretPrefix } from "../model/admission.ts"
import { Decider, type DeciderOptions } from "./Decider.ts"
import { jobCode } from "./jobCode.ts"
import { type CommandEvent, matches, mismatch, recordsCommand } from "./matching.ts"
import { type OpenActivity, Steps } from "./Steps.ts"
import { noLabels } from "../model/labels.ts"
import { linesHeldBy } from "../model/line.ts"
import { newCallKey } from "../model/messages.ts"

/** The code and the identity of the run to replay. */
export interface ReplayOptions extends Omit<
  DeciderOptions,
  "code" | "patched" | "roundsIntegers" | "trace" | "labels" | "rules" | "heldLines"
> {
  /** The workflow's code. A job needs no code. */
  readonly code: DeciderOptions["code"] | undefined
  /** Whether the body may hold a secret, so that a mismatch must quote no value. It is `isEncrypted` if left out. */
  readonly hasSecrets?: boolean
  /** Answers `Workflow.patched` on an engine that records version markers itself. */
  readonly patched?: (name: string, wanted: boolean) => boolean
  /**
   * Makes the key of a call that has not taken over another call's key. Only an engine with its own scheme for keys
   * sets this.
   */
  readonly callKeyOf?: (open: OpenActivity) => string
}

/**
 * The events that a body does not wait for: the records of its own commands, and events that only the run's owner
 * needs.
 */
type UnseenByBody =
  | CommandEvent
  | EventOf<"RunStarted" | "RunEnded" | "ContinuedAsNew" | "Resumed" | "Patched" | "SignalsAwaited">
  | EventOf<"AttemptFailed" | "AttemptHandedOver" | "BackoffSkipped" | "ActivityReopened" | "ChildReopened">

/**
 * A replay in progress. It yields each event, and the caller passes the whole event back, so the given events may leave out
 * large values.
 */
export type Replaying<A> = Generator<PositionedEvent, A, Event>

/**
 * Makes an event share its command's payload if the two are equal, so that the open activity and the body hold one
 * copy.
 */
const sharingPayload = (event: Event, command: Command | undefined): Event =>
  event._tag === "ActivityScheduled" &&
  command?._tag === "ScheduleActivity" &&
  isSameData(event.payload, command.payload)
    ? { ...event, payload: command.payload }
    : event

/** Feeds events to a body and to its open steps. Stored events and new events go through the same `apply`. */
export class Replay {
  readonly steps = new Steps()
  readonly decider: Decider
  readonly started: EventOf<"RunStarted">
  /** The version markers that the body has met for the first time. History does not have them yet. */
  readonly newPatches: Array<string> = []
  /** The event that the body starts from. It is cleared once the body has started. */
  #startEvent: EventOf<"RunStarted" | "ContinuedAsNew"> | undefined
  readonly #patches = new Map<string, boolean>()
  readonly #options: ReplayOptions

  /** The events that follow the start. */
  readonly #rest: Array<PositionedEvent>

  /** Takes the events that are in effect. Nothing is replayed until `run` is called. */
  constructor(options: ReplayOptions, events: ReadonlyArray<PositionedEvent>, roundsIntegers: () => boolean) {
    const [first, second] = events
    if (first?.[1]._tag !== "RunStarted") throw new Error("The run's history does not begin with RunStarted.")
    const continued = second?.[1]._tag === "ContinuedAsNew" ? second[1] : undefined
    this.#options = options
    this.started = first[1]
    this.#startEvent = continued ?? this.started
    const { job, workflow } = this.started
    this.decider = new Decider({
      ...options,
      code: job ? jobCode(workflow, job) : options.code!,
      seed: continued ? `${options.seed}/${continued.position}` : options.seed,
      trace: this.started.trace,
      labels: continued?.labels ?? this.started.labels ?? noLabels,
      heldLines: linesHeldBy(this.started),
      rules: rulesOf(this.#startEvent),
      roundsIntegers,
      patched: (name, wanted = true) => this.#isPatched(name, wanted)
    })
    this.steps.apply(0, this.started)
    if (continued) this.steps.apply(continued.position, continued)
    for (const call of continued?.unfinished ?? []) this.decider.unfinished.add(call)
    // Skips leading `Resumed` events: a child that was cancelled before it began starts its body only after the resume.
    this.#rest = dropWhile(events.slice(continued ? 2 : 1), ([, { _tag }]) => _tag === "Resumed")
  }

  /** When the run continued as new, if its body is still to start afresh. */
  get continuedAt(): number | undefined {
    return this.#startEvent?._tag === "ContinuedAsNew" ? this.#startEvent.at : undefined
  }

  /** Starts the body unless it is running. `at` becomes the time on its clock. */
  begin(at: number): void {
    const event = this.#startEvent
    if (event === undefined) return
    this.#startEvent = undefined
    if (event._tag === "RunStarted") return this.decider.start(at, event.payload, event.startAt)
    for (const signal of event.signals) this.decider.mailbox.put(signal)
    this.decider.start(at, event.payload)
  }

  apply(position: number, event: Event): void {
    const { decider, steps } = this
    const { at } = event
    const step = "step" in event ? event.step : 0
    const open = steps.activities.get(step)
    const opening = open ? undefined : (steps.children.get(step) ?? steps.outbound.get(step))?.requested
    const id = opening?._tag === "ChildRequested" ? opening.id : (opening?.to ?? "")
    const checkpoint = "checkpoint" in event ? event.checkpoint : open?.checkpoint
    steps.apply(position, event)
    switch (event._tag) {
      case "ActivitySucceeded":
        return decider.resolve(at, step, {
          _tag: "Succeeded",
          value: event.value,
          pin: event.pin,
          ...this.#usedKey(open)
        })
      case "ActivityFailed": {
        const attempts = [...(open?.attempts ?? []), event.attempt]
        return decider.resolve(at, step, {
          _tag: "Failed",
          step,
          attempts,
          message: event.message,
          checkpoint,
          ...this.#usedKey(open)
        })
      }
      case "ActivityCancelled": {
        const hasStarted = event.startedAt !== undefined || open?.wasHandedOver || Boolean(open?.attempts.length)
        return decider.resolve(at, step, { _tag: "Cancelled", checkpoint, hasStarted, ...this.#usedKey(open) })
      }
      case "TimerFired":
        return decider.resolve(at, step, { _tag: "Done" })
      case "ChildStarted":
        return decider.resolve(at, step, { _tag: "ChildStarted", id })
      case "ChildEnded":
        return decider.resolve(at, step, { _tag: "ChildEnded", outcome: event.outcome })
      case "ChildRefused":
        return decider.resolve(at, step, { _tag: "Refused", id, reason: event.reason })
      case "SignalSent":
        return decider.resolve(
          at,
          step,
          event.refusal ? { _tag: "Refused", id, reason: event.refusal } : { _tag: "Done" }
        )
      case "SignalReceived":
        return decider.signal(at, event)
      case "RequestAnswered":
        return event.withdrawn ? decider.mailbox.withdraw(event, event.key) : undefined
      case "CancelRequested":
        return decider.cancel(at, event)
      default:
        event satisfies UnseenByBody
    }
  }

  /** Replays the events. The commands that remain afterwards have not been recorded yet. */
  *run(): Replaying<void> {
    const { commands, sandbox } = this.decider
    const events = this.#rest.splice(0)
    if (events.length === 0) return
    for (const [, event] of events) {
      if (event._tag === "Patched") this.#patches.set(event.name, true)
      if (event._tag === "RequestAnswered" && !event.withdrawn) this.decider.answers.expect(event)
    }
    sandbox.replaying = true
    this.begin(events[0]![1].at)
    let matched = 0
    for (const positioned of events) {
      const [position, outline] = positioned
      if (outline._tag === "Patched" || (outline._tag === "RequestAnswered" && !outline.withdrawn)) continue
      const event = yield positioned
      const isCommand = recordsCommand(event)
      // Signals that come with a run's last write are recorded although its body has ended.
      const isLate = event._tag === "SignalReceived" && commands[matched]?._tag === "Finish"
      if (isCommand ? !matches(event, commands[matched]) : matched < commands.length && !isLate) {
        const { isEncrypted = false, hasSecrets = isEncrypted } = this.#options
        // An engine that does not encrypt refuses the secret that the run once stored, and so takes another path.
        const lacksEncryption = !isEncrypted && [...this.#patches.keys()].some((name) => name.startsWith(secretPrefix))
        sandbox.halt(lacksEncryption ? needsEncryption : mismatch(position, event, commands[matched], hasSecrets))
      }
      if (sandbox.problem !== undefined) break
      this.apply(position, event === outline ? event : sharingPayload(event, commands[matched]))
      // A matched command is dropped at once, because it may hold a large value.
      if (isCommand) delete commands[matched++]
    }
    commands.splice(0, matched)
    this.decider.answers.endReplay()
    sandbox.replaying = false
  }

  #usedKey(open: OpenActivity | undefined): UsedKey {
    const { callKeyOf, seed } = this.#options
    const callKey = open ? (open.scheduled.callKey ?? callKeyOf?.(open) ?? newCallKey(seed, open.call)) : ""
    return { callKey, firstTriedAt: open?.firstTriedAt ?? open?.dueAt ?? 0 }
  }

  /** A run that passed this point before the marker was in the code has no event for it, and so gets `false`. */
  #isPatched(name: string, wanted: boolean): boolean {
    if (!this.#patches.has(name)) {
      const isNew = this.#options.patched?.(name, wanted) ?? (wanted && !this.decider.sandbox.replaying)
      if (!isNew && !wanted) return false
      this.#patches.set(name, isNew)
      if (isNew) this.newPatches.push(name)
    }
    return this.#patches.get(name)!
  }
}

function* replayOnce(
  options: ReplayOptions,
  events: ReadonlyArray<PositionedEvent>,
  roundsIntegers: () => boolean
): Replaying<Replay> {
  const made = new Replay(options, events, roundsIntegers)
  yield* made.run()
  return made
}

/** Replays the events that are in effect. */
export const replaying = (options: ReplayOptions, events: ReadonlyArray<PositionedEvent>): Replaying<Replay> =>
  orWithRoundedIntegers({
    replay: (roundsIntegers) => replayOnce(options, events, roundsIntegers),
    hasMatched: ({ decider }) => decider.sandbox.problem === undefined,
    hasOneTry: options.patched !== undefined
  })

/** Runs `replaying` to its end, for events that have all their values. */
export const replay = (options: ReplayOptions, events: ReadonlyArray<PositionedEvent>): Replay => {
  const steps = replaying(options, events)
  for (let step = steps.next(); ; step = steps.next(step.value[1])) if (step.done) return step.value
}
