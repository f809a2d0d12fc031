// npm run bench -- pgp [small=400] [large=4096], in MiB of CSV. It needs free space for one and a half times `large`.
import { spawn } from "node:child_process"
import { randomBytes } from "node:crypto"
import { once } from "node:events"
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { pipeline } from "node:stream/promises"
import { startGpg } from "../test/exchange/gpg.ts"
import { startSshd } from "../test/support/sshd.ts"
import { child, report, verdict } from "./support/measure.ts"

const rowsPerMiB = 8192
/** Rows of 128 bytes, which GnuPG compresses to about half. */
const oneMiB = Array.from({ length: rowsPerMiB }, (_, n) => `${10_000 + n},${randomBytes(60).toString("hex")},\n`).join(
  ""
)

const encryptRows = async (gpg, path, size) => {
  const args = ["--homedir", gpg.home, "--batch", "--yes", "-z", "1", "-se", "-r", "test@", "-o", path]
  const process = spawn("gpg", args, { stdio: ["pipe", "ignore", "ignore"] })
  const [[code]] = await Promise.all([
    once(process, "exit"),
    pipeline(["id,reference,note\n", ...Array(size).fill(oneMiB)], process.stdin)
  ])
  if (code !== 0) throw new Error(`gpg ended with ${code}`)
}

export const parts = {
  async memory(_, { large = 4096, small = 400 }) {
    const [gpg, sshd, folder] = [startGpg(), await startSshd(), mkdtempSync(join(tmpdir(), "pulse-bench-"))]
    const [path, peaks, rates] = [join(folder, "rows.csv.pgp"), {}, {}]
    try {
      for (const size of [small, large]) {
        await encryptRows(gpg, path, size)
        const task = JSON.stringify({ login: sshd.options, key: gpg.privateKey, path })
        const { peak, rows, seconds } = (await child(new URL("support/pgpToRows.ts", import.meta.url), [task])).message
        if (rows !== size * rowsPerMiB) throw new Error(`${rows} of ${size * rowsPerMiB} rows were read.`)
        peaks[`${size} MiB`] = peak
        rates[`${size} MiB`] = size / seconds
      }
    } finally {
      gpg.stop()
      sshd.stop()
      rmSync(folder, { recursive: true })
    }
    report("From SFTP through PGP and CSV", "MiB/s", rates)
    report("Peak resident memory", "MB", peaks)
    verdict(`${large} MiB over ${small} MiB`, peaks[`${large} MiB`] / peaks[`${small} MiB`], { atMost: 1.2 })
  }
}
