// A value arrives as it was given, or is refused with its path.
import { expect, it } from "@effect/vitest"
import { Effect, Exit, Option, Result, Schema, SchemaGetter } from "effect"
import { Activity, Runs, Signal, Workflow } from "effect-pulse"
import { seededRandom } from "../../src/internal/random.ts"
import { makeCodec } from "../../src/runtime/model/codec.ts"
import { Flow } from "../support/flows.ts"
import { onEveryStore } from "../support/stores.ts"
import { startWorker, withEngine } from "../support/world.ts"

const { NullOr, optional, String: Text, Struct, Union } = Schema
class Box extends Schema.Class("Box")({ size: optional(NullOr(Schema.Int)) }) {}
class Crate extends Schema.Class("Crate")({ size: optional(NullOr(Schema.Int)) }) {}
const Code = Union([Schema.BigInt, Text])
const Cents = Schema.Int.pipe(
  Schema.decodeTo(Schema.Finite, {
    decode: SchemaGetter.transform((cents) => cents / 100),
    encode: SchemaGetter.transform((amount) => Math.round(amount * 100))
  })
)

class Money {
  constructor(amount) {
    this.amount = amount
  }
}
const Rounded = Cents.pipe(
  Schema.decodeTo(Schema.instanceOf(Money), {
    decode: SchemaGetter.transform((amount) => new Money(amount)),
    encode: SchemaGetter.transform(({ amount }) => amount)
  })
)
const snakeCase = (fields) => Struct({ userId: Text, ...fields }).pipe(Schema.encodeKeys({ userId: "user_id" }))

const leaves = [
  [Rounded, [new Money(1.25), new Money(1.255)]],
  [Text, ["", "007", "7", "NaN", "1970-01-01T00:00:00.005Z", "AQI=", "\ud800", "http://a.test/"]],
  [Schema.Number, [0, 7, 1.5, Number.NaN, Infinity]],
  [Schema.BigInt, [7n, 2n ** 70n]],
  [Schema.Boolean, [true]],
  [Schema.Null, [null]],
  [Schema.Undefined, [undefined]],
  [Schema.Date, [new Date(5)]],
  [Schema.Uint8Array, [new Uint8Array([1, 2])]],
  [Schema.URL, [new URL("http://a.test/")]],
  [Schema.FiniteFromString, [7]],
  [Cents, [1.25, 1.255]],
  [Schema.Literal(7n), [7n]],
  [Schema.Any, ["7", new Date(5), Number.NaN, new Map([[1, 2]]), [undefined], { a: 1 }]],
  [Schema.Unknown, ["7", null, { a: [1] }]],
  [Box, [new Box({ size: null }), new Box({})]],
  [Crate, [new Crate({ size: 1 })]]
]

/** A Schema, and a function that makes its values. */
const generate = (roll, depth) => {
  const pick = (choices) => choices[roll(choices.length)]
  if (depth === 0 || roll(4) === 0) {
    const [schema, values] = pick(leaves)
    return [schema, () => pick(values)]
  }
  const [[A, a], [B, b]] = [generate(roll, depth - 1), generate(roll, depth - 1)]
  return pick([
    [Union([A, B]), () => pick([a, b])()],
    [Union([A, B]), () => pick([a, b])()],
    [NullOr(A), () => pick([a, () => null])()],
    [Struct({ a: A, b: optional(B) }), () => ({ a: a(), ...pick([{}, { b: undefined }, { b: b() }]) })],
    [Union([Struct({ a: A }), Struct({ a: A, b: B })]), () => ({ a: a(), b: b() })],
    [Schema.Array(A), () => [a(), a()]],
    [Schema.Tuple([A, B]), () => [a(), b()]],
    [Schema.Record(Text, A), () => ({ x: a(), y: a() })],
    [Schema.Option(A), () => pick([Option.none(), Option.some(a())])],
    [Schema.OptionFromNullOr(A), () => pick([Option.none(), Option.some(a())])],
    [Schema.ReadonlyMap(Text, A), () => new Map([["k", a()]])],
    [Schema.suspend(() => A), a]
  ])
}

