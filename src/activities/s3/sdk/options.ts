import type { OptionNames } from "../../../internal/options.ts"
import type { Secret } from "../../secret.ts"
import type { OnTransfer } from "../../transfer/audit.ts"
import type { OnProgress } from "../../transfer/Transfer.ts"

/** An access key, and the token of a temporary one. */
export interface Credentials {
  readonly accessKeyId: Secret
  readonly secretAccessKey: Secret
  readonly sessionToken?: Secret | undefined
}

/** Where a bucket is, and how to log in. */
export interface Options {
  readonly bucket: string
  /** A key, or `"environment"` for the worker's own: its variables, profile or role, as the AWS SDK finds them. */
  readonly credentials: Credentials | "environment"
  /** Needed for AWS. With an `endpoint` it is `"us-east-1"` by default. */
  readonly region?: string | undefined
  /** The URL of a server other than AWS's, such as `"https://s3.partner.example"`. */
  readonly endpoint?: string | undefined
  /** Whether the bucket goes into the URL's path, and not its host. By default it does with an `endpoint`. */
  readonly pathStyle?: boolean | undefined
  /**
   * Says that the server honours `If-None-Match`, as AWS does. Only then may credentials that cannot see whether a key is
   * taken write without `overwrite`. With `false` no write or removal has a condition, which Backblaze B2 would refuse.
   */
  readonly conditionalWrites?: boolean | undefined
  readonly onProgress?: OnProgress | undefined
  /** Runs at least once for each object that is uploaded or downloaded, with its checksum. */
  readonly onTransfer?: OnTransfer | undefined
}

/** The names of the `Options`. */
export const optionNames: OptionNames<Options> = {
  bucket: true,
  credentials: true,
  region: true,
  endpoint: true,
  pathStyle: true,
  conditionalWrites: true,
  onProgress: true,
  onTransfer: true
}
