// How large and how deep a stored value may be. Encoding costs far more than an estimate, so the size is estimated
// first.
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import type * as AST from "effect/SchemaAST"

/** The most bytes that a payload, result, error, checkpoint or signal may have as JSON. */
export const sizeLimit = 2 * 1024 * 1024

/** The most arrays and objects that may be nested in a value's JSON. */
const depthLimit = 1000

/** A value that is sure to have more bytes than this is not encoded to find its exact size. */
const countLimit = 2 * sizeLimit

/** The bound that a value has passed. An estimated size is the count at which measuring stopped. */
export type Excess =
  | { readonly _tag: "TooDeep" }
  | { readonly _tag: "TooLarge"; readonly size: number; readonly isEstimate?: true }

/** The end of the message for a value that is nested too deeply. */
export const tooDeep = `is nested too deeply: the limit is ${depthLimit} levels. Flatten it, or pass it as text.`

const isAnyJson = (ast: AST.AST): boolean => ast._tag === "Unknown" || ast._tag === "Any" || ast === Schema.Json.ast

/**
 * Whether a value is a plain object of any realm. An instance of a class is not JSON, and its Schema will refuse it.
 */
const isPlain = (value: object): boolean =>
  Object.getPrototypeOf(Object.getPrototypeOf(value) ?? Object.prototype) === null

/** Computes a lower bound for the bytes of a value's JSON. It skips what a Schema may drop or transform. */
class Measure {
  size = 0
  isTooDeep = false

  add(ast: AST.AST | undefined, value: unknown, depth: number): void {
    if (ast === undefined || ast.encoding !== undefined) return
    const isAny = isAnyJson(ast)
    if (Predicate.isString(value)) this.size += isAny || ast._tag === "String" ? value.length + 2 : 1
    else if (!Predicate.isObjectKeyword(value)) this.size += 1
    else if (isAny && depth >= depthLimit) this.isTooDeep = true
    else if (Array.isArray(value)) {
      if (isAny) this.#addItems(ast, value, depth)
      else if (ast._tag === "Arrays")
        this.#addItems(ast.elements.length === 0 && ast.rest.length === 1 ? ast.rest[0] : undefined, value, depth)
    } else if (isAny) {
      if (isPlain(value)) this.#addFields(Object.keys(value), () => ast, value, depth)
    } else if (ast._tag === "Objects") this.#addDeclared(ast, value, depth)
  }

  get #isOver(): boolean {
    return this.isTooDeep || this.size > countLimit
  }

  #addItems(ast: AST.AST | undefined, items: ReadonlyArray<unknown>, depth: number): void {
    this.size += items.length + 1
    for (let i = 0; i < items.length && !this.#isOver; i++) this.add(ast, items[i], depth + 1)
  }

  #addDeclared({ indexSignatures, propertySignatures }: AST.Objects, fields: object, depth: number): void {
    const [index] = indexSignatures
    if (propertySignatures.length === 0 && index?.parameter === Schema.String.ast)
      return this.#addFields(Object.keys(fields), () => index.type, fields, depth)
    const names = propertySignatures.map(({ name }) => name as string)
    this.#addFields(names, (i) => propertySignatures[i]!.type, fields, depth)
  }

  #addFields(keys: ReadonlyArray<string>, typeAt: (i: number) => AST.AST, fields: object, depth: number): void {
    this.size += 1
    for (let i = 0; i < keys.length && !this.#isOver; i++) {
      const [ast, value] = [typeAt(i), Reflect.get(fields, keys[i]!)]
      if (value === undefined || ast.encoding !== undefined) continue
      this.size += String(keys[i]).length + 4
      this.add(ast, value, depth + 1)
    }
  }
}

/** The bound that a value is sure to pass by a wide margin. Measuring stops there, so a larger value costs no more. */
export const excessOf = (ast: AST.AST, value: unknown): Excess | undefined => {
  const measure = new Measure()
  measure.add(ast, value, 0)
  if (measure.isTooDeep) return { _tag: "TooDeep" }
  return measure.size > countLimit ? { _tag: "TooLarge", size: measure.size, isEstimate: true } : undefined
}

/** Whether JSON is nested past the limit. */
export const isTooDeep = (json: unknown, depth = 0): boolean =>
  Predicate.isObjectKeyword(json) &&
  (depth >= depthLimit || Object.values(json).some((part) => isTooDeep(part, depth + 1)))
