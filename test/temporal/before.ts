import { handlerFor } from "./deploys.ts"

export const handler = handlerFor(false)
