// A call's result as its row holds it.
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { digestOfJson } from "../../internal/digest.ts"
import { byteSize } from "../../internal/text.ts"
import { withoutSecret } from "../../runtime/model/admission.ts"
import { sizeLimit } from "../../runtime/model/bounds.ts"
import type { ActivityDefinition } from "../../runtime/model/definition.ts"
import { type Cipher, isEncrypting, whySealed } from "../../runtime/model/sealed.ts"
import { orStop } from "../../runtime/supervisor/failure.ts"
import { Stopped } from "../../runtime/supervisor/runAttempt.ts"
import type { Call } from "./calls.ts"
import { keyReused, unreadable } from "./refusals.ts"
import { resultPlace } from "./schema.ts"

/** A stored shape: add optional keys, and change none. `digest` stands for the payload of a call with a chosen key. */
const StoredResult = Schema.Struct({ value: Schema.Json, digest: Schema.optionalKey(Schema.String) })

const decode = Schema.decodeUnknownSync(Schema.fromJsonString(StoredResult))

/**
 * Temporal counts the rest of an attempt's report against the limit too. A result that the engine would refuse must not
 * commit.
 */
const resultLimit = sizeLimit - 1024

/** Writes and reads the result of one call. */
export interface Results {
  readonly write: (result: unknown) => Effect.Effect<string, Stopped>
  readonly read: (stored: string) => Effect.Effect<unknown, Stopped>
}

/** `cipher` is the cipher of the attempt's engine, if that engine has keys. */
export const resultsOf = (
  codecs: Pick<ActivityDefinition, "payload" | "success">,
  { id, kind }: Call,
  payload: unknown,
  cipher: Cipher | undefined
): Results => {
  const digest =
    kind === "chosen"
      ? Effect.map(orStop("payload", codecs.payload.encodeUnchecked(payload)), digestOfJson)
      : Effect.undefined
  return {
    write: Effect.fnUntraced(function* (result) {
      const encoded = codecs.success.encode(result)
      const value = yield* orStop("result", isEncrypting(cipher) ? encoded : Result.flatMap(encoded, withoutSecret))
      const text = JSON.stringify({ value, digest: yield* digest })
      const size = byteSize(text, resultLimit)
      if (size > resultLimit)
        return yield* new Stopped({ reason: { _tag: "PayloadTooLarge", what: "result", size, limit: resultLimit } })
      return cipher?.seal(text, id, "json", resultPlace) ?? text
    }),
    read: Effect.fnUntraced(function* (stored) {
      const text = cipher?.open(stored, id, resultPlace) ?? stored
      const error = whySealed(text)
      if (error !== undefined) return yield* unreadable(error)
      const found = decode(text)
      if (kind === "chosen" && found.digest !== undefined && found.digest !== (yield* digest)) return yield* keyReused()
      return yield* orStop("result", codecs.success.decode(found.value))
    })
  }
}
