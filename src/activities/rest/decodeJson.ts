// Decodes a reply's JSON by a Schema, so that each large integer takes the exact form that its place asks for.
import * as Effect from "effect/Effect"
import { identity, memoize } from "effect/Function"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import * as Schema from "effect/Schema"
import * as SchemaAST from "effect/SchemaAST"
import * as SchemaGetter from "effect/SchemaGetter"
import * as SchemaIssue from "effect/SchemaIssue"
import * as SchemaTransformation from "effect/SchemaTransformation"
import { oneLine } from "../../internal/text.ts"
import type { Plain } from "../../runtime/model/codec.ts"
import { fitsDouble, integerOf, isUnsafe, mayHaveLargeInteger, parseJson, toExact } from "./integers.ts"

// Until its place is known, a large integer is a symbol that is described by its text. JSON has no other symbols, and
// no Schema for an object or a string takes one by mistake.
const toPlaceholder = (source: string): symbol => Symbol(source)

/** Gives what a place is to decode, or the issue with it. */
type Convert = (input: unknown) => unknown

const tooLarge = (source: string, advice: string): SchemaIssue.Issue =>
  new SchemaIssue.InvalidValue({
    message: `The integer ${oneLine(source, 50)} is too large for a number, which would round it. ${advice}`
  })

const toNumber: Convert = (input) => {
  if (!Predicate.isSymbol(input)) return input
  const source = input.description!
  return fitsDouble(source) ? Number(source) : tooLarge(source, "Use Schema.BigInt or Schema.String")
}

/** Effect reads a `bigint` from a string of digits, so that is the form for both. */
const toDigits =
  ({ besideNumber, type }: Place): Convert =>
  (input) => {
    if (Predicate.isSymbol(input)) {
      const source = input.description!
      return besideNumber && fitsDouble(source) ? Number(source) : `${integerOf(source)}`
    }
    return type === "bigint" && !besideNumber && Number.isSafeInteger(input) ? `${input}` : input
  }

const mapPlaceholders = (input: unknown, f: (source: string) => unknown): unknown => {
  if (Predicate.isSymbol(input)) return f(input.description!)
  if (Array.isArray(input)) return input.map((item) => mapPlaceholders(item, f))
  return Predicate.isObject(input) ? Record.map(input, (item) => mapPlaceholders(item, f)) : input
}

const toUnknown: Convert = (input) => mapPlaceholders(input, toExact)

const toJson: Convert = (input) => {
  let issue: SchemaIssue.Issue | undefined
  const json = mapPlaceholders(input, (source) =>
    fitsDouble(source) ? Number(source) : (issue ??= tooLarge(source, "Use Schema.Unknown, which takes a bigint"))
  )
  return issue ?? json
}

/** What is known of a place in the JSON from the Schemas that it is decoded to. */
interface Place {
  readonly type?: "bigint" | "number" | "unknown" | undefined
  /** Another member of its union takes numbers, and keeps those that it can hold. */
  readonly besideNumber?: boolean
}

const typeOf = (ast: SchemaAST.AST): Place["type"] => {
  if (SchemaAST.isBigInt(ast) || (SchemaAST.isLiteral(ast) && Predicate.isBigInt(ast.literal))) return "bigint"
  return SchemaAST.isNumber(ast) ? "number" : SchemaAST.isUnknown(ast) ? "unknown" : undefined
}

const takesNumbers = (encoded: SchemaAST.AST): boolean =>
  SchemaAST.isNumber(encoded) || (SchemaAST.isUnion(encoded) && encoded.types.some(takesNumbers))

const copy = <A extends SchemaAST.AST>(ast: A, changes: Partial<A>): A =>
  Object.assign(Object.create(Object.getPrototypeOf(ast)), ast, changes)

const converting = (ast: SchemaAST.AST, convert: Convert): SchemaAST.AST => {
  const decode = SchemaGetter.transformEffect((input) => {
    const output = convert(input)
    return SchemaIssue.isIssue(output) ? Effect.fail(output) : Effect.succeed(output)
  })
  const transformation = new SchemaTransformation.Transformation(decode, SchemaGetter.transform(identity))
  return SchemaAST.decodeTo(copy(SchemaAST.unknown, { context: ast.context }), ast, transformation)
}

const adaptPart = memoize((ast: SchemaAST.AST): SchemaAST.AST => adapt(ast, {}))

/** Puts a conversion before each place in a Schema's JSON form that a large integer can go to. */
const adapt = (ast: SchemaAST.AST, outer: Place): SchemaAST.AST => {
  const place = { ...outer, type: typeOf(ast) ?? outer.type }
  if (ast.encoding !== undefined) {
    const { to, transformation } = ast.encoding.at(-1)!
    const encoding = ast.encoding.with(-1, new SchemaAST.Link(adapt(to, place), transformation))
    return copy(ast, { encoding: encoding as unknown as SchemaAST.Encoding })
  }
  switch (ast._tag) {
    case "Number":
      return converting(ast, toNumber)
    case "String":
    case "TemplateLiteral":
      // `NumberFromString` would round the digits.
      return converting(ast, place.type === "number" ? toNumber : toDigits(place))
    case "Literal":
      if (place.type === "bigint") return converting(ast, toDigits(place))
      return isUnsafe(ast.literal) ? converting(ast, toNumber) : ast
    case "Any":
      return converting(ast, toUnknown)
    case "Declaration":
      // The JSON form of `Unknown` is `Json`, which has no `bigint`.
      return place.type === "unknown"
        ? converting(copy(SchemaAST.unknown, { context: ast.context }), toUnknown)
        : converting(ast, toJson)
    case "Union": {
      const besideNumber = place.besideNumber || takesNumbers(SchemaAST.toEncoded(ast))
      return copy(ast, { types: ast.types.map((member) => adapt(member, { ...place, besideNumber })) })
    }
    case "Arrays":
      return copy(ast, { elements: ast.elements.map(adaptPart), rest: ast.rest.map(adaptPart) })
    case "Objects":
      // A struct without fields passes its input on.
      if (ast.propertySignatures.length + ast.indexSignatures.length === 0) return converting(ast, toUnknown)
      return copy(ast, {
        propertySignatures: ast.propertySignatures.map(
          ({ name, type }) => new SchemaAST.PropertySignature(name, adaptPart(type))
        ),
        indexSignatures: ast.indexSignatures.map(
          ({ parameter, type }) => new SchemaAST.IndexSignature(parameter, adaptPart(type))
        )
      })
    case "Suspend":
      return new SchemaAST.Suspend(() => adaptPart(ast.thunk()), ast.annotations, ast.checks, undefined, ast.context)
    default:
      return ast
  }
}

const plainDecoder = memoize((schema: Plain) => Schema.decodeUnknownEffect(Schema.toCodecJson(schema)))

const exactDecoder = memoize((schema: Plain) =>
  Schema.decodeUnknownEffect(Schema.make<Plain>(adaptPart(Schema.toCodecJson(schema).ast)))
)

/** Throws if the text is not JSON. Otherwise it gives the Effect that decodes it. */
export const decodeJson = (
  schema: Plain,
  text: string,
  rounds: boolean
): Effect.Effect<unknown, Schema.SchemaError> => {
  if (rounds) return plainDecoder(schema)(JSON.parse(text))
  if (mayHaveLargeInteger(text)) return exactDecoder(schema)(parseJson(text, toPlaceholder))
  const json: unknown = JSON.parse(text)
  // An id for `Schema.BigInt` may also be small.
  return Effect.catch(plainDecoder(schema)(json), () => exactDecoder(schema)(json))
}
