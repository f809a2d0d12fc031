// Real GnuPG, with a key pair of its own.
import { execFileSync } from "node:child_process"
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { provide } from "../../scripts/tools.js"
import { root } from "../support/processes.ts"

provide(["gnupg"], join(root, ".tools"))

export const startGpg = () => {
  const home = mkdtempSync(join(tmpdir(), "pulse-gpg-"))
  const options = { env: { ...process.env, GNUPGHOME: home }, stdio: "pipe", maxBuffer: 2 ** 30 }
  const gpg = (args, input) =>
    execFileSync("gpg", ["--batch", "--pinentry-mode", "loopback", "--passphrase", "", ...args.split(" ")], {
      ...options,
      input
    })
  gpg("--quick-generate-key test@example.test future-default default never")
  return {
    publicKey: String(gpg("--armor --export")),
    privateKey: String(gpg("--armor --export-secret-keys")),
    encrypt: (input) => gpg("--encrypt --recipient test@example.test", input),
    decrypt: (input) => gpg("--decrypt", input),
    stop() {
      execFileSync("gpgconf", ["--kill", "all"], options)
      rmSync(home, { recursive: true, force: true })
    }
  }
}
