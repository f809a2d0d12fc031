// A Redacted is found in any Schema, and a run takes the same steps whether or not its engine encrypts.
import { expect, it } from "@effect/vitest"
import { Effect, HashMap, Option, Redacted, Result, Schema, SchemaGetter } from "effect"
import { Activity, Runs, Schedules, Signal, Workflow } from "effect-pulse"
import { TestEngine } from "effect-pulse/testing"
import { hideSecrets, holdsSecret } from "../../src/internal/secrets.ts"
import { Engine } from "../../src/runtime/contract/service.ts"
import { makeCodec } from "../../src/runtime/model/codec.ts"
import { Flow } from "../support/flows.ts"
import { startWorker, withEngine } from "../support/world.ts"

const { String: Text, Struct } = Schema
const [Secret, secret, hidden] = [Schema.Redacted(Text), Redacted.make("hunter2"), "<redacted>"]
class Login extends Schema.Class("Login")({ user: Text, password: Secret }) {}
const Tree = Struct({ key: Schema.optionalKey(Secret), below: Schema.Array(Schema.suspend(() => Tree)) })

it.each([
  ["a bare one", Secret, secret, hidden],
  [
    "a field",
    Struct({ user: Text, password: Secret }),
    { user: "ada", password: secret },
    { user: "ada", password: hidden }
  ],
  ["RedactedFromValue", Struct({ key: Schema.RedactedFromValue(Text) }), { key: secret }, { key: hidden }],
  ["a class", Login, new Login({ user: "ada", password: secret }), { user: "ada", password: hidden }],
  ["a list", Schema.Array(Schema.NullOr(Secret)), [null, secret], [null, hidden]],
  ["an Option", Schema.Option(Secret), Option.some(secret), { _tag: "Some", value: hidden }],
  [
    "a nullable Option",
    Struct({ key: Schema.OptionFromNullOr(Secret) }),
    { key: Option.some(secret) },
    { key: hidden }
  ],
  ["a Map", Struct({ keys: Schema.ReadonlyMap(Text, Secret) }), { keys: new Map([["a", secret]]) }, { keys: hidden }],
  ["a HashMap", Schema.HashMap(Text, Secret), HashMap.make(["a", secret]), hidden],
  [
    "a number",
    Struct({ pin: Schema.Redacted(Schema.Int), n: Schema.Int }),
    { pin: Redacted.make(7), n: 7 },
    { pin: hidden, n: 7 }
  ],
  ["a struct", Schema.Redacted(Struct({ a: Text })), Redacted.make({ a: "hunter2" }), hidden],
  ["base64", Schema.Redacted(Schema.StringFromBase64), secret, hidden],
  ["JSON text", Schema.fromJsonString(Struct({ key: Schema.RedactedFromValue(Text) })), { key: secret }, hidden],
  [
    "a renamed key",
    Struct({ apiKey: Secret }).pipe(Schema.encodeKeys({ apiKey: "api_key" })),
    { apiKey: secret },
    hidden
  ],
  ["a recursive Schema", Tree, { below: [{ key: secret, below: [] }] }, { below: [{ key: hidden, below: [] }] }]
])("finds and hides a Redacted in %s, and gives it back", (_, schema, value, shown) => {
  const codec = makeCodec("A value", schema)
  const json = Result.getOrThrow(codec.encode(value))
  expect({
    isDeclared: codec.declaresSecret(),
    isHeld: holdsSecret(json),
    shown: hideSecrets(json),
    again: codec.encode(Result.getOrThrow(codec.decode(json))).success,
    matchesEarlierFormat: codec.matches(codec.encodeUnchecked(value).success, value, json)
  }).toEqual({ isDeclared: true, isHeld: true, shown, again: json, matchesEarlierFormat: true })
})

it.each([
  ["Unknown", Schema.Unknown],
  ["Any", Schema.Any],
  ["Json", Schema.Json],
  ["a record of Unknown", Schema.Record(Text, Schema.Unknown)]
])("refuses a Redacted inside %s, and names the fix", (_, schema) => {
  const { message } = makeCodec("The payload", schema).encode({ auth: [secret] }).failure
  expect(message).toContain('The payload has a Redacted at ["auth"]["0"]. Pass a reference to the secret')
  expect(message).not.toContain("hunter2")
})

it("stores a Redacted that its own Schema encrypts", () => {
  const reversed = SchemaGetter.transform((text) => [...text].reverse().join(""))
  const codec = makeCodec(
    "A value",
    Schema.Redacted(Text.pipe(Schema.decodeTo(Text, { decode: reversed, encode: reversed })))
  )
  expect({ json: codec.encode(secret).success, isDeclared: codec.declaresSecret() }).toEqual({
    json: "2retnuh",
    isDeclared: false
  })
})

