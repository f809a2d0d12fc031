// npm run simulate -- [COUNT] [FIRST_SEED] [--no-fencing]
import { parseArgs } from "node:util"
import { simulate } from "./simulate.ts"

const { positionals, values } = parseArgs({ allowPositionals: true, options: { "no-fencing": { type: "boolean" } } })
const [count = 1000, first = 0] = positionals.map(Number)
const totals = {}
let failed = 0
for (let seed = first; seed < first + count; seed++) {
  const { seen, violations } = await simulate(seed, { fencing: !values["no-fencing"] })
  for (const what in seen) totals[what] = (totals[what] ?? 0) + seen[what]
  if (violations.length > 0 && ++failed) console.log(`Seed ${seed}: ${violations.join("; ")}`)
}
console.log(totals, `\n${failed} of ${count} seeds broke a rule.`)
process.exitCode = failed > 0 ? 1 : 0
