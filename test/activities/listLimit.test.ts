import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Runs, Sftp, Workflow } from "effect-pulse"
import { TestEngine, TestSftp } from "effect-pulse/testing"

const Bank = Sftp.make("bank")
const List = Workflow.make("List")

it.effect.each([
  { given: 1, entries: 1, limit: undefined },
  { given: { concurrency: 2 }, entries: 3, limit: { name: "bank", key: "acme", concurrency: 2 } },
  { given: { entries: 2, ratePerSecond: 5 }, entries: 2, limit: { name: "bank", key: "acme", ratePerSecond: 5 } }
])("bounds a listing's entries and its attempts by the limit $given", ({ given, ...expected }) => {
  let entries = 0
  const body = List.implement(() =>
    Effect.map(Bank.for("acme").list({ path: "/", limit: given }), ({ length }) => void (entries = length))
  )
  return Effect.gen(function* () {
    yield* TestEngine.run(List.execute(undefined, { id: "list" }))
    const call = (yield* Runs.history("list")).find((event) => event._tag === "ActivityScheduled")!
    expect({ entries, limit: call.limit }).toEqual(expected)
  }).pipe(Effect.provide(TestEngine.layer([body, TestSftp.make({ "/a": "", "/b": "", "/c": "" }).implement(Bank)])))
})
