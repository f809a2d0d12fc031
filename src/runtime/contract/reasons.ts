// The reasons that each public method can fail with, on any engine. Inside the library a `WorkflowError` may have any reason,
// so the compiler does not check these lists. Whoever gives a method a new reason must add it to that method's type.
import type * as Effect from "effect/Effect"
import type * as Stream from "effect/Stream"
import type { Reason, WorkflowError } from "../model/WorkflowError.ts"

/** A `WorkflowError` that has one of these reasons. */
export interface WorkflowErrorOf<out Tag extends Reason["_tag"]> extends WorkflowError {
  readonly reason: { [Each in Reason as Each["_tag"]]: Each }[Tag]
}

/** The reasons of any call that reaches an engine. Temporal may answer even a start with `NotFound`. */
export type AccessReason = "NotFound" | "Invalid" | "StoreFailed"

/** The reasons for refusing a value before it is stored. */
export type ValueReason = "Invalid" | "PayloadTooLarge"

/** Why a run could not be started. `NotResumable` is for a resumed body that starts again a child which has been purged. */
export type StartError = WorkflowErrorOf<AccessReason | ValueReason | "AlreadyExists" | "NotResumable">

/** Why a schedule or a watch could not be created or changed. Each is a run, whose id another run may have. */
export type InstallReason = AccessReason | ValueReason | "AlreadyExists"

type Narrowed<E, Tag extends Reason["_tag"]> = Exclude<E, WorkflowError> | WorkflowErrorOf<Tag>

/** Gives a public method's Effect the reasons that the method declares. It checks nothing. */
export const withDeclaredReasons = <A, E, R, Tag extends Reason["_tag"]>(
  effect: Effect.Effect<A, E, R>
): Effect.Effect<A, Narrowed<E, Tag>, R> => effect as Effect.Effect<A, Narrowed<E, Tag>, R>

/** `withDeclaredReasons` for a Stream. */
export const streamWithDeclaredReasons = <A, E, R, Tag extends Reason["_tag"]>(
  stream: Stream.Stream<A, E, R>
): Stream.Stream<A, Narrowed<E, Tag>, R> => stream as Stream.Stream<A, Narrowed<E, Tag>, R>
