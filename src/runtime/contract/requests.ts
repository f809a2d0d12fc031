// Checks and encodes what a caller asks of a run.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { constFalse, memoize } from "effect/Function"
import * as Result from "effect/Result"
import type * as Schema from "effect/Schema"
import { checkName, nameProblem } from "../../internal/checks.ts"
import { millisOrZero, positiveMillis } from "../../internal/duration.ts"
import { uniqueId } from "../../internal/ids.ts"
import { optionsProblem } from "../../internal/options.ts"
import { messageOf, oneLine } from "../../internal/text.ts"
import { toPolicy } from "../../policy/make.ts"
import { codecErrorReason } from "../decider/outcome.ts"
import type { Defined } from "../model/activity.ts"
import { type Replies, requestProblem, toEncoded, type Writer } from "../model/admission.ts"
import { isBuiltIn } from "../model/builtIn.ts"
import type { Codec, Encoded } from "../model/codec.ts"
import { CurrentRun, rulesIn, type UpdateDefinition } from "../model/CurrentRun.ts"
import { checkDebounce, type Debounce } from "../model/debounce.ts"
import type { ActivityDefinition, Settings, WorkflowDefinition } from "../model/definition.ts"
import { currentRules } from "../model/formats/rules.ts"
import { IfExists } from "../model/history.ts"
import { inheritedHooks } from "../model/hook.ts"
import { checkInOrder } from "../model/inOrder.ts"
import { describeRunOf, type JobSettings, type RunOf, runType } from "../model/job.ts"
import { checkLabels, type Labels, withLabels } from "../model/labels.ts"
import { checkPrecedence, inherit } from "../model/precedence.ts"
import { isEncrypting } from "../model/sealed.ts"
import { ChildStarter, type SignalRequest, type StartRequest } from "../model/Starter.ts"
import { requestId } from "../model/update.ts"
import { type Reason, WorkflowError } from "../model/WorkflowError.ts"
import {
  callOptionsProblem,
  jobOptionNames,
  type JobOptions,
  type RunOptions,
  sendOptionNames,
  type SendOptions,
  startOptionNames,
  type StartOptions
} from "./options.ts"
import { Engine } from "./service.ts"
import { outsideTransaction } from "./transaction.ts"
import type { RunSummary } from "./views.ts"

/** A request to an update of the run with the id `to`. */
export interface UpdateRequest {
  readonly to: string
  readonly update: string
  readonly value: Schema.Json
  /** The request's id, as `requestId` gives it. */
  readonly id: string
  /** Whether the key in `id` was generated, because the caller gave no key. */
  readonly keyless: boolean
}

/** The property in which a signal's definition keeps its codec. */
export const encoderKey = "~effect-pulse/encode"

/** The part of a signal's definition that sending needs. */
export interface Encodes {
  readonly name: string
  readonly [encoderKey]: Codec
}

const refuse = (id: unknown, reason: Reason): WorkflowError => new WorkflowError({ id: oneLine(String(id)), reason })

const invalid = (id: unknown, what: string, text: string | undefined): WorkflowError | undefined => {
  const problem = text === undefined ? undefined : nameProblem(text)
  return problem === undefined ? undefined : refuse(id, { _tag: "Invalid", message: `${what} ${problem}.` })
}

/** Whether a context has an engine that encrypts what it stores. */
export const encrypts = (context: Context.Context<never>): boolean =>
  isEncrypting(Context.getOrUndefined(context, Engine)?.cipher)

const writerIn = (context: Context.Context<never>): Writer =>
  Context.getOrUndefined(context, CurrentRun) ?? {
    rules: currentRules,
    allowsInexact: constFalse,
    allowsSecret: () => encrypts(context)
  }

/**
 * The error for an unknown option. There is no error in a body that began under rules which accepted unknown options.
 */
export const unknownIn = (
  context: Context.Context<never>,
  id: unknown,
  message: string | undefined
): WorkflowError | undefined =>
  message !== undefined && rulesIn(context).checksRequests ? refuse(id, { _tag: "Invalid", message }) : undefined

/** Makes a request from its value as JSON, or fails with the reason why the request must not be made. */
export const encodeFor = <A>(
  context: Context.Context<never>,
  id: string,
  what: "payload" | "signal",
  codecs: Replies & { readonly payload: Codec },
  value: unknown,
  toRequest: (encoded: Encoded) => A
): Effect.Effect<A, WorkflowError> => {
  const writer = writerIn(context)
  const encoded = toEncoded(codecs.payload, value, writer)
  if (Result.isFailure(encoded)) return refuse(id, codecErrorReason(what, encoded.failure))
  const message = requestProblem(what, encoded.success.json, codecs, writer)
  if (message !== undefined) return refuse(id, { _tag: "Invalid", message })
  const accepted = Effect.succeed(toRequest(encoded.success))
  // The outbox takes the engine's place as a body does, and belongs in a transaction.
  return Context.get(context, ChildStarter) === undefined ? outsideTransaction(id, accepted) : accepted
}

