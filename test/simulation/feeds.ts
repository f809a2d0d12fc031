// Steps write to a feed, side by side and across continueAsNew, while readers disconnect and an operator stops and resumes.
import { Effect, Fiber, Schema, Stream } from "effect"
import { Activity, Feed, Runs, Workflow } from "../../src/index.ts"
import { FeedReferee } from "./FeedReferee.ts"
import { retried, startProcess } from "./processes.ts"

const Words = Feed.make("Words", Schema.String)

/** It gives the number of its execution, counted over all runs. */
const Speak = Activity.make("Speak", {
  payload: Schema.Int,
  success: Schema.Int,
  timeouts: { heartbeat: 1500 },
  retry: { maxAttempts: 2, delay: 200 }
})
const Chorus = Workflow.make("Chorus", { payload: Schema.Int })

const chorus = Chorus.implement((round) =>
  Effect.andThen(Effect.all([Speak.execute(0), Speak.execute(1)], { concurrency: 2 }), () =>
    round === 0 ? Chorus.continueAsNew(1) : Effect.void
  )
)

export const feeds = (world) => {
  const { keys, referee, roll } = world
  const judge = new FeedReferee(referee, keys.read, (id) => id.startsWith("feed-"))
  const written = []
  const speak = Speak.implement((_, { idempotencyKey }) => {
    const values = Array.from({ length: roll(5) }, (_, n) => `${written.length}/${n}`)
    const execution = written.push({ step: Number(idempotencyKey.split("-").at(-1)), values }) - 1
    const work = Effect.forEach(values, (value) => Effect.delay(Words.write(value), roll(2) * roll(1700)))
    return Effect.andThen(work, roll(4) === 0 ? Effect.fail({ status: 503 }) : Effect.succeed(execution))
  })

  /** Reads on from the last of `events` until the run has ended, and disconnects after every few. */
  const readOn = Effect.fnUntraced(function* (id, events) {
    for (let isOver = false; !isOver;) {
      const most = events.length + 1 + roll(4)
      const connection = Stream.take(Words.read(id, { after: events.at(-1)?.offset }), most - events.length)
      const read = Stream.runForEach(connection, (event) => Effect.sync(() => events.push(event)))
      isOver =
        (yield* Effect.catchIf(
          Effect.as(read, true),
          ({ reason }) => reason._tag === "StoreFailed",
          () => Effect.succeed(false)
        )) && events.length < most
    }
  })

  const follow = Effect.fnUntraced(
    function* (id, start) {
      yield* Effect.delay(retried(start(0, { id })), roll(10_000))
      const operate = Effect.andThen(
        Effect.delay(retried(Runs.terminate(id)), roll(3000)),
        Effect.delay(Effect.ignore(Runs.resume(id)), roll(2) * roll(1000))
      )
      const [readers, other] = [[[], []], yield* startProcess(world)]
      const readAll = Effect.all([readOn(id, readers[0]), other.run(readOn(id, readers[1]))], { concurrency: 2 })
      yield* Effect.all([readAll, roll(3) === 0 ? operate : Effect.void], { concurrency: 2 })
      // A reader stops when its run ends, and a resume may have come since.
      yield* readAll
      for (const events of readers) judge.onRead(id, events, written)
    },
    // An operator may purge a run at any time, and nothing can be said of it then.
    (effect, id) =>
      Effect.catch(effect, ({ message }) =>
        Effect.sync(() => referee.onFacts({ "a feed's reader failed": referee.seen.Purged > 0 }, `${id} ${message}`))
      )
  )

  const start = Effect.gen(function* () {
    const runs = [Chorus.start, Chorus.start, Speak.start].map((start, n) => follow(`feed-${n}`, start))
    const followed = yield* world.client.fork(Effect.all(runs, { concurrency: "unbounded" }))
    const stuck = Effect.sync(() => referee.onFacts({ "a feed's reader did not end": false }, "the feeds"))
    return Effect.timeoutOrElse(Fiber.join(followed), { duration: "3 minutes", orElse: () => stuck })
  })
  return { handlers: () => [chorus, speak], start }
}
