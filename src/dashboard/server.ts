import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import * as Effect from "effect/Effect"
import * as HttpServer from "effect/http/HttpServer"
import type { ServeError } from "effect/http/HttpServerError"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import type * as Scope from "effect/Scope"
import { createServer } from "node:http"
import type { Engine } from "../runtime/contract/service.ts"
import type { StoreError, WorkflowError } from "../runtime/model/WorkflowError.ts"
import { assets } from "./assets.ts"
import { markup } from "./html.ts"
import { layout, type Page } from "./layout.ts"
import { retriesPage, schedulesPage, taskListsPage } from "./overviews.ts"
import { runPage, runsPage } from "./runs.ts"

type Route = (query: Record<string, string>) => Effect.Effect<Page, StoreError | WorkflowError, Engine>

const routes = new Map<string, Route>([
  ["/", runsPage],
  ["/run", runPage],
  ["/task-lists", () => taskListsPage],
  ["/retries", () => retriesPage],
  ["/schedules", () => schedulesPage]
])

const headers = {
  "content-security-policy":
    "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; form-action 'self'; frame-ancestors 'none'",
  "x-content-type-options": "nosniff",
  "cache-control": "no-store"
}

/**
 * The `Host` headers that are served. This stops DNS rebinding, where another site makes its own name resolve to
 * loopback. Any port is allowed, because a tunnel may change it.
 */
const ownHost = /^(localhost|127\.0\.0\.1|\[::1\])(:\d+)?$/i

const reply = (status: number, type: string, text: string): HttpServerResponse.HttpServerResponse =>
  HttpServerResponse.text(text, { status, headers, contentType: `${type}; charset=utf-8` })

const respond = Effect.gen(function* () {
  const { headers, method, url } = yield* HttpServerRequest
  if (!ownHost.test(headers.host ?? ""))
    return reply(403, "text/plain", "Open the dashboard as localhost or 127.0.0.1.")
  if (method !== "GET" && method !== "HEAD")
    return HttpServerResponse.setHeader(reply(405, "text/plain", "The dashboard is read-only."), "allow", "GET, HEAD")
  const [path = "", ...search] = url.split("?")
  const page = (status: number, content: Page): HttpServerResponse.HttpServerResponse =>
    reply(status, "text/html", layout(path, content).text)
  const problem = (
    status: number,
    title: string,
    message: string
  ): Effect.Effect<HttpServerResponse.HttpServerResponse> =>
    Effect.succeed(page(status, { title, body: markup`<p>${message}</p>` }))
  const [asset, route] = [assets.get(path), routes.get(path)]
  if (asset !== undefined) return reply(200, ...asset)
  if (route === undefined) return yield* problem(404, "Not found", "There is no such page.")
  const query = Object.fromEntries([...new URLSearchParams(search.join("?"))].filter(([, value]) => value !== ""))
  return yield* route(query).pipe(
    Effect.map((content) => page(200, content)),
    Effect.catch((error) =>
      error._tag === "WorkflowError" && error.reason._tag === "NotFound"
        ? problem(404, "Not found", error.message)
        : problem(503, "Cannot be read", error.message)
    ),
    Effect.catchDefect((defect) =>
      defect instanceof RangeError ? problem(400, "Bad filter", defect.message) : Effect.die(defect)
    )
  )
})

/** Serves the dashboard on loopback until the Scope closes, and gives its URL. */
export const serveDashboard = Effect.fnUntraced(function* (
  port: number
): Effect.fn.Return<string, ServeError, Engine | Scope.Scope> {
  const server = yield* NodeHttpServer.make(createServer, { host: "127.0.0.1", port })
  yield* server.serve(respond)
  return HttpServer.formatAddress(server.address)
})
