// Finds where a value differs from what its own JSON decodes to. Two members of a union may share a JSON form, a
// transformation may lose something, and `undefined` is written as `null`.
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import { memoize } from "effect/Function"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import * as AST from "effect/SchemaAST"
import * as SchemaGetter from "effect/SchemaGetter"
import type { Path } from "./secrets.ts"

/** A part of a value that came back as something else. */
export interface Change {
  readonly path: Path
  readonly given: unknown
  readonly back: unknown
  /** Set if the part's key was not there at all, as opposed to being `undefined`. */
  readonly wasAbsent?: boolean
}

type Fields = Readonly<Record<string, unknown>>

const isPlain = (value: unknown): value is Fields =>
  Predicate.isObject(value) && Object.getPrototypeOf(value) === Object.prototype

const keysOf = (a: object, b: object): Array<string> => [...new Set([...Object.keys(a), ...Object.keys(b)])]

const own = (fields: object, key: string): unknown => (Object.hasOwn(fields, key) ? (fields as Fields)[key] : undefined)

type Pair = readonly [unknown, unknown]

/** Compares `levels` deep, and adds each deeper pair of values to `rest`, once. */
const isSameTo = (a: unknown, b: unknown, levels: number, rest: Array<Pair>): boolean => {
  if (a === b) return true
  if (levels === 0) {
    if (!rest.some((pair) => Object.is(pair[0], a) && Object.is(pair[1], b))) rest.push([a, b])
    return true
  }
  if (Array.isArray(a))
    return Array.isArray(b) && a.length === b.length && b.every((item, i) => isSameTo(a[i], item, levels - 1, rest))
  if (!isPlain(a) || !isPlain(b)) return false
  for (const key in a) if (!isSameTo(a[key], own(b, key), levels - 1, rest)) return false
  for (const key in b) if (b[key] !== undefined && !Object.hasOwn(a, key)) return false
  return true
}

/**
 * Whether two values are the same plain data, however deep. The order of keys does not count, nor does a key that is
 * `undefined`.
 */
export const isSameData = (a: unknown, b: unknown): boolean => {
  const pairs: Array<Pair> = [[a, b]]
  for (const pair of pairs) if (!isSameTo(pair[0], pair[1], 1024, pairs)) return false
  return true
}

const accepts = memoize((ast: AST.AST) => Schema.is(Schema.make<Schema.Top>(ast)))

/** How a declared type, such as a class or an `Option`, is taken apart on its way to JSON. */
const linkOf = memoize((ast: AST.Declaration): Option.Option<AST.Link> => {
  const link = ast.annotations?.toCodecJson ?? ast.annotations?.toCodec
  const parameters = ast.typeParameters.map((parameter) => Schema.make<Schema.Top>(parameter))
  return Predicate.isFunction(link) ? Option.fromUndefinedOr(link(parameters) as AST.Link) : Option.none()
})

const takeApart = ({ transformation }: AST.Link, value: unknown): unknown => {
  if (transformation._tag !== "Transformation") return value
  const encode: SchemaGetter.Getter<unknown, unknown> = transformation.encode as never
  return Option.getOrUndefined(Effect.runSync(SchemaGetter.run(encode, Option.some(value), {})))
}

/** `Schema.Defect` promises a description of a value, and not the value. */
const defects = new Set(
  [false, true].flatMap((includeStack) =>
    [false, true].map((excludeCause) => Schema.Defect({ includeStack, excludeCause }).ast.encoding![0].transformation)
  )
)

const isDefect = ({ encoding }: AST.AST): boolean => encoding !== undefined && defects.has(encoding[0].transformation)

/** An instance of a class counts as its fields, unless JSON would write something else for it. */
const hasOnlyFields = (value: unknown): value is object =>
  Object.prototype.toString.call(value) === "[object Object]" && !Predicate.hasProperty(value, "toJSON")

const compareData = (given: unknown, back: unknown, path: Path, found: Array<Change>): void => {
  if (given === back || Object.is(given, back)) return
  const areLists = Array.isArray(given) && Array.isArray(back) && given.length === back.length
  if (!areLists && !(hasOnlyFields(given) && hasOnlyFields(back))) return void found.push({ path, given, back })
  for (const key of keysOf(given, back)) compareData(own(given, key), own(back, key), [...path, key], found)
}

/** A class with no JSON form of its own is compared by its equality, or else by its text and its fields. */
const compareOpaque = (given: unknown, back: unknown, path: Path, found: Array<Change>): void => {
  const isSame = Equal.isEqual(given)
    ? Equal.equals(given, back)
    : isSameData(given, back) ||
      (!isPlain(given) &&
        String(given) === String(back) &&
        isDeepEqual({ ...(given as object) }, { ...(back as object) }))
  if (!isSame) found.push({ path, given, back })
}