/** The part of a definition that a start needs. */
export type StartDefaults = Pick<
  WorkflowDefinition,
  "name" | "payload" | "taskList" | "timeout" | "priority" | "fairness" | "retention"
> &
  Pick<RunOptions, "labels"> &
  Pick<StartRequest, "job"> &
  Replies

/**
 * A debounce decides when its run begins and what becomes of an earlier run with its id, so no other option may decide
 * that.
 */
const debounceOf = (options: StartOptions): { readonly debounce?: Debounce } => {
  if (options.debounce === undefined) return {}
  if (options.id === undefined) throw new RangeError("debounce needs an id, which says which starts share a run.")
  const rival = (["delay", "ifExists", "inOrder"] as const).find((name) => options[name] !== undefined)
  if (rival !== undefined) throw new RangeError(`debounce cannot be combined with ${rival}. Leave one of them out.`)
  return { debounce: checkDebounce(options.debounce) }
}

/** Throws a `RangeError` on an invalid option. */
const toStartSettings = (
  definition: StartDefaults,
  options: StartOptions,
  hooks: Labels | undefined
): Omit<StartRequest, "payload" | "matches"> => {
  const { delay, detached, id, ifExists = "attach", onParentEnd, taskList = definition.taskList, timeout } = options
  const { labels } = withLabels(
    options.labels === undefined ? undefined : checkLabels(options.labels),
    withLabels(definition.labels, hooks).labels
  )
  if (!IfExists.literals.includes(ifExists))
    throw new RangeError(`ifExists must be one of ${IfExists.literals.join(", ")}.`)
  if (onParentEnd !== undefined && (detached || (onParentEnd !== "wait" && onParentEnd !== "cancel")))
    throw new RangeError('onParentEnd must be "wait" or "cancel", and a detached child takes neither.')
  return {
    workflow: definition.name,
    id: id === undefined ? undefined : checkName("its id", id),
    taskList: taskList === undefined ? undefined : checkName("its task list's name", taskList),
    timeout: timeout === undefined ? definition.timeout : positiveMillis("timeout", timeout),
    delay: delay === undefined ? 0 : Math.min(millisOrZero("delay", delay), Number.MAX_SAFE_INTEGER),
    ifExists,
    detached: Boolean(detached),
    onParentEnd,
    ...debounceOf(options),
    ...(options.inOrder !== undefined && { inOrder: checkInOrder(options.inOrder) }),
    ...(definition.job && { job: definition.job }),
    ...(definition.retention && { retention: definition.retention }),
    ...checkPrecedence(inherit(options, definition)),
    ...(labels && { labels: checkLabels(labels) })
  }
}

const debouncedChild =
  "a body cannot debounce, because a child belongs to one parent. Make the start in an activity's handler."

/**
 * Checks the values of a start's options, applies the defaults, and encodes the payload. Options may come from data, so an
 * invalid one is a failure and not a defect.
 */
const checkStart = (
  context: Context.Context<never>,
  definition: StartDefaults,
  input: unknown,
  options: StartOptions
): Effect.Effect<StartRequest, WorkflowError> => {
  const id = options.id ?? definition.name
  if (options.debounce !== undefined && Context.getOrUndefined(context, CurrentRun) !== undefined)
    return refuse(id, { _tag: "Invalid", message: debouncedChild })
  const settings = Result.try(() => toStartSettings(definition, options, inheritedHooks(context)))
  if (Result.isFailure(settings)) return refuse(id, { _tag: "Invalid", message: messageOf(settings.failure) })
  return encodeFor(context, id, "payload", definition, input, ({ json, matches }) => ({
    ...settings.success,
    payload: json,
    matches
  }))
}

/** The request to start a workflow. */
export const toStartRequest = (
  definition: StartDefaults,
  input: unknown,
  options: StartOptions = {}
): Effect.Effect<StartRequest, WorkflowError> =>
  Effect.withFiber(
    ({ context }) =>
      unknownIn(context, options.id ?? definition.name, optionsProblem("a start", options, startOptionNames)) ??
      checkStart(context, definition, input, options)
  )

/** What a job keeps of its call's settings. Throws a `RangeError` on an invalid option. */
export const toJobSettings = (settings: Settings): JobSettings => {
  const { atMostOnce, autoHeartbeat, idempotencyKey, limit, retry, timeouts } = settings
  return {
    timeouts,
    ...(retry !== undefined && {
      retry: typeof retry === "string" ? checkName("A policy's name", retry) : toPolicy(retry)
    }),
    ...(autoHeartbeat && { autoHeartbeat }),
    ...(atMostOnce && { atMostOnce }),
    ...(limit && { limit }),
    ...(idempotencyKey !== undefined && { idempotencyKey: checkName("its idempotencyKey", idempotencyKey) })
  }
}

