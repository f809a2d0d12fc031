// npm run bench -- NAME [PART]. docs/benchmarks.md has the method of each.
import { availableParallelism, cpus } from "node:os"
import { isolate } from "./support/isolated.ts"

const names = ["supervise", "rest", "sftp", "engine", "scale", "temporal"]
const [name, ...parts] = process.argv.slice(2)
if (!names.includes(name)) {
  console.error(`Usage: npm run bench -- ${names.join(" | ")}`)
  process.exit(2)
}
if (name === "engine") isolate()
console.log(`Node ${process.versions.node} on ${availableParallelism()} cores of ${cpus()[0].model}\n`)
const benchmark = await import(`./${name}.ts`)
for (const [part, run] of Object.entries(benchmark.parts))
  if (parts.length === 0 || parts.includes(part)) await run(parts)
