// Two hooks follow the endings of the short runs, whoever ends, resumes or purges those. Each ending starts one run of each.
import { Effect } from "effect"
import { Activity, Runs } from "../../src/index.ts"
import { retried } from "./processes.ts"

const Tell = Activity.make("Tell", { payload: Runs.Ended, retry: { maxAttempts: 0 } })
const Frail = Activity.make("Frail", { retry: { maxAttempts: 0 } })

/** The first also hears of the runs that it starts, unless it is kept from that. */
const filters = {
  bad: { status: ["failed", "timedOut", "cancelled", "terminated"] },
  good: { status: ["succeeded"], workflow: "Frail" }
}

/** Works out from the accepted writes alone which runs are owed. */
class Ledger {
  owed = new Set()
  #referee
  #runs = new Map()
  #started = new Set()

  constructor(referee) {
    this.#referee = referee
  }

  onWrite(write) {
    for (const created of [write._tag === "CreateRun" && write, write.successor]) if (created) this.#onStart(created)
    const run = this.#runs.get(write.key)
    if (write._tag === "ReopenRun")
      for (const { key, position } of [write, ...write.descendants]) this.#grow(key, position + 1)
    if (write._tag === "AdvanceRun") this.#grow(write.key, write.position + write.events.length)
    if (!write.ending || run.endedWith === write.ending.outcome + write.at) return
    run.endedWith = write.ending.outcome + write.at
    const { status } = write.ending
    if (/^(schedule:|pulse\/)/.test(run.workflow) && status !== "failed") return
    for (const [name, { status: wanted, workflow = run.workflow }] of Object.entries(filters))
      if (wanted.includes(status) && workflow === run.workflow && !run.behind.includes(name))
        this.owed.add(`onEnd:${name}:${write.key}-${run.events}`)
  }

  #grow(key, events) {
    const run = this.#runs.get(key)
    run.events = Math.max(run.events, events)
  }

  #onStart({ run: { id, key, workflow } }) {
    if (this.#runs.has(key)) return
    const [, hook, cause] = /^onEnd:(\w+):(.*)-\d+:\w+$/.exec(id) ?? []
    this.#runs.set(key, { workflow, events: 1, behind: hook ? [...this.#runs.get(cause).behind, hook] : [] })
    if (hook === undefined) return
    this.#referee.count("HookStarted")
    this.#referee.onFacts(
      {
        "an ending started two runs": !this.#started.has(id),
        "a hook started a run for no ending": this.owed.delete(id.replace(/:\w+$/, ""))
      },
      id
    )
    this.#started.add(id)
  }
}

export const hooks = (world) => {
  const { referee, roll } = world
  const ledger = new Ledger(referee)
  referee.observe((write) => ledger.onWrite(write))
  const sometimes = (oneIn) => Effect.delay(roll(oneIn) === 0 ? Effect.fail({ status: 503 }) : Effect.void, roll(300))
  const handlers = [
    Tell.implement(() => sometimes(3)),
    Frail.implement(() => sometimes(2)),
    ...Object.entries(filters).map(([name, filter]) => Runs.onEnd(name, { ...filter, start: Tell }))
  ]

  const runOne = Effect.fnUntraced(function* (n) {
    const id = `frail-${n}`
    yield* Effect.delay(retried(Frail.start(undefined, { id, ...(n === 0 && { delay: 3000 }) })), roll(15_000))
    const operations = [Runs.resume(id), Runs.cancelAll({ workflow: "Frail" }), Runs.terminate(id), Effect.void]
    yield* Effect.delay(Effect.ignore(operations[roll(operations.length)]), roll(2000))
  })
  const check = Effect.gen(function* () {
    for (let left = 120; left > 0 && ledger.owed.size > 0; left--) yield* Effect.sleep(1000)
    referee.onFacts({ "an ending started no run": ledger.owed.size === 0 }, [...ledger.owed].join())
  })
  const start = Effect.gen(function* () {
    // A hook follows only the endings after a worker has stored it.
    yield* Effect.repeat(Effect.delay(world.line.run(world.store.hooks()), 50), { until: ({ length }) => length === 2 })
    yield* world.client.fork(Effect.forEach([0, 1, 2, 3, 4], runOne, { concurrency: "unbounded" }))
    return check
  })
  return { handlers: () => handlers, start }
}
