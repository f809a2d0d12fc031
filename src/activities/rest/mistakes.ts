// The mistakes in a call that the compiler can see. `request.ts` refuses the same ones at run time. A call is refused only
// where it is certain to be wrong, so a `string`, a value that may be `undefined` and a type parameter all pass.
import type { Inferring, Refusing } from "../../internal/types.ts"
import type { Executor } from "../../runtime/model/activity.ts"
import type { DiskExecutor } from "../../runtime/model/marks.ts"

/** The keys under which an object is certain to have a value. */
type GivenKeys<T, Key = keyof T> = Key extends keyof T
  ? [T] extends [Record<Key, unknown>]
    ? undefined extends T[Key]
      ? never
      : Literal<Key>
    : never
  : never

/** The keys that an object may have. */
type PossibleKeys<T> = T extends unknown ? `${keyof T & (string | number)}` : never

type PathOf<Given> = Given extends unknown ? NonNullable<Given["path" & keyof Given]> : never

/** The URLs or keys whose whole text is known. */
type Literal<Text extends PropertyKey> = Text extends unknown ? ({} extends Record<Text, true> ? never : Text) : never

type IsName<Text extends string> = Text extends `${infer First}${infer Rest}`
  ? "abcdefghijklmnopqrstuvwxyz0123456789_-" extends `${string}${Lowercase<First>}${string}`
    ? Rest extends ""
      ? true
      : IsName<Rest>
    : false
  : false

/** The names of a URL's `{name}` places. */
type Places<Url, Found = never> = Url extends `${infer Sent}#${string}`
  ? Places<Sent>
  : Url extends `${string}{${infer Name}}${infer Rest}`
    ? Places<Rest, Found | (IsName<Name> extends true ? Name : never)>
    : Found

type UnfilledPlace<Place, Given> = Place extends string
  ? Place extends PossibleKeys<PathOf<Given>>
    ? never
    : `the URL has the place {${Place}}, but the option path has no such value`
  : never

type UnusedValue<Url extends string, Key> = Key extends string | number
  ? [Exclude<Url, Literal<Url>> | Extract<Url, `${string}{${Key}}${string}`>] extends [never]
    ? `the option path has ${Key}, but the URL has no place {${Key}}: write that in the URL, or use query`
    : never
  : never

type Body = "body" | "form" | "multipart" | "file"

type SeveralBodies<All, One = All> = One extends unknown
  ? [All] extends [One]
    ? never
    : "give only one of body, form, multipart and file"
  : never

/** Only `pages` has a `next`, and it sends a GET unless it has a `method`. */
type BodyOfGet<Given> =
  "next" | "body" extends GivenKeys<Given>
    ? Given extends { readonly next: unknown; readonly method?: "GET" | undefined }
      ? "a GET has no body: set the option method to POST"
      : never
    : never

/** A call's URL. It does not compile if it has a place that the `Given` options cannot fill. */
export type CheckedUrl<Url extends string, Given> = Inferring<Url, string> &
  Refusing<UnfilledPlace<Places<Literal<Url>>, Given>>

/** A call's `Options`, as `Given`. They do not compile with two bodies, or with a `path` value that has no place in the URL. */
export type CheckedOptions<Options, Url extends string, Given> = Inferring<Given, Options> &
  Refusing<
    | UnusedValue<Url, "path" extends GivenKeys<Given, "path"> ? GivenKeys<PathOf<Given>> : never>
    | SeveralBodies<GivenKeys<Given, Body>>
    | BodyOfGet<Given>
  >

/** The names of the parts that are certain to be files on the worker. */
type FileParts<Parts> = {
  [Name in keyof Parts]: Parts[Name] extends { readonly file: string } ? Name : never
}[keyof Parts]

/**
 * `ForFiles`, unless the `Given` options of a client or a call may name a task list. The file may then be on the disk of
 * another worker.
 */
export type OnThisWorker<Given, ForFiles = DiskExecutor> = "taskList" extends PossibleKeys<Given> ? Executor : ForFiles

/** What a call with the `Given` options requires, on a client whose calls with a local file require `ForFiles`. */
export type ExecutorFor<Given, ForFiles> = Given extends { readonly to: string } | { readonly file: string }
  ? OnThisWorker<Given, ForFiles>
  : Given extends { readonly multipart: infer Parts }
    ? [FileParts<Parts>] extends [never]
      ? Executor
      : OnThisWorker<Given, ForFiles>
    : Executor
