// What an operator is told, and what a repeated form does. The tests share one page and one site, each with runs of its own.
import { Clock, Effect, Layer } from "effect"
import { Activity, Engine, Runs, Schedules, Sftp, Watches, Workflow } from "effect-pulse"
import * as Sqlite from "effect-pulse/Sqlite"
import { TestSftp } from "effect-pulse/testing"
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { beforeAll, expect, it, onTestFinished } from "vitest"
import { runPulse } from "../support/command.ts"
import { makeSite, openSite, until, useBrowser } from "./site.ts"
import { Note, Pay, Report } from "./workflows.ts"

const newPage = useBrowser()
let site, follow, ids, open, page, run, serve, tell, texts, filename

beforeAll(async () => {
  const folder = mkdtempSync(`${tmpdir()}/pulse-`)
  const closers = [() => rmSync(folder, { recursive: true })]
  filename = `${folder}/pulse.db`
  site = await openSite(newPage, Sqlite.layer({ filename }), {}, (close) => closers.unshift(close))
  ;({ follow, ids, open, page, run, serve, tell, texts } = site)
  return async () => {
    for (const close of closers) await close()
  }
})

const describe = (id) => run(Runs.describe(id))
const hasStatus = (id, status) => until(async () => (await describe(id)).status === status)
const isWaiting = (id) => until(async () => (await describe(id)).awaitedSignals.length > 0)
const events = async (id, tag) => (await run(Runs.history(id))).filter(({ _tag }) => _tag === tag).length
const result = () => texts("h1, #result")
const isRepeat = () => page.isVisible("text=This form was sent before")

it("gives a double click the first result", async () => {
  await run(Pay.start({ retries: 0 }, { id: "twice" }))
  await hasStatus("twice", "failed")
  await open("/resume?id=twice")
  const both = await page.evaluate(() => {
    const post = () =>
      fetch(location.href, { method: "POST", body: new URLSearchParams(new FormData(document.forms[0])) })
    return Promise.all([post(), post()]).then((replies) => replies.map(({ status }) => status))
  })
  await Promise.all([page.waitForEvent("load"), page.dblclick("button")])
  expect({
    both,
    shown: await result(),
    isRepeat: await isRepeat(),
    resumes: await events("twice", "Resumed")
  }).toEqual({
    both: [200, 200],
    shown: ["Done", 'Run "twice" is resumed.'],
    isRepeat: true,
    resumes: 1
  })
})

it("gives a parked run one try for one form, after a reload and in another process", async () => {
  let tries = 0
  const Broken = Workflow.make("Broken")
  await serve("broken", [Broken.implement(() => Effect.sync(() => JSON.parse(`{${tries++}`)))])
  await run(Broken.start(undefined, { id: "parked", taskList: "broken" }))
  await hasStatus("parked", "parked")
  const other = await makeSite(Sqlite.layer({ filename }), { worker: null })
  onTestFinished(other.close)
  for (const path of ["/retry-now?id=parked", "/retry-all?status=parked&workflow=Broken"]) {
    const before = tries
    await open(path)
    await follow("button")
    const first = await result()
    await until(() => tries === before + 1)
    await page.reload()
    const reloaded = { result: await result(), isRepeat: await isRepeat() }
    await page.goto(page.url().replace(site.origin, other.origin))
    await follow("button")
    expect({
      first: first[0],
      reloaded,
      elsewhere: { result: await result(), isRepeat: await isRepeat() },
      tries: tries - before
    }).toEqual({
      first: "Done",
      reloaded: { result: first, isRepeat: true },
      elsewhere: { result: first, isRepeat: true },
      tries: 1
    })
  }
  await hasStatus("parked", "parked")
  await open("/cancel-all?workflow=Broken")
  expect((await texts("main > p"))[0]).toContain("1 of them is parked, so this may wait for code")
})

it("sends one signal after Back, and another from a new form", async () => {
  await tell("back", "listen")
  const send = async () => {
    await isWaiting("back")
    await page.fill("[name=signal]", "Note")
    await page.fill("[name=value]", "7")
    await follow("button")
    return isRepeat()
  }
  await open("/signal?id=back")
  const first = await send()
  await page.goBack()
  const afterBack = await send()
  await follow("text=open a new form")
  const anew = await send()
  await until(async () => (await events("back", "ActivitySucceeded")) >= 2)
  expect({ repeats: [first, afterBack, anew], signals: await events("back", "SignalReceived") }).toEqual({
    repeats: [false, true, false],
    signals: 2
  })
})

