// A schedule whose own run has failed, on a task list that has no worker left.
import { Effect, Layer, Schema } from "effect"
import { Runs, Schedules, Signal, Worker, Workflow } from "effect-pulse"
import { expect, it } from "vitest"
import { engineFor } from "../support/app.ts"
import { runPulse } from "../support/command.ts"
import { folderWith } from "../support/files.ts"

it("diagnoses a stopped schedule without being given its id", async () => {
  const [filename, id] = [`${folderWith()}/pulse.db`, "schedule:job"]
  // This stands for the schedule's workflow, and fails with the real state.
  const Broken = Workflow.make(id, { payload: Schema.Unknown, error: Schema.String })
  await Effect.gen(function* () {
    yield* Schedules.create("job", { workflow: Workflow.make("Chore"), cron: "@daily" })
    yield* Runs.terminate(id)
    const run = yield* Broken.startOrSignal((yield* Runs.describe(id)).payload, {
      id,
      signal: Signal.make("Begin"),
      value: undefined
    })
    yield* Layer.build(Worker.layer({ handlers: [Broken.implement(() => Effect.fail("No room"))] }))
    yield* Effect.flip(run.result)
  }).pipe(Effect.scoped, Effect.provide(engineFor({ filename })), Effect.runPromise)
  expect(await runPulse(["diagnose"], { PULSE_DB: filename })).toEqual({
    code: 1,
    output: expect.stringMatching(/^SCHEDULE_FAILING\n.*Schedule "job" starts nothing/m)
  })
})
