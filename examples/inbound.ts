// Takes a partner's files in order: proves each, sends its bad rows back, posts the others to an API, and archives it.
import { Effect, identity, Option, Result, Schema, Stream } from "effect"
import { RestClient } from "effect-pulse"
import * as Csv from "effect-pulse/Csv"
import * as NodeRest from "effect-pulse/NodeRest"
import * as NodeSftp from "effect-pulse/NodeSftp"
import * as Pgp from "effect-pulse/Pgp"
import { Partner, PostRows } from "./inbound/workflows.ts"

const Api = RestClient.make("api", { limit: { ratePerSecond: 20 } })
const Row = Schema.Struct({ id: Schema.NonEmptyString, cents: Schema.Int })

const postRows = (key: Pgp.Key, signedBy: Pgp.Key) =>
  PostRows.implement(
    Effect.fnUntraced(function* (file, { checkpoint, heartbeat }) {
      // The keys come from the file and not from its run, so that a second run for it posts no row twice.
      const fileKey = `${encodeURIComponent(file.name)}:${file.size}:${file.modifiedAt}`
      const rows = Partner.stream({ path: file.path }).pipe(Pgp.decrypt({ key, signedBy }), Csv.parse(Row))
      const rejects = rows.pipe(Stream.filterMap(Result.flip), Csv.format(Csv.BadRow))
      const content = rejects.pipe(Pgp.encrypt({ to: signedBy, signWith: key }))
      // The reject file comes first, so a CSV that fails halfway has posted nothing.
      if (Option.isNone(checkpoint))
        yield* Partner.writeStream({ path: `rejects/${file.modifiedAt}-${file.name}`, content, overwrite: true })
      const batches = rows.pipe(Stream.filterMap(identity), Stream.grouped(100), Stream.zipWithIndex)
      const done = Option.getOrElse(checkpoint, () => 0)
      yield* Stream.runForEach(Stream.drop(batches, done), ([body, batch]) =>
        Api.post("/rows", { body, idempotencyKey: `${fileKey}:${batch}`, retry: { maxAttempts: 5 } }).pipe(
          Effect.andThen(heartbeat(batch + 1))
        )
      )
    })
  )

/** A worker needs these and the `workflows`. */
export const activities = (partner: NodeSftp.Options, api: NodeRest.Options, ourKey: Pgp.Key, partnerKey: Pgp.Key) => [
  postRows(ourKey, partnerKey),
  NodeSftp.implement(Partner, partner),
  NodeRest.implement(Api, api)
]
