import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Random from "effect/Random"

const hex = (value: number, digits: number): string => Math.floor(value).toString(16).padStart(digits, "0")

/**
 * A time-ordered UUID (version 7). It comes from `Clock` and `Random`, so a seeded test repeats its ids. It is unique
 * and not secret.
 */
export const uniqueId = (context: Context.Context<never>): string => {
  const random = Context.get(context, Random.Random)
  const draw = (digits: number): string => hex(random.nextDoubleUnsafe() * 16 ** digits, digits)
  const time = hex(Context.get(context, Clock.Clock).currentTimeMillisUnsafe(), 12)
  return `${time.slice(0, 8)}-${time.slice(8)}-7${draw(3)}-8${draw(3)}-${draw(12)}`
}
