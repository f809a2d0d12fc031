// Keeps a page of the dashboard up to date without moving anything, and says so whenever it is not.
import { Idiomorph } from "./idiomorph.js"

const interval = 2000
const notice = document.getElementById("stale")

let updatedAt = Date.now()
let dueAt = updatedAt + interval
/** When the request that is under way was sent, and how long it may take. */
let sentAt
let patience = 8000
let problem
let isPressed = false

const isSelecting = () => !getSelection().isCollapsed

/** What is being typed and what has been unfolded are the reader's. */
const callbacks = {
  beforeNodeMorphed: (node) => node.id !== "filters",
  beforeAttributeUpdated: (name) => name !== "open"
}

async function refresh(main) {
  const reply = await fetch(main.dataset.live || location.href, { signal: AbortSignal.timeout(patience) })
  const page = new DOMParser().parseFromString(await reply.text(), "text/html")
  const next = page.querySelector("main[data-live]")
  if (reply.status >= 500) return next?.querySelector("p").textContent ?? `The answer was an error (${reply.status}).`
  if (next === null) return "The answer was another page. You may have to sign in again."
  if (isPressed || isSelecting()) return undefined
  document.title = page.title
  Idiomorph.morph(main, next, { callbacks })
  updatedAt = Date.now()
  return undefined
}

function explain(error) {
  if (error.name === "TimeoutError") patience = Math.min(2 * patience, 60_000)
  return "The dashboard does not answer."
}

function whyStale(now) {
  if (isSelecting()) return "Paused while text is selected."
  if (now - sentAt > 3000) return problem ?? "Waiting for an answer."
  return problem ?? (now - updatedAt > 5 * interval ? "" : undefined)
}

async function tick() {
  const [main, now] = [document.querySelector("main"), Date.now()]
  const why = whyStale(now)
  notice.hidden = why === undefined
  notice.textContent = `Last updated ${Math.round((now - updatedAt) / 1000)}s ago. ${why ?? ""}`
  if (now < dueAt || sentAt !== undefined || document.hidden || isPressed || isSelecting()) return
  sentAt = now
  problem = await refresh(main).catch(explain)
  // A page that is costly to make is asked for less often.
  dueAt = Date.now() + (problem ? interval : Math.min(Math.max(interval, 5 * (Date.now() - sentAt)), 30_000))
  sentAt = undefined
}

for (const type of ["pointerdown", "pointermove", "pointerup", "pointercancel"])
  addEventListener(type, (event) => (isPressed = event.buttons === 1))

// After Back, a browser fills in what was typed last, which is not what this page was filtered by.
addEventListener("pageshow", () => document.getElementById("filters")?.reset())

setInterval(tick, 250)
