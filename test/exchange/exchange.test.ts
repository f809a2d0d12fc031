// The inbound and outbound examples, against OpenSSH, GnuPG and HTTP sockets.
import { fork } from "node:child_process"
import { once } from "node:events"
import { appendFileSync, existsSync, readdirSync, readFileSync, utimesSync, writeFileSync } from "node:fs"
import { setTimeout as sleep } from "node:timers/promises"
import { Effect, Layer, Logger } from "effect"
import { Engine, Runs, Worker } from "effect-pulse"
import * as Sqlite from "effect-pulse/Sqlite"
import { afterAll, beforeAll, expect, it, onTestFinished, vi } from "vitest"
import * as outbound from "../../examples/outbound.ts"
import { SendPayments, sendPayments } from "../../examples/outbound/workflows.ts"
import { seededRandom } from "../../src/internal/random.ts"
import { folderWith } from "../support/files.ts"
import { bundled } from "../support/processes.ts"
import { httpServer, json, proxyTo } from "../support/sockets.ts"
import { startSshd } from "../support/sshd.ts"
import { startGpg } from "./gpg.ts"

let gpg
beforeAll(() => void (gpg = startGpg()))
afterAll(() => gpg.stop())

const serve = async (options) => {
  const sshd = await startSshd(options)
  onTestFinished(sshd.stop)
  return sshd.options
}
const idsOf = (file, count) => Array.from({ length: count }, (_, row) => `${file}-${row}`)
const csvOf = (ids) => `id,cents\n${ids.map((id, row) => `${id},${row}\n`).join("")}`

it(
  "applies every row once and in order, and imports every file once, while two workers are killed",
  { timeout: 240_000 },
  async () => {
    const seed = process.env.SEED ?? ""
    const random = seededRandom(`inbound ${seed}`)
    const rows = Object.fromEntries(["a", "b", "c", "d", "growing"].map((file) => [file, idsOf(file, 2550)]))
    const files = Object.fromEntries(Object.entries(rows).map(([file, ids]) => [file, gpg.encrypt(csvOf(ids))]))
    const forged = gpg.encrypt(csvOf(idsOf("forged", 2550)))
    forged[forged.length - 3] ^= 1
    const home = folderWith({
      ...Object.fromEntries([..."abcd"].map((file) => [`out/${file}.csv.pgp`, files[file]])),
      "out/z-forged.csv.pgp": forged,
      "out/0-bad-row.csv.pgp": gpg.encrypt(`${csvOf(idsOf("bad", 500))}last,many\n`),
      "rejects/.keep": "",
      "archive/a.csv.pgp": "older"
    })
    const [applied, keys] = [[], new Set()]
    const api = await httpServer((response, { body, headers }, count) => {
      if (count % 40 === 0) return json(response, {}, 429)
      if (keys.size < keys.add(headers["idempotency-key"]).size) applied.push(...JSON.parse(body).map(({ id }) => id))
      return count % 50 === 0 ? response.destroy() : json(response, {})
    })
    const filename = `${folderWith()}/pulse.db`
    const settings = JSON.stringify({
      armoredKey: gpg.privateKey,
      baseUrl: api.url,
      filename,
      partner: await serve({ home })
    })
    const script = bundled("test/exchange/worker.ts")
    const start = () => fork(script, [settings], { stdio: ["ignore", "ignore", "inherit", "ipc"] })
    const workers = [start(), start()]
    onTestFinished(() => workers.forEach((worker) => worker.kill("SIGKILL")))

    const grow = async () => {
      for (let at = 0; at < files.growing.length; at += 200)
        await sleep(150, appendFileSync(`${home}/out/growing.csv.pgp`, files.growing.subarray(at, at + 200)))
    }
    const kill = async () => {
      for (let kills = 1; kills <= 6; kills++) {
        const after = (kills - random.nextDoubleUnsafe()) * 2000
        await vi.waitUntil(() => applied.length > after, { timeout: 60_000, interval: 20 })
        const index = Math.floor(2 * random.nextDoubleUnsafe())
        workers[index].kill("SIGKILL")
        await once(workers[index], "exit")
        workers[index] = start()
      }
    }
    await Promise.all([grow(), kill()])
    await vi.waitUntil(() => readdirSync(`${home}/out`).length === 0, { timeout: 120_000 })

    const runs = await Effect.runPromise(
      Effect.provide(Runs.list({ workflow: "ImportFile" }), Sqlite.layer({ filename }))
    )
    expect({
      applied,
      runs: runs.map(({ id, status }) => `${/\/([^.]+)/.exec(id)[1]} ${status}`).sort(),
      error: readdirSync(`${home}/error`),
      rejects: readdirSync(`${home}/rejects`)
        .filter((name) => name.endsWith(".pgp"))
        .flatMap((name) =>
          String(gpg.decrypt(readFileSync(`${home}/rejects/${name}`)))
            .split("\r\n")
            .slice(1, -1)
        ),
      archived: readdirSync(`${home}/archive`).length,
      older: readFileSync(`${home}/archive/a.csv.pgp`, "utf8")
    }).toEqual({
      applied: [...idsOf("bad", 500), ...Object.values(rows).flat()],
      runs: ["0-bad-row succeeded", ...Object.keys(rows).map((file) => `${file} succeeded`), "z-forged failed"],
      error: ["z-forged.csv.pgp"],
      rejects: [expect.stringMatching(/^502,"last,many",.*cents/)],
      archived: 7,
      older: "older"
    })
  }
)

it("sends an API's pages through a jump host in a file that gpg reads, and gets the acknowledgement", async () => {
  const home = folderWith({
    "in/.keep": "",
    "out/ACK_sunday_1.txt": "not ours",
    "out/ACK_monday_0800.txt": "of an earlier send"
  })
  utimesSync(`${home}/out/ACK_monday_0800.txt`, 1e9, 1e9)
  const pageOf = (page) => Array.from({ length: 500 }, (_, row) => ({ id: page * 500 + row, cents: row }))
  const api = await httpServer((response, { url }, count) => {
    const page = Number(/page=(\d+)/.exec(url)?.[1] ?? 0)
    json(response, pageOf(page), count === 3 ? 503 : 200, page < 19 ? { link: `<?page=${page + 1}>; rel="next"` } : {})
  })
  const [bank, jumpHost] = [await serve({ home }), await serve()]
  const proxy = await proxyTo(jumpHost.port)
  const handlers = outbound.activities(
    { baseUrl: api.url },
    bank,
    { ...jumpHost, port: proxy.port },
    { to: gpg.publicKey, signWith: gpg.privateKey }
  )
  const app = Layer.provideMerge(Worker.layer({ handlers: [sendPayments(0.2), ...handlers] }), Engine.layerMemory).pipe(
    Layer.provide(Logger.layer([]))
  )
  const result = Effect.runPromise(Effect.provide(SendPayments.execute({ day: "monday" }), app))
  const file = `${home}/in/monday.csv.pgp`
  await Promise.race([result, vi.waitUntil(() => existsSync(file), 30_000)])
  writeFileSync(`${home}/out/ACK_monday_0931.txt`, "accepted")
  const expected = Array.from({ length: 20 }, (_, page) =>
    pageOf(page).map(({ cents, id }) => `${id},${cents}\r\n`)
  ).flat()
  expect({
    result: await result,
    decrypted: String(gpg.decrypt(readFileSync(file))),
    requests: api.requests.length,
    connections: proxy.connections
  }).toEqual({ result: "accepted", decrypted: `id,cents\r\n${expected.join("")}`, requests: 21, connections: 1 })
})
