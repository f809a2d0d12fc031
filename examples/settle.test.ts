// A test on the deterministic clock: hours of retries, polls and sleep pass at once.
import { expect, it } from "@effect/vitest"
import { Clock, Effect } from "effect"
import { TestEngine, TestRest, TestSftp } from "effect-pulse/testing"
import { Bank, exportHandler, Settle, settleHandler, Shop } from "./settle.ts"

it.effect("settles a day although the shop and the bank fail at first", () => {
  const shop = TestRest.implement(Shop, ({ attempt }) => (attempt < 3 ? { status: 503 } : { body: { cards: 120 } }))
  const bank = TestSftp.make({ "in/": "" })
  bank.failNext({ operation: "write" })

  return Effect.gen(function* () {
    const run = yield* Settle.start({ day: "2026-03-02" })
    yield* Effect.sleep("30 minutes")
    expect(bank.text("in/2026-03-02.csv")).toBe("cards,120")

    bank.put("out/2026-03-02.ack", "")
    expect(yield* run.result).toBe(3)
    expect(Math.floor((yield* Clock.currentTimeMillis) / 60_000)).toBe(90)
  }).pipe(TestEngine.run, Effect.provide(TestEngine.layer([settleHandler, exportHandler, shop, bank.implement(Bank)])))
})
