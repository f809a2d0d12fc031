import type * as Cause from "effect/Cause"
import * as ConfigProvider from "effect/ConfigProvider"
import * as Console from "effect/Console"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Logger from "effect/Logger"
import * as Metric from "effect/Metric"
import * as References from "effect/References"
import * as Scheduler from "effect/Scheduler"
import * as Supervisor from "effect/Supervisor"
import * as Tracer from "effect/Tracer"
import { stackOf } from "../../internal/text.ts"
import { type Body, withGlobalsOf } from "./globals.ts"

const unrecordedWait =
  "The workflow's body waits for something that is not an activity, a timer, a child or a signal, such as a promise. " +
  "That cannot be replayed: move it into an activity."

const endlessLoop = "The workflow's body loops without waiting. Add an Effect.sleep to the loop."

/** The most yields of a body between two waits. A body that passes this is parked. */
const yieldLimit = 200_000

/** A body counts as spinning only after it has run this many operations without waiting. */
const manyOperations = 1_000_000

/** The services of a worker's context that a workflow's body gets: those for logs, metrics and traces. */
export const telemetryOf: (context: Context.Context<never>) => Context.Context<never> = Context.pick(
  Console.Console,
  Logger.LogToStderr,
  Metric.CurrentMetricAttributes,
  Metric.MetricRegistry,
  References.CurrentLogAnnotations,
  References.CurrentLoggers,
  References.MinimumLogLevel,
  References.TracerEnabled,
  Tracer.Tracer
)

/** What a sandbox needs from its decider. */
export interface SandboxOptions {
  /** Is called if the fibers are frozen outside a call of `drain`. */
  readonly onHalt: () => void
  /** Sees each failure, and may annotate it. */
  readonly onFailure: (cause: Cause.Cause<unknown>) => Cause.Cause<unknown>
  /** A body that runs for this many milliseconds without waiting is halted. */
  readonly maxBlock: (() => number) | undefined
  /** The run's own clock and random numbers. It is undefined if the engine gives a body safe globals itself. */
  readonly globals: Pick<Body, "now" | "random" | "uuids"> | undefined
  readonly stopsSideEffects: boolean
}

/** The real time of the process. Inside a body, `performance.now` gives the run's time instead. */
const realTime = (): number => withGlobalsOf(undefined, () => performance.now())

/**
 * Makes a span that ends under the process's own globals, because ending a span may start an export that is no part of
 * the body.
 */
const spanOf = (tracer: Tracer.Tracer, options: Parameters<Tracer.Tracer["span"]>[0]): Tracer.Span => {
  const span = tracer.span(options)
  if (tracer === Tracer.nativeTracer) return span
  const end = span.end.bind(span)
  span.end = (...args) => withGlobalsOf(undefined, () => end(...args))
  return span
}

/** The fields of Effect's operations that a sandbox looks at. */
interface Operation {
  readonly register?: unknown
  readonly blockedOn?: unknown
  iterator?: Iterator<unknown>
}

/**
 * Whether an operation would start a promise or a callback. Unlike Effect's own waits, such operations have no
 * `blockedOn`.
 */
const startsCallback = (operation: Operation): boolean =>
  operation.register !== undefined && operation.blockedOn === undefined

/**
 * Runs a workflow's fibers. They advance only inside `drain`, in an order that depends on nothing but their code, and
 * they freeze for good, with no finalizer run, as soon as any fiber does something that cannot be replayed.
 * `internal/checkEffect.ts` probes each hook of Effect that this uses.
 */
export class Sandbox {
  /** Silences logs, spans and metrics. */
  replaying = false
  /** Why the fibers are frozen. */
  problem: string | undefined
  /** The exception that the body has thrown, if an exception caused `problem`. */
  thrown: { readonly bug: unknown } | undefined
  /** Whether `problem` is that the fibers blocked the event loop for `maxBlock`. Another try would block it again. */
  hasSpun = false
  /**
   * While this is set, each fiber stops before its next operation. The fibers go on in the first drain after it is
   * cleared.
   */
  isPaused = false
  readonly #tasks: Array<() => void> = []
  readonly #options: SandboxOptions
  readonly #scheduler = this.#makeScheduler()
  readonly #body: Body | undefined
  #operations = 0
  #busySince = 0
  #draining = false

