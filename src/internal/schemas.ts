import * as Schema from "effect/Schema"
import type * as Types from "effect/Types"

/**
 * The Schema that a declaration stands for: the Schema itself, or the struct of its fields. `D` is never inferred from
 * it, so that an annotation on a definition does not change what `make` infers.
 */
export type SchemaOf<D> = Types.NoInfer<
  D extends Schema.Top ? D : D extends Schema.Struct.Fields ? Schema.Struct<D> : never
>

/**
 * The Schemas of an activity or a workflow, to use again in an `HttpApi` or an `Rpc`. `P`, `S` and `E` are their exact
 * types, which `make` infers and an annotation may leave out.
 */
export interface Schemas<Payload, Success, Error, P = unknown, S = unknown, E = unknown> {
  /** A struct if it was declared as fields, and `Schema.Void` if it was left out. */
  readonly payloadSchema: P & Schema.Codec<Payload, unknown>
  /** `Schema.Void` if it was left out. */
  readonly successSchema: S & Schema.Codec<Success, unknown>
  /** Only the declared error, without the built-in errors. `Schema.Never` if it was left out. */
  readonly errorSchema: E & Schema.Codec<Error, unknown>
}

/**
 * Stands beside a handler's result type. TypeScript takes any value for a plain `void`, and that value would be
 * dropped. In a union with this text, such a value is a type error that shows the text.
 */
export type NothingDropped<Success> = void extends Success
  ? "no `success` Schema: declare one, or end with Effect.asVoid"
  : never

/** The Schema for a declaration, or `fallback` if there is none. */
export const toSchema = <D, Type>(
  declared: D | undefined,
  fallback: Schema.Top
): SchemaOf<D> & Schema.Codec<Type, unknown> => {
  const given = (declared ?? fallback) as Schema.Top | Schema.Struct.Fields
  return (Schema.isSchema(given) ? given : Schema.Struct(given)) as SchemaOf<D> & Schema.Codec<Type, unknown>
}

/** The Schemas that a definition's options declare, with the defaults for those left out. */
export const schemasOf = <Payload, Success, Error, P, S, E>(options: {
  readonly payload?: P
  readonly success?: S
  readonly error?: E
}): Schemas<Payload, Success, Error, SchemaOf<P>, SchemaOf<S>, SchemaOf<E>> => ({
  payloadSchema: toSchema(options.payload, Schema.Void),
  successSchema: toSchema(options.success, Schema.Void),
  errorSchema: toSchema(options.error, Schema.Never)
})
