import type * as Effect from "effect/Effect"
import { RestError } from "../../runtime/model/ServiceErrors.ts"
import type { Request, StoredReply, Verb } from "./definitions.ts"
import { invalid } from "./invalid.ts"
import type { PagesOptions, RequestOptions } from "./options.ts"
import type { Position } from "./pageCursor.ts"
import type { Reply } from "./reply.ts"

/** What paging needs of a client. */
export interface Pager<E, R> {
  readonly verb: Verb
  readonly first: Effect.Effect<Request, RestError>
  readonly jsonOf: (body: object) => Effect.Effect<string, RestError>
  readonly urlOf: (template: string, options: RequestOptions) => Effect.Effect<string, RestError>
  readonly get: (request: Request) => Effect.Effect<readonly [Reply<unknown>, StoredReply], E, R>
}

/** One call of `pages`. */
export interface Paging<A, E, R> {
  readonly pager: Pager<E, R>
  readonly template: string
  readonly options: PagesOptions<A>
  readonly first: Request
  /** The position at which the option `from` continues. */
  readonly resumed: Position | undefined
}

/** The error for a `next` function whose result names no page. */
export const noNextPage = (): RestError =>
  invalid(
    "INVALID_OPTION",
    "next must give { query }, { path }, { body } or { url } with a value, or nothing after the last page."
  )

/** The error for paging that would never end. */
export const pageLoop = (message: string): RestError =>
  new RestError({ category: "VALIDATION", code: "PAGE_LOOP", message })
