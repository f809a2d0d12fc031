// A cursor says where paging continues. Users store cursors, so every released form of cursor must stay readable.
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { credentialsIn } from "./credentials.ts"

const Position = Schema.Struct({
  /** A call's URL, or with `base` a reference as the server gave it. */
  url: Schema.String,
  /** The page that `url` is resolved against. */
  base: Schema.optionalKey(Schema.String),
  /** The JSON of the fields that are set in the first page's body, and the names of those that are left out. */
  body: Schema.optionalKey(Schema.String),
  drops: Schema.optionalKey(Schema.Array(Schema.String)),
  /** Set for a scroll, where the same request gives a new page each time. */
  isScroll: Schema.optionalKey(Schema.Boolean),
  /**
   * The digest of the page at `url`, if the Stream has already given that page. It is fetched again only to find the
   * next page.
   */
  given: Schema.optionalKey(Schema.String),
  /** In a cursor, the parameters of `url` that have been emptied, because they held a credential of the call. */
  withheld: Schema.optionalKey(Schema.Array(Schema.String))
})

/** The request for one page. */
export type Position = typeof Position.Type

/** Replaces or drops each `name=value` in a URL's query, and encodes none anew. */
export const mapParameters = (url: string, f: (pair: string, name: string, value: string) => string | []): string =>
  url.replace(/(?<=^[^?#]*\?)[^#]*/, (search) =>
    search
      .split("&")
      .flatMap((pair) => f(pair, ...([...new URLSearchParams(pair)][0] ?? ["", ""])))
      .join("&")
  )

const withValue = (pair: string, value: string): string => `${pair.split("=", 1)[0]}=${encodeURIComponent(value)}`

/** A position without the credentials in the URL of the first page, so that it may be stored. */
export const withholding = (position: Position, first: string): Position => {
  const credentials = new Map(credentialsIn({ url: first }))
  const withheld: Array<string> = []
  const url = mapParameters(position.url, (pair, name, value) => {
    if (credentials.get(name) !== value) return pair
    withheld.push(name)
    return withValue(pair, "")
  })
  return withheld.length === 0 ? position : { ...position, url, withheld }
}

/** The opposite of `withholding`, with the credentials that the call has now. */
export const restoring = ({ withheld = [], ...position }: Position, first: string): Position => {
  const credentials = new Map(credentialsIn({ url: first }))
  const url = mapParameters(position.url, (pair, name) =>
    withheld.includes(name) ? withValue(pair, credentials.get(name) ?? "") : pair
  )
  return { ...position, url }
}

/** The cursor after the last page. No cursor at all would mean "from the start". */
export const end = "end"

const [plain, full] = ["next:", "page:"]

/** The cursor that continues at a position. */
export const toCursor = (position: Position | undefined): string =>
  position === undefined
    ? end
    : Object.keys(position).length === 1
      ? plain + position.url
      : full + JSON.stringify(position)

const decodePosition = Schema.decodeUnknownOption(Schema.fromJsonString(Position))

/** The position in a cursor, or `undefined` if the text is not a cursor. */
export const fromCursor = (cursor: string): Position | undefined => {
  if (cursor.startsWith(plain)) return { url: cursor.slice(plain.length) }
  return cursor.startsWith(full) ? Option.getOrUndefined(decodePosition(cursor.slice(full.length))) : undefined
}
