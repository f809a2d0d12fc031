import { Schedules } from "../../src/index.ts"
import { Call } from "../behaviour/workflows.ts"

export { handlers } from "../behaviour/workflows.ts"

export const often = Schedules.make("often", {
  workflow: Call,
  taskList: "scheduled",
  cron: "*/2 * * * * *",
  overlap: "allow",
  payload: () => ({ tag: "tick", does: ["tock"] })
})
