// A stuck row of an outbox has no run or task list that would show it. Its relays report it to the engine.
import * as Effect from "effect/Effect"
import { counted } from "../internal/text.ts"
import { mostReported, type OutboxReport } from "../runtime/contract/outboxes.ts"
import { Engine } from "../runtime/contract/service.ts"
import { engineTime } from "../runtime/contract/time.ts"
import type { Finding } from "../runtime/findings/Finding.ts"
import type { StoreError } from "../runtime/model/WorkflowError.ts"

/** Relays report every minute. An outbox that has not reported for this many milliseconds counts as retired. */
const retiredAfter = 24 * 60 * 60 * 1000

const rows = (count: number, kind: string): string =>
  `${count === mostReported ? "at least " : ""}${counted(count, `${kind} row`)}`

const ofReport = ({ held, name, refused, unreadable }: OutboxReport): Finding => {
  const stuck = [refused > 0 && rows(refused, "refused"), unreadable > 0 && rows(unreadable, "unreadable")]
  const behind = held > 0 ? `, with ${rows(held, "later")} waiting` : ""
  const giveKey = unreadable > 0 ? " An unreadable row goes on by itself once a relay has its encryption key." : ""
  return {
    cause: "OUTBOX_STUCK",
    evidence: `The outbox ${name} has ${stuck.filter(Boolean).join(" and ")}${behind}.`,
    fix: `Read the reasons with pulse outbox or Outbox.refused, and retry or discard each row there.${giveKey}`
  }
}

/** A finding for each outbox that has refused or unreadable rows. */
export const ofOutboxes: Effect.Effect<ReadonlyArray<Finding>, StoreError, Engine> = Effect.gen(function* () {
  const reports = yield* Engine.use(({ outboxes }) => outboxes.list())
  const since = (yield* engineTime) - retiredAfter
  return reports.filter(({ at, refused, unreadable }) => at > since && refused + unreadable > 0).map(ofReport)
})
