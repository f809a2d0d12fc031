// What the command tells an operator about a store whose worker has stopped.
import { Effect, Layer, Logger, ManagedRuntime, Schema } from "effect"
import { Activity, Runs, Signal, Update, Worker, Workflow } from "effect-pulse"
import { expect, it, onTestFinished, vi } from "vitest"
import { engineFor } from "../support/app.ts"
import { folderWith } from "../support/files.ts"
import { runPulse } from "../support/command.ts"

const [Go, Bid] = [Signal.make("Go", Schema.Int), Update.make("Bid")]
const Ask = Workflow.make("Ask", { success: Schema.Unknown })
const Refuse = Workflow.make("Refuse", { error: Schema.TaggedStruct("SoldOut", {}) })
const Alert = Activity.make("Alert", { payload: Runs.Ended })
const handlers = [
  Ask.implement(() =>
    Effect.race(
      Go.receive,
      Bid.next(() => Effect.void)
    )
  ),
  Refuse.implement(() => Effect.fail({ _tag: "SoldOut" })),
  Alert.implement(() => Effect.void),
  Runs.onEnd("alerts", { status: ["terminated"], start: Alert })
]

const withStoppedWorker = async () => {
  const filename = `${folderWith()}/pulse.db`
  const runtime = ManagedRuntime.make(Layer.provideMerge(engineFor({ filename }), Logger.layer([])))
  onTestFinished(() => runtime.dispose())
  const work = Effect.gen(function* () {
    yield* Ask.start(undefined, { id: "ask" })
    for (const id of ["seen", "unseen"]) yield* Effect.flip(Refuse.execute(undefined, { id }))
    yield* Effect.promise(() =>
      vi.waitUntil(async () => (await runtime.runPromise(Runs.describe("ask"))).awaitedUpdates, 10_000)
    )
  })
  await runtime.runPromise(Effect.provide(work, Worker.layer({ handlers, shutdownGrace: 0 })))
  const pulse = async (...words) => (await runPulse([...words, "--db", filename])).output
  return { pulse, run: runtime.runPromise }
}

it("shows what no worker has read, dismissals, own errors and an onEnd that no worker has", async () => {
  const { pulse, run } = await withStoppedWorker()
  await run(Effect.all([Go.send("ask", 7), Runs.cancel("ask"), Runs.dismiss("seen")]))
  const [show, list, diagnose] = await Promise.all([
    pulse("show", "ask"),
    pulse("list", "--workflow", "Refuse"),
    pulse("diagnose")
  ])
  expect({ show, list, diagnose }).toEqual({
    show: expect.stringMatching(/\nNot read yet: signal Go with 7\nIt is being cancelled.\n$/),
    list: expect.stringMatching(
      /\nunseen +Refuse +failed +\d.* SoldOut\nseen +Refuse +failed \(dismissed\) .* SoldOut\n$/
    ),
    diagnose: expect.stringMatching(
      /No worker has onEnd "alerts".*\n1 run has failed or timed out: see pulse failures.\n$/s
    )
  })
})

it("says when a signal or a start has no effect, and replaces a failed run", async () => {
  const { pulse, run } = await withStoppedWorker()
  const outputs = await Promise.all([
    pulse("signal", "ask", "Bid"),
    pulse("start", "Refuse", "--id", "seen"),
    pulse("start", "Refuse", "--id", "unseen", "--if-exists", "restartIfFailed")
  ])
  expect(outputs).toEqual([
    'Sent.\nIt stays unread until the run asks for "Bid". It waits for "Go" now. "Bid" is an update, which only pulse update reaches.\n',
    expect.stringContaining('Nothing was started: run "seen" exists, and its status is failed.'),
    expect.not.stringContaining("Nothing was started")
  ])
  const statusOf = async (id) => (await run(Runs.describe(id))).status
  expect({ seen: await statusOf("seen"), unseen: await statusOf("unseen") }).toEqual({
    seen: "failed",
    unseen: "running"
  })
})
