// The command. Some cases run it as a process, for its exit codes and for what it learns from other processes.
import { existsSync, readdirSync } from "node:fs"
import { DatabaseSync } from "node:sqlite"
import { Effect, Layer, Logger, ManagedRuntime, Schema } from "effect"
import { Activity, Runs, Worker, Workflow } from "effect-pulse"
import { TestEngine } from "effect-pulse/testing"
import { expect, inject, it, onTestFinished, vi } from "vitest"
import { publishedRequest } from "../../src/cli/definitions.ts"
import { Act, handlers as flows } from "../behaviour/workflows.ts"
import { engineFor } from "../support/app.ts"
import { busyShop, handlers, hostile } from "../support/busyShop.ts"
import { runPulse, spawnPulse } from "../support/command.ts"
import { folderWith } from "../support/files.ts"
import { run } from "../support/processes.ts"
import { newSchema } from "../support/stores.ts"

const commandOn = (env) => {
  const pulse = (...args) => runPulse(args, env)
  const spawned = (...args) => spawnPulse(args, env)
  return { pulse, spawned, json: async (...args) => JSON.parse((await pulse(...args, "--json")).output) }
}
const printing = (pattern, code = 0) => ({ code, output: expect.stringMatching(pattern) })
const withWorker = async (place, shop) => {
  const layer = Worker.layer({ identity: "shop-2", shutdownGrace: 0, handlers: handlers(shop) })
  const runtime = ManagedRuntime.make(Layer.provide(layer, [engineFor(place), Logger.layer([])]))
  onTestFinished(() => runtime.dispose())
  await runtime.runPromise(Effect.void)
}

it("lists, shows, diagnoses, exports and purges", async () => {
  const { json, pulse } = commandOn({ PULSE_DB: await busyShop() })
  const [first, second] = await json("list", "--limit", "2")
  expect({ firstId: first.id, next: (await json("list", "--after", first.key))[0] }).toEqual({
    firstId: "pay:lost",
    next: second
  })
  expect(await pulse("list", "--status", "failed", "--id-prefix", "order", "--since", "2h")).toEqual(
    printing(/^ID .*\norder:A-17 +Order +failed .*\n$/)
  )
  expect(await pulse("show", "order:A-17")).toEqual(
    printing(/attempt 2 failed.*HTTP_503.*received signal Approved.*HEARTBEAT_TIMEOUT.*as compensation/s)
  )
  expect(await pulse("show", "ask")).toEqual(printing(/Waiting for signal Approved\n$/))
  expect((await pulse("show", hostile)).output).not.toContain("\u001b")
  expect(await pulse("diagnose", "order:A-17")).toEqual(printing(/^NOT_RETRIED\n.*\n {2}Fix: .*HTTP_422/, 1))
  expect(await pulse("diagnose", "ask")).toEqual(printing(/^No findings.\nWaiting for signal Approved/))
  expect(await pulse("diagnose", "pay:fine")).toEqual(printing(/^No findings/))
  expect(await pulse("schedules")).toEqual(
    printing(/invoices +Invoice +0 2 1 1 \* +Europe\/Berlin +\d+-01-01T02:00:00\+01:00/)
  )
  await Effect.runPromise(TestEngine.replay(handlers(), (await pulse("export", "order:A-17")).output))
  expect({
    olderThanADay: await json("purge", "--older-than", "1d"),
    purgedMost: (await json("purge", "--older-than", "0s")).purged > 70
  }).toEqual({ olderThanADay: { purged: 0, kept: 0 }, purgedMost: true })
})

