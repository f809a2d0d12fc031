import { Effect, Layer } from "effect"
import * as Sqlite from "effect-pulse/Sqlite"

export type Place = { readonly filename: string } | { readonly address: string }

export const engineAt = (place: Place) =>
  "address" in place
    ? Layer.unwrap(Effect.promise(async () => (await import("effect-pulse/Temporal")).layer(place)))
    : Sqlite.layer(place)
