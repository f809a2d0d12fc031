// An app with the dashboard under /pulse behind its own login, and a browser that has signed in.
import { createServer } from "node:http"
import { NodeHttpServer } from "@effect/platform-node"
import { Effect, Exit, Layer, Logger, ManagedRuntime, Scope } from "effect"
import { Worker } from "effect-pulse"
import * as Dashboard from "effect-pulse/Dashboard"
import { HttpRouter, HttpServer, HttpServerRequest, HttpServerResponse } from "effect/http"
import { chromium } from "playwright-core"
import { afterAll, beforeAll, onTestFinished, vi } from "vitest"
import { findChromium } from "../../scripts/tools.js"
import { Charge, Copy, handlers, Story } from "./workflows.ts"

const drive = (page) => {
  const problems = []
  page.on("console", (message) => problems.push(message.text())).on("pageerror", (error) => problems.push(error))
  const texts = async (selector) =>
    (await page.locator(selector).allTextContents()).map((text) => text.replace(/\s+/g, " ").trim())
  const follow = (selector) => Promise.all([page.waitForEvent("load"), page.locator(selector).first().click()])
  return { page, problems, texts, follow, ids: () => texts("#runs td:first-child") }
}

/**
 * Call it at the top of a test file. It gives a function that opens a page, which records whatever its console says. The page is
 * closed after the test, unless `atEnd` says otherwise.
 */
export const useBrowser = () => {
  let browser
  beforeAll(async () => {
    browser = await chromium.launch({
      executablePath: findChromium(),
      args: ["--disable-background-networking", "--disable-quic"]
    })
  })
  afterAll(() => browser.close())
  return async (options, atEnd = onTestFinished) => {
    const page = await browser.newPage(options)
    atEnd(() => page.close())
    return drive(page)
  }
}

export const until = (check) => vi.waitUntil(check, { timeout: 30_000, interval: 100 })

const Login = HttpRouter.middleware((page) =>
  HttpServerRequest.HttpServerRequest.use(({ cookies }) =>
    cookies.user === "on-call" ? page : Effect.succeed(HttpServerResponse.text("Sign in", { status: 401 }))
  )
)

const activities = (bank) => [
  Charge.implement((card) => {
    if (card === "bug")
      return Effect.sync(function chargeTheCard() {
        throw new TypeError("No such field")
      })
    if (/^5\d\d$/.test(card)) return Effect.fail({ status: Number(card), message: "The bank is away" })
    if (card.startsWith("say "))
      return Effect.delay(Effect.fail({ status: 422, message: card }), card.endsWith("slowly") ? 1500 : 0)
    return bank.isDown && card === "card" ? Effect.fail({ status: 503, message: "Down for maintenance" }) : Effect.void
  }),
  Copy.implement((_, { heartbeat }) => {
    const checkpoint = { bytes: 3 * 2 ** 20, total: 12 * 2 ** 20, stage: "copying", tag: "a", generation: 1, since: 1 }
    return Effect.andThen(heartbeat(checkpoint, { flush: true }), Effect.never)
  })
]

/** `bank.isDown` makes the charges of `Pay` fail. The worker can be stopped on its own. */
export const makeSite = async (
  engine,
  {
    actions = true,
    worker = (options) => Worker.layer({ ...options, handlers: [...handlers, ...options.handlers] })
  } = {}
) => {
  const routes = Layer.provide(
    Dashboard.layer({ basePath: "/pulse", actions, authorize: Effect.succeed(true) }),
    Login.layer
  )
  const runtime = ManagedRuntime.make(
    HttpRouter.serve(routes, { disableLogger: true }).pipe(
      Layer.provideMerge([NodeHttpServer.layer(createServer, { host: "127.0.0.1", port: 0 }), engine]),
      Layer.provideMerge(Logger.layer([]))
    )
  )
  const [bank, scope, run] = [{ isDown: true }, Scope.makeUnsafe(), runtime.runPromise]
  const stopWorker = () => run(Scope.close(scope, Exit.void))
  if (worker)
    await run(Layer.buildWithScope(worker({ identity: "shop-1", shutdownGrace: 0, handlers: activities(bank) }), scope))
  const origin = await run(HttpServer.addressFormattedWith(Effect.succeed))
  return {
    bank,
    origin,
    run,
    stopWorker,
    /** Starts one more worker, and gives a function that stops it. */
    async serve(taskList, more = []) {
      const own = await run(Scope.fork(scope))
      const all = [...handlers, ...activities(bank), ...more]
      await run(Layer.buildWithScope(Worker.layer({ taskList, shutdownGrace: 0, handlers: all }), own))
      return () => run(Scope.close(own, Exit.void))
    },
    url: `${origin}/pulse`,
    close: () => stopWorker().then(() => runtime.dispose()),
    tell: (id, does, value = null, options) => run(Story.start({ does, with: value }, { id, ...options })),
    signIn: (page) => page.context().addCookies([{ name: "user", value: "on-call", url: origin }])
  }
}

/** A site and a page for one test. */
export const openSite = async (newPage, engine, options, atEnd = onTestFinished) => {
  const site = await makeSite(engine, options)
  atEnd(site.close)
  const browser = await newPage(options?.browser, atEnd)
  await site.signIn(browser.page)
  return { ...site, ...browser, open: (path = "") => browser.page.goto(site.url + path) }
}
