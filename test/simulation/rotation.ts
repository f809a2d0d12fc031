// The store is encrypted, and its key is changed in haste: values are written with the new key while some workers lack it.
import { Effect, Redacted, Schema } from "effect"
import { toCipher } from "../../src/encryption/cipher.ts"
import { makeKeyring } from "../../src/encryption/Keyring.ts"
import { Keys, Signal, State, Workflow } from "../../src/index.ts"
import { sites } from "../../src/runtime/engine/store/values.ts"
import { retried } from "./processes.ts"

const toKey = (id) => ({ id, key: Redacted.make(Buffer.alloc(32, id).toString("base64")) })
const cipherWith = (...ids) => toCipher(Effect.runSync(makeKeyring({ keys: ids.map(toKey) })))

const both = cipherWith("new", "old")

/** The ciphers of the workers and of the clients: before the change, after it, and once the old key is dropped. */
const stages = [
  [cipherWith("old"), cipherWith("old", "new")],
  [both, both],
  [cipherWith("new"), cipherWith("new")]
]

/** The keys of a world. A worker keeps those that it starts with. */
export class Keyrings {
  ofNewWorker
  /** It changes in place, which spares the clients a restart. */
  ofClients
  #stage = 0

  constructor(isEncrypted) {
    this.ofClients = isEncrypted ? {} : undefined
    this.rotate()
  }

  /** Goes to the next stage, unless the store is plain. */
  rotate() {
    if (this.ofClients === undefined) return
    const [ofWorkers, ofClients] = stages[this.#stage++]
    this.ofNewWorker = ofWorkers
    Object.assign(this.ofClients, ofClients)
  }

  /** A stored text in plain, for the referee. */
  read = both.open
}

const NextRound = Signal.make("NextRound")
const [Born, Round] = ["Born", "Round"].map((name) => State.make(name, Schema.Int))
const Rounds = Workflow.make("Rounds", { payload: Schema.Int })

/** Its first event and the state `Born` are written once, under the old key. */
const rounds = Rounds.implement(
  Effect.fnUntraced(function* (round) {
    if (round === 0) yield* Born.set(1)
    yield* Effect.andThen(Round.set(round), NextRound.receive)
    return yield* Rounds.continueAsNew(round + 1)
  })
)

const roundOf = retried(Effect.map(Round.get("rounds"), ({ value }) => value ?? 0))

/** Its check drops the old key, so it comes ahead of all others, which then have to do without that key. */
export const rotation = (world) => {
  const { keys, line, referee, roll, store, time } = world
  const sitesWithOldKey = (run) =>
    Effect.filter(sites, (site) =>
      Effect.map(line.run(store.values(site, { skip: both.prefix }, run)), (values) =>
        values.some(({ text }) => !text.startsWith(both.prefix))
      )
    )
  const reencrypt = Effect.tap(Keys.reencrypt(), ({ moved }) =>
    Effect.sync(() => moved && referee.count("Reencrypted"))
  )

  const check = Effect.gen(function* () {
    const { client, fleet } = world
    fleet.finishDeploy()
    yield* Effect.sleep(Math.max(0, world.quietAt - time.now) + 1)
    const round = yield* client.run(Effect.tap(roundOf, retried(NextRound.send("rounds"))))
    yield* client.run(Effect.repeat(Effect.delay(roundOf, 500), { until: (next) => next > round }))
    const { key } = yield* line.run(store.runById("rounds"))
    const kept = yield* Effect.delay(sitesWithOldKey(key), 1)
    referee.onFacts({ "a run continued as new and kept the old key": kept.length === 0 }, kept.join())

    const { left } = yield* client.run(retried(reencrypt))
    const missed = yield* sitesWithOldKey()
    referee.onFacts({ "reencrypt left a value under the old key": left + missed.length === 0 }, missed.join())
    keys.rotate()
    yield* fleet.deploy(0)
    referee.onFacts({ "a state was lost": (yield* client.run(retried(Born.get("rounds")))).value === 1 }, "rounds")
  })

  const start = Effect.gen(function* () {
    const { client, fleet } = world
    yield* client.run(retried(Rounds.start(0, { id: "rounds" })))
    const rotated = Effect.repeat(Effect.sleep(500), { until: () => fleet.release > 0 })
    if (roll(2) === 0) yield* client.fork(Effect.andThen(rotated, Effect.delay(Effect.ignore(reencrypt), roll(8000))))
    return check
  })
  return { handlers: () => [rounds], start }
}
