import { expect, it } from "@effect/vitest"
import { Effect, Stream } from "effect"
import { Runs, Workflow } from "effect-pulse"
import { Engine } from "../../src/runtime/contract/service.ts"

it.effect("turns a reason that a method does not declare into a defect, in the tests", () =>
  Effect.gen(function* () {
    const error = new Workflow.WorkflowError({ id: "a", reason: { _tag: "AlreadyEnded" } })
    const engine = { describe: () => Effect.fail(error), follow: () => Stream.fail(error) }
    const defectOf = (call) =>
      Effect.catchDefect(Effect.provideService(call, Engine, engine), ({ cause }) => Effect.succeed(cause))
    expect(yield* defectOf(Runs.describe("a"))).toBe(error)
    expect(yield* defectOf(Stream.runDrain(Runs.follow("a")))).toBe(error)
  })
)
