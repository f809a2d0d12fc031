// npm run simulate -- [COUNT] [FIRST_SEED] [memory|sqlite|postgres] [--no-fencing] [--without SAFEGUARD|each] [--bail]
import { parseArgs } from "node:util"
import { startPostgres } from "../support/postgres.ts"
import { prepareSabotage, safeguards } from "./sabotage.ts"

const options = { "no-fencing": { type: "boolean" }, without: { type: "string" }, bail: { type: "boolean" } }
const { positionals, values } = parseArgs({ allowPositionals: true, options })
const [count, first, store = "memory"] = [Number(positionals[0] ?? 1000), Number(positionals[1] ?? 0), positionals[2]]
const names = Object.keys(safeguards)
const isKnown =
  ["memory", "sqlite", "postgres"].includes(store) && [undefined, "each", ...names].includes(values.without)
if (!(count > 0 && first >= 0 && isKnown)) {
  console.error("Usage: npm run simulate -- [COUNT] [FIRST_SEED] [memory|sqlite|postgres] [--without SAFEGUARD|each]")
  console.error(`The safeguards: ${names.join(", ")}`)
  process.exit(2)
}
const takeOut = values.without && prepareSabotage()
const { partsOf, simulate } = await import("./simulate.ts")
const stores = await import("./stores.ts")
// No fault of the simulation reaches the server, so it need not wait for its disk.
const server = store === "postgres" ? await startPostgres(["fsync=off"]) : undefined
const settings = { fencing: !values["no-fencing"], open: server ? stores.postgres(server.url) : stores[store] }

/** Runs the seeds, and says whether none broke a rule. */
const runSeeds = async () => {
  const totals = {}
  let [ran, failed] = [0, 0]
  while (ran < count && !(values.bail && failed > 0)) {
    const seed = first + ran++
    const { seen, violations } = await simulate(seed, settings)
    for (const what in seen) totals[what] = (totals[what] ?? 0) + seen[what]
    if (violations.length > 0 && ++failed)
      console.log(`Seed ${seed}: ${violations.join("; ")} (with ${partsOf(seed).join(", ")})`)
  }
  console.log(totals, `\n${failed} of ${ran} seeds broke a rule.`)
  return failed === 0
}

/** Takes out one safeguard, and says whether its rule then breaks. It runs only the seeds that have the parts for that. */
const isCaught = async (name) => {
  const { parts, rule, seed: from } = safeguards[name]
  takeOut(name)
  for (let seed = first + from; seed < first + from + count; seed++) {
    if (!parts.every((part) => partsOf(seed).includes(part))) continue
    if (!(await simulate(seed, settings)).violations.some((violation) => violation.startsWith(rule))) continue
    console.log(`Without ${name}, ${rule}: seed ${seed}`)
    return true
  }
  console.log(`Without ${name}, no seed broke its rule.`)
  return false
}

try {
  const results = []
  if (values.without === "each") for (const name of names) results.push(await isCaught(name))
  else {
    if (takeOut) takeOut(values.without)
    results.push(await runSeeds())
  }
  process.exitCode = results.every(Boolean) ? 0 : 1
} finally {
  await server?.stop()
}
