// Gets one page after another. This runs in the caller, which may be a workflow's body.
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Stream from "effect/Stream"
import { defined } from "../../internal/options.ts"
import { rulesIn } from "../../runtime/model/CurrentRun.ts"
import { RestError } from "../../runtime/model/ServiceErrors.ts"
import { followPagesOfFormat2 } from "../formats/format2Pages.ts"
import type { StoredReply } from "./definitions.ts"
import { invalid } from "./invalid.ts"
import type { NextPage, Page, PagesOptions } from "./options.ts"
import { bodyAt, bodyChangesOf } from "./pageBody.ts"
import { end, fromCursor, mapParameters, type Position, toCursor, restoring, withholding } from "./pageCursor.ts"
import { contentOf, PageHistory } from "./PageHistory.ts"
import { noNextPage, pageLoop, type Pager, type Paging } from "./Pager.ts"
import type { Reply } from "./reply.ts"
import { labelOf } from "./request.ts"

/** A filtered scan can give many empty pages before its next row, so this is well above a handful. */
const defaultMaxEmptyPages = 250

const pageLost = (label: string): RestError =>
  new RestError({
    category: "VALIDATION",
    code: "PAGE_LOST",
    message: `${label} is a scroll, which moves on with each request, and the reply to an earlier request may have been lost. Page again from the start, without from.`
  })

/**
 * A URL without the parameters that the next page sets again. Of two parameters with one name, many servers read the
 * first.
 */
const withoutParameters = (url: string, names: ReadonlyArray<string>): string =>
  mapParameters(url, (pair, name) => (names.includes(name) && !pair.includes("{") ? [] : pair))

/** The position that a `next` function has named. */
const positionOf = Effect.fnUntraced(function* <A, E, R>(
  { options, pager, template }: Paging<A, E, R>,
  { body, path, query, url }: NextPage,
  { base, ownQuery = [] }: StoredReply
): Effect.fn.Return<Position, RestError> {
  const names = Object.keys(query ?? {})
  if (url === undefined) {
    if ((query ?? path ?? body) === undefined) return yield* noNextPage()
    const values = { path: { ...options.path, ...path }, query: { ...options.query, ...query } }
    return { url: yield* pager.urlOf(withoutParameters(template, names), values) }
  }
  if (!Predicate.isString(url) || /^\s*(#|$)/.test(url)) return yield* noNextPage()
  const given = withoutParameters(url, [...names, ...ownQuery])
  // Braces in a server's URL are not placeholders.
  const reference = (query ?? path) ? yield* pager.urlOf(given, { path, query }) : given
  return defined({ url: reference, base })
})

/**
 * Gives every page that it fetches. If paging cannot continue after a page, the Stream fails when the next page is
 * asked for.
 */
const followPages = <A, E, R>(paging: Paging<A, E, R>): Stream.Stream<Page<A>, E | RestError, R> => {
  const { first, options, pager, resumed } = paging
  const { maxEmptyPages = defaultMaxEmptyPages, next: find } = options
  const label = labelOf(pager.verb, first)
  const history = new PageHistory()
  const start = resumed ?? { url: first.url }

  const findNext = Effect.fnUntraced(function* (reply: Reply<A>, stored: StoredReply, tokens: Array<unknown>) {
    if (stored.badLink !== undefined)
      return yield* new RestError({
        category: "CLIENT_ERROR",
        code: "BAD_LINK",
        status: reply.status,
        message: stored.badLink
      })
    if (find === "link") return stored.next === undefined ? undefined : { url: stored.next }
    const found = find(reply)
    if (!found) return undefined
    tokens.push(found.url, ...Object.values({ ...found.path, ...found.query }), ...Object.values(found.body ?? {}))
    return { ...(yield* positionOf(paging, found, stored)), ...(yield* bodyChangesOf(paging, found)) }
  })

  /** A key that is equal for two positions only if they make the same request. */
  const pageKeyOf = (position: Position): Effect.Effect<string, RestError> =>
    Effect.map(bodyAt(paging, position), (text) => JSON.stringify([position.url, text ? { text } : first.body]))

  type Next = Effect.Effect<Position, RestError>
  const getPage = Effect.fnUntraced(function* (position: Position) {
    const { base, given, url } = position
    const isFirst = position === start && resumed === undefined
    const text = yield* bodyAt(paging, position)
    const [reply, stored] = yield* pager.get({
      ...first,
      ...(text !== undefined && { body: { text }, bodyType: "application/json" }),
      url,
      ...(find === "link" && { findsNext: true }),
      paging: isFirst ? {} : defined({ first: first.url, base })
    })
    const tokens: Array<unknown> = []
    const found = yield* Effect.exit(findNext(reply as Reply<A>, stored, tokens))
    const content = contentOf(stored, tokens)
    const give = (cursor: Position | undefined, next: Next | undefined) =>
      [
        given === content.digest
          ? []
          : [{ ...(reply as Reply<A>), cursor: toCursor(cursor && withholding(cursor, first.url)) }],
        Option.fromUndefinedOr(next)
      ] as const
    if (Exit.isFailure(found)) return give({ ...position, given: content.digest }, Effect.failCause(found.cause))

    const nextKey = found.value && (yield* pageKeyOf(found.value))
    const next: Position | undefined =
      nextKey === (yield* pageKeyOf(position)) ? { ...found.value!, isScroll: true } : found.value
    if (nextKey !== undefined && !history.add(content, nextKey))
      return yield* pageLoop(
        `${label} has given the same page twice, with the same next page, so paging would never end.`
      )
    if ((position.isScroll ?? next?.isScroll) && (stored.wasRepeated || position === resumed))
      return give({ url, isScroll: true }, pageLost(label))
    if (next === undefined) return give(undefined, undefined)
    if (history.emptyPages <= maxEmptyPages) return give(next, Effect.succeed(next))
    const message = `${label} has given more than ${maxEmptyPages} pages in a row with no new rows. Have next stop at an empty page, or raise maxEmptyPages.`
    return give(next, pageLoop(message))
  })

  if (start.isScroll) return Stream.fail(pageLost(label))
  return Stream.paginate<Next, Page<A>, E | RestError, R>(Effect.succeed(start), Effect.flatMap(getPage))
}

/** Gets one page at a time, and only when it is asked for. */
export const pages = <A, E, R>(
  pager: Pager<E, R>,
  template: string,
  options: PagesOptions<A>
): Stream.Stream<Page<A>, E | RestError, R> =>
  Stream.unwrap(
    Effect.gen(function* () {
      const { from, maxEmptyPages = 0, method = "GET", next } = options
      if (method !== "GET" && method !== "POST")
        return yield* invalid("INVALID_OPTION", 'method must be "GET" or "POST".')
      if (next !== "link" && typeof next !== "function")
        return yield* invalid("INVALID_OPTION", 'next must be "link", or a function that gives the next page.')
      if (!Predicate.isNumber(maxEmptyPages) || !(maxEmptyPages >= 0))
        return yield* invalid("INVALID_OPTION", "maxEmptyPages must be a number, 0 or more.")
      if (from === end) return Stream.empty
      const resumed = from === undefined ? undefined : fromCursor(String(from))
      if (from !== undefined && resumed === undefined)
        return yield* invalid("INVALID_OPTION", "from must be the cursor of a page.")
      const first = yield* pager.first
      const paging = { pager, template, options, first, resumed: resumed && restoring(resumed, first.url) }
      const { resolvesPages } = rulesIn(yield* Effect.context<never>())
      return resolvesPages || method === "POST" ? followPages(paging) : followPagesOfFormat2(paging)
    })
  )
