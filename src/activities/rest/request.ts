// Turns a call's options into data, at the caller. Each function throws a `RestError` on input that cannot be sent.
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Redacted from "effect/Redacted"
import * as Mime from "effect/http/Mime"
import { RestError } from "../../runtime/errors/ServiceErrors.ts"
import { messageOf, oneLine } from "../../runtime/errors/text.ts"
import { type Content, toContent } from "../content.ts"
import { reveal } from "../secret.ts"
import { defined } from "../transfer/calls.ts"
import type { Part, Request, Verb } from "./definitions.ts"
import { stringify } from "./json.ts"
import type { Fields, FilePart, RequestOptions, Value, VerbOptions } from "./options.ts"

/** The error for a request that cannot be sent. */
export const invalid = (code: string, message: string): RestError =>
  new RestError({ category: "VALIDATION", code, message, noEffect: true })

/** Runs one of the functions that throw. Anything but a `RestError` stays a defect. */
export const checking = <A>(check: () => A): Effect.Effect<A, RestError> =>
  Effect.try({
    try: check,
    catch(thrown) {
      if (thrown instanceof RestError) return thrown
      throw thrown
    }
  })

/** Names a request in errors, without its query. */
export const labelOf = (verb: Verb, { url }: Request): string =>
  `${verb.toUpperCase()} ${oneLine(url.split("?")[0]!, 200)}`

const toText = (name: string, value: Value): string => {
  if (value instanceof Date && Number.isFinite(value.getTime())) return value.toISOString()
  if (["string", "number", "bigint", "boolean"].includes(typeof value)) return String(value).toWellFormed()
  throw invalid("INVALID_REQUEST", `The value of "${name}" must be a string, a number, a boolean or a Date.`)
}

const pairsOf = <A>(fields: Readonly<Record<string, A | ReadonlyArray<A> | undefined>>): Array<[string, A]> => {
  if (typeof fields !== "object" || Symbol.iterator in fields) {
    throw invalid(
      "INVALID_REQUEST",
      "query, headers, form and multipart must be plain objects. Convert a Map or the like with Object.fromEntries."
    )
  }
  return Object.entries(fields).flatMap(([name, values]) =>
    (Array.isArray(values) ? values : values === undefined ? [] : [values]).map((value): [string, A] => [name, value])
  )
}

const encodeFields = (fields: Fields): string =>
  pairsOf(fields)
    .map(([name, value]) => `${encodeURIComponent(name.toWellFormed())}=${encodeURIComponent(toText(name, value))}`)
    .join("&")

const fillIn = (text: string, values: RequestOptions["path"] = {}): string =>
  !text.includes("{")
    ? text
    : text.replace(/\{([\w-]+)\}/g, (_, name: string) => {
        if (Object.hasOwn(values, name)) return encodeURIComponent(toText(name, values[name]!))
        throw invalid("INVALID_URL", `The URL has the place {${name}}, but the option path has no such value.`)
      })

const toUrl = (template: string, { path, query }: RequestOptions): string => {
  const [, route = "", search = ""] = /^([^?#]*)(?:\?([^#]*))?/.exec(template)!
  const unused = path && Object.keys(path).find((name) => !template.includes(`{${name}}`))
  if (unused !== undefined) {
    throw invalid(
      "INVALID_URL",
      `The option path has "${unused}", but the URL has no place {${unused}}. Write that in the URL, or use query.`
    )
  }
  const segments = route.split("/").map((segment) => {
    const filled = fillIn(segment, path)
    if (filled === segment || !/^\.{0,2}$/.test(filled)) return filled
    throw invalid("INVALID_URL", `"${filled}" cannot stand for ${segment}, because it would lead to another path.`)
  })
  const fullSearch = [fillIn(search, path), query && encodeFields(query)].filter(Boolean).join("&")
  return segments.join("/") + (fullSearch && `?${fullSearch}`)
}

/** Gives a header's name in lower case. Its value is never shown. */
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

const credentialHeaders = ["authorization", "proxy-authorization", "cookie", "x-api-key"]

const notStored = (what: string): RestError =>
  invalid(
    "SECRET_IN_WORKFLOW",
    `${what} would be stored in history. Give it to RestClient.implement, or make this call inside an activity.`
  )

const toHeaders = (given: RequestOptions["headers"] = {}, isStored: boolean): Record<string, string> =>
  Object.fromEntries(
    pairsOf(given).map(([name, value]) => {
      const key = checkHeader(name, reveal(value))
      if (isStored && (Redacted.isRedacted(value) || credentialHeaders.includes(key)))
        throw notStored(`The header "${name}"`)
      return [key, String(reveal(value))]
    })
  )

const toPart = ([name, value]: [string, Value | FilePart]): Part => {
  if (!Predicate.isObject(value) || value instanceof Date)
    return { name, source: { text: toText(name, value as Value) } }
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
  const contentType = value.contentType ?? Option.getOrElse(Mime.getType(filename), () => "application/octet-stream")
  checkHeader("content-type", contentType)
  return { name, filename, contentType, source: "file" in value ? { file: value.file } : toContent(value.content) }
}

const toJson = (body: unknown): string => {
  try {
    return stringify(body)
  } catch (error) {
    throw invalid("INVALID_BODY", `The body cannot be written as JSON: ${messageOf(error)}`)
  }
}

const formType = "application/x-www-form-urlencoded"

const toBody = ({ body, form }: VerbOptions): readonly [Content, contentType: string] | undefined => {
  if (form !== undefined) return [{ text: encodeFields(form) }, formType]
  if (body === undefined) return undefined
  if (body instanceof URLSearchParams) return [{ text: body.toString() }, formType]
  if (body instanceof Uint8Array) return [{ bytes: body }, "application/octet-stream"]
  return typeof body === "string"
    ? [{ text: body }, "text/plain; charset=utf-8"]
    : [{ text: toJson(body) }, "application/json"]
}

/** `isStored` says whether the request goes into a run's history. */
export const toRequest = (verb: Verb, template: string, options: VerbOptions, isStored: boolean): Request => {
  const { accept, body, form, maxBytes, multipart, schema, statuses } = options
  const bodies = [body, form, multipart].filter(Predicate.isNotUndefined).length
  if (bodies > 1) throw invalid("INVALID_BODY", "Give only one of body, form and multipart.")
  if (bodies > 0 && (verb === "get" || verb === "head"))
    throw invalid("INVALID_BODY", `A ${verb.toUpperCase()} has no body.`)
  if (/^\w+:\/\/[^/?#]*@/.test(template))
    throw invalid("INVALID_URL", "A call's URL must not hold a login. Use the handler's auth.")
  if ("auth" in options || "bearer" in options)
    throw invalid("INVALID_REQUEST", "A call takes no credentials. Give them to RestClient.implement, as auth.")
  const as = schema === undefined ? options.as : "json"
  const [content, contentType] = toBody(options) ?? []
  // A form has only one type, which the handler's must not replace.
  const isForm = contentType === formType
  const headers = { ...(isForm && { "content-type": formType }), ...toHeaders(options.headers, isStored) }
  const bodyType = isForm ? undefined : contentType
  const parts = multipart && pairsOf(multipart).map(toPart)
  const url = toUrl(template, options)
  return defined({ url, headers, body: content, bodyType, parts, as, accept, statuses, maxBytes })
}
