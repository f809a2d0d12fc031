import * as Schema from "effect/Schema"
import { Category, type Classification } from "../../policy/category.ts"
import { checkActivity, type Defined, defineActivity, type WithCleanup } from "../../runtime/model/activity.ts"
import { callOptionsOf, mergeOptions } from "../../runtime/model/definition.ts"
import { RestError } from "../../runtime/model/ServiceErrors.ts"
import { activityName } from "../activityName.ts"
import { Content } from "../content.ts"
import { tenantField } from "../tenants.ts"
import { Transferred } from "../transfer/calls.ts"
import { Checkpoint, Destination, Leftovers } from "../transfer/checkpoint.ts"
import { FileAddress } from "../transfer/RemoteFile.ts"
import type { ClientOptions } from "./options.ts"

/** The verbs, each of which is an activity. */
export const verbs = ["get", "head", "post", "put", "patch", "delete"] as const
export type Verb = (typeof verbs)[number]

/** Makes one value for each verb. */
export const byVerb = <A>(make: (verb: Verb) => A): Record<Verb, A> =>
  Object.fromEntries(verbs.map((verb) => [verb, make(verb)])) as Record<Verb, A>

const Headers = Schema.Record(Schema.String, Schema.String)

/** One part of a multipart body. A `file` is a path on the worker. */
export const Part = Schema.Struct({
  name: Schema.String,
  filename: Schema.optionalKey(Schema.String),
  contentType: Schema.optionalKey(Schema.String),
  source: Schema.Union([...Content.members, Schema.Struct({ file: Schema.String })])
})
export type Part = typeof Part.Type

/** What a call asks for, as history keeps it. `url` is complete but for the handler's base and credentials. */
export const Request = Schema.Struct({
  url: Schema.String,
  headers: Schema.optionalKey(Headers),
  body: Schema.optionalKey(Content),
  /** The body's content type, unless the call or the handler has a header for that. */
  bodyType: Schema.optionalKey(Schema.String),
  parts: Schema.optionalKey(Schema.Array(Part)),
  as: Schema.optionalKey(Schema.Literals(["json", "text", "bytes"])),
  accept: Schema.optionalKey(Schema.Array(Schema.Int)),
  statuses: Schema.optionalKey(Schema.Record(Schema.String, Category)),
  maxBytes: Schema.optionalKey(Schema.Int.check(Schema.isGreaterThan(0))),
  /** Asks the handler to put the `Link` header's next page into the reply's `next`. */
  findsNext: Schema.optionalKey(Schema.Boolean),
  /**
   * Marks the request for a page. On later pages, `first` is the first page's URL, whose origin alone gets `headers`,
   * and `base` is the URL that a relative `url` is resolved against.
   */
  paging: Schema.optionalKey(
    Schema.Struct({ first: Schema.optionalKey(Schema.String), base: Schema.optionalKey(Schema.String) })
  )
})
export type Request = typeof Request.Type

/** A reply as history keeps it. JSON stays text until it reaches the caller, so a bad body repeats no request. */
export const StoredReply = Schema.Struct({
  status: Schema.Int,
  headers: Headers,
  body: Schema.optionalKey(Content),
  /** Set if the reply's large integers are read exactly. Format 1 did not set this flag, and rounded them. */
  exact: Schema.optionalKey(Schema.Boolean),
  /** The next page that its `Link` header names, as a call's URL. */
  next: Schema.optionalKey(Schema.String),
  /** Why the next page that its `Link` header names cannot be followed. */
  badLink: Schema.optionalKey(Schema.String),
  /** Where a page came from after its redirects, as a call's URL without the query. */
  base: Schema.optionalKey(Schema.String),
  /** The names of the parameters that the handler adds to a page's URL. A next URL may echo them, its key too. */
  ownQuery: Schema.optionalKey(Schema.Array(Schema.String)),
  /** Set on a page if the server may have answered an earlier attempt too. */
  wasRepeated: Schema.optionalKey(Schema.Boolean)
})
export type StoredReply = typeof StoredReply.Type