/** Every part of a value with its type. A key that is `undefined` is the same as none. */
const spelled = (value) => {
  if (typeof value !== "object" || value === null) return `${typeof value} ${String(value)}`
  if (value instanceof Date || value instanceof URL) return [value.constructor.name, value.toJSON()]
  if (Option.isOption(value)) return [value._tag, spelled(value.value)]
  if (Symbol.iterator in value) return [value.constructor.name, Array.from(value, spelled)]
  const fields = Object.entries(value).filter(([, field]) => field !== undefined)
  return [value.constructor.name, Object.fromEntries(fields.map(([key, field]) => [key, spelled(field)]))]
}

it("gives back each value of 3,000 random Schemas as it was, or refuses one that would change", () => {
  const counts = { exact: 0, refused: 0 }
  for (let seed = 0; seed < 3000; seed++) {
    const random = seededRandom(`values ${seed}`)
    const [schema, make] = generate((sides) => Math.floor(random.nextDoubleUnsafe() * sides), 3)
    const [codec, value] = [makeCodec("A value", schema), make()]
    const through = (encoded) =>
      Result.getOrElse(Result.map(Result.flatMap(encoded, codec.decode), spelled), () => "refused")
    const encoded = codec.encode(value)
    counts[Result.isSuccess(encoded) ? "exact" : "refused"]++
    if (Result.isSuccess(encoded)) expect(through(encoded), `seed ${seed}`).toEqual(spelled(value))
    else expect(through(codec.encodeUnchecked(value)), `seed ${seed}`).not.toEqual(spelled(value))
  }
  expect(Math.min(counts.exact, counts.refused)).toBeGreaterThan(300)
})

it.each([
  [
    Struct({ lines: Schema.Array(Struct({ code: Code })) }),
    { lines: [{ code: "007" }] },
    'type string at ["lines"]["0"]["code"] would arrive as a value of type bigint'
  ],
  [Union([Text, Schema.Date]), new Date(5), "type Date would arrive as a value of type string"],
  [
    Union([Struct({ a: Text }), Struct({ a: Text, b: Text })]),
    { a: "x", b: "y" },
    'at ["b"] would arrive as undefined'
  ],
  [Struct({ amount: Cents }), { amount: 1.255 }, 'at ["amount"] would arrive as another'],
  [Rounded, new Money(1.2345), "type Money would arrive as another"],
  [Struct({ at: Schema.Any }), { at: 7n }, "BigInt"]
])("names the place of a value that would change: %#", (schema, value, words) => {
  expect(makeCodec("A value", schema).encode(value).failure.message).toContain(words)
})

it.each([
  [Struct({ a: NullOr(Text) }), { a: "x", undeclared: 1 }],
  [Struct({ cause: Schema.Defect() }), { cause: Object.assign(new Error("x"), { socket: new Map() }) }],
  [Schema.Exit(Text, Text, Schema.Defect()), Exit.die(new RangeError("x"))],
  [NullOr(Schema.Uint8Array), Buffer.from("x")],
  [Schema.Any, Object.assign(Object.create(null), { a: 1, b: undefined })]
])("takes a value whose Schema promises no more than it keeps: %#", (schema, value) => {
  expect(makeCodec("A value", schema).encode(value)._tag).toBe("Success")
})

it.each([
  [Struct({ phone: optional(NullOr(Text)) }), { phone: undefined }, {}],
  [snakeCase({ phone: optional(NullOr(Text)) }), { userId: "a", phone: undefined }, { user_id: "a" }],
  [Struct({ note: Schema.NullishOr(Text) }), { note: undefined }, { note: { $undefined: true } }],
  [Schema.Array(Schema.NullishOr(Text)), [null, undefined], [null, { $undefined: true }]],
  [Struct({ note: optional(Text) }), { note: undefined }, { note: null }]
])("keeps undefined apart from null: %#", (schema, value, json) => {
  const codec = makeCodec("A value", schema)
  expect({ encoded: codec.encode(value).success, decoded: spelled(codec.decode(json).success) }).toEqual({
    encoded: json,
    decoded: spelled(value)
  })
})

