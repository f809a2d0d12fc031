// From an outage to its repair, in a browser.
import { Effect } from "effect"
import { Engine, Runs, Schedules } from "effect-pulse"
import * as Sqlite from "effect-pulse/Sqlite"
import { expect, it } from "vitest"
import { folderWith } from "../support/files.ts"
import { openSite, until, useBrowser } from "./site.ts"
import { Note, Pay, Report, Story } from "./workflows.ts"

const newPage = useBrowser()
const pay = (from, count, retries) =>
  Effect.forEach(Array.from({ length: count }), (_, n) => Pay.start({ retries }, { id: `pay:${from + n}` }), {
    concurrency: 50
  })
const count = (filter) => Effect.map(Runs.list({ ...filter, limit: 1000 }), ({ length }) => length)

it("leads from 420 failing runs to their repair, and touches only those that it has shown", async () => {
  const { bank, follow, ids, open, page, problems, run, texts } = await openSite(
    newPage,
    Sqlite.layer({ filename: `${folderWith()}/pulse.db` })
  )
  await run(Effect.all([pay(0, 400, 3), pay(400, 20, 0)]))
  await until(async () => (await run(count({ code: "HTTP_503" }))) === 420)
  await open()
  const row = [
    "Charge",
    "HTTP_503 Down for maintenance",
    expect.stringMatching(/Z \(.* ago\)/),
    "400 runs",
    "20 runs",
    "",
    "Retry nowResumeDismiss"
  ]
  expect(await texts("#failing td")).toEqual(row.with(1, expect.stringMatching(/^HTTP_503 .*Down for maintenance/)))
  await follow("nav >> text=Retries")
  await follow("text=400 runs")
  expect({
    runs: (await ids()).length,
    badges: new Set(await texts("#runs .badge")),
    firstFailure: (await texts("#runs td:nth-child(4)"))[0]
  }).toEqual({ runs: 50, badges: new Set(["retrying"]), firstFailure: "Charge: HTTP_503" })

  await follow("text=Retry all now")
  expect({
    heading: await texts("h1"),
    listed: (await ids()).length,
    failing: await run(count({ code: "HTTP_503" }))
  }).toEqual({ heading: ["Retry 400 runs"], listed: 400, failing: 420 })
  await run(Effect.andThen(pay(500, 1, 3), Runs.terminate("pay:7")))
  await until(async () => (await run(Runs.describe("pay:500"))).lastFailure)
  bank.isDown = false
  await follow("button")
  expect((await texts("#result"))[0]).toMatch(/^Retried 399 runs. 1 needed nothing done/)

  await follow("nav >> text=Runs")
  await follow("#failing >> text=Resume")
  await follow("button >> text=Resume 20 runs")
  expect((await texts("#changed a")).length).toBe(20)
  await follow("nav >> text=Runs")
  await until(async () => (await run(count({ status: "succeeded" }))) === 419)
  await page.waitForSelector("#failing >> text='1 run'")
  await run(Runs.retryNow("pay:500"))
  await page.waitForSelector("#calm")
  expect(problems).toEqual([])
})

it("retries, resumes, signals, cancels and terminates one run, and says what it refuses", async () => {
  const { bank, follow, open, page, run, tell, texts } = await openSite(newPage, Engine.layerMemory)
  await run(Effect.all([pay(1, 1, 3), pay(2, 1, 0)]))
  for (const id of ["signal", "cancel", "terminate", "late"]) await tell(id, "ask")
  await tell("own", "refuse", "Sold out")
  await until(async () => (await run(count({ code: "HTTP_503" }))) === 2)
  bank.isDown = false
  const act = async (id, name, fill = async () => {}) => {
    await open(`/run?id=${id}`)
    await follow(`.buttons >> text='${name}'`)
    const [effect] = await texts("main > p")
    await fill()
    await follow("button")
    return [effect, ...(await texts("h1, #result"))].join(" | ")
  }
  expect(await act("pay:1", "Retry now")).toMatch(/tried at once.* \| Done \| Run "pay:1" is being retried/)
  expect(await act("pay:2", "Resume")).toMatch(/goes on from activity "Charge".* \| Done/)
  expect(await act("own", "Dismiss")).toMatch(/leaves the front page.* \| Done/)
  await follow("text=Back")
  expect(await texts("#summary .badge, .button, main > .muted")).toEqual([
    "failed",
    "dismissed",
    expect.stringContaining("did not fail by a step")
  ])
  expect(await act("cancel", "Cancel", () => page.fill("[name=note]", "Withdrawn"))).toMatch(
    /compensation run.* \| Done/
  )
  expect(await act("terminate", "Terminate")).toMatch(/No finalizer.* \| Done/)
  expect(await act("late", "Cancel", () => run(Runs.terminate("late")))).toMatch(
    /Not done \| .*has ended since it was shown/
  )

  await act("signal", "Signal", () => page.fill("[name=value]", "{ by: 1 }"))
  expect({ problem: await texts("#problem p"), typed: await page.inputValue("[name=value]") }).toEqual({
    problem: [expect.stringContaining("must be JSON")],
    typed: "{ by: 1 }"
  })
  await page.fill("[name=value]", "12345678901234567890")
  await follow("button")
  expect(await texts("#problem p")).toEqual([expect.stringContaining("would be rounded")])
  await page.fill("[name=value]", '{ "by": "sales" }')
  await follow("button")
  expect(
    await run(
      Effect.all({
        signalled: Story.result("signal"),
        firstPayment: Pay.result("pay:1"),
        secondPayment: Pay.result("pay:2")
      })
    )
  ).toEqual({ signalled: { by: "sales" }, firstPayment: undefined, secondPayment: undefined })
  expect((await run(Runs.describe("cancel"))).outcome.reason).toEqual({ _tag: "Cancelled", note: "Withdrawn" })
})