it("signals, resumes and ends runs beside a worker", async () => {
  const filename = await busyShop()
  const { json, pulse, spawned } = commandOn({ PULSE_DB: filename })
  await withWorker({ filename })
  expect(await pulse("task-lists")).toEqual(printing(/default +0 .*shop-2 \(0\/100\)\ndefualt +1 .*none/))
  expect(await pulse("diagnose", "--task-list", "defualt")).toEqual(
    printing(/MISSING_POLLERS.*Workers serve "default"/s, 1)
  )
  const following = spawned("show", "ask", "--follow")
  expect(await spawned("signal", "ask", "Approved", '{"by":"ops"}')).toEqual(printing(/Sent/))
  expect(await following).toEqual(printing(/succeeded with "ops"\n$/))
  expect(await pulse("resume", "order:A-17")).toEqual(printing(/compensation has undone/, 1))
  const { ids, refused } = await json("resume", "--workflow", "Pay", "--since", "10m")
  expect({ ids: ids.length, refused }).toEqual({ ids: 15, refused: [] })
  expect(await pulse("show", ids[0], "--follow")).toEqual(printing(/resumed.*attempt 5 succeeded/s))
  expect(await pulse("terminate", "pay:lost", "--note", "typo")).toEqual(printing(/Terminated/))
  expect(await spawned("cancel", "pay:lost")).toEqual(printing(/had ended/, 1))
})

it("starts runs and skips a backoff on PostgreSQL", async () => {
  const place = { url: inject("postgresUrl"), schema: newSchema() }
  const { json, pulse, spawned } = commandOn({ PULSE_DB: place.url, PULSE_SCHEMA: place.schema })
  expect(await pulse("list")).toEqual(printing(/does not exist/, 4))
  const shop = { isDown: false }
  await withWorker(place, shop)
  expect(await spawned("start", "Pay", '"quick"', "--wait")).toEqual({ code: 0, output: '"paid"\n' })
  const debounced = (...flags) => pulse("start", "Pay", '"quick"', "--id", "edited", ...flags)
  expect({
    first: await debounced("--debounce", "1h"),
    last: await debounced("--debounce", "10ms", "--debounce-at-most", "1h", "--wait"),
    half: await debounced("--debounce-at-most", "1h")
  }).toEqual({
    first: { code: 0, output: "edited\n" },
    last: { code: 0, output: '"paid"\n' },
    half: printing(/needs --debounce/, 2)
  })
  // With no attempt that succeeds, the run outlasts the commands that follow.
  shop.isDown = true
  expect(await json("start", "Pay", '"flaky"', "--id", "slow")).toEqual({ id: "slow" })
  await vi.waitUntil(async () => (await pulse("retry-now", "slow")).code === 0, { timeout: 20_000 })
  expect(await pulse("cancel", "slow")).toEqual(printing(/being cancelled/))
  expect(await pulse("show", "slow", "--follow")).toEqual(printing(/is retried now.*was cancelled/s, 1))
})

it("starts a run with a priority and a fairness key, and refuses a priority that does not exist", async () => {
  const { json, pulse } = commandOn({ PULSE_DB: await busyShop() })
  await pulse("start", "Pay", '"quick"', "--id", "urgent", "--priority", "1", "--fairness", "acme")
  expect(await json("show", "urgent")).toMatchObject({ priority: 1, fairness: "acme" })
  expect(await pulse("show", "urgent")).toEqual(printing(/priority 1, fairness "acme"/))
  expect(await pulse("start", "Pay", '"quick"', "--priority", "0")).toEqual(printing(/from 1 \(first\) to 5/, 2))
})

