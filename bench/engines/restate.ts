// The caller and the service share a process, and the caller uses node:http, which costs less than its client's fetch.
import { once } from "node:events"
import { request } from "node:http"
import { createServer } from "node:http2"
import { json } from "node:stream/consumers"
import * as restate from "@restatedev/restate-sdk"

const flow = restate.workflow({
  name: "Flow",
  handlers: {
    async run(context, n) {
      for (const name of ["a", "b", "c"]) n = await context.run(name, () => n + 1)
      return n
    }
  }
})

const post = async (url, body) => {
  const sent = request(url, { method: "POST", headers: { "content-type": "application/json" } })
  const [response] = await once(sent.end(JSON.stringify(body)), "response")
  const answer = await json(response)
  if (response.statusCode >= 300) throw new Error(JSON.stringify(answer))
  return answer
}

export const open = async ({ admin, ingress }) => {
  const service = createServer(restate.createEndpointHandler({ services: [flow], logger: () => {} }))
  await once(service.listen(0, "127.0.0.1"), "listening")
  await post(`${admin}/deployments`, { uri: `http://127.0.0.1:${service.address().port}` })
  return (n) => post(`${ingress}/Flow/${crypto.randomUUID()}/run`, n)
}
