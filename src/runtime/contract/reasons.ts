// The reasons that each public method can fail with, on any engine. Inside the library a `WorkflowError` may have any reason,
// so each method gives its list to `withDeclaredReasons`. The compiler holds the method's type to that list, and the tests
// hold the list to what happens: test/support/checkedReasons.ts turns any other reason into a defect.
import type * as Effect from "effect/Effect"
import type * as Stream from "effect/Stream"
import type { Reason, WorkflowError } from "../model/WorkflowError.ts"

/** A `WorkflowError` that has one of these reasons. */
export interface WorkflowErrorOf<out Tag extends Reason["_tag"]> extends WorkflowError {
  readonly reason: { [Each in Reason as Each["_tag"]]: Each }[Tag]
}

/** The reasons of any call that reaches an engine. Temporal may answer even a start with `NotFound`. */
export type AccessReason = (typeof accessReasons)[number]
/** The list of `AccessReason`. */
export const accessReasons = ["NotFound", "Invalid", "StoreFailed"] as const

/** The reasons for refusing a value before it is stored. */
export type ValueReason = (typeof valueReasons)[number]
/** The list of `ValueReason`. */
export const valueReasons = ["Invalid", "PayloadTooLarge"] as const

/** Why a schedule or a watch could not be created or changed. Each is a run, whose id another run may have. */
export type InstallReason = (typeof installReasons)[number]
/** The list of `InstallReason`. */
export const installReasons = [...accessReasons, ...valueReasons, "AlreadyExists"] as const

/** Why a run could not be started. `NotResumable` is for a resumed body that starts again a child which has been purged. */
export type StartError = WorkflowErrorOf<(typeof startReasons)[number]>
/** The reasons of a `StartError`. */
export const startReasons = [...accessReasons, ...valueReasons, "AlreadyExists", "NotResumable"] as const

type Narrowed<E, Tag extends Reason["_tag"]> = Exclude<E, WorkflowError> | WorkflowErrorOf<Tag>

/** Gives a public method's Effect the type of the reasons that the method declares. Only the tests read the list. */
export const withDeclaredReasons = <A, E, R, Tag extends Reason["_tag"]>(
  _declared: ReadonlyArray<Tag>,
  effect: Effect.Effect<A, E, R>
): Effect.Effect<A, Narrowed<E, Tag>, R> => effect as Effect.Effect<A, Narrowed<E, Tag>, R>

/** `withDeclaredReasons` for a Stream. */
export const streamWithDeclaredReasons = <A, E, R, Tag extends Reason["_tag"]>(
  _declared: ReadonlyArray<Tag>,
  stream: Stream.Stream<A, E, R>
): Stream.Stream<A, Narrowed<E, Tag>, R> => stream as Stream.Stream<A, Narrowed<E, Tag>, R>
