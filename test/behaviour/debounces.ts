// The cases of the behaviour suite in which several starts share an id: `restartIfEnded` and `debounce`.
import { Effect } from "effect"
import { Runs } from "effect-pulse"
import { Act, Call, Note, Story, Sum } from "./workflows.ts"

/** The latest start says when the run is due, so no case depends on how quickly its starts follow one another. */
const [later, soon] = [
  { quiet: "1 hour", atMost: "2 hours" },
  { quiet: 20, atMost: "2 hours" }
]

const reasonOf = (effect) => Effect.map(Effect.flip(effect), (error) => error.reason?._tag ?? error._tag)

export const restarts = (test, taskList) => {
  test("attaches restartIfEnded to a live run, and starts anew after any ending", function* ({ expect, tag }) {
    const start = (total) => Sum.start(total, { id: tag, taskList, ifExists: "restartIfEnded" })
    const [first, attached, otherPayload] = [yield* start(1), yield* start(1), yield* reasonOf(start(2))]
    yield* Note.send(tag, 0)
    const results = [yield* first.result, yield* attached.result]
    const second = yield* start(2)
    yield* Runs.terminate(tag)
    const ending = yield* reasonOf(second.result)
    const third = yield* start(3)
    yield* Note.send(tag, 0)
    expect({ otherPayload, results, ending, last: [yield* third.result, yield* Sum.result(tag)] }).toEqual({
      otherPayload: "AlreadyExists",
      results: [1, 1],
      ending: "Terminated",
      last: [3, 3]
    })
  })

  test("starts a child anew with restartIfEnded", function* ({ expect, tag }) {
    const results = yield* Story.execute({ story: "restarting ended", tag }, { id: tag, taskList })
    const children = (yield* Runs.history(tag)).filter(({ _tag }) => _tag.startsWith("Child")).map(({ _tag }) => _tag)
    expect({ results, ended: children.filter((name) => name === "ChildEnded").length }).toEqual({
      results: ["first", "second"],
      ended: 2
    })
  })

  for (const [how, { does, again = does, ifExists = "restartIfFailed", options, keys }] of Object.entries({
    "that may have acted its old key": { does: "504", keys: 1 },
    "that had a delay its old key": { does: "504", options: { delay: 1 }, keys: 1 },
    "that was refused a new key": { does: "404", keys: 3 },
    "with another payload a new key": { does: "504", again: "503", keys: 2 },
    "a new key with restartIfEnded": { does: "504", ifExists: "restartIfEnded", keys: 3 }
  }))
    test(`gives a restarted job ${how}`, function* ({ attempts, expect, tag }) {
      const shared = { id: tag, taskList, ifExists, retry: { maxAttempts: 0 }, ...options }
      for (const each of [does, again, again])
        yield* Effect.flip((yield* Act.start({ tag, does: [each] }, shared)).result)
      expect({ attempts: attempts().length, keys: new Set(attempts().map(({ key }) => key)).size }).toEqual({
        attempts: 3,
        keys
      })
    })

  test("gives a restarted job its old key in a body too", function* ({ attempts, expect, start }) {
    yield* (yield* start("restarting a job")).result
    const [first, second] = attempts()
    expect(second.key).toBe(first.key)
  })

  test("starts a job anew with restartIfEnded, alone and among many", function* ({ did, expect, tag }) {
    const options = { id: tag, taskList, ifExists: "restartIfEnded" }
    const first = yield* (yield* Act.start({ tag, does: ["first"] }, options)).result
    const [job] = yield* Act.startMany([{ payload: { tag, does: ["second"] }, ...options }])
    expect({ results: [first, yield* job.result], did: did() }).toEqual({
      results: ["first", "second"],
      did: ["first", "second"]
    })
  })
}

