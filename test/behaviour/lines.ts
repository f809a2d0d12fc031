// The cases of the behaviour suite about `inOrder`. A test's tag is its key, since all tests share one store.
import { Effect } from "effect"
import { Runs } from "effect-pulse"
import { Act, Call, Note, Story, Sum } from "./workflows.ts"

const reasonOf = (effect) => Effect.map(Effect.flip(effect), (error) => error.reason?._tag ?? error._tag)

const placeOf = (id) => Effect.map(Runs.describe(id), ({ inOrder }) => inOrder)

export const lines = (test, taskList) => {
  const starter =
    (tag, definition = Act) =>
    (name, does = [name], options = {}) =>
      definition.start({ tag, does }, { id: `${tag} ${name}`, taskList, inOrder: tag, ...options })

  test("runs the jobs and workflows of a key in order, through a retry", function* ({ did, expect, tag }) {
    const inOrder = `${tag} ${"語'\"%\\ ".repeat(100)}.`
    const many = [["503", "one"], ["two"], ["three"]].map((does) => ({ payload: { tag, does }, taskList, inOrder }))
    const runs = [
      ...(yield* Act.startMany(many)),
      yield* starter(tag, Call)("four", ["503", "four"], { inOrder }),
      yield* starter(tag)("five", ["five"], { inOrder, priority: 1 })
    ]
    yield* Effect.forEach(runs, ({ result }) => result)
    expect(did()).toEqual(["503", "one", "two", "three", "503", "four", "five"])
  })

  test("keeps a line waiting through continueAsNew, and shows whom it waits behind", function* (tools) {
    const { did, expect, tag } = tools
    const [start, id] = [starter(tag), `${tag} sum`]
    yield* Sum.start(0, { id, taskList, inOrder: tag })
    const [, last] = [yield* start("one"), yield* start("two")]
    yield* Note.send(id, 1)
    yield* (yield* start("other key", undefined, { inOrder: `${tag} other` })).result
    expect({ first: yield* placeOf(id), last: yield* placeOf(last.id) }).toMatchObject({
      first: { key: tag, onFailure: "hold", waiting: 2 },
      last: { key: tag, behind: { id, status: "running", holds: false, ahead: 2 } }
    })
    yield* Note.send(id, 0)
    yield* last.result
    expect(did()).toEqual(["other key", "one", "two"])
  })

  const repairs = {
    resumed: { repair: (id) => Runs.resume(id), does: ["404", "resumed"], adds: ["resumed"] },
    dismissed: { repair: (id) => Runs.dismiss(id), does: ["404"], adds: [] },
    replaced: {
      repair: (_, start) => start("head", ["new"], { ifExists: "restartIfFailed" }),
      does: ["404"],
      adds: ["new"]
    }
  }
  for (const [how, { does, repair, adds }] of Object.entries(repairs))
    test(`lets a failed run hold its line until it is ${how}`, function* ({ did, expect, tag, until }) {
      const start = starter(tag, Call)
      const [head, next] = [yield* start("head", does), yield* start("next")]
      yield* Effect.flip(head.result)
      yield* until(Effect.map(placeOf(next.id), ({ behind }) => behind?.holds))
      expect({ head: yield* placeOf(head.id), did: did() }).toMatchObject({
        head: { holds: true, waiting: 1 },
        did: ["404"]
      })
      const withoutKey = start("head", ["overtaken"], { ifExists: "restartIfFailed", inOrder: undefined })
      const signalled = Call.startOrSignal(
        { tag, does: ["overtaken"] },
        { id: head.id, taskList, signal: Note, value: 1 }
      )
      expect(yield* Effect.forEach([withoutKey, signalled], reasonOf)).toEqual(["AlreadyExists", "AlreadyExists"])
      yield* repair(head.id, start)
      yield* next.result
      expect(did()).toEqual(["404", ...adds, "next"])
    })

  test("goes on after a failure if told to, and puts a resumed run at the end", function* ({ did, expect, tag }) {
    const [start, id] = [starter(tag), `${tag} sum`]
    const failing = yield* start("failing", ["404", "resumed"], { inOrder: { key: tag, onFailure: "continue" } })
    yield* (yield* start("second")).result
    yield* Sum.start(0, { id, taskList, inOrder: tag })
    yield* start("third")
    yield* Runs.resume(failing.id)
    yield* Note.send(id, 0)
    yield* Act.result(failing.id)
    expect(did()).toEqual(["404", "second", "third", "resumed"])
  })

  test("resumes the failed runs of a key in the order of their starts", function* ({ did, expect, tag }) {
    const [names, inOrder] = [[..."abc"], { key: tag, onFailure: "continue" }]
    const runs = yield* Effect.forEach(names, (name) => starter(tag)(name, ["404", name], { inOrder }))
    yield* Effect.flip(runs.at(-1).result)
    yield* Runs.resumeAll({ idPrefix: `${tag} ` })
    yield* Effect.forEach(runs, ({ id }) => Act.result(id))
    expect(did()).toEqual(["404", "404", "404", ...names])
  })

  for (const [end, stop] of Object.entries({ cancel: Runs.cancel, terminate: Runs.terminate }))
    test(`goes on with a line after ${end}, once the attempt has stopped`, function* ({ did, expect, tag, until }) {
      const start = starter(tag)
      const [head, dropped, last] = [yield* start("hang"), yield* start("dropped"), yield* start("last")]
      yield* until(() => did().length === 1)
      yield* stop(dropped.id)
      const ending = yield* reasonOf(dropped.result)
      yield* stop(head.id)
      yield* last.result
      expect({ ending, did: did() }).toEqual({
        ending: { cancel: "Cancelled", terminate: "Terminated" }[end],
        did: ["hang", "interrupted", "last"]
      })
    })

  test("goes on with a line after terminate, once a grandchild's attempt has stopped", function* (tools) {
    const { did, expect, start, tag, until } = tools
    const [head, next] = [yield* start("two below", { inOrder: tag }), yield* starter(tag)("next")]
    yield* until(() => did().length === 1)
    yield* Runs.terminate(head.id)
    yield* Runs.describe(head.id)
    yield* next.result
    expect(did()).toEqual(["linger", "stopped", "next"])
  })

  test("goes on with a line once the attempt of a grandchild that alone is terminated has stopped", function* (tools) {
    const { did, expect, start, tag, until } = tools
    const [head, next] = [yield* start("above named job", { inOrder: tag }), yield* starter(tag)("next")]
    yield* until(() => did().length === 1)
    yield* Runs.terminate(`${tag} job`)
    yield* Effect.all([head.result, next.result])
    expect(did()).toEqual(["linger", "stopped", "next"])
  })

  for (const [which, suffix] of Object.entries({ parent: "", child: " child" }))
    test(`goes on with a line once the attempt below a resumed and terminated ${which} has stopped`, function* (tools) {
      const { did, expect, tag, until } = tools
      const inOrder = { key: tag, onFailure: "continue" }
      const head = yield* Story.start({ story: "above failing child", tag }, { id: tag, taskList, inOrder })
      yield* Effect.andThen(Effect.flip(head.result), Runs.resume(tag))
      yield* until(() => did().length === 2)
      const next = yield* starter(tag)("next")
      yield* Effect.andThen(Runs.terminate(tag + suffix), next.result)
      expect(did()).toEqual(["404", "linger", "stopped", "next"])
    })

  test("starts no run for the unread signal of startOrSignal over a run that holds its line", function* (tools) {
    const { did, expect, tag, until } = tools
    const [first, payload] = [`${tag} sum`, { story: "fails on a note", tag }]
    yield* Sum.start(0, { id: first, taskList, inOrder: tag })
    const head = yield* Story.start(payload, { id: tag, taskList, inOrder: tag })
    const next = yield* starter(tag)("next")
    for (const value of [1, 2]) yield* Story.startOrSignal(payload, { id: tag, taskList, signal: Note, value })
    yield* Note.send(first, 0)
    yield* Effect.flip(head.result)
    yield* until(Effect.map(placeOf(next.id), ({ behind }) => behind?.holds))
    const { outcome } = yield* Runs.describe(tag)
    expect({ unread: outcome.unread, did: did() }).toEqual({ unread: [{ signal: Note.name, count: 1 }], did: ["404"] })
    yield* Runs.dismiss(tag)
    yield* next.result
  })

  test("keeps the signals of a run that waits in a line for its turn", function* ({ attempts, expect, tag }) {
    const id = `${tag} sum`
    yield* Sum.start(0, { id, taskList, inOrder: tag })
    const waiting = yield* Story.start({ story: "timeout", tag }, { id: tag, taskList, inOrder: tag })
    yield* Note.send(tag, 7)
    yield* (yield* Act.start({ tag: id, does: ["meanwhile"] }, { taskList })).result
    const early = attempts().length
    yield* Note.send(id, 0)
    expect({ early, result: yield* waiting.result }).toEqual({ early: 0, result: 7 })
  })

  test("ends a cancelled run that waits in a line at once, although it has a signal", function* ({ expect, tag }) {
    const id = `${tag} sum`
    yield* Sum.start(0, { id, taskList, inOrder: tag })
    const waiting = yield* Sum.start(0, { id: tag, taskList, inOrder: tag })
    yield* Note.send(tag, 7)
    yield* Runs.cancel(tag)
    const ending = yield* reasonOf(waiting.result)
    const { unread } = (yield* Runs.describe(tag)).outcome
    yield* Note.send(id, 0)
    expect({ ending, unread }).toEqual({ ending: "Cancelled", unread: [{ signal: "Note", count: 1 }] })
  })

  test("runs a body's children of one key in the order of the calls", function* ({ did, expect, start }) {
    yield* (yield* start("children in order")).result
    expect(did()).toEqual(["503", "0", "1", "2", "3"])
  })

  test("refuses a child the key of its parent or grandparent, unless it is detached", function* (tools) {
    const { did, expect, start, tag } = tools
    const result = yield* (yield* start("own line", { inOrder: tag })).result
    yield* Act.result(`${tag} detached`)
    expect({ result, did: did() }).toEqual({ result: ["Invalid", "Invalid"], did: ["detached"] })
  })
}
