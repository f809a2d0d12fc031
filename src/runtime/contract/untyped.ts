// The values that an operator gives as JSON, in a process that lacks their Schemas.
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { checkName } from "../../internal/checks.ts"
import { mark } from "../../internal/secrets.ts"
import { type Codec, makeCodec } from "../model/codec.ts"
import type { Address } from "../model/history.ts"
import { channelOf } from "../model/update.ts"
import type { WorkflowError } from "../model/WorkflowError.ts"
import type { SendOptions } from "./options.ts"
import { encoderKey, toSignalRequest, toUpdateRequest, type UpdateRequest } from "./requests.ts"
import { Engine } from "./service.ts"

/** Takes any JSON as it is. */
export const anyJson: Codec = makeCodec("The value", Schema.Json)

/** Only the code knows which parts of a value are secrets, so the whole value counts as a secret. */
export const secretJson: Codec = {
  ...anyJson,
  encode: (value) => Result.map(anyJson.encode(value), () => mark(value as Schema.Json, [[]]))
}

/**
 * A body reports whether a message's Schema has a secret only while it waits for that message. Any other value counts
 * as a secret on an engine that can store secrets, unless the value is empty.
 */
const codecFor = Effect.fnUntraced(function* (id: string, address: Address, value: Schema.Json) {
  if (value === null) return anyJson
  const engine = yield* Engine
  const { awaitedSecrets = [], awaitedSignals, awaitedUpdates = [] } = yield* engine.describe(id)
  const isAwaited = (address.request ? awaitedUpdates : awaitedSignals).includes(address.signal)
  return (isAwaited ? awaitedSecrets.includes(channelOf(address)) : engine.cipher !== undefined) ? secretJson : anyJson
})

/** Sends a signal. Throws a `RangeError` if its name is invalid. */
export const sendUntyped = Effect.fnUntraced(function* (
  id: string,
  name: string,
  value: Schema.Json,
  options: SendOptions
): Effect.fn.Return<void, WorkflowError, Engine> {
  checkName("A signal's name", name)
  const signal = { name, [encoderKey]: yield* codecFor(id, { signal: name }, value) }
  yield* (yield* Engine).signal(yield* toSignalRequest(signal, id, value, options))
})

/** Encodes a request to an update. */
export const untypedRequest = (
  id: string,
  name: string,
  value: Schema.Json,
  options: SendOptions
): Effect.Effect<UpdateRequest, WorkflowError, Engine> =>
  Effect.flatMap(codecFor(id, { signal: name, request: true }, value), (payload) =>
    toUpdateRequest({ name, payload }, id, value, options)
  )