export const debounces = (test, taskList) => {
  for (const [kind, definition] of Object.entries({ job: Act, workflow: Call })) {
    const starter =
      (tag) =>
      (does, debounce, options = {}) =>
        definition.start({ tag, does: [does] }, { id: tag, taskList, debounce, ...options })

    test(`runs a debounced ${kind} once with the latest payload, and anew after its end`, function* (tools) {
      const { did, expect, tag } = tools
      const start = starter(tag)
      const handles = [yield* start("one", later), yield* start("two", later), yield* start("three", soon)]
      const results = yield* Effect.forEach(handles, ({ result }) => result)
      const again = yield* (yield* start("four", soon)).result
      expect({ ids: handles.map(({ id }) => id), results, again, did: did() }).toEqual({
        ids: [tag, tag, tag],
        results: ["three", "three", "three"],
        again: "four",
        did: ["three", "four"]
      })
    })

    test(`follows a cancelled ${kind} with one more debounced run, once its attempt has stopped`, function* (tools) {
      const { did, expect, tag, until } = tools
      const start = starter(tag)
      const first = yield* start("hang", soon)
      yield* until(() => did().length === 1)
      const handles = [yield* start("two", later), yield* start("three", soon)]
      yield* Runs.cancel(tag)
      expect({
        first: yield* reasonOf(first.result),
        results: yield* Effect.forEach(handles, ({ result }) => result),
        byId: yield* definition.result(tag),
        did: did()
      }).toEqual({
        first: "Cancelled",
        results: ["three", "three"],
        byId: "three",
        did: ["hang", "interrupted", "three"]
      })
    })
  }

  for (const [does, edit, ending] of [
    ["ends a follow-up that its filter takes", "old", "ended"],
    ["leaves a follow-up that its filter does not take", "new", "two"]
  ])
    test(`${does} in cancelAll`, function* ({ did, expect, tag, until }) {
      const start = (does, edit) =>
        Act.start({ tag, does: [does] }, { id: tag, taskList, debounce: soon, labels: { edit } })
      const filter = { idPrefix: tag, labels: { edit: "old" } }
      yield* start("hang", "old")
      yield* until(() => did().length === 1)
      const { result } = yield* start("two", edit)
      yield* Effect.repeat(Effect.delay(Runs.count(filter), 20), { until: (count) => count > 0 })
      yield* Runs.cancelAll(filter)
      expect(yield* Effect.orElseSucceed(result, () => "ended")).toBe(ending)
    })

  test("begins a debounced run at atMost after its first start", function* ({ expect, tag }) {
    const start = (does, debounce) => Act.start({ tag, does: [does] }, { id: tag, taskList, debounce })
    yield* start("one", later)
    yield* Effect.sleep(50)
    expect(yield* (yield* start("two", { quiet: 20, atMost: 20 })).result).toBe("two")
  })

  test("gives each debounced start the result of a run that began after it", function* (tools) {
    const { attempts, expect, tag, until } = tools
    const start = (name) =>
      Story.start({ story: "timeout", tag: `${tag} ${name}` }, { id: tag, taskList, debounce: soon })
    const begun = (name) => attempts(`${tag} ${name}`).length
    const first = yield* start("first")
    yield* until(() => begun("first") === 1)
    const [replaced, last] = [yield* start("replaced"), yield* start("last")]
    yield* Note.send(tag, 1)
    yield* until(() => begun("last") === 1)
    yield* Note.send(tag, 2)
    expect({
      results: yield* Effect.forEach([first, replaced, last], ({ result }) => result),
      begun: ["first", "replaced", "last"].map(begun)
    }).toEqual({ results: [1, 2, 2], begun: [1, 0, 1] })
  })

  test("keeps a signal for a debounced run, describes when it is due, and takes the latest options", function* (tools) {
    const { expect, tag } = tools
    const start = (total, debounce, labels) => Sum.start(total, { id: tag, taskList, debounce, labels })
    yield* Effect.andThen(start(1, later, { first: "yes" }), Note.send(tag, 10))
    const { debounce, startedAt } = yield* Runs.describe(tag)
    const other = yield* reasonOf(Sum.startOrSignal(0, { id: tag, taskList, signal: Note, value: 5 }))
    const { result } = yield* start(2, soon, { last: "yes" })
    yield* Note.send(tag, 0)
    const total = yield* result
    const { labels } = yield* Runs.describe(tag)
    expect({ dueIn: debounce.dueAt - startedAt, other, total, labels }).toEqual({
      dueIn: 3_600_000,
      other: "AlreadyExists",
      total: 12,
      labels: { last: "yes" }
    })
  })

  test("lets the last debounced start of an id win in startMany", function* ({ did, expect, tag }) {
    const starts = [later, later, soon].map((debounce, n) => ({
      payload: { tag, does: [`edit ${n}`] },
      id: tag,
      taskList,
      debounce
    }))
    const results = yield* Effect.forEach(yield* Act.startMany(starts), ({ result }) => result)
    expect({ results, did: did() }).toEqual({ results: ["edit 2", "edit 2", "edit 2"], did: ["edit 2"] })
  })

  test("begins a follow-up once the attempt of a terminated grandchild has stopped", function* (tools) {
    const { did, expect, tag, until } = tools
    const start = (story) => Story.start({ story, tag }, { id: tag, taskList, debounce: soon })
    yield* start("above named job")
    yield* until(() => did().length === 1)
    const next = yield* start("one step")
    yield* Effect.andThen(Runs.terminate(`${tag} job`), next.result)
    expect(did()).toEqual(["linger", "stopped", "step"])
  })

  test("cancels a debounced run that has not begun, and refuses another definition its id", function* (tools) {
    const { did, expect, tag } = tools
    const payload = { tag, does: ["done"] }
    const job = yield* Act.start(payload, { id: tag, taskList, debounce: later })
    const other = yield* reasonOf(Call.start(payload, { id: tag, taskList, debounce: soon }))
    yield* Runs.cancel(tag)
    expect({ other, ending: yield* reasonOf(job.result), did: did() }).toEqual({
      other: "AlreadyExists",
      ending: "Cancelled",
      did: []
    })
  })
}
