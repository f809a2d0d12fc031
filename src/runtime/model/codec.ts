import { constFalse, constTrue, constUndefined } from "effect/Function"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { type ParseOptions, toEncoded } from "effect/SchemaAST"
import { unlessOverflow } from "../../internal/errors.ts"
import { declaresSecret, redactedIn, secretPaths } from "../../internal/redacted.ts"
import { type Change, compare, isAlwaysExact, isSameData } from "../../internal/roundTrip.ts"
import { sampleOf } from "../../internal/sample.ts"
import { isMarked, mark, withholdSecrets } from "../../internal/secrets.ts"
import { atPath, byteSize, messageOf, oneLine } from "../../internal/text.ts"
import { isMarker, markingUndefined, withoutKeys } from "../../internal/undefinedJson.ts"
import { type Excess, excessOf, isTooDeep, sizeLimit } from "./bounds.ts"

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

/** Why a value cannot be encoded or decoded. */
export type CodecError =
  | {
      readonly _tag: "Invalid"
      readonly message: string
      /** Present if the value can be encoded, but this JSON would come back as another value. */
      readonly inexact?: Schema.Json
      /** Set if the value is refused although it fits its Schema. `message` then follows the name of the value. */
      readonly fitsSchema?: true
    }
  | Excess

/** A value as JSON. */
export interface Encoded {
  readonly json: Schema.Json
  /** Whether JSON that was stored earlier, perhaps under an older Schema, means the same. */
  readonly matches: (stored: Schema.Json) => boolean
}

/** Encodes the values of one Schema as JSON, and decodes them. */
export interface Codec {
  readonly is: (value: unknown) => boolean
  /** Checks a value that stays in this process. */
  readonly check: (value: unknown) => Result.Result<unknown, CodecError>
  /**
   * Encodes a value. It refuses a value that `decode` would not give back unchanged, or that is too large or too deep.
   */
  readonly encode: (value: unknown) => Result.Result<Schema.Json, CodecError>
  /** `encode` as format 1 did it: with no limit on depth, and with the exact size of a value that is too large. */
  readonly encodeAnyDepth: (value: unknown) => Result.Result<Schema.Json, CodecError>
  /** Encodes without a round trip, for JSON that is never decoded, such as the input of a hash. */
  readonly encodeUnchecked: (value: unknown) => Result.Result<Schema.Json, CodecError>
  readonly decode: (json: Schema.Json) => Result.Result<unknown, CodecError>
  /** Whether stored JSON means the same as a value, whose own JSON is `json`. */
  readonly matches: (stored: Schema.Json, value: unknown, json: Schema.Json) => boolean
  /** Whether the Schema has a `Redacted`, which only an engine with encryption can store. */
  readonly declaresSecret?: () => boolean
  /** The Schema that the codec was made from. */
  readonly schema?: Plain
}

/** Stands for a value that a rehearsal has made up. Each codec decodes this very object to the simplest value of its shape. */
export const anyValue: Schema.Json = Object.freeze({})

const invalid = (error: unknown): CodecError => ({ _tag: "Invalid", message: messageOf(error) })

const failTooDeep = (): Result.Result<never, CodecError> => Result.fail({ _tag: "TooDeep" })

const guarded =
  <From, To>(convert: (value: From) => Result.Result<To, CodecError>): typeof convert =>
  (value) =>
    unlessOverflow(() => convert(value), failTooDeep)

const stringify = (json: unknown): Result.Result<string, CodecError> =>
  Result.flatMap(
    Result.try({ try: () => unlessOverflow(() => JSON.stringify(json) ?? "null", constUndefined), catch: invalid }),
    (text) => (text === undefined ? failTooDeep() : Result.succeed(text))
  )

/** Puts the original's strings into a copy, so that many calls with one long string share its memory. */
const sharingStrings = (copy: unknown, original: unknown): unknown => {
  if (Predicate.isObjectKeyword(copy) && Predicate.isObjectKeyword(original))
    for (const [key, item] of Object.entries(copy))
      Reflect.set(copy, key, sharingStrings(item, Reflect.get(original, key)))
  return Predicate.isString(copy) && copy === original ? original : copy
}

