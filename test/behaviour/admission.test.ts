// What each engine refuses to store, and what it hides once it is stored.
import { SqliteClient } from "@effect/sql-sqlite-node"
import { Deferred, Effect, Fiber, Layer, Logger, ManagedRuntime, Option, Redacted, Stream } from "effect"
import { Diagnosis, Engine, Runs, Schedules, Worker } from "effect-pulse"
import * as Outbox from "effect-pulse/Outbox"
import * as Postgres from "effect-pulse/Postgres"
import * as Sqlite from "effect-pulse/Sqlite"
import * as Temporal from "effect-pulse/Temporal"
import { TestEngine } from "effect-pulse/testing"
import { SqlClient } from "effect/sql"
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { afterAll, describe, expect, inject, it } from "vitest"
import * as elsewhere from "../../dist/runtime/contract/untyped.js"
import { Engine as EngineService } from "../../src/runtime/contract/service.ts"
import * as inProcess from "../../src/runtime/contract/untyped.ts"
import { runPulse } from "../support/command.ts"
import { newSchema } from "../support/stores.ts"
import { recordLogs } from "../support/world.ts"
import * as App from "./admission.ts"

const { ada, refusalOf, secret } = App
const folder = mkdtempSync(`${tmpdir()}/pulse-`)
afterAll(() => rmSync(folder, { recursive: true }))

const key = btoa("k".repeat(32))
const encryption = { keys: [{ id: "a", key: Redacted.make(key) }] }
const worker = (options) => Worker.layer({ ...options, handlers: [...App.handlers, ...options.handlers] })

const engines = {
  memory: () => ({ worker, engine: Engine.layerMemory }),
  SQLite: (more, name) => ({ worker, engine: Sqlite.layer({ filename: `${folder}/${name}.db`, ...more }) }),
  PostgreSQL: (more) => ({
    worker,
    engine: Postgres.layer({ url: inject("postgresUrl"), schema: newSchema(), ...more })
  }),
  Temporal: (more) => ({
    worker: (options) => Temporal.layerWorker({ ...options, workflows: new URL("admission.ts", import.meta.url) }),
    engine: Temporal.layer({ address: inject("temporalAddress"), namespace: "encrypted", ...more })
  })
}

/** An app with a worker and an outbox. `acted` has what its handlers were given. */
const open = (name, taskList, more = {}) => {
  const [acted, logs, place] = [[], recordLogs(), engines[name](more, taskList)]
  const act = (what, then = Effect.void) =>
    Effect.andThen(
      Effect.sync(() => acted.push(what)),
      then
    )
  const handlers = [
    App.Login.implement(({ password }) => act(Redacted.value(password))),
    App.Issue.implement(() => act("issue", Effect.succeed(ada().password))),
    App.Check.implement(() => act("check", new App.Rejected({ tried: ada().password }))),
    App.Poll.implement((_, { heartbeat }) =>
      act("poll", Effect.andThen(heartbeat({ page: 7, cursor: ada().password }, { flush: true }), Effect.never))
    ),
    App.Remove.implement(({ id }) => act(id))
  ]
  const runtime = ManagedRuntime.make(
    Layer.merge(place.worker({ taskList, handlers, shutdownGrace: 0, cachedRuns: 0 }), Outbox.layer()).pipe(
      Layer.provideMerge([place.engine, SqliteClient.layer({ filename: ":memory:" })]),
      Layer.provideMerge(logs.layer)
    )
  )
  afterAll(() => runtime.dispose())
  return { acted, logs, run: runtime.runPromise }
}

const each = (calls, f = refusalOf) =>
  Effect.all(Object.fromEntries(Object.entries(calls).map(([name, call]) => [name, f(call)])))
const allMatching = (names, pattern) => Object.fromEntries(names.map((name) => [name, expect.stringMatching(pattern)]))
const inClear = /has a Redacted, which this engine would store in clear\. Pass a reference.*option encryption\./

