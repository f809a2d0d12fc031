import { defaultPolicy } from "../../policy/internal/make.ts"
import type { RetryPolicy } from "../../policy/internal/policy.ts"
import type { Settings } from "../definition/definition.ts"
import type { Command } from "./commands.ts"
import type { Event } from "./history.ts"

/** What a command leaves open, and its run's owner fills in. */
export interface Defaults {
  readonly taskList: string
  /** May throw, which parks the run. */
  readonly policyOf: (retry: Settings["retry"]) => RetryPolicy
  /** For a child that is given no id. */
  readonly newId: () => string
}

/** The event that records a command. What has its default value is left out, which halves the size of a history. */
export const toEvent = (
  command: Extract<Command, { readonly step: number }>,
  at: number,
  defaults: Defaults
): Event => {
  const { step } = command
  switch (command._tag) {
    case "ScheduleActivity": {
      const { activity, marks, payload, pin, settings } = command
      const { atMostOnce, autoHeartbeat, idempotencyKey, limit, taskList = defaults.taskList, timeouts } = settings
      const policy = defaults.policyOf(settings.retry)
      return {
        _tag: "ActivityScheduled",
        at,
        step,
        activity,
        payload,
        taskList,
        timeouts,
        ...(policy !== defaultPolicy && { policy }),
        ...(autoHeartbeat && { autoHeartbeat }),
        ...(atMostOnce && { atMostOnce }),
        ...(limit && { limit }),
        ...(idempotencyKey !== undefined && { idempotencyKey }),
        ...(pin && { pin }),
        ...marks
      }
    }
    case "StartChild": {
      const { marks, request } = command
      const {
        delay,
        detached,
        id = defaults.newId(),
        ifExists,
        payload,
        taskList = defaults.taskList,
        timeout,
        workflow
      } = request
      return {
        _tag: "ChildRequested",
        at,
        step,
        workflow,
        id,
        payload,
        taskList,
        ifExists,
        ...(timeout < Infinity && { timeout }),
        ...(delay > 0 && { delay }),
        ...(detached && { detached }),
        ...marks
      }
    }
    case "SendSignal": {
      const { key, signal, to, value } = command.request
      return {
        _tag: "SignalRequested",
        at,
        step,
        to,
        signal,
        value,
        ...(key !== undefined && { key }),
        ...command.marks
      }
    }
    case "StartTimer":
      return { _tag: "TimerStarted", at, step, fireAt: at + command.millis }
    case "CancelTimer":
      return { _tag: "TimerCancelled", at, step }
    case "CancelActivity":
      return { _tag: "ActivityCancelRequested", at, step }
    case "CancelChild":
      return { _tag: "ChildCancelRequested", at, step }
  }
}
