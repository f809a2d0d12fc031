// Marks by which the compiler follows a call into the body or the worker that makes it. No mark exists at run time.
//
// A marked type and its plain type are assignable to each other, so an annotation may name the plain type. Each of the
// two has an optional key that the other lacks, `~unmarked` on the plain type. Otherwise the compiler would drop the
// marked type from their union.
import type * as FileSystem from "effect/FileSystem"
import type { IfCertain } from "../../internal/types.ts"
import type { Executor } from "./activity.ts"
import type { ActivityError } from "./ActivityError.ts"

/** The `Executor` of a call that gives or takes a stream, which a workflow's body cannot store. */
export interface StreamExecutor extends Omit<Executor, "~unmarked"> {
  readonly "~notInBody"?: "a workflow cannot store a stream: call stream or writeStream in an activity's handler"
}

/** The `ActivityError` of a supervised Effect, which a workflow's body would not record. */
export interface SuperviseError extends Omit<ActivityError, "~unmarked"> {
  readonly "~notInBody"?: "a workflow does not record supervise: make the Effect an activity"
}

/** Refuses the two types above. */
export interface AllowedInBody {
  readonly "~notInBody"?: never
}

/** The `Executor` of a REST call that reads or writes a file on the worker. */
export interface DiskExecutor extends Omit<Executor, "~unmarked"> {
  readonly "~usesDisk"?: true
}

/** Marks the handler of a REST client, which needs a `FileSystem` only for such a call. */
export interface RestExecutor extends Omit<Executor, "~unmarked"> {
  readonly "~servesRest"?: true
}

/** The marks of a handler whose code requires `R`. */
export type MarksOf<R> = Executor | Extract<R, Executor>

/** A `FileSystem`, if handlers with these marks both make a REST call that uses a file, and serve REST calls. */
export type DiskFor<Marks> = IfCertain<
  [Marks] extends [Executor & { readonly "~usesDisk"?: never }]
    ? never
    : [Marks] extends [Executor & { readonly "~servesRest"?: never }]
      ? never
      : FileSystem.FileSystem,
  never
>
