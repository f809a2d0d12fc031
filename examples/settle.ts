// A day's settlement: fetch totals, export the ledger, send a file, wait for the bank, and let the books rest.
// settle/app.ts wires it to real servers.
import { Effect, Option, Schema } from "effect"
import { Activity, RestClient, RetryPolicy, Sftp, Workflow } from "effect-pulse"

export class LedgerLocked extends Schema.TaggedError<LedgerLocked>()("LedgerLocked", {}) {}

const Totals = Schema.Record(Schema.String, Schema.Finite)

export const Export = Activity.make("Export", {
  payload: { day: Schema.String },
  success: Schema.Number,
  error: LedgerLocked,
  checkpoint: Schema.Number,
  taskList: "default",
  timeouts: {
    scheduleToStart: "1 minute",
    startToClose: "1 hour",
    scheduleToClose: "3 hours",
    heartbeat: "10 seconds"
  },
  retry: RetryPolicy.patient,
  autoHeartbeat: false,
  atMostOnce: false,
  classify: () => ({ category: "SERVICE_UNAVAILABLE", code: "LEDGER_LOCKED" })
})

const writePages = Effect.fnUntraced(function* (
  day: string,
  done: number,
  heartbeat: (page: number) => Effect.Effect<void>
) {
  for (let page = done + 1; page <= 3; page++)
    yield* Effect.andThen(Effect.log(`Wrote page ${page} of ${day}`), heartbeat(page))
  return 3
})

export const exportHandler = Export.implement((payload, attempt) =>
  writePages(
    payload.day,
    Option.getOrElse(attempt.checkpoint, () => 0),
    attempt.heartbeat
  )
)

export const Shop = RestClient.make("shop")
export const Bank = Sftp.make("bank")

export const Settle = Workflow.make("Settle", {
  payload: { day: Schema.String },
  success: Schema.Number,
  error: LedgerLocked,
  taskList: "default",
  timeout: "6 hours"
})

export const settleHandler = Settle.implement(({ day }) =>
  Effect.gen(function* () {
    const totals = yield* Shop.get("/totals/{day}", { path: { day }, schema: Totals })
    const count = yield* Export.execute({ day })
    yield* Bank.write({ path: `in/${day}.csv`, content: Object.entries(totals.body).join("\n") })
    yield* Bank.waitFor({ path: `out/${day}.ack`, every: "1 minute", timeout: "2 hours" })
    yield* Effect.sleep("1 hour")
    return count
  })
)
