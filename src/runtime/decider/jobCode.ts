// The built-in body of a job. It passes stored JSON on unchanged, so it needs none of the activity's code.
import * as Effect from "effect/Effect"
import { constTrue } from "effect/Function"
import * as Result from "effect/Result"
import type * as Schema from "effect/Schema"
import { digestOfJson } from "../../internal/digest.ts"
import { isSameData } from "../../internal/roundTrip.ts"
import { messageOf } from "../../internal/text.ts"
import { storedPolicy } from "../../policy/make.ts"
import { Executor } from "../model/activity.ts"
import type { Codec } from "../model/codec.ts"
import type { ActivityDefinition, Settings } from "../model/definition.ts"
import type { WorkflowCode } from "../model/handler.ts"
import type { EventOf } from "../model/history.ts"
import type { JobSettings } from "../model/job.ts"
import { type Defaults, toEvent } from "./commands.ts"
import { CurrentUnfinished } from "./UnfinishedCalls.ts"

const passingOn = (
  is: Codec["is"],
  toJson: (value: unknown) => Schema.Json,
  fromJson: (json: Schema.Json) => unknown
): Codec => {
  const encode: Codec["encode"] = (value) => Result.succeed(toJson(value))
  return {
    is,
    check: Result.succeed,
    encode,
    encodeAnyDepth: encode,
    encodeUnchecked: encode,
    decode: (json) => Result.succeed(fromJson(json)),
    matches: (stored, _, json) => isSameData(stored, json)
  }
}

/** An error that the activity declares, still encoded. */
class Declared {
  readonly json: Schema.Json
  readonly message: string

  constructor(json: Schema.Json) {
    this.json = json
    this.message = messageOf(json)
  }
}

const json = passingOn(
  constTrue,
  (value) => value as Schema.Json,
  (value) => value
)

const error = passingOn(
  (value) => value instanceof Declared,
  (value) => (value as Declared).json,
  (value) => new Declared(value)
)

const inherited = { taskList: undefined, priority: undefined, fairness: undefined }

/** The settings of a job's call. The call inherits the run's task list, priority and fairness. */
export const settingsOf = (job: JobSettings): Settings => {
  const { atMostOnce = false, autoHeartbeat = false, idempotencyKey, limit, timeouts } = job
  const retry = typeof job.retry === "object" ? storedPolicy(job.retry) : job.retry
  return { ...inherited, timeouts, retry, autoHeartbeat, atMostOnce, limit, idempotencyKey }
}

/** The first event that the body of a job with no delay records. It throws if the job names an unknown policy. */
export const callOfJob = (started: EventOf<"RunStarted">, defaults: Defaults): EventOf<"ActivityScheduled"> => {
  const { at, job, labels = {}, payload, workflow: activity } = started
  const call = { step: 1, activity, payload, matches: constTrue, settings: settingsOf(job!) }
  const command = {
    _tag: "ScheduleActivity",
    ...call,
    pin: undefined,
    callKey: undefined,
    flags: undefined,
    ...job!.repeats
  } as const
  return toEvent(command, at, defaults, started, labels) as EventOf<"ActivityScheduled">
}

/** The code of a job of the activity with this name. */
export const jobCode = (name: string, job: JobSettings): WorkflowCode => {
  const settings = settingsOf(job)
  const shared = { name, payload: json, success: json, error }
  const activity: ActivityDefinition = { _tag: "Activity", ...shared, checkpoint: json, settings, classify: undefined }
  const call = (payload: unknown) => Executor.use((executor) => executor.execute(activity, payload, settings))
  const keepKey = (payload: unknown): Effect.Effect<void> =>
    Effect.map(CurrentUnfinished, (calls) =>
      calls!.add({ activity: name, digest: digestOfJson(payload as Schema.Json), ...job.repeats! })
    )
  return {
    definition: { _tag: "Workflow", ...shared, ...inherited, timeout: Infinity },
    run: (payload) => (job.repeats ? Effect.andThen(keepKey(payload), call(payload)) : call(payload))
  }
}
