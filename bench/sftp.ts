import { randomBytes } from "node:crypto"
import { mkdirSync, mkdtempSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { startSshd } from "../test/support/sshd.ts"
import { child, interleaved, report, seconds, verdict } from "./support/measure.ts"
import { movers } from "./support/transfers.ts"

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

const compare = async (title, login, folder, count, size) => {
  const content = randomBytes(size)
  const pairs = Array.from({ length: count }, (_, n) => [join(folder, `${n}`), join(folder, "copies", `${n}`)])
  for (const [from] of pairs) writeFileSync(from, content)
  const [amount, unit] = count === 1 ? [size / MiB, "MiB/s"] : [count, "files/s"]
  for (const direction of directions) {
    const rate = (move) => async () => {
      mkdirSync(join(folder, "copies"))
      const took = await seconds(() => move(login, direction, pairs))
      if (!pairs.every(([, to]) => readFileSync(to).equals(content))) throw new Error("A copy differs from its source.")
      rmSync(join(folder, "copies"), { recursive: true })
      return amount / took
    }
    const rates = await interleaved(
      Object.fromEntries(Object.entries(movers).map(([name, move]) => [name, rate(move)])),
      5
    )
    const [ours, ...peers] = Object.values(rates)
    report(`${title}, ${direction}`, unit, rates)
    verdict("effect-pulse over the fastest peer", ours / Math.max(...peers), { atLeast: 0.9 })
  }
}

export const parts = {
  loopback: withServer((login, folder) => compare("256 MiB on loopback", login, folder, 1, 256 * MiB)),

  latency: withServer(async (login, folder) => {
    const proxy = await child(new URL("support/delay.ts", import.meta.url), [login.port, 40])
    await compare("64 MiB over a 40 ms round trip", { ...login, port: proxy.message }, folder, 1, 64 * MiB)
    proxy.process.kill()
  }),

  small: withServer((login, folder) => compare("1,000 files of 4 KiB", login, folder, 1000, 4096)),

  memory: withServer(async (login, folder) => {
    const [from, to] = [join(folder, "from"), join(folder, "to")]
    const script = new URL("support/peakMemory.ts", import.meta.url)
    for (const flags of [[], ["--max-semi-space-size=16"]]) {
      for (const direction of directions) {
        const peaks = {}
        for (const size of [200, 2048]) {
          writeFileSync(from, "")
          truncateSync(from, size * MiB)
          peaks[`${size} MiB`] = (
            await child(script, [JSON.stringify([login, direction, [[from, to]]])], flags)
          ).message
          rmSync(to)
        }
        report(["Peak resident memory", direction, ...flags].join(", "), "MB", peaks)
        verdict("2 GiB over 200 MiB", peaks["2048 MiB"] / peaks["200 MiB"], { atMost: 1.2 })
      }
    }
  })
}
