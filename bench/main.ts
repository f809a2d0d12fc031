// npm run bench -- NAME [PART] [SETTING=NUMBER]. docs/benchmarks.md has the method of each.
import { availableParallelism, cpus } from "node:os"
import { isolate } from "./support/isolated.ts"

const names = ["supervise", "rest", "sftp", "s3", "csv", "pgp", "watches", "engine", "scale", "database", "temporal"]
const [name, ...args] = process.argv.slice(2)
const parts = args.filter((arg) => !arg.includes("="))
const settings = Object.fromEntries(
  args.filter((arg) => arg.includes("=")).map((arg) => [arg.split("=")[0], Number(arg.split("=")[1])])
)
if (!names.includes(name) || !Object.values(settings).every((value) => value > 0)) {
  console.error(`Usage: npm run bench -- ${names.join(" | ")} [PART] [SETTING=NUMBER]`)
  process.exit(2)
}
if (name === "engine") isolate()
console.log(`Node ${process.versions.node} on ${availableParallelism()} cores of ${cpus()[0].model}\n`)
const benchmark = await import(`./${name}.ts`)
for (const [part, run] of Object.entries(benchmark.parts))
  if (parts.length === 0 || parts.includes(part)) await run(parts, settings)