const toJobDefaults = (definition: ActivityDefinition, settings: Settings): StartDefaults => {
  const { fairness, priority, taskList } = settings
  return { ...definition, taskList, priority, fairness, timeout: Infinity, job: toJobSettings(settings) }
}

/** Most jobs keep all the settings of their activity. */
const ownJobDefaults = memoize((definition: ActivityDefinition) => toJobDefaults(definition, definition.settings))

/** `toStartRequest` for a job. */
export const toJobRequest = (
  { definition, settingsOf }: Defined,
  input: unknown,
  options: JobOptions = {}
): Effect.Effect<StartRequest, WorkflowError> =>
  Effect.withFiber(({ context }) => {
    const { debounce, delay, detached, id, ifExists, inOrder, labels, onParentEnd } = options
    const unknown = unknownIn(context, id ?? definition.name, callOptionsProblem("a job", options, jobOptionNames))
    if (unknown !== undefined) return unknown
    const defaults = Result.try(() => {
      const settings = settingsOf(input, options, false)
      return settings === definition.settings ? ownJobDefaults(definition) : toJobDefaults(definition, settings)
    })
    if (Result.isFailure(defaults))
      return refuse(id ?? definition.name, { _tag: "Invalid", message: messageOf(defaults.failure) })
    const ofRun = { debounce, delay, detached, id, ifExists, inOrder, labels, onParentEnd }
    return checkStart(context, defaults.success, input, ofRun)
  })

/** Encodes a request to an update. Without a key, the request never counts as a repeat. */
export const toUpdateRequest = (
  update: Pick<UpdateDefinition, "name" | "payload"> & Replies,
  to: string,
  value: unknown,
  options: SendOptions = {}
): Effect.Effect<UpdateRequest, WorkflowError> =>
  Effect.withFiber(
    ({ context }) =>
      unknownIn(context, to, optionsProblem("a request", options, sendOptionNames)) ??
      invalid(to, "its id", to) ??
      invalid(to, "the key of a request", options.key) ??
      encodeFor(context, to, "payload", update, value, ({ json }) => ({
        to,
        update: update.name,
        value: json,
        id: requestId(update.name, options.key ?? uniqueId(context)),
        keyless: options.key === undefined
      }))
  )

/** Encodes a signal for a run. */
export const toSignalRequest = (
  signal: Encodes,
  to: string,
  input: unknown,
  options: SendOptions = {}
): Effect.Effect<SignalRequest, WorkflowError> =>
  Effect.withFiber(
    ({ context }) =>
      unknownIn(context, to, optionsProblem("a signal", options, sendOptionNames)) ??
      invalid(to, "its id", to ?? "") ??
      invalid(to, "the signal's key", options.key) ??
      encodeFor(context, to, "signal", { payload: signal[encoderKey] }, input, ({ json, matches }) => ({
        to,
        signal: signal.name,
        value: json,
        matches,
        key: options.key
      }))
  )

/** The error for an id that is taken. */
export const alreadyExists = (id: string, message: string): WorkflowError =>
  new WorkflowError({ id, reason: { _tag: "AlreadyExists", message } })

/** The error for an id that belongs to a run of another workflow. */
const ofAnotherWorkflow = (run: RunOf & { readonly id: string }): WorkflowError =>
  alreadyExists(run.id, `It is ${describeRunOf(run)}. Choose another id.`)

/**
 * Why `startOrSignal` must leave the run with its id alone, or `undefined` if it need not. The id of a schedule is free
 * once the schedule is removed.
 */
export const signalClashOf = (run: RunSummary, { workflow }: StartRequest): WorkflowError | undefined =>
  runType(run) === workflow || (run.endedAt !== undefined && [run.workflow, workflow].some(isBuiltIn))
    ? undefined
    : ofAnotherWorkflow(run)

/** Why a start can neither attach to the run with its id nor replace that run, or `undefined` if it can. */
export const clashOf = (
  run: Pick<RunSummary, "id" | "workflow" | "job" | "status">,
  request: StartRequest
): WorkflowError | undefined => {
  if (runType(run) !== runType(request)) return ofAnotherWorkflow(run)
  return request.ifExists === "fail" ? alreadyExists(run.id, `Its status is ${run.status}.`) : undefined
}

/** The error for a child whose id belongs to a run that is still running. */
export const cannotAdopt = (id: string): WorkflowError =>
  new WorkflowError({
    id,
    reason: {
      _tag: "AlreadyExists",
      message: "It is still running, and a workflow cannot adopt a run that it has not started.",
      isSameStart: true
    }
  })

/** The error for a start that would attach to a run with another payload. */
export const payloadClash = (id: string, payload: Schema.Json, request: StartRequest): WorkflowError | undefined =>
  request.matches(payload)
    ? undefined
    : alreadyExists(id, "It was started with another payload. Choose another id, or pass the same payload.")
