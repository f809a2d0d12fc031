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
      // If the day is sent again, the first send's acknowledgement does not count.
      const reply = { path: "out", pattern: `ACK_${day}_*.txt` }
      const sent = yield* Bank.rename({ from: `in/${day}.draft`, to: `in/${day}.csv.pgp`, reply })
      const every = `${seconds} seconds` as const
      const { path } = yield* Bank.waitFor({ ...reply, newerThan: sent, every, stableFor: every, timeout: "4 hours" })
      return yield* Bank.read({ path })
    })
  )
