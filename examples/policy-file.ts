// A policy from a JSON file. A 401 stops by default, but policies/login.json has it retried.
import { NodeRuntime, NodeServices } from "@effect/platform-node"
import { Effect } from "effect"
import { Activity, RetryPolicy } from "effect-pulse"

const logIn = Activity.superviseWith({ name: "log-in", retry: "login" }, ({ number }) =>
  number === 1 ? Effect.fail({ status: 401, message: "The session is not ready" }) : Effect.log("Logged in")
)

logIn.pipe(
  Effect.provide(RetryPolicy.layerDirectory(`${import.meta.dirname}/policies`)),
  Effect.provide(NodeServices.layer),
  NodeRuntime.runMain
)
