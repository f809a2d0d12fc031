// The workflows of the other half of the examples, for Temporal.
import { sendPayments } from "../../examples/outbound/workflows.ts"

export { handlers as monitoring } from "../../examples/monitoring/checkout.ts"
export { handlers as nightly } from "../../examples/nightly.ts"
export { handlers as shop } from "../../examples/shop/order.ts"
export const outbound = sendPayments(0.2)
