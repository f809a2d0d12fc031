import { availableParallelism } from "node:os"
import { resolve } from "node:path"
import { defineConfig, type Plugin } from "vitest/config"
import { BaseSequencer } from "vitest/node"
import tsconfig from "./tsconfig.json" with { type: "json" }

const alias = Object.entries(tsconfig.compilerOptions.paths).map(([name, [source]]) => ({
  find: new RegExp(`^${name}$`),
  replacement: resolve(import.meta.dirname, source)
}))

const sharedBundles: Plugin = {
  name: "shared bundles",
  enforce: "pre",
  resolveId: (name, importer) =>
    name === "@temporalio/worker" && importer?.endsWith("/src/temporal/worker/bundle.ts")
      ? resolve(import.meta.dirname, "test/support/sharedBundles.ts")
      : undefined
}

const checkedReasons: Plugin = {
  name: "checked reasons",
  enforce: "pre",
  resolveId: (name, importer) =>
    name.endsWith("/contract/reasons.ts") && importer?.startsWith(resolve(import.meta.dirname, "src"))
      ? resolve(import.meta.dirname, "test/support/checkedReasons.ts")
      : undefined
}

/** The files that take half a minute or more, longest first. */
const longest = [
  "behaviour/behaviour",
  "stores/crashes",
  "temporal/Temporal",
  "examples",
  "package",
  "exchange/temporal",
  "exchange/exchange",
  "interop/cuts",
  "dashboard/pages",
  "dashboard/repair",
  "dashboard/refresh",
  "behaviour/encryption",
  "simulation/simulation"
].map((name) => resolve(import.meta.dirname, `test/${name}.test.ts`))

/** On a new machine vitest goes by a file's size, which leaves a short file of long tests to run alone at the end. */
class LongestFirst extends BaseSequencer {
  override async sort(files: Parameters<BaseSequencer["sort"]>[0]) {
    const first = longest.flatMap((path) => files.filter(({ moduleId }) => moduleId === path))
    return [...new Set([...first, ...(await super.sort(files))])]
  }
}

export default defineConfig({
  plugins: [sharedBundles, checkedReasons],
  resolve: { alias },
  test: {
    include: ["test/**/*.test.ts", "examples/*.test.ts"],
    globalSetup: "test/support/setup.ts",
    // Much of the time goes into waiting for real processes, so four files at once pay even on two cores.
    maxWorkers: Math.max(4, availableParallelism() - 1),
    sequence: { sequencer: LongestFirst },
    // A process keeps its modules and their compiled code from file to file, so a test must undo what it does to a global.
    isolate: false,
    testTimeout: 60_000,
    hookTimeout: 60_000,
    silent: "passed-only"
  }
})
