// What the engine relies on in a store.
import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { TestClock } from "effect/testing"
import { stores } from "../support/stores.ts"
import { a, advance, b, create, row } from "../support/writes.ts"

const task = (id, fields) => ({
  ...{
    run: "r",
    id,
    taskList: "list",
    activity: "Work",
    dueAt: 0,
    deadline: null,
    deadlineAfterClaim: 500,
    startWithin: null
  },
  ...{ claim: null, startedAt: null, cancelled: false, limit: null, pin: null, spec: "spec", progress: null },
  ...{ priority: 3, fairness: 0, ...fields }
})
const post = (message, at = 0) => ({ _tag: "Post", key: "r", at, message })
const endTask = (id, token, fields) => ({
  _tag: "EndTask",
  key: "r",
  id,
  token,
  seen: null,
  hasLimit: false,
  at: 0,
  message: `ended ${id}`,
  ...fields
})
const beat = (id, token, progress) => ({ _tag: "Beat", key: "r", id, token, progress, deadline: 900 })
const append = (id, { token }, serial, fields) => ({
  ...{ _tag: "AppendToFeed", key: "r", id, token, step: id, attempt: 1 },
  ...{ serial, text: `${id}/${serial}`, bytes: 10, ...fields }
})
const worker = (id, lease) => ({ _tag: "SaveWorker", id, taskList: "list", info: id, lease, tallies: [] })
const reopening = (key) => ({ key, id: key, outcome: "no", position: 2, event: "again", deadline: null })
const ending = { status: "succeeded", outcome: "done" }
const withTasks = (...addTasks) => [worker("a", null), create("r", { claim: a }), advance("r", { addTasks })]
const numbered = (...numbers) => numbers.map((number) => ({ number, message: `m${number}` }))
const ids = (tasks) => tasks.map(({ id }) => id)

/** Commits the writes as one batch, in the order given, and says by name whether each was accepted. */
const commitNamed = (store, writes) => {
  const names = Object.keys(writes)
  return Effect.map(store.commit(Object.values(writes)), (answers) =>
    Object.fromEntries(answers.map((isAccepted, index) => [names[index], isAccepted]))
  )
}

