// Values near their limit, in bulk. Backslashes double each time that they are escaped, and encryption adds a third.
import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { toCipher } from "../../src/encryption/cipher.ts"
import { makeKeyring } from "../../src/encryption/Keyring.ts"
import { claimedMessages, pageBytes } from "../../src/runtime/engine/store/Store.ts"
import { withEncryption } from "../../src/stores/withEncryption.ts"
import { encryption } from "../fixtures/features.ts"
import { stores } from "../support/stores.ts"
import * as Writes from "../support/writes.ts"

const mebibyte = 2 ** 20
const jsonOf = (bytes) => JSON.stringify({ value: "\\".repeat(bytes / 2 - 6) })
const large = jsonOf(2 * mebibyte)
const range = (count) => Array.from({ length: count }, (_, index) => index)
const owner = { worker: "gone", token: "one" }

const create = (key, claim = owner) => ({ ...Writes.create(key, { claim, wakeAt: claim ? null : 0 }), event: "{}" })
const advance = (key, fields) => Writes.advance(key, { ...owner, seen: 0, ...fields })
const task = (id, fields) => ({
  ...{
    run: "r",
    id,
    taskList: "list",
    activity: "Work",
    dueAt: 0,
    deadline: null,
    deadlineAfterClaim: null,
    startWithin: null,
    priority: 3,
    fairness: 0
  },
  ...{ claim: null, startedAt: null, cancelled: false, limit: null, pin: null, spec: large, progress: null, ...fields }
})
const request = {
  ...{ claim: { worker: "new", token: "two" }, now: 100, taskList: "list", workflows: ["Flow"], activities: ["Work"] },
  ...{
    maxRuns: 100,
    slots: 100,
    maxBytes: 4 * pageBytes,
    runsDueAgainAt: 1000,
    jobs: [],
    slotless: [],
    starved: [],
    paused: [],
    repeated: false
  }
}

const encrypted = (make) =>
  Effect.zipWith(make, makeKeyring(encryption), (store, keyring) => withEncryption(store, toCipher(keyring)))
const makers = {
  SQLite: stores.SQLite,
  PostgreSQL: stores.PostgreSQL,
  "PostgreSQL, encrypted": encrypted(stores.PostgreSQL)
}

describe.each(Object.keys(makers))("on %s", (name) => {
  const test = (title, body) => it.effect(title, () => Effect.flatMap(makers[name], Effect.fnUntraced(body)))

  test("claims a full budget of tasks", function* (store) {
    yield* store.commit([create("r")])
    yield* store.commit([advance("r", { addTasks: range(10).map((id) => task(id)) })])
    const claims = yield* Effect.replicateEffect(store.claim(request), 2)
    const whole = claims.flatMap(({ tasks }) => tasks.filter(({ spec }) => spec === large))
    expect(whole.map(({ id }) => id)).toEqual(range(10))
  })

  test("claims runs that each bring the most messages", function* (store) {
    const [keys, message] = [range(40).map(String), jsonOf(6000 + 2000 * Number(!name.endsWith("encrypted")))]
    const posts = (key) => Array(claimedMessages.count).fill({ _tag: "Post", key, at: 0, message })
    yield* store.commit(keys.flatMap((key) => [create(key, null), ...posts(key)]))
    const count = (found) => found.flatMap(({ messages }) => messages.filter((row) => row.message === message)).length
    const { runs } = yield* store.claim(request)
    expect({ claimed: count(runs), unread: count([...(yield* store.unread(keys)).values()]) }).toEqual({
      claimed: 800,
      unread: 800
    })
  })

  test("reads many outcomes, and one event that holds many values", function* (store) {
    const [keys, event] = [range(12).map(String), jsonOf(18 * mebibyte)]
    yield* store.commit([...keys, "r"].map((key) => create(key)))
    const outcomeOf = (key) => (Number(key) < 10 ? large : "{}")
    yield* store.commit(keys.map((key) => advance(key, { ending: { status: "succeeded", outcome: outcomeOf(key) } })))
    yield* store.commit([advance("r", { events: [event] })])
    const runs = yield* store.runsByKey(keys)
    expect({
      outcomes: runs.filter(({ detail, key }) => detail === outcomeOf(key)).length,
      isEventWhole: (yield* store.history("r", 1, Infinity, pageBytes))[0] === event
    }).toEqual({ outcomes: 12, isEventWhole: true })
  })

  test("gives the tasks that are pinned to a dead worker in pages", function* (store) {
    yield* store.commit([create("r")])
    yield* store.commit([advance("r", { addTasks: range(4).map((id) => task(id, { pin: "gone" })) })])
    expect((yield* store.overdue("new", 100, 500)).tasks.map(({ task }) => task.id)).toEqual([0, 1])
  })
})
