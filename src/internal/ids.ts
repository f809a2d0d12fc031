import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Digest from "effect/crypto/Digest"
import * as Hex from "effect/encoding/Hex"
import * as Random from "effect/Random"

const byteDigits = Array.from({ length: 256 }, (_, byte) => byte.toString(16).padStart(2, "0"))

/** An even number of hex digits. With `toString(16)`, an id takes twice as long to make. */
const hex = (value: number, digits: number): string => {
  let text = ""
  for (let left = Math.floor(value); text.length < digits; left = Math.floor(left / 256))
    text = byteDigits[left % 256] + text
  return text
}

const draw = (context: Context.Context<never>, digits: number): number =>
  Context.get(context, Random.Random).nextDoubleUnsafe() * 16 ** digits

/**
 * A time-ordered UUID (version 7). It comes from `Clock` and `Random`, so a seeded test repeats its ids. It is unique
 * and not secret. `rank` orders the ids of one millisecond.
 */
export const uniqueId = (context: Context.Context<never>, rank = draw(context, 6)): string => {
  const time = idsFrom(Context.get(context, Clock.Clock).currentTimeMillisUnsafe())
  const order = hex(rank % 16 ** 6, 6)
  // A template would give a rope, which every Map and every write would have to flatten.
  return [time, `7${order.slice(0, 3)}`, `8${order.slice(3)}`, hex(draw(context, 12), 12)].join("-")
}

const encoder = new TextEncoder()

/** Sixteen bytes that stand for a text or for bytes. Not for security. */
export const digestOf = (data: string | Uint8Array): Uint8Array =>
  Digest.md5.implementation!(typeof data === "string" ? encoder.encode(data) : data)

/** Sixteen hex digits that stand for a text or for bytes in a name. */
export const shortHash = (data: string | Uint8Array): string => Hex.encode(digestOf(data)).slice(0, 16)

/** A text that sorts before every id that was made at or after a time, and after every earlier id. */
export const idsFrom = (millis: number): string => {
  const time = hex(Math.min(Math.max(millis, 0), 2 ** 48 - 1), 12)
  return `${time.slice(0, 8)}-${time.slice(8)}`
}

/** When `uniqueId` has made an id. */
export const timeOfId = (id: string): number => Number.parseInt(id.slice(0, 8) + id.slice(9, 13), 16)