const isDeepEqual = (a: object, b: object): boolean => isSameData(a, b) || Equal.equals(a, b)

/** Keys that the Schema does not declare are no part of the value. */
const compareFields = (ast: AST.Objects, given: Fields, back: Fields, path: Path, found: Array<Change>): void => {
  const declared = new Map(ast.propertySignatures.map(({ name, type }) => [name as string, type]))
  const others = ast.indexSignatures.length === 0 ? [] : keysOf(given, back).filter((key) => !declared.has(key))
  for (const key of [...declared.keys(), ...others]) {
    const field = declared.get(key)
    const type = field ?? ast.indexSignatures.find(({ parameter }) => acceptsKey(parameter, key))?.type
    if (type === undefined) continue
    const [a, b] = field ? [given[key], back[key]] : [own(given, key), own(back, key)]
    if (a !== undefined || isDefect(type)) compareAt(type, a, b, [...path, key], found)
    else if (b !== undefined) found.push({ path: [...path, key], given: a, back: b, wasAbsent: !(key in given) })
  }
}

const acceptsKey = (parameter: AST.AST, key: string): boolean =>
  accepts(parameter)(key) || accepts(parameter)(Number(key))

const compareItems = (
  ast: AST.Arrays,
  given: Array<unknown>,
  back: Array<unknown>,
  path: Path,
  found: Array<Change>
) => {
  const [repeated, ...last] = ast.rest
  for (const [index, item] of given.entries()) {
    const type = ast.elements[index] ?? last[index - given.length + last.length] ?? repeated!
    compareAt(type, item, back[index], [...path, String(index)], found)
  }
}

const membersOf = (ast: AST.AST): ReadonlyArray<AST.AST> =>
  ast._tag === "Union" ? ast.types.flatMap(membersOf) : ast._tag === "Suspend" ? membersOf(ast.thunk()) : [ast]

const compareAt = (ast: AST.AST, given: unknown, back: unknown, path: Path, found: Array<Change>): void => {
  if ((given === back && !Predicate.isObjectKeyword(given)) || isDefect(ast)) return
  switch (ast._tag) {
    case "Void":
      return
    case "Suspend":
      return compareAt(ast.thunk(), given, back, path, found)
    case "Union": {
      // The first member that fits may declare fewer fields than another member that fits. A declared type has all its
      // fields.
      const members = membersOf(ast).filter((member) => accepts(member)(given))
      const declared = members.filter(AST.isDeclaration)
      return (declared.length > 0 ? declared : members).forEach((member) => compareAt(member, given, back, path, found))
    }
    case "Objects":
      if (ast.propertySignatures.length + ast.indexSignatures.length === 0 || !Predicate.isObject(back)) break
      return compareFields(ast, given as Fields, back as Fields, path, found)
    case "Arrays":
      if (!Array.isArray(back) || back.length !== (given as Array<unknown>).length) break
      return compareItems(ast, given as Array<unknown>, back, path, found)
    case "Declaration": {
      const link = linkOf(ast)
      if (given === back && ast.typeParameters.length === 0) return
      if (!accepts(ast)(back)) return void found.push({ path, given, back })
      if (Redacted.isRedacted(given) && Redacted.isRedacted(back))
        return compareAt(ast.typeParameters[0] ?? AST.any, Redacted.value(given), Redacted.value(back), path, found)
      if (Option.isNone(link)) return compareOpaque(given, back, path, found)
      return compareAt(link.value.to, takeApart(link.value, given), takeApart(link.value, back), path, found)
    }
  }
  compareData(given, back, path, found)
}

/** Compares a value that fits a Schema with what has become of it. */
export const compare = (ast: AST.AST, given: unknown, back: unknown): Array<Change> => {
  const found: Array<Change> = []
  compareAt(ast, given, back, [], found)
  return found
}

/** Whether every value of a Schema comes back as it was, so that no value need be compared. */
export const isAlwaysExact = (ast: AST.AST): boolean => {
  if (ast.encoding !== undefined) return false
  switch (ast._tag) {
    case "Objects":
      return (
        ast.propertySignatures.length > 0 &&
        ast.indexSignatures.length === 0 &&
        ast.propertySignatures.every(({ type }) => isAlwaysExact(type))
      )
    case "Arrays":
      return [...ast.elements, ...ast.rest].every(isAlwaysExact)
    case "Union":
      return ast.types.every((member) => member._tag === "Literal" && typeof member.literal === "string")
    default:
      return ["String", "Number", "Boolean", "BigInt", "Literal", "Null", "Void", "Never", "Unknown"].includes(ast._tag)
  }
}
