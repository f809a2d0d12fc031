import { Schema } from "effect"
import { Sftp, Workflow } from "effect-pulse"

export const Bank = Sftp.make("bank")

export const Send = Workflow.make("Send", {
  payload: { maxAttempts: Schema.Int },
  success: Schema.Struct({ bytes: Schema.Int, sha256: Schema.String }),
  error: Sftp.SftpError
})

export const send = Send.implement(({ maxAttempts }) =>
  Bank.write({ path: "/pay.csv", content: "pay", checksum: true, retry: { maxAttempts, delay: 0 } })
)