it("sends a request to an update, and shows its refusal and its answer", async () => {
  await tell("auction", "auction")
  await until(async () => (await describe("auction")).awaitedUpdates)
  await open("/signal?id=auction")
  expect(await texts("main > p b")).toEqual(['No signal reaches its update "Bid": use Update.'])
  const bid = async (cents) => {
    await open("/run?id=auction")
    await follow(".buttons >> text=Update")
    await page.fill("[name=value]", cents)
    await follow("button")
    return texts("h1, #answer pre")
  }
  expect({ low: await bid("5"), high: await bid("500") }).toEqual({
    low: ["Refused", '"Too low"'],
    high: ["Done", '{"soldFor":500}']
  })
  await hasStatus("auction", "succeeded")
  await page.reload()
  expect(await texts("h1, #answer pre")).toEqual(["Done", '{"soldFor":500}'])
})

it("warns of a signal that the run does not wait for, and shows that it has arrived", async () => {
  await tell("typo", "ask")
  await isWaiting("typo")
  await open("/signal?id=typo")
  await page.fill("[name=signal]", "Noet")
  await follow("button")
  expect(await texts("#problem p")).toEqual([expect.stringContaining('a signal "Noet". It waits for "Note" now.')])
  await page.check("[name=early]")
  await follow("button")
  await until(() => events("typo", "SignalReceived"))
  await follow("text=Back")
  expect(await texts("#arrivals p")).toEqual([expect.stringMatching(/^signal Noet with null .* does not wait for it/)])
})

it("shows a signal that no worker has read, and counts the wait for a worker from it", async () => {
  const real = Effect.runSync(Clock.Clock)
  let ahead = 0
  const currentTimeMillisUnsafe = () => real.currentTimeMillisUnsafe() + ahead
  const clock = Object.assign(Object.create(real), {
    currentTimeMillisUnsafe,
    currentTimeMillis: Effect.sync(currentTimeMillisUnsafe)
  })
  const own = await makeSite(Layer.provideMerge(Engine.layerMemory, Layer.succeed(Clock.Clock, clock)))
  onTestFinished(own.close)
  await Promise.all([own.tell("signalled", "ask"), own.tell("cancelled", "ask")])
  for (const id of ["signalled", "cancelled"])
    await until(async () => (await own.run(Runs.describe(id))).awaitedSignals.length > 0)
  await own.stopWorker()
  ahead = 300_000
  await own.run(Effect.andThen(Note.send("signalled", 7), Runs.cancel("cancelled")))
  const seconds = expect.stringMatching(/^MISSING_POLLERSThe workflow "Story" waited [\d.]+m?s on/)
  await page.goto(`${own.url}/run?id=signalled`)
  expect(await texts(".finding, #arrivals p")).toEqual([
    seconds,
    expect.stringMatching(/^signal Note with 7 .* not read yet/)
  ])
  await page.goto(`${own.url}/run?id=cancelled`)
  expect(await texts("#summary b, .finding")).toEqual(["being cancelled", seconds])
})

it("leads to a task list's card and to earlier events", async () => {
  const top = (selector) => page.locator(selector).evaluate((card) => card.getBoundingClientRect().top)
  for (const taskList of ["a", "b", "c", "d", "unserved"]) await tell(`on ${taskList}`, "give", 1, { taskList })
  await open()
  await follow("#unserved >> text='unserved'")
  expect({ target: await texts(":target h2"), isInView: (await top(":target")) < 600 }).toEqual({
    target: ["unserved"],
    isInView: true
  })
  for (const taskList of ["a", "b", "c", "d", "unserved"]) await run(Runs.terminate(`on ${taskList}`))

  await tell("long", "listen")
  await run(Effect.replicateEffect(Note.send("long", 1), 110, { concurrency: 10 }))
  await until(async () => (await events("long", "ActivitySucceeded")) === 110)
  await open("/run?id=long")
  await follow("text=Earlier events")
  expect(Math.round(await top("#events"))).toBe(16)
})

