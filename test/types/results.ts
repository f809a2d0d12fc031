// Checked by tsc, and never run.
import { Effect, Schema } from "effect"
import { Activity, Feed, Update, Workflow } from "effect-pulse"
import * as Dashboard from "effect-pulse/Dashboard"

const [Step, Flow, Ask] = [Activity.make("Step"), Workflow.make("Flow"), Update.make("Ask")]
const count = Effect.succeed(3)
const counting = Effect.fn(function* () {
  return yield* count
})

// @ts-expect-error The value would be dropped.
Step.implement(() => count)
// @ts-expect-error The value would be dropped.
Step.implement(counting)
// @ts-expect-error The value would be dropped.
Step.implement(() => Effect.sync((): string | undefined => "receipt"))
// @ts-expect-error The value would be dropped.
Flow.implement(() => count)
// @ts-expect-error The value would be dropped.
Flow.implement(counting)
// @ts-expect-error The value would be dropped.
Ask.next(() => count)
// @ts-expect-error The value would be dropped.
Ask.serve(counting)

const nothing = [Effect.void, Effect.undefined, Effect.never, Effect.die("bug"), Effect.asVoid(count)] as const
for (const effect of nothing) {
  Step.implement(() => effect)
  Flow.implement(() => effect)
  Ask.next(() => effect)
}
Step.implement(() => Effect.fail("no"))
Step.implement(
  Effect.fn(function* () {
    if ((yield* count) > 2) return
    yield* Effect.log("few")
  })
)
Flow.implement(() => Flow.continueAsNew())
Activity.make("Count", { success: Schema.Int }).implement(counting)

export const generic = <A>(activity: Activity.Activity<void, A, never>, effect: Effect.Effect<A>): unknown =>
  activity.implement(() => effect)

const Tokens = Feed.make("Tokens", Schema.String)
Step.implement(() => Tokens.write("a"))
// @ts-expect-error A body is replayed, so only a handler writes to a feed.
Flow.implement(() => Tokens.write("a"))

// @ts-expect-error A dashboard needs `authorize`.
Dashboard.layer({ basePath: "/pulse" })
// @ts-expect-error A dashboard needs `authorize`.
Dashboard.layer()
