import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Formatter from "effect/Formatter"
import * as References from "effect/References"
import * as Result from "effect/Result"
import * as Scope from "effect/Scope"
import * as Tracer from "effect/Tracer"
import { NamedPolicies, resolvePolicy } from "../../policy/internal/resources.ts"
import type { ActivityDefinition, Settings } from "../definition/definition.ts"
import type { Registry } from "../definition/handler.ts"
import { shortHash, uniqueId } from "../definition/ids.ts"
import { ActivityError } from "../errors/ActivityError.ts"
import { CurrentAttempt } from "./attempt.ts"
import { fit, ownError, unfitReason } from "./failure.ts"
import { retryLocally } from "./retry.ts"

/** Clears up after a call that has finally failed or been interrupted, given the last checkpoint that it left. */
export type Tidy = (checkpoint: unknown) => Effect.Effect<void>

/** Runs activities. A workflow, an activity's handler and `Activity.layerLocal` each provide one. */
export class Executor extends Context.Service<
  Executor,
  {
    execute(
      definition: ActivityDefinition,
      payload: unknown,
      settings: Settings,
      tidy?: Tidy
    ): Effect.Effect<unknown, unknown>
  }
>()("effect-pulse/Activity/Executor") {}

/**
 * Tells calls apart by what they ask, not by their order. After a retry that resumes from a checkpoint, page 7 is the
 * first call, and it must not get the key of page 1.
 */
const fingerprint = (name: string, payload: unknown): string => shortHash(Formatter.format([name, payload]))

/** These belong to whoever makes a call, not to the place where its handler was set up. */
export const withoutCallers = Context.omit(
  Scope.Scope,
  Tracer.ParentSpan,
  References.CurrentLogAnnotations,
  CurrentAttempt,
  Executor
)

/**
 * Runs activities on the handlers of this process, with their `services`. A call from inside an attempt gets one try,
 * and the outer policy retries.
 */
export const localExecutor = (registry: Registry, services: Context.Context<never>): Executor["Service"] => {
  const shared = withoutCallers(services)
  return {
    execute: ({ name }, input, settings, tidy) =>
      Effect.withFiber((fiber) => {
        const code = registry.activities.get(name)
        if (code === undefined) {
          const known = [...registry.activities.keys()].join(", ") || "none"
          throw new Error(`Activity "${name}" has no handler here. Add it to the handlers, which are: ${known}.`)
        }
        const outer = Context.getOrUndefined(fiber.context, CurrentAttempt)
        if (outer !== undefined && settings.atMostOnce && !outer.atMostOnce) {
          throw new Error(`Activity "${name}" is atMostOnce, so the activity that calls it must be atMostOnce too.`)
        }
        const { definition } = code
        const payload = definition.payload.check(input)
        if (Result.isFailure(payload)) {
          return new ActivityError({ activity: name, reason: unfitReason("payload", payload.failure), attempts: [] })
        }
        const context = Context.merge(fiber.context, shared)
        const policy = resolvePolicy(outer ? undefined : settings.retry, Context.get(context, NamedPolicies))
        return retryLocally({
          name,
          settings,
          policy,
          classify: definition.classify,
          context,
          makeKey: () => (outer ? outer.nestedKey(fingerprint(name, payload.success)) : uniqueId(context)),
          run: (attempt) =>
            Effect.flatMap(code.run(payload.success, attempt), (value) =>
              fit("result", definition.success.check(value))
            ),
          passes(cause) {
            const failure = ownError(cause)
            return failure !== undefined && definition.error.is(failure.error)
          },
          leavesToOuter: true,
          tidy
        }) as Effect.Effect<unknown, unknown>
      })
  }
}