onEveryStore((test) => {
  const Go = Signal.make("Go")
  const version = (payload, value) => {
    const [Save, Child, Tell] = [
      Activity.make("Save", { payload }),
      Workflow.make("Child", { payload }),
      Signal.make("Tell", payload)
    ]
    const body = Effect.all([
      Save.execute(value),
      Child.execute(value, { id: "child" }),
      Tell.send("run", value),
      Go.receive
    ])
    const attach = Effect.as(Child.start(value, { id: "child" }), "attached")
    const handlers = [
      Flow.implement(() => Effect.as(body, null)),
      Save.implement(() => Effect.void),
      Child.implement(() => Effect.void)
    ]
    return { handlers, attach: Effect.catch(attach, ({ reason }) => Effect.succeed(reason._tag)) }
  }
  const phone = optional(NullOr(Text))
  const changes = {
    "fields in another order": [
      { a: Text, b: Text },
      { a: "x", b: "y" },
      { b: Text, a: Text },
      { a: "x", b: "y" },
      true
    ],
    "a record's keys in another order": [Schema.Json, { a: 1, b: 2 }, Schema.Json, { b: 2, a: 1 }, true],
    "a new optional field": [
      { a: Text },
      { a: "x" },
      { a: Text, note: optional(Text), phone },
      { a: "x", note: undefined, phone: undefined },
      true
    ],
    "an undefined that is left out": [
      { note: optional(Text) },
      { note: undefined },
      { note: optional(Text) },
      {},
      true
    ],
    "a new optional field beside renamed keys": [
      snakeCase({}),
      { userId: "a" },
      snakeCase({ note: optional(Text) }),
      { userId: "a", note: undefined },
      true
    ],
    "an optional field that had no value and has gone": [
      { a: Text, note: optional(Text) },
      { a: "x", note: undefined },
      { a: Text },
      { a: "x" },
      true
    ],
    "a field with a value that has gone": [{ a: Text, b: Text }, { a: "x", b: "y" }, { a: Text }, { a: "x" }, false],
    "a new field with a value": [{ a: Text }, { a: "x" }, { a: Text, phone }, { a: "x", phone: null }, false],
    "a null that is left out": [{ phone }, { phone: null }, { phone }, {}, false]
  }
  for (const [change, [oldSchema, oldValue, newSchema, newValue, isSame]] of Object.entries(changes)) {
    test(`${isSame ? "carries a run on" : "parks a run"} after a deploy with ${change}`, function* () {
      const old = yield* startWorker(version(oldSchema, oldValue).handlers)
      yield* Flow.start(undefined, { id: "run" })
      yield* Effect.delay(old.stop, 100)
      const { attach, handlers } = version(newSchema, newValue)
      yield* Effect.all([startWorker(handlers), Go.send("run"), Effect.sleep(100)])
      expect({ status: (yield* Runs.describe("run")).status, start: yield* attach }).toEqual(
        isSame ? { status: "succeeded", start: "attached" } : { status: "parked", start: "AlreadyExists" }
      )
    })
  }
})

it.effect("runs an untyped handler once, and gives nothing for a value that has no Schema", () =>
  withEngine(function* () {
    const [Count, Chore, calls] = [Activity.make("Count"), Workflow.make("Chore"), []]
    yield* startWorker([
      Chore.implement(() => Effect.as(Count.execute(), "done")),
      Count.implement(() => Effect.sync(() => calls.push("count")))
    ])
    expect({ result: yield* Chore.execute(), calls }).toEqual({ result: undefined, calls: ["count"] })
  })
)
