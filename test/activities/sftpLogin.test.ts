import { execFileSync, spawn } from "node:child_process"
import { generateKeyPairSync } from "node:crypto"
import { existsSync, readFileSync, writeFileSync } from "node:fs"
import { createServer } from "node:net"
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from "vitest"
import { Config, Effect, Redacted } from "effect"
import { RetryPolicy } from "effect-pulse"
import { startSftpServer } from "../../examples/servers/sftp.ts"
import { Bank, failureOf, withBank } from "../support/clients.ts"
import { folderWith } from "../support/files.ts"
import { freePort } from "../support/ports.ts"
import { listen, proxyTo } from "../support/sockets.ts"
import { keygen, startSshd } from "../support/sshd.ts"

let sshd
beforeAll(async () => void (sshd = await startSshd()))
afterAll(() => sshd.stop())

const look = Bank.exists({ path: "/" })
const connect = (options) => withBank({ ...sshd.options, ...options }, look)
const scripted = async (options) => {
  const server = await startSftpServer(options)
  onTestFinished(server.stop)
  return server
}

it.each([
  [{ hostKey: "SHA256:abc" }, "hostKey must be { fingerprint:"],
  [{ hostKey: { sha256: "abc" } }, "hostKey must be { fingerprint:"],
  [{ hostKey: { fingerprint: "a", dangerouslyTrustAnyServer: true } }, "fingerprint and dangerouslyTrustAnyServer"],
  [{ fingerprint: "SHA256:abc" }, "fingerprint belongs in hostKey"],
  [{ privateKeyPath: "id" }, 'There is no option "privateKeyPath"'],
  [{ password: Config.Redacted("PASSWORD") }, "password must be a string"],
  [{ port: "39879" }, 'port must be a number, but is the string "39879"']
])("refuses an option that would be ignored or misread (%#)", async (options, message) => {
  expect(await failureOf(connect(options))).toMatchObject({
    code: "INVALID_OPTION",
    message: expect.stringContaining(message)
  })
})

describe("a host key", () => {
  it.each([
    ["a wrong one", () => ({ fingerprint: sshd.user.fingerprint }), "HOST_KEY_MISMATCH"],
    ["none", () => undefined, "HOST_KEY_UNKNOWN"]
  ])("stops before the login with %s, and shows how to pin it", async (_, hostKey, code) => {
    let logins = 0
    const server = await scripted({ onLogin: () => logins++ })
    expect({ code: (await failureOf(withBank({ ...server.login, hostKey: hostKey() }, look))).code, logins }).toEqual({
      code,
      logins: 0
    })
    const { category, message } = await failureOf(connect({ hostKey: hostKey() }))
    expect({ category, message }).toEqual({
      category: "AUTHENTICATION",
      message: expect.stringContaining(`set hostKey: { fingerprint: "${sshd.hostKeys.ed25519.fingerprint}" }`)
    })
  })

  it("may be the only one pinned of several that a server has", async () => {
    const { fingerprint, publicKey } = sshd.hostKeys.rsa
    for (const hostKey of [{ fingerprint }, { key: [sshd.user.publicKey, publicKey] }])
      expect(await connect({ hostKey })).toBe(true)
  })

  it("is found in known_hosts, plain or hashed, unless it is revoked or for another port", async () => {
    const knownHosts = `${folderWith()}/known_hosts`
    const line = `[127.0.0.1]:${sshd.options.port} ${sshd.hostKeys.rsa.publicKey}`
    const outcome = (text) => {
      if (text !== undefined) writeFileSync(knownHosts, text)
      return connect({ hostKey: { knownHosts } }).catch((error) => error.code)
    }
    expect(await outcome()).toBe("INVALID_OPTION")
    expect(await outcome(`\uFEFFother,${line}# a comment\n`.replaceAll("\n", "\r\n"))).toBe(true)
    expect(await outcome(line.replace("0.1]", "*]"))).toBe(true)
    expect(await outcome(`${line}@revoked * ${sshd.hostKeys.rsa.publicKey}`)).toBe("HOST_KEY_MISMATCH")
    expect(await outcome(`[127.0.0.1]:1 ${sshd.hostKeys.rsa.publicKey}`)).toBe("HOST_KEY_UNKNOWN")
    writeFileSync(knownHosts, line)
    execFileSync("ssh-keygen", ["-q", "-H", "-f", knownHosts], { stdio: "ignore" })
    expect({ hashPrefix: readFileSync(knownHosts, "utf8").slice(0, 3), outcome: await outcome() }).toEqual({
      hashPrefix: "|1|",
      outcome: true
    })
  })

  it("is found on a known_hosts line without a port, if its port has no line of its own", async () => {
    const knownHosts = `${folderWith()}/known_hosts`
    const entry = `[127.0.0.1]:${sshd.options.port}`
    const [right, wrong] = [sshd.hostKeys.rsa.publicKey, sshd.user.publicKey]
    const outcome = (text) => {
      writeFileSync(knownHosts, text)
      return connect({ hostKey: { knownHosts } }).catch((error) => `${error.code} ${error.message}`)
    }
    expect(await outcome(`127.0.0.1 ${right}`)).toBe(true)
    expect(await outcome(`127.0.0.1 ${right}${entry} ${wrong}`)).toMatch(/^HOST_KEY_MISMATCH/)
    for (const text of ["", `127.0.0.1 ${wrong}`, `127.0.0.1 ${right}@revoked ${entry} ${right}`])
      expect(await outcome(text)).toContain(`HOST_KEY_UNKNOWN "${knownHosts}" has no entry for ${entry},`)
  })

  it("may be in the form of RFC 4716, and is refused if it is cut short", async () => {
    const { path, publicKey } = sshd.hostKeys.rsa
    const exported = execFileSync("ssh-keygen", ["-e", "-f", `${path}.pub`], { encoding: "utf8" })
    const continued = exported.replace("\n", "\nSubject: one \\\ntwo\n").replaceAll("\n", "\r\n")
    for (const key of [exported, continued, sshd.user.publicKey + publicKey])
      expect(await connect({ hostKey: { key } })).toBe(true)
    expect((await failureOf(connect({ hostKey: { key: publicKey.slice(0, 80) } }))).code).toBe("INVALID_OPTION")
  })

  it("goes unchecked only under the alarming option", async () => {
    expect(await connect({ hostKey: { dangerouslyTrustAnyServer: true } })).toBe(true)
    expect((await failureOf(connect({ hostKey: { dangerouslyTrustAnyServer: "false" } }))).code).toBe(
      "HOST_KEY_UNKNOWN"
    )
  })
})

