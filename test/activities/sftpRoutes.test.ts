// Jump hosts, proxies, and the keys of other programs.
import { execFileSync } from "node:child_process"
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { RetryPolicy } from "effect-pulse"
import { afterAll, beforeAll, expect, it, onTestFinished, vi } from "vitest"
import { provide } from "../../scripts/tools.js"
import { Bank, failureOf, withBank } from "../support/clients.ts"
import { folderWith, hash, noise } from "../support/files.ts"
import { root } from "../support/processes.ts"
import { httpProxy, socksProxy } from "../support/proxies.ts"
import { freePort } from "../support/ports.ts"
import { proxyTo } from "../support/sockets.ts"
import { startSshd } from "../support/sshd.ts"

let sshd, jump
beforeAll(async () => void ([sshd, jump] = await Promise.all([startSshd(), startSshd()])))
afterAll(() => [sshd, jump].forEach(({ stop }) => stop()))

const content = noise(5_000_000)
const exists = Bank.exists({ path: "/", retry: RetryPolicy.none })

it.each([
  ["a jump host", async (port) => ({ via: { ...jump.options, port } })],
  ["two jump hosts", async (port) => ({ via: { ...jump.options, via: { ...jump.options, port } } })],
  [
    "a jump host behind Tinyproxy",
    async (port) => ({ via: { ...jump.options, port, proxy: `http://user:marker@${await httpProxy()}` } })
  ],
  ["ssh -D", async (port) => ({ ...jump.options, port, proxy: `socks5://${await socksProxy(sshd)}` })]
])("moves a file both ways through %s, resumes after a cut, and closes all", async (_, route) => {
  const proxy = await proxyTo(jump.options.port, (connection) => (connection === 1 ? { after: 2_000_000 } : {}))
  const folder = folderWith({ a: content })
  await withBank({ ...sshd.options, ...(await route(proxy.port)) }, function* () {
    yield* Bank.upload({ from: `${folder}/a`, to: `${folder}/b` })
    yield* Bank.download({ from: `${folder}/b`, to: `${folder}/c` })
  })
  expect({ hash: hash(readFileSync(`${folder}/c`)), connections: proxy.connections }).toEqual({
    hash: hash(content),
    connections: 2
  })
  await vi.waitUntil(() => proxy.sockets.size === 0, 5000)
})

it("says which hop has failed, and leaves no connection to the jump host", async () => {
  const closed = await startSshd({ settings: ["AllowTcpForwarding no"] })
  onTestFinished(closed.stop)
  const [proxy, port, http] = [await proxyTo(jump.options.port), await freePort(), await httpProxy()]
  const via = { ...jump.options, port: proxy.port }
  const cases = [
    [{ via: closed.options }, "JUMP_REFUSED", "must allow TCP forwarding"],
    [{ via, port }, "JUMP_FAILED", `no connection to 127.0.0.1:${port}`],
    [{ via: { ...via, hostKey: undefined } }, "HOST_KEY_UNKNOWN", `:${proxy.port}`],
    [{ via, hostKey: via.hostKey }, "HOST_KEY_MISMATCH", `:${sshd.options.port}`],
    [{ via: { ...via, privateKey: "none" } }, "INVALID_PRIVATE_KEY", "via.privateKey"],
    [{ via: { ...via, hots: "" } }, "INVALID_OPTION", "In via"],
    [{ via, proxy: "http://host" }, "INVALID_OPTION", "belongs in via"],
    [{ proxy: `http://${http}` }, "HTTP_407", "Check the login"],
    [{ proxy: `socks5://user:marker@127.0.0.1:${port}` }, "ECONNREFUSED", `The proxy 127.0.0.1:${port} cannot`],
    [{ proxy: `socks5://${await socksProxy(jump)}`, port }, "PROXY_FAILED", "gave no connection"]
  ]
  for (const [options, code, words] of cases)
    expect(await failureOf(withBank({ ...sshd.options, ...options }, exists))).toMatchObject({
      code,
      message: expect.stringContaining(words)
    })
  await vi.waitUntil(() => proxy.sockets.size === 0, 5000)
})

it("gives a command that converts the keys which puttygen makes, and reads its old RSA keys", async () => {
  provide(["puttygen"], join(root, ".tools"))
  const cwd = folderWith({ empty: "" })
  const puttygen = (args) => execFileSync("puttygen", args.split(" "), { cwd, encoding: "utf8" })
  const logIn = (file) => withBank({ ...sshd.options, privateKey: readFileSync(`${cwd}/${file}`) }, exists)
  for (const kind of ["ed25519", "ed25519 --ppk-param version=2", "rsa", "rsa --ppk-param version=2"]) {
    puttygen(`-q -t ${kind} --new-passphrase empty -o key.ppk`)
    sshd.authorize(puttygen("-L key.ppk"))
    const isRead = kind === "rsa --ppk-param version=2"
    if (!isRead) puttygen(/puttygen (.*)$/.exec((await failureOf(logIn("key.ppk"))).message)[1])
    expect(await logIn(isRead ? "key.ppk" : "key")).toBe(true)
  }
})

it("names a @cert-authority line as unsupported, and still takes a plain entry beside it", async () => {
  const authority = `@cert-authority 127.0.0.* ${jump.user.publicKey}`
  const folder = folderWith({ only: authority, both: `${authority}127.0.0.1 ${sshd.hostKeys.ed25519.publicKey}` })
  const logIn = (file) => withBank({ ...sshd.options, hostKey: { knownHosts: `${folder}/${file}` } }, exists)
  expect({ only: (await failureOf(logIn("only"))).message, both: await logIn("both") }).toEqual({
    only: expect.stringMatching(/by a @cert-authority line, but host certificates are not supported.*set hostKey/),
    both: true
  })
})
