// npm run example -- campaign send spring: sends 50,000 mails as jobs, and keeps them in campaigns.db in the current folder.
// In another terminal, try `progress`, `pause`, `unpause` and `cancel` in place of `send`. After a crash, send again.
import { NodeRuntime } from "@effect/platform-node"
import { Console, Effect, Schedule, Schema } from "effect"
import { Activity, type Engine, Runs, TaskList, Worker } from "effect-pulse"
import * as Sqlite from "effect-pulse/Sqlite"

export const Mail = Activity.make("Mail", {
  payload: { to: Schema.String },
  // An address is mailed once for as long as its job is kept, so a campaign can be sent again for 30 days.
  retention: "30 days"
})

/** Counts a campaign's mails. */
export const progress = (campaign: string) =>
  Effect.all({
    waiting: Runs.count({ taskList: campaign, status: ["running", "parked"] }),
    sent: Runs.count({ taskList: campaign, status: "succeeded" }),
    failed: Runs.count({ taskList: campaign, status: "failed" }),
    cancelled: Runs.count({ taskList: campaign, status: "cancelled" })
  })

/** Stores a job for each address, and works until none waits. A campaign has its own task list, so that it pauses alone. */
export const send = Effect.fnUntraced(function* (campaign: string, addresses: Array<string>, mailer: Worker.Handler) {
  yield* Mail.startMany(addresses.map((to) => ({ payload: { to }, id: `${campaign}:${to}`, taskList: campaign })))
  return yield* progress(campaign).pipe(
    Effect.tap(Console.log),
    Effect.repeat({ schedule: Schedule.spaced("1 second"), until: ({ waiting }) => waiting === 0 }),
    Effect.provide(Worker.layer({ taskList: campaign, handlers: [mailer] }))
  )
})

export const cancel = (campaign: string) => Runs.cancelAll({ taskList: campaign }, { note: "The campaign is off." })

if (import.meta.main) {
  const [command = "", campaign = "spring"] = process.argv.slice(2)
  const addresses = Array.from({ length: 50_000 }, (_, index) => `reader${index}@example.com`)
  // A real handler gives `attempt.idempotencyKey` to its mail service, so that a retry sends no second mail.
  const mailer = Mail.implement(() => Effect.sleep("50 millis"))
  const commands = new Map<string, Effect.Effect<unknown, unknown, Engine.Engine>>([
    ["send", send(campaign, addresses, mailer)],
    ["progress", Effect.tap(progress(campaign), Console.log)],
    ["pause", TaskList.pause(campaign)],
    ["unpause", TaskList.unpause(campaign)],
    ["cancel", cancel(campaign)]
  ])
  const program = commands.get(command) ?? Effect.fail(`Give one of ${[...commands.keys()].join(", ")}.`)
  NodeRuntime.runMain(Effect.provide(program, Sqlite.layer({ filename: "campaigns.db" })))
}