/** Whether a value needs no copy, and is too short to need measuring. `-0` would come back as `0`. */
const survivesAsItIs = (json: unknown): json is Schema.Json =>
  json === null ||
  Predicate.isBoolean(json) ||
  (Predicate.isString(json) ? json.length < 2 ** 16 : Number.isFinite(json) && !Object.is(json, -0))

/** Copies JSON by way of its text, so that the first run sees exactly the value that a replay will read. */
const snapshot = (json: unknown): Result.Result<Schema.Json, CodecError> =>
  survivesAsItIs(json)
    ? Result.succeed(json)
    : Result.flatMap(stringify(json), (text) => {
        const size = byteSize(text, sizeLimit)
        if (size > sizeLimit) return Result.fail<CodecError>({ _tag: "TooLarge", size })
        const copy = JSON.parse(text)
        return Result.succeed(text.length < 2 ** 16 ? copy : sharingStrings(copy, json))
      })

/** A value may be a secret, so an error names only its kind. */
const kindOf = (value: unknown): string => {
  if (value === undefined || value === null || Number.isNaN(value)) return String(value)
  return `a value of type ${Predicate.isObjectKeyword(value) ? (value.constructor?.name ?? "Object") : typeof value}`
}

const changed = ({ back, given, path }: Change): CodecError => {
  const [before, after] = [kindOf(given), kindOf(back)]
  const message = oneLine(
    `${before}${atPath(path)} would arrive as ${before === after ? "another" : after}. Use a Schema that decodes each ` +
      "value to what was encoded, such as a union whose members have tags."
  )
  return { _tag: "Invalid", message }
}

/** Adds the fix to the refusal of a value that has a `Redacted` where its Schema has none. */
const explainRedacted = (subject: string, value: unknown, error: CodecError): CodecError => {
  const [path] = redactedIn(value)[0] ?? []
  if (path === undefined || error._tag !== "Invalid") return error
  const message =
    `${error.message}. ${subject} has a Redacted${atPath(path)}. Pass a reference to the secret and look it up in a ` +
    "handler, or declare it with Schema.Redacted on an engine that has the option encryption."
  return { ...error, message }
}

/** The secrets of an exported run. They are stand-ins, which need not pass the checks of their Schemas. */
const standIns = new WeakSet<object>()
const unchecked: ParseOptions = { disableChecks: true }

type Convert<From, To> = (value: From, options?: ParseOptions) => Result.Result<To, CodecError>

const convertersOf = (schema: Plain): readonly [Convert<unknown, Schema.Json>, Convert<Schema.Json, unknown>] => {
  const [encode, decode] = [Schema.encodeUnknownResult(schema), Schema.decodeUnknownResult(schema)]
  return [
    (value, options) => Result.flatMap(Result.mapError(encode(value, options), invalid), snapshot),
    (json, options) => Result.mapError(decode(json, options), invalid)
  ]
}