it("refuses to resume past the steps after a failure, counts a child with its parent, and resumes nothing twice for one preview", async () => {
  const { follow, ids, open, page, run, tell, texts } = await openSite(newPage, Engine.layerMemory)
  await Promise.all([tell("refund", "refund"), tell("parent", "parent")])
  const hasFailed = () => until(async () => (await run(count({ status: "failed" }))) === 3)
  await hasFailed()
  await open("/resume?id=refund")
  expect((await texts("form .muted"))[0]).toMatch(/cannot be resumed: .* gone on with activity "Charge" with "fine"/)
  await open("/resume-all?status=failed")
  expect({ runs: await ids(), refused: await texts("#refused a"), children: await texts("#children a") }).toEqual({
    runs: ["parent"],
    refused: ["refund"],
    children: ["child"]
  })
  await follow("button >> text=Resume 1 run")
  await hasFailed()
  await page.reload()
  expect({ page: await texts("h1, #result"), failed: await run(count({ status: "failed" })) }).toEqual({
    page: ["Done", expect.stringMatching(/^Resumed 1 run./)],
    failed: 3
  })
})

it("lets an operator confirm a risk that lies in a child", async () => {
  const { bank, follow, open, page, run, tell, texts } = await openSite(newPage, Engine.layerMemory)
  await tell("parent", "riskyParent")
  await until(async () => (await run(count({ status: "failed" }))) === 2)
  bank.isDown = false
  await open("/resume?id=parent")
  await follow("button")
  expect((await texts("#result"))[0]).toMatch(/its child "risky" cannot be.*repeatAtMostOnce/)
  await page.goBack()
  await page.check("[name=repeatAtMostOnce]")
  await follow("button")
  expect({ title: await texts("h1"), result: await run(Story.result("parent")) }).toEqual({
    title: ["Done"],
    result: null
  })
})

it("discards the signal that has parked a run", async () => {
  const { follow, open, page, run, tell, texts } = await openSite(newPage, Engine.layerMemory)
  await tell("counter", "count")
  await run(Effect.all([Note.send("counter", "one"), Note.send("counter", 2)]))
  await until(async () => (await run(count({ status: "parked" }))) === 1)
  await open("/run?id=counter")
  await follow(".buttons >> text='Discard a signal'")
  await page.fill("[name=reference]", /reference (\S+)\./.exec((await texts("main > p b"))[0])[1])
  await follow("button")
  expect(await run(Story.result("counter"))).toBe(2)
})

it("uses up one retry however often a form is posted, and retries parked runs only on their own", async () => {
  const { follow, ids, open, page, run, tell, texts } = await openSite(newPage, Engine.layerMemory)
  await Promise.all([run(pay(1, 1, 5)), tell("parked", "throw"), tell("asleep", "sleep")])
  const failures = async () => (await run(Runs.describe("pay:1"))).activities[0]?.attempts.length
  for (const [index, path] of ["/retry-now?id=pay:1", "/retry-all"].entries()) {
    await until(async () => (await failures()) === index + 1)
    await open(path)
    await follow("button")
    await until(async () => (await failures()) === index + 2)
    await page.reload()
    expect({ heading: await texts("h1"), failures: await failures() }).toEqual({
      heading: ["Done"],
      failures: index + 2
    })
  }
  await open("/?status=retrying")
  expect(await ids()).toEqual(["pay:1"])
  await open("/?workflow=Story")
  await follow("text=Retry all that are parked")
  expect(await ids()).toEqual(["parked"])
  await open("/resume-all?since=2100-01-01")
  expect(await texts("main > p")).toContain('Filter: started since "2100-01-01". It finds no run that this could help.')
})

