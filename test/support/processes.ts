import { expect } from "vitest"
import { execFile } from "node:child_process"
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

export const succeeded = { code: 0, output: expect.any(String) }
