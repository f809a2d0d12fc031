import { availableParallelism } from "node:os"
import { resolve } from "node:path"
import { defineConfig } from "vitest/config"
import tsconfig from "./tsconfig.json" with { type: "json" }

const alias = Object.entries(tsconfig.compilerOptions.paths).map(([name, [source]]) => ({
  find: new RegExp(`^${name}$`),
  replacement: resolve(import.meta.dirname, source)
}))

export default defineConfig({
  resolve: { alias },
  test: {
    include: ["test/**/*.test.ts", "examples/*.test.ts"],
    globalSetup: "test/support/setup.ts",
    // Much of the time goes into waiting for real processes, so three files at once pay even on two cores.
    maxWorkers: Math.max(3, availableParallelism() - 1),
    // A process keeps its modules and their compiled code from file to file, so a test must undo what it does to a global.
    isolate: false,
    testTimeout: 60_000,
    hookTimeout: 60_000,
    silent: "passed-only"
  }
})
