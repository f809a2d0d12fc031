/** Runs the activities of a `RestClient` on undici, with TLS options and a proxy, and none of the limits of `fetch`. */
import * as Effect from "effect/Effect"
import type { Handler } from "../../runtime/model/handler.ts"
import type { RestExecutor } from "../../runtime/model/marks.ts"
import type { RestError } from "../../runtime/model/ServiceErrors.ts"
import type { OptionsSource } from "../endpoints.ts"
import { openConnection } from "./connection.ts"
import { implementWith } from "./handlers.ts"
import type { RestClient } from "./RestClient.ts"
import type { Options as CommonOptions } from "./server.ts"
import { makeAgent, type NetworkOptions } from "./undici/agent.ts"
import { transportOn } from "./undici/transport.ts"

export type { NetworkOptions, Pem, Tls } from "./undici/agent.ts"

/** Where an API is, how to reach it, and what goes with every request to it. */
export interface Options extends Omit<CommonOptions, "client">, NetworkOptions {}

/**
 * The handler for a client. It takes its options as `RestClient.implement` does, and needs no `HttpClient`. It speaks
 * HTTP/1.1, and gives up on a connection that is not made within 20 seconds. The headers `Transfer-Encoding`,
 * `Keep-Alive`, `Upgrade` and `Expect` fail a call with `INVALID_HEADER`.
 *
 * @example
 * ```ts
 * import { Config } from "effect"
 * import { RestClient } from "effect-pulse"
 * import * as NodeRest from "effect-pulse/NodeRest"
 *
 * const options = Config.all({
 *   baseUrl: Config.String("BANK_URL"),
 *   tls: Config.all({ cert: Config.String("BANK_CERT"), key: Config.Redacted("BANK_KEY") })
 * })
 * const handler = NodeRest.implement(RestClient.make("bank"), options)
 * ```
 */
export const implement = <E = never, R = never>(
  client: RestClient,
  options: OptionsSource<Options, E, R> = {}
): Handler<NoInfer<E> | RestError, NoInfer<R>, RestExecutor> =>
  implementWith<Options, E, R, never>(client, options, (given) =>
    openConnection(
      given,
      ({ configured, origin }) => {
        const tokens = given.auth && "oauth2" in given.auth ? URL.parse(given.auth.oauth2.tokenUrl)?.origin : undefined
        return Effect.map(makeAgent(given, configured, { api: origin, tokens }), transportOn)
      },
      ["tls", "proxy"]
    )
  )
