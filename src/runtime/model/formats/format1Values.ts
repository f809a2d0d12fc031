// Format 1 stored values that are now refused: values that are too deep, and values that decode to another value.
import * as Result from "effect/Result"
import type * as Schema from "effect/Schema"
import type { Codec, CodecError } from "../codec.ts"

/** What format 1 stored for a value that is now refused, if the body replays such a point. */
export const asFormat1Stored = (
  codec: Codec,
  value: unknown,
  refusal: CodecError,
  allowsInexact: () => boolean
): Result.Result<Schema.Json, CodecError> => {
  const hadNoBound = refusal._tag === "TooDeep" || "isEstimate" in refusal
  return Result.orElse(hadNoBound && allowsInexact() ? codec.encodeAnyDepth(value) : Result.fail(refusal), (error) =>
    error._tag === "Invalid" && error.inexact !== undefined && allowsInexact()
      ? Result.succeed(error.inexact)
      : Result.fail(error)
  )
}
