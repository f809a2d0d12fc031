import { createServer } from "node:http"

const body = JSON.stringify({
  id: 7,
  customer: "someone",
  lines: Array.from({ length: 10 }, (_, n) => ({ sku: `item-${n}`, count: n }))
})
const server = createServer((_, response) =>
  response.writeHead(200, { "content-type": "application/json", "content-length": body.length }).end(body)
)
server.listen(0, "127.0.0.1", () => process.send(server.address().port))
process.on("disconnect", () => process.exit())
