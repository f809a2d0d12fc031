import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Executor } from "./activity.ts"
import type { Attempt } from "./attempt.ts"
import type { ActivityDefinition, WorkflowDefinition } from "./definition.ts"
import type { Hook } from "./hook.ts"
import type { DiskFor } from "./marks.ts"
import type { Retention } from "./retention.ts"

/** An activity with its code. */
export interface ActivityCode {
  readonly definition: ActivityDefinition
  readonly run: (payload: unknown, attempt: Attempt<unknown>) => Effect.Effect<unknown, unknown, unknown>
}

/** A workflow with its code. */
export interface WorkflowCode {
  readonly definition: WorkflowDefinition
  readonly run: (payload: unknown) => Effect.Effect<unknown, unknown, unknown>
}

/**
 * Checks the code that `implement` is given. Node runs TypeScript without checking its types, and Effect's own messages
 * for these mistakes name neither the handler nor the fix.
 */
export const checkCode = <Payload, Argument>(
  { _tag, name }: ActivityDefinition | WorkflowDefinition,
  run: (payload: Payload, argument: Argument) => Effect.Effect<unknown, unknown, unknown>
): typeof run => {
  const handler = `The handler of ${_tag.toLowerCase()} "${name}"`
  if (typeof run !== "function") throw new TypeError(`${handler} must be a function, such as (payload) => effect.`)
  return (payload, argument) => {
    const effect = run(payload, argument)
    if (Effect.isEffect(effect)) return effect
    throw new TypeError(
      `${handler} must return an Effect. Wrap a generator in Effect.fnUntraced, and an activity's promise in Effect.tryPromise.`
    )
  }
}

/** What a worker does before it takes work, given its task list. A schedule uses this to start its run. */
export interface Startup {
  readonly onStart: (taskList: string) => Effect.Effect<void, never, unknown>
}

/** One thing that a handler gives to a worker. */
export type Code = ActivityCode | WorkflowCode | Startup | Hook

/** The code of one or more activities or workflows. Setting it up may fail with `E`, and it needs the services `R`. */
export interface Handler<out E = never, out R = never, out Marks = Executor> {
  /** Only for the compiler, which learns from it whether a worker needs a `FileSystem`. */
  readonly "~marks"?: Marks
  /** Runs once for each worker that has this handler, and lives as long as that worker. */
  readonly build: Effect.Effect<ReadonlyArray<Code>, E, R | Scope.Scope>
}

/** A list of handlers of any type. */
export type Handlers = ReadonlyArray<Handler<unknown, unknown>>

/** What setting up a list of handlers may fail with. */
export type ErrorOf<H extends Handlers> = Effect.Error<H[number]["build"]>

/** The services that a list of handlers needs. */
export type ServicesOf<H extends Handlers> =
  | Exclude<Effect.Services<H[number]["build"]>, Scope.Scope>
  | DiskFor<NonNullable<H[number]["~marks"]>>

/** Options that are given directly, or by an Effect such as a `Config`. */
export type Configured<Options, E, R> = Options | Effect.Effect<Options, E, R>

/** Reads options that may come from an Effect. */
export const configured = <Options, E, R>(options: Configured<Options, E, R>): Effect.Effect<Options, E, R> =>
  Effect.isEffect(options) ? (options as Effect.Effect<Options, E, R>) : Effect.succeed(options)

/** Combines several handlers that share the resources which `setUp` makes. */
export const combine = <E, R, R2>(
  setUp: Effect.Effect<ReadonlyArray<Handler<never, R2>>, E, R | Scope.Scope>
): Handler<E, R | R2> => ({
  build: Effect.flatMap(setUp, (handlers) =>
    Effect.map(
      Effect.forEach(handlers, (each) => each.build),
      (all) => all.flat()
    )
  )
})

/** The code that a worker has, by name. */
export interface Registry {
  readonly activities: ReadonlyMap<string, ActivityCode>
  readonly workflows: ReadonlyMap<string, WorkflowCode>
  readonly hooks: ReadonlyMap<string, Hook>
  readonly startups: ReadonlyArray<Startup>
}

/** Sets up handlers. Two handlers for one name are a defect. */
export const buildRegistry = <H extends Handlers>(
  handlers: H
): Effect.Effect<Registry, ErrorOf<H>, ServicesOf<H> | Scope.Scope> =>
  Effect.gen(function* () {
    const registry = { activities: new Map(), workflows: new Map(), hooks: new Map(), startups: new Array<Startup>() }
    for (const handler of handlers) {
      if (!Effect.isEffect(handler?.build))
        return yield* Effect.die(new TypeError("A handler is what implement gives, and not a definition."))
      for (const code of yield* handler.build as Effect.Effect<ReadonlyArray<Code>>) {
        if ("onStart" in code) {
          registry.startups.push(code)
          continue
        }
        const { _tag, name } = "startFor" in code ? { _tag: "onEnd" as const, name: code.name } : code.definition
        const byName = { Activity: registry.activities, Workflow: registry.workflows, onEnd: registry.hooks }[_tag]
        if (byName.has(name)) return yield* Effect.die(new Error(`${_tag} "${name}" has two handlers. Keep one.`))
        byName.set(name, code)
      }
    }
    return registry
  })

/**
 * Runs the handlers' start-up code. This comes before any work, or else an overdue watch would look at its folder with
 * its old options.
 */
export const startUp = ({ startups }: Registry, taskList: string): Effect.Effect<void> =>
  Effect.forEach(startups, ({ onStart }) => onStart(taskList) as Effect.Effect<void>, { discard: true })

/** The name and the retention of each handler whose definition has a retention. */
export const retentionsIn = ({ activities, workflows }: Registry): Array<readonly [name: string, Retention]> =>
  [...workflows.values(), ...activities.values()].flatMap(({ definition: { name, retention } }) =>
    retention ? [[name, retention] as const] : []
  )
