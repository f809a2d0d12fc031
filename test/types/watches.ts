// Checked by tsc, and never run.
import { Schema } from "effect"
import { Activity, Sftp, Watches, Workflow } from "effect-pulse"

const inbox = { client: Sftp.make("partner").for("acme"), path: "/out", ready: { stableFor: 0 } }
const Import = Workflow.make("Import", { payload: Sftp.Entry })
const expecting = (otherwise: Watches.ExpectOptions["otherwise"]) =>
  Watches.create("a", { ...inbox, workflow: Import, expect: { cron: "@daily", otherwise } })

// A payload may have any of the fields that a watch fills in, and no other.
void Watches.create("a", { ...inbox, workflow: Workflow.make("A", { payload: { tenant: Schema.String } }) })
// @ts-expect-error
void Watches.create("a", { ...inbox, workflow: Workflow.make("A", { payload: { customer: Schema.String } }) })
void expecting(Activity.make("Alert", { payload: Watches.Missed }))
void expecting(Workflow.make("Alert"))
// @ts-expect-error
void expecting(Import)
