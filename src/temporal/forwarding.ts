import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { shortHash } from "../internal/ids.ts"
import { fromStoredStart } from "../runtime/contract/storedStart.ts"
import { checkActivity } from "../runtime/model/activity.ts"
import { forwardSignals } from "../runtime/model/builtIn.ts"
import type { ActivityCode } from "../runtime/model/handler.ts"
import { signalId } from "../runtime/model/SignalKeys.ts"
import type { Link } from "./link.ts"
import { outcomeOf, patient } from "./outcome.ts"
import type { ForwardInput } from "./protocol.ts"
import { startOrSignal } from "./signals.ts"

const { definition } = checkActivity(forwardSignals, { payload: Schema.Json })

const forward = Effect.fnUntraced(function* (link: Link, { id, runId, signals, start: first }: ForwardInput) {
  yield* outcomeOf(link, id, runId)
  for (const { start, ...message } of signals) {
    // The next run is told the ended one's keys, so the signal needs a new one. That is the same on every attempt.
    const key = shortHash(`${runId}\t${signalId(message)}`)
    const request = { to: id, signal: message.signal, value: message.value, key, keyless: true }
    yield* startOrSignal(patient(link, id), fromStoredStart((start ?? first)!, id), request, undefined)
  }
})

/** The activity that gives the unread signals of an ended run to the next run with its id. */
export const forwarder = (link: Link): ActivityCode => ({
  definition,
  run: (payload) => forward(link, payload as ForwardInput)
})
