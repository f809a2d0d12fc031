// What the compiler shows to a user of the built package.
import { readFileSync } from "node:fs"
import { expect, it } from "vitest"
import manifest from "../package.json" with { type: "json" }
import { unexportedTypes } from "./support/declarations.ts"
import { root } from "./support/processes.ts"

it("exports every type that a signature names", () => {
  // Users pass these around and never look inside, so what is inside may change.
  const opaque = ["Engine", "Executor", "CurrentRun", "Code", "Encodes", "Outbox", "ExactlyOnce", "WatchedClient"]
  // Users never name the parts of these either, which only the compiler evaluates.
  const checks = ["CheckedUrl", "CheckedOptions", "CheckedLogin", "DiskFor", "ExecutorFor", "OnThisWorker", "Refusing"]
  expect(unexportedTypes(root, [...opaque, ...checks])).toEqual([])
})

it("loads the declarations of all public types from any entry point, so that tsc can name them", () => {
  const loads = (file, seen = new Set()) => {
    if (seen.has(file.href)) return seen
    seen.add(file.href)
    for (const [, path] of readFileSync(file, "utf8").matchAll(/(?:from |path=|import\()"(\.[^"]*?)(?:\.d)?\.ts"/g))
      loads(new URL(`${path}.d.ts`, file), seen)
    return seen
  }
  const declarationsOf = (entry) => new URL(`../${manifest.exports[entry].replace(/js$/, "d.ts")}`, import.meta.url)
  const isAlone = (entry) => !loads(declarationsOf(entry)).has(declarationsOf(".").href)
  const entries = Object.keys(manifest.exports).filter((entry) => !entry.endsWith(".json"))
  // Classification names only its own types.
  expect(entries.filter(isAlone)).toEqual(["./Classification"])
})
