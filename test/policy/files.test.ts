import { NodeServices } from "@effect/platform-node"
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Activity, Classification, RetryPolicy } from "effect-pulse"
import jsonSchema from "../../retry-policy.schema.json" with { type: "json" }
import { folderWith } from "../support/files.ts"
import { now, onJumpingClock, unavailable } from "../support/world.ts"

const load = (text) =>
  Effect.provide(RetryPolicy.fromFile(`${folderWith({ "bank.json": text })}/bank.json`), NodeServices.layer)

const plain = '{\n  "maxAttempts": 2,\n  "delay": 5000,\n  "maxDelay": 15000,\n  "maxJitter": 1000\n}\n'

it.effect.each([
  ["plainly", plain],
  ["with a byte order mark and CRLF", `\uFEFF${plain.replaceAll("\n", "\r\n")}`],
  ["with text for numbers", '{"$schema":"x","maxAttempts":"2","delay":"5 seconds","maxDelay":"15s","maxJitter":"1000"}']
])("reads a file written %s", ([, text]) =>
  Effect.gen(function* () {
    expect(yield* load(text)).toEqual(
      RetryPolicy.make({ maxAttempts: 2, delay: 5000, maxDelay: 15_000, maxJitter: 1000 })
    )
  })
)

it.effect("reads codes and categories in any letter case, and a bare status", () =>
  Effect.gen(function* () {
    const policy = yield* load(
      '{"retryableErrorCodes":[401,"econnreset"],"nonRetryableErrorCodes":["500"],"nonRetryableCategories":["rate_limited"]}'
    )
    const failures = [{ status: 401 }, { code: "ECONNRESET" }, { status: 500 }, { status: 429 }, { status: 503 }]
    expect(failures.map((failure) => RetryPolicy.decide(policy, Classification.classify(failure)))).toEqual([
      { retry: true, rule: 3 },
      { retry: true, rule: 3 },
      { retry: false, rule: 2 },
      { retry: false, rule: 4 },
      { retry: true, rule: 6 }
    ])
  })
)

it.effect.each([
  ['{"maxAtempts":2}', 'unknown key "maxAtempts". The allowed keys are maxAttempts, delay,'],
  ['{"maxAttempts":6}', "maxAttempts is 6, above the limit of 5"],
  ['{"maxAttempts":6,"attemptLimit":9}', 'unknown key "attemptLimit"'],
  ['{"retryableCategories":["netwrok"]}', "retryableCategories must be a list out of NETWORK,"],
  ['{"delay":', "expected JSON"],
  ["[]", "expected an object"],
  [" ".repeat(65_537), "it has 65537 bytes, and a policy may have 65536"]
])("refuses a bad file with its name and the cause (%#)", ([text, cause]) =>
  Effect.gen(function* () {
    expect((yield* Effect.flip(load(text))).message).toContain(`bank.json: ${cause}`)
  })
)

it.effect("finds a policy by its file's name, and lists the known ones for another", () => {
  const folder = folderWith({
    "bank.json": '{"maxAttempts":1,"delay":"7s","maxJitter":0}',
    "shop.json": "{}",
    "._bank.json": "\0",
    "notes.txt": ""
  })
  const failing = (retry) => Activity.supervise(Effect.fail(unavailable), { name: "call", retry })
  return Effect.gen(function* () {
    yield* Effect.flip(failing("bank"))
    expect(yield* now).toBe(7000)
    const defect = yield* Effect.catchDefect(failing("bnak"), Effect.succeed)
    expect(defect.message).toBe('There is no retry policy named "bnak". The known ones are bank, shop.')
  }).pipe(onJumpingClock, Effect.provide(RetryPolicy.layerDirectory(folder)), Effect.provide(NodeServices.layer))
})

it("ships a JSON Schema with every key and category", () => {
  expect(Object.keys(jsonSchema.properties)).toEqual(["$schema", ...Object.keys(RetryPolicy.RetryPolicy.fields)])
  expect(jsonSchema.definitions.categories.items.anyOf[0].enum).toEqual(Classification.categories)
})
