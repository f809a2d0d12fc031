// What the pages show.
import { DatabaseSync } from "node:sqlite"
import { Effect, Redacted } from "effect"
import { Engine, Runs, Schedules } from "effect-pulse"
import * as Postgres from "effect-pulse/Postgres"
import * as Sqlite from "effect-pulse/Sqlite"
import * as Temporal from "effect-pulse/Temporal"
import { expect, inject, it } from "vitest"
import { hostile } from "../support/busyShop.ts"
import { folderWith } from "../support/files.ts"
import { run as runProgram } from "../support/processes.ts"
import { newSchema } from "../support/stores.ts"
import { openSite, until, useBrowser } from "./site.ts"
import { Charge, Note, Pay, Report } from "./workflows.ts"

const newPage = useBrowser()
const hasStatus = (run, id, status) => until(async () => (await run(Runs.describe(id))).status === status)

it("links a debounced run and its follow-up", async () => {
  const { follow, open, run, texts } = await openSite(newPage, Engine.layerMemory)
  await run(Pay.start({ retries: 1 }, { id: "cart", debounce: { quiet: 1 } }))
  await until(async () => (await run(Runs.history("cart"))).length > 1)
  await run(Pay.start({ retries: 2 }, { id: "cart", debounce: { quiet: "1 hour" } }))
  await open("/run?id=cart")
  await follow("#summary a:has-text('cart~')")
  expect(await texts("#waits p")).toEqual([
    'the end of "cart", which it follows',
    expect.stringMatching(/^its starts to pause, due in /)
  ])
})

it("searches by a part of an id, a label and a task list, and has the right fields after Back", async () => {
  const { follow, ids, open, page, tell, texts } = await openSite(newPage, Engine.layerMemory)
  for (let n = 0; n < 100; n++)
    await tell(`order:${49_200 + n}`, "give", n, { labels: { tenant: n === 7 ? "acme" : "other" } })
  await tell("mail", "give", 1, { taskList: "emails" })
  const search = async (name, text) => {
    await open()
    await page.fill(`[name=${name}]`, text)
    await follow("button")
    return ids()
  }
  expect({
    byLabel: await search("label", "tenant=acme "),
    byTaskList: await search("taskList", "emails"),
    byId: await search("idContains", "  49221 ")
  }).toEqual({ byLabel: ["order:49207"], byTaskList: ["mail"], byId: ["order:49221"] })
  await page.goBack()
  await until(async () => (await page.inputValue("[name=idContains]")) === "")
  expect(await page.locator("#workflow-offers option").evaluateAll((all) => all.map(({ value }) => value))).toEqual([
    "Story"
  ])

  await search("idContains", "order")
  await follow("text=Older runs")
  expect({ runs: (await ids()).length, links: await texts("main > .buttons a:not(.button)") }).toEqual({
    runs: 50,
    links: ["Newest runs"]
  })
  await search("label", "acme")
  expect(await texts("main p")).toEqual(['A label must be NAME=VALUE, such as tenant=acme, but is "acme".'])
})

it("shows the whole of a run", async () => {
  const { follow, open, page, run, tell, texts } = await openSite(newPage, Engine.layerMemory)
  const [large, error] = [`${"x".repeat(5000)}END`, `say ${"y".repeat(600)}END`]
  await tell("run", "listen", large, { labels: { tenant: "acme" }, priority: 2 })
  await run(Effect.replicateEffect(Note.send("run", 1), 250))
  await Promise.all([
    tell("bug", "charge", "bug"),
    tell("own", "refuse", { soldOut: 7 }),
    tell("copy", "copy"),
    tell("said", "charge", error),
    tell("parked", "throw")
  ])
  await until(
    async () => (await run(Runs.history("run"))).filter(({ _tag }) => _tag === "ActivitySucceeded").length === 250
  )
  await hasStatus(run, "parked", "parked")

  await open("/run?id=run")
  expect({ labelsAndStates: await texts("#labels a, #states h3"), summary: (await texts("#summary"))[0] }).toEqual({
    labelsAndStates: ["Stage", "tenant=acme"],
    summary: expect.stringContaining("priority 2")
  })
  await follow("#payload >> text=Show all")
  expect(await texts("pre")).toEqual([expect.stringContaining(large), `"${large}"`])
  await page.goBack()
  await follow("text=First events")
  const seen = await texts("#events tbody tr")
  await follow("text=Later events")
  expect(
    [...seen, ...(await texts("#events tbody tr"))].filter((line) => line.includes("attempt 1 succeeded")).length
  ).toBe(250)

  await open("/run?id=said")
  await follow("#events tr:has-text('attempt 1 failed') >> text=details")
  expect((await texts("pre"))[0]).toContain(error)
  await open("/run?id=bug")
  expect((await texts("#outcome pre"))[0]).toMatch(/^TypeError: No such field at .*chargeTheCard/)
  await open("/run?id=own")
  expect({ findings: await texts(".finding h3"), outcome: await texts("#outcome pre") }).toEqual({
    findings: ["WORKFLOW_FAILED"],
    outcome: ['{"soldOut":7}']
  })
  await open("/run?id=copy")
  expect({ wait: (await texts("#waits p"))[0], progress: await page.getAttribute("progress", "value") }).toEqual({
    wait: expect.stringContaining("3 MiB of 12 MiB copied (25%)"),
    progress: "0.25"
  })
  await open("/run?id=parked")
  expect({ findings: await texts(".finding h3"), legend: await texts("#timeline .legend span") }).toEqual({
    findings: ["RUN_PARKED"],
    legend: expect.not.arrayContaining(["running"])
  })
  expect(await page.locator(".picture rect.succeeded").count()).toBe(1)
})

