// Checked by tsc, and never run.
import { type Cause, type Config, Context, Effect, type FileSystem, type Layer, Schedule, Schema } from "effect"
import { Activity, type Engine, RestClient, Runs, Sftp, Signal, Worker, Workflow } from "effect-pulse"
import * as NodeSftp from "effect-pulse/NodeSftp"
import { HttpClient } from "effect/http"
import { expectTypeOf } from "vitest"

class Locked extends Schema.TaggedError<Locked>()("Locked", {}) {}
class Other extends Schema.TaggedError<Other>()("Other", {}) {}
class Ledger extends Context.Service<Ledger, { readonly count: number }>()("Ledger") {}
type BuiltIn =
  | Activity.ActivityError
  | Workflow.WorkflowError
  | Workflow.WorkerLostError
  | RestClient.RestError
  | Sftp.SftpError
  | Cause.TimeoutError

// A supervised Effect keeps its error and its services, and loses the ones that the supervisor provides.
const work = Effect.gen(function* () {
  yield* Effect.addFinalizer(() => Effect.void)
  yield* Activity.heartbeat()
  return (yield* Ledger).count > 0 ? String(1) : yield* new Locked()
})
expectTypeOf(work.pipe(Activity.supervise({ name: "work" }))).toEqualTypeOf<
  Effect.Effect<string, Locked | Activity.SuperviseError, Ledger>
>()
work.pipe(Activity.supervise({ name: "work", retry: Schedule.spaced(100) })) satisfies Effect.Effect<
  string,
  Locked | Activity.ActivityError,
  Ledger
>
work.pipe(
  Activity.supervise({
    name: "work",
    classify: (error) => ({ category: "NETWORK", code: error._tag satisfies "Locked" })
  })
)

// An activity's Schemas type its calls and its handler.
const Count = Activity.make("Count", {
  payload: { day: Schema.Date },
  success: Schema.Number,
  error: Locked,
  checkpoint: Schema.Number
})
expectTypeOf(Count.execute({ day: new Date() })).toEqualTypeOf<
  Effect.Effect<number, Locked | Activity.ActivityError, Activity.Executor>
>()
// @ts-expect-error The payload has another type.
Count.execute({ day: "monday" })
// @ts-expect-error The checkpoint has another type.
Count.implement((_, attempt) => Effect.as(attempt.heartbeat("one"), 1))
// @ts-expect-error The result has another type.
Count.implement(() => Effect.succeed("one"))
Activity.make("Ping").execute()

// A workflow's caller sees its error and the built-in ones.
const Flow = Workflow.make("Flow", { success: Schema.Number, error: Locked })
expectTypeOf(Flow.execute()).toEqualTypeOf<Effect.Effect<number, Locked | BuiltIn, Engine.Starter>>()
const flow = Flow.implement(() => Effect.timeout(Count.execute({ day: new Date(0) }), "1 minute"))
// @ts-expect-error A body may not need an HttpClient.
Flow.implement(() => Effect.as(Effect.orDie(HttpClient.get("/")), 1))
// @ts-expect-error A body may not send heartbeats.
Flow.implement(() => Effect.as(Activity.heartbeat(), 1))
// @ts-expect-error A body may not fail with an error that the workflow does not declare.
Flow.implement(() => Effect.fail(new Other()))

// A body may start children and send signals, but has no engine. An engine is enough for both.
const Note = Signal.make("Note", { text: Schema.String })
Flow.implement(() => Effect.andThen(Note.send("other", { text: "" }), Flow.execute()))
expectTypeOf(Note.receive).toEqualTypeOf<Effect.Effect<{ readonly text: string }, never, Workflow.CurrentRun>>()
declare const engine: Layer.Layer<Engine.Engine>
expectTypeOf(Effect.provide(Flow.execute(), engine)).toEqualTypeOf<Effect.Effect<number, Locked | BuiltIn>>()
// @ts-expect-error A body may not look at runs.
Flow.implement(() => Effect.as(Runs.describe("other"), 1))
// @ts-expect-error The signal has another type.
Note.send("other", { text: 1 })
// @ts-expect-error The signal has another type.
Flow.startOrSignal(undefined, { id: "run", signal: Note, value: "text" })
Flow.implement(() => Workflow.withCompensation(Effect.succeed(1), (value) => Effect.succeed(value.toFixed())))

// A worker needs what its handlers need, and fails as they may.
const Shop = RestClient.make("shop")
const Bank = Sftp.make("bank")
const count = Count.implement(() => Effect.andThen(Shop.get("/"), Effect.as(work, 1)))
declare const login: Config.Config<NodeSftp.Options>
expectTypeOf(Worker.layer({ handlers: [flow, count] })).toEqualTypeOf<
  Layer.Layer<never, never, Engine.Engine | Ledger>
>()
expectTypeOf(
  Activity.layerLocal([RestClient.implement(Shop, { baseUrl: "" }), NodeSftp.implement(Bank, login)])
).toEqualTypeOf<
  Layer.Layer<
    Activity.Executor,
    RestClient.RestError | Sftp.SftpError | Config.ConfigError,
    HttpClient.HttpClient | FileSystem.FileSystem
  >
>()

// A reply's body follows from the call's options.
const bodyOf = <Body>(_: RestClient.Call<RestClient.Reply<Body>>) => expectTypeOf<Body>()
bodyOf(Shop.get("/", { schema: Schema.Date })).toEqualTypeOf<Date>()
bodyOf(Shop.get("/", { schema: Schema.Date, accept: [404] })).toEqualTypeOf<Date | undefined>()
bodyOf(Shop.post("/", { body: {}, as: "bytes" })).toEqualTypeOf<Uint8Array>()
bodyOf(Shop.get("/")).toBeUnknown()
expectTypeOf(Bank.read({ path: "a" })).toEqualTypeOf<Sftp.Call<string>>()

const ack = { path: "/out", pattern: "*.ack" }
export const answered = Effect.gen(function* () {
  const sent = yield* Bank.upload({ from: "a", to: "b", checksum: true, reply: ack })
  expectTypeOf(sent.sha256).toEqualTypeOf<string>()
  yield* Bank.waitFor({ ...ack, newerThan: sent })
  yield* Bank.waitFor({ ...ack, newerThan: yield* Bank.rename({ from: "a", to: "b", reply: ack }) })
  const plain = yield* Bank.upload({ from: "a", to: "b" })
  // @ts-expect-error Without `reply`, a delivery has not noted the earlier replies.
  yield* Bank.waitFor({ ...ack, newerThan: plain })
})
