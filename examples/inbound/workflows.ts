// The watch and the workflow of ../inbound.ts. They import nothing that needs Node, so Temporal can bundle them.
import { Schema } from "effect"
import { Activity, Sftp, Workflow } from "effect-pulse"

export const Partner = Sftp.make("partner")
const ImportFile = Workflow.make("ImportFile", { payload: Sftp.Entry })
export const PostRows = Activity.make("PostRows", {
  payload: Sftp.Entry,
  checkpoint: Schema.Int,
  timeouts: { heartbeat: "1 minute" },
  retry: { maxAttempts: 5 },
  // One file at a time, so that the API's rate holds across workers.
  limit: { concurrency: 1 }
})

export const workflows = (seconds = 30) => [
  Partner.watch("orders", {
    path: "out",
    pattern: "*.csv.pgp",
    every: `${seconds} seconds`,
    ready: { stableFor: `${seconds} seconds` },
    inOrder: "name",
    workflow: ImportFile,
    payload: (file) => file,
    onSuccess: { moveTo: "archive" },
    onFailure: { moveTo: "error" }
  }),
  ImportFile.implement((file) => PostRows.execute(file))
]
