// Pages through an API, encrypts its rows as they come, sends them through a jump host, and waits for the bank's answer.
import { Effect, Schema, Stream } from "effect"
import { Activity, RestClient, Sftp, Workflow } from "effect-pulse"
import * as NodeRest from "effect-pulse/NodeRest"
import * as NodeSftp from "effect-pulse/NodeSftp"
import type { PublicKey } from "openpgp"
import { encrypt, gzip } from "./stages.ts"

const Api = RestClient.make("api")
const Bank = Sftp.make("bank")
const payload = { day: Schema.String }
const Payments = Schema.Array(Schema.Struct({ id: Schema.Int, cents: Schema.Int }))
const Export = Activity.make("Export", { payload, timeouts: { heartbeat: "1 minute" } })
export const SendPayments = Workflow.make("SendPayments", { payload, success: Schema.String })

const exportDay = (key: PublicKey) =>
  Export.implement(({ day }) => {
    const content = Api.pages("/payments", { query: { day }, schema: Payments, next: "link", retry: {} }).pipe(
      Stream.map(({ body }) => body.map(({ cents, id }) => `${id},${cents}\n`).join("")),
      Stream.encodeText,
      gzip,
      encrypt(key)
    )
    // A retry of this activity writes the file again, so it gets a name that the bank does not take.
    return Effect.asVoid(Bank.writeStream({ path: `in/${day}.draft`, content, overwrite: true }))
  })

const sendPayments = (seconds: number) =>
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

export const handlers = (
  api: NodeRest.Options,
  bank: NodeSftp.Options,
  jumpHost: NodeSftp.Options,
  key: PublicKey,
  seconds = 30
) => [
  sendPayments(seconds),
  exportDay(key),
  NodeRest.implement(Api, api),
  NodeSftp.implement(Bank, { ...bank, via: jumpHost })
]
