// A workflow that passes a secret through every kind of value. Temporal bundles this file.
import { Effect, Schema } from "effect"
import { Activity, Signal, State, Update, Workflow } from "../../src/index.ts"

export class Leak extends Schema.TaggedError()("Leak", { message: Schema.String }) {}

const strings = { payload: Schema.String, success: Schema.String, error: Leak }
export const Use = Activity.make("Use", { ...strings, checkpoint: Schema.String, retry: { delay: 1, maxJitter: 0 } })
export const [Told, Shown, Ask] = [
  Signal.make("Told", Schema.String),
  State.make("Shown", Schema.String),
  Update.make("Ask", strings)
]
export const [Keep, Child, Far, Parks, Loops] = ["Keep", "Child", "Far", "Parks", "Loops"].map((name) =>
  Workflow.make(name, strings)
)

export const Code = Signal.make("Code", Schema.RedactedFromValue(Schema.String))
export const Unlocks = Workflow.make("Unlocks")

export const handlers = [
  Unlocks.implement(() => Effect.asVoid(Code.receive)),
  Keep.implement(
    Effect.fnUntraced(function* (secret) {
      yield* Shown.set(yield* Use.execute(secret))
      yield* Ask.next((request) => (request.endsWith("?") ? new Leak({ message: request }) : Effect.succeed(request)))
      const told = yield* Told.receive
      return yield* Effect.catchTag(Child.execute(told), "Leak", ({ message }) => Effect.succeed(message))
    })
  ),
  Child.implement((secret) =>
    secret.endsWith("!") ? new Leak({ message: secret }) : Child.continueAsNew(`${secret}!`)
  ),
  Loops.implement((text) =>
    Effect.andThen(
      text === "" ? Effect.void : Shown.set(text),
      Effect.flatMap(Told.receive, (told) => (told === "" ? Loops.continueAsNew(told) : Effect.succeed(told)))
    )
  ),
  Far.implement((taskList) => Use.execute("far", { taskList })),
  Parks.implement((secret) => Effect.sync(() => JSON.parse(secret)))
]
