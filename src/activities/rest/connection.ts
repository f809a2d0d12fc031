import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { RestError } from "../../runtime/model/ServiceErrors.ts"
import { bytesOf } from "../content.ts"
import type { OnProgress } from "../transfer/Transfer.ts"
import { makeTokens, type OAuth2, type Tokens } from "./auth.ts"
import { checkOptions } from "./checkOptions.ts"
import { checking } from "./invalid.ts"
import { isSuccess } from "./reply.ts"
import { failWithStatus, readBody } from "./response.ts"
import { type Options, parseUrl, type Server, toServer } from "./server.ts"
import type { Transport } from "./transport.ts"

/** What a handler sends requests with. */
export interface Connection {
  readonly server: Server
  readonly transport: Transport
  readonly tokens: Tokens | undefined
  readonly onProgress: OnProgress | undefined
}

const tokensFor = Effect.fnUntraced(function* (
  server: Server,
  transport: Transport,
  oauth2: OAuth2
): Effect.fn.Return<Tokens, RestError, Scope.Scope> {
  const url = yield* checking(() => parseUrl("tokenUrl", String(oauth2.tokenUrl)))
  const errorContext = { label: "POST to tokenUrl", secrets: server.configured }
  const post = Effect.fnUntraced(function* (headers: Record<string, string>, text: string) {
    const response = yield* transport(errorContext, { method: "POST", url, headers, body: bytesOf({ text }) })
    if (!isSuccess(response.status)) return yield* failWithStatus(errorContext, response)
    return new TextDecoder().decode(yield* readBody(errorContext, response, 1024 * 1024))
  }, Effect.scoped)
  return yield* makeTokens(oauth2, post, {
    add(secret) {
      server.configured.add(secret)
      server.credentials.add(secret)
    },
    scrub: (text) => server.configured.scrub(text)
  })
})

/**
 * Checks one set of options, and makes its connection. `ownOptions` names the further options that the transport takes.
 */
export const openConnection = Effect.fnUntraced(function* <R>(
  options: Options,
  makeTransport: (server: Server) => Effect.Effect<Transport, RestError, R>,
  ownOptions: ReadonlyArray<string> = ["client"]
): Effect.fn.Return<Connection, RestError, R | Scope.Scope> {
  const { auth, onProgress } = options
  yield* checking(() => checkOptions(options, ownOptions))
  const server = yield* checking(() => toServer(options))
  const transport = yield* makeTransport(server)
  const tokens = auth !== undefined && "oauth2" in auth ? yield* tokensFor(server, transport, auth.oauth2) : undefined
  return { server, transport, tokens, onProgress }
})
