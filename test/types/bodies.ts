// Checked by tsc, and never run. What a body cannot do, and what a worker lacks, does not compile.
import { Effect, type FileSystem, type Layer, Schema, Stream } from "effect"
import { Activity, type Engine, RestClient, Sftp, Signal, Update, Worker, Workflow } from "effect-pulse"
import * as NodeRest from "effect-pulse/NodeRest"
import * as S3 from "effect-pulse/S3"
import { TestEngine } from "effect-pulse/testing"
import { expectTypeOf } from "vitest"

const [Step, Flow, Note, Ask] = [Activity.make("Step"), Workflow.make("Flow"), Signal.make("Note"), Update.make("Ask")]
const [Bank, Drop, Shop] = [Sftp.make("bank"), S3.make("drop"), RestClient.make("shop")]
declare const flag: boolean

const supervised = Activity.supervise(Effect.void, { name: "work" })
const streamed = Stream.runDrain(Bank.stream({ path: "a" }))
const beside = <E, R>(effect: Effect.Effect<void, E, R>) =>
  Effect.gen(function* () {
    yield* Step.execute()
    yield* effect
  })

// A body neither supervises nor streams.
// @ts-expect-error
Flow.implement(() => supervised)
// @ts-expect-error
Flow.implement(() => beside(supervised))
// @ts-expect-error
Flow.implement(() => Activity.superviseWith({ name: "work" }, () => Step.execute()))
// @ts-expect-error
Flow.implement(() => Ask.next(() => supervised))
// @ts-expect-error
Flow.implement(() => Effect.orDie(beside(streamed)))
// @ts-expect-error
Flow.implement(() => Stream.runDrain(Drop.stream({ path: "a" })))
// @ts-expect-error
Flow.implement(() => Effect.asVoid(Bank.writeStream({ path: "a", content: Stream.empty })))
// @ts-expect-error
Flow.implement(() => Effect.asVoid(Drop.writeStream({ path: "a", content: Stream.empty })))
const supervising = Effect.fn(function* () {
  yield* Step.execute()
  yield* supervised
})
// @ts-expect-error
Flow.implement(supervising)
const streaming = Effect.fn(function* () {
  yield* Bank.remove({ path: "a" })
  yield* streamed
})
// @ts-expect-error
Flow.implement(streaming)

// Both work elsewhere, and under the annotations of any other call.
Step.implement(() => beside(supervised)) satisfies Worker.Handler
Step.implement(streaming) satisfies Worker.Handler
Effect.runPromise(Effect.provide(streamed, Activity.layerLocal([])))
Effect.runPromise(Effect.catchReason(supervised, "ActivityError", "Failed", () => Effect.void))
Effect.runPromise(Effect.catchTag(supervised, "ActivityError", (error) => Effect.log(error.reason, error.message)))
supervised satisfies Effect.Effect<void, Activity.ActivityError>
streamed satisfies Effect.Effect<void, Sftp.SftpError | Activity.ActivityError, Activity.Executor>

// A body may page, return one of several Effects, and have annotations.
declare const annotated: Effect.Effect<void, Workflow.BuiltInError, Workflow.Context | Activity.Executor>
Flow.implement(() => Stream.runDrain(Shop.pages("/", { next: "link" })))
Flow.implement(() => (flag ? Step.execute() : Note.receive))
Flow.implement(() => annotated)
export const ofAnyBody = <E extends Workflow.BuiltInError, R extends Workflow.Context>(
  body: Effect.Effect<void, E, R>
): Worker.Handler => Flow.implement(() => body)

// A worker that makes and serves a REST call with a local file needs a FileSystem.
const servicesOf = <A, E, R>(_: Layer.Layer<A, E, R>) => expectTypeOf<Exclude<R, Engine.Engine>>()
const download = Effect.asVoid(Shop.download("/report", { to: "report.csv" }))
const [shop, downloading] = [NodeRest.implement(Shop), Flow.implement(() => beside(download))]
const handlers = [Step.implement(() => Effect.void), downloading, shop]
servicesOf(Worker.layer({ handlers })).toEqualTypeOf<FileSystem.FileSystem>()
servicesOf(TestEngine.layer([downloading, shop])).toEqualTypeOf<FileSystem.FileSystem>()
servicesOf(Activity.layerLocal([Step.implement(() => download), shop])).toEqualTypeOf<FileSystem.FileSystem>()
const putting = Flow.implement(
  Effect.fn(function* () {
    yield* Shop.get("/")
    yield* Shop.put("/", { file: "report.csv", schema: Schema.Void })
  })
)
servicesOf(Worker.layer({ handlers: [putting, shop] })).toEqualTypeOf<FileSystem.FileSystem>()
const attaching = Step.implement(() => Effect.asVoid(Shop.post("/", { multipart: { id: 1, scan: { file: "a.pdf" } } })))
servicesOf(Worker.layer({ handlers: [attaching, shop] })).toEqualTypeOf<FileSystem.FileSystem>()

