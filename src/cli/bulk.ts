// The commands that end or repair one run by its id, or many by a filter.
import * as Command from "effect/cli/Command"
import * as Flag from "effect/cli/Flag"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { defined } from "../internal/options.ts"
import { counted, oneLine, quoted } from "../internal/text.ts"
import * as RetryPolicy from "../policy/RetryPolicy.ts"
import { mayDismiss } from "../runtime/contract/watches.ts"
import { toDismissListing, toEndListing } from "../runtime/contract/bulk.ts"
import { failedStatuses } from "../runtime/contract/failures.ts"
import { settleAll } from "../runtime/contract/repairAll.ts"
import { Engine } from "../runtime/contract/service.ts"
import type { CountOptions } from "../runtime/contract/views.ts"
import type { StoreError } from "../runtime/model/WorkflowError.ts"
import * as Runs from "../runtime/Runs.ts"
import { inCommandWords } from "./errors.ts"
import { asMeant, dismissed, endedFilter, filter, maybeRunId, optional, text, toggle } from "./inputs.ts"
import { printResult, type Root, UsageError, withEngine, withReader } from "./root.ts"

const selection = {
  id: maybeRunId,
  ...filter,
  all: toggle("all", "Select every run, or all that match the other filters")
}

const yes = toggle("yes", "Change the runs that a filter selects; without this they are only shown")

/**
 * Requires either a run's id or a filter, so that a command without arguments never acts on every run. It gives the
 * flags that are set.
 */
const select = <F extends { readonly code: string | undefined }>(
  id: string | undefined,
  all: boolean,
  given: F
): Effect.Effect<ReturnType<typeof defined<F>>, UsageError | StoreError, Engine> =>
  (id === undefined) === (all || Object.keys(defined(given)).length > 0)
    ? Effect.map(asMeant(given), defined)
    : new UsageError({ message: "Give either a run's id, or filters such as --workflow, --since or --all." })

const printRepaired = (done: string, { ids, refused }: Runs.Repaired): Effect.Effect<void, never, Root> => {
  const reasons = refused.map((error) => ({ id: error.id, message: inCommandWords(error) }))
  const lines = [`${done} ${counted(ids.length, "run")}.`, ...reasons.map(({ message }) => oneLine(message, 4000))]
  return printResult({ ids, refused: reasons }, lines, ids.length > 0 && refused.length === 0)
}

/** Shows the runs that an irreversible change would affect. Nothing is changed, so the exit code is 1. */
const preview = Effect.fnUntraced(function* (verb: string, listing: CountOptions) {
  const { ids } = yield* settleAll(listing, ({ id }) =>
    verb === "dismiss" ? Engine.use((engine) => mayDismiss(engine, id)) : Effect.succeed(true)
  )
  const held = verb === "dismiss" ? (yield* Runs.heldLines).filter(({ id }) => ids.includes(id)) : []
  const lines = [
    `This would ${verb} ${counted(ids.length, "run")}: ${oneLine(quoted(ids), 4000)}.`,
    ...held.map(({ id, waiting }) =>
      oneLine(`"${id}" holds a line, in which ${counted(waiting, "run")} would go on without it.`, 4000)
    ),
    "Nothing has been changed. Add --yes to go ahead."
  ]
  yield* printResult({ preview: ids }, ids.length === 0 ? ["No run matches."] : lines, false)
})

/** A preview changes nothing, so it must not migrate the store. */
const withEngineUnlessPreview = <A, E, R>(
  effect: Effect.Effect<A, E, R>,
  { id, yes }: { readonly id: string | undefined; readonly yes: boolean }
) => (id === undefined && !yes ? withReader : withEngine)(effect)

const whileParked =
  "It is being cancelled. It is parked, so that may wait for code that can carry it on: see pulse show. pulse terminate ends it now, and undoes nothing."

const endings = {
  cancel: { one: Runs.cancel, many: Runs.cancelAll },
  terminate: { one: Runs.terminate, many: Runs.terminateAll }
}

