// npm run simulate -- [COUNT] [FIRST_SEED] [memory|sqlite|postgres] [--no-fencing] [--without SAFEGUARD] [--bail]
import { parseArgs } from "node:util"
import { startPostgres } from "../support/postgres.ts"
import { takeOut } from "./sabotage.ts"

const options = { "no-fencing": { type: "boolean" }, without: { type: "string" }, bail: { type: "boolean" } }
const { positionals, values } = parseArgs({ allowPositionals: true, options })
const [count, first, store = "memory"] = [Number(positionals[0] ?? 1000), Number(positionals[1] ?? 0), positionals[2]]
if (!(count > 0 && first >= 0 && ["memory", "sqlite", "postgres"].includes(store))) {
  console.error("Usage: npm run simulate -- [COUNT] [FIRST_SEED] [memory|sqlite|postgres]")
  process.exit(2)
}
if (values.without) takeOut(values.without)
const { simulate } = await import("./simulate.ts")
const stores = await import("./stores.ts")
// No fault of the simulation reaches the server, so it need not wait for its disk.
const server = store === "postgres" ? await startPostgres(["fsync=off"]) : undefined
const open = server ? stores.postgres(server.url) : stores[store]

const totals = {}
let [ran, failed] = [0, 0]
try {
  while (ran < count && !(values.bail && failed > 0)) {
    const seed = first + ran++
    const { parts, seen, violations } = await simulate(seed, { fencing: !values["no-fencing"], open })
    for (const what in seen) totals[what] = (totals[what] ?? 0) + seen[what]
    if (violations.length > 0 && ++failed) console.log(`Seed ${seed}: ${violations.join("; ")} (with ${parts.join(", ")})`)
  }
} finally {
  await server?.stop()
}
console.log(totals, `\n${failed} of ${ran} seeds broke a rule.`)
process.exitCode = failed > 0 ? 1 : 0
