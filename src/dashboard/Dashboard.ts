/** The pages of `pulse dashboard`, as routes for an app's own `HttpRouter`. */
import * as Effect from "effect/Effect"
import { HttpRouter } from "effect/http/HttpRouter"
import * as Layer from "effect/Layer"
import { Engine } from "../runtime/contract/service.ts"
import { type Configured, configured } from "../runtime/model/handler.ts"
import { readAssets } from "./assets.ts"
import { respond } from "./respond.ts"

/** Where the dashboard is, and what it may do. */
export interface Options {
  /** The path that its pages are under, such as `"/pulse"`. The root if left out. */
  readonly basePath?: string | undefined
  /** Whether it offers to change runs and schedules. It is read-only if left out. */
  readonly actions?: boolean | undefined
}

/**
 * Adds the dashboard to the router. It shows every payload and has no login of its own, so provide it with your app's
 * middleware. Its options may come from an Effect, such as a `Config`.
 *
 * @example
 * ```ts
 * import { Effect, Layer } from "effect"
 * import * as Dashboard from "effect-pulse/Dashboard"
 * import { HttpRouter, HttpServerRequest, HttpServerResponse } from "effect/http"
 *
 * declare const isOperator: (request: HttpServerRequest.HttpServerRequest) => boolean
 *
 * const Login = HttpRouter.middleware((page) =>
 *   HttpServerRequest.HttpServerRequest.use((request) =>
 *     isOperator(request) ? page : Effect.succeed(HttpServerResponse.redirect("/login"))
 *   )
 * )
 * const Routes = Dashboard.layer({ basePath: "/pulse", actions: true }).pipe(Layer.provide(Login.layer))
 * ```
 */
export const layer = <E = never, R = never>(
  options: Configured<Options, E, R> = {}
): Layer.Layer<never, NoInfer<E>, HttpRouter | Engine | NoInfer<R>> =>
  Layer.effectDiscard(
    Effect.gen(function* () {
      const { actions = false, basePath = "/" } = yield* configured(options)
      if (!basePath.startsWith("/")) throw new RangeError(`basePath must begin with "/", but is "${basePath}".`)
      // The text "false", as an environment variable gives it, must not turn actions on.
      if (typeof actions !== "boolean")
        throw new RangeError(`actions must be true or false, but is ${JSON.stringify(actions)}.`)
      const [router, engine, assets] = [yield* HttpRouter, yield* Engine, yield* readAssets]
      yield* router
        .prefixed(basePath)
        .add("*", "/*", (request) => Effect.provideService(respond(request, assets, actions), Engine, engine))
    })
  )
