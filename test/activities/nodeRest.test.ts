// What NodeRest has beyond RestClient.implement. restWire.test.ts runs on both.
import { execFileSync } from "node:child_process"
import { readFileSync } from "node:fs"
import { createServer } from "node:https"
import { inspect } from "node:util"
import { Effect, Redacted } from "effect"
import { RetryPolicy } from "effect-pulse"
import { expect, it, onTestFinished, vi } from "vitest"
import { Api, failureOf, withApi, withNodeApi } from "../support/clients.ts"
import { folderWith } from "../support/files.ts"
import { httpProxy, socksProxy } from "../support/proxies.ts"
import { freePort } from "../support/ports.ts"
import { httpServer, json } from "../support/sockets.ts"
import { startSshd } from "../support/sshd.ts"

const get = Effect.map(Api.get("/a?b=c", { retry: RetryPolicy.none }), ({ body }) => body)

const certificate = (name) => {
  const folder = folderWith()
  const openssl = (...args) => execFileSync("openssl", args, { cwd: folder, stdio: "ignore" })
  openssl(
    ..."req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert".split(" "),
    "-subj",
    `/CN=${name}`
  )
  openssl(..."pkcs12 -export -inkey key -in cert -out pfx -passout pass:marker".split(" "))
  const [cert, key, pfx] = ["cert", "key", "pfx"].map((file) => readFileSync(`${folder}/${file}`))
  return { cert: String(cert), key: String(key), pfx }
}

/** A server that wants a client certificate, with the options to reach it. */
const mutualTls = async () => {
  const [own, client] = [certificate("api.test"), certificate("client")]
  const server = await httpServer(
    (response, { socket, url }) => json(response, `${socket.getPeerCertificate().subject.CN} ${url}`),
    (listener) => createServer({ cert: own.cert, key: own.key, ca: client.cert, requestCert: true }, listener)
  )
  const trust = { ca: own.cert, servername: "api.test" }
  return {
    baseUrl: `https://127.0.0.1:${server.port}`,
    trust,
    client,
    tls: { ...trust, cert: client.cert, key: Redacted.make(client.key) }
  }
}

it("shows a client certificate in either form, and trusts only the authority and the name that it is given", async () => {
  const { baseUrl, client, tls, trust } = await mutualTls()
  const forms = [
    tls,
    { ...tls, cert: client.cert.replaceAll("\n", "\\n") },
    { ...trust, pfx: client.pfx, passphrase: "marker" }
  ]
  for (const form of forms) expect(await withNodeApi({ baseUrl, tls: form }, get)).toBe("client /a?b=c")
  for (const wrong of [{ ca: undefined }, { servername: "other.test" }, { cert: undefined, key: undefined }])
    expect((await failureOf(withNodeApi({ baseUrl, tls: { ...tls, ...wrong } }, get))).category).toBe("AUTHENTICATION")
})

it("shows its certificate to no other origin that it is redirected to", async () => {
  const [own, client] = [certificate("localhost"), certificate("client")]
  const serve = (listener) =>
    createServer(
      { cert: own.cert, key: own.key, ca: client.cert, requestCert: true, rejectUnauthorized: false },
      listener
    )
  const other = await httpServer((response, { socket }) => json(response, socket.authorized), serve)
  const location = `https://localhost:${other.port}`
  const api = await httpServer(
    (response, { socket }) => response.writeHead(socket.authorized ? 302 : 403, { location }).end(),
    serve
  )
  const tls = { ca: own.cert, cert: client.cert, key: client.key }
  expect(await withNodeApi({ baseUrl: `https://localhost:${api.port}`, tls }, get)).toBe(false)
})

it.each([
  [{ tls: { ca: "/etc/ca.pem" } }, "not the path"],
  [{ tls: { key: "-----BEGIN marker" } }, "together"],
  [{ tls: { rejectUnauthorized: false } }, "no option"],
  [{ tls: { pfx: new Uint8Array(9), passphrase: "marker" } }, "tls cannot be used"],
  [{ proxy: "user:marker@host:3128" }, "proxy must be a URL"],
  [{ client: {} }, 'no option "client"']
])("refuses %j when it starts", async (options, words) => {
  const { code, message } = await failureOf(withNodeApi(options, Effect.void))
  expect({ code, message, leaksSecret: message.includes("marker") }).toEqual({
    code: "INVALID_OPTION",
    message: expect.stringContaining(words),
    leaksSecret: false
  })
})

