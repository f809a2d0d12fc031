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
    testTimeout: 60_000,
    hookTimeout: 60_000,
    silent: "passed-only"
  }
})