it("finds runs by 503 and by a name with a space after it, and a name that has one by that", async () => {
  await run(Pay.start({ retries: 1 }, { id: "found" }))
  await Promise.all([tell("plain", "give", 1, { taskList: "x" }), tell("spaced", "give", 1, { taskList: "x " })])
  await until(async () => (await describe("found")).lastFailure)
  const search = async (fields) => {
    await open("/?status=running")
    for (const [name, text] of Object.entries(fields)) await page.fill(`[name=${name}]`, text)
    await follow("#filters button")
    return ids()
  }
  expect({
    byCodeAndWorkflow: await search({ code: "503", workflow: "Pay " }),
    byTaskList: await search({ taskList: "x " })
  }).toEqual({ byCodeAndWorkflow: ["found"], byTaskList: ["spaced"] })
  for (const id of ["found", "plain", "spaced"]) await run(Runs.terminate(id))
})

it("shows a stalled transfer by its share", async () => {
  await tell("stall", "stall")
  await hasStatus("stall", "failed")
  await open("/run?id=stall")
  expect(await texts("#outcome p, .finding:has-text('HEARTBEAT_STALLED')")).toEqual([
    expect.stringContaining("(last checkpoint: 25% copied)"),
    expect.stringContaining("Its last checkpoint was 25% copied.")
  ])
  expect(await page.textContent("main")).not.toContain("generation")
})

it("has a schedule whose payload throws on the front page with its error, and skips what is pending", async () => {
  const payload = () => {
    throw new Error("No calendar")
  }
  await serve("calendar", [Schedules.make("dated", { workflow: Report, cron: "0 2 1 1 *", payload })])
  await run(Schedules.trigger("dated"))
  await until(async () => (await run(Schedules.list)).some(({ failure }) => failure))
  await open()
  expect(await texts("#lagging td")).toEqual(["dated", expect.stringMatching(/cannot start .* No calendar/)])
  await follow("#lagging a")
  expect(await texts(".finding")).toEqual([
    expect.stringMatching(/^SCHEDULE_FAILING.*pulse schedules skip dated --to /)
  ])

  await open("/schedules")
  await follow("text=Skip pending")
  expect((await texts("main > p"))[0]).toMatch(/^It skips the 1 run that/)
  await follow("button")
  await page.reload()
  expect(await result()).toEqual(["Done", 'Schedule "dated" skips 1 run.'])
  await follow("text=Back")
  expect(await texts("tr:has-text('dated') .button")).toEqual(["Pause", "Trigger"])
})

it.each(["skip", "allow"])(
  "shows the next tick in its zone, and the latest as the last run, with %s",
  async (overlap) => {
    const [name, year] = [`yearly-${overlap}`, new Date().getUTCFullYear()]
    await run(Schedules.create(name, { workflow: Report, cron: "0 2 1 1 *", timeZone: "Asia/Tokyo", overlap }))
    const backfill = async (from, to) => {
      const started = await run(Schedules.backfill(name, { from: `${from}-01-01`, to: `${to}-01-02` }))
      await until(() =>
        run(Report.result(started.at(-1))).then(
          () => true,
          () => false
        )
      )
    }
    await backfill(year - 1, year - 1)
    await backfill(year - (overlap === "allow" ? 25 : 3), year - 2)
    await open(`/schedules?name=${name}`)
    expect(await texts("td:nth-child(4), td:nth-child(6) a")).toEqual([
      expect.stringMatching(/^\d{4}-01-01T02:00:00\+09:00$/),
      `${name}@${year - 2}-12-31T17:00:00Z`
    ])
  }
)

it("pauses an activity, names that on the front page and in a run's findings, and unpauses it", async () => {
  await serve("mail")
  const pause = async (activity) => {
    await open("/task-lists")
    await follow("section:has(h2 :text-is('mail')) .buttons >> text=Pause")
    await page.fill("[name=activity]", activity)
    await follow("button")
    return (await texts("#result"))[0]
  }
  expect({ misspelt: await pause("Chrage"), padded: await pause("Charge ") }).toEqual({
    misspelt: expect.stringMatching(/"Chrage" .* Is it misspelt\?$/),
    padded: 'Activity "Charge" on task list "mail" is paused. No attempt waits yet.'
  })
  await tell("held", "charge", "fine", { taskList: "mail" })
  await until(() => events("held", "ActivityScheduled"))
  await open("/run?id=held")
  expect(await texts(".finding h3")).toEqual(["PAUSED"])
  await open()
  expect(await texts("#paused td:nth-child(even)")).toEqual([
    "Chrage",
    expect.stringContaining("misspelt"),
    "Charge",
    "It holds back 1 attempt."
  ])
  await follow("#paused tr:has-text('Charge') >> text=Unpause")
  await follow("button")
  await hasStatus("held", "succeeded")
  await follow("text=Back")
  expect(await texts(":target [data-label=Activity]")).toEqual(["Chrage"])
})

