// A bug in a handler or a body goes to Effect's `ErrorReporter`, as a bug in an HTTP or RPC handler does.
import * as Cause from "effect/Cause"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as ErrorReporter from "effect/ErrorReporter"
import { messageOf, stackOf } from "../../internal/text.ts"

/** A defect as it is stored. */
export interface StoredDefect {
  readonly message: string
  readonly stack: string
}

/** The message and the stack of a defect. */
export const toStored = (defect: unknown): StoredDefect => ({ message: messageOf(defect), stack: stackOf(defect) })

/** Rebuilds an error from the stored message and stack of a defect. */
export const fromStored = ({ message, stack }: StoredDefect): Error =>
  Object.assign(new Error(message), { name: /^(\w+):/.exec(stack)?.[1] ?? "Error", stack })

/** Reports a defect. The reporter's fiber has these log annotations, which say where the defect happened. */
export const reportDefect = (
  context: Context.Context<never>,
  defect: unknown,
  annotations: Record<string, unknown> = {}
): void => void Effect.runForkWith(context)(Effect.annotateLogs(ErrorReporter.report(Cause.die(defect)), annotations))
