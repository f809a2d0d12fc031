// The values that an operator gives as JSON, in a process that lacks their Schemas.
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { checkName } from "../../internal/checks.ts"
import { mark } from "../../internal/secrets.ts"
import { type Codec, makeCodec } from "../model/codec.ts"
import type { Address } from "../model/history.ts"
import { isEncrypting } from "../model/sealed.ts"
import { secretChannels } from "../model/secretChannels.ts"
import { type Channel, channelOf } from "../model/update.ts"
import { WorkflowError } from "../model/WorkflowError.ts"
import { readCatalog } from "./definitions.ts"
import type { SendOptions } from "./options.ts"
import { encoderKey, toSignalRequest, toUpdateRequest, type UpdateRequest } from "./requests.ts"
import { Engine } from "./service.ts"
import type { RunSummary } from "./views.ts"

/** Takes any JSON as it is. */
export const anyJson: Codec = makeCodec("The value", Schema.Json)

/** Only the code knows which parts of a value are secrets, so the whole value counts as a secret. */
export const secretJson: Codec = {
  ...anyJson,
  encode: (value) => Result.map(anyJson.encode(value), () => mark(value as Schema.Json, [[]]))
}

/** Whether a worker of a run's workflow has published that a channel's values have a secret. */
const isPublishedSecret = (
  { id, workflow }: RunSummary,
  channel: Channel
): Effect.Effect<boolean, WorkflowError, Engine> =>
  Engine.use((engine) => engine.publications).pipe(
    Effect.mapBoth({
      onFailure: ({ message }) => new WorkflowError({ id, reason: { _tag: "StoreFailed", message } }),
      onSuccess: (all) =>
        all
          .flatMap(({ catalog }) => readCatalog(catalog))
          .some((each) => each.defaults.workflow === workflow && each.secretChannels?.includes(channel))
    })
  )

/**
 * A body reports whether a message's Schema has a secret only while it waits for that message. Before then, a value that
 * is not empty counts as a secret if the engine can store secrets, or if this process or a worker has defined it as one.
 */
const codecFor = Effect.fnUntraced(function* (id: string, address: Address, value: Schema.Json) {
  if (value === null) return anyJson
  const [engine, channel] = [yield* Engine, channelOf(address)]
  const run = yield* engine.describe(id)
  const { awaitedSecrets = [], awaitedSignals, awaitedUpdates = [] } = run
  const isSecret = (address.request ? awaitedUpdates : awaitedSignals).includes(address.signal)
    ? awaitedSecrets.includes(channel)
    : isEncrypting(engine.cipher) || secretChannels().includes(channel) || (yield* isPublishedSecret(run, channel))
  return isSecret ? secretJson : anyJson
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
