// The cases of the behaviour suite in which a run could act twice, or end with work undone.
import { Effect, Schema } from "effect"
import { Diagnosis, Runs, Signal } from "effect-pulse"
import { Add, Call, Close, Note, Story, Sum, Tab } from "./workflows.ts"
import { tags } from "../support/world.ts"
import { discardParking } from "../support/discard.ts"

export const safeDefaults = (test, taskList) => {
  test("undoes its steps when it times out", function* ({ did, expect, start, tag, until }) {
    const run = yield* start("timeout", { timeout: "6 seconds" })
    expect((yield* Effect.flip(run.result)).reason).toEqual({ _tag: "TimedOut", timeout: 6000 })
    expect({ did: did(), status: (yield* Runs.describe(tag)).status }).toEqual({
      did: ["a", "undo a"],
      status: "timedOut"
    })
    yield* until(Effect.map(Runs.list({ idPrefix: tag, status: "timedOut" }), (runs) => runs.length === 1))
    expect(yield* Runs.list({ idPrefix: tag, status: "failed" })).toEqual([])
    expect((yield* Diagnosis.ofRun(tag))[0].evidence).toContain("reached its timeout")
  })

  test("waits for a job that it has started", function* ({ did, expect, start }) {
    yield* (yield* start("unawaited")).result
    expect(did()).toEqual(["503", "done"])
  })

  test("gives a child the result of the ended run with its id, and adopts no other", function* ({
    expect,
    start,
    tag
  }) {
    yield* Effect.andThen(
      Call.execute({ tag, does: ["done"] }, { id: `${tag} ended`, taskList }),
      Sum.start(0, { id: `${tag} open`, taskList })
    )
    expect(yield* (yield* start("attaching")).result).toEqual([
      "done",
      "It was started with another payload",
      "It is still running"
    ])
    expect(tags(yield* Runs.history(tag)).filter((each) => /^Child(Ended|Refused)/.test(each))).toEqual([
      "ChildEnded",
      "ChildRefused",
      "ChildRefused"
    ])
  })

  test("keeps the key of a call that Effect.retry repeats", function* ({ attempts, expect, start }) {
    yield* (yield* start("retried")).result
    expect({ calls: attempts().length, keys: new Set(attempts().map(({ key }) => key)).size }).toEqual({
      calls: 2,
      keys: 1
    })
  })

  test("keeps keys by name, refuses another value, and shows what it never read", function* ({
    did,
    expect,
    start,
    tag
  }) {
    const run = yield* start("one note")
    yield* Note.send(tag, 1, { key: "key" })
    expect((yield* Effect.flip(Note.send(tag, 2, { key: "key" }))).reason._tag).toBe("KeyReused")
    yield* Effect.andThen(Note.send(tag, 3), Close.send(tag, undefined, { key: "key" }))
    yield* run.result
    expect({ did: did(), unread: (yield* Runs.describe(tag)).outcome.unread }).toEqual({
      did: ["note 1"],
      unread: [{ signal: "Note", count: 1 }]
    })
    expect((yield* Diagnosis.ofRun(tag)).map(({ cause }) => cause)).toEqual(["SIGNALS_NOT_TAKEN"])
    expect((yield* Effect.flip(Note.send(tag, 2, { key: "key" }))).reason._tag).toBe("KeyReused")
  })

  test("refuses another value under a key with which a body has signalled itself", function* ({ expect, start, tag }) {
    expect(yield* (yield* start("own keys")).result).toEqual({
      earlierKey: "KeyReused",
      newKey: ["sent", "sent", "KeyReused"],
      received: [3]
    })
    expect((yield* Effect.flip(Note.send(tag, 5, { key: "key" }))).reason._tag).toBe("KeyReused")
  })

  test("refuses another request under a used key, across continueAsNew", function* ({ expect, tag }) {
    yield* Tab.start({ tag, sum: 0 }, { id: tag, taskList })
    yield* Effect.andThen(Add.execute(tag, 1, { key: "key" }), Add.execute(tag, 2))
    expect((yield* Effect.flip(Add.execute(tag, 5, { key: "key" }))).reason._tag).toBe("KeyReused")
    expect(yield* Add.execute(tag, 7)).toBe(10)
  })

  test("gives an unread signal of startOrSignal to a new run, and takes each key once", function* ({
    did,
    expect,
    tag,
    until
  }) {
    const send = (value) =>
      Story.startOrSignal({ story: "next note", tag }, { id: tag, taskList, signal: Note, value, key: `${value}` })
    yield* Effect.forEach([1, 2, 3], send)
    yield* until(() => did().length >= 2)
    yield* Effect.forEach([1, 2], send)
    yield* until(() => did().length >= 3)
    yield* Story.result(tag)
    expect({ did: did(), unread: (yield* Runs.describe(tag)).outcome.unread }).toEqual({
      did: ["note 1", "note 2", "note 3"],
      unread: undefined
    })
  })

  test("passes a signal on again if another has started the next run first", function* ({ did, expect, tag, until }) {
    const send = (value) => Story.startOrSignal({ story: "next note", tag }, { id: tag, taskList, signal: Note, value })
    const [first] = yield* Effect.forEach([1, 2], send)
    yield* Effect.andThen(first.result, send(3))
    yield* until(() => did().length >= 3)
    expect(did().sort()).toEqual(["note 1", "note 2", "note 3"])
  })

  test("parks at a signal that does not fit, until an operator discards it", function* ({
    did,
    expect,
    start,
    tag,
    until
  }) {
    const run = yield* start("one note")
    yield* Effect.all([Signal.make("Note", Schema.String).send(tag, "one"), Note.send(tag, 2), Close.send(tag)])
    yield* until(Effect.map(Runs.describe(tag), ({ parked }) => parked?.includes("does not fit its Schema")))
    expect(yield* discardParking(tag)).toBe(true)
    yield* run.result
    expect(did()).toEqual(["note 2"])
  })

  test("gives a body the same time and chance on replay", function* ({ expect, start }) {
    expect(yield* (yield* start("chance")).result).toBe(true)
  })
}
