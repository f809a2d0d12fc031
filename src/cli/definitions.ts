// Starts runs from the definitions that workers have published.
import * as Arr from "effect/Array"
import * as Console from "effect/Console"
import * as Effect from "effect/Effect"
import type * as JsonSchema from "effect/JsonSchema"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as SchemaRepresentation from "effect/SchemaRepresentation"
import { field } from "../internal/errors.ts"
import { isSameData } from "../internal/roundTrip.ts"
import { messageOf, oneLine, quoted } from "../internal/text.ts"
import { latestOf, type Publication, type PublishedDefinition, readCatalog } from "../runtime/contract/definitions.ts"
import type { StartOptions } from "../runtime/contract/options.ts"
import { toStartRequest } from "../runtime/contract/requests.ts"
import { Engine } from "../runtime/contract/service.ts"
import { toStoredStart } from "../runtime/contract/storedStart.ts"
import { anyJson, secretJson } from "../runtime/contract/untyped.ts"
import { defaultTaskList } from "../runtime/model/definition.ts"
import { resolveLimit } from "../runtime/model/limit.ts"
import type { StartRequest } from "../runtime/model/Starter.ts"
import type { StoreError, WorkflowError } from "../runtime/model/WorkflowError.ts"
import { text, toggle } from "./inputs.ts"
import { UsageError } from "./root.ts"

/** The flags that say which definition to start by. */
export const definitionFlags = {
  job: toggle("job", "Start the activity of that name as a job"),
  limitKey: text("limit-key", "The key of a job's limit, which the command cannot work out from the payload"),
  unchecked: toggle("unchecked", "Start a workflow without its published definition: with no defaults and any payload")
}

/** What to start. */
export interface Wanted {
  readonly workflow: string
  readonly payload: Schema.Json
  readonly job: boolean
  readonly limitKey: string | undefined
  readonly unchecked: boolean
}

type Offer = Publication & { readonly definition: PublishedDefinition }

const currentOffers: Effect.Effect<Array<Offer>, StoreError, Engine> = Effect.map(
  Engine.use((engine) => engine.publications),
  (all) =>
    [...Map.groupBy(all, ({ taskList }) => taskList).values()]
      .flatMap(latestOf)
      .flatMap((publication) => readCatalog(publication.catalog).map((definition) => ({ ...publication, definition })))
)

const refuse = (message: string): UsageError => new UsageError({ message })

/** The versions of a definition that the workers of the run's task list have. */
const findOffers = Effect.fnUntraced(function* ({ job, workflow }: Wanted, given: string | undefined) {
  const [all, subject] = [yield* currentOffers, `${job ? "activity" : "workflow"} "${workflow}"`]
  const ofKind = all.filter(({ definition }) => (definition.defaults.job !== undefined) === job)
  const isNamed = ({ definition }: Offer): boolean => definition.defaults.workflow === workflow
  const listOf = ({ definition }: Offer): string => given ?? definition.defaults.taskList ?? defaultTaskList
  const namesOf = (offers: ReadonlyArray<Offer>, name: (offer: Offer) => string): string =>
    quoted([...new Set(offers.map(name))].sort(), 20)

  const named = ofKind.filter(isNamed)
  const served = latestOf(named.filter((offer) => offer.taskList === listOf(offer)))
  if (served.length > 0) return served
  const orElse = job ? "" : ", or add --unchecked to start it with no defaults"
  if (named.length > 0)
    return yield* refuse(
      `The ${subject} would wait on the task list ${namesOf(named, listOf)}, but workers have it only on ${namesOf(named, ({ taskList }) => taskList)}. Name that with --task-list, or start a worker that has it${orElse}.`
    )
  if (all.some(isNamed))
    return yield* refuse(`"${workflow}" is ${job ? "a workflow. Leave --job out" : "an activity. Add --job"}.`)
  const others =
    ofKind.length > 0 ? ` They have ${namesOf(ofKind, ({ definition }) => definition.defaults.workflow)}.` : ""
  return yield* refuse(`No worker has published the ${subject}.${others} Start a worker that has it${orElse}.`)
})

