import { expect } from "vitest"
import { Effect, Schema } from "effect"
import { Activity, Runs, Signal, TaskList, Workflow } from "effect-pulse"
import { onEveryStore } from "../support/stores.ts"
import { now, startWorker } from "../support/world.ts"

/** Text that does not compress, from `span` characters that begin at `first`. */
const noise = (first, span, length, seed) =>
  Array.from({ length }, () => String.fromCodePoint(first + ((seed = (seed * 48271) % 2147483647) % span))).join("")

const alphabets = {
  CJK: (seed) => noise(0x4e00, 20_000, 1000, seed),
  emoji: (seed) => noise(0x1f300, 700, 500, seed),
  ASCII: (seed) => noise(0x21, 94, 1000, seed),
  "CJK and emoji": (seed) =>
    noise(0x4e00, 20_000, 19, seed) + noise(0x1f300, 700, 20, seed) + noise(0xe000, 8000, 940, seed)
}

onEveryStore((test) => {
  for (const [alphabet, text] of Object.entries(alphabets)) {
    test(`stores the longest ${alphabet} in every name at once`, function* () {
      const [id, taskList, workflow, key] = [1, 2, 3, 4].map(text)
      const Work = Activity.make(text(5), { success: Schema.Finite, limit: { name: text(6), concurrency: 1, key } })
      const Go = Signal.make(text(7))
      const Long = Workflow.make(workflow, { success: Schema.Array(Schema.Finite), taskList })
      const first = yield* Long.start(undefined, { id })
      expect({
        taskLists: (yield* TaskList.list).map(({ name }) => name),
        waiting: (yield* TaskList.describe(taskList)).waiting
      }).toMatchObject({ taskLists: [taskList], waiting: [{ name: workflow, size: 1 }] })
      yield* Runs.terminate(id)
      yield* Effect.flip(first.result)

      const body = () => Effect.andThen(Go.receive, Effect.all([Work.execute(), Work.execute()], { concurrency: 2 }))
      yield* startWorker([Long.implement(body), Work.implement(() => Effect.delay(now, 1000))], { taskList })
      const second = yield* Long.start(undefined, { id, ifExists: "restartIfFailed" })
      expect((yield* Effect.flip(Long.start(undefined, { id, ifExists: "fail" }))).reason._tag).toBe("AlreadyExists")
      yield* Go.send(id, undefined, { key })
      const [a, b] = yield* second.result
      expect(Math.abs(a - b)).toBe(1000)

      const runs = yield* Runs.list({ workflow })
      expect(runs).toMatchObject([
        { id, workflow, taskList, status: "succeeded" },
        { id: `${id}~${runs[1].key}`, status: "terminated" }
      ])
      expect((yield* Runs.describe(runs[1].id)).status).toBe("terminated")
      for (const length of [1, 20, 21, 400, 1000]) {
        const idPrefix = Array.from(id).slice(0, length).join("")
        expect(yield* Runs.list({ idPrefix })).toEqual(runs)
      }
    })
  }

  test("tells long ids apart by their last characters, and pages through a prefix of them", function* () {
    const Long = Workflow.make("Long")
    const stem = alphabets.CJK(1).slice(0, 998)
    for (const end of ["a1", "a2", "a3", "b1", "b2", "b3"]) yield* Long.start(undefined, { id: stem + end })
    const found = yield* Runs.list({ idPrefix: `${stem}a`, limit: 2 })
    expect(found.map(({ id }) => id)).toEqual([`${stem}a3`, `${stem}a2`])
  })

  test("resumes a run with a long id", function* () {
    const id = alphabets.CJK(1)
    const [Work, Long] = [Activity.make("Work"), Workflow.make("Long")]
    let tries = 0
    const work = Work.implement(() => (tries++ === 0 ? Effect.fail("down") : Effect.void))
    yield* startWorker([Long.implement(() => Work.execute()), work])
    yield* Effect.flip(Long.execute(undefined, { id }))
    yield* Runs.resume(id)
    yield* Long.result(id)
    expect(tries).toBe(2)
  })

  test("keeps NUL and half a surrogate pair in a value, refuses them in a name, and parks a run that throws them", function* () {
    const text = "a\0b\ud800c"
    const Echo = Workflow.make("Echo", { payload: Schema.String, success: Schema.String })
    const Throws = Workflow.make("Throws")
    const throws = Throws.implement(() =>
      Effect.sync(() => {
        throw new Error(text)
      })
    )
    yield* startWorker([Echo.implement(Effect.succeed), throws])
    expect(yield* Echo.execute(text)).toBe(text)
    for (const id of ["a\0", "a\ud800"])
      expect((yield* Effect.flip(Echo.start("", { id }))).reason._tag).toBe("Invalid")
    for (const id of ["a\0", `${"a".repeat(1000)}\0`, `${"a".repeat(1000)}\ud800`])
      expect((yield* Effect.flip(Runs.describe(id))).reason._tag).toBe("NotFound")
    yield* Throws.start(undefined, { id: "throws" })
    yield* Effect.sleep(1000)
    expect((yield* Runs.describe("throws")).status).toBe("parked")
  })
})
