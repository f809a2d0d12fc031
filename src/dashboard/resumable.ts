// Asks the engine whether runs can be resumed, so that no page promises a resume that would be refused.
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { Engine } from "../runtime/contract/service.ts"
import type { Consent, Refusal } from "../runtime/decider/resumePoint.ts"
import * as Runs from "../runtime/Runs.ts"

/** A resume would go ahead, would be refused, or the engine cannot tell now, as on Temporal with no worker. */
export type Prospect = "resumes" | "unknown" | Refusal

/** What would happen if a run were resumed. A refusal has the whole message of its error. */
export const prospectOf = (
  { id, key }: Runs.RunSummary,
  consent: Consent = {}
): Effect.Effect<Prospect, never, Engine> =>
  Effect.match(
    Engine.use((engine) => engine.checkResume(id, { ...consent, key })),
    {
      onSuccess: () => "resumes",
      onFailure: ({ message, reason }) => (reason._tag === "NotResumable" ? { ...reason, message } : "unknown")
    }
  )

/** A page that refreshes itself waits no longer than this for the engine's answer. */
const onLivePage: Duration.Input = "1 second"

/** Why a failed run cannot be resumed whatever the operator confirms, or `undefined` if no such reason is known. */
export const whyNeverResumed = (run: Runs.RunSummary): Effect.Effect<string | undefined, never, Engine> =>
  prospectOf(run).pipe(
    Effect.map((prospect) => (typeof prospect === "object" && !prospect.needs ? prospect.message : undefined)),
    Effect.timeoutOrElse({ duration: onLivePage, orElse: () => Effect.undefined })
  )

/** The most runs that the engine is asked about. Each run costs a read of its history. */
const mostAsked = 100

/**
 * Whether to offer a resume of the failed runs of a filter. It is offered unless every such run is known to be refused.
 */
export const mayResumeSome = Effect.fnUntraced(
  function* (filter: Runs.ListOptions) {
    const runs = yield* Runs.list({ ...filter, status: "failed", limit: mostAsked })
    for (const run of runs) if ((yield* whyNeverResumed(run)) === undefined) return true
    return runs.length === mostAsked
  },
  Effect.timeoutOrElse({ duration: onLivePage, orElse: () => Effect.succeed(true) }),
  Effect.orElseSucceed(() => true)
)
