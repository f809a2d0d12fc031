// npm run simulate -- [COUNT] [FIRST_SEED] [--no-fencing] [--without SAFEGUARD] [--bail]
import { parseArgs } from "node:util"
import { takeOut } from "./sabotage.ts"

const options = { "no-fencing": { type: "boolean" }, without: { type: "string" }, bail: { type: "boolean" } }
const { positionals, values } = parseArgs({ allowPositionals: true, options })
const [count = 1000, first = 0] = positionals.map(Number)
if (values.without) takeOut(values.without)
const { simulate } = await import("./simulate.ts")

const totals = {}
let [ran, failed] = [0, 0]
while (ran < count && !(values.bail && failed > 0)) {
  const seed = first + ran++
  const { seen, violations } = await simulate(seed, { fencing: !values["no-fencing"] })
  for (const what in seen) totals[what] = (totals[what] ?? 0) + seen[what]
  if (violations.length > 0 && ++failed) console.log(`Seed ${seed}: ${violations.join("; ")}`)
}
console.log(totals, `\n${failed} of ${ran} seeds broke a rule.`)
process.exitCode = failed > 0 ? 1 : 0
