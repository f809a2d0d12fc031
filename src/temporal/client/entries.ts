// A client's requests, and the states that it reads or follows.
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schedule from "effect/Schedule"
import type * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { isSameData } from "../../internal/roundTrip.ts"
import type { EngineService } from "../../runtime/contract/service.ts"
import type { WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { findRun } from "../reading/inspect.ts"
import type { Link } from "../connection/link.ts"
import { readFeed } from "./feeds.ts"
import { retryingThroughOutages } from "./outcome.ts"
import { request } from "./requests.ts"
import { stateOf, storedState } from "../reading/states.ts"
import { summary } from "../reading/summary.ts"

type Reader = Pick<EngineService, "request" | "state" | "stateChanges" | "feed">

/** Nothing tells a client that a memo has changed, so it is read this often. */
const pollInterval = "500 millis"

const stateChanges = (link: Link, id: string, name: string): Stream.Stream<Schema.Json, WorkflowError> =>
  Stream.fromEffectSchedule(findRun(link, id), Schedule.spaced(pollInterval)).pipe(
    Stream.takeUntil((found) => summary(found).endedAt !== undefined),
    Stream.changesWith((a, b) => a.runId === b.runId && isSameData(storedState(a, name), storedState(b, name))),
    Stream.mapEffect((found) => stateOf(link, found, name)),
    Stream.flatMap((value) => Stream.fromIterable(Option.toArray(value))),
    Stream.changesWith((a: Schema.Json, b) => isSameData(a, b))
  )

/** Sends requests and reads states. */
export const makeEntryReader = (link: Link): Reader => ({
  feed: (id, from) => readFeed(link, id, from),
  request: (given) => request(link, given),
  state: (id, name) => Effect.flatMap(findRun(link, id), (found) => stateOf(link, found, name)),
  stateChanges: (id, name) => stateChanges(retryingThroughOutages(link, id), id, name)
})
