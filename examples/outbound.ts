// Pages through an API, signs and encrypts its rows as a CSV, sends that through a jump host, and waits for the bank's answer.
import { Effect, Schema, Stream } from "effect"
import { RestClient } from "effect-pulse"
import * as Csv from "effect-pulse/Csv"
import * as NodeRest from "effect-pulse/NodeRest"
import * as NodeSftp from "effect-pulse/NodeSftp"
import * as Pgp from "effect-pulse/Pgp"
import { Bank, Export } from "./outbound/workflows.ts"

const Api = RestClient.make("api")
const Payment = Schema.Struct({ id: Schema.Int, cents: Schema.Int })

const exportDay = (keys: Pgp.EncryptOptions) =>
  Export.implement(({ day }) => {
    const pages = Api.pages("/payments", { query: { day }, schema: Schema.Array(Payment), next: "link", retry: {} })
    const payments = Stream.flatMap(pages, ({ body }) => Stream.fromArray(body))
    const content = payments.pipe(Csv.format(Payment), Pgp.encrypt(keys))
    // A retry of this activity writes the file again, so it gets a name that the bank does not take.
    return Effect.asVoid(Bank.writeStream({ path: `in/${day}.draft`, content, overwrite: true }))
  })

/** A worker needs these and `sendPayments`. `to` is the bank's public key, and `signWith` our private key. */
export const activities = (
  api: NodeRest.Options,
  bank: NodeSftp.Options,
  jumpHost: NodeSftp.Options,
  keys: { to: Pgp.Key; signWith: Pgp.Key }
) => [exportDay(keys), NodeRest.implement(Api, api), NodeSftp.implement(Bank, { ...bank, via: jumpHost })]
