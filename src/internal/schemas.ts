import * as Schema from "effect/Schema"

/** The Schema that a payload's declaration stands for: the Schema itself, or the struct of its fields. */
export type SchemaOf<P> = P extends Schema.Top ? P : P extends Schema.Struct.Fields ? Schema.Struct<P> : never

/**
 * The Schemas of an activity or a workflow, to use again in an `HttpApi` or an `Rpc`. `P`, `S` and `E` are their exact
 * types, which `make` infers and an annotation may leave out.
 */
export interface Schemas<Payload, Success, Error, P = unknown, S = unknown, E = unknown> {
  /** A struct if it was declared as fields, and `Schema.Void` if it was left out. */
  readonly payloadSchema: P & Schema.Codec<Payload, unknown>
  /** `Schema.Void` if it was left out. */
  readonly successSchema: S & Schema.Codec<Success, unknown>
  /** Only the declared error, without the built-in ones. `Schema.Never` if it was left out. */
  readonly errorSchema: E & Schema.Codec<Error, unknown>
}

/** The Schema of a payload, or `Schema.Void` if none is declared. */
export const toSchema = <P extends Schema.Top | Schema.Struct.Fields, Payload>(
  declared: P | undefined
): SchemaOf<P> & Schema.Codec<Payload, unknown> => {
  const schema = Schema.isSchema(declared)
    ? declared
    : declared
      ? Schema.Struct(declared as Schema.Struct.Fields)
      : Schema.Void
  return schema as SchemaOf<P> & Schema.Codec<Payload, unknown>
}

/** The Schemas that a definition's options declare, with the defaults for those left out. */
export const schemasOf = <
  P extends Schema.Top | Schema.Struct.Fields,
  S extends Schema.Top,
  E extends Schema.Top,
  Payload
>(options: {
  readonly payload?: P
  readonly success?: S
  readonly error?: E
}): Schemas<Payload, S["Type"], E["Type"], SchemaOf<P>, S, E> => ({
  payloadSchema: toSchema(options.payload),
  successSchema: (options.success ?? Schema.Void) as S & Schema.Codec<S["Type"], unknown>,
  errorSchema: (options.error ?? Schema.Never) as E & Schema.Codec<E["Type"], unknown>
})
