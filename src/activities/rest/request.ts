// Turns a call's options into data, at the caller. Each function throws a `RestError` on input that cannot be sent.
import * as Mime from "effect/http/Mime"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Redacted from "effect/Redacted"
import { defined } from "../../internal/options.ts"
import { messageOf, oneLine } from "../../internal/text.ts"
import type { RestError } from "../../runtime/model/ServiceErrors.ts"
import { type Content, toContent } from "../content.ts"
import { reveal } from "../secret.ts"
import { credentialPlace, credentialsIn, formType } from "./credentials.ts"
import type { Part, Request, Verb } from "./definitions.ts"
import { invalid } from "./invalid.ts"
import { stringify } from "./json.ts"
import type { FilePart, RequestOptions, Value, VerbOptions } from "./options.ts"
import { type Caller, encodeFields, pairsOf, toHeaderText, toPathText, toText, wellFormed } from "./values.ts"

/** Names a request by its URL without the query. */
export const labelWithPath = (verb: Verb, { url }: Request): string =>
  `${verb.toUpperCase()} ${oneLine(url.split("?", 1)[0]!, 200)}`

/** Names a request in errors. Of a whole URL it gives only the origin, because a webhook's path is its secret. */
export const labelOf = (verb: Verb, { paging, url: given }: Request): string => {
  const url = given.startsWith("?") ? (paging?.base ?? given) : given
  return labelWithPath(verb, { url: /^\s*[a-z][a-z\d+.-]*:\/\/[^/?#]*/i.exec(url)?.[0] ?? url })
}

const place = /\{([\w-]+)\}/g

const fillIn = (
  text: string,
  values: RequestOptions["path"] = {},
  write: (name: string, value: Value) => string
): string =>
  !text.includes("{")
    ? text
    : text.replace(place, (_, name: string) => {
        if (Object.hasOwn(values, name)) return encodeURIComponent(write(name, values[name]!))
        throw invalid("INVALID_URL", `The URL has the place {${name}}, but the option path has no such value.`)
      })

/** Refuses a URL with a placeholder that cannot be filled, or with characters that a URL parser would change. */
const checkUrl = (route: string, search: string, path: RequestOptions["path"], caller: Caller): void => {
  const url = `${route}?${search}`
  const places: ReadonlyArray<string> = url.match(place) ?? []
  const unfilled = path && Object.keys(path).find((name) => !places.includes(`{${name}}`))
  if (unfilled !== undefined && !caller.allowsInexact()) {
    throw invalid(
      "INVALID_URL",
      `The place {${unfilled}} cannot be filled. It must come before any "#", and its name may have only letters, digits, "_" and "-".`
    )
  }
  // A URL's parser drops tabs and line breaks, and takes a backslash for a slash.
  const isChanged = /[\t\n\r]/.test((search ? url : route).trim()) || route.includes("\\")
  if (isChanged && !caller.allowsInexact()) {
    throw invalid(
      "INVALID_URL",
      "The URL has a tab, a line break or a backslash, which would not be sent as it is. Put the value in the option path or query."
    )
  }
}

const toUrl = (template: string, { path, query }: RequestOptions, caller: Caller): string => {
  wellFormed("INVALID_URL", "The URL", template, caller)
  const [, route = "", search = ""] = /^([^?#]*)(?:\?([^#]*))?/.exec(template)!
  const unused = path && Object.keys(path).find((name) => !template.includes(`{${name}}`))
  if (unused !== undefined) {
    throw invalid(
      "INVALID_URL",
      `The option path has "${unused}", but the URL has no place {${unused}}. Write that in the URL, or use query.`
    )
  }
  checkUrl(route, search, path, caller)
  const segments = route.split("/").map((segment) => {
    const filled = fillIn(segment, path, (name, value) => toPathText(name, value, caller))
    if (filled === segment || !/^\.{0,2}$/.test(filled)) return filled
    throw invalid("INVALID_URL", `"${filled}" cannot stand for ${segment}, because it would lead to another path.`)
  })
  const ownSearch = fillIn(search, path, (name, value) => toText(name, value, caller))
  const fullSearch = [ownSearch, query && encodeFields(query, caller)].filter(Boolean).join("&")
  return segments.join("/") + (fullSearch && `?${fullSearch}`)
}

/** Checks a header, and gives its name in lower case. An error never shows its value. */
export const checkHeader = (name: string, value: string): string => {
  if (!/^[\w!#$%&'*+.^`|~-]+$/.test(name))
    throw invalid("INVALID_HEADER", `${JSON.stringify(name)} is not a header's name.`)
  if (/[^\t\x20-\x7e\x80-\xff]/.test(value)) {
    throw invalid(
      "INVALID_HEADER",
      `The header "${name}" has a line break or another character that a header cannot hold.`
    )
  }
  return name.toLowerCase()
}

/** The headers that runs of every format refuse. */
const credentialHeaders = ["authorization", "proxy-authorization", "cookie", "x-api-key"]

const notStored = (what: string): RestError =>
  invalid(
    "SECRET_IN_WORKFLOW",
    `${what} would be stored in history. Give it to RestClient.implement, or make this call inside an activity.`
  )

const toHeaders = (given: RequestOptions["headers"] = {}, caller: Caller): Record<string, string> =>
  Object.fromEntries(
    pairsOf(given, caller).map(([name, value]) => {
      const text = toHeaderText(name, reveal(value), caller)
      const key = checkHeader(name, text)
      if (Array.isArray(given[name]) && given[name].length > 1 && !caller.allowsInexact())
        throw invalid("INVALID_HEADER", `The header "${name}" must be one string. Join its values with ", ".`)
      if (caller.isStored && (Redacted.isRedacted(value) || credentialHeaders.includes(key)))
        throw notStored(`The header "${name}"`)
      return [key, text]
    })
  )

const toExactContent = (what: string, value: string | Uint8Array, caller: Caller): Content => {
  if (Predicate.isString(value)) wellFormed("INVALID_BODY", what, value, caller)
  return toContent(value)
}

const typeOfFile = (name: string): string => Option.getOrElse(Mime.getType(name), () => "application/octet-stream")

const toPart = ([name, value]: [string, Value | FilePart], caller: Caller): Part => {
  if (!Predicate.isObject(value) || value instanceof Date)
    return { name, source: { text: toText(name, value as Value, caller) } }
  const isFile =
    "file" in value
      ? Predicate.isString(value.file)
      : Predicate.isString(value.content) || value.content instanceof Uint8Array
  if (!isFile) {
    throw invalid(
      "INVALID_BODY",
      `The part "${name}" must be a plain value, { content, filename } with a string or a Uint8Array, or { file } with a path.`
    )
  }
  const filename = value.filename ?? ("file" in value ? value.file.split(/[/\\]/).at(-1)! : name)
  const contentType = value.contentType ?? typeOfFile(filename)
  checkHeader("content-type", contentType)
  wellFormed("INVALID_BODY", `The filename of the part "${name}"`, String(filename), caller)
  const source = "file" in value ? { file: value.file } : toExactContent(`The part "${name}"`, value.content, caller)
  return { name, filename, contentType, source }
}

/** Writes a body as JSON. */
export const toJson = (body: unknown, caller: Caller): string => {
  try {
    return stringify(body, caller)
  } catch (error) {
    throw invalid("INVALID_BODY", `The body cannot be written as JSON: ${messageOf(error)}`)
  }
}

const toBody = ({ body, form }: VerbOptions, caller: Caller): readonly [Content, contentType: string] | undefined => {
  if (form !== undefined) return [{ text: encodeFields(form, caller) }, formType]
  if (body === undefined) return undefined
  if (body instanceof URLSearchParams) return [{ text: body.toString() }, formType]
  if (body instanceof Uint8Array) return [{ bytes: body }, "application/octet-stream"]
  return typeof body === "string"
    ? [toExactContent("The body", body, caller), "text/plain; charset=utf-8"]
    : [{ text: toJson(body, caller) }, "application/json"]
}

/** Builds the request that history keeps from a call's options. */
export const toRequest = (verb: Verb, template: string, options: VerbOptions, caller: Caller): Request => {
  const { accept, body, file, form, maxBytes, multipart, schema, statuses } = options
  const bodies = [body, form, multipart, file].filter(Predicate.isNotUndefined).length
  if (bodies > 1) throw invalid("INVALID_BODY", "Give only one of body, form, multipart and file.")
  if (bodies > 0 && (verb === "get" || verb === "head"))
    throw invalid("INVALID_BODY", `A ${verb.toUpperCase()} has no body.`)
  if (/^\w+:\/\/[^/?#]*@/.test(template))
    throw invalid("INVALID_URL", "A call's URL must not hold a login. Use the handler's auth.")
  const as = schema === undefined ? options.as : "json"
  const [content, contentType] = toBody(options, caller) ?? []
  // A form has only one type, which the handler's must not replace.
  const isForm = contentType === formType
  const headers = { ...(isForm && { "content-type": formType }), ...toHeaders(options.headers, caller) }
  const bodyType =
    file !== undefined ? typeOfFile(typeof file === "string" ? file : "") : isForm ? undefined : contentType
  const parts = multipart && pairsOf(multipart, caller).map((pair) => toPart(pair, caller))
  const url = toUrl(template, options, caller)
  const request = defined({ url, headers, body: content, bodyType, parts, as, accept, statuses, maxBytes })
  if (!caller.isStored || !caller.checksRequests) return request
  const credential = credentialsIn(request)[0]?.[0] ?? credentialPlace(options.path)
  if (credential !== undefined) throw notStored(`"${oneLine(credential, 100)}" looks like a credential, and`)
  return request
}
