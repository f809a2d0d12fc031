// A worker's parts are services, and each names those that it needs. They call one another at every step with no fiber in
// between, so a part is given its needs once, when its Layer is built.
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"

type Needs = Readonly<Record<string, Context.Service.Any>>

/** The services that some keys stand for, under the same names. */
export type Parts<N extends Needs> = { readonly [Name in keyof N]: N[Name]["Service"] }

/** What an Effect requires if it reads those services. */
export type ServicesOf<N extends Needs> = N[keyof N]["Identifier"]

/** Reads the services that a part needs. */
export const partsOf = <N extends Needs>(needs: N): Effect.Effect<Parts<N>, never, ServicesOf<N>> =>
  Effect.all(needs as Record<string, never>) as Effect.Effect<Parts<N>>

/** The Layer of a part. */
export const layerOf = <Part, N extends Needs>(
  service: Context.Service<Part, Part>,
  needs: N,
  make: (parts: Parts<N>) => Part
): Layer.Layer<Part, never, ServicesOf<N>> => Layer.effect(service, Effect.map(partsOf(needs), make))
