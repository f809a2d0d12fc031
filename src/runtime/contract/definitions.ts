// What a worker publishes about its workflows and jobs, so that a process without their code can start them. This data
// is stored: add optional keys, and change none.
import * as Arr from "effect/Array"
import * as Order from "effect/Order"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import { toJsonSchema } from "../../internal/jsonSchema.ts"
import { isBuiltIn } from "../model/builtIn.ts"
import type { ActivityDefinition, WorkflowDefinition } from "../model/definition.ts"
import type { Registry } from "../model/handler.ts"
import { withLabels } from "../model/labels.ts"
import { schedulePrefix, watchPrefix } from "../model/ownRuns.ts"
import { inherit } from "../model/precedence.ts"
import { secretChannels } from "../model/secretChannels.ts"
import { StoredStart } from "../model/StoredStart.ts"
import { toJobSettings } from "./requests.ts"

const Part = Schema.Literals(["payload", "success", "error", "checkpoint"])

/** A workflow, or an activity that can be started as a job. */
export const PublishedDefinition = Schema.Struct({
  /** The settings of a start that gives no options. */
  defaults: Schema.Struct(Struct.omit(StoredStart.fields, ["payload", "delay"])),
  /** The JSON Schema of the payload. It is absent if Effect cannot make one. */
  shape: Schema.optionalKey(Schema.Json),
  /** The parts whose Schemas have a `Redacted`. */
  secrets: Schema.Array(Part),
  /** The signals and updates with a `Redacted` that a workflow's process has defined, and so its body may wait for. */
  secretChannels: Schema.optionalKey(Schema.Array(Schema.String)),
  /** Set if the limit's key is a function of the payload, so that `defaults` lacks it. */
  needsLimitKey: Schema.optionalKey(Schema.Boolean)
})
export type PublishedDefinition = typeof PublishedDefinition.Type

/** The definitions of one worker, or of several workers that have the same definitions. */
export interface Publication {
  readonly taskList: string
  /** The definitions as the JSON text that `catalogOf` gives. */
  readonly catalog: string
  readonly publishedAt: number
  /** When a worker with these definitions was last seen, and whether such a worker is running. */
  readonly seenAt: number
  readonly isLive: boolean
}

/** Workers that were last seen within this many milliseconds of each other count as stopped together. */
const together = 60_000

/** The publications of the live workers or, if no worker is alive, of the workers that were stopped last. */
export const latestOf = <P extends Publication>(all: ReadonlyArray<P>): ReadonlyArray<P> => {
  if (!Arr.isReadonlyArrayNonEmpty(all) || all.some(({ isLive }) => isLive)) return all.filter(({ isLive }) => isLive)
  const last = Arr.max(
    all,
    Order.mapInput(Order.Number, ({ seenAt }: P) => seenAt)
  )
  return all.filter(({ seenAt }) => seenAt >= Math.max(last.publishedAt, last.seenAt - together))
}

const publish = (
  definition: WorkflowDefinition | ActivityDefinition,
  defaults: PublishedDefinition["defaults"]
): PublishedDefinition => {
  const codecs = { checkpoint: undefined, ...definition }
  const shape = Result.try(() => toJsonSchema(definition.payload.schema!))
  return {
    defaults: { ...defaults, ...(definition.retention && { retention: definition.retention }) },
    ...(Result.isSuccess(shape) && { shape: shape.success }),
    secrets: Part.literals.filter((part) => codecs[part]?.declaresSecret?.())
  }
}

const ofWorkflow = (definition: WorkflowDefinition): PublishedDefinition => {
  const { labels, name: workflow, taskList, timeout } = definition
  const channels = secretChannels()
  const published = publish(definition, {
    workflow,
    ...(taskList !== undefined && { taskList }),
    ...(timeout < Infinity && { timeout }),
    ...withLabels(labels),
    ...inherit(definition)
  })
  return channels.length > 0 ? { ...published, secretChannels: channels } : published
}

const ofJob = (definition: ActivityDefinition): PublishedDefinition => {
  const { hasKeyFunction, name: workflow, settings } = definition
  const { limit, taskList } = settings
  const job = toJobSettings(hasKeyFunction ? { ...settings, limit: limit && Struct.omit(limit, ["key"]) } : settings)
  return {
    ...publish(definition, { workflow, job, ...(taskList !== undefined && { taskList }), ...inherit(settings) }),
    ...(hasKeyFunction && { needsLimitKey: true })
  }
}

/** Whether a workflow or an activity is neither built in nor part of a schedule or a watch. */
export const isUserDefined = (name: string): boolean =>
  !isBuiltIn(name) && !name.startsWith(schedulePrefix) && !name.startsWith(watchPrefix)

/** The user's definitions among a worker's handlers, as JSON text. */
export const catalogOf = ({ activities, workflows }: Registry): string =>
  JSON.stringify([
    ...[...workflows.values()].flatMap(({ definition }) =>
      isUserDefined(definition.name) ? ofWorkflow(definition) : []
    ),
    ...[...activities.values()].flatMap(({ definition }) => (definition.startsJobs ? ofJob(definition) : []))
  ])

/** Parses the text that `catalogOf` gives. */
export const readCatalog: (catalog: string) => ReadonlyArray<PublishedDefinition> = Schema.decodeUnknownSync(
  Schema.fromJsonString(Schema.Array(PublishedDefinition))
)
