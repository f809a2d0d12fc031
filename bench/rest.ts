import { Effect, Layer, ManagedRuntime, Schema } from "effect"
import { FetchHttpClient, HttpClient, HttpClientResponse } from "effect/http"
import * as NodeRest from "../dist/activities/rest/NodeRest.js"
import { Activity, RestClient } from "../dist/index.js"
import { child, interleaved, report, seconds, verdict } from "./support/measure.ts"

const requests = 2000
const Order = Schema.Struct({
  id: Schema.Int,
  customer: Schema.String,
  lines: Schema.Array(Schema.Struct({ sku: Schema.String, count: Schema.Int }))
})
const [Shop, NodeShop] = [RestClient.make("shop"), RestClient.make("node")]
const decodeOrder = Schema.decodeUnknownSync(Order)
const headers = { authorization: "Bearer a-token" }

export const parts = {
  async get() {
    const api = await child(new URL("support/api.ts", import.meta.url))
    const baseUrl = `http://127.0.0.1:${api.message}`
    const options = { baseUrl, auth: { bearer: "a-token" } }
    const handlers = [RestClient.implement(Shop, options), NodeRest.implement(NodeShop, options)]
    const runtime = ManagedRuntime.make(Layer.provideMerge(Activity.layerLocal(handlers), FetchHttpClient.layer))
    const readOrder = HttpClientResponse.schemaBodyJson(Order)
    for (const concurrency of [1, 50]) {
      const rate = (call) => async () =>
        requests /
        (await seconds(() =>
          runtime.runPromise(Effect.forEach(Array(requests).keys(), call, { concurrency, discard: true }))
        ))
      const rates = await interleaved(
        {
          NodeRest: rate((id) => NodeShop.get("/orders/{id}", { path: { id }, schema: Order })),
          async fetch() {
            let sent = 0
            const loop = async () => {
              while (sent < requests)
                decodeOrder(await (await fetch(`${baseUrl}/orders/${sent++}`, { headers })).json())
            }
            return requests / (await seconds(() => Promise.all(Array.from({ length: concurrency }, loop))))
          },
          RestClient: rate((id) => Shop.get("/orders/{id}", { path: { id }, schema: Order })),
          HttpClient: rate((id) => Effect.flatMap(HttpClient.get(`${baseUrl}/orders/${id}`, { headers }), readOrder))
        },
        21
      )
      report(`GET with a Schema, ${concurrency} at a time`, "requests/s", rates)
      verdict("NodeRest over bare fetch", rates.NodeRest / rates.fetch, { atLeast: 0.9 })
      verdict("RestClient over bare HttpClient", rates.RestClient / rates.HttpClient, { atLeast: 0.85 })
    }
    await runtime.dispose()
    api.process.kill()
  }
}
