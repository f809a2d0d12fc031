// Jobs and workflows in two lines. Some fail, and an operator repairs, ends and dismisses them at any moment.
import { Effect, Fiber } from "effect"
import { Activity, Runs, Workflow } from "../../src/index.ts"
import { LineReferee } from "./LineReferee.ts"
import { retried } from "./processes.ts"

const Post = Activity.make("Post", { retry: { maxAttempts: 2, delay: 200 } })
const Posting = Workflow.make("Posting")

export const lines = (world) => {
  const { referee, roll } = world
  const lineReferee = new LineReferee(referee)
  const post = Post.implement((_, { idempotencyKey }) => {
    lineReferee.onWork(idempotencyKey.replace(/-\d+$/, ""))
    const status = world.calm ? undefined : [404, 503][roll(6)]
    return Effect.delay(status ? Effect.fail({ status }) : Effect.void, roll(700))
  })
  const posting = Posting.implement(() => Effect.delay(Post.execute(), 100))

  const toStart = (key, name) => {
    const onFailure = roll(3) === 0 ? "continue" : "hold"
    return { id: `line ${key} ${onFailure} ${name}`, inOrder: { key, onFailure } }
  }
  const jobs = Array.from({ length: 6 }, (_, n) => toStart("ab"[n % 2], n >> 1))
  const workflows = ["a", "b"].map((key) => toStart(key, "workflow"))

  const operate = Effect.suspend(() => {
    const start = [...jobs, ...workflows][roll(8)]
    const restart = (jobs.includes(start) ? Post : Posting).start(undefined, { ...start, ifExists: "restartIfFailed" })
    const end = [Runs.cancel, Runs.terminate][roll(2)]
    const choices = [Runs.resumeAll({ idPrefix: "line " }), restart, Runs.dismiss(start.id), end(start.id)]
    // A restart of an id that is not stored yet would pass the starts before it.
    const choice = Effect.andThen(Runs.describe(start.id), choices[roll(choices.length)])
    return Effect.delay(Effect.exit(choice), roll(2000))
  })

  const drain = Effect.suspend(() => Effect.forEach(lineReferee.inLines, (id) => Effect.ignore(Runs.dismiss(id)))).pipe(
    Effect.delay("2 seconds"),
    Effect.repeat({ until: () => lineReferee.inLines.length === 0 })
  )

  const start = Effect.gen(function* () {
    const starts = [Post.startMany(jobs), ...workflows.map((options) => Posting.start(undefined, options))]
    const busy = yield* world.client.fork(
      Effect.all([...starts.map((one) => Effect.delay(retried(one), roll(5000))), Effect.replicateEffect(operate, 8)], {
        concurrency: "unbounded"
      })
    )
    const stuck = Effect.sync(() => referee.onFacts({ "a line did not go on": false }, lineReferee.inLines.join()))
    const drained = Effect.andThen(Fiber.join(busy), world.client.run(drain))
    return Effect.timeoutOrElse(drained, { duration: "5 minutes", orElse: () => stuck })
  })
  return { handlers: () => [post, posting], start }
}
