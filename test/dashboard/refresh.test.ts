// What a page does while it is open.
import { Effect } from "effect"
import { Engine, Runs } from "effect-pulse"
import { expect, it } from "vitest"
import { openSite, until, useBrowser } from "./site.ts"
import { Note } from "./workflows.ts"

const newPage = useBrowser()
const narrow = { browser: { viewport: { width: 390, height: 700 } } }
const notes = (count) => Effect.replicateEffect(Note.send("run", 1), count)

it("keeps focus and what is being typed while runs arrive", async () => {
  const { ids, open, page, problems, tell } = await openSite(newPage, Engine.layerMemory)
  for (const id of ["a", "b"]) await tell(id, "sleep")
  await open()
  await page.fill("[name=workflow]", "half a wo")
  await page.focus("#runs >> text='b'")
  await page.keyboard.press("Tab")
  const focused = await page.evaluateHandle("document.activeElement")
  await tell("new", "sleep", null, { taskList: "nobody" })
  await until(async () => (await ids())[0] === "new")
  expect({
    focusedLink: await focused.evaluate((link) => link === document.activeElement && link.text),
    typed: await page.inputValue("[name=workflow]"),
    problems
  }).toEqual({ focusedLink: "a", typed: "half a wo", problems: [] })
})

it("leaves the scroll positions and the line being read where they are while a run grows", async () => {
  const { open, page, run, tell, texts } = await openSite(newPage, Engine.layerMemory, narrow)
  await tell("run", "listen")
  await run(notes(120))
  await until(
    async () => (await run(Runs.history("run"))).filter(({ _tag }) => _tag === "ActivitySucceeded").length === 120
  )
  await open("/run?id=run")
  await page.locator(".wide").evaluate((box) => box.scrollTo(200, 0))
  const line = await page.locator("#events tbody tr").nth(1).elementHandle()
  await line.evaluate((row) => row.scrollIntoView())
  const place = async () => [
    Math.round((await line.boundingBox()).y),
    await line.textContent(),
    await page.locator(".wide").evaluate((box) => box.scrollLeft)
  ]
  const [before, heading] = [await place(), await texts("#events h2")]
  await run(notes(10))
  await until(async () => String(await texts("#events h2")) !== String(heading))
  expect({ after: await place(), scrollBefore: before[2] }).toEqual({ after: before, scrollBefore: 200 })
})

it("keeps a selection, says that it has paused for that, and goes on afterwards", async () => {
  const { ids, open, page, tell, texts } = await openSite(newPage, Engine.layerMemory)
  await tell("old", "sleep")
  await open()
  await page.dblclick("#runs td:nth-child(2)", { position: { x: 10, y: 15 } })
  await tell("new", "sleep")
  await until(async () => /updated [3-9]s ago. Paused while text is selected/.test(await texts("#stale:visible")))
  expect({ selection: await page.evaluate("getSelection().toString()"), ids: await ids() }).toEqual({
    selection: "Story",
    ids: ["old"]
  })
  await page.click("h1")
  await until(async () => (await ids()).length === 2)
  await page.waitForSelector("#stale", { state: "hidden" })
})

it("says when a request hangs or the login has ended, and recovers", async () => {
  const { ids, open, page, signIn, tell, url } = await openSite(newPage, Engine.layerMemory)
  await open("/")
  await page.route(`${url}/`, () => {}, { times: 1 })
  await page.waitForSelector("#stale >> text=Waiting for an answer")
  await page.context().clearCookies()
  await page.waitForSelector("#stale >> text=sign in again")
  await Promise.all([tell("new", "sleep"), signIn(page)])
  await page.waitForSelector("#stale", { state: "hidden" })
  expect(await ids()).toEqual(["new"])
})

it("turns into a run's page once that exists", async () => {
  const { open, page, tell, texts } = await openSite(newPage, Engine.layerMemory)
  await open("/run?id=soon")
  expect(await texts("h1")).toEqual(["Not found"])
  await tell("soon", "sleep")
  await page.waitForSelector("#timeline")
  expect({ heading: await texts("h1"), title: await page.title() }).toEqual({
    heading: ["soon"],
    title: "soon · pulse"
  })
})
