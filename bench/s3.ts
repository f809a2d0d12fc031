// Uploads to SeaweedFS on loopback. `size` is in MiB. `memory` writes ten times that into the temporary folder.
import { createHash, randomBytes } from "node:crypto"
import { mkdtempSync, rmSync, truncateSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { seaweedfs, startS3 } from "../test/s3/servers.ts"
import { startSshd } from "../test/support/sshd.ts"
import { child, interleaved, report, seconds, verdict } from "./support/measure.ts"
import { uploaders } from "./support/objects.ts"

const MiB = 1024 * 1024

const withServer = (work) => async (_, settings) => {
  const server = await startS3(seaweedfs)
  const folder = mkdtempSync(join(tmpdir(), "pulse-bench-"))
  try {
    await work(server, join(folder, "from"), settings)
  } finally {
    await server.stop()
    rmSync(folder, { recursive: true })
  }
}

const hashOf = async (chunks) => {
  const hash = createHash("sha256")
  for await (const chunk of chunks) hash.update(chunk)
  return hash.digest("hex")
}

export const parts = {
  upload: withServer(async (server, from, { size = 256 }) => {
    const content = randomBytes(size * MiB)
    const [at, expected] = [{ Bucket: "drop", Key: "to" }, await hashOf([content])]
    writeFileSync(from, content)
    const rate = (upload) => async () => {
      const took = await seconds(() => upload(server, from, at.Key))
      if ((await hashOf((await server.sdk.getObject(at)).Body)) !== expected)
        throw new Error("A copy differs from its source.")
      await server.sdk.deleteObject(at)
      return size / took
    }
    const rates = await interleaved(
      Object.fromEntries(Object.entries(uploaders).map(([name, upload]) => [name, rate(upload)])),
      5
    )
    const [ours, peer] = Object.values(rates)
    report(`${size} MiB on loopback`, "MiB/s", rates)
    verdict("effect-pulse over the SDK's Upload", ours / peer, { atLeast: 0.9 })
  }),

  memory: withServer(async ({ options, sdk }, from, { size = 400 }) => {
    const sshd = await startSshd()
    const script = new URL("support/objectMemory.ts", import.meta.url)
    const peaks = {}
    try {
      for (const each of [size, Math.round(size * 10.24)]) {
        const Key = `to-${each}`
        writeFileSync(from, "")
        truncateSync(from, each * MiB)
        peaks[`${each} MiB`] = (await child(script, [JSON.stringify([sshd.options, options, from, Key])])).message
        if ((await sdk.headObject({ Bucket: "drop", Key })).ContentLength !== each * MiB)
          throw new Error("A copy is incomplete.")
      }
    } finally {
      sshd.stop()
    }
    const [small, large] = Object.values(peaks)
    report("Peak resident memory, from SFTP into S3", "MB", peaks)
    verdict("the larger over the smaller", large / small, { atMost: 1.2 })
  })
}
