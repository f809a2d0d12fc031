// Finds each `Redacted` in a value and in a Schema. A `Redacted` that its own Schema encrypts is no longer a secret
// once encoded.
import * as Base64 from "effect/encoding/Base64"
import * as Base64Url from "effect/encoding/Base64Url"
import * as Hex from "effect/encoding/Hex"
import * as Predicate from "effect/Predicate"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import type * as AST from "effect/SchemaAST"
import { field } from "./errors.ts"
import type { Path } from "./secrets.ts"

const partsOf = (value: object): Array<readonly [string, unknown]> => {
  if (ArrayBuffer.isView(value)) return []
  if (value instanceof Map || value instanceof Set) return [["entries", [...value]]]
  return Predicate.isError(value) ? [...Object.entries(value), ["cause", value.cause]] : Object.entries(value)
}

/** The parts of a value that pass a test, with their paths. */
const findIn = <A>(root: unknown, test: (part: unknown) => part is A): Array<readonly [Path, A]> => {
  const [found, path, ancestors] = [new Array<readonly [Path, A]>(), new Array<string>(), new Set<object>()]
  const visit = (value: unknown): void => {
    if (test(value)) return void found.push([[...path], value])
    if (!Predicate.isObjectKeyword(value) || ancestors.has(value)) return
    ancestors.add(value)
    for (const [key, part] of partsOf(value)) {
      path.push(key)
      visit(part)
      path.pop()
    }
    ancestors.delete(value)
  }
  visit(root)
  return found
}

/** Each `Redacted` in a value, with its path. */
export const redactedIn = (value: unknown): Array<readonly [Path, Redacted.Redacted<unknown>]> =>
  findIn(value, Redacted.isRedacted)

/** Whether anyone could read a secret from a text. */
const reveals = (text: string, secret: string): boolean =>
  [secret.trim(), JSON.stringify(secret), encodeURIComponent(secret.toWellFormed())]
    .concat([Base64, Base64Url, Hex].map(({ encode }) => encode(secret)))
    .some((spelling) => text.toLowerCase().includes(spelling.toLowerCase()))

/**
 * Where a secret lies in JSON. If a Schema has given the JSON another shape, the whole reshaped part counts as the
 * secret.
 */
const locate = (json: unknown, path: Path, secret: unknown): Array<Path> => {
  let part = json
  for (const [depth, key] of path.entries()) {
    if (!Predicate.isObjectKeyword(part) || !Object.hasOwn(part, key)) return [path.slice(0, depth)]
    part = Reflect.get(part, key)
  }
  return Predicate.isString(secret) && Predicate.isString(part) && !reveals(part, secret) ? [] : [path]
}

/** The parts of a value's JSON that hold what the value keeps in a `Redacted`. A copy of a secret counts too. */
export const secretPaths = (value: unknown, json: Schema.Json): Array<Path> => {
  const found = redactedIn(value).map(([path, redacted]) => [path, Redacted.value(redacted)] as const)
  if (found.length === 0) return []
  const secrets = new Set(found.map(([, secret]) => secret))
  const copies = findIn(json, (part): part is string => Predicate.isString(part) && part !== "" && secrets.has(part))
  const paths = [...found.flatMap(([path, secret]) => locate(json, path, secret)), ...copies.map(([path]) => path)]
  return [...new Map(paths.map((path) => [JSON.stringify(path), path])).values()]
}

const readableEncodings = new Set(
  [
    Schema.StringFromBase64,
    Schema.StringFromBase64Url,
    Schema.StringFromHex,
    Schema.StringFromUriComponent,
    Schema.Trim
  ].map(({ ast }) => ast.encoding![0].transformation)
)

/** Whether a Schema turns text into other text by a function of the user's. */
const mayEncrypt = (ast: AST.AST): boolean =>
  ast._tag === "String" && ast.encoding?.some(({ transformation }) => !readableEncodings.has(transformation)) === true

const childrenOf = (ast: AST.AST): ReadonlyArray<AST.AST> => {
  switch (ast._tag) {
    case "Declaration":
      return ast.typeParameters
    case "Union":
      return ast.types
    case "Arrays":
      return [...ast.elements, ...ast.rest]
    case "Objects":
      return [...ast.propertySignatures, ...ast.indexSignatures].map(({ type }) => type)
    case "Suspend":
      return [ast.thunk()]
    default:
      return []
  }
}

/** A recursive Schema that a function builds has no last node, so the search ends after this many nodes. */
const mostNodes = 10_000

/** Whether a Schema has a `Redacted` that it encodes in a readable form. */
export const declaresSecret = (root: AST.AST): boolean => {
  const nodes = new Set([root])
  for (const ast of nodes) {
    const below = [...childrenOf(ast), ...(ast.encoding ?? []).map(({ to }) => to)]
    if (field(ast.annotations?.representation, "id") === "effect/schema/Redacted") {
      if (!below.some(mayEncrypt)) return true
    } else if (nodes.size < mostNodes) for (const node of below) nodes.add(node)
  }
  return false
}
