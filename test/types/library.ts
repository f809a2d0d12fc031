// A user's library. package.test.ts emits its declarations against the packed package, so every inferred type needs a name.
import { Effect } from "effect"
import {
  Activity,
  Diagnosis,
  Engine,
  RestClient,
  RetryPolicy,
  Runs,
  Schedules,
  Sftp,
  Signal,
  TaskList,
  Worker,
  Workflow
} from "effect-pulse"
import * as NodeSftp from "effect-pulse/NodeSftp"
import * as Postgres from "effect-pulse/Postgres"
import * as Sqlite from "effect-pulse/Sqlite"
import * as Temporal from "effect-pulse/Temporal"
import { TestEngine, TestRest, TestSftp } from "effect-pulse/testing"

type Plain = Activity.Plain

export const activity = <const P extends Activity.PayloadSchema, S extends Plain, E extends Plain, C extends Plain>(
  options: Activity.Options<P, S, E, C>
) => Activity.make("Step", options)

export const workflow = <const P extends Activity.PayloadSchema, S extends Plain, E extends Plain>(
  options: Workflow.Options<P, S, E>
) => Workflow.make("Flow", options)

export const signal = <const P extends Activity.PayloadSchema>(schema: P) => Signal.make("Note", schema)

export const schedule = <P>(options: Schedules.Options<P>) => Schedules.make("nightly", options)

export const useActivity = <P, S, E, R>(step: Activity.Activity<P, S, E>, payload: P, code: Effect.Effect<S, E, R>) =>
  [step.execute(payload), step.implement(() => code), { ...step }] as const

export const useWorkflow = <P, S, E>(flow: Workflow.Workflow<P, S, E>, payload: P, result: S) =>
  [flow.execute(payload), flow.start(payload), flow.implement(() => Effect.succeed(result)), { ...flow }] as const

export const wrap = <A, E, R>(effect: Effect.Effect<A, E, R>) =>
  [
    Activity.supervise(effect, { name: "work" }),
    Workflow.withCompensation(effect, () => effect),
    Workflow.onOneWorker(effect),
    TestEngine.run(effect)
  ] as const

export const serve = <const H extends Worker.Handlers>(handlers: H) =>
  [
    Worker.layer({ handlers }),
    Activity.layerLocal(handlers),
    Temporal.layerWorker({ handlers, workflows: "workflows.ts" }),
    Diagnosis.ofHandlers(handlers),
    TestEngine.layer(handlers),
    TestEngine.replay(handlers, "")
  ] as const

export const call = <Url extends string, Given extends RestClient.VerbOptions>(url: Url, given: Given) => {
  const post = RestClient.make("api").post(url, given)
  const handlers = [
    Workflow.make("Flow").implement(() => Effect.asVoid(post)),
    RestClient.implement(RestClient.make("api"))
  ]
  return [post, Worker.layer({ handlers }), { ...RestClient.make("api") }, { ...Sftp.make("bank") }] as const
}

export const connect = <E, R>(options: Effect.Effect<never, E, R>) =>
  [
    Sqlite.layer(options),
    Postgres.layer(options),
    Temporal.layer(options),
    RestClient.implement(RestClient.make("api"), options),
    NodeSftp.implement(Sftp.make("bank"), options)
  ] as const

// Spreading a module spells out the signature of each of its exports.
export const modules = [
  { ...Activity },
  { ...Diagnosis },
  { ...Engine },
  { ...NodeSftp },
  { ...Postgres },
  { ...RestClient },
  { ...RetryPolicy },
  { ...Runs },
  { ...Schedules },
  { ...Sftp },
  { ...Signal },
  { ...Sqlite },
  { ...TaskList },
  { ...Temporal },
  { ...TestEngine },
  { ...TestRest },
  { ...TestSftp },
  { ...Worker },
  { ...Workflow }
] as const
