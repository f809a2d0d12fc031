import { expect } from "vitest"
import { execFile, execFileSync } from "node:child_process"
import { renameSync } from "node:fs"
import { resolve } from "node:path"

export const root = resolve(import.meta.dirname, "../..")

/** An environment with no setting of the test's own. The compile cache spares a child the work of compiling Effect again. */
export const bareEnv = { PATH: process.env.PATH, NODE_COMPILE_CACHE: process.env.NODE_COMPILE_CACHE }

/** Runs a program to its end, and gives its exit code and all that it printed. */
export const run = (program, args, options = {}) =>
  new Promise((done) =>
    execFile(program, args, { cwd: root, ...options }, (error, stdout, stderr) =>
      done({ code: error ? (error.code ?? error.signal) : 0, output: stdout + stderr })
    )
  )

/**
 * Bundles a script into one file, and gives its path. Node starts that in a quarter of the time that it takes to find and load
 * some 600 modules. The path is the same each time, so that the compile cache knows it.
 */
export const bundled = (script) => {
  const file = `${root}/.bundles/${script.replaceAll("/", "-")}.mjs`
  const own = `${file}.${process.pid}.mjs`
  // These have native modules, and read their own files as they run.
  const flags = ["--target=node", "--external=effect-pulse/Temporal", "--external=ssh2"]
  execFileSync("bun", ["build", `./${script}`, ...flags, "--outfile", own], { cwd: root, stdio: "pipe" })
  renameSync(own, file)
  return file
}

export const succeeded = { code: 0, output: expect.any(String) }