it("points from RestClient.implement to itself", async () => {
  expect((await failureOf(withApi({ proxy: "http://host" }, get))).message).toBe(
    "proxy is an option of NodeRest.implement."
  )
})

it("goes through Tinyproxy and ssh -D, in plain and under TLS, and tells a refused login from a broken network", async () => {
  const sshd = await startSshd()
  onTestFinished(sshd.stop)
  const [http, socks, { baseUrl, tls }] = [await httpProxy(), await socksProxy(sshd), await mutualTls()]
  const plain = await httpServer((response, { url }) => json(response, `plain ${url}`))
  const targets = [{ baseUrl, tls }, { baseUrl: plain.url }]
  for (const proxy of [`http://user:marker@${http}`, `socks5://${socks}`]) {
    const bodies = await Promise.all(targets.map((target) => withNodeApi({ ...target, proxy }, get)))
    expect(bodies).toEqual(["client /a?b=c", "plain /a?b=c"])
  }
  expect(
    plain.requests.map(({ headers }) => ({
      viaProxy: headers.via?.includes("tinyproxy"),
      proxyAuthorization: headers["proxy-authorization"]
    }))
  ).toEqual([
    { viaProxy: true, proxyAuthorization: undefined },
    { viaProxy: undefined, proxyAuthorization: undefined }
  ])
  for (const target of targets) {
    const failure = (proxy) => failureOf(withNodeApi({ ...target, proxy }, get))
    const errors = [await failure(`http://${http}`), await failure(`http://user:marker@127.0.0.1:${await freePort()}`)]
    expect(errors.map(({ category, code }) => ({ category, code }))).toEqual([
      { category: "AUTHENTICATION", code: "HTTP_407" },
      { category: "NETWORK", code: "ECONNREFUSED" }
    ])
    expect(inspect(errors, { depth: 9 })).not.toContain("marker")
  }
})

it("sends the headers that fetch drops, and names one that it cannot send", async () => {
  const server = await httpServer((response) => response.end())
  const headers = { host: "other.test", "sec-fetch-mode": "navigate", "user-agent": "ours", te: "trailers" }
  await withNodeApi({ baseUrl: server.url }, Api.get("/", { headers }))
  const refusal = await failureOf(
    withNodeApi({ baseUrl: server.url }, Api.post("/", { headers: { "transfer-encoding": "gzip" } }))
  )
  expect({ headers: server.requests.map((request) => request.headers), code: refusal.code }).toMatchObject({
    headers: [headers],
    code: "INVALID_HEADER"
  })
})

it("keeps a connection between calls, drops it on a timeout, and closes it with its Layer", async () => {
  const server = await httpServer((response, { url }) => url === "/hang" || json(response, 1))
  await withNodeApi({ baseUrl: server.url }, function* () {
    yield* Effect.replicateEffect(get, 10)
    expect(new Set(server.requests.map(({ socket }) => socket)).size).toBeLessThanOrEqual(2)
    const hanging = Api.get("/hang", { retry: RetryPolicy.none })
    yield* Effect.race(
      hanging,
      Effect.promise(() => vi.waitUntil(() => server.requests.length === 11))
    )
    yield* Effect.promise(() => vi.waitUntil(() => server.requests[10].socket.destroyed))
    yield* get
  })
  await vi.waitUntil(() => server.sockets.size === 0)
})

it("repeats an atMostOnce POST only if it was never sent", async () => {
  const server = await httpServer((_, { socket }) => socket.resetAndDestroy())
  const post = (baseUrl) => failureOf(withNodeApi({ baseUrl }, Api.post("/", { atMostOnce: true })))
  const errors = [await post(server.url), await post(`http://127.0.0.1:${await freePort()}`)]
  expect({
    errors: errors.map(({ code, noEffect }) => ({ code, noEffect })),
    requests: server.requests.length
  }).toEqual({
    errors: [
      { code: "ECONNRESET", noEffect: undefined },
      { code: "ECONNREFUSED", noEffect: true }
    ],
    requests: 1
  })
})
