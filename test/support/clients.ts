// Runs calls against real sockets, in real time, with retries that do not wait.
import { NodeServices } from "@effect/platform-node"
import { Effect, Layer } from "effect"
import { Activity, RestClient, Sftp } from "effect-pulse"
import * as NodeSftp from "effect-pulse/NodeSftp"
import { FetchHttpClient } from "effect/http"
import { exactly } from "./world.ts"

export const Api = RestClient.make("api", { retry: exactly(0) })
export const Bank = Sftp.make("bank", { retry: exactly(0) })

export const platform = Layer.merge(FetchHttpClient.layer, NodeServices.layer)

const run = (handler, effect, layer = platform) =>
  Effect.runPromise(
    Effect.provide(
      Effect.isEffect(effect) ? effect : Effect.gen(effect),
      Layer.provide(Activity.layerLocal([handler]), layer)
    )
  )

export const withApi = (options, effect, layer) => run(RestClient.implement(Api, options), effect, layer)
export const withBank = (options, effect) => run(NodeSftp.implement(Bank, options), effect)

/** The error that a promise rejects with. */
export const failureOf = (promise) =>
  promise.then(
    (value) => Promise.reject(new Error(`Expected a failure, but got ${JSON.stringify(value)}`)),
    (error) => error
  )
