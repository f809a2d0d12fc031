import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type { Handler } from "../../runtime/model/handler.ts"

/** The handlers that a module exports, on their own or in arrays. */
export const exportedHandlers = (module: object): Array<Handler> => [
  ...new Set(
    Object.values(module)
      .flat()
      .filter((value): value is Handler => Predicate.hasProperty(value, "build") && Effect.isEffect(value.build))
  )
]
