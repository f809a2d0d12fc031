// Makes the SDK's client, with its own retries and checksums turned off.
import { S3Client } from "@aws-sdk/client-s3"
import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import * as Predicate from "effect/Predicate"
import * as Redacted from "effect/Redacted"
import type * as Scope from "effect/Scope"
import { defined, optionsProblem } from "../../../internal/options.ts"
import { reveal, type Secret } from "../../secret.ts"
import { Secrets } from "../../Secrets.ts"
import { type OnTransfer, withOwnServices } from "../../transfer/audit.ts"
import { FileError } from "../../transfer/Volume.ts"
import { type Credentials, optionNames, type Options } from "./options.ts"

const silent = { debug: constVoid, info: constVoid, warn: constVoid, error: constVoid }

const credentialNames = { accessKeyId: true, secretAccessKey: true, sessionToken: true } as const

/** A line break in a key would be refused as a header, in an error that shows it. */
const isKey = (secret: Secret | undefined): boolean => {
  const text: unknown = Redacted.isRedacted(secret) ? Redacted.value(secret) : secret
  return Predicate.isString(text) && /^[!-~]+$/.test(text)
}

const credentialsProblem = (credentials: Credentials): string | undefined => {
  if (!Predicate.isObject(credentials))
    return `An S3 handler needs credentials: { accessKeyId, secretAccessKey }, or "environment" for the worker's own.`
  const { accessKeyId, secretAccessKey, sessionToken = "none" } = credentials
  const [bad] = Object.entries({ accessKeyId, secretAccessKey, sessionToken }).find(([, key]) => !isKey(key)) ?? []
  return (
    optionsProblem("An S3 handler's credentials", credentials, credentialNames) ??
    (bad && `An S3 handler's ${bad} must be ASCII text with no spaces or line breaks.`)
  )
}

const problemOf = (options: Options): string | undefined => {
  const unknown = optionsProblem("An S3 handler", options, optionNames)
  if (unknown !== undefined) return unknown
  const { bucket, credentials, endpoint, onTransfer, region } = options
  if (onTransfer !== undefined && !Predicate.isFunction(onTransfer))
    return "onTransfer must be a function that gives an Effect."
  if (!Predicate.isString(bucket) || !/^[a-z\d][\w.-]*$/i.test(bucket))
    return `An S3 handler's bucket must be a name such as "acme-drop", with no "s3://" and no path.`
  if (endpoint === undefined && !region)
    return "An S3 handler needs a region for AWS, or an endpoint for another server."
  if (region !== undefined && !/^[\w-]+$/.test(region))
    return `An S3 handler's region must be a name such as "eu-west-1".`
  if (endpoint !== undefined && !(URL.canParse(endpoint) && /^https?:\/\/[^@?#]+$/i.test(endpoint)))
    return `An S3 handler's endpoint must be a URL such as "https://s3.partner.example", with no login or query.`
  return credentials === "environment" ? undefined : credentialsProblem(credentials)
}

/** An SDK client with what it was made from. */
export interface Connection {
  readonly client: S3Client
  readonly options: Options
  readonly onTransfer: OnTransfer | undefined
  readonly secrets: Secrets
  /** Set once the bucket is known to exist, or the server has declined to say. */
  isBucketChecked: boolean
}

/** Checks a handler's options, and makes its client. It sends nothing. */
export const connect = Effect.fnUntraced(function* (
  options: Options
): Effect.fn.Return<Connection, FileError, Scope.Scope> {
  const message = problemOf(options)
  if (message !== undefined)
    return yield* new FileError({ category: "VALIDATION", code: "INVALID_OPTION", message, noEffect: true })
  const { credentials: given, endpoint, pathStyle = endpoint !== undefined, region = "us-east-1" } = options
  const credentials =
    given === "environment"
      ? undefined
      : defined({
          accessKeyId: reveal(given.accessKeyId),
          secretAccessKey: reveal(given.secretAccessKey),
          sessionToken: given.sessionToken === undefined ? undefined : reveal(given.sessionToken)
        })
  const client = new S3Client({
    ...defined({ credentials, endpoint }),
    region,
    forcePathStyle: pathStyle,
    // No variable of the worker's may send a partner's objects elsewhere.
    ignoreConfiguredEndpointUrls: true,
    defaultsMode: "standard",
    // Many servers store the framing of the SDK's trailing checksums as content. Each part has its MD5 instead.
    requestChecksumCalculation: "WHEN_REQUIRED",
    responseChecksumValidation: "WHEN_REQUIRED",
    expectContinueHeader: false,
    // If the SDK repeated a completion, the repeat would fail as though another writer had taken the key.
    maxAttempts: 1,
    retryMode: "standard",
    // Without a logger, the SDK warns on the console of each part that it does not retry.
    logger: silent,
    // A request that waited for a socket would send no heartbeats. The worker's slots bound the requests.
    requestHandler: { httpAgent: { maxSockets: Infinity }, httpsAgent: { maxSockets: Infinity } }
  })
  const secrets = new Secrets()
  // The worker's own credentials are known only once the SDK has found them, and they change.
  client.middlewareStack.add(
    (next) => async (request) => {
      const { accessKeyId, secretAccessKey, sessionToken = "" } = await client.config.credentials()
      for (const secret of [accessKeyId, secretAccessKey, sessionToken]) if (!secrets.has(secret)) secrets.add(secret)
      return next(request)
    },
    { step: "build" }
  )
  yield* Effect.addFinalizer(() => Effect.sync(() => client.destroy()))
  return { client, options, onTransfer: yield* withOwnServices(options.onTransfer), secrets, isBucketChecked: false }
})
