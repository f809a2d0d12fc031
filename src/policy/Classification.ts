/**
 * Gives every failure a category and a code. It looks at values and never uses `instanceof`, so an error is classified
 * the same after it has crossed a Schema, a process or a second copy of a library.
 */
import * as Duration from "effect/Duration"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { chainOf, field, safely, textField, unwrapped } from "../internal/errors.ts"
import { Category, type Classification } from "./category.ts"
import { fromClient } from "./clientErrors.ts"
import { headerWait, withRetryHint } from "./httpErrors.ts"
import { fromAiError, fromStatusOrCode, fromTag, ownCode, ownName, recognise, type Recogniser } from "./knownErrors.ts"

export { categories, Category, type Classification } from "./category.ts"
export { fromStatus } from "./knownErrors.ts"

const isCategory = Schema.is(Category)

const fromOwnFields: Recogniser = (error) => {
  const category = field(error, "category")
  if (!isCategory(category)) return undefined
  const noEffect = field(error, "noEffect") === true
  return {
    category,
    code: ownCode(error) ?? textField(error, "_tag") ?? category,
    ...(noEffect && { noEffect })
  }
}

const fromKnownFields: Recogniser = (error) => {
  const found = fromStatusOrCode(error)
  return found && withRetryHint(found, error)
}

const infer = (error: unknown): Classification => {
  const inner = unwrapped(error)
  const found = fromClient(error)
  if (found !== undefined && found.category !== "UNKNOWN") return found
  const code = textField(inner, "_tag") ?? found?.code ?? ownCode(inner) ?? ownName(inner) ?? "UNKNOWN"
  return { category: "UNKNOWN", code }
}

const ownWait = (error: unknown): Duration.Input | undefined => {
  const wait = field(error, "retryAfter") as Duration.Input
  return safely(() => Duration.fromInput(wait))?._tag === "Some" ? wait : undefined
}

/**
 * Classifies a failure by its own `category` and `code`, else as a known error (an HTTP status, a Node system code or
 * one of Effect's errors, anywhere down its `cause`), else by the conventions of client libraries (a SQLSTATE, a gRPC
 * status and the like), else as `UNKNOWN` with its `_tag`, `code` or `name` as the code. A `retryAfter` duration on
 * the error is passed on, or else the wait that its reply's headers ask for. It never throws.
 *
 * A client library's timeouts, lost connections, throttling and server faults get a category that is retried. Its bad
 * logins, constraint violations and syntax errors do not. The conventions never give `CLIENT_ERROR` or `NOT_FOUND`, so
 * S3's `NoSuchKey` is `UNKNOWN` and a policy can list it. An error with a `_tag` counts as your own, so the conventions
 * apply only to its `cause`.
 *
 * @example
 * ```ts
 * import { Classification } from "effect-pulse"
 *
 * Classification.classify({ status: 503 }) // { category: "SERVICE_UNAVAILABLE", code: "HTTP_503" }
 * ```
 */
export const classify = (error: unknown): Classification => {
  const chain = chainOf(error)
  const found = recognise(chain, [fromOwnFields, fromAiError, fromKnownFields, fromTag]) ?? infer(error)
  const retryAfter =
    chain.map(ownWait).find(Predicate.isNotUndefined) ??
    chain.map((link) => headerWait(link, found.category === "RATE_LIMITED")).find(Predicate.isNotUndefined)
  return retryAfter === undefined ? found : { ...found, retryAfter }
}
