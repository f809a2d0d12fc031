// Real GnuPG, with a key ring of its own. Its first key, `test`, stands for both sides unless a test makes more.
import { execFileSync } from "node:child_process"
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { provide } from "../../scripts/tools.js"
import { root } from "../support/processes.ts"

provide(["gnupg"], join(root, ".tools"))

export const startGpg = () => {
  const home = mkdtempSync(join(tmpdir(), "pulse-gpg-"))
  // By default the agent spends seconds on choosing how slow a passphrase should be.
  writeFileSync(join(home, "gpg-agent.conf"), "s2k-count 65536\n")
  const options = { env: { ...process.env, GNUPGHOME: home }, stdio: "pipe", maxBuffer: 2 ** 30 }
  const run = (args, input = undefined, passphrase = "") =>
    execFileSync("gpg", ["--batch", "--pinentry-mode", "loopback", "--passphrase", passphrase, ...args.split(" ")], {
      ...options,
      input
    })
  const exported = (name, passphrase = "") => ({
    publicKey: String(run(`--armor --export ${name}@`)),
    privateKey: String(run(`--armor --export-secret-keys ${name}@`, undefined, passphrase)),
    /** The ids of the key and its subkeys. */
    ids: [...String(run(`--with-colons --list-keys ${name}@`)).matchAll(/^[ps]ub:(?:.*?:){3}(\w+)/gm)].map(
      ([, id]) => id
    )
  })
  const generate = (name, { algorithm = "future-default", expires = "never", passphrase = "", flags = "" } = {}) => {
    run(`${flags}--quick-generate-key ${name}@example.test ${algorithm} default ${expires}`, undefined, passphrase)
    return exported(name, passphrase)
  }
  return {
    ...generate("test"),
    home,
    run,
    generate,
    exported,
    encrypt: (input) => run("--sign --local-user test@ --encrypt --recipient test@", input),
    /** Throws unless the file has a good signature. */
    decrypt(input) {
      const status = join(home, "status")
      const content = run(`--status-file ${status} --decrypt`, input)
      if (!readFileSync(status, "utf8").includes("GOODSIG")) throw new Error("The file is not signed.")
      return content
    },
    stop() {
      execFileSync("gpgconf", ["--kill", "all"], options)
      rmSync(home, { recursive: true, force: true })
    }
  }
}