describe("a private key", () => {
  const authorized = (...options) => {
    const key = keygen(`${folderWith()}/key`, ...options)
    sshd.authorize(key.publicKey)
    return key
  }

  it.each([
    ["PKCS#1", ["-t", "rsa", "-b", "2048", "-m", "PEM"]],
    ["PKCS#8 with RSA", ["-t", "rsa", "-b", "2048", "-m", "PKCS8"]],
    ["PKCS#8 with ECDSA", ["-t", "ecdsa", "-m", "PKCS8"]],
    ["OpenSSH", ["-t", "ed25519", "-a", "1"]]
  ])("works in %s form, also with a passphrase, whose being wrong has its own message", async (_, options) => {
    expect(await connect({ privateKey: authorized(...options).privateKey })).toBe(true)
    const { privateKey } = authorized(...options, "-N", "open sesame")
    expect(await connect({ privateKey: Redacted.make(privateKey), passphrase: Redacted.make("open sesame") })).toBe(
      true
    )
    expect((await failureOf(connect({ privateKey, passphrase: "wrong" }))).message).toBe(
      "privateKey is encrypted, and the passphrase is wrong."
    )
    expect((await failureOf(connect({ privateKey }))).message).toBe(
      "privateKey is encrypted, and no passphrase is given."
    )
  })

  it("works in PKCS#8 form with Ed25519", async () => {
    const { privateKey, publicKey } = generateKeyPairSync("ed25519")
    const blob = Buffer.concat([
      Buffer.from("\0\0\0\vssh-ed25519\0\0\0 "),
      Buffer.from(publicKey.export({ format: "jwk" }).x, "base64url")
    ])
    sshd.authorize(`ssh-ed25519 ${blob.toString("base64")}`)
    expect(await connect({ privateKey: privateKey.export({ type: "pkcs8", format: "pem" }) })).toBe(true)
  })

  it.each(["\\n", "\r\n", "\n    "])("works with %j for its line breaks", async (lineBreak) => {
    expect(await connect({ privateKey: `\uFEFF${sshd.user.privateKey.replaceAll("\n", lineBreak)}` })).toBe(true)
  })

  it("is told apart from its path and its public half", async () => {
    for (const privateKey of [sshd.user.path, sshd.user.publicKey])
      expect((await failureOf(connect({ privateKey }))).code).toBe("INVALID_PRIVATE_KEY")
  })

  it("may be the bytes of its file", async () => {
    const bytes = readFileSync(sshd.user.path)
    for (const privateKey of [bytes, Redacted.make(bytes)]) expect(await connect({ privateKey })).toBe(true)
  })

  it("may come from Config", async () => {
    const options = Config.map(Config.succeed(Redacted.make(sshd.user.privateKey)), (privateKey) => ({
      ...sshd.options,
      privateKey
    }))
    expect(await withBank(options, look)).toBe(true)
  })

  it("may be held by an agent", async () => {
    const agent = `${folderWith()}/agent`
    const child = spawn("ssh-agent", ["-D", "-a", agent], { stdio: "ignore" })
    onTestFinished(() => child.kill())
    await vi.waitUntil(() => existsSync(agent), 10_000)
    execFileSync("ssh-add", ["-q", sshd.user.path], { env: { ...process.env, SSH_AUTH_SOCK: agent } })
    expect(await connect({ privateKey: undefined, agent })).toBe(true)
    expect((await failureOf(connect({ privateKey: undefined, agent: `${agent}-gone` }))).code).toBe("LOGIN_FAILED")
  })
})

