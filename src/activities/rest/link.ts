// Finds the next page in a `Link` header (RFC 8288). The handler does this, because only it knows the base URL.
import { RestError } from "../../runtime/model/ServiceErrors.ts"
import type { RawReply } from "./response.ts"
import { removeCredentials, removeOwnQuery, type Server } from "./server.ts"

const links = /<([^>]*)>((?:[^,"]|"(?:[^"\\]|\\.)*")*)/g
const parameters = /;\s*([\w*-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^;\s]*))/g

const isNext = (text: string): boolean => {
  const [, , quoted, bare] = [...text.matchAll(parameters)].find(([, name]) => name!.toLowerCase() === "rel") ?? []
  return (quoted ?? bare ?? "")
    .toLowerCase()
    .split(/[\s']+/)
    .includes("next")
}

/** The next page as a call's URL, without what the handler adds to one. Throws a `RestError` if it leads elsewhere. */
export const nextLink = (
  server: Server,
  label: string,
  { headers, status }: RawReply,
  from: URL
): string | undefined => {
  const { link = "" } = headers
  const bad = (problem: string): RestError =>
    new RestError({
      category: "CLIENT_ERROR",
      code: "BAD_LINK",
      status,
      message: `${label} ${problem}. To follow it, give next as a function.`
    })
  const [, target] = [...link.matchAll(links)].find(([, , rest]) => isNext(rest!)) ?? []
  if (target === undefined && /\bnext\b/i.test(link.replace(links, "")))
    throw bad("names a next page in a Link header that is malformed")
  if (target === undefined) return undefined
  const url = URL.parse(target, from)
  if (url === null || url.origin !== from.origin || url.username !== "")
    throw bad("links to a next page that is not on its own origin, and that would get its headers")
  removeOwnQuery(server, url)
  removeCredentials(server, url)
  const [whole, prefix] = [url.origin + url.pathname + url.search, server.prefix]
  const isBelow = prefix !== undefined && whole.startsWith(prefix) && /^($|[/?])/.test(whole.slice(prefix.length))
  return isBelow ? whole.slice(prefix.length) : whole
}
