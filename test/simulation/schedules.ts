// A schedule with any `missed` and `overlap`, which a deploy may change, and an operator who pauses and triggers it.
import { Effect, Fiber, Schema } from "effect"
import { Schedules, Workflow } from "../../src/index.ts"
import { retried } from "./processes.ts"
import { TickReferee } from "./TickReferee.ts"

const name = "billing"
const Bill = Workflow.make("Bill", { payload: Schema.Int })

/** Some runs outlast the next tick. */
const bill = Bill.implement((longest) =>
  Effect.flatMap(Workflow.runId, (id) => (/[036]Z$/.test(id) ? Effect.sleep(longest) : Effect.void))
)

export const schedules = (world) => {
  const { line, referee, roll, time } = world
  const [every, isMadeAtRunTime] = [(3 + roll(6)) * 1000, roll(2) === 0]
  const drawPolicy = () => ({
    missed: ["all", "latest", "skip"][roll(3)],
    overlap: ["skip", "wait", "cancel", "allow"][roll(4)]
  })
  const policies = [drawPolicy(), ...(roll(3) === 0 ? [drawPolicy()] : [])]
  const timing = {
    workflow: Bill,
    payload: roll(every * 1.5),
    ...(every === 6000 ? { cron: "*/6 * * * * *" } : { every })
  }
  const optionsOf = (release) => ({ ...timing, ...policies[release % policies.length] })
  const ticks = new TickReferee(world, name, every, policies)
  // The worker that has just started a run may stall before it says so.
  referee.follow((id) => id.startsWith(`${name}@`), {
    onStart: () => !world.calm && roll(6) === 0 && line.caller.pause(roll(12_000))
  })

  let [ownKey, onContinued] = []
  referee.observe(({ events, key, run }) => {
    if (run?.id === `schedule:${name}`) ownKey = run.key
    if (key === ownKey && events?.some((event) => event.includes("ContinuedAsNew"))) onContinued?.()
  })

  /**
   * Pauses the schedule behind its worker's back. Shortly before a tick, an order that changes nothing makes the schedule's run
   * continue as new. Its worker stalls in that write until after the tick, and then decides before it hears of the pause.
   */
  const pauseUnseen = Effect.gen(function* () {
    const tick = Math.ceil((time.now + 1500) / every) * every
    yield* Effect.sleep(tick - 1500 - time.now)
    const stalled = Effect.callback((resume) => {
      onContinued = () => (line.caller.pause(tick + 1 - time.now), resume(Effect.void))
    })
    const both = Effect.all([stalled, Effect.ignore(Schedules.unpause(name))], { concurrency: 2 })
    yield* Effect.timeoutOption(both, 1400)
    onContinued = undefined
    yield* Schedules.pause(name)
  })

  /** Lists the schedule for the referee, and says whether nothing is left to start. */
  const audit = Effect.fnUntraced(function* (isFinal) {
    const askedAt = time.now
    const [found] = yield* retried(Schedules.list)
    if (found === undefined) return false
    const isIdle = found.pending.ticks + found.pending.triggered.length === 0
    ticks.onDescription(found, askedAt, isFinal && isIdle)
    return isIdle
  })

  const triggered = []
  const operate = Effect.gen(function* () {
    if (isMadeAtRunTime) yield* retried(Schedules.create(name, optionsOf(0)))
    for (let isPaused = false; !world.calm; yield* Effect.sleep(roll(9000))) {
      const toggle = () => {
        isPaused = !isPaused
        if (!isPaused) return Schedules.unpause(name)
        return roll(3) === 0 ? Schedules.pause(name) : pauseUnseen
      }
      const choices = [
        toggle,
        toggle,
        () => Effect.map(Schedules.trigger(name), (id) => triggered.push(id)),
        () => (isMadeAtRunTime ? Schedules.create(name, optionsOf(world.fleet.release)) : Effect.void),
        () => audit(false)
      ]
      yield* Effect.ignore(choices[roll(choices.length)]())
    }
  })

  const start = Effect.map(
    Effect.suspend(() => world.client.fork(operate)),
    (operator) =>
      Effect.gen(function* () {
        yield* Effect.andThen(Fiber.join(operator), Effect.sleep(Math.max(0, world.quietAt - time.now)))
        const drained = Effect.repeat(Effect.delay(audit(true), 1300), { until: (isIdle) => isIdle })
        const { _tag } = yield* world.client.run(Effect.timeoutOption(drained, "5 minutes"))
        const facts = {
          "a tick stayed pending": _tag === "Some",
          "a trigger was lost": triggered.every((id) => ticks.hasRun(id))
        }
        referee.onFacts(facts, name)
      })
  )
  return {
    handlers: (release) => [bill, ...(isMadeAtRunTime ? [] : [Schedules.make(name, optionsOf(release))])],
    start
  }
}