it("sends requests, reads states, selects by label and steers schedules", async () => {
  const filename = `${folderWith()}/pulse.db`
  const { json, pulse, spawned } = commandOn({ PULSE_DB: filename })
  const act = Act.implement(() => Effect.succeed(""))
  const runtime = ManagedRuntime.make(
    Layer.provide(Worker.layer({ handlers: [...flows, act] }), engineFor({ filename }))
  )
  onTestFinished(() => runtime.dispose())
  await runtime.runPromise(Effect.void)
  await pulse("start", "Tab", '{"tag":"t","sum":0}', "--id", "tab", "--label", "tenant=a=b", "--label", "region=eu")
  expect(await pulse("update", "tab", "Add", "--", "-1")).toEqual(printing(/SoldOut/, 1))
  const following = spawned("state", "tab", "Stage", "--follow")
  expect(await spawned("update", "tab", "Add", "10", "--key", "k")).toEqual({ code: 0, output: "10\n" })
  expect({ followed: await following, state: await json("state", "tab") }).toEqual({
    followed: printing(/10\n$/),
    state: { Stage: 10 }
  })
  expect(await pulse("state", "tab", "Typo")).toEqual(printing(/has not set/, 1))
  expect(await pulse("list", "--label", "tenant=a=b", "--label", "region=eu")).toEqual(printing(/\ntab +Tab/))
  expect(await pulse("list", "--label", "tenant")).toEqual(printing(/NAME=VALUE/, 2))

  const create = (...flags) =>
    pulse("schedules", "create", "s", "Call", '{"tag":"","does":[]}', "--cron", "@yearly", ...flags)
  expect({ abbreviatedZone: await create("--time-zone", "BST"), valid: await create() }).toEqual({
    abbreviatedZone: printing(/abbreviation.*Europe.London/, 2),
    valid: printing(/Stored/)
  })
  await pulse("schedules", "pause", "s")
  expect(await pulse("schedules")).toEqual(printing(/\ns +Call +@yearly +UTC +paused/))
  expect(await pulse("schedules", "trigger", "s")).toEqual(printing(/^s@.*Z\n$/))
  expect(await json("schedules", "backfill", "s", "--from", "2020-01-01", "--to", "2020-06-01")).toEqual({
    name: "s",
    ids: ["s@2020-01-01T00:00:00Z"]
  })
  await pulse(
    "schedules",
    "create",
    "past",
    "Call",
    "--unchecked",
    "--every",
    "90m",
    "--from",
    "2020-01-01",
    "--until",
    "2020-01-31"
  )
  expect(await pulse("schedules")).toEqual(printing(/\npast +Call +every 1h 30m +UTC +finished/))
  await runtime.dispose()
  await pulse("schedules", "create", "j", "Act", '{"tag":"","does":[]}', "--job", "--cron", "@yearly")
  await pulse("schedules", "trigger", "j")
  expect({ paused: await pulse("schedules", "pause", "j"), skipped: await pulse("schedules", "skip", "j") }).toEqual({
    paused: printing(/^Paused. 1 run will still start/),
    skipped: printing(/^Skipped 1 run/)
  })
  expect(await json("show", "schedule:j")).toMatchObject({ payload: { start: { workflow: "Act", job: {} } } })
  expect(await pulse("schedules", "unpause", "none")).toEqual(printing(/does not exist/, 3))
})

