import { proxyActivities } from "@temporalio/workflow"

const { step } = proxyActivities({ startToCloseTimeout: "1 minute" })

export const flow = async (n) => step(await step(await step(n)))
