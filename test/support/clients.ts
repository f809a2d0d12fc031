// Runs calls against real sockets, in real time, with retries that do not wait.
import { NodeServices } from "@effect/platform-node"
import { Effect, Layer } from "effect"
import { Activity, RestClient, Sftp } from "effect-pulse"
import * as NodeRest from "effect-pulse/NodeRest"
import * as NodeSftp from "effect-pulse/NodeSftp"
import { FetchHttpClient } from "effect/http"
import { exactly } from "./world.ts"

export const Api = RestClient.make("api", { retry: exactly(0) })
export const Bank = Sftp.make("bank", { retry: exactly(0) })

export const Partner = Sftp.make("partner", { retry: exactly(0) })

export const platform = Layer.merge(FetchHttpClient.layer, NodeServices.layer)

export const withHandlers = (handlers, effect, layer = platform) =>
  Effect.runPromise(
    Effect.provide(
      Effect.isEffect(effect) ? effect : Effect.gen(effect),
      Layer.provide(Activity.layerLocal(handlers), layer)
    )
  )

export const withApi = (options, effect, layer) => withHandlers([RestClient.implement(Api, options)], effect, layer)
export const withNodeApi = (options, effect) => withHandlers([NodeRest.implement(Api, options)], effect)
export const withBank = (options, effect) => withHandlers([NodeSftp.implement(Bank, options)], effect)

/** The error that a promise rejects with. */
export const failureOf = (promise) =>
  promise.then(
    (value) => Promise.reject(new Error(`Expected a failure, but got ${JSON.stringify(value)}`)),
    (error) => error
  )