describe.each(Object.keys(engines))("on %s without encryption", (name) => {
  const taskList = `plain-${name}`
  const { acted, run } = open(name, taskList)

  it("refuses a body's secrets, rounded numbers and unknown options before anything acts", async () => {
    expect({ ...(await run(App.Tries.execute(undefined, { taskList }))), acted }).toEqual({
      ...allMatching(["payload", "result", "error", "checkpoint", "child", "job", "signal", "state"], inClear),
      number: expect.stringContaining('its payload has an integer beyond 2^53 at ["id"]'),
      option: expect.stringContaining('no option "atMostOnse". Did you mean "atMostOnce"?'),
      childOption: expect.stringContaining('no option "detatched". Did you mean "detached"?'),
      acted: []
    })
  })

  it("refuses a secret from outside, and a request whose reply would hold one", async () => {
    const calls = {
      start: App.Account.start(ada()),
      result: App.Mint.execute(),
      job: App.Login.start(ada()),
      checkpoint: App.Poll.start(),
      signal: App.Rotated.send("a", ada()),
      startOrSignal: App.Idle.startOrSignal(undefined, { id: "a", signal: App.Rotated, value: ada() }),
      request: App.Swap.execute("a", ada()),
      answer: App.Reveal.execute("a"),
      schedule: Schedules.create("a", { workflow: App.Account, cron: "@daily", payload: ada() }),
      outboxStart: Outbox.start(App.Account, ada()),
      outboxSignal: Outbox.signal(App.Rotated, "a", ada())
    }
    expect(await run(each(calls))).toEqual(allMatching(Object.keys(calls), inClear))
  })

  it("refuses an operator's secret that a run does not wait for yet", async () => {
    const [id, value] = [`${taskList} early`, { user: "ada", password: secret }]
    await run(App.Idle.start(undefined, { id, taskList }))
    // The built modules have not seen the app's definitions, like another process. Memory has no other process.
    const { sendUntyped, untypedRequest } = name === "memory" ? inProcess : elsewhere
    if (name !== "memory")
      await expect
        .poll(
          async () => (await run(EngineService.use((engine) => engine.publications))).map((each) => each.taskList),
          { timeout: 30_000 }
        )
        .toContain(taskList)
    const calls = {
      signal: sendUntyped(id, "Rotated", value, {}),
      request: untypedRequest(id, "Swap", value, {}),
      other: sendUntyped(id, "Other", "visible", {})
    }
    expect(await run(each(calls))).toEqual({ ...allMatching(["signal", "request"], inClear), other: "taken" })
  })

  it("refuses to start or change a run inside the app's transaction", async () => {
    const [id, other] = [`${taskList} open`, `${taskList} other`]
    const calls = {
      start: App.Idle.start(undefined, { id: other }),
      execute: App.Idle.execute(undefined, { id: other }),
      job: App.Remove.start({ id: 1 }, { id: other }),
      startOrSignal: App.Idle.startOrSignal(undefined, { id: other, signal: App.Poke, value: undefined }),
      signal: App.Poke.send(id),
      request: App.Ping.execute(id),
      cancel: Runs.cancel(id),
      terminate: Runs.terminate(id),
      resume: Runs.resume(id),
      retryNow: Runs.retryNow(id),
      schedule: Schedules.create(other, { workflow: App.Idle, cron: "@daily" })
    }
    const sql = await run(SqlClient.SqlClient)
    await run(App.Idle.start(undefined, { id, taskList }))
    expect({
      ...(await run(sql.withTransaction(each(calls)))),
      inSavepoint: await run(sql.withTransaction(sql.withTransaction(refusalOf(calls.start)))),
      status: (await run(sql.withTransaction(Runs.describe(id)))).status,
      other: await run(refusalOf(Runs.describe(other)))
    }).toEqual({
      ...allMatching(
        [...Object.keys(calls), "inSavepoint"],
        /inside a SQL transaction.*Use Outbox\.start.*after the commit/
      ),
      status: "running",
      other: expect.stringContaining("does not exist")
    })
    await run(Effect.andThen(sql.withTransaction(Outbox.signal(App.Poke, id)), App.Idle.result(id)))
  })

  it("takes a start after the commit, and from a fiber that outlives its transaction", async () => {
    const program = Effect.gen(function* () {
      const [sql, ended, said] = [yield* SqlClient.SqlClient, yield* Deferred.make(), {}]
      const start = refusalOf(App.Remove.start({ id: 2 }, { taskList }))
      const late = yield* sql.withTransaction(
        Effect.andThen(
          sql.afterCommit(Effect.map(start, (words) => (said.afterCommit = words))),
          Effect.forkDetach(Effect.andThen(Deferred.await(ended), start))
        )
      )
      yield* Deferred.succeed(ended, undefined)
      return { ...said, late: yield* Fiber.join(late) }
    })
    expect(await run(program)).toEqual({ afterCommit: "taken", late: "taken" })
  })
})

describe.each(["SQLite", "PostgreSQL", "Temporal"])("on %s with encryption", (name) => {
  const [taskList, id] = [`sealed-${name}`, `account ${name}`]
  const { acted, logs, run } = open(name, taskList, { encryption })

  it("passes secrets on, shows none, and gives an export that replays", async () => {
    await run(Outbox.start(App.Account, ada(), { id, taskList }))
    const swap = Effect.retry(App.Swap.execute(id, ada()), {
      while: ({ reason }) => reason._tag === "NotFound",
      times: 200
    })
    const answer = await run(Effect.delay(swap, 100))
    await run(App.Rotated.send(id, ada()))
    const [result, state] = [await run(App.Account.result(id)), Option.getOrThrow(await run(App.Current.get(id)))]
    expect({ acted, given: [answer, result, state.password].map(Redacted.value) }).toEqual({
      acted: [secret, "poll", "check", secret, "issue"],
      given: [secret, secret, secret]
    })

    const views = await run(
      Effect.all({
        description: Runs.describe(id),
        history: Runs.history(id),
        followed: Stream.runCollect(Runs.follow(id)),
        exported: Runs.exportHistory(id),
        findings: Diagnosis.ofRun(id)
      })
    )
    const children = views.history.flatMap((event) => (event._tag === "ChildRequested" ? Runs.history(event.id) : []))
    expect(JSON.stringify([views, await run(Effect.all(children)), logs.lines])).not.toContain(secret)
    expect(views.description.payload).toEqual({ user: "ada", password: "<redacted>" })
    expect(logs.lines.join()).toMatch(/last checkpoint: .*7.*<redacted>/)
    await Effect.runPromise(
      Effect.provide(TestEngine.replay(App.handlers, JSON.stringify(views.exported)), Logger.layer([]))
    )
  })

  if (name === "SQLite")
    it("prints no secret in any command", async () => {
      const env = { PULSE_KEYS: `a:${key}`, PULSE_DB: `${folder}/${taskList}.db` }
      await run(App.Mint.execute(undefined, { id: "mint", taskList }))
      const commands = [
        ["show", id],
        ["show", id, "--json"],
        ["export", id],
        ["state", id, "Current"],
        ["start", "Mint", "--id", "mint", "--task-list", taskList, "--wait"]
      ]
      for (const words of commands) {
        const { output } = await runPulse(words, env)
        expect({ words, isHidden: output.includes("<redacted>"), isShown: output.includes(secret) }).toEqual({
          words,
          isHidden: true,
          isShown: false
        })
      }
    })
})