/** The codec of a Schema, or of a struct's fields. `subject` names its values in an error. */
export const makeCodec = (subject: string, declared: PayloadSchema): Codec => {
  const schema = (Schema.isSchema(declared) ? declared : Schema.Struct(declared)) as Plain
  const isExact = isAlwaysExact(schema.ast)
  const validate = Schema.decodeUnknownResult(Schema.toType(schema))
  const asJson = Schema.toCodecJson(schema)
  const [encodeUnchecked, decodePlain] = convertersOf(asJson)
  let marked: ReturnType<typeof convertersOf> | undefined
  const marking = (): NonNullable<typeof marked> =>
    (marked ??= convertersOf(Schema.make<Plain>(markingUndefined(asJson.ast))))

  const decodeBare: Convert<Schema.Json, unknown> = (json, options) => {
    const plain = decodePlain(json, options)
    return Result.isSuccess(plain) ? plain : Result.orElse(marking()[1](json, options), () => plain)
  }

  const decode: Convert<Schema.Json, unknown> = (json, options) => {
    if (json === anyValue) return decodeBare(sampleOf(toEncoded(asJson.ast)), unchecked)
    if (!isMarked(json)) return decodeBare(json, options)
    if (!json.withheld) return decodeBare(json.value, options)
    return Result.map(decodeBare(json.value, { ...options, ...unchecked }), (value) => {
      for (const [, standIn] of redactedIn(value)) standIns.add(standIn)
      return value
    })
  }

  /**
   * Gives the JSON to store, if the JSON decodes to the value. Plain data has no `Redacted`, so it is not searched for
   * secrets.
   */
  const verify = (value: unknown, json: Schema.Json): Result.Result<Schema.Json, CodecError> =>
    Result.flatMap(decodeBare(json), (back) => {
      if (isSameData(value, back)) return Result.succeed(mark(json, []))
      const [change] = compare(schema.ast, value, back)
      return change ? Result.fail(changed(change)) : Result.succeed(mark(json, secretPaths(back, json)))
    })

  /**
   * Encodes a value in which `null` and `undefined` differ. A key that is `undefined` is left out if that is exact, or
   * else marked.
   */
  const encodeUndefined = (value: unknown): Result.Result<Schema.Json, CodecError> =>
    Result.flatMap(marking()[0](value), (json) =>
      Result.orElse(verify(value, withoutKeys(json, isMarker)), () => verify(value, json))
    )

  const encodeAnyDepth = guarded((value: unknown) =>
    isExact
      ? Result.map(encodeUnchecked(value), (json) => mark(json, []))
      : Result.flatMap(encodeUnchecked(value), (json) =>
          Result.orElse(verify(value, json), () =>
            Result.mapError(encodeUndefined(value), (error) => ({ ...error, inexact: json }))
          )
        )
  )

  const meansSame = (stored: Schema.Json, value: unknown): boolean => {
    // A stored field that the Schema no longer has is a difference, unless it had no value.
    const strict = { onExcessProperty: "error" } as const
    const old = Result.orElse(decode(stored, strict), () => decode(withoutKeys(stored, Predicate.isNull), strict))
    // Format 1 stored `undefined` as `null`.
    const isOldNull = ({ back, given, wasAbsent }: Change): boolean =>
      given === undefined && back === null && !wasAbsent
    return Result.isSuccess(old) && compare(schema.ast, value, old.success).every(isOldNull)
  }

  let hasSecret: boolean | undefined
  const isSecret = (): boolean => (hasSecret ??= declaresSecret(schema.ast))

  /** A value that does not fit may hold a stand-in, which is encoded all the same, or a `Redacted` that is not declared. */
  const encodeMisfit = (value: unknown, error: CodecError): Result.Result<Schema.Json, CodecError> => {
    if (error._tag !== "Invalid") return Result.fail(error)
    if (!redactedIn(value).some(([, secret]) => standIns.has(secret)))
      return Result.fail(isSecret() ? error : explainRedacted(subject, value, error))
    return Result.map(encodeUnchecked(value, unchecked), (json) => mark(json, secretPaths(value, json)))
  }

  const is = Schema.is(schema)
  return {
    // A value that is too deep to check counts as valid, so that `encode` can say what is wrong.
    is: (value) => unlessOverflow(() => is(value), constTrue),
    check: guarded((value) =>
      Result.flatMap(Result.mapError(validate(value), invalid), (checked) => {
        const [change] = isExact || isSameData(value, checked) ? [] : compare(schema.ast, value, checked)
        return change ? Result.fail(changed(change)) : Result.succeed(checked)
      })
    ),
    encode(value) {
      const excess = excessOf(schema.ast, value)
      if (excess !== undefined) return Result.fail(excess)
      const result = encodeAnyDepth(value)
      if (Result.isSuccess(result)) return isTooDeep(result.success) ? failTooDeep() : result
      return unlessOverflow(
        () => encodeMisfit(value, result.failure),
        () => result
      )
    },
    encodeAnyDepth,
    encodeUnchecked: guarded(encodeUnchecked),
    decode: guarded(decode),
    matches: (stored, value, json) =>
      isSameData(stored, isMarked(stored) && stored.withheld ? withholdSecrets(json) : json) ||
      unlessOverflow(() => meansSame(stored, value), constFalse),
    declaresSecret: isSecret,
    schema
  }
}

/** The codec of a result. With no Schema the result is nothing, and the types refuse code that gives something. */
export const makeResultCodec = (owner: string, declared: Plain | undefined): Codec =>
  makeCodec(`The result of ${owner}`, declared ?? Schema.Void)
