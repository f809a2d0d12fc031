// A job is a run that makes one call of an activity. It has no body, so its first event says how to make that call.
import * as Schema from "effect/Schema"
import { RetryPolicy } from "../../policy/policy.ts"
import { ResolvedTimeouts } from "../../policy/timeouts.ts"
import { ResolvedLimit } from "./limit.ts"

/** The settings of a job's call, as history keeps them. */
export const JobSettings = Schema.Struct({
  timeouts: ResolvedTimeouts,
  /** A policy or the name of one. `RetryPolicy.default` if it is absent. */
  retry: Schema.optionalKey(Schema.Union([Schema.String, RetryPolicy])),
  autoHeartbeat: Schema.optionalKey(Schema.Boolean),
  atMostOnce: Schema.optionalKey(Schema.Boolean),
  limit: Schema.optionalKey(ResolvedLimit),
  idempotencyKey: Schema.optionalKey(Schema.String),
  /** The call of the failed job that this job has replaced. This job keeps that call's key. */
  repeats: Schema.optionalKey(Schema.Struct({ callKey: Schema.String, firstTriedAt: Schema.Finite }))
})
export type JobSettings = typeof JobSettings.Type

/** The definition that a run belongs to. For a job, `workflow` is the name of its activity. */
export interface RunOf {
  readonly workflow: string
  readonly job?: JobSettings | boolean | undefined
}

/** No name contains a control character, so a job is never taken for a workflow of the same name. */
const mark = "\tjob"

/** One name for a run's workflow or job. On Temporal it is the workflow type. */
export const runType = ({ job, workflow }: RunOf): string => (job ? workflow + mark : workflow)

/** The opposite of `runType`. */
export const fromRunType = (type: string): { readonly workflow: string; readonly job?: true } =>
  type.endsWith(mark) ? { workflow: type.slice(0, -mark.length), job: true } : { workflow: type }

/** The handler that a worker needs to carry a run on. */
export const handlerOf = ({
  job,
  workflow
}: RunOf): { readonly kind: "activity" | "workflow"; readonly name: string } => ({
  kind: job ? "activity" : "workflow",
  name: workflow
})

/** Describes a run's workflow or job, for a message. */
export const describeRunOf = ({ job, workflow }: RunOf): string => `a ${job ? "job" : "run"} of "${workflow}"`
