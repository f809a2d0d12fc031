// The handler's part of paging. Only the handler knows the base URL, and where a page came from after its redirects.
import * as Headers from "effect/http/Headers"
import { RestError } from "../../runtime/model/ServiceErrors.ts"
import type { Request, StoredReply } from "./definitions.ts"
import { follow, readReference } from "./exchange.ts"
import type { RawReply } from "./response.ts"
import { removeCredentials, removeOwnQuery, resolveUrl, type Server } from "./server.ts"
import type { Hop } from "./transport.ts"

/** The error for a next page that is not fetched. */
const badLink = (message: string): RestError => new RestError({ category: "CLIENT_ERROR", code: "BAD_LINK", message })

/**
 * The URL and headers of a request. A page after the first follows the rules of a redirect. Throws a `RestError` if it
 * breaks a rule.
 */
export const targetOf = (server: Server, { headers, paging, url }: Request): Pick<Hop, "url" | "headers"> => {
  if (paging?.first === undefined) return { url: resolveUrl(server, url), headers: headers ?? {} }
  const first = { url: resolveUrl(server, paging.first), headers: headers ?? {} }
  const base = resolveUrl(server, paging.base ?? url)
  const target = follow(server, first, paging.base === undefined ? base : URL.parse(url, base))
  if (typeof target === "string") throw badLink(`The link to the next page leads ${target}.`)
  if (base.protocol === "https:" && target.url.protocol === "http:")
    throw badLink("The link to the next page leads from HTTPS to HTTP.")
  return target
}

/** A URL as a call gives it: without the handler's base, if it is below that. */
const toCallUrl = ({ prefix }: Server, whole: string): string =>
  prefix !== undefined && whole.startsWith(prefix) && /^($|[/?])/.test(whole.slice(prefix.length))
    ? whole.slice(prefix.length)
    : whole

const isNext = ({ rel }: Headers.Link): boolean => rel.includes("next") || rel.includes("'next'")

/** Whether the word "next" stands outside a header's URLs and titles. `parseLink` stops in silence where a header is malformed. */
const mentionsNext = (header: string): boolean =>
  /(?<![\w-])next(?![\w-])/i.test(header.replace(/<[^<>]*>|\btitle\s*=\s*"(?:[^"\\]|\\.)*"/gi, ""))

/** The next page of a `Link` header (RFC 8288), or why it is not followed. */
const linkIn = (server: Server, label: string, header: string, from: URL): Pick<StoredReply, "next" | "badLink"> => {
  const bad = (problem: string) => ({ badLink: `${label} ${problem}. To follow it, give next as a function.` })
  const link = Headers.parseLink(header).find(isNext)
  if (link === undefined && !mentionsNext(header)) return {}
  // If one link was parsed as a parameter of another, the `rel` may belong to either.
  if (
    link === undefined ||
    Object.entries(link.params).some((param) => /^<|\s<\S*>$/.test(param.join("=")) && param[0] !== "title")
  )
    return bad("names a next page in a Link header that is malformed")
  const url = URL.parse(readReference(link.target), from)
  if (url === null || url.origin !== from.origin || url.username !== "")
    return bad("links to a next page that is not on its own origin")
  removeOwnQuery(server, url)
  removeCredentials(server, url)
  return { next: toCallUrl(server, url.origin + url.pathname + url.search) }
}

/** The fields of a reply that the caller needs to find the next page. `from` is the URL that gave this page. */
export const whereNext = (
  server: Server,
  label: string,
  { findsNext, paging }: Request,
  { headers, status }: RawReply,
  from: URL
): Pick<StoredReply, "base" | "ownQuery" | "next" | "badLink"> => {
  if (!findsNext) {
    const ownQuery = server.query.map(([name]) => name)
    return { base: toCallUrl(server, from.origin + from.pathname), ...(ownQuery.length > 0 && { ownQuery }) }
  }
  const found = linkIn(server, label, headers.link ?? "", from)
  // A run of format 2 does not read `badLink`, and would take the page for the last.
  if (paging === undefined && found.badLink !== undefined)
    throw new RestError({ category: "CLIENT_ERROR", code: "BAD_LINK", status, message: found.badLink })
  return found
}