  constructor(options: SandboxOptions) {
    this.#options = options
    this.#body = options.globals && {
      ...options.globals,
      refuse: (problem) => {
        if (options.stopsSideEffects) this.halt(problem)
        return options.stopsSideEffects
      }
    }
  }

  /** Freezes every fiber. Only the first problem is kept. */
  halt(problem: string): void {
    if (this.problem !== undefined) return
    this.problem = problem
    if (!this.#draining) this.#options.onHalt()
  }

  /** Wakes fibers through `wake`, and runs all fibers until they wait again. */
  drain(wake: () => void): void {
    this.#draining = true
    this.#operations = 0
    let done = 0
    withGlobalsOf(this.#body, () => {
      wake()
      while (done < this.#tasks.length && this.problem === undefined && !this.isPaused) {
        if (done === yieldLimit) this.halt(endlessLoop)
        else this.#tasks[done++]!()
      }
    })
    if (this.isPaused) this.#tasks.splice(0, done)
    else this.#tasks.length = 0
    this.#draining = false
  }

  /** Runs a task once the fiber that is running waits. */
  later(task: () => void): void {
    this.#tasks.push(task)
  }

  /** The services that put fibers into this sandbox, on top of a worker's telemetry. `watcher` sees every fiber. */
  services(telemetry: Context.Context<never>, watcher: Supervisor.Supervisor): Map<string, unknown> {
    const loggers = Context.get(telemetry, References.CurrentLoggers)
    const logger = Logger.make((entry) => {
      if (!this.replaying) withGlobalsOf(undefined, () => loggers.forEach((each) => each.log(entry)))
    })
    const config = ConfigProvider.make(() => {
      this.halt("The workflow's body reads Config, which may differ on replay. Read it in an activity.")
      return Effect.never
    })
    return new Map(telemetry.mapUnsafe)
      .set(Scheduler.Scheduler.key, this.#scheduler)
      .set(Supervisor.Supervisor.key, Supervisor.combine(this.#supervisor(), watcher))
      .set(Tracer.Tracer.key, this.#tracer(Context.get(telemetry, Tracer.Tracer)))
      .set(Metric.MetricRegistry.key, this.#metrics(Context.get(telemetry, Metric.MetricRegistry)))
      .set(References.CurrentLoggers.key, new Set([logger]))
      .set(ConfigProvider.ConfigProvider.key, config)
  }

  #makeScheduler(): Scheduler.Scheduler {
    const dispatcher: Scheduler.SchedulerDispatcher = {
      scheduleTask: (task) => (this.#draining ? void this.#tasks.push(task) : this.halt(unrecordedWait)),
      flush: () => {}
    }
    return {
      executionMode: "sync",
      makeDispatcher: () => dispatcher,
      // A fiber never yields after a count of operations, which changes between versions of Effect. A frozen fiber
      // yields for ever.
      shouldYield: () => !this.#mayGoOn() || this.isPaused
    }
  }

  /** Counts an operation, checks now and then whether the body is spinning, and returns whether fibers may run. */
  #mayGoOn(): boolean {
    if (++this.#operations % 1024 === 0 && this.#options.maxBlock !== undefined) {
      if (this.#operations === 1024) this.#busySince = realTime()
      this.hasSpun ||= this.#operations > manyOperations && realTime() - this.#busySince > this.#options.maxBlock()
      if (this.hasSpun) this.halt(endlessLoop)
    }
    return this.#draining && this.problem === undefined
  }

  /** A generator that yields only plain values never returns to its fiber's loop, so its steps are counted here. */
  #counted(iterator: Iterator<unknown>): Iterator<unknown> {
    return { next: (value) => (this.#mayGoOn() ? iterator.next(value) : { done: false, value: Effect.never }) }
  }

  /** Detects a wait for a promise or a callback. Only a body of format 1 or 2 gets far enough to start such a wait. */
  #supervisor(): Supervisor.Supervisor {
    const ignore = (): void => {}
    return {
      onStart: ignore,
      onEnd: ignore,
      onUnblock: ignore,
      onBlock: (_, blockedOn) => blockedOn === undefined && this.halt(unrecordedWait)
    }
  }

  #tracer(real: Tracer.Tracer): Tracer.Tracer {
    return {
      span: (options) => withGlobalsOf(undefined, () => spanOf(this.replaying ? Tracer.nativeTracer : real, options)),
      // Only this hook sees an exception before the fiber unwinds, so only it can tell a bug from a deliberate
      // `Effect.die`.
      context: (primitive, fiber) => {
        if (this.#options.stopsSideEffects && startsCallback(primitive as Operation)) {
          this.halt(unrecordedWait)
          primitive = Effect.never as unknown as typeof primitive
        }
        try {
          return this.#trackFailure(primitive)["~effect/Effect/evaluate"](fiber)
        } catch (bug) {
          if (this.problem === undefined) this.thrown = { bug }
          this.halt(`The workflow's body threw ${stackOf(bug)}`)
          throw bug
        }
      }
    }
  }

  #trackFailure<Primitive extends object>(primitive: Primitive): Primitive {
    const operation: Operation = primitive
    if (operation.iterator !== undefined) operation.iterator = this.#counted(operation.iterator)
    if ((primitive as Partial<Exit.Failure<never, unknown>>)._tag !== "Failure" || !Exit.isExit(primitive))
      return primitive
    const { cause } = primitive as Exit.Failure<never, unknown>
    const tracked = this.#options.onFailure(cause)
    return tracked === cause ? primitive : (Exit.failCause(tracked) as Primitive)
  }

  #metrics<Registry extends Map<string, unknown>>(real: Registry): Registry {
    let discarded: Map<string, unknown> | undefined
    return new Proxy(real, {
      get: (_, key) => {
        const registry = this.replaying ? (discarded ??= new Map()) : real
        const member: unknown = Reflect.get(registry, key)
        return typeof member === "function" ? member.bind(registry) : member
      }
    })
  }
}
