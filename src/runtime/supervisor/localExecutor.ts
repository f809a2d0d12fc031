import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as References from "effect/References"
import * as Result from "effect/Result"
import * as Scope from "effect/Scope"
import * as Tracer from "effect/Tracer"
import { messageOf } from "../../internal/text.ts"
import { NamedPolicies, resolvePolicy } from "../../policy/resources.ts"
import { Executor } from "../model/activity.ts"
import { unattempted } from "../model/ActivityError.ts"
import { CurrentAttempt } from "../model/attempt.ts"
import { ownNames } from "../model/builtIn.ts"
import { CurrentRun } from "../model/CurrentRun.ts"
import type { Registry } from "../model/handler.ts"
import { codecErrorReason, orStop, ownError } from "./failure.ts"
import { fingerprint } from "./fingerprint.ts"
import type { InnerPauses } from "./innerPauses.ts"
import { attemptIn } from "./LiveAttempt.ts"
import { LocalLimiter } from "./LocalLimiter.ts"
import { retryLocally } from "./retry.ts"
import { localKeys } from "./unfinished.ts"

/** Removes the services that belong to one call from the context that a handler was set up with. */
export const withoutCallers = Context.omit(
  Scope.Scope,
  Tracer.ParentSpan,
  References.CurrentLogAnnotations,
  CurrentAttempt,
  Executor
)

/**
 * Runs activities on the handlers of this process, with their `services`. A call from inside an attempt gets one try
 * unless it gives a policy, and then the outer policy retries.
 */
export const localExecutor = (
  registry: Registry,
  services: Context.Context<never>,
  pauses?: InnerPauses
): Executor["Service"] => {
  const shared = withoutCallers(services)
  const limiter = new LocalLimiter()
  return {
    execute: (called, input, settings, cleanup) =>
      Effect.withFiber((fiber) => {
        const { name } = called
        // A throw in a body parks its run.
        if (Context.getOrUndefined(fiber.context, CurrentRun)?.rules.checksRequests) {
          throw new Error(
            `Activity "${name}" is called under Activity.layerLocal in a workflow's body, where it would not be recorded ` +
              "and would run again on every replay. Take that Layer out of the body, and give the handler to a worker."
          )
        }
        const code = registry.activities.get(name)
        if (code === undefined) {
          const known = ownNames(registry.activities).join(", ") || "none"
          throw new Error(`Activity "${name}" has no handler here. Add it to the handlers, which are: ${known}.`)
        }
        const outer = attemptIn(fiber.context)
        const { limit } = settings
        if (outer !== undefined && limit?.concurrency !== undefined && outer.limit !== limit.name) {
          throw new Error(
            `Activity "${name}" has a limit, which only a task can wait for. Call it from a workflow, or give the ` +
              `activity that calls it a limit with the name "${limit.name}".`
          )
        }
        const { definition } = code
        const payload = definition.payload.check(input)
        if (Result.isFailure(payload)) {
          return unattempted(name, codecErrorReason("payload", payload.failure))
        }
        const context = Context.merge(fiber.context, shared)
        const named = Context.get(context, NamedPolicies)
        const policy = Result.try(() => resolvePolicy(settings.retry, named))
        if (outer !== undefined && Result.isFailure(policy)) {
          const message = messageOf(policy.failure)
          return unattempted(name, { _tag: "Failed", category: "VALIDATION", code: "INVALID_OPTION", message })
        }
        return retryLocally({
          name,
          settings,
          policy: Result.getOrThrow(policy),
          hasOneTry: outer !== undefined && settings.retry === undefined,
          classify: definition.classify,
          context,
          makeKeys: () =>
            outer
              ? outer.innerKeys(fingerprint(definition, payload.success, outer), fiber)
              : localKeys(called, payload.success, context),
          run(attempt) {
            const checked = Option.map(attempt.earlierCheckpoint, definition.checkpoint.check)
            if (Option.isSome(checked) && Result.isFailure(checked.value)) return orStop("checkpoint", checked.value)
            return Effect.flatMap(code.run(payload.success, attempt), (value) =>
              orStop("result", definition.success.check(value))
            )
          },
          isPassedOn(cause) {
            const failure = ownError(cause)
            return failure !== undefined && definition.error.is(failure.error)
          },
          outer,
          limiter: limit && limiter,
          pauses: outer && pauses,
          cleanup
        }) as Effect.Effect<unknown, unknown>
      })
  }
}