/** Effect describes a struct that has no fields as "not null", and cannot read that back. */
const withoutNot = ({ not, ...rest }: JsonSchema.JsonSchema): JsonSchema.JsonSchema =>
  field(not, "type") === "null" ? { ...rest, type: "object" } : { ...rest, ...(not !== undefined && { not }) }

/** An unknown field is refused, because a worker would silently drop a misspelt optional field. */
const checkPayload = (
  { defaults, shape }: PublishedDefinition,
  payload: Schema.Json
): Effect.Effect<void, UsageError> => {
  const document = shape as unknown as JsonSchema.Document<"draft-2020-12">
  const schema = Result.try(
    () =>
      SchemaRepresentation.fromJsonSchemaDocument(document, {
        patterns: "apply",
        onEnter: withoutNot
      }) as Schema.Codec<unknown>
  )
  if (Result.isFailure(schema))
    return Console.error(
      oneLine(`The payload is not checked, because the Schema of "${defaults.workflow}" has no form as JSON Schema.`)
    )
  return Effect.mapError(
    Effect.asVoid(Schema.decodeUnknownEffect(schema.success)(payload, { onExcessProperty: "error" })),
    (error) => refuse(`The payload does not fit the Schema of "${defaults.workflow}": ${messageOf(error)}`)
  )
}

const limitOf = ({ defaults, needsLimitKey }: PublishedDefinition, key: string | undefined) => {
  const { job, workflow } = defaults
  if (key === undefined)
    return needsLimitKey
      ? refuse(
          `The key of the limit of "${workflow}" is a function, which the command cannot run. Give the key for this payload with --limit-key.`
        )
      : Effect.succeed(job?.limit)
  return job?.limit
    ? Effect.sync(() => resolveLimit({ ...job.limit, key }))
    : refuse(`"${workflow}" has no limit, so it takes no --limit-key.`)
}

const requestBy = Effect.fnUntraced(function* (definition: PublishedDefinition, wanted: Wanted, options: StartOptions) {
  const { job, taskList, timeout = Infinity, workflow: name, ...inherited } = definition.defaults
  const limit = yield* limitOf(definition, wanted.limitKey)
  const codecs = Object.fromEntries(
    definition.secrets.map((part) => [part, { ...secretJson, declaresSecret: () => true }])
  )
  const startable = { name, taskList, timeout, ...inherited, payload: anyJson, ...codecs }
  const asJob = job && { job: { ...job, ...(limit && { limit }) } }
  return yield* toStartRequest({ ...startable, ...asJob }, wanted.payload, options)
})

/**
 * The request that `start` would make in the workers' own code. It fails if that request cannot be known for certain.
 */
export const publishedRequest = Effect.fnUntraced(function* (
  wanted: Wanted,
  options: StartOptions
): Effect.fn.Return<StartRequest, UsageError | StoreError | WorkflowError, Engine> {
  const { job, payload, unchecked, workflow } = wanted
  if (job && unchecked)
    return yield* refuse("A job takes no --unchecked, because it needs its retries, its timeouts and atMostOnce.")
  if (job && options.timeout !== undefined)
    return yield* refuse(`A job takes no --timeout. Give activity "${workflow}" timeouts.scheduleToClose.`)
  if (unchecked) return yield* requestBy({ defaults: { workflow }, secrets: [] }, wanted, options)

  const offers = yield* findOffers(wanted, options.taskList)
  const versions = Arr.dedupeWith(
    offers.map(({ definition }) => definition),
    isSameData
  )
  const requests = yield* Effect.forEach(versions, (version) =>
    Effect.andThen(checkPayload(version, payload), requestBy(version, wanted, options))
  )
  const starts = requests.map((request): Record<string, unknown> => ({
    ...toStoredStart(request),
    ...request.job,
    job
  }))
  const differing = [...new Set(starts.flatMap(Object.keys))].filter((key) =>
    starts.some((other) => !isSameData(other[key], starts[0]![key]))
  )
  if (differing.length > 0)
    return yield* refuse(
      `Workers have ${versions.length} versions of "${workflow}", which differ in ${differing.join(", ")}. Try again once only one version is running.`
    )
  if (!offers[0]!.isLive)
    yield* Console.error(
      oneLine(`No worker is running on "${offers[0]!.taskList}". This goes by the definition that the last one had.`)
    )
  return requests[0]!
})
