import { spawn } from "node:child_process"
import { once } from "node:events"
import { readFileSync, writeFileSync } from "node:fs"
import { afterAll, beforeAll, expect, it, onTestFinished, vi } from "vitest"
import { Effect, Redacted } from "effect"
import { Settle } from "../examples/settle.ts"
import * as settle from "../examples/settle/app.ts"
import { folderWith, hash, noise } from "./support/files.ts"
import { bareEnv, root, run } from "./support/processes.ts"
import { httpServer, json } from "./support/sockets.ts"
import { startSshd } from "./support/sshd.ts"
import { onJumpingClock } from "./support/world.ts"

let sshd
beforeAll(async () => void (sshd = await startSshd()))
afterAll(() => sshd.stop())

const example = (name, ...args) =>
  run("node", [`examples/${name}.ts`, ...args], {
    env: { ...bareEnv, SFTP_KEY_FILE: sshd.user.path, SFTP_FINGERPRINT: sshd.options.hostKey.fingerprint }
  })
const sftpUrl = (path) => `sftp://${sshd.options.username}@127.0.0.1:${sshd.options.port}${path}`
const printing = (pattern, code = 0) => ({ code, output: expect.stringMatching(pattern) })

it.each([
  ["SQLite", []],
  ["Temporal", ["--temporal"]]
])("runs the demo on %s", { timeout: 150_000 }, async (_, flags) => {
  const lines = [
    "attempt 2 failed with HTTP_503 \\(SERVICE_UNAVAILABLE\\). Rule 6: retry in",
    "attempt 1 failed with HTTP_404 \\(NOT_FOUND\\). Rule 1: no retry",
    "attempt 1 failed with HeartbeatTimeout at (\\d+ KiB)",
    "receives from \\1 on",
    "is killed with SIGKILL",
    "attempt 2 failed with WorkerLost at (\\d+ KiB)",
    "receives from \\2 on",
    "attempt 3 succeeded on worker-2",
    "has the SHA-256 that the API promised",
    "WORKER_DIED.*worker-1.*HEARTBEAT_STALLED"
  ]
  const demo = await example("demo", ...flags)
  expect(demo).toEqual(printing(new RegExp(lines.join(".*"), "s")))
  // It finds the two faults that it stages, and nothing wrong with its own settings.
  expect(demo.output.match(/^[A-Z_]+$/gm)).toEqual(["WORKER_DIED", "HEARTBEAT_STALLED"])
})

it("supervises one Effect", async () => {
  expect(await example("supervise")).toEqual(
    printing(/page 2 on attempt 1.*no heartbeat for 500ms.*page 3 on attempt 2/s)
  )
})

it("takes a policy from a file", async () => {
  expect(await example("policy-file")).toEqual(printing(/HTTP_401.*rule 3.*Logged in/s))
})

it("copies a URL to an SFTP server", async () => {
  const content = noise(1_000_000)
  const { url } = await httpServer((response) => response.end(content))
  const path = `${folderWith()}/file`
  expect(await example("url-to-sftp", url, sftpUrl(path))).toEqual(printing(/Delivered 1000000 bytes/))
  expect(hash(readFileSync(path))).toBe(hash(content))
  expect(await example("url-to-sftp", url, sftpUrl(path))).toEqual(printing(/exists/, 1))
  expect(await example("url-to-sftp")).toEqual(printing(/^Usage/, 1))
})

it("mirrors a folder, and then only what has changed", async () => {
  const [remote, local] = [folderWith({ a: noise(1_000_000), "sub/b": "b" }), folderWith()]
  expect(await example("mirror", sftpUrl(remote), local)).toEqual(printing(/#\] 100%.*\nFetched 2 of 2/))
  writeFileSync(`${remote}/sub/b`, "changed")
  expect(await example("mirror", sftpUrl(remote), local)).toEqual(printing(/Fetched 1 of 2/))
  expect(readFileSync(`${local}/sub/b`, "utf8")).toBe("changed")
})

it("settles a day against real servers", async () => {
  const home = folderWith({ "in/.keep": "", "out/monday.ack": "" })
  const bank = await startSshd({ home })
  const shop = await httpServer((response, _, count) => json(response, { cards: 120 }, count === 1 ? 503 : 200))
  const app = settle.layer(shop.url, Redacted.make("token"), bank.options)
  const result = Effect.runPromise(
    onJumpingClock(Effect.provide(Settle.execute({ day: "monday" }, { id: "settle:monday" }), app))
  )
  expect({ result: await result.finally(bank.stop), delivered: readFileSync(`${home}/in/monday.csv`, "utf8") }).toEqual(
    { result: 3, delivered: "cards,120" }
  )
})

it("serves Prometheus text and exports OTLP", async () => {
  const exported = []
  const collector = await httpServer((response, { body, url }) => (exported.push(`${url} ${body}`), json(response, {})))
  const env = { ...bareEnv, OTEL_EXPORTER_OTLP_ENDPOINT: collector.url }
  const child = spawn("node", ["examples/monitoring.ts", "0"], { cwd: root, env })
  onTestFinished(() => child.kill("SIGKILL"))
  const [url] = /http:[\d/.:]+/.exec((await once(child.stdout, "data"))[0])
  await vi.waitUntil(() => exported.some((line) => /^\/v1\/traces .*"Pay"/.test(line)), { timeout: 20_000 })
  expect(await (await fetch(`${url}/metrics`)).text()).toContain(
    'pulse_retries_total{activity="Pay",category="SERVICE_UNAVAILABLE"}'
  )
  expect(await (await fetch(`${url}/ready`)).json()).toEqual({ healthy: true, problems: [] })
})
