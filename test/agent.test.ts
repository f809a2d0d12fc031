// The example agent, as a process with a browser in front of it.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { DatabaseSync } from "node:sqlite"
import { chromium } from "playwright-core"
import { expect, it, onTestFinished, vi } from "vitest"
import { findChromium } from "../scripts/tools.js"
import { folderWith } from "./support/files.ts"
import { root } from "./support/processes.ts"

it("streams a conversation of over 2 MiB through a kill and a reply that breaks off, and uses each tool once", async () => {
  const cwd = folderWith()
  const start = async (port, env) => {
    const child = spawn("node", [`${root}/examples/agent.ts`, port], { cwd, env: { ...process.env, ...env } })
    onTestFinished(() => child.kill("SIGKILL"))
    let output = ""
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (data) => (output += data))
    const [url] = await vi.waitUntil(() => /http:[\d/.:]+/.exec(output), { timeout: 30_000 })
    return { child, url }
  }
  const first = start("0", { STALL_AT: "depot," })
  const browser = await chromium.launch({ executablePath: findChromium() })
  onTestFinished(() => browser.close())
  const [page, { child, url }] = [await browser.newPage(), await first]
  const replies = () => page.locator("#answer p").allTextContents()
  const shows = (read, expected) => expect.poll(read, { timeout: 30_000 }).toEqual(expected)

  await page.goto(url)
  await page.click("#ask")
  await page.waitForURL(/run=/)
  await shows(replies, ["I will read both logs.", "I have read 2.8 MiB. A-17 never left the"])
  child.kill("SIGKILL")
  await once(child, "exit")
  await start(new URL(url).port, { CUT_AT: "due" })

  await shows(() => page.textContent("#call"), "Refund A-17?")
  using database = new DatabaseSync(`${cwd}/agent.db`, { readOnly: true, timeout: 10_000 })
  const refunds = () =>
    database
      .prepare("SELECT order_id FROM refunds")
      .all()
      .map((row) => row.order_id)
  const decide = async (call) => {
    const run = new URL(page.url()).searchParams.get("run")
    const body = JSON.stringify({ call, approved: true })
    return (await fetch(`${url}/runs/${run}/decision`, { method: "POST", body })).status
  }
  expect({ otherCall: await decide("Refund:A-18"), refunds: refunds() }).toEqual({ otherCall: 409, refunds: [] })
  await page.click("#approve")
  await shows(() => page.textContent("#status"), "Ended: succeeded")
  expect(await replies()).toEqual([
    "I will read both logs.",
    "I have read 2.8 MiB. A-17 never left the depot, so it is due a refund.",
    "A-17 is refunded."
  ])
  const results = database.prepare(
    "SELECT json ->> '$.content[0].content[0].id' AS call FROM messages WHERE json ->> '$.content[0].role' = 'tool'"
  )
  expect({
    refunds: refunds(),
    results: results.all().map(({ call }) => call),
    afterTheEnd: await decide("Refund:A-17"),
    unknownRun: (await fetch(`${url}/runs/none/events`)).status
  }).toEqual({
    refunds: ["A-17"],
    results: ["ReadLog:A-17", "ReadLog:A-18", "Refund:A-17"],
    afterTheEnd: 410,
    unknownRun: 404
  })
})
