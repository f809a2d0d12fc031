import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Formatter from "effect/Formatter"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as References from "effect/References"
import * as Result from "effect/Result"
import * as Scope from "effect/Scope"
import * as Tracer from "effect/Tracer"
import { shortHash } from "../../internal/ids.ts"
import { warnOnce } from "../../internal/warnOnce.ts"
import { NamedPolicies, resolvePolicy } from "../../policy/resources.ts"
import { Executor } from "../model/activity.ts"
import { unattempted } from "../model/ActivityError.ts"
import { CurrentAttempt } from "../model/attempt.ts"
import { CurrentRun } from "../model/CurrentRun.ts"
import type { ActivityDefinition } from "../model/definition.ts"
import type { Registry } from "../model/handler.ts"
import { codecErrorReason, orStop, ownError } from "./failure.ts"
import { attemptIn, type CallKeys, newKeys } from "./LiveAttempt.ts"
import { LocalLimiter } from "./LocalLimiter.ts"
import { retryLocally } from "./retry.ts"
import { ownNames } from "../model/builtIn.ts"

/** JSON in which neither the order of keys nor a key without a value counts. */
const canonical = (_: string, value: unknown): unknown =>
  Predicate.isObject(value)
    ? Object.fromEntries(
        Object.entries(value)
          .filter(([, field]) => field !== null)
          .sort(([a], [b]) => (a < b ? -1 : 1))
      )
    : value

/**
 * Tells inner calls apart by what they ask, not by their order. After a retry that resumes from a checkpoint, page 7 is
 * the first call, and it must not get the key of page 1. A key that the outer call chose may outlive a change of Schema.
 * A generated one keeps the form that attempts in flight have sent.
 */
const fingerprint = ({ name, payload }: ActivityDefinition, value: unknown, outer: CallKeys): string => {
  const json = Result.getOrUndefined(payload.encodeUnchecked(value))
  if (json === undefined) return shortHash(Formatter.format([name, value]))
  return shortHash(JSON.stringify([name, json], outer.idempotencyKey === outer.callKey ? undefined : canonical))
}

/** Drops the services that belong to one call from those that a handler was set up with. */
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
  const limiter = new LocalLimiter()
  return {
    execute: ({ name }, input, settings, cleanup) =>
      Effect.withFiber((fiber) => {
        const code = registry.activities.get(name)
        if (code === undefined) {
          const known = ownNames(registry.activities).join(", ") || "none"
          throw new Error(`Activity "${name}" has no handler here. Add it to the handlers, which are: ${known}.`)
        }
        const outer = attemptIn(fiber.context)
        const { limit } = settings
        if (outer !== undefined && limit !== undefined && outer.limit !== limit.name) {
          throw new Error(
            `Activity "${name}" has a limit, which only a task can wait for. Call it from a workflow, or give the ` +
              `activity that calls it a limit with the name "${limit.name}".`
          )
        }
        const { definition } = code
        const run = Context.getOrUndefined(fiber.context, CurrentRun)
        if (run !== undefined) {
          warnOnce(
            definition,
            `Workflow "${run.workflow}" calls activity "${name}" under Activity.layerLocal, so the call is not recorded ` +
              "and runs again on every replay. Take that Layer out of the body, and give the handler to a worker."
          )
        }
        const payload = definition.payload.check(input)
        if (Result.isFailure(payload)) {
          return unattempted(name, codecErrorReason("payload", payload.failure))
        }
        const context = Context.merge(fiber.context, shared)
        const policy = resolvePolicy(outer ? undefined : settings.retry, Context.get(context, NamedPolicies))
        return retryLocally({
          name,
          settings,
          policy,
          classify: definition.classify,
          context,
          makeKeys: () => (outer ? outer.innerKeys(fingerprint(definition, payload.success, outer)) : newKeys(context)),
          run(attempt) {
            const checked = Option.map(attempt.checkpoint, definition.checkpoint.check)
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
          limiter: limit && !outer ? limiter : undefined,
          cleanup
        }) as Effect.Effect<unknown, unknown>
      })
  }
}