const counts = (filter, size) => until(async () => (await run(Runs.count(filter))) === size)

it("keeps runs that have timed out or failed by their own error on the front page, until they are dismissed", async () => {
  await Promise.all(
    Array.from({ length: 20 }, (_, n) => [
      tell(`late:${n}`, "patient", "502", { timeout: 3000 }),
      tell(`bounded:${n}`, "bounded", "502")
    ]).flat()
  )
  await tell("soldOut", "refuse", { _tag: "SoldOut", message: "None left" })
  await counts({ code: "HTTP_502", status: ["failed", "timedOut"] }, 40)
  await open()
  const since = expect.stringMatching(/ago\)$/)
  expect({
    failing: await texts("#failing tr:has-text('HTTP_502') td"),
    failed: await texts("#failed tr:has-text('SoldOut') td")
  }).toEqual({
    failing: [
      "Charge",
      "HTTP_502 The bank is away",
      since,
      "",
      "20 runs",
      "20 runs",
      expect.stringContaining("Dismiss")
    ],
    failed: ["Story", "SoldOut None left", since, "1 run", "", "Dismiss"]
  })
  await follow("#failing tr:has-text('HTTP_502') [data-label='Timed out'] a")
  expect(new Set((await ids()).map((id) => id.split(":")[0]))).toEqual(new Set(["late"]))
  await open("/run?id=bounded:0")
  expect((await texts(".finding"))[0]).toContain('"Charge" had failed with HTTP_502.')
  await open()
  await follow("#failing tr:has-text('HTTP_502') >> text=Dismiss")
  await tell("unseen", "once", "502")
  await hasStatus("unseen", "failed")
  await follow("button >> text=Dismiss 40 runs")
  await open()
  expect((await texts("#failing tr:has-text('HTTP_502') td")).slice(3, 6)).toEqual(["", "1 run", ""])
})

it("offers no resume of runs that are replaced or have compensated, and says which would be refused", async () => {
  await Promise.all([tell("undone", "undone", "504"), tell("replaced", "once", "504")])
  await counts({ code: "HTTP_504", status: "failed" }, 2)
  await tell("replaced", "give", 1, { ifExists: "restartIfFailed" })
  await open()
  expect((await texts("#failing tr:has-text('HTTP_504') td")).slice(4)).toEqual(["1 run", "", "Dismiss"])
  await open("/run?id=undone")
  expect(await texts(".button, main > .muted")).toEqual(["Dismiss", expect.stringContaining("compensation has undone")])

  await tell("resumable", "once", "504")
  await hasStatus("resumable", "failed")
  await open()
  await follow("#failing tr:has-text('HTTP_504') >> text=Resume")
  expect({ button: await texts("button"), runs: await ids(), refused: await texts("#refused p") }).toEqual({
    button: ["Resume 1 run"],
    runs: ["resumable"],
    refused: [expect.stringMatching(/"undone" .* compensation has undone/)]
  })
})

it("keeps the start of an outage over a resume in vain", async () => {
  await tell("vain", "once", "500")
  await hasStatus("vain", "failed")
  const { endedAt } = await describe("vain")
  const since = async () => {
    await open()
    return texts("#failing tr:has-text('HTTP_500') [data-label=Since] :first-child")
  }
  const before = await since()
  await follow("#failing tr:has-text('HTTP_500') >> text=Resume")
  // The page gives times to the second.
  await until(() => Math.floor(Date.now() / 1000) > Math.floor(endedAt / 1000))
  await follow("button")
  await until(async () => (await describe("vain")).endedAt > endedAt)
  expect({ after: await since(), countBefore: before.length }).toEqual({ after: before, countBefore: 1 })
})

