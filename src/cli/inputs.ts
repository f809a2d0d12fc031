// The arguments and flags that several commands share.
import * as Argument from "effect/cli/Argument"
import * as Flag from "effect/cli/Flag"
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type * as Schema from "effect/Schema"
import { corrected } from "../diagnosis/spelling.ts"
import { checkName } from "../internal/checks.ts"
import { toMillis } from "../internal/duration.ts"
import { parseExactJson } from "../internal/numbers.ts"
import { messageOf } from "../internal/text.ts"
import { normaliseCode } from "../policy/fields.ts"
import type { Engine } from "../runtime/contract/service.ts"
import type { Labels } from "../runtime/model/labels.ts"
import type { StoreError } from "../runtime/model/WorkflowError.ts"

/** Makes a flag optional: it is `undefined` if it is left out. */
export const optional = <A>(flag: Flag.Flag<A>): Flag.Flag<A | undefined> =>
  Flag.map(Flag.optional(flag), Option.getOrUndefined)

/** A flag that is off unless it is given. */
export const toggle = (name: string, description: string): Flag.Flag<boolean> =>
  Flag.Boolean(name).pipe(Flag.withDescription(description), Flag.withDefault(false))

/** A flag with a text that may be left out. */
export const text = (name: string, description: string): Flag.Flag<string | undefined> =>
  Flag.String(name).pipe(
    Flag.withDescription(description),
    // An unset variable in a script must not turn a filter into "all".
    Flag.filter(
      (given) => given !== "",
      () => "a text that is not empty"
    ),
    optional
  )

/** The id of a run. */
export const runId: Argument.Argument<string> = Argument.String("id").pipe(Argument.withDescription("The id of a run"))

/** The id of a run, where a filter may take its place. */
export const maybeRunId: Argument.Argument<string | undefined> = runId.pipe(
  Argument.optional,
  Argument.map(Option.getOrUndefined)
)

/** The name of a workflow, a signal or the like. */
export const name = (what: string): Argument.Argument<string> =>
  Argument.String(what).pipe(
    Argument.withDescription(`The name of the ${what}`),
    Argument.mapTryCatch(
      (given) => checkName(what, given),
      () => "a name of 1 to 1,000 characters"
    )
  )

/** A JSON argument, in the form that the value's Schema encodes to. */
export const json = (what: string): Argument.Argument<Schema.Json> =>
  Argument.String(what).pipe(
    Argument.withDescription("As JSON; null if left out"),
    Argument.mapTryCatch(
      parseExactJson,
      (error) => `JSON, such as '{"day":"2026-03-02"}' or '"text"': ${messageOf(error)}`
    ),
    Argument.withDefault(null)
  )

/** Parses a duration. A number without a unit is refused, because its unit would be a guess. */
const parseDuration = (given: string): Option.Option<number> =>
  Option.fromUndefinedOr(/[a-z]/i.test(given) ? toMillis(given) : undefined)

/** A duration in milliseconds. */
export const duration = (flag: string, description: string): Flag.Flag<number> =>
  Flag.String(flag).pipe(
    Flag.withDescription(description),
    Flag.filterMap(parseDuration, () => "a duration, such as 90s, 2h or 30d")
  )

/** A time, in UTC unless it says otherwise, or a duration that counts back from now. */
const parseTime = (given: string): Option.Option<number> => {
  const [day] = /^\d{4}-\d\d-\d\d/.exec(given) ?? []
  if (day === undefined) return Option.map(parseDuration(given), (age) => Math.max(0, Date.now() - age))
  const exists = Option.exists(DateTime.make(day), (date) => DateTime.formatIsoDate(date) === day)
  return exists ? Option.map(DateTime.make(given), DateTime.toEpochMillis) : Option.none()
}

/** A point in time, in milliseconds since the epoch. */
export const time = (flag: string, description: string): Flag.Flag<number> =>
  Flag.String(flag).pipe(
    Flag.withDescription(description),
    Flag.filterMap(parseTime, () => "a time such as 2026-03-02T08:00Z, or a duration such as 2h")
  )

/** `time` for a schedule. A date is passed on as it was written, to be read in that schedule's time zone. */
export const localTime = (flag: string, description: string): Flag.Flag<number | string> =>
  Flag.String(flag).pipe(
    Flag.withDescription(description),
    Flag.filterMap(
      (given) => Option.map(parseTime(given), (millis) => (/^\d{4}-/.test(given) ? given : millis)),
      () => "a time such as 2026-03-02T08:00, or a duration such as 2h"
    )
  )

/** Labels, each as `--label NAME=VALUE`. */
export const labels = (description: string): Flag.Flag<Labels | undefined> =>
  Flag.String("label").pipe(
    Flag.withDescription(`${description}, as NAME=VALUE; may be repeated`),
    Flag.filterMap(
      (given) =>
        Option.map(Option.fromNullOr(/^([^=]+)=(.+)$/s.exec(given)), ([, label, value]) => [label!, value!] as const),
      () => "NAME=VALUE, such as tenant=acme"
    ),
    Flag.atLeast(0),
    Flag.map((pairs) => (pairs.length === 0 ? undefined : Object.fromEntries(pairs)))
  )

/** How a run is started. */
export const runOptions = {
  taskList: text("task-list", "The task list, in place of its definition's"),
  timeout: optional(duration("timeout", "The longest that the run may take")),
  priority: optional(Flag.Int("priority").pipe(Flag.withDescription("From 1, which goes first, to 5"))),
  fairness: text("fairness", "A key, such as a tenant; keys that have work waiting take turns"),
  labels: labels("A label for the run")
}

/** Which runs a command is about. */
export const filter = {
  workflow: text("workflow", "Only runs of this workflow"),
  idPrefix: text("id-prefix", "Only runs whose id starts with this"),
  idContains: text("id-contains", "Only runs whose id has this in it"),
  taskList: text("task-list", "Only runs on this task list"),
  waitingOn: text("waiting-on", "Only runs that wait for a worker on this task list, or whose activity does"),
  activity: text("activity", "Only runs that are retrying this activity, or have failed by it"),
  code: text("code", "Only runs that are retrying after an error with this code, or have failed by it"),
  failedSince: optional(time("failed-since", "Only runs whose last failure was since this time, or this long ago")),
  labels: labels("Only runs with this label"),
  since: optional(time("since", "Only runs started since this time, or this long ago")),
  until: optional(time("until", "Only runs started before this time, or this long ago"))
}

/** A filter whose `--code 503` means `HTTP_503`, as in the dashboard. */
export const asMeant = <F extends { readonly code: string | undefined }>(
  given: F
): Effect.Effect<F, StoreError, Engine> =>
  given.code === undefined
    ? Effect.succeed(given)
    : Effect.map(corrected("code", given.code, normaliseCode), (code) => ({ ...given, code }))

/** Which of the runs that have ended a command is about. */
export const endedFilter = {
  endedSince: optional(time("ended-since", "Only runs that ended since this time, or this long ago")),
  ownCode: text("own-code", "Only runs that have failed by no activity, with this code; see pulse failures")
}

/** Whether a failure has been dealt with. */
export const dismissed: Flag.Flag<boolean | undefined> = optional(
  Flag.Boolean("dismissed").pipe(
    Flag.withDescription("Only failures that are dismissed; --no-dismissed for the others")
  )
)
