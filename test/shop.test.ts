// The example shop, as a process with a browser in front of it.
import { spawn } from "node:child_process"
import { DatabaseSync } from "node:sqlite"
import { chromium } from "playwright-core"
import { expect, it, onTestFinished, vi } from "vitest"
import { findChromium } from "../scripts/tools.js"
import { folderWith } from "./support/files.ts"
import { root, run } from "./support/processes.ts"

it("stores an order with its run, streams its stage, takes one decision and refuses the second", async () => {
  const cwd = folderWith()
  const shop = spawn("node", [`${root}/examples/shop.ts`, "0"], { cwd })
  onTestFinished(() => shop.kill("SIGKILL"))
  let output = ""
  for (const stream of [shop.stdout, shop.stderr]) stream.on("data", (data) => (output += data))
  const [url] = await vi.waitUntil(() => /http:[\d/.:]+/.exec(output), { timeout: 30_000 })
  const post = (path, body) =>
    fetch(url + path, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) })

  const overCredit = await post("/orders", { customer: "bob", cents: 200_000 })
  expect({ status: overCredit.status, body: await overCredit.json() }).toEqual({
    status: 422,
    body: { _tag: "OverCredit", limit: 100_000 }
  })

  for (const cents of [-5, 0]) expect((await post("/orders", { customer: "bob", cents })).status).toBe(400)

  const { id } = await (await post("/orders", { customer: "eve", cents: 5 })).json()
  const decisions = ["one", "two"].map((by) => post(`/orders/${id}/decision`, { approved: true, by }))
  const replies = await Promise.all(decisions)
  const winner = replies.findIndex(({ ok }) => ok)
  expect({ status: replies[1 - winner].status, body: await replies[1 - winner].json() }).toEqual({
    status: 409,
    body: { _tag: "AlreadyDecided", by: ["one", "two"][winner] }
  })

  const browser = await chromium.launch({ executablePath: findChromium() })
  onTestFinished(() => browser.close())
  const page = await browser.newPage()
  const shows = (selector, text) => expect.poll(() => page.textContent(selector), { timeout: 20_000 }).toMatch(text)
  await page.goto(url)
  const place = async (cents, answer) => {
    await page.fill("#cents", cents)
    await Promise.all([page.waitForResponse("**/orders"), page.click("#place")])
    await shows("#answer", answer)
  }
  await place("999999", /422 .*OverCredit/)
  await place("700", "200")
  await shows("#stage", "waiting")
  const [first] = /[\da-f-]{36}/.exec(await page.textContent("#answer"))
  await place("1200", new RegExp(`^200 (?!.*${first})`))
  await shows("#stage", "waiting")
  await post(`/orders/${first}/decision`, { approved: false, by: "one" })
  await (await fetch(`${url}/orders/${first}/stage`)).text()
  expect(await page.textContent("#stage")).toBe("waiting")
  await page.click("#approve")
  await shows("#stage", "shipped")
  await page.click("#reject")
  await shows("#answer", "410")

  const list = await run("node", ["bin/pulse.js", "list", "--db", `${cwd}/pulse.db`, "--json"])
  using database = new DatabaseSync(`${cwd}/shop.db`, { readOnly: true })
  const orders = database.prepare("SELECT id FROM orders ORDER BY id DESC").all()
  expect(JSON.parse(list.output).map((each) => each.id)).toEqual(orders.map((order) => order.id))
  expect({ orders: orders.length, unknownOrderStatus: (await fetch(`${url}/orders/none/stage`)).status }).toEqual({
    orders: 3,
    unknownOrderStatus: 404
  })
  expect(output).toMatch(/Charged 5 cents.*customer: 'eve'/s)
})
