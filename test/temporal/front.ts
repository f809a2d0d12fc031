// A gateway before the Temporal server, as a hosted cluster has. It ends TLS, checks API keys and counts requests.
import { execFileSync } from "node:child_process"
import { once } from "node:events"
import { readFileSync } from "node:fs"
import http2 from "node:http2"
import { join } from "node:path"
import { inject, onTestFinished } from "vitest"
import { folderWith } from "../support/files.ts"

/** A private authority, with a certificate from it for the server and one for a client, and a stranger's. */
export const makeCertificates = () => {
  const cwd = folderWith()
  const make = (name, more) => {
    const args = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=${name} -keyout ${name}.key -out ${name}.crt ${more}`
    execFileSync("openssl", args.trim().split(" "), { cwd, stdio: "ignore" })
    return { crt: readFileSync(join(cwd, `${name}.crt`)), key: readFileSync(join(cwd, `${name}.key`)) }
  }
  const issued = "-CA authority.crt -CAkey authority.key -addext basicConstraints=CA:FALSE"
  return {
    authority: make("authority", "").crt,
    server: make("server", `${issued} -addext subjectAltName=DNS:temporal.test`),
    client: make("client", issued),
    stranger: make("stranger", "")
  }
}

/** Field 5 of a request for a history, set to true. */
const waitNewEvent = Buffer.of(5 << 3, 1)

const isLongPoll = async (stream) => {
  const body = await new Promise((resolve) => stream.once("data", (chunk) => (stream.pause(), resolve(chunk))))
  stream.unshift(body)
  return body.includes(waitNewEvent)
}

/** While `key` is set, any other is denied. While `status` is set, every request is answered with it. */
export const startFront = async (tls?) => {
  const server = tls ? http2.createSecureServer(tls) : http2.createServer()
  const [sessions, streams] = [new Set(), new Set()]
  const answer = (stream, status, message) => {
    const headers = {
      ":status": 200,
      "content-type": "application/grpc",
      "grpc-status": status,
      "grpc-message": message
    }
    if (!stream.closed && !stream.headersSent) stream.resume().respond(headers, { endStream: true })
  }
  const front = {
    address: "",
    key: undefined,
    status: undefined,
    /** The status for requests of one name. */
    statusOf: {},
    /** The encoded reply to requests of one name. */
    replyTo: {},
    /** For requests of one name: a promise that the next one waits for, and whether their replies are lost. */
    holds: {},
    losesReplyTo: {},
    /** Whether the namespace has all the long polls of histories that it may. */
    isCrowded: false,
    requests: [],
    count: (name) => front.requests.filter((each) => each === name).length,
    /** Accepts only this key from now on, and ends the long polls that are open. */
    accept(key) {
      front.key = key
      for (const stream of streams) answer(stream, 14, "Try again.")
    },
    stop() {
      server.close()
      for (const session of sessions) session.destroy()
    }
  }
  const pass = async (upstream, stream, headers) => {
    stream.on("error", () => {})
    const name = headers[":path"].split("/").pop()
    const status = front.status ?? front.statusOf[name]
    front.requests.push(name)
    if (status) return answer(stream, status, "Not now.")
    if (front.replyTo[name]) {
      const [reply, head] = [front.replyTo[name], { ":status": 200, "content-type": "application/grpc" }]
      stream.resume().respond(head, { waitForTrailers: true })
      stream.on("wantTrailers", () => stream.sendTrailers({ "grpc-status": 0 }))
      return stream.end(Buffer.concat([Buffer.of(0, 0, 0, 0, reply.length), reply]))
    }
    if (front.key && headers.authorization !== `Bearer ${front.key}`) return answer(stream, 16, "Request unauthorized.")
    if (front.isCrowded && name === "GetWorkflowExecutionHistory" && (await isLongPoll(stream)))
      return answer(stream, 8, "namespace concurrent poller limit exceeded")
    const hold = front.holds[name]
    if (delete front.holds[name] && hold) await hold
    const request = upstream.request({ ...headers, ":scheme": "http" })
    let trailers = {}
    streams.add(stream)
    stream.on("close", () => (streams.delete(stream), request.close(http2.constants.NGHTTP2_CANCEL))).pipe(request)
    request.on("error", () => stream.close()).on("trailers", (given) => (trailers = given))
    request.on("response", (reply) => {
      if (stream.closed || stream.headersSent) return
      if (front.losesReplyTo[name]) return answer(stream, 14, "The connection was lost.")
      if (reply["grpc-status"]) return stream.respond(reply, { endStream: true })
      stream.respond(reply, { waitForTrailers: true })
      request.pipe(stream.on("wantTrailers", () => stream.sendTrailers(trailers)))
    })
  }
  server.on("session", (session) => {
    const upstream = http2.connect(`http://${inject("temporalAddress")}`).on("error", () => {})
    sessions.add(session)
    session.on("close", () => upstream.destroy()).on("error", () => {})
    session.on("stream", (stream, headers) => pass(upstream, stream, headers))
  })
  await once(server.listen(0, "127.0.0.1"), "listening")
  onTestFinished(front.stop)
  front.address = `127.0.0.1:${server.address().port}`
  return front
}