it("names what is wrong with its input, and creates nothing", async () => {
  const { pulse, spawned } = commandOn({})
  const folder = folderWith()
  expect(await spawned("list", "--db", `${folder}/typo.db`)).toEqual(
    printing(/^The SQLite file .*typo.db" does not exist/, 4)
  )
  expect({ files: readdirSync(folder), hasDefaultStore: existsSync("pulse.db") }).toEqual({
    files: [],
    hasDefaultStore: false
  })
  expect(await pulse("list")).toEqual(printing(/--db or PULSE_DB/, 2))
  expect(await spawned("list", "--db", "mysql://me:secret@host/db")).toEqual({
    code: 2,
    output: expect.not.stringContaining("secret")
  })
  expect(await pulse("resume", "--id-prefix", "")).toEqual(printing(/not empty/, 2))
  expect(await pulse("list", "--since", "2026-02-31")).toEqual(printing(/Expected: a time/, 2))
  expect(await pulse("purge", "--older-than", "30")).toEqual(printing(/Expected: a duration/, 2))
  expect(await spawned("show", "nobody", "--db", await busyShop())).toEqual(printing(/^Run "nobody" does not exist/, 3))
})

it("prints what a policy file does, or what is wrong with it", async () => {
  const { json, pulse } = commandOn({})
  const folder = folderWith({
    "a.json": '{ "delay": "2s", "maxDelay": 5000, "retryableErrorCodes": [401, 404] }',
    "b.json": '{ "dealy": 1 }'
  })
  const { decisions, waits } = await json("policy", "check", `${folder}/a.json`)
  expect(waits).toEqual([2000, 4000, 5000].map((min) => ({ min, max: min + 500 })))
  expect(decisions).toEqual(
    expect.arrayContaining([
      { failure: "HTTP_401", retry: true, rule: 3 },
      { failure: "HTTP_404", retry: false, rule: 1 }
    ])
  )
  expect(await pulse("policy", "check", `${folder}/b.json`)).toEqual(printing(/b.json.*unknown key "dealy"/, 2))
})

it("says in one line that Node is too old", async () => {
  const old = 'data:text/javascript,Object.defineProperty(process.versions,"node",{value:"20.11.0"})'
  expect(await run("node", ["--import", old, "bin/pulse.js"])).toEqual({
    code: 2,
    output: "pulse needs Node.js 22.19 or newer, and this is 20.11.0.\n"
  })
})

it("leads from a failing activity to its runs, and prints errors as JSON", async () => {
  const { json, pulse } = commandOn({ PULSE_DB: await busyShop() })
  const { failed, retrying } = (await json("failures")).find(({ code }) => code === "HTTP_503")
  const found = await json("list", "--activity", "Charge", "--code", "503")
  expect({ found: found.length, foundAny: found.length > 0 }).toEqual({ found: failed + retrying, foundAny: true })
  expect(await pulse("list", "--id-contains", "A-17", "--task-list", "default")).toEqual(
    printing(/LAST FAILURE\ninvoice:A-17 .*\norder:A-17 .* Ship: HTTP_422\n$/)
  )
  expect((await json("list", "--waiting-on", "defualt")).map(({ id }) => id)).toEqual(["pay:lost"])
  expect((await json("resume", "--code", "HTTP_401")).ids).toEqual([hostile])

  const errors = await Promise.all([
    json("show", "nobody"),
    json("list", "--limit", "many"),
    json("list", "--db", "none.db"),
    json("resume")
  ])
  expect(errors.map(({ error }) => error)).toEqual([
    { _tag: "WorkflowError", id: "nobody", reason: "NotFound", message: 'Run "nobody" does not exist.' },
    { _tag: "UsageError", message: expect.stringContaining("--limit") },
    { _tag: "StoreError", message: expect.stringContaining("does not exist") },
    { _tag: "UsageError", message: expect.stringContaining("Give either") }
  ])
})

it.each([
  ["start", "Order"],
  ["signal", "ask", "Approved"],
  ["update", "ask", "Decide"],
  ["schedules", "create", "daily", "Order", "--cron", "@daily"]
])("refuses a number that JSON would round in pulse %s", async (...words) => {
  expect(await commandOn({}).pulse(...words, '{"id":1234567890123456789}')).toEqual(
    printing(/1234567890123456789 would be rounded to 1234567890123456800\. Write it in quotes/, 2)
  )
})

it("checks a deploy, and ends, dismisses and pauses by filters", async () => {
  const { json, pulse, spawned } = commandOn({ PULSE_DB: await busyShop() })
  expect(await spawned("check", "test/cli/deploy.ts")).toEqual(
    printing(
      /"ask"\n {2}Workflow "Ask" is not among.*Checked \d+ runs on "default".*Not checked: "defualt".*Checking: /s,
      1
    )
  )

  const lost = ["--task-list", "defualt"]
  expect(await pulse("terminate", ...lost)).toEqual(
    printing(/^This would terminate 1 run: "pay:lost".\nNothing has/, 1)
  )
  expect(await pulse("terminate", ...lost, "--yes")).toEqual(printing(/^Terminated 1 run/))
  expect(await json("count", "--status", "terminated", "--ended-since", "1m")).toEqual({ count: 1 })
  expect(await json("dismiss", "--code", "401", "--yes")).toEqual({ ids: [hostile], refused: [] })

  expect(await pulse("task-lists", "pause", "default", "--activity", "Chrage")).toEqual(
    printing(/^Paused .*\n.*misspelt/)
  )
  expect(await pulse("task-lists", "unpause", "default")).toEqual(
    printing(/^There is no pause of the task list "default".\nPaused since .*"Chrage" on "default"/, 1)
  )
})

it("starts runs, jobs and schedules by the definitions that workers have published", async () => {
  const filename = `${folderWith()}/pulse.db`
  const { pulse } = commandOn({ PULSE_DB: filename })
  const payload = { day: Schema.Date, note: Schema.optionalKey(Schema.String.annotate({ examples: ["hunter2"] })) }
  const settings = { atMostOnce: true, retry: "bank", timeouts: { startToClose: Infinity, heartbeat: 7000 } }
  const limit = { concurrency: 1, key: (tenant) => tenant }
  const version = (timeout) => [
    Workflow.make("Payroll", { payload, taskList: "payroll", timeout, priority: 2, labels: { team: "hr" } }).implement(
      () => Effect.void
    ),
    Workflow.make("Login", { payload: Schema.Redacted(Schema.String), taskList: "payroll" }).implement(
      () => Effect.void
    ),
    Activity.make("Wire", { payload: Schema.String, taskList: "payroll", ...settings, limit }).implement(
      () => Effect.void
    ),
    Workflow.make("Anywhere").implement(() => Effect.void)
  ]
  const serve = async (timeout) => {
    const worker = Worker.layer({ taskList: "payroll", handlers: version(timeout) })
    const runtime = ManagedRuntime.make(Layer.provide(worker, [engineFor({ filename }), Logger.layer([])]))
    onTestFinished(() => runtime.dispose())
    return runtime.runPromise(Effect.succeed(runtime))
  }
  const [old, next] = [await serve("1 hour"), await serve("2 hours")]
  const client = ManagedRuntime.make(engineFor({ filename }))
  onTestFinished(() => client.dispose())
  const refusals = [
    ["Payroll", { day: "2026-06-30" }, /2 versions of "Payroll", which differ in timeout/],
    ["Payroll", { day: "tomorrow" }, /does not fit.*"day"/],
    ["Payroll", { day: "2026-06-30", ntoe: "" }, /does not fit.*"ntoe"/],
    ["Payrol", null, /No worker has published.*They have "Anywhere", "Login", "Payroll"/],
    ["Anywhere", null, /would wait on the task list "default", but workers have it only on "payroll"/],
    ["Login", "hunter2", /would store in clear/],
    ["Wire", "acme", /is a function.*--limit-key/]
  ]
  for (const [workflow, payload, pattern] of refusals) {
    const request = publishedRequest({ workflow, payload, job: workflow === "Wire" }, {})
    expect((await client.runPromise(Effect.flip(request))).message).toMatch(pattern)
  }

  await old.dispose()
  await next.dispose()
  await (await serve("2 hours")).dispose()
  expect(await pulse("start", "Payroll", '{"day":"2026-06-30"}', "--id", "june")).toEqual(
    printing(/^june\nNo worker is running on "payroll"/)
  )
  expect(await client.runPromise(Runs.describe("june"))).toMatchObject({
    taskList: "payroll",
    priority: 2,
    labels: { team: "hr" },
    deadline: expect.closeTo(Date.now() + 7_200_000, -6)
  })
  await pulse("schedules", "create", "wire", "Wire", '"acme"', "--job", "--limit-key", "acme", "--cron", "@yearly")
  expect((await client.runPromise(Runs.describe("schedule:wire"))).payload.start).toEqual({
    workflow: "Wire",
    payload: "acme",
    taskList: "payroll",
    job: {
      atMostOnce: true,
      retry: "bank",
      timeouts: { heartbeat: 7000 },
      limit: { name: "Wire", concurrency: 1, key: "acme" }
    }
  })
  using database = new DatabaseSync(filename)
  const catalogs = database.prepare("SELECT catalog FROM v3_definitions").all()
  expect(catalogs).toEqual(Array(2).fill({ catalog: expect.not.stringContaining("hunter2") }))
})

it("starts a run in order, and shows whom it waits behind", async () => {
  const filename = `${folderWith()}/pulse.db`
  const { pulse } = commandOn({ PULSE_DB: filename })
  const first = Workflow.make("Post").start(undefined, { id: "first", inOrder: "account 7" })
  await Effect.runPromise(Effect.provide(first, engineFor({ filename })))
  await pulse("start", "Post", "--unchecked", "--id", "second", "--in-order", "account 7")
  expect(await pulse("show", "second")).toEqual(
    printing(/in order of "account 7".*Waiting for its turn, at place 2 in the line behind "first" \(running\)\n$/s)
  )
})
