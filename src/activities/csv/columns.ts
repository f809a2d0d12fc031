// What a row's Schema says about each column: its name, the kind of its values, and what a blank stands for.
import * as Schema from "effect/Schema"
import * as AST from "effect/SchemaAST"

/** `text` goes to the Schema as it is. `custom` is text that a user's transformation makes a value of, so it must not be blank. */
export type Kind = "text" | "custom" | "number" | "bigint" | "decimal" | "boolean" | "date" | "dateTime"

/** One of the things that a field's encoded side accepts. */
type Member = { readonly kind: Kind; readonly isString: boolean } | { readonly literal: unknown }

export interface Column {
  readonly name: string
  readonly isOptional: boolean
  /** The kind is `undefined` if the field has only literals. */
  readonly kind: Kind | undefined
  /** Whether the Schema takes the value as a string, as `FiniteFromString` does. */
  readonly isString: boolean
  /** The field's literals, with `null` and `undefined` if it allows them. */
  readonly literals: ReadonlyArray<unknown>
}

export const isNumeric = ({ kind }: Column): boolean => kind === "number" || kind === "bigint" || kind === "decimal"

/** The pattern of a character that only stands between the words of a name. */
export const spacing = String.raw`[\s_.\-]`
const allSpacing = new RegExp(spacing, "g")

/** Names are equal whatever their case and spacing: `dueDate`, `Due Date` and `DUE_DATE`. */
export const normalName = (name: string): string => name.normalize("NFKC").toLowerCase().replace(allSpacing, "")

/** Effect's own codecs from strings are lenient: they read a blank as 0, and guess at dates. So their cells are read here first. */
const fromStrings: ReadonlyArray<readonly [Schema.Top, Kind]> = [
  [Schema.FiniteFromString, "number"],
  [Schema.NumberFromString, "number"],
  [Schema.BigIntFromString, "bigint"],
  [Schema.BigDecimalFromString, "decimal"],
  [Schema.DateFromString, "date"],
  [Schema.DateTimeUtcFromString, "dateTime"]
]
const declarations: ReadonlyArray<readonly [Schema.Top, Kind]> = [
  [Schema.BigDecimal, "decimal"],
  [Schema.Date, "date"],
  [Schema.DateTimeUtc, "dateTime"]
]

const linkOf = (ast: AST.AST): AST.Link | undefined => ast.encoding?.at(-1)

/** The mark by which Effect's own Schemas are known after `check`, `annotate` or `encodeKeys` has copied them. */
const markOf = (ast: AST.AST): unknown =>
  ast.annotations?.representation ?? ast.annotations?.expected ?? ast.checks?.[0]?.annotations?.expected

const declaredKind = (ast: AST.AST): Kind | undefined =>
  declarations.find(([schema]) => markOf(schema.ast) === markOf(ast))?.[1]

const membersOf = (name: string, ast: AST.AST, text: Kind = "text"): ReadonlyArray<Member> => {
  const link = linkOf(ast)
  if (link !== undefined) {
    const known = fromStrings.find(([schema]) => linkOf(schema.ast)!.transformation === link.transformation)
    if (known !== undefined) return [{ kind: known[1], isString: true }]
    const isValue = ["Number", "BigInt", "Boolean"].includes(ast._tag) || declaredKind(ast) !== undefined
    return membersOf(name, link.to, isValue ? "custom" : text)
  }
  switch (ast._tag) {
    case "Union":
      return ast.types.flatMap((type) => membersOf(name, type, text))
    case "Suspend":
      return membersOf(name, ast.thunk(), text)
    case "Literal":
      return [{ literal: ast.literal }]
    case "Enum":
      return ast.enums.map(([, literal]) => ({ literal }))
    case "Null":
      return [{ literal: null }]
    case "Undefined":
      return [{ literal: undefined }]
    case "Number":
      return [{ kind: "number", isString: false }]
    case "BigInt":
      return [{ kind: "bigint", isString: false }]
    case "Boolean":
      return [{ kind: "boolean", isString: false }]
    case "String":
    case "TemplateLiteral": {
      const known = fromStrings.find(([schema]) => markOf(linkOf(schema.ast)!.to) === markOf(ast))
      return [{ kind: known?.[1] ?? text, isString: true }]
    }
    default: {
      const kind = declaredKind(ast)
      if (kind !== undefined) return [{ kind, isString: false }]
      throw new RangeError(
        `A CSV cell cannot hold the field "${name}". Give it a Schema of a string, number, BigInt, BigDecimal, boolean, ` +
          "Date, DateTimeUtc or literal, or one that decodes from these."
      )
    }
  }
}

const toColumn = ({ name: key, type }: AST.PropertySignature): Column => {
  const name = String(key)
  const members = membersOf(name, type)
  const [first, ...others] = members.filter((member) => "kind" in member)
  if (others.some(({ kind, isString }) => kind !== first!.kind || isString !== first!.isString))
    throw new RangeError(`A CSV cell does not tell which member of the union "${name}" it is. Give the field one type.`)
  return {
    name,
    isOptional: AST.isOptional(AST.toEncoded(type)),
    kind: first?.kind,
    isString: first?.isString ?? false,
    literals: members.flatMap((member) => ("literal" in member ? [member.literal] : []))
  }
}

/** The columns of a row's Schema, by their encoded names. It throws a `RangeError` on a Schema that no CSV can hold. */
export const columnsOf = (ast: AST.AST): ReadonlyArray<Column> => {
  const link = linkOf(ast)
  if (link !== undefined) return columnsOf(link.to)
  if (ast._tag !== "Objects" || ast.propertySignatures.length === 0 || ast.indexSignatures.length > 0)
    throw new RangeError("The Schema of a CSV row must be a Struct or a Class, with a field for each column.")
  const columns = ast.propertySignatures.map(toColumn)
  const twin = columns.find(
    ({ name }, index) => columns.findIndex((it) => normalName(it.name) === normalName(name)) < index
  )
  if (twin !== undefined)
    throw new RangeError(`The field "${twin.name}" differs from another only in case or spacing. Rename one of them.`)
  return columns
}
