// The workflows of half of the examples, for Temporal. The other half has some of the same names.
import { workflows } from "../../examples/inbound/workflows.ts"

export { orderHandler } from "../../examples/order.ts"
export { settleHandler } from "../../examples/settle.ts"
export const inbound = workflows(0.3)