it("points to the one child of 260 that is on an unserved list", async () => {
  const { follow, open, page, run, tell, texts } = await openSite(newPage, Engine.layerMemory)
  await tell("batch", "batch", { size: 260, lost: 17 })
  await until(async () => (await run(Runs.describe("batch"))).children.length === 7)
  await open("/run?id=batch")
  const lanesWith = (kind) => page.locator(`.picture g:has(rect.${kind}) a title`).allTextContents()
  expect({ open: await lanesWith("open"), succeeded: (await lanesWith("succeeded")).length }).toEqual({
    open: [0, 17, 50, 100, 150, 200, 250].map((n) => `Story batch/item-${n}`),
    succeeded: 193
  })
  await follow("#timeline >> text=Show all")
  expect((await lanesWith("succeeded")).length).toBe(253)
  await follow(".finding a")
  expect(await texts("h1, .finding h3")).toEqual(["batch/item-17", "MISSING_POLLERS"])
})

it("shows encrypted values as such without the key", async () => {
  const filename = `${folderWith()}/pulse.db`
  const encryption = { keys: [{ id: "a", key: Redacted.make(btoa("k".repeat(32))) }] }
  const first = await openSite(newPage, Sqlite.layer({ filename, encryption }))
  const { run, tell } = first
  await Promise.all([
    tell("state", "listen", "secret"),
    tell("error", "charge", "say secret"),
    run(Schedules.create("nightly", { workflow: Report, cron: "@daily" }))
  ])
  await hasStatus(run, "error", "failed")
  // The refusal of a resume quotes the run's values, and is kept for a repeat of its form.
  await tell("refund", "refund")
  await hasStatus(run, "refund", "failed")
  await first.open("/resume?id=refund")
  await first.follow("button")
  await first.page.reload()
  using database = new DatabaseSync(filename, { readOnly: true })
  const { name } = database
    .prepare("SELECT name FROM sqlite_schema WHERE type = 'table' AND name LIKE '%receipts%'")
    .get()
  const kept = JSON.stringify(database.prepare(`SELECT refusal FROM ${name}`).all())
  expect({ shown: await first.texts("#result"), isSealed: kept.includes("sealed:a:"), kept }).toEqual({
    shown: [expect.stringContaining('with "fine"')],
    isSealed: true,
    kept: expect.not.stringContaining("gone on with")
  })
  const { open, page } = await openSite(newPage, Sqlite.layer({ filename }), { worker: null })
  for (const path of [
    "",
    "/retries",
    "/schedules",
    "/run?id=state",
    "/run?id=error",
    "/values?id=state",
    "/event?id=error&position=2",
    "/resume?id=error"
  ]) {
    const [reply, text] = [await open(path), await page.textContent("main")]
    expect({
      path,
      status: reply.status(),
      showsSecret: text.includes("secret"),
      saysEncrypted: text.includes("encrypted") || path.startsWith("/resume")
    }).toEqual({ path, status: 200, showsSecret: false, saysEncrypted: true })
  }
})

const onTemporal = async () => {
  const [address, namespace] = [inject("temporalAddress"), newSchema()]
  const operator = (...args) =>
    runProgram("temporal", ["operator", ...args, "--namespace", namespace, "--address", address])
  await operator("namespace", "create")
  await until(
    async () =>
      (await operator("search-attribute", "create", "--name", "PulseLabels", "--type", "KeywordList")).code === 0
  )
  const workflows = new URL("workflows.ts", import.meta.url)
  return [
    Temporal.layer({ address, namespace }),
    { worker: (options) => Temporal.layerWorker({ ...options, workflows }) }
  ]
}

