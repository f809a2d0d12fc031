// Whether a value may be stored. That depends on the engine's encryption, and in a body on the rules that its run began under.
import * as Result from "effect/Result"
import type * as Schema from "effect/Schema"
import { findRounded } from "../../internal/numbers.ts"
import { holdsSecret } from "../../internal/secrets.ts"
import { atPath } from "../../internal/text.ts"
import type { Codec, CodecError, Encoded } from "./codec.ts"
import { asFormat1Stored } from "./formats/format1Values.ts"
import type { Rules } from "./formats/rules.ts"

/**
 * The body or client that stores a value. In a body each question may record a marker, so ask only when the answer
 * matters.
 */
export interface Writer {
  readonly rules: Rules
  /** Whether the body is replaying a point at which format 1 accepted a value that is now refused as inexact. */
  readonly allowsInexact: () => boolean
  /** Whether a `Redacted` may be stored, which is so if the engine encrypts. */
  readonly allowsSecret: () => boolean
}

/** Begins the name of the marker which records that the engine encrypted when a body asked to store a secret. */
export const secretPrefix = "stored a secret after step "

/** The reason for parking a run that has stored a secret, on an engine that no longer encrypts. */
export const needsEncryption =
  "The run has stored a Redacted, and this worker does not encrypt, so it would store that secret in clear. " +
  'Set encryption.mode to "on" until the run has ended, and the run carries on.'

const inClear =
  "has a Redacted, which this engine would store in clear. Pass a reference to the secret and look it up in a " +
  "handler, or give the engine the option encryption."

const refuse = (message: string): Result.Result<never, CodecError> =>
  Result.fail({ _tag: "Invalid", message, fitsSchema: true })

/** The closure is made here so that it does not keep the writer alive. */
const withMatcher = (codec: Codec, value: unknown, json: Schema.Json): Encoded => ({
  json,
  matches: (stored) => codec.matches(stored, value, json)
})

/** Encodes a value that is to be stored, or compared with a stored value. */
export const toEncoded = (codec: Codec, value: unknown, writer: Writer): Result.Result<Encoded, CodecError> =>
  Result.flatMap(
    Result.orElse(codec.encode(value), (refusal) => asFormat1Stored(codec, value, refusal, writer.allowsInexact)),
    (json) =>
      holdsSecret(json) && !writer.allowsSecret() ? refuse(inClear) : Result.succeed(withMatcher(codec, value, json))
  )

/** Refuses JSON that has a secret. */
export const withoutSecret = (json: Schema.Json): Result.Result<Schema.Json, CodecError> =>
  holdsSecret(json) ? refuse(inClear) : Result.succeed(json)

/** The codecs of the values that a call, a run or a request may return. */
export type Replies = { readonly [What in "success" | "error" | "checkpoint"]?: Codec }

const secretReplyOf = ({ checkpoint, error, success }: Replies): string | undefined => {
  if (success?.declaresSecret?.()) return "result"
  if (error?.declaresSecret?.()) return "error"
  return checkpoint?.declaresSecret?.() ? "checkpoint" : undefined
}

/** Why these replies must not be stored in clear, if any of their Schemas has a `Redacted`. */
export const repliesProblem = (replies: Replies): string | undefined => {
  const reply = secretReplyOf(replies)
  return reply && `the Schema of its ${reply} ${inClear}`
}

/**
 * Why a request with this payload must not be sent, if that is so. A reply that could not be stored is refused here,
 * from its Schema, because once the reply exists the handler has already acted.
 */
export const requestProblem = (
  what: string,
  json: Schema.Json,
  replies: Replies,
  writer: Writer
): string | undefined => {
  if (!writer.rules.checksRequests) return undefined
  const rounded = findRounded(json)
  if (rounded !== undefined)
    return (
      `its ${what} has an integer beyond 2^53${atPath(rounded)}, whose last digits may have been rounded. ` +
      "Keep such a number as a Schema.BigInt or a Schema.String from where it is first read."
    )
  const problem = repliesProblem(replies)
  return problem === undefined || writer.allowsSecret() ? undefined : problem
}
