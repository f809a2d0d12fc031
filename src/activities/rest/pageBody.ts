// The body of a page that is fetched by POST. A cursor holds only what `next` has changed, since the rest may be a credential.
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Struct from "effect/Struct"
import type { RestError } from "../../runtime/model/ServiceErrors.ts"
import { integerOf, parseJson } from "./integers.ts"
import { invalid } from "./invalid.ts"
import type { NextPage } from "./options.ts"
import type { Position } from "./pageCursor.ts"
import type { Paging } from "./Pager.ts"

type Fields = Readonly<Record<string, unknown>>

const isFields = (body: unknown): body is Fields => Predicate.isObject(body) && !(Symbol.iterator in body)

/** The part of a position that comes from the `body` of a next page. */
export const bodyChangesOf = Effect.fnUntraced(function* <A, E, R>(
  { options: { body: first = {}, method }, pager }: Paging<A, E, R>,
  { body, url }: NextPage
): Effect.fn.Return<Pick<Position, "body" | "drops">, RestError> {
  if (body === undefined) return {}
  if (method !== "POST" || !isFields(first) || !isFields(body))
    return yield* invalid("INVALID_OPTION", 'For next to give a body, pass method: "POST", and objects as both bodies.')
  const drops = Object.keys(first).filter((name) => url !== undefined || (name in body && body[name] === undefined))
  return { body: yield* pager.jsonOf(body), ...(drops.length > 0 && { drops }) }
})

/** The JSON to send at a position, or `undefined` if the first page's body is sent unchanged. */
export const bodyAt = <A, E, R>(
  { options, pager }: Paging<A, E, R>,
  { body, drops = [] }: Position
): Effect.Effect<string | undefined, RestError> =>
  body === undefined
    ? Effect.undefined
    : pager.jsonOf({ ...Struct.omit((options.body ?? {}) as Fields, drops), ...(parseJson(body, integerOf) as Fields) })
