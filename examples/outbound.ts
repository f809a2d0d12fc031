// Pages through an API, encrypts its rows as they come, sends them through a jump host, and waits for the bank's answer.
import { Effect, Schema, Stream } from "effect"
import { RestClient } from "effect-pulse"
import * as NodeRest from "effect-pulse/NodeRest"
import * as NodeSftp from "effect-pulse/NodeSftp"
import type { PublicKey } from "openpgp"
import { Bank, Export } from "./outbound/workflows.ts"
import { encrypt, gzip } from "./stages.ts"

const Api = RestClient.make("api")
const Payments = Schema.Array(Schema.Struct({ id: Schema.Int, cents: Schema.Int }))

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

/** A worker needs these and `sendPayments`. */
export const activities = (
  api: NodeRest.Options,
  bank: NodeSftp.Options,
  jumpHost: NodeSftp.Options,
  key: PublicKey
) => [exportDay(key), NodeRest.implement(Api, api), NodeSftp.implement(Bank, { ...bank, via: jumpHost })]
