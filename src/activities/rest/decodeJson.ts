// Decodes a reply's JSON by a Schema without rounding large integers. A "place" is a position in the JSON, and the
// Schema at that position decides whether an integer becomes a number, a `bigint` or a string.
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import { identity, memoize } from "effect/Function"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as SchemaAST from "effect/SchemaAST"
import * as SchemaIssue from "effect/SchemaIssue"
import * as SchemaTransformation from "effect/SchemaTransformation"
import { isUnsafe } from "../../internal/numbers.ts"
import { oneLine } from "../../internal/text.ts"
import { copyNode, mapChildren } from "../../internal/undefinedJson.ts"
import type { Plain } from "../../runtime/model/codec.ts"
import { fitsDouble, integerOf, parseJson, toExact } from "./integers.ts"

// Until its place is known, a large integer is a symbol with its digits as the description. Parsed JSON has no other
// symbols, and no Schema for an object or a string accepts one by mistake.

/** For each placeholder that a Schema has been tried on, whether every such Schema would have rounded its integer. */
const isRefused = new WeakMap<symbol, boolean>()

const accept = (placeholder: symbol): string => {
  isRefused.set(placeholder, false)
  return placeholder.description!
}

/** An integer that a number would round stays a symbol, which its Schema then refuses. */
const toNumber = (input: unknown): unknown => {
  if (!Predicate.isSymbol(input)) return input
  if (fitsDouble(input.description!)) return Number(input.description)
  if (!isRefused.has(input)) isRefused.set(input, true)
  return input
}

/** Converts an integer to its digits, for a string and also for a `bigint`, which Effect decodes from digits. */
const toDigits = (input: unknown, { takesNumber, type }: Place): unknown => {
  if (!Predicate.isSymbol(input))
    return type === "bigint" && Number.isSafeInteger(input) && !takesNumber?.(input) ? `${input}` : input
  const source = accept(input)
  return fitsDouble(source) && takesNumber?.(Number(source)) ? Number(source) : `${integerOf(source)}`
}

const mapPlaceholders = (input: unknown, f: (placeholder: symbol) => unknown): unknown => {
  if (Predicate.isSymbol(input)) return f(input)
  if (Array.isArray(input)) return input.map((item) => mapPlaceholders(item, f))
  return Predicate.isObject(input) ? Record.map(input, (item) => mapPlaceholders(item, f)) : input
}

const toUnknown = (input: unknown): unknown => mapPlaceholders(input, (each) => toExact(accept(each)))

/** What is known of a place in the JSON from the Schemas that it is decoded to. */
interface Place {
  readonly type?: "bigint" | "number" | "unknown" | undefined
  /** Whether another member of its union takes this number as it is, and so keeps it. */
  readonly takesNumber?: (value: unknown) => boolean
}

const typeOf = (ast: SchemaAST.AST): Place["type"] => {
  if (SchemaAST.isBigInt(ast) || (SchemaAST.isLiteral(ast) && Predicate.isBigInt(ast.literal))) return "bigint"
  return SchemaAST.isNumber(ast) ? "number" : SchemaAST.isUnknown(ast) ? "unknown" : undefined
}

const converting = (ast: SchemaAST.AST, decode: (input: unknown) => unknown): SchemaAST.AST =>
  SchemaAST.decodeTo(
    copyNode(SchemaAST.unknown, { context: ast.context }),
    ast,
    SchemaTransformation.transform({ decode, encode: identity })
  )

const adaptPart = memoize((ast: SchemaAST.AST): SchemaAST.AST => adapt(ast, {}))

/** Puts a conversion before each place in a Schema's JSON form that a large integer can go to. */
const adapt = (ast: SchemaAST.AST, outer: Place): SchemaAST.AST => {
  const place = { ...outer, type: typeOf(ast) ?? outer.type }
  if (ast.encoding !== undefined) return mapChildren(ast, (json) => adapt(json, place))
  const digits = (input: unknown): unknown => toDigits(input, place)
  switch (ast._tag) {
    case "Number":
      return converting(ast, toNumber)
    case "String":
    case "TemplateLiteral":
      // `NumberFromString` would round the digits.
      return converting(ast, place.type === "number" ? toNumber : digits)
    case "Literal":
      if (place.type === "bigint") return converting(ast, digits)
      return isUnsafe(ast.literal) ? converting(ast, toNumber) : ast
    case "Any":
      return converting(ast, toUnknown)
    case "Declaration":
      // The JSON form of `Unknown` is `Json`, which has no `bigint`.
      return place.type === "unknown"
        ? converting(copyNode(SchemaAST.unknown, { context: ast.context }), toUnknown)
        : converting(ast, (input) => mapPlaceholders(input, toNumber))
    case "Union": {
      const takesNumber = place.takesNumber ?? Schema.is(Schema.make<Plain>(SchemaAST.toEncoded(ast)))
      return mapChildren(ast, (member) => adapt(member, { ...place, takesNumber }))
    }
    case "Objects":
      // A struct without fields passes its input on.
      if (ast.propertySignatures.length + ast.indexSignatures.length === 0) return converting(ast, toUnknown)
      return mapChildren(ast, adaptPart)
    default:
      return mapChildren(ast, adaptPart)
  }
}

const plainDecoder = memoize((schema: Plain) => Schema.decodeUnknownEffect(Schema.toCodecJson(schema)))

const exactDecoder = memoize((schema: Plain) =>
  Schema.decodeUnknownEffect(Schema.make<Plain>(adaptPart(Schema.toCodecJson(schema).ast)))
)

/**
 * Decodes JSON that has placeholders. When a union's member refuses an integer, a looser member may match and drop it.
 * That fails here, if the rounded integer would have given another result.
 */
const decodeExactly = Effect.fnUntraced(function* (schema: Plain, json: unknown, placeholders: ReadonlyArray<symbol>) {
  const decoded = yield* Effect.result(exactDecoder(schema)(json))
  const refused = placeholders.find((each) => isRefused.get(each))
  if (refused === undefined) return yield* Effect.fromResult(decoded)
  if (Result.isSuccess(decoded)) {
    const rounded = mapPlaceholders(json, (each) => (isRefused.get(each) ? Number(each.description) : each))
    const otherwise = yield* Effect.orElseSucceed(exactDecoder(schema)(rounded), () => decoded.success)
    if (Equal.equals(decoded.success, otherwise)) return decoded.success
  }
  const message = `The integer ${oneLine(refused.description!, 50)} is too large for a number, which would round it. Use Schema.BigInt or Schema.String. ${Result.isFailure(decoded) ? decoded.failure.message : ""}`
  return yield* new Schema.SchemaError(new SchemaIssue.InvalidValue({ message }))
})

/**
 * Parses JSON, or throws, and gives the Effect that decodes it. With `rounds`, large integers are rounded as in format
 * 1.
 */
export const decodeJson = (
  schema: Plain,
  text: string,
  rounds: boolean
): Effect.Effect<unknown, Schema.SchemaError> => {
  if (rounds) return plainDecoder(schema)(JSON.parse(text))
  const placeholders: Array<symbol> = []
  const json = parseJson(text, (source) => {
    const placeholder = Symbol(source)
    placeholders.push(placeholder)
    return placeholder
  })
  if (placeholders.length > 0) return decodeExactly(schema, json, placeholders)
  // `Schema.BigInt` must accept a small integer too, which only the exact decoder converts for it.
  return Effect.catch(plainDecoder(schema)(json), () => exactDecoder(schema)(json))
}
