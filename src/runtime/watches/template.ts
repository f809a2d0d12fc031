// A worker may start a definition that it does not have. So a watch stores one start, whose payload shows which fields to fill in.
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import type * as Schema from "effect/Schema"
import * as SchemaAST from "effect/SchemaAST"
import { isSameData } from "../../internal/roundTrip.ts"
import type { RunOptions } from "../contract/options.ts"
import type { Starter } from "../contract/service.ts"
import { requestOf, toStoredStart } from "../contract/storedStart.ts"
import { apartFromHooks } from "../model/hook.ts"
import type { StartRequest } from "../model/Starter.ts"
import type { StoredStart } from "../model/StoredStart.ts"
import { WorkflowError } from "../model/WorkflowError.ts"

type Fields = Readonly<Record<string, Schema.Json>>

/** A workflow or an activity whose payload has some or all of the fields of `Payload`, or is nothing. */
export interface WatchTarget<Payload> {
  readonly name: string
  readonly payloadSchema: Schema.Top
  readonly start:
    | ((payload: Payload, options?: RunOptions) => Effect.Effect<unknown, WorkflowError, Starter>)
    | ((payload: void, options?: RunOptions) => Effect.Effect<unknown, WorkflowError, Starter>)
}

/**
 * The template of a definition's starts. It fails unless the payload's Schema stores the fields of `sample` as they are.
 * `varying` has other values for the fields that differ between starts, on which no stored setting may depend.
 */
export const toTemplate = Effect.fnUntraced(function* <Payload extends Fields>(
  id: string,
  { name, payloadSchema: { ast }, start }: WatchTarget<Payload>,
  sample: Payload,
  varying: Partial<Payload>,
  options: RunOptions
): Effect.fn.Return<StoredStart, WorkflowError> {
  const names = SchemaAST.isObjects(ast) ? ast.propertySignatures.map((field) => field.name) : []
  const isWanted = (field: string): boolean => names.length === 0 || names.includes(field)
  const payloadOf = (values: Fields) =>
    SchemaAST.isVoid(ast) ? undefined : Record.filter(values, (_, field) => isWanted(field))
  const payload = payloadOf(sample)
  const unfit = (detail: string): WorkflowError => {
    const message = `the payload of "${name}" may have only these fields, as plain text and numbers: ${Object.keys(sample).join(", ")}.`
    return new WorkflowError({ id, reason: { _tag: "Invalid", message: message + detail } })
  }
  const requestWith = (given: RunOptions, values = payload) =>
    apartFromHooks(requestOf<StartRequest>(start(values as never, given)))
  yield* Effect.mapError(requestWith({}), ({ message }) => unfit(` ${message}`))
  const request = yield* requestWith(options)
  const other = yield* Effect.orElseSucceed(requestWith(options, payloadOf({ ...sample, ...varying })), () => request)
  if (request.job?.limit?.key !== other.job?.limit?.key) {
    const message = `the limit.key of "${name}" differs from start to start, and a watch stores one key for all. Call the activity from a workflow.`
    return yield* new WorkflowError({ id, reason: { _tag: "Invalid", message } })
  }
  return payload === undefined || isSameData(request.payload, payload) ? toStoredStart(request) : yield* unfit("")
})

/** The start that a template gives for some values. */
export const fromTemplate = (template: StoredStart, values: Fields): StoredStart => {
  const { payload } = template
  return Predicate.isObject(payload)
    ? { ...template, payload: Record.filter(values, (_, field) => field in payload) }
    : template
}