const endCommand = (verb: keyof typeof endings, words: Record<"description" | "one" | "many", string>) =>
  Command.make(
    verb,
    {
      ...selection,
      status: optional(
        Flag.Literals("status", ["running", "parked"]).pipe(Flag.withDescription("Only runs with this status"))
      ),
      note: text("note", "Why; kept in its history"),
      yes
    },
    Effect.fnUntraced(function* ({ all, id, note, yes, ...typed }) {
      const given = yield* select(id, all, typed)
      if (id === undefined) {
        // The library refuses a filter that leaves no run out.
        const isEvery = given.status === "running" && Object.keys(given).length === 1
        if (isEvery && !all)
          return yield* new UsageError({ message: "That is every running run. Add a filter, or --all." })
        const which = all ? { ...given, until: given.until ?? (yield* Clock.currentTimeMillis) } : given
        if (!yes) return yield* preview(verb, toEndListing(verb, which))
        return yield* printRepaired(words.many, yield* endings[verb].many(which, { note }))
      }
      const accepted = yield* endings[verb].one(id, { note })
      const done = (yield* Runs.describe(id)).status === "parked" ? whileParked : words.one
      yield* printResult({ id, accepted }, [accepted ? done : "It had ended already."], accepted)
    }, withEngineUnlessPreview)
  ).pipe(Command.withDescription(words.description))

const cancel = endCommand("cancel", {
  description: "Interrupt runs; their finalizers and compensation run",
  one: "It is being cancelled.",
  many: "Cancelling"
})

const terminate = endCommand("terminate", {
  description: "End runs at once, with no finalizer",
  one: "Terminated.",
  many: "Terminated"
})

const dismiss = Command.make(
  "dismiss",
  {
    ...selection,
    ...endedFilter,
    status: optional(
      Flag.Literals("status", ["failed", "timedOut"]).pipe(Flag.withDescription("Only runs with this status"))
    ),
    yes
  },
  Effect.fnUntraced(function* ({ all, id, yes, ...typed }) {
    const given = yield* select(id, all, typed)
    if (id === undefined)
      return yield* yes
        ? Effect.flatMap(Runs.dismissAll(given), (done) => printRepaired("Dismissed", done))
        : preview("dismiss", toDismissListing(given))
    const accepted = yield* Runs.dismiss(id)
    const { status } = yield* Runs.describe(id)
    const whyNot = failedStatuses.includes(status)
      ? "It had been dismissed already."
      : `It has not failed: its status is ${status}.`
    yield* printResult({ id, accepted }, [accepted ? "Dismissed." : whyNot], accepted)
  }, withEngineUnlessPreview)
).pipe(Command.withDescription("Note that failed runs have been dealt with, so that they no longer count as failures"))

const resume = Command.make(
  "resume",
  {
    ...selection,
    ...endedFilter,
    dismissed,
    policy: text("policy", "A policy file for the steps that are retried"),
    repeatAtMostOnce: toggle(
      "repeat-at-most-once",
      "Confirm that an atMostOnce step or a POST had no effect, so it may run again"
    ),
    ignoreFinalizers: toggle(
      "ignore-finalizers",
      "Confirm that the finalizers which ran after the failure undid nothing"
    ),
    keepLaterSteps: toggle(
      "keep-later-steps",
      "Confirm that the steps taken after the failure, such as a refund, may stand"
    ),
    fromStep: optional(Flag.Int("from-step").pipe(Flag.withDescription("The number of the failed step to go on from"))),
    withoutParent: toggle(
      "without-parent",
      "Confirm for one child that its parent did nothing in its place, such as a fallback"
    )
  },
  Effect.fnUntraced(function* ({
    all,
    fromStep,
    id,
    ignoreFinalizers,
    keepLaterSteps,
    policy,
    repeatAtMostOnce,
    withoutParent,
    ...typed
  }) {
    const given = yield* select(id, all, typed)
    if (withoutParent && id === undefined)
      return yield* new UsageError({ message: "--without-parent confirms one run. Give its id, and no filter." })
    const options = {
      fromStep,
      ignoreFinalizers,
      keepLaterSteps,
      repeatAtMostOnce,
      retry: policy === undefined ? undefined : yield* RetryPolicy.fromFile(policy)
    }
    yield* printRepaired(
      "Resumed",
      id === undefined
        ? yield* Runs.resumeAll(given, options)
        : yield* Effect.as(Runs.resume(id, { ...options, withoutParent }), { ids: [id], refused: [] })
    )
  }, withEngine)
).pipe(Command.withDescription("Continue failed runs from the step that failed"))

const retryNow = Command.make(
  "retry-now",
  selection,
  Effect.fnUntraced(function* ({ all, id, ...typed }) {
    const given = yield* select(id, all, typed)
    const repaired =
      id === undefined ? yield* Runs.retryNowAll(given) : { ids: (yield* Runs.retryNow(id)) ? [id] : [], refused: [] }
    yield* printRepaired("Found a backoff to skip in", repaired)
  }, withEngine)
).pipe(Command.withDescription("Skip the backoffs of runs, or release a parked run"))

/** The commands that take a run's id or a filter. */
export const bulkCommands = [cancel, terminate, resume, retryNow, dismiss] as const
