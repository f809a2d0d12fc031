// The workflow of ../outbound.ts. It imports nothing that needs Node, so Temporal can bundle it.
import { Effect, Schema } from "effect"
import { Activity, Sftp, Workflow } from "effect-pulse"

export const Bank = Sftp.make("bank")
const payload = { day: Schema.String }
export const Export = Activity.make("Export", { payload, timeouts: { heartbeat: "1 minute" } })
export const SendPayments = Workflow.make("SendPayments", { payload, success: Schema.String })

export const sendPayments = (seconds = 30) =>
  SendPayments.implement(
    Effect.fnUntraced(function* ({ day }) {
      yield* Export.execute({ day })
      yield* Bank.rename({ from: `in/${day}.draft`, to: `in/${day}.csv.gz.pgp` })
      const { path } = yield* Bank.waitFor({
        path: "out",
        pattern: `ACK_${day}_*.txt`,
        every: `${seconds} seconds`,
        stableFor: `${seconds} seconds`,
        timeout: "4 hours"
      })
      return yield* Bank.read({ path })
    })
  )
