import { NodeServices } from "@effect/platform-node"
import { expect, it } from "@effect/vitest"
import { Clock, Effect, Layer } from "effect"
import { TestEngine, TestRest, TestSftp } from "effect-pulse/testing"
import { Crm, handlers, Nightly, Partner } from "./nightly.ts"

it.effect("imports the inbox at two in Berlin, at ten rows a second", () => {
  const partner = TestSftp.make({
    "inbox/a.csv": "email,plan\na@example.com,free\nb@example.com,team\n",
    "inbox/b.csv": "email,plan\r\nc@example.com,free\r\n",
    "inbox/notes.txt": "",
    "archive/": ""
  })
  const times: Array<number> = []
  const crm = TestRest.implement(Crm, () =>
    Effect.map(Clock.currentTimeMillis, (now) => (times.push(now), { status: 201 }))
  )
  const engine = Layer.provide(TestEngine.layer([...handlers, crm, partner.implement(Partner)]), NodeServices.layer)

  return Effect.gen(function* () {
    yield* Effect.sleep("2 hours")
    expect(yield* Nightly.result("nightly@1970-01-01T01:00:00Z")).toBe(3)
    expect(times).toEqual([3_600_000, 3_600_100, 3_600_200])
    expect(partner.paths().toSorted()).toEqual([
      "/archive/1970-01-01-a.csv",
      "/archive/1970-01-01-b.csv",
      "/inbox/notes.txt"
    ])
  }).pipe(TestEngine.run, Effect.provide(engine))
})
