// `pulse dashboard` as a process, in headless Chromium.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { request } from "node:http"
import { expect, it, onTestFinished } from "vitest"
import { busyShop, hostile } from "../support/busyShop.ts"
import { root } from "../support/processes.ts"
import { useBrowser } from "./site.ts"

const newPage = useBrowser()

const open = async (...flags) => {
  const args = ["bin/pulse.js", "dashboard", "--port", "0", "--json", "--db", await busyShop(), ...flags]
  const server = spawn("node", args, { cwd: root })
  onTestFinished(() => server.kill("SIGKILL"))
  const { url } = JSON.parse((await once(server.stdout, "data"))[0])
  const browser = await newPage()
  await browser.page.goto(url)
  return { ...browser, server, url }
}

it("leads from the runs, by page and by filter, to a run's timeline and findings", async () => {
  const { ids, page, problems, texts } = await open()
  await page.click("text=Older runs")
  await page.waitForURL(/after/)
  expect((await ids()).slice(-3)).toEqual([hostile, "pay:fine", "schedule:invoices"])
  await page.selectOption("[name=status]", "failed")
  await page.fill("[name=workflow]", "Order")
  await Promise.all([page.waitForURL(/Order/), page.click("button")])
  expect(await ids()).toEqual(["order:A-17"])

  await Promise.all([page.waitForURL(/run\?/), page.click("tbody a")])
  expect(await texts(".finding h3")).toEqual(["NOT_RETRIED", "HEARTBEAT_STALLED"])
  expect(await texts(".picture g text title")).toEqual([
    "Charge",
    "timer",
    "wait for Approved",
    "Upload",
    "Invoice invoice:A-17",
    "Ship",
    "undo: Refund"
  ])
  const drawn = (kind) => page.locator(`.picture ${kind}`).count()
  expect({
    failed: await drawn("rect.failed"),
    timedOut: await drawn("rect.timedOut"),
    backoffs: await drawn("rect.backoff"),
    beats: await drawn("rect.beat"),
    signals: await drawn("path.signal")
  }).toEqual({ failed: 3, timedOut: 1, backoffs: 3, beats: 12, signals: 1 })
  await Promise.all([page.waitForURL(/invoice/), page.click(".picture a:has-text('invoice:') text")])
  expect({ links: await texts("#summary a:last-of-type"), problems }).toEqual({ links: ["order:A-17"], problems: [] })
})

it("shows task lists, retry rates and schedules, in light and dark", async () => {
  const { page, problems, texts, url } = await open()
  await page.goto(`${url}/task-lists`)
  expect({ taskLists: await texts("h2"), findings: await texts(".finding h3") }).toEqual({
    taskLists: ["default", "defualt"],
    findings: ["MISSING_POLLERS", "HIGH_RETRY_RATE", "MISSING_POLLERS"]
  })
  await page.goto(`${url}/retries`)
  expect((await texts("section p"))[0]).toBe("91 of 152 attempts failed (60%), 90 with HTTP_503.")
  await page.goto(`${url}/schedules`)
  expect((await texts("td")).slice(0, 3)).toEqual(["invoices", "Invoice", "0 2 1 1 * (Europe/Berlin)"])
  const background = () => page.evaluate("getComputedStyle(document.body).backgroundColor")
  const light = await background()
  await page.emulateMedia({ colorScheme: "dark" })
  expect({ light, dark: await background(), problems }).toEqual({
    light: "rgb(247, 247, 245)",
    dark: "rgb(20, 22, 26)",
    problems: []
  })
})

it("acts with --actions, and says when its server has gone", async () => {
  const { follow, page, server, texts, url } = await open("--actions")
  await page.goto(`${url}/run?id=ask`)
  await follow("text=Terminate")
  await follow("button")
  await follow("text=Back")
  expect(await texts("#summary .badge")).toEqual(["terminated"])
  server.kill("SIGKILL")
  await page.waitForSelector("#stale >> text=does not answer")
})

it("keeps stored text as text, and answers only reads for its own host", async () => {
  const { page, problems, texts, url } = await open()
  await page.goto(`${url}/?idPrefix=${encodeURIComponent(hostile)}`)
  expect(await page.inputValue("[name=idPrefix]")).toBe(hostile)
  await Promise.all([page.waitForURL(/run\?/), page.click("tbody a")])
  expect({ heading: await texts("h1"), images: await page.locator("img").count(), problems }).toEqual({
    heading: [hostile],
    images: 0,
    problems: []
  })
  expect((await texts(".finding p"))[0]).toContain(hostile)

  const status = async (path, options) =>
    (await once(request(url + path, options).end(), "response"))[0].resume().statusCode
  const [otherHost, post, unknownRun, badFilter] = await Promise.all([
    status("/", { headers: { host: "evil.example" } }),
    status("/", { method: "POST" }),
    status("/run?id=nobody"),
    status("/?status=odd")
  ])
  expect({ url, otherHost, post, unknownRun, badFilter }).toEqual({
    url: expect.stringMatching(/^http:\/\/127\.0\.0\.1:/),
    otherHost: 403,
    post: 405,
    unknownRun: 404,
    badFilter: 400
  })
})
