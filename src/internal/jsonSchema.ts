// Describes a Schema as a JSON Schema, so that another process can check JSON against it.
import { memoize } from "effect/Function"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import * as Schema from "effect/Schema"
import type * as AST from "effect/SchemaAST"
import { field } from "./errors.ts"
import { copyNode, mapChildren } from "./undefinedJson.ts"

const isoDate = Schema.String.check(Schema.isPattern(/^\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])/u)).ast

const dates: ReadonlyArray<unknown> = ["Date", "DateTimeUtc", "DateTimeZoned"].map((name) => `effect/schema/${name}`)

/** Effect describes an encoded date as any string. A date with a transformation of the user's may have any form. */
const describingDates: (ast: AST.AST) => AST.AST = memoize((ast: AST.AST) =>
  ast.encoding === undefined && dates.includes(field(ast.annotations?.representation, "id"))
    ? copyNode(isoDate, { context: ast.context })
    : mapChildren(ast, describingDates)
)

/** The keywords that check nothing, and that may hold any value or text of the user's. */
const annotations = ["title", "description", "default", "examples"]

/** The keywords whose values have names of the user's as their keys. */
const byName = ["properties", "patternProperties", "definitions"]

const withoutAnnotations = (json: unknown): unknown => {
  if (Array.isArray(json)) return json.map(withoutAnnotations)
  if (!Predicate.isObject(json)) return json
  return Record.map(
    Record.filter(json, (_, keyword) => !annotations.includes(keyword)),
    (value, keyword) =>
      byName.includes(keyword)
        ? Record.map(value as Record<string, unknown>, withoutAnnotations)
        : withoutAnnotations(value)
  )
}

/**
 * Makes the JSON Schema of a Schema, without defaults, examples, descriptions or the checks that are functions. It
 * throws if Effect cannot make a JSON Schema.
 */
export const toJsonSchema = (schema: Schema.Top): Schema.Json =>
  withoutAnnotations(
    Schema.toJsonSchemaDocument(Schema.make(describingDates(schema.ast)), { onExcessProperty: "error" })
  ) as Schema.Json
