// What an operator sends or is shown, in a process that lacks the Schemas of a run's secrets.
import { expect, it } from "@effect/vitest"
import { Effect, Redacted, Schema } from "effect"
import { Activity, Runs, Signal, Update, Worker, Workflow } from "effect-pulse"
import { TestEngine } from "effect-pulse/testing"
import { resultPage } from "../../src/dashboard/action.ts"
import { newNonce } from "../../src/dashboard/once.ts"
import { toCipher } from "../../src/encryption/cipher.ts"
import { makeKeyring } from "../../src/encryption/Keyring.ts"
import { Engine } from "../../src/runtime/contract/service.ts"
import { sendUntyped, untypedRequest } from "../../src/runtime/contract/untyped.ts"
import { makeMemoryStore } from "../../src/runtime/engine/store/memory.ts"
import { engineWithKeys } from "../../src/stores/engine.ts"
import { onJumpingClock, startWorker, withEngine } from "../support/world.ts"

const encrypted = (test) =>
  onJumpingClock(
    Effect.gen(function* () {
      const keyring = yield* makeKeyring({ keys: [{ id: "a", key: Redacted.make(btoa("k".repeat(32))) }] })
      const engine = yield* engineWithKeys(yield* makeMemoryStore, toCipher(keyring))
      return yield* Effect.provideService(Effect.gen(test), Engine, engine)
    })
  )

const Secret = Schema.RedactedFromValue(Schema.String)
const [Code, Early, Approved] = [
  Signal.make("Code", { code: Secret }),
  Signal.make("Early", { code: Secret }),
  Signal.make("Approved", Schema.String)
]
const Unlock = Update.make("Unlock", { payload: { code: Secret }, success: Schema.Int })
const Login = Workflow.make("Login", { success: Schema.Array(Schema.Int) })
const lengthOf = ({ code }) => Redacted.value(code).length
const login = Login.implement(
  Effect.fnUntraced(function* () {
    const answer = Unlock.next((request) => Effect.succeed(lengthOf(request)))
    const [code] = yield* Effect.all([Code.receive, Approved.receive, answer], { concurrency: "unbounded" })
    return [code, yield* Early.receive].map(lengthOf)
  })
)
const startLogin = Effect.all([startWorker([login]), Login.start(undefined, { id: "run" }), Effect.sleep(1000)])
const value = { code: "hunter2" }

it.effect("hides an operator's signal or request, unless the run waits for it with a Schema that has no secret", () =>
  encrypted(function* () {
    yield* startLogin
    yield* sendUntyped("run", "Early", value, {})
    yield* sendUntyped("run", "Code", value, { key: "once" })
    yield* Code.send("run", { code: Redacted.make("hunter2") }, { key: "once" })
    yield* sendUntyped("run", "Approved", "by Ada", {})
    const answer = yield* (yield* Engine).request(yield* untypedRequest("run", "Unlock", value, {}))
    expect({ answer: answer.value, result: yield* Login.result("run") }).toEqual({ answer: 7, result: [7, 7] })
    const received = (yield* Runs.history("run")).filter(({ _tag }) => _tag === "SignalReceived")
    expect(Object.fromEntries(received.map(({ signal, value }) => [signal, value]))).toEqual({
      Early: "<redacted>",
      Code: "<redacted>",
      Approved: "by Ada",
      Unlock: "<redacted>"
    })
  })
)

it.effect("refuses an operator's value for a Schema with a secret, if the engine does not encrypt", () =>
  withEngine(function* () {
    yield* startLogin
    for (const send of [sendUntyped("run", "Code", value, {}), untypedRequest("run", "Unlock", value, {})])
      expect((yield* Effect.flip(send)).message).toContain("would store in clear")
  })
)

it.effect("stores nothing of a form's nonce but its time, so that no field can be guessed from the log", () =>
  withEngine(function* () {
    const [engine, keys] = [yield* Engine, []]
    const add = (key, ...rest) => (keys.push(key), engine.actionLog.add(key, ...rest))
    const action = { back: () => "", perform: () => Effect.succeed({ verdict: "done", words: "Done." }) }
    const nonces = [yield* newNonce, yield* newNonce]
    for (const nonce of nonces)
      yield* resultPage(
        action,
        { page: "a", query: new URLSearchParams() },
        new URLSearchParams({ nonce, pin: "1234" })
      ).pipe(Effect.provideService(Engine, { ...engine, actionLog: { ...engine.actionLog, add } }))
    const hashes = new Set(keys.map((key) => key.split("/").at(-2).slice(-16)))
    expect({
      hashes: hashes.size,
      withNonce: keys.filter((key) => nonces.some((nonce) => key.includes(nonce.slice(-12))))
    }).toEqual({
      hashes: 2,
      withNonce: []
    })
  })
)

it.effect("quotes no value in a mismatch, since a body may have unwrapped a secret", () =>
  encrypted(function* () {
    const payload = { header: Schema.String, amount: Schema.Int }
    const [Charge, Other] = ["Charge", "Other"].map((name) => Activity.make(name, { payload }))
    const Pay = Workflow.make("Pay", { payload: Secret })
    const version = (activity, amount) => [
      activity.implement(() => Effect.never),
      Pay.implement((token) => activity.execute({ header: `Bearer ${Redacted.value(token)}`, amount }))
    ]
    yield* startWorker(version(Charge, 1))
    yield* Effect.andThen(Pay.start(Redacted.make("hunter2"), { id: "run" }), Effect.sleep(1000))
    const messageOf = (handlers) => Effect.map(Worker.check(handlers), ({ problems }) => problems[0].message)
    const recorded = 'History has activity "Charge" as step 1, but the code asks for'
    expect(yield* messageOf(version(Charge, 2))).toContain(`${recorded} another value at ["amount"].`)
    expect(yield* messageOf(version(Other, 1))).toContain(`${recorded} activity "Other" as step 1.`)
    const replayed = yield* Effect.flip(TestEngine.replay(version(Other, 1), yield* Runs.exportHistory("run")))
    expect(replayed.message).toContain(`${recorded} activity "Other" as step 1.`)
  })
)
