// The ways of sending a file into a bucket.
import { createReadStream } from "node:fs"
import { S3Client } from "@aws-sdk/client-s3"
import { Upload } from "@aws-sdk/lib-storage"
import { NodeServices } from "@effect/platform-node"
import { Effect, Layer } from "effect"
import * as NodeS3 from "../../dist/activities/s3/NodeS3.js"
import * as S3 from "../../dist/activities/s3/S3.js"
import * as NodeSftp from "../../dist/activities/sftp/NodeSftp.js"
import { Activity, Sftp } from "../../dist/index.js"

process.env.AWS_EC2_METADATA_DISABLED = "true"

const [Drop, Partner] = [S3.make("drop"), Sftp.make("partner")]

const run = (handlers, effect) =>
  Effect.runPromise(Effect.provide(effect, Layer.provide(Activity.layerLocal(handlers), NodeServices.layer)))

export const uploaders = {
  "effect-pulse": ({ options }, from, to) => run([NodeS3.implement(Drop, options)], Drop.upload({ from, to })),
  async "the SDK's Upload"({ options, settings }, from, Key) {
    const client = new S3Client(settings)
    await new Upload({ client, params: { Bucket: options.bucket, Key, Body: createReadStream(from) } }).done()
    client.destroy()
  }
}

export const copyFromSftp = (login, options, from, to) =>
  run(
    [NodeS3.implement(Drop, options), NodeSftp.implement(Partner, login)],
    Drop.upload({ from: Partner.file(from), to })
  )
