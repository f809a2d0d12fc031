import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { type Change, compare, isAlwaysExact, isSameData, type Path } from "../../internal/roundTrip.ts"
import { byteSize, messageOf, oneLine } from "../../internal/text.ts"
import { warnOnce } from "../../internal/warnOnce.ts"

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
export type CodecError =
  | {
      readonly _tag: "Invalid"
      readonly message: string
      /** Present if the value can be encoded, but this JSON would come back as another value. */
      readonly inexact?: Schema.Json
    }
  | { readonly _tag: "TooLarge"; readonly size: number }

/** A value as JSON. */
export interface Encoded {
  readonly json: Schema.Json
  /** Whether JSON that was stored earlier, perhaps under an older Schema, means the same. */
  readonly matches: (stored: Schema.Json) => boolean
}

/** Carries the values of one Schema to JSON and back. */
export interface Codec {
  readonly is: (value: unknown) => boolean
  /** Checks a value that stays in this process. */
  readonly check: (value: unknown) => Result.Result<unknown, CodecError>
  /** Refuses a value that `decode` would not give back as it is. */
  readonly encode: (value: unknown) => Result.Result<Schema.Json, CodecError>
  /** For JSON that is never decoded, such as the input of a hash. */
  readonly encodeUnchecked: (value: unknown) => Result.Result<Schema.Json, CodecError>
  readonly decode: (json: Schema.Json) => Result.Result<unknown, CodecError>
  /** Whether stored JSON means the same as a value, whose own JSON is `json`. */
  readonly matches: (stored: Schema.Json, value: unknown, json: Schema.Json) => boolean
}

const invalid = (error: unknown): CodecError => ({ _tag: "Invalid", message: messageOf(error) })

/** Goes through text, so that the first run sees exactly the value that a replay will read. */
const snapshot = (json: unknown): Result.Result<Schema.Json, CodecError> =>
  Result.flatMap(Result.try({ try: () => JSON.stringify(json) ?? "null", catch: invalid }), (text) => {
    const size = byteSize(text, sizeLimit)
    return size <= sizeLimit ? Result.succeed(JSON.parse(text)) : Result.fail<CodecError>({ _tag: "TooLarge", size })
  })

/** A copy of JSON without the `null` at the end of each path. */
const withoutNulls = (json: Schema.Json, paths: ReadonlyArray<Path>): Schema.Json => {
  const copy = JSON.parse(JSON.stringify(json))
  for (const path of paths) {
    const parent = path.slice(0, -1).reduce((part, key) => part?.[key], copy)
    if (parent?.[path.at(-1)!] === null) delete parent[path.at(-1)!]
  }
  return copy
}

/** A value may be a secret, so an error names only its kind. */
const kindOf = (value: unknown): string => {
  if (value === undefined || value === null || Number.isNaN(value)) return String(value)
  return `a value of type ${Predicate.isObjectKeyword(value) ? (value.constructor?.name ?? "Object") : typeof value}`
}

const describeChange = ({ back, given, path }: Change): string => {
  const where = path.length === 0 ? "" : ` at ${path.map((key) => `[${JSON.stringify(key)}]`).join("")}`
  const [before, after] = [kindOf(given), kindOf(back)]
  return oneLine(
    `${before}${where} would arrive as ${before === after ? "another" : after}. Use a Schema that decodes each ` +
      "value to what was encoded, such as a union whose members have tags."
  )
}

