// Checked by tsc, and never run. Each method has only the reasons that it can fail with, on some engine.
import { Effect, Schema, Stream } from "effect"
import type { Engine } from "effect-pulse"
import { Activity, Diagnosis, Feed, Runs, Schedules, Signal, State, Update, Watches, Workflow } from "effect-pulse"
import * as Outbox from "effect-pulse/Outbox"
import { expectTypeOf } from "vitest"

const [Flow, Job, Note] = [Workflow.make("Flow"), Activity.make("Job"), Signal.make("Note")]
const [Stage, Tokens] = [State.make("Stage", Schema.String), Feed.make("Tokens", Schema.String)]
const reasonsOf = <A, E, R>(_: Effect.Effect<A, E, R>) =>
  expectTypeOf<Extract<E, Workflow.WorkflowError>["reason"]["_tag"]>()
type Access = "NotFound" | "Invalid" | "StoreFailed"
type Start = Access | "PayloadTooLarge" | "AlreadyExists"

reasonsOf(Runs.describe("a")).toEqualTypeOf<Access>()
reasonsOf(Runs.cancel("a")).toEqualTypeOf<Access>()
reasonsOf(Diagnosis.ofRun("a")).toEqualTypeOf<Access>()
reasonsOf(Stage.get("a")).toEqualTypeOf<Access>()
reasonsOf(Stream.runDrain(Tokens.read("a"))).toEqualTypeOf<Access>()
reasonsOf(Runs.exportHistory("a")).toEqualTypeOf<Access | "Unsupported">()
reasonsOf(Runs.resume("a")).toEqualTypeOf<Access | "NotResumable" | "Unsupported">()
reasonsOf(Flow.start()).toEqualTypeOf<Start | "NotResumable">()
reasonsOf(Job.startMany([])).toEqualTypeOf<Start | "NotResumable">()
reasonsOf(Flow.startOrSignal(undefined, { id: "a", signal: Note, value: undefined })).toEqualTypeOf<
  Start | "KeyReused"
>()
reasonsOf(Note.send("a")).toEqualTypeOf<Access | "PayloadTooLarge" | "AlreadyEnded" | "KeyReused">()
reasonsOf(Schedules.create("a", { cron: "@daily", workflow: Flow })).toEqualTypeOf<Start>()
reasonsOf(Schedules.trigger("a")).toEqualTypeOf<Start | "AlreadyEnded">()
reasonsOf(Watches.pause("a")).toEqualTypeOf<Start>()
reasonsOf(Outbox.start(Flow, undefined)).toEqualTypeOf<"Invalid" | "PayloadTooLarge">()
reasonsOf(Stage.set("a")).toEqualTypeOf<"Invalid" | "PayloadTooLarge">()
reasonsOf(Workflow.label({})).toEqualTypeOf<"Invalid">()

// A body may pass on the error of any call, so a result or an answer may have any reason.
reasonsOf(Flow.execute()).toEqualTypeOf<Workflow.Reason["_tag"]>()
reasonsOf(Update.make("Ask").execute("a")).toEqualTypeOf<Workflow.Reason["_tag"]>()

// Only a reason that can occur can be caught.
Effect.catchReason(Flow.start(), "WorkflowError", "AlreadyExists", ({ message }) => Effect.log(message))
Effect.andThen(Flow.start(), Note.send("a")).pipe(
  Effect.catchReasons("WorkflowError", { AlreadyExists: () => Effect.void, AlreadyEnded: () => Effect.void }),
  Effect.catchTag("WorkflowError", (error) => Effect.log(error.id, error.message))
)
// @ts-expect-error A start does not wait for the run's end.
Effect.catchReason(Flow.start(), "WorkflowError", "TimedOut", () => Effect.void)

// Each of these errors is still a `WorkflowError`.
const sent: Effect.Effect<void, Workflow.WorkflowError, Engine.Starter> = Note.send("a")
Flow.implement(() => Effect.andThen(Flow.start(), Note.send("a")))
Schedules.create("a", { cron: "@daily", workflow: { name: "Flow", start: () => Effect.andThen(sent, Flow.start()) } })

// The compiler infers one error for a callback. If its branches have different reasons, `Effect.gen` joins them.
declare const isNew: boolean
Effect.flatMap(Effect.void, () =>
  Effect.gen(function* () {
    yield* isNew ? Flow.start() : Note.send("a")
  })
)