describe("a password", () => {
  const asking = (questions, expected) => (login) =>
    login.method === "keyboard-interactive"
      ? login.prompt(questions, (answers) =>
          String(answers) === expected ? login.accept() : login.reject(["keyboard-interactive"])
        )
      : login.reject(["keyboard-interactive"])

  it("answers a server that is keyboard-interactive only", async () => {
    const server = await scripted({ onLogin: asking(["Password:"], "secret") })
    expect(await withBank({ ...server.login, password: "secret" }, look)).toBe(true)
  })

  it("leaves further questions to keyboardInteractive", async () => {
    const server = await scripted({ onLogin: asking(["Password:", "Code:"], "secret,123") })
    expect((await failureOf(withBank(server.login, look))).message).toContain('It asks "Code:"')
    const keyboardInteractive = (prompts) =>
      Effect.succeed(prompts.map(({ text }) => (text === "Code:" ? "123" : "secret")))
    expect(await withBank({ ...server.login, keyboardInteractive }, look)).toBe(true)
  })

  it("is tried once if it is wrong, and the error lists the offered methods", async () => {
    const methods = []
    const server = await scripted({
      onLogin: (login) => (methods.push(login.method), login.reject(["password", "keyboard-interactive"]))
    })
    const error = await failureOf(withBank(server.login, Bank.write({ path: "/a", content: "" })))
    expect(methods).toEqual(["none", "password"])
    expect(error.message).toContain("Tried: password. The server offers: password, keyboard-interactive.")
  })
})

describe("a connection", () => {
  it("to a server with only legacy algorithms fails for good, and names the option that mends it", async () => {
    const algorithms = { kex: ["diffie-hellman-group14-sha1"] }
    const server = await scripted({ config: { algorithms } })
    expect(await failureOf(withBank(server.login, look))).toMatchObject({
      category: "UNSUPPORTED",
      message: expect.stringContaining("algorithms.kex")
    })
    expect(await withBank({ ...server.login, algorithms }, look)).toBe(true)
  })

  it("that is refused, reset before the banner or silent gives an error that even atMostOnce retries", async () => {
    const resetting = await listen(createServer((socket) => socket.resetAndDestroy()))
    const silent = await listen(createServer((socket) => socket.resume()))
    const errors = []
    for (const port of [await freePort(), resetting.port, silent.port])
      errors.push(await failureOf(connect({ port, connectTimeout: port === silent.port ? 50 : undefined })))
    expect(errors.map(({ category, noEffect }) => ({ category, noEffect }))).toEqual([
      { category: "NETWORK", noEffect: true },
      { category: "NETWORK", noEffect: true },
      { category: "TIMEOUT", noEffect: true }
    ])
    await vi.waitUntil(() => silent.sockets.size === 0, 10_000)
  })

  it("is reused, is replaced at no cost if it is reset while idle, and expires", async () => {
    const proxy = await proxyTo(sshd.options.port)
    const once = Bank.exists({ path: "/", retry: RetryPolicy.none })
    const closed = Effect.delay(
      Effect.promise(() => vi.waitUntil(() => proxy.sockets.size === 0, 10_000)),
      50
    )
    await withBank({ ...sshd.options, port: proxy.port, idleTimeout: 300 }, function* () {
      yield* Effect.all([once, once])
      expect(proxy.connections).toBe(1)
      for (const socket of proxy.sockets) socket.resetAndDestroy()
      yield* Effect.all([closed, once, closed])
      expect(proxy.connections).toBe(2)
    })
  })

  it("is dropped when its keepalives go unanswered", async () => {
    const server = await scripted({ onRequest: ({ socket }) => socket.pause() })
    const error = await failureOf(
      withBank({ ...server.login, keepalive: 30 }, Bank.exists({ path: "/", retry: RetryPolicy.none }))
    )
    expect(error.message).toContain("Keepalive timeout")
  })

  it("is shared out so that 100 operations finish on a server that allows two, and none stays open", async () => {
    let most = 0
    const server = await scripted({
      onRequest: (request) => ((most = Math.max(most, server.sockets.size)), setTimeout(request.serve, 10))
    })
    const write = (n) =>
      Bank.write({ path: `/${n}`, content: "x", retry: RetryPolicy.none, timeouts: { heartbeat: "1500 millis" } })
    await withBank(server.login, Effect.forEach(Array(100).keys(), write, { concurrency: "unbounded" }))
    expect({ files: server.files.size, mostAtOnce: most }).toEqual({ files: 100, mostAtOnce: 2 })
    await vi.waitUntil(() => server.sockets.size === 0, 10_000)
  })
})
