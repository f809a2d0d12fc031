// Answers one request: finds its page, and checks that a POST comes from a page of the dashboard.
import * as ByteSize from "effect/ByteSize"
import * as Effect from "effect/Effect"
import { MaxBodySize } from "effect/http/HttpIncomingMessage"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import type { Engine } from "../runtime/contract/service.ts"
import { previewPage, resultPage } from "./action.ts"
import type { Assets } from "./assets.ts"
import { bulkActions } from "./bulkActions.ts"
import { endAll } from "./endActions.ts"
import { removeHook } from "./hooks.ts"
import { layout, onBadInput, type Page, type PageRequest, type Read } from "./layout.ts"
import { address } from "./links.ts"
import { isRecent, newNonce } from "./once.ts"
import { paragraph } from "./parts.ts"
import { pauseActions } from "./pauses.ts"
import { retriesPage } from "./retries.ts"
import { runPage } from "./run.ts"
import { runActions } from "./runActions.ts"
import { runsPage } from "./runs.ts"
import { scheduleActions } from "./scheduleActions.ts"
import { schedulesPage } from "./schedules.ts"
import { taskListsPage } from "./taskLists.ts"
import { eventPage, valuesPage } from "./values.ts"
import { watchActions, watchesPage } from "./watches.ts"

type Response = HttpServerResponse.HttpServerResponse

const pages = new Map<string, (request: PageRequest) => Read<Page>>([
  ["/", runsPage],
  ["/run", runPage],
  ["/event", eventPage],
  ["/values", valuesPage],
  ["/task-lists", taskListsPage],
  ["/retries", retriesPage],
  ["/schedules", schedulesPage],
  ["/watches", watchesPage]
])

const allActions = new Map(
  Object.entries({
    ...runActions,
    ...bulkActions,
    "cancel-all": endAll("cancel"),
    "terminate-all": endAll("terminate"),
    ...scheduleActions,
    ...watchActions,
    ...pauseActions,
    "remove-hook": removeHook
  }).map(([page, action]) => [`/${page}`, action])
)

const headers = {
  "content-security-policy":
    "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; base-uri 'self'; form-action 'self'; frame-ancestors 'none'",
  "x-content-type-options": "nosniff",
  "referrer-policy": "same-origin",
  "cache-control": "no-store"
}

/** A response with the headers that every response has. */
export const reply = (status: number, type: string, text: string): Response =>
  HttpServerResponse.text(text, { status, headers, contentType: `${type}; charset=utf-8` })

/**
 * Whether the browser says that a request comes from a page of this very origin. No page can set either header.
 * Browsers send the first only over HTTPS and to localhost.
 */
const isOwn = ({ headers }: HttpServerRequest): boolean =>
  headers["sec-fetch-site"] === undefined
    ? headers.host !== undefined && URL.parse(headers.origin ?? "")?.host === headers.host
    : headers["sec-fetch-site"] === "same-origin"

/** Enough for a signal at the limit on values. */
const largestForm = ByteSize.mebibytes(8)

const problem = (status: number, title: string, message: string): Page => ({ status, title, body: paragraph(message) })

const withProblems = (page: () => Read<Page>): Effect.Effect<Page, never, Engine> =>
  Effect.catch(
    onBadInput(Effect.suspend(page), (message) =>
      Effect.succeed<Page>({ ...problem(400, "Bad request", message), live: false })
    ),
    (error) =>
      Effect.succeed(
        error._tag === "WorkflowError" && error.reason._tag === "NotFound"
          ? problem(404, "Not found", error.message)
          : problem(503, "Cannot be read", error.message)
      )
  )

/**
 * The folder of the pages, as seen from an address outside it: an address below the folder, or the folder's own address
 * without the last slash.
 */
const baseOf = (path: string, { originalUrl }: HttpServerRequest): string | undefined => {
  const last = originalUrl.split("?")[0]!.split("/").at(-1)
  return path === "/" && last ? `./${last}/` : "../".repeat(Math.max(0, path.split("/").length - 2)) || undefined
}

/** Answers a request whose `url` is relative to the dashboard. */
export const respond = Effect.fnUntraced(function* (
  request: HttpServerRequest,
  assets: Assets,
  actions: boolean
): Effect.fn.Return<Response, never, Engine> {
  const [path = "", ...search] = request.url.split("?")
  const given = new URLSearchParams(search.join("?"))
  const query = new URLSearchParams([...given].filter(([name, value]) => value !== "" && name !== "nonce"))
  const place = { page: path.slice(1), query }
  const [asset, route, action] = [
    assets.get(path),
    pages.get(path.replace(/(?<=.)\/$/, "")),
    actions ? allActions.get(path) : undefined
  ]
  const send = (page: Page): Response =>
    reply(page.status ?? 200, "text/html", layout(path, baseOf(path, request), page).text)

  if (request.method === "POST" && action !== undefined) {
    if (!isOwn(request)) return reply(403, "text/plain", "An action must come from a page of this dashboard.")
    const form = yield* Effect.option(Effect.provideService(request.text, MaxBodySize, largestForm))
    if (form._tag === "None") return reply(400, "text/plain", "The form is too large, or was cut off.")
    return send({
      ...(yield* withProblems(() => resultPage(action, place, new URLSearchParams(form.value)))),
      live: false
    })
  }
  if (request.method !== "GET" && request.method !== "HEAD") {
    const refusal = reply(
      405,
      "text/plain",
      actions ? "This page does not take that method." : "The dashboard is read-only."
    )
    return HttpServerResponse.setHeader(refusal, "allow", action ? "GET, HEAD, POST" : "GET, HEAD")
  }
  if (asset !== undefined) return reply(200, ...asset)
  if (route !== undefined) return send(yield* withProblems(() => route({ query, actions })))
  if (action !== undefined) {
    // The nonce is in the preview's address, so that Back leads to the same form and not to a new form.
    const nonce = given.get("nonce") ?? ""
    if (!(yield* isRecent(nonce)))
      return HttpServerResponse.redirect(address(place.page, { nonce: yield* newNonce }, query), {
        status: 303,
        headers
      })
    return send({ ...(yield* withProblems(() => previewPage(action, place, nonce))), live: false })
  }
  const why = allActions.has(path) ? "This dashboard is read-only." : "There is no such page."
  return send({ ...problem(404, "Not found", why), live: false })
})
