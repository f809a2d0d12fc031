// Effect writes `undefined` as `null`, so where a Schema allows both, it reads back as `null`. This JSON keeps them apart.
import { memoize } from "effect/Function"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import * as AST from "effect/SchemaAST"
import * as SchemaGetter from "effect/SchemaGetter"

/** A copy of a Schema's node, with some of its parts replaced. */
export const copyNode = <A extends AST.AST>(ast: A, changes: Partial<A>): A =>
  Object.assign(Object.create(Object.getPrototypeOf(ast)), ast, changes)

/**
 * A copy of a Schema's node, with each node directly inside it replaced. For an encoding, the replaced node is its JSON
 * side.
 */
export const mapChildren = (ast: AST.AST, f: (child: AST.AST) => AST.AST): AST.AST => {
  if (ast.encoding !== undefined) {
    const { to, transformation } = ast.encoding.at(-1)!
    return copyNode(ast, { encoding: ast.encoding.with(-1, new AST.Link(f(to), transformation)) as never })
  }
  switch (ast._tag) {
    case "Union":
      return copyNode(ast, { types: ast.types.map((member) => f(member)) })
    case "Arrays":
      return copyNode(ast, { elements: ast.elements.map((item) => f(item)), rest: ast.rest.map((item) => f(item)) })
    case "Objects":
      return copyNode(ast, {
        propertySignatures: ast.propertySignatures.map(({ name, type }) => new AST.PropertySignature(name, f(type))),
        indexSignatures: ast.indexSignatures.map(({ parameter, type }) => new AST.IndexSignature(parameter, f(type)))
      })
    case "Suspend":
      return new AST.Suspend(() => f(ast.thunk()), ast.annotations, ast.checks, undefined, ast.context)
    default:
      return ast
  }
}

/** The JSON that stands for `undefined`. It is stored, so it can never change. */
const Marker = Schema.Struct({ $undefined: Schema.Literal(true) })

const toMarker = Schema.link<undefined>()(Marker, {
  decode: SchemaGetter.succeed(undefined),
  encode: SchemaGetter.succeed({ $undefined: true })
})

/** A Schema's JSON form, with `{ "$undefined": true }` in place of the `null` for `undefined`. */
export const markingUndefined: (ast: AST.AST) => AST.AST = memoize((ast: AST.AST) =>
  ast._tag === "Undefined" && ast.encoding?.length === 1 && ast.encoding[0].to._tag === "Null"
    ? copyNode(ast, { encoding: [toMarker] })
    : mapChildren(ast, markingUndefined)
)

/** A copy of JSON without the keys whose values pass a test. */
export const withoutKeys = (json: Schema.Json, test: (value: unknown) => boolean): Schema.Json =>
  JSON.parse(
    JSON.stringify(json, function (this: unknown, key, value: unknown) {
      return key !== "" && !Array.isArray(this) && test(value) ? undefined : value
    })
  )

/** Whether a part of JSON stands for `undefined`. */
export const isMarker = (value: unknown): boolean => Predicate.hasProperty(value, "$undefined")
