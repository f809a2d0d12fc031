// Checked by tsc, and never run. Each common mistake is refused, by a type that carries the fix for the compiler to show.
import { Context, Effect, FileSystem, Layer } from "effect"
import { Activity, Engine, Runs, Worker, Workflow } from "effect-pulse"
import { expectTypeOf } from "vitest"

class Db extends Context.Service<Db, { readonly url: string }>()("Db") {}
const [Flow, Step] = [Workflow.make("Flow"), Activity.make("Step")]

type Mentions<Words extends string> = `${string}${Words}${string}`
type EngineFix<Service> = Service extends Engine.Engine<infer Fix> ? Fix : unknown
type StarterFix<Service> = Service extends Engine.Starter<infer Fix> ? Fix : unknown
type ExecutorFix<Service> = Service extends Activity.Executor<infer Fix> ? Fix : unknown

const [start, list, call] = [Flow.execute(), Runs.list(), Step.execute()]
const work = Layer.launch(Worker.layer({ handlers: [] }))

// @ts-expect-error No engine is provided.
void Effect.runPromise(start)
// @ts-expect-error No engine is provided.
void Effect.runPromise(list)
// @ts-expect-error No engine is provided.
void Effect.runPromise(work)
expectTypeOf<StarterFix<Effect.Services<typeof start>>>().toExtend<Mentions<"Sqlite.layer">>()
expectTypeOf<EngineFix<Effect.Services<typeof list>>>().toExtend<Mentions<"Sqlite.layer">>()
expectTypeOf<EngineFix<Effect.Services<typeof work>>>().toExtend<Mentions<"Sqlite.layer">>()

// @ts-expect-error An activity is called outside a workflow.
void Effect.runPromise(call)
// @ts-expect-error An engine does not run an activity that is called outside a workflow.
void Effect.runPromise(Effect.provide(call, Engine.layerMemory))
expectTypeOf<ExecutorFix<Effect.Services<typeof call>>>().toExtend<Mentions<"Activity.layerLocal">>()

const usesDb = Effect.fn(function* () {
  yield* Db
})
// @ts-expect-error A body may not use the application's services.
Flow.implement(() => Effect.andThen(Db, call))
// @ts-expect-error A body may not use the application's services.
Flow.implement(usesDb)
// @ts-expect-error A body may not use the file system.
Flow.implement(() => Effect.asVoid(FileSystem.FileSystem))
expectTypeOf<StarterFix<Extract<Workflow.Context, Engine.Engine>>>().toExtend<Mentions<"in an activity">>()

// results.ts has the handlers whose value would be dropped.
type Returned = Effect.Success<ReturnType<Parameters<typeof Step.implement>[0]>>
expectTypeOf<Exclude<Returned, void>>().toExtend<Mentions<"Effect.asVoid">>()
