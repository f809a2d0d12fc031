// The workflows of resumes.ts. Temporal bundles this file, so it imports nothing of Node's.
import { Effect, Random, Schema } from "effect"
import { Activity, Signal, State, Update, Workflow } from "../../src/index.ts"

/**
 * Until its `tag` is mended, a step whose name has a "!" saves a checkpoint and fails, and one with a "~" hangs. A step
 * first waits until those that it comes `after` have begun.
 */
export const Chore = Activity.make("Chore", {
  payload: { tag: Schema.String, name: Schema.String, after: Schema.Array(Schema.String) },
  success: Schema.String,
  checkpoint: Schema.Int,
  retry: { maxAttempts: 0 }
})
export const Errand = Workflow.make("Errand", {
  payload: { plot: Schema.String, tag: Schema.String },
  success: Schema.Json,
  error: Schema.String
})
export const Go = Signal.make("Go", Schema.Int)
export const Ask = Update.make("Ask", { payload: Schema.String, success: Schema.String })
export const Phase = State.make("Phase", Schema.String)

const both = (...effects) => Effect.all(effects, { concurrency: "unbounded" })
const failLater = (step, meanwhile) => Effect.flatten(Effect.tap(Effect.exit(step), meanwhile))

const plotsOf = (tag) => {
  const chore = (name, after = [], options = {}) => Chore.execute({ tag, name, after }, options)
  const child = (plot) => Errand.execute({ plot, tag }, { id: `${tag} ${plot}` })
  const ship = chore("ship!")
  return {
    plain: Effect.all([chore("charge"), ship, chore("mail")]),
    beside: Effect.andThen(
      Effect.catch(chore("card!"), () => chore("backup")),
      both(
        chore("ship!", ["cut~", "kept", "retried!"]),
        Effect.uninterruptible(chore("kept", ["cut~ interrupted"])),
        chore("cut~"),
        chore("retried!", [], { retry: { maxAttempts: 1, delay: "1 hour", maxDelay: "1 hour" } })
      )
    ),
    family: both(child("middle"), child("slow")),
    middle: Effect.andThen(chore("pack"), child("late")),
    late: chore("ship!", ["slow~"]),
    slow: Effect.andThen(chore("weigh"), chore("slow~")),
    "waiting family": both(child("late"), child("waiting")),
    waiting: Effect.andThen(chore("slow~"), Effect.ensuring(Go.receive, Effect.orDie(chore("tidy")))),
    later: failLater(ship, Effect.all([child("report"), chore("refund"), Go.send(`${tag} listener`, 1)])),
    report: chore("report"),
    listener: Effect.all([Go.receive, Go.receive]),
    "other way": Effect.andThen(
      Effect.tapError(ship, () => chore("refund")),
      chore("mail")
    ),
    signalled: Effect.all([Effect.tapError(ship, () => Go.receive), Go.receive, Go.receive, Ask.next(Effect.succeed)]),
    asked: Effect.gen(function* () {
      yield* Effect.andThen(Phase.set("shipping"), Workflow.label({ errand: tag }))
      yield* Effect.tapError(ship, () => Ask.next((text) => Effect.succeed(`${text} after the failure`)))
      yield* Phase.set("shipped")
      return yield* Effect.replicateEffect(Ask.next(Effect.succeed), 2)
    }),
    timed: Effect.timeout(ship, "8 seconds"),
    chance: Effect.gen(function* () {
      const drawn = `${Date.now()} ${Math.random()} ${crypto.randomUUID()} ${yield* Random.next}`
      return {
        isSameDraw: (yield* chore(drawn)) === drawn,
        isPatched: yield* Workflow.patched("marker"),
        shipped: yield* ship
      }
    }),
    continued: Effect.suspend(() => Errand.continueAsNew({ plot: "plain", tag })),
    detached: Effect.flatMap(Errand.start({ plot: "listener", tag }, { id: `${tag} free`, detached: true }), (run) =>
      Effect.andThen(ship, run.result)
    ),
    caught: Effect.andThen(
      Effect.catch(child("plain"), () => chore("courier")),
      chore("invoice!")
    ),
    "caught detached": Effect.catch(Errand.execute({ plot: "plain", tag }, { id: `${tag} free`, detached: true }), () =>
      chore("courier")
    ),
    compensated: Effect.andThen(
      Workflow.withCompensation(chore("charge"), () => Effect.ignore(Go.send("nobody", 0))),
      ship
    ),
    finalizer: Effect.onError(ship, () => Effect.orDie(chore("notify"))),
    once: chore("ship!", [], { atMostOnce: true }),
    own: Effect.andThen(Effect.andThen(Effect.ignore(ship), chore("report")), Effect.fail("declined"))
  }
}

export const errand = Errand.implement(({ plot, tag }) => plotsOf(tag)[plot])