// No other worker does.
declare const parts: NonNullable<RestClient.VerbOptions["multipart"]>
const fromMemory = Step.implement(() => Effect.asVoid(Shop.post("/", { multipart: { scan: { content: "text" } } })))
const maybeFromMemory = Step.implement(() => Effect.asVoid(Shop.post("/", { multipart: parts })))
servicesOf(Worker.layer({ handlers: [fromMemory, maybeFromMemory, shop] })).toBeNever()
export const postParts = <Parts extends RestClient.Fields>(multipart: Parts) =>
  Effect.runPromise(Effect.provide(Shop.post("/", { multipart }), Activity.layerLocal([shop])))
const elsewhere = Flow.implement(() => Effect.asVoid(Shop.download("/", { to: "a", taskList: "files" })))
const copying = Flow.implement(() => Effect.asVoid(Shop.put("/", { file: Shop.file("/report") })))
declare const [taskList, untyped]: [string | undefined, ReturnType<typeof JSON.parse>]
const perhapsElsewhere = Flow.implement(() => Effect.asVoid(Shop.download("/", { to: "a", taskList })))
const unknownCall = Flow.implement(() => Effect.asVoid(Shop.get("/", untyped)))
servicesOf(Worker.layer({ handlers: [perhapsElsewhere, unknownCall, shop] })).toBeNever()
servicesOf(Worker.layer({ handlers: [downloading] })).toBeNever()
servicesOf(Worker.layer({ handlers: [elsewhere, copying, shop] })).toBeNever()
declare const ofClient: RestClient.ClientOptions
const Routed = RestClient.make("shop", { taskList: "files" })
const Annotated: RestClient.RestClient = Routed
const routed = Flow.implement(
  Effect.fn(function* () {
    yield* Routed.download("/", { to: "a" })
    yield* Routed.for("acme").put("/", { file: "a" })
    yield* Annotated.download("/", { to: "a" })
    yield* RestClient.make("shop", ofClient).download("/", { to: "a" })
  })
)
servicesOf(Worker.layer({ handlers: [routed, shop] })).toBeNever()
const Patient = RestClient.make("shop", { timeouts: { startToClose: "1 hour" } })
const patient = Flow.implement(() => Effect.asVoid(Patient.for("acme").download("/", { to: "a" })))
servicesOf(Worker.layer({ handlers: [patient, shop] })).toEqualTypeOf<FileSystem.FileSystem>()
;[Shop].push(Routed, Annotated)
;[Routed].push(Shop)
;(flag ? Shop : Routed).get("/", { as: "text" })
;[Shop, Routed].map((client) => client.get("/", { as: "text" }))
RestClient.make("shop", flag ? ofClient : undefined)
// @ts-expect-error A misspelt option of a client is still refused.
RestClient.make("shop", { priority: 1, tasklist: "files" })
handlers satisfies Array<Worker.Handler<RestClient.RestError>>
;[Step.implement(() => Effect.void)].push(downloading)
export const layerFor = <R>(code: Effect.Effect<void, never, R>): Layer.Layer<never, unknown, R | Engine.Engine> =>
  Worker.layer({ handlers: [Step.implement(() => code), shop] })
export const post = <Given extends RestClient.VerbOptions>(given: Given) =>
  Effect.runPromise(Effect.provide(Shop.post("/", given), Activity.layerLocal([shop])))
export const posting = <Given extends RestClient.VerbOptions>(
  given: Given
): Layer.Layer<never, unknown, Engine.Engine> =>
  Worker.layer({ handlers: [Flow.implement(() => Effect.asVoid(Shop.post("/", given))), shop] })
