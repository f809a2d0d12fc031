// A run keeps the rules that its body began under, because its replay must do what it did at first.
import * as Record from "effect/Record"

/** The stored format that this release writes. */
export const currentFormat = 3

/** Each rule that a body's replay depends on, with the format that brought it in. */
const since = {
  /** A call, a start or a signal is refused if it holds a secret, a rounded number or an unknown option. */
  checksRequests: 3,
  /** A body that succeeds or continues waits for its children. Before, it cancelled them. */
  waitsForChildren: 3,
  /** The run's timeout cancels the body. Before, it ended the run at once. */
  cancelsOnTimeout: 3,
  /**
   * A promise, a callback, `fetch` or secure randomness parks the run before it acts. Before, only a wait for one
   * parked it.
   */
  stopsSideEffects: 3,
  /** Each signal's name has keys of its own. Before, all names shared them. */
  keysByName: 3,
  /** A marker names a request by its update. Before, a request was a signal with a mark in its name. */
  hasRequests: 3,
  /** On Temporal, history has digests of payloads and answers, and the run's memo has the unread signals. */
  recordsDigests: 3,
  /** On Temporal, `Date` and `Math.random` are the run's own, as elsewhere. Before, they were Temporal's. */
  hasRunGlobals: 3,
  /** On Temporal, an attempt waits for its limit and through pauses. Before, a call with a limit failed. */
  hasGates: 3,
  /** On Temporal, a child attaches to the ended run that has its id. Before, it was refused. */
  attachesChildren: 3,
  /**
   * `pages` resolves a next URL against its page, and tells a scroll from a loop. Before, a next URL was resolved like
   * a call's URL.
   */
  resolvesPages: 3,
  /** `waitFor` wants a stable file and lasts through outages, and a watch retries a look until it works. */
  guardsFiles: 3,
  /** A schedule takes all its orders before it handles its ticks. Before, it took one order or else one tick. */
  drainsOrders: 3
}

/** Which rules hold for a body. */
export type Rules = { readonly [Rule in keyof typeof since]: boolean }

const rulesOfFormat = (format: number): Rules => Record.map(since, (first) => format >= first)

/** The rules of a new body, and of code outside a body. */
export const currentRules: Rules = rulesOfFormat(currentFormat)

/** The rules of a body that began with this event. Formats 1 and 2 name no format, and have the same rules. */
export const rulesOf = ({ format = 2 }: { readonly format?: number | undefined }): Rules =>
  format === currentFormat ? currentRules : rulesOfFormat(format)
