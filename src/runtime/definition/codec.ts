import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { oneLine } from "../errors/text.ts"

/** A Schema that needs no services. */
export type Plain = Schema.Codec<unknown, unknown>

/** A payload is declared as a Schema, or as the fields of a struct. */
export type PayloadSchema = Plain | { readonly [field: string]: Plain }

/** The type that a payload's declaration stands for. */
export type PayloadOf<P extends PayloadSchema> = P extends Plain
  ? P["Type"]
  : P extends Schema.Struct.Fields
    ? Schema.Struct<P>["Type"]
    : never

/** The most bytes that a payload, result, error or checkpoint may have as JSON. */
export const sizeLimit = 2 * 1024 * 1024

/** Why a value cannot cross its Schema. */
export type Unfit =
  | { readonly _tag: "Invalid"; readonly message: string }
  | { readonly _tag: "TooLarge"; readonly size: number }

/** Carries the values of one Schema to JSON and back. */
export interface Codec {
  readonly is: (value: unknown) => boolean
  /** Checks a value that stays in this process. */
  readonly check: (value: unknown) => Result.Result<unknown, Unfit>
  readonly encode: (value: unknown) => Result.Result<Schema.Json, Unfit>
  readonly decode: (json: Schema.Json) => Result.Result<unknown, Unfit>
}

const invalid = (error: Schema.SchemaError): Unfit => ({ _tag: "Invalid", message: oneLine(error.message) })

/** The bytes of a text. They are only counted if they could be more than `limit`. */
export const byteSize = (text: string, limit: number): number =>
  text.length * 3 <= limit ? text.length : new TextEncoder().encode(text).length

/** Goes through text, so that the first run sees exactly the value that a replay will read. */
const snapshot = (json: unknown): Result.Result<Schema.Json, Unfit> => {
  const text = JSON.stringify(json)
  const size = byteSize(text, sizeLimit)
  return size <= sizeLimit ? Result.succeed(JSON.parse(text)) : Result.fail({ _tag: "TooLarge", size })
}

/** The codec of a Schema, or of a struct's fields. */
export const makeCodec = (declared: PayloadSchema): Codec => {
  const schema = (Schema.isSchema(declared) ? declared : Schema.Struct(declared)) as Plain
  const json = Schema.toCodecJson(schema)
  const check = Schema.decodeUnknownResult(Schema.toType(schema))
  const encode = Schema.encodeUnknownResult(json)
  const decode = Schema.decodeUnknownResult(json)
  return {
    is: Schema.is(schema),
    check: (value) => Result.mapError(check(value), invalid),
    encode: (value) => Result.flatMap(Result.mapError(encode(value), invalid), snapshot),
    decode: (value) => Result.mapError(decode(value), invalid)
  }
}
