import { Effect, ErrorReporter } from "effect"
import { expect, it } from "vitest"
import { sinksFor } from "../../src/temporal/worker/serve.ts"

it("reports a body's bug once, however often Temporal tries its workflow task", async () => {
  const reported = []
  const reporter = ErrorReporter.layer([ErrorReporter.make(({ error }) => reported.push(error.message))])
  const { threw } = sinksFor(await Effect.runPromise(Effect.provide(Effect.context(), reporter))).pulse
  const throwIn = (runId, message) =>
    threw.fn({ runId, workflowId: runId, workflowType: "Order" }, { message, stack: "" })
  for (const message of ["old bug", "old bug", "new bug"]) throwIn("first", message)
  throwIn("second", "new bug")
  expect(reported).toEqual(["old bug", "new bug", "new bug"])
})