/** The checkpoint of a write: whether any attempt up to this one may have taken effect. */
export const Sent = Schema.Struct({ attempt: Schema.Int, mayHaveActed: Schema.Boolean })
export type Sent = typeof Sent.Type

const Call = Schema.Struct({ ...Request.fields, ...tenantField })
/** The payload of a verb whose body is a file. */
export const Upload = Schema.Struct({
  ...Call.fields,
  verb: Schema.Literals(verbs),
  file: Schema.Union([Schema.String, FileAddress])
})
const Download = Schema.Struct({ request: Request, destination: Destination, ...tenantField })

/** The activities behind one REST client. */
export type Definitions = Record<Verb, WithCleanup<typeof Call.Type, StoredReply, RestError, Sent>> & {
  /** A verb whose body is a file. */
  readonly upload: WithCleanup<typeof Upload.Type, StoredReply, RestError, Sent>
  readonly download: WithCleanup<typeof Download.Type, Transferred, RestError, Checkpoint>
  readonly discard: WithCleanup<typeof Leftovers.Type, void, RestError>
}

/** Whether a verb acts anew each time that it is sent. */
export const actsEachTime = (verb: Verb): boolean => verb === "post" || verb === "patch"

/** The usual headers of an idempotency key. */
export const keyHeaders = ["idempotency-key", "x-idempotency-key"]

/** Marks each POST and PATCH as `nonIdempotent`, unless it is for a page, or the client or the call has said how it may be repeated. */
const markingWrites = ({ definition, settingsOf }: Defined, client: ClientOptions, ownVerb?: Verb): Defined => ({
  definition,
  settingsOf(payload, overrides, ...rest) {
    const settings = settingsOf(payload, overrides, ...rest)
    const { headers, paging, verb = ownVerb! } = payload as Partial<typeof Upload.Type>
    const hasOwnKey = settings.idempotencyKey !== undefined || keyHeaders.some((name) => headers?.[name])
    const isDecided = client.honoursIdempotencyKeys || (overrides?.atMostOnce ?? client.atMostOnce) !== undefined
    return actsEachTime(verb) && !paging && !hasOwnKey && !isDecided ? { ...settings, nonIdempotent: true } : settings
  }
})

/** Classifies `OUTCOME_UNKNOWN` by its cause, so that a policy can list a code such as `502`. */
const classify = ({ category, causeCode, retryAfter }: RestError): Classification | undefined =>
  causeCode === undefined ? undefined : { category, code: causeCode, retryAfter }

/** Defines `name.get`, `name.download` and the rest. */
export const definitionsOf = (name: string, client: ClientOptions = {}): Definitions => {
  const error = RestError
  const defaults = callOptionsOf(client)
  const call = mergeOptions({ timeouts: { startToClose: "30 seconds" }, limit: { name } }, defaults)
  const transfer = mergeOptions({ timeouts: { heartbeat: "30 seconds" }, limit: { name } }, defaults)
  const request = { success: StoredReply, checkpoint: Sent, error, classify }
  const [ofVerb, ofUpload] = [
    { ...call, ...request, payload: Call },
    { ...transfer, ...request, payload: Upload }
  ]
  const upload = activityName(name, "upload")
  return {
    ...byVerb((verb) =>
      defineActivity(`${name}.${verb}`, ofVerb, markingWrites(checkActivity(`${name}.${verb}`, ofVerb), client, verb))
    ),
    upload: defineActivity(upload, ofUpload, markingWrites(checkActivity(upload, ofUpload), client)),
    download: defineActivity(`${name}.download`, {
      ...transfer,
      payload: Download,
      success: Transferred,
      checkpoint: Checkpoint,
      error
    }),
    discard: defineActivity(`${name}.discard`, { ...call, payload: Leftovers, success: Schema.Void, error })
  }
}
