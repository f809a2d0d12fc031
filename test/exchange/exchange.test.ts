// The inbound and outbound examples, against OpenSSH, GnuPG and HTTP sockets.
import { fork } from "node:child_process"
import { once } from "node:events"
import { appendFileSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs"
import { setTimeout as sleep } from "node:timers/promises"
import { gunzipSync } from "node:zlib"
import { Effect, Layer, Logger, Schema, Stream } from "effect"
import { Engine, Runs, Worker } from "effect-pulse"
import * as Sqlite from "effect-pulse/Sqlite"
import { readKey, readPrivateKey } from "openpgp"
import { afterAll, beforeAll, expect, it, onTestFinished, vi } from "vitest"
import * as outbound from "../../examples/outbound.ts"
import { SendPayments, sendPayments } from "../../examples/outbound/workflows.ts"
import { decrypt, parseCsv } from "../../examples/stages.ts"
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
  "applies every row once and imports every file once, while two workers are killed",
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
      "out/0-forged.csv.pgp": forged,
      "out/0-bad-row.csv.pgp": gpg.encrypt(`${csvOf(idsOf("bad", 500))}last,many\n`),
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
      applied: applied.sort(),
      runs: runs.map(({ id, status }) => `${/\/([^.]+)/.exec(id)[1]} ${status}`).sort(),
      error: readdirSync(`${home}/error`),
      archived: readdirSync(`${home}/archive`).length,
      older: readFileSync(`${home}/archive/a.csv.pgp`, "utf8")
    }).toEqual({
      applied: Object.values(rows).flat().sort(),
      runs: ["0-bad-row failed", "0-forged failed", ...Object.keys(rows).map((file) => `${file} succeeded`)],
      error: ["0-bad-row.csv.pgp", "0-forged.csv.pgp"],
      archived: 6,
      older: "older"
    })
  }
)

it("sends an API's pages through a jump host in a file that gpg reads, and gets the acknowledgement", async () => {
  const home = folderWith({ "in/.keep": "", "out/ACK_sunday_1.txt": "not ours" })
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
    await readKey({ armoredKey: gpg.publicKey })
  )
  const app = Layer.provideMerge(Worker.layer({ handlers: [sendPayments(0.2), ...handlers] }), Engine.layerMemory).pipe(
    Layer.provide(Logger.layer([]))
  )
  const result = Effect.runPromise(Effect.provide(SendPayments.execute({ day: "monday" }), app))
  const file = `${home}/in/monday.csv.gz.pgp`
  await Promise.race([result, vi.waitUntil(() => existsSync(file), 30_000)])
  writeFileSync(`${home}/out/ACK_monday_0931.txt`, "accepted")
  const expected = Array.from({ length: 20 }, (_, page) =>
    pageOf(page).map(({ cents, id }) => `${id},${cents}\n`)
  ).flat()
  expect([
    await result,
    String(gunzipSync(gpg.decrypt(readFileSync(file)))),
    api.requests.length,
    proxy.connections
  ]).toEqual(["accepted", expected.join(""), 21, 1])
})

it("reads CSV as people save it, and passes a lost connection through its stages as it is", async () => {
  const key = await readPrivateKey({ armoredKey: gpg.privateKey })
  const read = (bytes) => Stream.runCollect(bytes.pipe(decrypt(key), parseCsv(Schema.Struct({ id: Schema.String }))))
  const saved = gpg.encrypt('\ufeffid,cents\r\n"a,\n1",5\r\n\r\nü,6')
  const lost = new Error("lost")
  const cut = Stream.concat(Stream.make(gpg.encrypt(csvOf(idsOf("a", 9000))).subarray(0, 20_000)), Stream.fail(lost))
  const results = await Effect.runPromise(
    Effect.all([
      read(Stream.make(saved)),
      Effect.flip(read(cut)),
      Effect.flip(read(Stream.make(saved.subarray(0, -9)))),
      Effect.flip(read(Stream.make(gpg.encrypt(Buffer.from("id,cents\nü,6", "latin1")))))
    ])
  )
  expect(results).toMatchObject([[{ id: "a,\n1" }, { id: "ü" }], lost, { _tag: "BadFile" }, { _tag: "BadFile" }])
})
