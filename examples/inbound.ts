// Watches a partner's folder, decrypts and parses each file as it streams, posts its rows to an API, and archives it.
import { Effect, Option, Schema, Stream } from "effect"
import { RestClient } from "effect-pulse"
import * as NodeRest from "effect-pulse/NodeRest"
import * as NodeSftp from "effect-pulse/NodeSftp"
import type { PrivateKey } from "openpgp"
import { Partner, PostRows } from "./inbound/workflows.ts"
import { decrypt, parseCsv } from "./stages.ts"

const Api = RestClient.make("api", { limit: { ratePerSecond: 20 } })
// `FiniteFromString` alone would read an empty cell as 0.
const Cents = Schema.NonEmptyString.pipe(Schema.decodeTo(Schema.FiniteFromString))
const Row = Schema.Struct({ id: Schema.NonEmptyString, cents: Cents })

const postRows = (key: PrivateKey) =>
  PostRows.implement(
    Effect.fnUntraced(function* (file, { checkpoint, heartbeat }) {
      // The keys come from the file and not from its run, so that a second run for it posts no row twice.
      const fileKey = `${encodeURIComponent(file.name)}:${file.size}:${file.modifiedAt}`
      const rows = Partner.stream({ path: file.path }).pipe(decrypt(key), parseCsv(Row))
      // PGP shows only at its end that a file is genuine. So a first pass checks it all, and posts nothing.
      if (Option.isNone(checkpoint)) yield* Stream.runDrain(rows)
      yield* Stream.grouped(rows, 100).pipe(
        Stream.zipWithIndex,
        Stream.drop(Option.getOrElse(checkpoint, () => 0)),
        Stream.runForEach(([body, batch]) =>
          Api.post("/rows", { body, idempotencyKey: `${fileKey}:${batch}`, retry: { maxAttempts: 5 } }).pipe(
            Effect.andThen(heartbeat(batch + 1))
          )
        )
      )
    })
  )

/** A worker needs these and the `workflows`. */
export const activities = (partner: NodeSftp.Options, api: NodeRest.Options, key: PrivateKey) => [
  postRows(key),
  NodeSftp.implement(Partner, partner),
  NodeRest.implement(Api, api)
]
