// A form acts once, however often it is posted and whichever process gets it. The first post claims the form in the
// engine's log of actions and leaves its report there. Each later post is given that report.
import * as Effect from "effect/Effect"
import * as Hex from "effect/encoding/Hex"
import * as Option from "effect/Option"
import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import { digestOf, idsFrom, uniqueId } from "../internal/ids.ts"
import { Engine } from "../runtime/contract/service.ts"
import { engineTime } from "../runtime/contract/time.ts"
import type { StoreError } from "../runtime/model/WorkflowError.ts"
import { Report } from "./report.ts"

/** In milliseconds: for how long a form can be posted, and by how much the clocks of two processes may differ. */
const [formLife, clockSkew] = [24 * 3_600_000, 3_600_000]

const randomId = Effect.map(Effect.context<never>(), (context) => uniqueId(context))

/** A nonce begins with the engine's time, which takes this many characters. The rest is random, and is never stored. */
const timeLength = idsFrom(0).length

/** Names a new form. */
export const newNonce: Effect.Effect<string, never, Engine> = Effect.map(
  engineTime,
  (now) => idsFrom(now) + Hex.encode(crypto.getRandomValues(new Uint8Array(16)))
)

const keyedHash = (nonce: string, text: string): string =>
  nonce.slice(0, timeLength) + Hex.encode(digestOf(`${nonce} ${text}`))

/**
 * The key of a post of a form. The key is stored in clear, and without the nonce no guess at a field can be tested
 * against the key.
 */
export const formKeyOf = (nonce: string, fields: string): string => keyedHash(nonce, `key ${fields}`)

/**
 * Names the form that takes the place of a form with an invalid field. Each repeat of that post leads to this same
 * form.
 */
export const nonceAfter = (nonce: string, key: string): string => keyedHash(nonce, `after ${key}`)

/** Whether a nonce is so recent that the log still has all posts of its form. */
export const isRecent = (nonce: string): Effect.Effect<boolean, never, Engine> =>
  Effect.map(
    engineTime,
    (now) => /^[\da-f-]{45}$/.test(nonce) && nonce >= idsFrom(now - formLife) && nonce < idsFrom(now + clockSkew)
  )

const add = Effect.fnUntraced(function* (key: string, text: string) {
  yield* (yield* Engine).actionLog.add(key, text, idsFrom((yield* engineTime) - formLife - clockSkew))
})

/** Whether this is the first post of the form with a key. */
export const claim = Effect.fnUntraced(function* (key: string): Effect.fn.Return<boolean, StoreError, Engine> {
  const token = yield* randomId
  yield* add(`${key}/claim`, token)
  return (yield* (yield* Engine).actionLog.get(`${key}/claim`)) === token
})

/** A report may quote a run's values, so it is encrypted like those values. */
const owner = "dashboard"

/** Keeps the report of a form's first post. */
export const saveReport = Effect.fnUntraced(function* (
  key: string,
  report: Report
): Effect.fn.Return<void, StoreError, Engine> {
  const [{ cipher }, text] = [yield* Engine, JSON.stringify(report)]
  yield* add(`${key}/report`, cipher?.seal(text, owner, "words", key) ?? text)
})

const decodeReport = Schema.decodeUnknownOption(Schema.fromJsonString(Report))

const underWay: Report = {
  verdict: "waiting",
  words:
    "The action is still under way, or its process has stopped. Reload this page, or look at what it was to change."
}

const unreadable: Report = { verdict: "unsure", words: "Its result is encrypted with a key that this process lacks." }

/** The report of a form's first post. It waits up to 30 seconds for the report to be stored. */
export const firstReport = Effect.fnUntraced(function* (key: string): Effect.fn.Return<Report, StoreError, Engine> {
  const { actionLog, cipher } = yield* Engine
  const stored = yield* Effect.repeat(actionLog.get(`${key}/report`), {
    while: (text) => text === undefined,
    schedule: Schedule.spaced("200 millis"),
    times: 150
  })
  if (stored === undefined) return underWay
  return Option.getOrElse(decodeReport(cipher?.open(stored, owner, key) ?? stored), () => unreadable)
})
