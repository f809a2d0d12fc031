// The cases of the behaviour suite in which an operator counts, ends, dismisses and pauses, and a hook reports endings.
import { Effect, Schema } from "effect"
import { Activity, Runs, TaskList } from "effect-pulse"
import { Call, Sum } from "./workflows.ts"

const Alert = Activity.make("Alert", { payload: Runs.Ended })
const Mail = Activity.make("Mail", { payload: Schema.String })
const [alerts, mails] = [[], []]

export const operatingHandlers = (taskList) => [
  Runs.onEnd("alerts", { status: ["failed", "terminated"], labels: { alert: taskList }, start: Alert }),
  Alert.implement((ended) => Effect.sync(() => void alerts.push(ended))),
  Mail.implement((tag) => Effect.sync(() => void mails.push(tag)))
]

export const operating = (test, taskList) => {
  test("counts runs, and cancels or terminates those of a filter", function* ({ expect, tag, until }) {
    const start = (name) => Sum.start(0, { id: `${tag} ${name}`, taskList })
    const runs = yield* Effect.forEach(["a1", "a2", "b1", "c1"], start)
    const countIs = (status, count) => Effect.map(Runs.count({ idPrefix: tag, status }), (found) => found === count)
    yield* until(countIs("running", 4))
    expect({
      cancelled: (yield* Runs.cancelAll({ idPrefix: `${tag} a` })).ids.toSorted(),
      terminated: yield* Runs.terminateAll({ idPrefix: `${tag} b` })
    }).toEqual({ cancelled: [runs[0].id, runs[1].id], terminated: { ids: [runs[2].id], refused: [] } })
    yield* Effect.forEach([countIs("cancelled", 2), countIs("terminated", 1), countIs("running", 1)], until)
    expect(yield* Runs.terminate(runs[3].id)).toBe(true)
  })

  test("ends a parent before its child, so that it runs no fallback", function* ({ did, expect, start, tag, until }) {
    const parent = yield* start("fallback")
    yield* until(Effect.map(Runs.count({ idPrefix: tag, status: "running" }), (count) => count === 2))
    yield* Runs.terminateAll({ idPrefix: tag })
    const { reason } = yield* Effect.flip(parent.result)
    const heardOfChild = (yield* Runs.history(tag)).some(({ _tag }) => _tag === "ChildEnded")
    expect({ ending: reason._tag, heardOfChild, did: did() }).toEqual({
      ending: "Terminated",
      heardOfChild: false,
      did: []
    })
  })

  test("reports each ending that a hook matches once, and dismisses a failure", function* ({ expect, tag, until }) {
    const options = (name) => ({ id: `${tag} ${name}`, taskList, labels: { alert: taskList } })
    yield* Call.execute({ tag, does: ["done"] }, options("succeeds"))
    yield* Effect.flip(Call.execute({ tag, does: ["418"] }, options("fails")))
    yield* Runs.terminate((yield* Sum.start(0, options("waits"))).id)
    const heard = () =>
      alerts.flatMap(({ id, status }) => (id.startsWith(tag) ? `${id.slice(tag.length)} ${status}` : []))
    yield* until(() => heard().length >= 2)

    expect({
      first: yield* Runs.dismiss(`${tag} fails`),
      again: yield* Runs.dismiss(`${tag} fails`),
      succeeded: yield* Runs.dismiss(`${tag} succeeds`)
    }).toEqual({ first: true, again: false, succeeded: false })
    yield* until(Effect.map(Runs.count({ idPrefix: tag, dismissed: true }), (count) => count === 1))
    expect(yield* Runs.resumeAll({ idPrefix: tag })).toEqual({ ids: [], refused: [] })
    expect(heard().sort()).toEqual([" fails failed", " waits terminated"])
  })

  test("holds a paused activity's attempts past their scheduleToStart, and no others", function* (tools) {
    const { call, expect, tag } = tools
    yield* TaskList.pause(taskList, { activity: "Mail" })
    const job = yield* Mail.start(tag, { taskList, timeouts: { scheduleToStart: 5000 }, retry: { maxAttempts: 0 } })
    expect(yield* call(["done"])).toBe("done")
    yield* Effect.sleep(5500)
    expect(mails).not.toContain(tag)
    yield* TaskList.unpause(taskList, { activity: "Mail" })
    yield* job.result
    expect(mails.filter((each) => each === tag)).toEqual([tag])
  })
}