/** The codec of a Schema, or of a struct's fields. `subject` names its values in a warning. */
export const makeCodec = (subject: string, declared: PayloadSchema): Codec => {
  const schema = (Schema.isSchema(declared) ? declared : Schema.Struct(declared)) as Plain
  const isExact = isAlwaysExact(schema.ast)
  const asJson = Schema.toCodecJson(schema)
  const validate = Schema.decodeUnknownResult(Schema.toType(schema))
  const toJson = Schema.encodeUnknownResult(asJson)
  const fromJson = Schema.decodeUnknownResult(asJson)

  const decode: Codec["decode"] = (json) => Result.mapError(fromJson(json), invalid)
  const encodeUnchecked: Codec["encode"] = (value) => Result.flatMap(Result.mapError(toJson(value), invalid), snapshot)

  const warnOfSecrets = (secrets: ReadonlyArray<unknown>, json: Schema.Json): void => {
    const isInClear = (secret: unknown): boolean =>
      !Predicate.isString(secret) || JSON.stringify(json).includes(JSON.stringify(secret))
    if (!secrets.some(isInClear)) return
    warnOnce(
      decode,
      `${subject} has a Redacted value, which is stored in clear. Pass a reference to the secret, and look it up in a handler.`
    )
  }

  const verify = (value: unknown, json: Schema.Json, mayOmit: boolean): Result.Result<Schema.Json, CodecError> => {
    const back = fromJson(json)
    if (Result.isFailure(back))
      return Result.fail({ _tag: "Invalid", message: `its JSON does not decode. ${messageOf(back.failure)}` })
    if (isSameData(value, back.success)) return Result.succeed(json)
    const { blanks, changes, secrets } = compare(schema.ast, value, back.success)
    if (changes.length === 0) {
      warnOfSecrets(secrets, json)
      return Result.succeed(json)
    }
    // Where `null` is a value of its own, an optional key that is `undefined` has to be left out.
    if (mayOmit && blanks.length > 0) return verify(value, withoutNulls(json, blanks), false)
    return Result.fail({ _tag: "Invalid", message: describeChange(changes[0]!) })
  }

  return {
    is: Schema.is(schema),
    check: (value) =>
      Result.flatMap(Result.mapError(validate(value), invalid), (checked) => {
        const change =
          isExact || isSameData(value, checked) ? undefined : compare(schema.ast, value, checked).changes[0]
        return change
          ? Result.fail<CodecError>({ _tag: "Invalid", message: describeChange(change) })
          : Result.succeed(checked)
      }),
    encode: isExact
      ? encodeUnchecked
      : (value) =>
          Result.flatMap(encodeUnchecked(value), (json) =>
            Result.mapError(verify(value, json, true), (error) => ({ ...error, inexact: json }))
          ),
    encodeUnchecked,
    decode,
    matches(stored, value, json) {
      if (isSameData(stored, json)) return true
      const { blanks } = compare(schema.ast, value, value)
      return isSameData(withoutNulls(stored, blanks), withoutNulls(json, blanks))
    }
  }
}

/** Encodes a value that may be compared with a stored one. `allowsInexact` is asked before it is refused for changing. */
export const toEncoded = (
  codec: Codec,
  value: unknown,
  allowsInexact?: () => boolean
): Result.Result<Encoded, CodecError> => {
  const withMatches = (json: Schema.Json): Result.Result<Encoded, never> =>
    Result.succeed({ json, matches: (stored) => codec.matches(stored, value, json) })
  const result = codec.encode(value)
  if (Result.isSuccess(result)) return withMatches(result.success)
  const inexact = result.failure._tag === "Invalid" ? result.failure.inexact : undefined
  return inexact !== undefined && allowsInexact?.() ? withMatches(inexact) : Result.fail(result.failure)
}

/** The codec of a result. With no Schema the result is nothing, and a warning says so if code gives something. */
export const makeResultCodec = (owner: string, declared: Plain | undefined): Codec => {
  const codec = makeCodec(`The result of ${owner}`, declared ?? Schema.Void)
  if (declared !== undefined) return codec
  const dropping =
    <A>(convert: (value: unknown) => A) =>
    (value: unknown): A => {
      if (value !== undefined)
        warnOnce(
          codec,
          `The result of ${owner} is dropped, because its definition has no success Schema. Add one, or end its code with Effect.asVoid.`
        )
      return convert(value)
    }
  return { ...codec, check: dropping(codec.check), encode: dropping(codec.encode) }
}
