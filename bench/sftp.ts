import { randomBytes } from "node:crypto"
import { mkdirSync, mkdtempSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { startSshd } from "../test/support/sshd.ts"
import { child, interleaved, report, seconds, verdict } from "./support/measure.ts"
import { folderMovers, movers } from "./support/transfers.ts"

const MiB = 1024 * 1024
const directions = ["upload", "download"]

const withServer = (work) => async () => {
  const sshd = await startSshd()
  const folder = mkdtempSync(join(tmpdir(), "pulse-bench-"))
  try {
    await work({ ...sshd.options, keyPath: sshd.user.path }, folder)
  } finally {
    sshd.stop()
    rmSync(folder, { recursive: true })
  }
}

const delayed = (work) =>
  withServer(async (login, folder) => {
    const proxy = await child(new URL("support/delay.ts", import.meta.url), [login.port, 40])
    await work({ ...login, port: proxy.message }, folder).finally(() => proxy.process.kill())
  })

/** `rounds: 1` is for cases that take minutes, and that the round trip alone decides. They get no warm-up. */
const compare =
  ({ asFolder, atLeast, count, only, rounds = 5, size, title }) =>
  async (login, folder) => {
    const content = randomBytes(size)
    const [sources, copies] = [join(folder, "sources"), join(folder, "copies")]
    const pairs = Array.from({ length: count }, (_, n) => [join(sources, `${n}`), join(copies, `${n}`)])
    mkdirSync(sources)
    for (const [from] of pairs) writeFileSync(from, content)
    const [amount, unit] = count === 1 ? [size / MiB, "MiB/s"] : [count, "files/s"]
    for (const direction of directions) {
      const rate = (move) => async () => {
        if (!asFolder) mkdirSync(copies)
        const took = await seconds(() =>
          asFolder ? move(login, direction, sources, copies) : move(login, direction, pairs)
        )
        if (!pairs.every(([, to]) => readFileSync(to).equals(content)))
          throw new Error("A copy differs from its source.")
        rmSync(copies, { recursive: true })
        return amount / took
      }
      const contenders = Object.entries(asFolder ? folderMovers : movers).slice(0, only)
      const rates = await interleaved(
        Object.fromEntries(contenders.map(([name, move]) => [name, rate(move)])),
        rounds,
        { warmUp: rounds > 1 }
      )
      const [ours, ...peers] = Object.values(rates)
      report(`${title}, ${direction}`, unit, rates)
      if (atLeast) verdict("effect-pulse over the fastest peer", ours / Math.max(...peers), { atLeast })
    }
  }

const small = { count: 1000, size: 4096 }

export const parts = {
  loopback: withServer(compare({ title: "256 MiB on loopback", count: 1, size: 256 * MiB, atLeast: 0.9 })),
  latency: delayed(compare({ title: "64 MiB over a 40 ms round trip", count: 1, size: 64 * MiB, atLeast: 0.9 })),
  folder: withServer(
    compare({
      ...small,
      title: "A folder of 1,000 files of 4 KiB on loopback",
      asFolder: true,
      atLeast: 1.2,
      rounds: 9
    })
  ),
  "folder-latency": delayed(
    compare({ ...small, title: "That folder over a 40 ms round trip", asFolder: true, atLeast: 20, rounds: 1 })
  ),
  small: withServer(compare({ ...small, title: "Those files one after another on loopback" })),
  "small-latency": delayed(
    compare({
      ...small,
      title: "Those files one after another over a 40 ms round trip",
      only: 2,
      atLeast: 1,
      rounds: 1
    })
  ),

  memory: withServer(async (login, folder) => {
    const [from, to] = [join(folder, "from"), join(folder, "to")]
    const script = new URL("support/peakMemory.ts", import.meta.url)
    for (const operation of [...directions, "copy", "streams"]) {
      const peaks = {}
      for (const size of [400, 4096]) {
        writeFileSync(from, "")
        truncateSync(from, size * MiB)
        peaks[`${size} MiB`] = (await child(script, [JSON.stringify([login, operation, [[from, to]]])])).message
        rmSync(to)
      }
      report(`Peak resident memory, ${operation}`, "MB", peaks)
      verdict("4 GiB over 400 MiB", peaks["4096 MiB"] / peaks["400 MiB"], { atMost: 1.2 })
    }
  })
}