describe.each(Object.entries(stores))("the %s store", (_, makeStore) => {
  const test = (name, body) =>
    it.effect(name, () =>
      Effect.flatMap(makeStore, (store) => {
        const wanted = {
          now: 0,
          taskList: "list",
          workflows: ["Flow"],
          activities: ["Work"],
          maxRuns: 9,
          slots: 9,
          maxBytes: Infinity,
          runsDueAgainAt: 7000,
          jobs: [],
          slotless: [],
          starved: [],
          paused: [],
          repeated: false
        }
        return Effect.gen(() =>
          body({ ...store, claim: (claim, fields) => store.claim({ ...wanted, claim, ...fields }) })
        )
      })
    )

  test("accepts or refuses each write of a batch on its own", function* (store) {
    expect(
      yield* commitNamed(store, {
        created: create("r"),
        sameId: create("other", { id: "r" }),
        missingRun: advance("missing"),
        other: create("s")
      })
    ).toEqual({ created: true, sameId: false, missingRun: false, other: true })
    expect({ byId: yield* store.runById("r"), byKey: yield* store.runsByKey(["other", "s"]) }).toEqual({
      byId: row("r"),
      byKey: [row("s")]
    })
  })

  test("gives an id to one of many who ask at once", function* (store) {
    const answers = yield* Effect.forEach(["k1", "k2", "k3"], (key) => store.commit([create(key, { id: "r" })]), {
      concurrency: 3
    })
    expect(answers.flat().filter(Boolean)).toHaveLength(1)
  })

  test("lets a batch be repeated", function* (store) {
    const writes = [create("r", { claim: a }), advance("r", { events: ["x", "y"], addTasks: [task(1)] })]
    const last = [advance("r", { position: 3, events: ["z"], removeTasks: [1], ending })]
    for (const batch of [writes, writes, last, last]) expect(yield* store.commit(batch)).not.toContain(false)
    expect({
      history: yield* store.history("r", 0),
      range: yield* store.history("r", 1, 3),
      tasks: yield* store.tasksOf("r")
    }).toEqual({ history: ["start", "x", "y", "z"], range: ["x", "y"], tasks: [] })
  })

  test("keeps any text as it is, and any amount of it", function* (store) {
    const odd = `'"\\ $1 ?; é😀 ${JSON.stringify("\0\ud800")}`
    const events = [odd, ...Array(6).fill("x".repeat(2_000_000))]
    yield* store.commit([create("r", { id: odd, claim: a, startedAt: 1_800_000_000_000.5 }), advance("r", { events })])
    expect(yield* store.runById(odd)).toMatchObject({ key: "r", startedAt: 1_800_000_000_000.5 })
    expect((yield* store.history("r", 1)).map((event, index) => event === events[index])).toEqual(Array(7).fill(true))
  })

  test("keeps a run with its owner until that one's lease ends, and then refuses its writes", function* (store) {
    yield* store.commit([worker("a", 1000), worker("b", null), create("r")])
    expect((yield* store.claim(a)).runs).toEqual([
      {
        run: row("r"),
        token: "a1",
        events: 1,
        read: 0,
        posted: 0,
        messages: [],
        history: ["start"],
        hasSlot: false,
        firstAttempt: null
      }
    ])
    yield* store.commit([post("m")])
    expect((yield* store.claim(b)).runs).toEqual([])
    expect((yield* store.claim({ worker: "a", token: "a2" })).runs).toMatchObject([
      { token: "a1", messages: [{ number: 1, message: "m" }] }
    ])
    yield* TestClock.adjust(1000)
    expect((yield* store.claim(b, { now: 6999 })).runs).toEqual([])
    expect((yield* store.claim(b, { now: 7000 })).runs).toMatchObject([
      { token: "b1", messages: [{ number: 1, message: "m" }] }
    ])
    const writes = [
      advance("r", { events: ["stale"] }),
      advance("r", { worker: "b", token: "b1", position: 5, events: ["gap"] }),
      advance("r", { worker: "b", token: "b1", events: ["x"] })
    ]
    expect({ committed: yield* store.commit(writes), history: yield* store.history("r", 1) }).toEqual({
      committed: [false, false, true],
      history: ["x"]
    })
    expect(yield* store.workers()).toMatchObject([
      { id: "a", alive: false, lastSeenAt: 0 },
      { id: "b", alive: true, info: "b" }
    ])
  })

  test("keeps a run due while it has unread messages, and does not let it end", function* (store) {
    yield* store.commit([worker("a", null), create("r", { claim: a }), post("m1"), post("m2")])
    expect(
      yield* commitNamed(store, {
        ending: advance("r", { read: [1], ending }),
        release: advance("r", { read: [1], wakeAt: 5000, release: true })
      })
    ).toEqual({ ending: false, release: true })
    expect((yield* store.claim(b)).runs).toMatchObject([{ read: 1, messages: [{ number: 2, message: "m2" }] }])
    yield* store.commit([advance("r", { worker: "b", token: "b1", readBefore: 1, read: [2], wakeAt: 5000 })])
    expect(yield* store.claim(b)).toEqual({ runs: [], tasks: [], nextDueAt: 5000, backlog: null })
    expect(
      yield* commitNamed(store, {
        ending: advance("r", { worker: "b", token: "b1", readBefore: 2, seen: 2, ending }),
        lateMessage: post("late")
      })
    ).toEqual({ ending: true, lateMessage: false })
  })

  test("takes no other ending for the repeat of one", function* (store) {
    const end = (outcome, at) => advance("r", { events: ["x"], ending: { ...ending, outcome }, at })
    yield* store.commit([create("r", { claim: a }), end("first", 1)])
    expect(
      yield* commitNamed(store, { otherOutcome: end("second", 1), otherTime: end("first", 2), repeat: end("first", 1) })
    ).toEqual({ otherOutcome: false, otherTime: false, repeat: true })
  })

  test("keeps signals out of a closed inbox, deletes what is read out of order, and reads in pages", function* (store) {
    const signal = (message) => ({ ...post(message), kind: "signal" })
    yield* store.commit([create("r", { claim: a }), signal("m1"), signal("m2"), signal("m3")])
    const closeInbox = advance("r", { seen: 3, read: [2], closeInbox: true, events: ["ab", "cd", "ef"] })
    expect(yield* commitNamed(store, { closeInbox, lateSignal: signal("late"), message: post("m4") })).toEqual({
      closeInbox: true,
      lateSignal: false,
      message: true
    })
    expect(
      yield* commitNamed(store, {
        advance: advance("r", { position: 4, seen: 4, readBefore: 1 }),
        signal: signal("m5")
      })
    ).toEqual({ advance: true, signal: true })
    expect(yield* store.messages("r", 1)).toEqual(numbered(1, 3, 4, 5))
    const pages = {
      messages: store.messages("r", 3, Infinity, 3),
      history: store.history("r", 1, 4, 4),
      shortHistory: store.history("r", 2, 3, 9)
    }
    expect(yield* Effect.all(pages)).toEqual({ messages: numbered(3, 4), history: ["ab", "cd"], shortHistory: ["cd"] })
  })

  test("says which signals wait without giving their values", function* (store) {
    const signal = { signal: "Paid", key: "k", at: 7 }
    yield* store.commit([create("r"), { ...post("x".repeat(5000)), signal }, post("a report"), post("another")])
    const rows = [
      { number: 1, bytes: expect.toSatisfy((bytes) => bytes >= 5000), signal, message: null },
      { number: 2, bytes: expect.any(Number), signal: null, message: "a report" }
    ]
    expect(yield* store.inbox("r", 1, 8)).toEqual(rows)
    expect(yield* store.inbox("r", 3, 8)).toMatchObject([{ number: 3, message: "another" }])
  })

  test("counts takeovers up to two, and an operator's message lowers a parked run's count to that", function* (store) {
    yield* store.commit([create("r")])
    const afterClaims = []
    for (const worker of ["w", "x", "x", "y", "a"])
      afterClaims.push((yield* store.claim({ worker, token: "a1" }, { runsDueAgainAt: 0 })).runs[0].run.takeovers)
    yield* store.commit([advance("r", { parked: "why", takeovers: 4 }), post("m")])
    const afterMessage = (yield* store.runById("r")).takeovers
    yield* store.commit([{ ...post("m"), kind: "operator" }])
    const afterOperator = (yield* store.runById("r")).takeovers
    expect({ afterClaims, afterMessage, afterOperator }).toEqual({
      afterClaims: [0, 1, 1, 2, 2],
      afterMessage: 4,
      afterOperator: 2
    })
  })

  test("wakes parked runs when asked", function* (store) {
    yield* store.commit([
      create("r", { claim: a }),
      post("m"),
      advance("r", { parked: "why", wakeAt: 5000, release: true })
    ])
    expect({ claimed: (yield* store.claim(b)).runs, run: yield* store.runById("r") }).toEqual({
      claimed: [],
      run: row("r", { status: "parked", detail: "why" })
    })
    yield* store.commit([{ _tag: "WakeParked", taskList: "list", at: 0 }])
    expect((yield* store.claim(b)).runs).toHaveLength(1)
  })

  test("gives out each task once, oldest first, and only those that fit", function* (store) {
    const unfit = [
      task(4, { activity: "Other" }),
      task(5, { taskList: "other" }),
      task(6, { dueAt: 11 }),
      task(7, { deadline: 10 })
    ]
    yield* store.commit(withTasks(task(1, { dueAt: 3 }), task(2, { dueAt: 1 }), task(3, { dueAt: 2 }), ...unfit))
    expect(yield* store.backlog("list", 10, 2)).toContainEqual({
      kind: "activity",
      name: "Work",
      priority: 3,
      size: 4,
      oldestDueAt: 0,
      recent: 2,
      limited: 0
    })
    const first = yield* store.claim(a, { now: 10, slots: 2 })
    expect({ firstTask: first.tasks[0], tasks: ids(first.tasks), nextDueAt: first.nextDueAt }).toEqual({
      firstTask: task(2, { dueAt: 1, claim: a, startedAt: 10, deadline: 510 }),
      tasks: [2, 3],
      nextDueAt: 11
    })
    expect(ids((yield* store.claim(a, { now: 10, slots: 2, repeated: true })).tasks)).toEqual([2, 3])
    expect(ids((yield* store.claim(b, { now: 10 })).tasks)).toEqual([1])
  })

  test("fences a task's beats and its end", function* (store) {
    yield* store.commit(withTasks(task(1, { claim: a, startedAt: 0 })))
    expect(
      yield* commitNamed(store, {
        beatOfOther: beat(1, "b1", "x"),
        beat: beat(1, "a1", "p"),
        endUnclaimed: endTask(1, null),
        endWithOldProgress: endTask(1, "a1", { seen: { progress: null } })
      })
    ).toEqual({ beatOfOther: false, beat: true, endUnclaimed: false, endWithOldProgress: false })
    expect(yield* store.tasksOf("r")).toMatchObject([{ progress: "p", deadline: 900 }])
    expect(
      yield* commitNamed(store, {
        end: endTask(1, "a1", { seen: { progress: "p" } }),
        endAgain: endTask(1, "a1"),
        lateBeat: beat(1, "a1", "q")
      })
    ).toEqual({ end: true, endAgain: false, lateBeat: false })
    expect((yield* store.claim(a)).runs[0].messages).toEqual([
      { number: 1, bytes: 7, signal: null, message: "ended 1" }
    ])
  })

  test("finds what is overdue or has lost its worker", function* (store) {
    const tasks = [
      task(1, { claim: a, deadline: 100 }),
      task(2, { claim: b }),
      task(3, { deadline: 100 }),
      task(4, { deadline: 300 })
    ]
    yield* store.commit([...withTasks(...tasks), worker("b", 100), create("s", { deadline: 100 })])
    expect(yield* store.overdue("a", 99, 9)).toEqual({ tasks: [], runs: [], cancelled: [], nextDueAt: 100 })
    yield* TestClock.adjust(100)
    const found = yield* store.overdue("a", 100, 9)
    expect(found.tasks.map(({ holder, task }) => ({ task: task.id, isHolderAlive: holder?.alive }))).toEqual([
      { task: 1, isHolderAlive: true },
      { task: 2, isHolderAlive: false },
      { task: 3, isHolderAlive: undefined }
    ])
    expect({ runs: ids(found.runs), nextDueAt: found.nextDueAt }).toEqual({ runs: ["s"], nextDueAt: 300 })
  })

  test("ends a run from outside once, and cancels its tasks", function* (store) {
    yield* store.commit(withTasks(task(1, { claim: a }), task(2)))
    const end = (outcome) => ({
      _tag: "EndRun",
      key: "r",
      at: 0,
      ending: { status: "terminated", outcome },
      outbox: []
    })
    expect(
      yield* commitNamed(store, {
        firstEnding: end("first"),
        secondEnding: end("second"),
        advance: advance("r", { events: ["x"] })
      })
    ).toEqual({ firstEnding: true, secondEnding: false, advance: false })
    const { cancelled, tasks } = yield* store.overdue("a", 0, 9)
    expect({ cancelled, tasks: tasks.map(({ task }) => task.id), claimed: (yield* store.claim(b)).tasks }).toEqual({
      cancelled: [{ run: "r", id: 1 }],
      tasks: [2],
      claimed: []
    })
  })

  test("creates a child only for its parent's owner, and orphans it when that ends", function* (store) {
    const child = (key, parentToken, attached = true) =>
      create(key, { parentToken, parent: { key: "r", task: 1, attached } })
    expect(
      yield* commitNamed(store, {
        parent: create("r", { claim: a }),
        childOfOther: child("c1", "b1"),
        attached: child("c2", "a1"),
        detached: child("c3", "a1", false)
      })
    ).toEqual({ parent: true, childOfOther: false, attached: true, detached: true })
    const outbox = [
      { key: "c3", message: "bye" },
      { key: "missing", message: "lost" }
    ]
    expect(
      yield* commitNamed(store, {
        ending: advance("r", { ending: { status: "failed", outcome: "no" }, outbox }),
        lateChild: child("c4", "a1")
      })
    ).toEqual({ ending: true, lateChild: false })
    expect((yield* store.overdue("a", 0, 9)).runs).toEqual([
      row("c2", { deadline: 0, isOrphaned: true, parent: { key: "r", task: 1, attached: true } })
    ])
    expect((yield* store.claim(b)).runs).toMatchObject([
      { run: { key: "c3" }, messages: [{ number: 1, message: "bye" }] }
    ])
  })

  test("reopens a failed run once, and forgets events when asked", function* (store) {
    const reopen = { ...reopening("r"), _tag: "ReopenRun", at: 0, deadline: 50, descendants: [] }
    yield* store.commit([
      create("r", { claim: a }),
      advance("r", { events: ["x"], ending: { status: "failed", outcome: "no" } })
    ])
    expect({ committed: yield* store.commit([reopen, reopen]), run: yield* store.runById("r") }).toEqual({
      committed: [true, true],
      run: row("r", { deadline: 50 })
    })
    expect((yield* store.claim(b)).runs).toMatchObject([{ events: 3 }])
    yield* store.commit([advance("r", { worker: "b", token: "b1", position: 3, events: ["y", "z"], forget: true })])
    expect({ fromStart: yield* store.history("r", 0), fromFour: yield* store.history("r", 4) }).toEqual({
      fromStart: ["start", "z"],
      fromFour: ["z"]
    })
  })

  const fail = (key, fields) => [
    create(key, { claim: a, ...fields }),
    advance(key, { events: ["x"], ending: { status: "failed", outcome: "no" } })
  ]
  const reopen = (key, ...others) => ({
    ...reopening(key),
    _tag: "ReopenRun",
    at: 0,
    descendants: others.map(reopening)
  })
  const restart = (key) => create(`${key}2`, { id: key, replaces: { key, status: "failed", endedAt: 0 } })
  const purgeOf = (key, fields) => ({ _tag: "PurgeRun", key, parent: null, endedBy: 0, at: 0, ...fields })

  test("lets either a resume or a restart have a failed run, whichever comes first", function* (store) {
    yield* store.commit([...fail("r"), ...fail("s")])
    expect(
      yield* commitNamed(store, {
        restartFirst: restart("r"),
        resumeSecond: reopen("r"),
        resumeFirst: reopen("s"),
        restartSecond: restart("s")
      })
    ).toEqual({ restartFirst: true, resumeSecond: false, resumeFirst: true, restartSecond: false })
    yield* store.claim(b)
    yield* store.commit([advance("s", { worker: "b", token: "b1", position: 3, ending })])
    expect(yield* store.commit([restart("s")])).toEqual([false])
  })

  test("reopens a run with all of its descendants, or none of them", function* (store) {
    yield* store.commit([...fail("r"), ...fail("kept"), ...fail("gone"), ...fail("replaced")])
    yield* store.commit([purgeOf("gone"), restart("replaced")])
    expect(
      yield* commitNamed(store, {
        withPurged: reopen("r", "kept", "gone"),
        withReplaced: reopen("r", "kept", "replaced")
      })
    ).toEqual({ withPurged: false, withReplaced: false })
    const statuses = Effect.map(store.runsByKey(["r", "kept"]), (runs) => runs.map(({ status }) => status))
    expect(yield* statuses).toEqual(["failed", "failed"])
    yield* store.commit([reopen("r", "kept")])
    expect(yield* statuses).toEqual(["running", "running"])
  })

  test("neither purges nor times out a run by what it was before a resume", function* (store) {
    const timeOut = { _tag: "EndRun", key: "r", at: 9, ending, outbox: [], deadline: 5 }
    yield* store.commit([...fail("r", { deadline: 5 }), reopen("r")])
    expect(
      yield* commitNamed(store, {
        oldTimeout: timeOut,
        ending: { ...timeOut, deadline: undefined },
        purge: purgeOf("r")
      })
    ).toEqual({ oldTimeout: false, ending: true, purge: false })
  })

  test("takes a parent from its owner when its child is purged", function* (store) {
    const link = { parent: { key: "r", task: 1, attached: true }, parentToken: a.token }
    yield* store.commit([create("r", { claim: a, wakeAt: 99 }), ...fail("c", link)])
    expect(
      yield* commitNamed(store, { purge: purgeOf("c", { parent: "r" }), childOfOldOwner: create("again", link) })
    ).toEqual({ purge: true, childOfOldOwner: false })
    expect((yield* store.claim(b)).runs).toMatchObject([{ run: { key: "r" } }])
  })

  test("keeps a purged run's held task, which fills its limit, until its worker or a rescuer ends it", function* (store) {
    const limit = { name: "one", concurrency: 1, spacing: 0, suspects: null }
    const terminate = { _tag: "EndRun", key: "r", at: 0, ending: { status: "terminated", outcome: "{}" }, outbox: [] }
    const end = { _tag: "EndTask", key: "r", id: 1, token: a.token, seen: null, hasLimit: true, at: 0, message: "{}" }
    yield* store.commit([...withTasks(task(1, { claim: a, limit }), task(2)), worker("a", 100)])
    yield* store.commit([create("s", { claim: a }), advance("s", { addTasks: [task(3, { run: "s", limit })] })])
    expect(yield* commitNamed(store, { terminate, purge: purgeOf("r") })).toEqual({ terminate: true, purge: true })
    expect({ tasks: ids(yield* store.tasksOf("r")), claimed: (yield* store.claim(b)).tasks }).toEqual({
      tasks: [1],
      claimed: []
    })
    expect((yield* store.overdue("a", 0, 9)).cancelled).toEqual([{ run: "r", id: 1 }])
    yield* TestClock.adjust(100)
    expect((yield* store.overdue("b", 100, 9)).tasks).toMatchObject([{ task: { run: "r", id: 1 } }])
    expect(yield* store.commit([end])).toEqual([true])
    expect({ tasks: yield* store.tasksOf("r"), messages: yield* store.messages("r", 0) }).toEqual({
      tasks: [],
      messages: []
    })
    expect(ids((yield* store.claim(b, { now: 100 })).tasks)).toEqual([3])
  })

  test("lets tasks through a limit as far as its concurrency and its rate allow, and others past it", function* (store) {
    const [two, slow] = [
      { name: "two", concurrency: 2, spacing: 0, suspects: null },
      { name: "slow", concurrency: null, spacing: 100, suspects: null }
    ]
    const tasks = [two, two, two, slow, slow, null].map((limit, index) => task(index + 1, { limit, dueAt: index }))
    yield* store.commit(withTasks(...tasks))
    const claims = yield* Effect.forEach([a, b], (claim) => store.claim(claim, { now: 10 }), { concurrency: 2 })
    expect(claims.flatMap(({ tasks }) => ids(tasks)).sort()).toEqual([1, 2, 4, 6])
    expect(yield* store.claim(a, { now: 109 })).toMatchObject({ tasks: [], nextDueAt: 110 })
    const [first] = yield* store.tasksOf("r")
    yield* store.commit([endTask(1, first.claim.token, { hasLimit: true })])
    expect(ids((yield* store.claim(b, { now: 110 })).tasks)).toEqual([3, 5])
  })

  test("gives a pinned task to its worker alone, and finds it overdue once that has gone", function* (store) {
    yield* store.commit([
      ...withTasks(task(1, { pin: "a", activity: "Other" }), task(2, { pin: "b" })),
      worker("b", 100)
    ])
    expect({ claimed: ids((yield* store.claim(a)).tasks), overdue: (yield* store.overdue("a", 0, 9)).tasks }).toEqual({
      claimed: [1],
      overdue: []
    })
    yield* TestClock.adjust(100)
    expect((yield* store.overdue("a", 100, 9)).tasks).toMatchObject([
      { task: { id: 2 }, holder: { id: "b", alive: false } }
    ])
  })

  test("makes a task due when asked, names its lists, and keeps the newest tally of a minute", function* (store) {
    const tally = (counts) => ({ ...worker("a", null), tallies: [{ minute: 60_000, counts }] })
    yield* store.commit([...withTasks(task(1, { dueAt: 900 }), task(2, { taskList: "other" })), tally("old")])
    yield* store.commit([advance("r", { hastenTasks: [{ id: 1, deadline: 5 }] }), tally("new")])
    expect((yield* store.taskLists()).toSorted()).toEqual(["list", "other"])
    expect(ids((yield* store.claim(a)).tasks)).toEqual([1])
    expect({ all: yield* store.tallies(0), later: yield* store.tallies(60_001) }).toEqual({
      all: [{ worker: "a", minute: 60_000, counts: "new" }],
      later: []
    })
  })

  test("numbers the batches of a run's feeds in order, takes each once, and pages them by size", function* (store) {
    yield* store.commit(withTasks(task(1, { claim: a }), task(2, { claim: b })))
    const writes = {
      first: append(1, a, 0),
      ofOtherTask: append(2, b, 0),
      repeat: append(1, a, 0),
      next: append(1, a, 1)
    }
    expect(yield* commitNamed(store, writes)).toEqual({ first: true, ofOtherTask: true, repeat: true, next: true })
    expect(
      yield* commitNamed(store, { repeat: append(2, b, 0), nextOfOtherWorker: append(1, b, 2), next: append(2, b, 1) })
    ).toEqual({ repeat: true, nextOfOtherWorker: false, next: true })
    const texts = (from, bytes) =>
      Effect.map(store.feedBatches("r", from, bytes), (rows) => rows.map(({ text }) => text))
    expect({
      all: yield* texts(0, 99),
      some: yield* texts(1, 19),
      one: yield* texts(3, 0),
      none: yield* texts(4, 99)
    }).toEqual({
      all: ["1/0", "2/0", "1/1", "2/1"],
      some: ["2/0", "1/1"],
      one: ["2/1"],
      none: []
    })
    expect((yield* store.progressions(["r"])).get("r").feedBatches).toBe(4)
  })

  test("gives each attempt of a step a higher number in its feeds, and refuses the one before", function* (store) {
    yield* store.commit([...withTasks(task(1, { claim: a }), task(2, { claim: a })), append(1, a, 0)])
    yield* store.commit([advance("r", { removeTasks: [1], addTasks: [task(3, { claim: b })] })])
    const writes = {
      oldAttempt: append(1, a, 1),
      otherStep: append(2, a, 0, { bytes: 0 }),
      retry: append(3, b, 0, { step: 1, bytes: 0 }),
      nextOfRetry: append(3, b, 1, { step: 1 })
    }
    expect(yield* commitNamed(store, writes)).toEqual({
      oldAttempt: false,
      otherStep: true,
      retry: true,
      nextOfRetry: true
    })
    expect(yield* store.feedBatches("r", 0, 99)).toEqual([
      { run: "r", number: 0, step: 1, attempt: 1, task: 1, serial: 0, bytes: 10, text: "1/0" },
      { run: "r", number: 1, step: 1, attempt: 2, task: 3, serial: 0, bytes: 10, text: "3/0" },
      { run: "r", number: 2, step: 1, attempt: 2, task: 3, serial: 1, bytes: 20, text: "3/1" }
    ])
  })

  test("refuses a batch past the limit or after an ending, also once resumed, and purges all", function* (store) {
    const end = { _tag: "EndRun", key: "r", at: 0, ending: { status: "terminated", outcome: "no" }, outbox: [] }
    const reopen = { _tag: "ReopenRun", ...reopening("r"), position: 1, at: 0, descendants: [] }
    yield* store.commit([...withTasks(task(1, { claim: a })), advance("r", { cancelTasks: [1] })])
    const [large, pastLimit, small] = [64 * 2 ** 20 - 20, 21, 10].map((bytes, serial) =>
      append(1, a, serial, { bytes })
    )
    expect(yield* commitNamed(store, { large, pastLimit, small, end, afterEnd: append(1, a, 3) })).toEqual({
      large: true,
      pastLimit: false,
      small: true,
      end: true,
      afterEnd: false
    })
    expect(yield* store.commit([reopen])).toEqual([true])
    expect(yield* store.commit([append(1, a, 3)])).toEqual([false])
    yield* store.commit([end, { _tag: "PurgeRun", key: "r", parent: null, endedBy: 0, at: 0 }])
    expect(yield* store.feedBatches("r", 0, 0)).toEqual([])
  })

  test("frees the id of an ended run when it is replaced or purged", function* (store) {
    const purge = { _tag: "PurgeRun", key: "r", parent: null, endedBy: 0, at: 0 }
    const replace = create("s", { id: "r", replaces: { key: "r", status: "succeeded", endedAt: 0 } })
    const [saveWorker, start, addTask] = withTasks(task(1))
    expect(yield* commitNamed(store, { saveWorker, start, addTask, purge, replace })).toEqual({
      saveWorker: true,
      start: true,
      addTask: true,
      purge: false,
      replace: false
    })
    yield* store.commit([advance("r", { ending })])
    expect(yield* store.commit([replace])).toEqual([true])
    expect(ids(yield* store.listRuns({ limit: 9 }))).toEqual(["r", "r~r"])
    expect(yield* commitNamed(store, { purge, sameId: create("t", { id: "r~r" }) })).toEqual({
      purge: true,
      sameId: true
    })
    expect({
      runs: yield* store.runsByKey(["r"]),
      history: yield* store.history("r", 0),
      tasks: yield* store.tasksOf("r")
    }).toEqual({ runs: [], history: [], tasks: [] })
  })
})
