import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { hideSecrets } from "../../internal/secrets.ts"
import type { Cleanup } from "../model/activity.ts"
import { ActivityError, unattempted } from "../model/ActivityError.ts"
import { requestProblem } from "../model/admission.ts"
import { CurrentRun } from "../model/CurrentRun.ts"
import type { ActivityDefinition, Settings } from "../model/definition.ts"
import { mayHaveActed } from "../model/refusal.ts"
import { codecErrorReason } from "../supervisor/failure.ts"
import { type ActivityEnd, CurrentPlacement, Purpose, type StepContext, type StepEnd } from "./commands.ts"
import { CallLogs, type PastCall } from "./UnfinishedCalls.ts"

const failure = (
  decider: StepContext,
  { error, name: activity }: ActivityDefinition,
  end: StepEnd
): Effect.Effect<never, unknown> => {
  if (end._tag !== "Failed") return Effect.interrupt
  const { attempts, message, step } = end
  const reason = attempts.at(-1)!.cause
  decider.failures.stepFailed(step)
  return reason._tag === "Failed" && reason.error !== undefined
    ? Effect.flatMap(decider.decoded(error, reason.error, `The error of "${activity}"`), Effect.fail)
    : Effect.fail(new ActivityError({ activity, reason, attempts: hideSecrets(attempts), message }))
}

const refuse = (activity: string, problem: string): ActivityError =>
  unattempted(activity, {
    _tag: "Failed",
    category: "VALIDATION",
    code: "INVALID_PAYLOAD",
    message: `It cannot be called, because ${problem}`
  })

const callMayHaveActed = (end: ActivityEnd): boolean =>
  end._tag === "Failed" ? end.attempts.some(mayHaveActed) : end._tag === "Succeeded" || end.hasStarted

/** Calls an activity from a workflow's body. */
export const callActivity = (
  decider: StepContext,
  definition: ActivityDefinition,
  input: unknown,
  settings: Settings,
  cleanup: Cleanup | undefined
): Effect.Effect<unknown, unknown> => {
  const { commands, unfinished, waiting } = decider
  const activity = definition.name
  const payload = decider.encode(definition.payload, input)
  if (Result.isFailure(payload))
    return "fitsSchema" in payload.failure
      ? refuse(activity, `its payload ${payload.failure.message}`)
      : unattempted(activity, codecErrorReason("payload", payload.failure))
  const { json, matches } = payload.success

  const cleanUpAfter = (end: StepEnd): Effect.Effect<void> =>
    cleanup !== undefined && "checkpoint" in end && end.checkpoint !== undefined
      ? Effect.flatMap(
          decider.decoded(definition.checkpoint, end.checkpoint, `The checkpoint of "${activity}"`),
          (checkpoint) => Effect.provideService(cleanup(checkpoint), Purpose, "cleanup")
        )
      : Effect.void

  const call = (pin: string | true | undefined): Effect.Effect<StepEnd> =>
    Effect.withFiber((fiber) => {
      const step = decider.nextStep()
      const flags = decider.flagsOf(fiber)
      const hasOwnKey = settings.idempotencyKey !== undefined
      const repeats = hasOwnKey ? undefined : unfinished.take(activity, json)
      const key = { callKey: repeats?.callKey, firstTriedAt: repeats?.firstTriedAt }
      commands.push({ _tag: "ScheduleActivity", step, activity, payload: json, matches, settings, pin, ...key, flags })

      const ended = (isAwaited: boolean): Effect.Effect<StepEnd> =>
        decider.wait(step, (end) => {
          const hasSucceeded = isAwaited && end._tag === "Succeeded"
          if (hasOwnKey || !("callKey" in end) || !(repeats || callMayHaveActed(end))) return
          const { callKey, firstTriedAt } = end
          const past: PastCall = { activity, payload: json, callKey, firstTriedAt, hasSucceeded, repeats }
          for (const log of fiber.getRef(CallLogs)) log.push(past)
          if (!hasSucceeded) unfinished.add(past)
        })
      // An interruption waits until the attempt has ended. Otherwise a refund in a finalizer could overtake its charge.
      return Effect.onInterrupt(ended(true), () => {
        if (!waiting.has(step)) return Effect.void
        commands.push({ _tag: "CancelActivity", step })
        return Effect.flatMap(ended(false), cleanUpAfter)
      })
    })

  // The step is noted as failed here, because a block that loses its worker fails with its own error and not with the
  // step's.
  const placed: typeof call = (pin) =>
    Effect.tap(call(pin), (end) => Effect.sync(() => end._tag === "Failed" && decider.failures.stepFailed(end.step)))

  return Effect.flatMap(
    Effect.withFiber((fiber): Effect.Effect<StepEnd, unknown> => {
      const problem = requestProblem("payload", json, definition, Context.getUnsafe(fiber.context, CurrentRun))
      if (problem !== undefined) return refuse(activity, problem)
      return fiber.getRef(CurrentPlacement)?.(settings.taskList, placed) ?? call(undefined)
    }),
    (end) =>
      end._tag === "Succeeded"
        ? decider.decoded(definition.success, end.value, `The result of "${activity}"`)
        : Effect.flatMap(Effect.uninterruptible(cleanUpAfter(end)), () => failure(decider, definition, end))
  )
}