it("resumes a child whose failure its parent has caught, once the operator confirms", async () => {
  await tell("catcher", "catches")
  await hasStatus("catcher", "succeeded")
  await open("/run?id=caught")
  await follow(".buttons >> text=Resume")
  expect(await texts("form .muted, form label")).toEqual([
    expect.stringContaining('its parent "catcher", whose status is succeeded, has gone on without it'),
    expect.stringMatching(/^withoutParent: nothing has taken the place/)
  ])
  await page.check("[name=withoutParent]")
  await follow("button")
  expect({ heading: await texts("h1"), resumes: await events("caught", "Resumed") }).toEqual({
    heading: ["Done"],
    resumes: 1
  })
})

it.each([
  ["Cancel", "cancelled"],
  ["Terminate", "terminated"]
])("%s all ends the runs of a filter that it has shown, and is not offered for every run", async (verb, status) => {
  const start = (n) => tell(`${verb}:${n}`, "sleep", null, { labels: { verb } })
  await Promise.all([1, 2, 3].map(start))
  await open("/?status=running")
  expect(await texts(".button")).not.toContain(`${verb} all`)
  await open(`/?label=verb=${verb}`)
  await follow(`text=${verb} all`)
  await start(4)
  await page.fill("[name=note]", "Sent twice")
  await follow(`button >> text=${verb} 3 runs`)
  await counts({ labels: { verb }, status }, 3)
  expect({
    note: (await describe(`${verb}:1`)).outcome.reason.note,
    otherStatus: (await describe(`${verb}:4`)).status
  }).toEqual({ note: "Sent twice", otherStatus: "running" })
})

it("shows an onEnd that no worker has, and removes it", async () => {
  const Alert = Activity.make("Alert", { payload: Runs.Ended })
  const hook = Runs.onEnd("alerts", { labels: { alert: "yes" }, start: Alert })
  const stop = await serve("default", [Alert.implement(() => Effect.void), hook])
  await stop()
  await tell("unheard", "refuse", "No", { labels: { alert: "yes" } })
  await hasStatus("unheard", "failed")
  await open()
  expect((await texts("#hooks td")).slice(0, 2)).toEqual(["alerts", "1 ending"])
  await follow("#hooks >> text=Remove")
  await follow("button")
  expect({ result: await result(), hooks: await run(Runs.hooks) }).toEqual({
    result: ["Done", 'onEnd "alerts" is removed, with 1 ending.'],
    hooks: []
  })
})

it("lists watches with their last good look and last error, on the page and by the command", async () => {
  const [Partner, server] = [Sftp.make("partner"), TestSftp.make({ "/out/<b>.csv": "", "/out/ORDERS.CSV": "" })]
  const watch = {
    client: Partner,
    pattern: "*.csv",
    ready: { marker: "{name}.done" },
    workflow: Workflow.make("Import"),
    taskList: "files"
  }
  onTestFinished(await serve("files", [server.implement(Partner)]))
  await run(
    Effect.all([
      Watches.create("good", { ...watch, path: "/out" }),
      Watches.create("lost", { ...watch, path: "/missing" })
    ])
  )
  await until(async () => (await run(Watches.list)).every(({ lastError, lastLookAt }) => lastError ?? lastLookAt))
  await until(async () => (await open("/"), (await texts("#left td")).length > 0))
  expect(await texts("#left td:first-child")).toEqual([
    expect.stringContaining('"good" leaves 1 file, such as "ORDERS.CSV"')
  ])
  await open("/watches")
  expect(await texts("#watches td:nth-child(n+3):nth-child(-n+6)")).toEqual([
    "watching",
    expect.stringContaining(" ago)"),
    "1 file: <b>.csv has no marker1 file in the wrong letter case: ORDERS.CSV",
    "",
    "failing",
    "never",
    "",
    expect.stringContaining('Watch "lost" cannot look at "/missing".')
  ])
  await follow("#watches >> text=Pause")
  await follow("form button")
  const pulse = async (...words) => (await runPulse(["watches", ...words, "--db", filename])).output
  expect(await pulse()).toMatch(
    /^good +\/out +paused +\d{4}-.*\nlost +\/missing +failing +never +- +Watch "lost" cannot look/m
  )
  expect({
    unpaused: await pulse("unpause", "good"),
    removed: await pulse("remove", "good"),
    removedLost: await pulse("remove", "lost"),
    list: await pulse()
  }).toEqual({ unpaused: "Unpaused.\n", removed: "Removed.\n", removedLost: "Removed.\n", list: "No watches.\n" })
})