it("pauses and triggers a schedule, once however often the form is posted, and warns when it is overdue", async () => {
  const { follow, open, page, run, stopWorker, texts } = await openSite(newPage, Engine.layerMemory)
  await run(Schedules.create("nightly", { workflow: Report, cron: "0 2 1 1 *" }))
  await open("/schedules")
  await follow("text=Trigger")
  const [, id] = /"(nightly@.*)"/.exec((await texts("main > p"))[0])
  await follow("button")
  await page.reload()
  await until(() => run(count({ workflow: "Report", status: "succeeded" })))
  await follow("text=Back")
  await follow("text=Pause")
  await follow("button")
  expect({
    result: await texts("#result"),
    runs: (await run(Runs.list({ workflow: "Report" }))).map((each) => each.id)
  }).toEqual({ result: ['Schedule "nightly" is paused.'], runs: [id] })

  await run(Schedules.create("often", { workflow: Report, cron: "* * * * * *" }))
  await stopWorker()
  await open()
  await page.waitForSelector("#overdue >> text=often")
  expect(await texts("#unserved td")).toEqual([
    "default",
    "It has no worker",
    expect.stringMatching(/^\d runs?$/),
    expect.any(String)
  ])
  await run(Schedules.trigger("nightly"))
  await open("/schedules")
  expect(await texts("td:nth-child(4) .badge")).toEqual(["paused", "overdue"])
  expect(await texts("td:nth-child(4) div")).toEqual([
    "1 triggered run to start",
    expect.stringMatching(/^\d+ ticks to start$/)
  ])
  await follow("text=Why?")
  expect(await texts(".finding h3")).toEqual(["MISSING_POLLERS"])
  await follow("text=Terminate")
  expect(await texts("main > p b")).toEqual([expect.stringContaining("removes the schedule")])
})

it("takes an action only as a POST from its own pages, behind the app's login, and only if actions are on", async () => {
  const sites = [
    await openSite(newPage, Engine.layerMemory),
    await openSite(newPage, Engine.layerMemory, { actions: false })
  ]
  const [{ origin, run, tell, url }, readOnly] = sites
  await Promise.all([tell("run", "ask"), readOnly.tell("run", "ask")])
  await sites[0].open("/terminate?id=run")
  const body = new URLSearchParams(await sites[0].page.evaluate("[...new FormData(document.forms[0])]"))
  const status = async (base, headers, method = "POST") =>
    (
      await fetch(`${base}/terminate?id=run`, {
        method,
        headers: { cookie: "user=on-call", ...headers },
        ...(method === "POST" && { body })
      })
    ).status
  expect({
    preview: await status(url, {}, "GET"),
    signedOut: await status(url, { cookie: "", origin }),
    fromNowhere: await status(url, {}),
    fromNull: await status(url, { origin: "null" }),
    fromAnotherPort: await status(url, { origin: readOnly.origin }),
    readOnly: await status(readOnly.url, { origin: readOnly.origin }),
    readOnlyPreview: await status(readOnly.url, {}, "GET")
  }).toEqual({
    preview: 200,
    signedOut: 401,
    fromNowhere: 403,
    fromNull: 403,
    fromAnotherPort: 403,
    readOnly: 405,
    readOnlyPreview: 404
  })

  // A page of another app on this host, whose form has the right fields and gets the same cookie.
  const { follow, page, texts } = readOnly
  await readOnly.open("/run?id=run")
  expect(await texts(".button")).toEqual([])
  const fields = Array.from(body, ([name, value]) => `<input name="${name}" value="${value}">`).join("")
  await page.route("**/forged", (route) =>
    route.fulfill({
      contentType: "text/html",
      body: `<form method="post" action="${url}/terminate?id=run">${fields}<button>Go</button></form>`
    })
  )
  await page.goto(`${readOnly.origin}/forged`)
  await follow("button")
  expect({ page: await texts("body"), status: (await run(Runs.describe("run"))).status }).toEqual({
    page: ["An action must come from a page of this dashboard."],
    status: "running"
  })
  expect({ httpStatus: await status(url, { origin }), runStatus: (await run(Runs.describe("run"))).status }).toEqual({
    httpStatus: 200,
    runStatus: "terminated"
  })
})
