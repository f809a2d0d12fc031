// A proxy that holds everything back for half a round trip in each direction.
import { connect, createServer } from "node:net"

const [target, roundTrip] = process.argv.slice(2).map(Number)
const server = createServer({ noDelay: true }, (client) => {
  const upstream = connect({ host: "127.0.0.1", port: target, noDelay: true })
  for (const [from, to] of [
    [client, upstream],
    [upstream, client]
  ]) {
    from.on("error", () => {})
    from.on("data", (data) => setTimeout(() => to.write(data), roundTrip / 2))
    from.on("close", () => setTimeout(() => to.destroySoon(), roundTrip / 2))
  }
})
server.listen(0, "127.0.0.1", () => process.send(server.address().port))
process.on("disconnect", () => process.exit())
