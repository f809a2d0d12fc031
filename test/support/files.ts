import { createHash, randomFillSync } from "node:crypto"
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { dirname, join } from "node:path"
import { onTestFinished } from "vitest"

/** A folder with these files, which is removed after the test. */
export const folderWith = (files = {}) => {
  const folder = mkdtempSync(join(tmpdir(), "pulse-"))
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }))
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true })
    writeFileSync(join(folder, name), content)
  }
  return folder
}

export const noise = (size) => randomFillSync(Buffer.alloc(size))

export const hash = (bytes) => createHash("sha256").update(bytes).digest("hex")
