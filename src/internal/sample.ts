// Makes up the simplest JSON that has the shape of a Schema's encoded side. It need not pass the Schema's checks.
import type * as Schema from "effect/Schema"
import * as AST from "effect/SchemaAST"

/** A recursive Schema is followed to this depth. */
const deepest = 20

/** The text `"1"` also reads as a number, a `bigint` and a date. A loop that steps by a size of 0 would never end. */
export const sampleOf = (ast: AST.AST, depth = 0): Schema.Json => {
  const part = (inner: AST.AST): Schema.Json => (depth < deepest ? sampleOf(inner, depth + 1) : null)
  switch (ast._tag) {
    case "String":
      return "1"
    case "Number":
      return 1
    case "Boolean":
      return true
    case "Literal":
      return ast.literal as Schema.Json
    case "Enum":
      return ast.enums[0]?.[1] ?? null
    case "Union":
      return ast.types[0] ? part(ast.types[0]) : null
    case "Suspend":
      return part(ast.thunk())
    case "Arrays":
      return ast.elements.filter((element) => !AST.isOptional(element)).map(part)
    case "Objects":
      return Object.fromEntries(
        ast.propertySignatures.flatMap(({ name, type }) => (AST.isOptional(type) ? [] : [[name, part(type)]]))
      )
    default:
      return null
  }
}
