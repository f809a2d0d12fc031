/** The pages of `pulse dashboard`, as routes for an app's own `HttpRouter`. */
import * as Effect from "effect/Effect"
import { HttpRouter, type Provided, type Request } from "effect/http/HttpRouter"
import * as Layer from "effect/Layer"
import { checkOptionNames, type OptionNames } from "../internal/options.ts"
import { Engine } from "../runtime/contract/service.ts"
import { type Configured, configured } from "../runtime/model/handler.ts"
import { readAssets } from "./assets.ts"
import { reply, respond } from "./respond.ts"

/** Where the dashboard is, who may use it, and what it may do. */
export interface Options<E = never, R = never> {
  /**
   * Whether the current request may see every payload, and take the actions. It runs before each page, asset and form,
   * and anything but `true` gets a 403. Like any route, it may read `HttpServerRequest` and what a middleware provides.
   */
  readonly authorize: Effect.Effect<boolean, E, R>
  /** The path that the pages are under, such as `"/pulse"`. The root if left out. */
  readonly basePath?: string | undefined
  /** Whether the dashboard offers to change runs and schedules. It is read-only by default. */
  readonly actions?: boolean | undefined
}

const optionNames: OptionNames<Options> = { authorize: true, basePath: true, actions: true }

const needsAuthorize =
  "The dashboard shows every payload, so it needs authorize: an Effect that gives true if the current request is an " +
  "operator's. If a middleware of yours has checked that already, pass Effect.succeed(true)."

/**
 * Adds the dashboard to the router. Its options may come from an Effect, such as a `Config`.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import * as Dashboard from "effect-pulse/Dashboard"
 * import { HttpServerRequest } from "effect/http"
 *
 * declare const isOperator: (session: string | undefined) => Effect.Effect<boolean>
 *
 * const Routes = Dashboard.layer({
 *   basePath: "/pulse",
 *   authorize: HttpServerRequest.HttpServerRequest.use(({ cookies }) => isOperator(cookies.session))
 * })
 * ```
 */
export const layer = <E = never, R = never, E2 = never, R2 = never>(
  options: Configured<Options<E2, R2>, E, R>
): Layer.Layer<
  never,
  NoInfer<E>,
  HttpRouter | Engine | NoInfer<R | Request.From<"Requires", Exclude<R2, Provided>> | Request.From<"Error", E2>>
> =>
  Layer.effectDiscard(
    Effect.gen(function* () {
      const given = yield* configured(options)
      checkOptionNames("The dashboard", given, optionNames)
      if (!Effect.isEffect(given?.authorize)) throw new RangeError(needsAuthorize)
      const { actions = false, authorize, basePath = "/" } = given
      if (!basePath.startsWith("/")) throw new RangeError(`basePath must begin with "/", but is "${basePath}".`)
      // The text "false", as an environment variable gives it, must not turn actions on.
      if (typeof actions !== "boolean")
        throw new RangeError(`actions must be true or false, but is ${JSON.stringify(actions)}.`)
      const [router, engine, assets] = [yield* HttpRouter, yield* Engine, yield* readAssets]
      yield* router
        .prefixed(basePath)
        .add("*", "/*", (request) =>
          Effect.flatMap(authorize, (isAllowed) =>
            isAllowed === true
              ? Effect.provideService(respond(request, assets, actions), Engine, engine)
              : Effect.succeed(reply(403, "text/plain", "You are not allowed to use this dashboard."))
          )
        )
    })
  )
