// A workflow's sandbox rests on parts of Effect that are experimental or private. This file probes each of those parts.
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { constVoid } from "effect/Function"
import * as Scheduler from "effect/Scheduler"
import * as Supervisor from "effect/Supervisor"
import * as Tracer from "effect/Tracer"
import { safely } from "./errors.ts"

/** A fiber stops where its Scheduler says so, and goes on only when the dispatcher runs its task. */
const obeysScheduler = (): boolean => {
  const tasks: Array<() => void> = []
  let isFrozen = false
  const scheduler: Scheduler.Scheduler = {
    executionMode: "sync",
    makeDispatcher: () => ({ scheduleTask: (task) => void tasks.push(task), flush: constVoid }),
    shouldYield: () => isFrozen
  }
  const freeze = Effect.sync(() => (isFrozen = true))
  const fiber = Effect.runForkWith(Context.make(Scheduler.Scheduler, scheduler))(Effect.andThen(freeze, Effect.void))
  const hasStopped = isFrozen && fiber.pollUnsafe() === undefined
  isFrozen = false
  tasks.shift()?.()
  return hasStopped && fiber.pollUnsafe() !== undefined
}

/** `onBlock` is told of every wait, with a `blockedOn` unless the wait is for a bare callback. */
const reportsWaits = (): boolean => {
  const seen: Array<boolean> = []
  const context = Context.make(Supervisor.Supervisor, {
    onStart: constVoid,
    onEnd: constVoid,
    onUnblock: constVoid,
    onBlock: (_, blockedOn) => void seen.push(blockedOn !== undefined)
  })
  const waits = [
    Effect.callback(constVoid),
    Effect.callback(constVoid, { blockedOn: seen }),
    Deferred.await(Deferred.makeUnsafe())
  ]
  for (const wait of waits) Effect.runForkWith(context)(wait).interruptUnsafe()
  return seen.join() === "false,true,true"
}

/** A Tracer's `context` hook evaluates every operation, so it sees a failure as an Exit and a throw as a throw. */
const evaluatesThroughTracer = (): boolean => {
  // Without this method the hook would throw, and be handed its own defect to evaluate, for ever.
  if (!("~effect/Effect/evaluate" in Effect.void)) return false
  const bug = new Error("probe")
  let [sawFailure, sawThrow] = [false, false]
  const tracer: Tracer.Tracer = {
    span: (options) => Tracer.nativeTracer.span(options),
    context: (primitive, fiber) => {
      sawFailure ||= Exit.isExit(primitive) && Exit.isFailure(primitive)
      try {
        return primitive["~effect/Effect/evaluate"](fiber)
      } catch (thrown) {
        sawThrow ||= thrown === bug
        throw thrown
      }
    }
  }
  const run = Effect.runForkWith(Context.make(Tracer.Tracer, tracer))
  run(Effect.andThen(Effect.void, Effect.fail("probe")))
  const isFailureSeen = sawFailure
  run(
    Effect.sync(() => {
      throw bug
    })
  )
  return isFailureSeen && sawThrow
}

/** The hook sees a callback before it starts, as an operation that has a `register` function and its `blockedOn`. */
const showsCallbacks = (): boolean => {
  const seen: Array<unknown> = []
  const tracer: Tracer.Tracer = {
    span: (options) => Tracer.nativeTracer.span(options),
    context: (primitive, fiber) => {
      if ("register" in primitive) seen.push(Reflect.get(primitive, "blockedOn") === seen)
      return primitive["~effect/Effect/evaluate"](fiber)
    }
  }
  const waits = [Effect.promise(() => new Promise(constVoid)), Effect.callback(constVoid, { blockedOn: seen })]
  for (const wait of waits) Effect.runForkWith(Context.make(Tracer.Tracer, tracer))(wait).interruptUnsafe()
  return seen.join() === "false,true"
}

/** A fiber's private `interruptible` field is `false` while a finalizer runs, and `true` before. */
const marksFinalizers = (): boolean => {
  const seen: Array<unknown> = []
  const read = Effect.withFiber((fiber) => Effect.succeed(seen.push(Reflect.get(fiber, "interruptible"))))
  Effect.runSync(Effect.ensuring(read, read))
  return seen.join() === "true,false"
}

const probes = {
  "the Scheduler's control of fibers": obeysScheduler,
  "the Supervisor's onBlock": reportsWaits,
  "the Tracer's context hook": () => evaluatesThroughTracer() && showsCallbacks(),
  "a fiber's interruptible field": marksFinalizers
}

let changed: ReadonlyArray<string> | undefined

/** Dies if workflows cannot run on the installed version of Effect. The probes run once in a process. */
export const checkEffect: Effect.Effect<void> = Effect.suspend(() => {
  changed ??= Object.entries(probes).flatMap(([part, works]) => (safely(works) ? [] : [part]))
  if (changed.length === 0) return Effect.void
  return Effect.die(
    new Error(
      `Workflows cannot run on this version of Effect, which has changed ${changed.join(" and ")}. ` +
        "Install a version that the README of effect-pulse lists as tested, or upgrade effect-pulse."
    )
  )
})