it("gives back plain JSON that looks like a marked value", () => {
  const [codec, value] = [makeCodec("A value", Schema.Unknown), { $redacted: [["a"]], value: { a: 1 } }]
  const json = codec.encode(value).success
  expect({ back: codec.decode(json).success, shown: hideSecrets(json), isHeld: holdsSecret(json) }).toEqual({
    back: value,
    shown: value,
    isHeld: false
  })
})

const Use = Activity.make("Use", { payload: { user: Text, password: Secret }, success: Secret })
const use = Use.implement(({ password }) => Effect.succeed(password))
const Go = Signal.make("Go")
const tryUse = (user = "ada") =>
  Effect.match(Use.execute({ user, password: secret }), { onSuccess: () => "stored", onFailure: () => "refused" })
const encrypting = (effect) => Effect.updateService(effect, Engine, (engine) => ({ ...engine, cipher: {} }))

it.effect("lets a local call and an inner call pass a secret, since neither stores it", () =>
  Effect.gen(function* () {
    const Outer = Activity.make("Outer", { success: Text })
    const outer = Outer.implement(() => tryUse())
    expect({
      local: yield* Effect.provide(tryUse(), Activity.layerLocal([use])),
      inner: yield* Effect.provide(
        TestEngine.run(Effect.flatMap(Outer.start(), (job) => job.result)),
        TestEngine.layer([outer, use])
      )
    }).toEqual({ local: "stored", inner: "stored" })
  })
)

it.effect("replays a refusal after encryption has been turned on, and takes the next secret", () =>
  withEngine(function* () {
    const handlers = [
      use,
      Flow.implement(() =>
        Effect.all([tryUse(), Effect.andThen(Effect.sleep(10), Effect.andThen(Go.receive, tryUse()))])
      )
    ]
    const before = yield* startWorker(handlers)
    const run = yield* Flow.start(undefined, { id: "run" })
    yield* Effect.delay(before.stop, 100)
    yield* Effect.andThen(encrypting(startWorker(handlers)), Go.send("run"))
    expect(yield* run.result).toEqual(["refused", "stored"])
  })
)

it.effect("gives a run the code of its own error, although that has a secret", () =>
  withEngine(function* () {
    class Denied extends Schema.TaggedError()("Denied", { password: Secret }) {}
    const SignIn = Workflow.make("SignIn", { error: Denied })
    yield* encrypting(startWorker([SignIn.implement(() => new Denied({ password: secret }))]))
    yield* Effect.flip(encrypting(SignIn.execute(undefined, { id: "run" })))
    expect((yield* Runs.describe("run")).ownCode).toBe("Denied")
  })
)

it.effect("keeps a secret out of the reason for which a run is parked", () =>
  withEngine(function* () {
    const version = (user) => encrypting(startWorker([use, Flow.implement(() => Effect.tap(tryUse(user), Go.receive))]))
    const before = yield* version("ada")
    yield* Effect.andThen(Flow.start(undefined, { id: "run" }), Effect.delay(before.stop, 100))
    yield* Effect.all([version("bob"), Go.send("run"), Effect.sleep(100)])
    expect((yield* Runs.describe("run")).parked).toContain(
      'History has activity "Use" as step 1, but the code asks for another value at ["user"].'
    )
  })
)

it.effect("replays a history of format 2 that holds a secret, a rounded number and an unknown option", () =>
  Effect.gen(function* () {
    const Send = Activity.make("Send", { payload: { id: Schema.Number, password: Secret } })
    const version = (id, options) => [
      Flow.implement(() => Effect.as(Send.execute({ id, password: secret }, options), null)),
      Send.implement(() => Effect.void)
    ]
    const record = Effect.andThen(Flow.execute(undefined, { id: "run" }), Runs.exportHistory("run"))
    const exported = yield* Effect.provide(TestEngine.run(record), TestEngine.layer(version(1), { encryption: true }))
    const events = exported.events.flatMap(({ format: _, ...event }) => {
      if (event._tag === "Patched") return []
      return event._tag === "ActivityScheduled" ? { ...event, payload: { id: 2 ** 60, password: "hunter2" } } : event
    })
    expect(yield* Effect.result(TestEngine.replay(version(2 ** 60, { retries: 1 }), { ...exported, events }))).toEqual(
      Result.succeed(undefined)
    )
  })
)

it.effect("hides the secret of a schedule, and gives it to each run", () => {
  const [Sync, seen] = [Workflow.make("Sync", { payload: { password: Secret } }), []]
  const sync = Sync.implement(({ password }) => Effect.sync(() => void seen.push(Redacted.value(password))))
  return Effect.gen(function* () {
    yield* Schedules.create("sync", { workflow: Sync, cron: "@hourly", payload: { password: secret } })
    yield* Effect.sleep("121 minutes")
    const { payload } = yield* Runs.describe("schedule:sync")
    expect({ seen, shown: payload.start.payload }).toEqual({
      seen: ["hunter2", "hunter2"],
      shown: { password: hidden }
    })
  }).pipe(TestEngine.run, Effect.provide(TestEngine.layer([sync], { encryption: true })))
})
