// The dashboard of a real process, in headless Chromium.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { request } from "node:http"
import { chromium } from "playwright-core"
import { afterAll, beforeAll, expect, it, onTestFinished, vi } from "vitest"
import { findChromium } from "../../scripts/tools.js"
import { busyShop, hostile } from "../support/busyShop.ts"
import { root, run } from "../support/processes.ts"

let browser
beforeAll(async () => {
  browser = await chromium.launch({
    executablePath: findChromium(),
    args: ["--disable-background-networking", "--disable-quic"]
  })
})
afterAll(() => browser.close())

const open = async () => {
  const db = await busyShop()
  const server = spawn("node", ["bin/pulse.js", "dashboard", "--port", "0", "--json", "--db", db], { cwd: root })
  onTestFinished(() => server.kill("SIGKILL"))
  const { url } = JSON.parse((await once(server.stdout, "data"))[0])
  const page = await browser.newPage()
  const problems = []
  page.on("console", (message) => problems.push(message.text())).on("pageerror", (error) => problems.push(error))
  await page.goto(url)
  return { db, page, problems, server, url, texts: (selector) => page.locator(selector).allTextContents() }
}

it("leads from the runs, by page and by filter, to a run's timeline and findings", async () => {
  const { page, problems, texts } = await open()
  await page.click("text=Older runs")
  await page.waitForURL(/after/)
  expect((await texts("tbody a")).slice(-3)).toEqual([hostile, "pay:fine", "schedule:invoices"])
  await page.selectOption("[name=status]", "failed")
  await page.fill("[name=workflow]", "Order")
  await Promise.all([page.waitForURL(/Order/), page.click("button")])
  expect(await texts("tbody a")).toEqual(["order:A-17"])

  await Promise.all([page.waitForURL(/run\?/), page.click("tbody a")])
  expect(await texts(".finding h3")).toEqual(["NOT_RETRIED", "HEARTBEAT_STALLED"])
  expect(await texts(".picture g text title")).toEqual([
    "Charge",
    "timer",
    "wait for Approved",
    "Upload",
    "Invoice",
    "Ship",
    "undo: Refund"
  ])
  const counts = await Promise.all(
    ["rect.failed", "rect.timedOut", "rect.backoff", "rect.beat", "path.signal"].map((kind) =>
      page.locator(`.picture ${kind}`).count()
    )
  )
  expect(counts).toEqual([3, 1, 3, 12, 1])
  await Promise.all([page.waitForURL(/invoice/), page.click(".picture a text")])
  expect([await texts("main > p a"), problems]).toEqual([["order:A-17"], []])
})

it("shows task lists, retry rates and schedules, in light and dark", async () => {
  const { page, problems, texts, url } = await open()
  await page.goto(`${url}/task-lists`)
  expect([await texts("h2"), await texts(".finding h3")]).toEqual([
    ["default", "defualt"],
    ["MISSING_POLLERS", "HIGH_RETRY_RATE", "MISSING_POLLERS"]
  ])
  await page.goto(`${url}/retries`)
  expect((await texts("section p"))[0]).toBe("91 of 152 attempts failed (60%), 90 with HTTP_503.")
  await page.goto(`${url}/schedules`)
  expect((await texts("td")).slice(0, 3)).toEqual(["invoices", "Invoice", "0 2 1 1 * (Europe/Berlin)"])
  const background = () => page.evaluate("getComputedStyle(document.body).backgroundColor")
  const light = await background()
  await page.emulateMedia({ colorScheme: "dark" })
  expect([light, await background(), problems]).toEqual(["rgb(247, 247, 245)", "rgb(20, 22, 26)", []])
})

it("refreshes itself without losing what is being typed, and says when it cannot", async () => {
  const { db, page, server, texts } = await open()
  await page.fill("[name=workflow]", "half a wo")
  await run("node", ["bin/pulse.js", "start", "Ask", "--id", "new", "--db", db])
  await vi.waitUntil(async () => (await texts("tbody a"))[0] === "new", { timeout: 15_000 })
  expect(await page.inputValue("[name=workflow]")).toBe("half a wo")
  server.kill("SIGKILL")
  await page.waitForSelector("#stale")
})

it("keeps stored text as text, and answers only reads for its own host", async () => {
  const { page, problems, texts, url } = await open()
  await page.goto(`${url}/?idPrefix=${encodeURIComponent(hostile)}`)
  expect(await page.inputValue("[name=idPrefix]")).toBe(hostile)
  await Promise.all([page.waitForURL(/run\?/), page.click("tbody a")])
  expect([await texts("h1"), await page.locator("img").count(), problems]).toEqual([[hostile], 0, []])
  expect((await texts(".finding p"))[0]).toContain(hostile)

  const status = async (path, options) =>
    (await once(request(url + path, options).end(), "response"))[0].resume().statusCode
  const answers = [
    status("/", { headers: { host: "evil.example" } }),
    status("/", { method: "POST" }),
    status("/run?id=nobody"),
    status("/?status=odd")
  ]
  expect([url, ...(await Promise.all(answers))]).toEqual([
    expect.stringMatching(/^http:\/\/127\.0\.0\.1:/),
    403,
    405,
    404,
    400
  ])
})
