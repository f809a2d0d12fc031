import { Effect, Layer, Logger, Redacted, Schema } from "effect"
import { Workflow } from "effect-pulse"
import * as Dashboard from "effect-pulse/Dashboard"
import { TestEngine } from "effect-pulse/testing"
import { HttpRouter, HttpServerRequest } from "effect/http"
import { expect, it, onTestFinished } from "vitest"

const Pay = Workflow.make("Pay", { payload: { account: Schema.String, pin: Schema.Redacted(Schema.String) } })
const started = Layer.effectDiscard(Pay.start({ account: "acct-4711", pin: Redacted.make("pin-0815") }, { id: "pay" }))

const open = (options) => {
  const engine = TestEngine.layer([Pay.implement(() => Effect.sleep("1 day"))], { encryption: true })
  const app = Layer.provide(Layer.merge(Dashboard.layer(options), started), [engine, Logger.layer([])])
  const { dispose, handler } = HttpRouter.toWebHandler(app, { disableLogger: true })
  onTestFinished(dispose)
  return (path, init) => handler(new Request(`http://localhost${path}`, init))
}

const authorize = HttpServerRequest.HttpServerRequest.useSync(({ headers }) => headers.role === "operator")
const asOperator = { headers: { role: "operator" } }

it("guards every page, asset and action", async () => {
  const request = open({ basePath: "/pulse", actions: true, authorize })
  const paths = ["", "/", "/run?id=pay", "/values?id=pay", "/refresh.js", "/cancel?id=pay", "/nowhere"]
  const statuses = (init) => Promise.all(paths.map(async (path) => (await request(`/pulse${path}`, init)).status))
  expect({
    stranger: await statuses(),
    posting: await statuses({ method: "POST", headers: { "sec-fetch-site": "same-origin" } }),
    operator: await statuses(asOperator)
  }).toEqual({
    stranger: paths.map(() => 403),
    posting: paths.map(() => 403),
    operator: [200, 200, 200, 200, 200, 303, 404]
  })
})

it.each([
  ["gives something that is only truthy", Effect.succeed("false"), 403],
  ["fails", Effect.fail("The sessions cannot be read."), 500]
])("shows nothing if authorize %s", async (_, given, status) => {
  const reply = await open({ authorize: given })("/run?id=pay")
  expect({ status: reply.status, isShown: (await reply.text()).includes("acct-4711") }).toEqual({
    status,
    isShown: false
  })
})

it.each([undefined, { basePath: "/pulse" }, { authorize: true }, { authorize: () => true }])(
  "refuses the options %o",
  (options) => expect(open(options)("/")).rejects.toThrow("it needs authorize: an Effect that gives true")
)

it.each(["/run?id=pay", "/values?id=pay", "/event?id=pay&position=0"])("hides a secret on %s", async (path) => {
  const text = await (await open({ authorize })(path, asOperator)).text()
  expect({ account: text.includes("acct-4711"), pin: text.includes("pin-0815") }).toEqual({ account: true, pin: false })
})