it.each([
  ["SQLite", () => [Sqlite.layer({ filename: `${folderWith()}/pulse.db` })]],
  ["PostgreSQL", () => [Postgres.layer({ url: inject("postgresUrl"), schema: newSchema() })]],
  ["Temporal", onTemporal]
])(
  "opens every page on %s, with stored text as text and nothing wider than 390 px, sends messages and acts once",
  { timeout: 120_000 },
  async (engineName, make) => {
    const [engine, options] = await make()
    const { follow, open, page, problems, run, tell, texts } = await openSite(newPage, engine, options)
    const long = `${hostile}${"w".repeat(300)}`
    await tell(long, "listen", hostile, { labels: { tenant: hostile } })
    await Promise.all([tell("said", "charge", `say ${hostile}`), tell("lost", "give", 1, { taskList: hostile })])
    await run(
      Effect.all([
        Pay.start({ retries: 3 }, { id: "pay" }),
        Schedules.create(hostile, { workflow: Report, cron: "@daily" })
      ])
    )
    await until(
      async () => (await run(Runs.failures)).length === 2 && (await run(Runs.list({ waitingOn: hostile }))).length === 1
    )

    const [id, name] = [encodeURIComponent(long), encodeURIComponent(hostile)]
    const paths = {
      "": hostile,
      [`/?waitingOn=${name}`]: "lost",
      [`/?label=tenant=${name}&idContains=${name}`]: long,
      "/?activity=Charge&code=HTTP_503": "pay",
      "/retries": "HTTP_503",
      "/retries/": "HTTP_503",
      "/task-lists": hostile,
      "/schedules": hostile,
      [`/run?id=${id}`]: `tenant=${hostile}`,
      "/run?id=said": `say ${hostile}`,
      [`/values?id=${id}`]: JSON.stringify(hostile),
      [`/event?id=${id}&position=0`]: JSON.stringify(hostile),
      ...Object.fromEntries(["signal", "cancel", "terminate"].map((action) => [`/${action}?id=${id}`, long])),
      ...Object.fromEntries(["pause", "unpause", "trigger"].map((action) => [`/${action}?name=${name}`, hostile])),
      [`/pause-list?name=${name}`]: hostile,
      "/dismiss?id=said": "front page",
      [`/cancel-all?taskList=${name}`]: "Cancel 1 run",
      "/retry-now?id=pay": "backoff",
      "/resume?id=said": "Charge",
      "/retry-all?code=HTTP_503": "Retry 1 run",
      "/resume-all?activity=Charge": "Resume 1 run"
    }
    await page.setViewportSize({ width: 390, height: 700 })
    for (const [path, text] of Object.entries(paths)) {
      const reply = await open(path)
      const found = await page.evaluate(() => ({
        text: document.querySelector("main").textContent,
        width: document.documentElement.scrollWidth,
        images: document.images.length
      }))
      expect({ path, status: reply.status(), ...found }).toEqual({
        path,
        status: 200,
        text: expect.stringContaining(text),
        width: 390,
        images: 0
      })
    }

    const widths = () =>
      page.locator("#runs tbody tr:first-child td").evaluateAll((cells) => cells.map((cell) => cell.clientWidth))
    await open("/?idContains=www")
    expect((await widths())[0]).toBeGreaterThan(300)
    await page.setViewportSize({ width: 1280, height: 700 })
    expect({
      isWideEnough: Math.min(...(await widths())) > 60,
      ids: await texts("#runs td:first-child"),
      problems
    }).toEqual({ isWideEnough: true, ids: [long], problems: [] })

    await tell("auction", "auction")
    await until(async () => (await run(Runs.describe("auction"))).awaitedUpdates)
    await open("/run?id=auction")
    await follow(".buttons >> text=Update")
    await page.fill("[name=value]", "500")
    await follow("button")
    expect(await texts("h1, #answer pre")).toEqual(["Done", '{"soldFor":500}'])

    await open(`/signal?id=${id}`)
    await follow("button")
    expect(await texts("#result")).toEqual([expect.stringMatching(/^Signal "Note" is stored for run ".*w"\.$/)])

    await open("/pause-list?name=default")
    await page.fill("[name=activity]", "Copy")
    await follow("button")
    expect((await texts("#result"))[0]).toMatch(
      engineName === "Temporal" ? /does not count the attempts/ : /No attempt waits yet/
    )

    const results = []
    for (const path of [
      "/resume?id=said",
      "/dismiss-all?idPrefix=said",
      "/cancel?id=pay",
      `/terminate-all?taskList=${name}`
    ]) {
      await until(async () => (await run(Runs.count({ idPrefix: "said", status: "running" }))) === 0)
      await open(path)
      await follow("button")
      await page.reload()
      results.push((await texts("#result"))[0].split(".")[0])
    }
    expect(results).toEqual([
      'Run "said" is resumed',
      "Dismissed 1 run",
      'Run "pay" is being cancelled',
      "Terminated 1 run"
    ])
  }
)

it("leads from a held line to the run that holds it, and from a waiting run too", async () => {
  const { follow, open, run, texts } = await openSite(newPage, Engine.layerMemory)
  await run(Charge.start("say no", { id: "first", inOrder: "account 7" }))
  await run(Charge.start("card", { id: "second", inOrder: "account 7" }))
  await hasStatus(run, "first", "failed")
  await open()
  const front = await texts("#lines td")
  await open("/run?id=second")
  const [[summary], waits] = [await texts("#summary"), await texts("#waits p")]
  await follow("#waits a")
  expect({ front, summary, waits, findings: await texts(".finding h3") }).toEqual({
    front: ["first", "Charge (job)", "failed", expect.any(String), "1 run"],
    summary: expect.stringContaining('in order of "account 7"'),
    waits: ['its turn, at place 2 in the line behind "first" (failed, and holds the line)'],
    findings: ["NOT_RETRIED", "LINE_HELD"]
  })
})
