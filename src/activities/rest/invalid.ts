import * as Effect from "effect/Effect"
import { RestError } from "../../runtime/model/ServiceErrors.ts"
import type { FileError } from "../transfer/Volume.ts"

/** The error for a request that cannot be sent. */
export const invalid = (code: string, message: string): RestError =>
  new RestError({ category: "VALIDATION", code, message, noEffect: true })

/** Runs a function that may throw a `RestError`, and fails with that. Anything else that it throws is a defect. */
export const checking = <A>(check: () => A): Effect.Effect<A, RestError> =>
  Effect.try({
    try: check,
    catch(thrown) {
      if (thrown instanceof RestError) return thrown
      throw thrown
    }
  })

/** A failure of a file that a request reads or writes. */
export const fromFileError = ({ category, code, message }: FileError): RestError =>
  new RestError({ category, code, message, noEffect: true })
