// The options that a client and each kind of call take. Any other option is refused, since it may be a misspelt
// safeguard.
import { type OptionNames, optionsProblem } from "../../internal/options.ts"
import { callOptionNames } from "../../runtime/model/definition.ts"
import { deliveryOptionNames } from "../transfer/calls.ts"
import { invalid } from "./invalid.ts"
import type { ClientOptions, DownloadOptions, FileOptions, PagesOptions, VerbOptions } from "./options.ts"
import type { Caller } from "./values.ts"

const file: OptionNames<FileOptions> = { path: true, query: true, headers: true, statuses: true }

const known = {
  file,
  verb: {
    ...file,
    ...{ body: true, form: true, multipart: true, file: true, accept: true, schema: true, as: true, maxBytes: true },
    ...callOptionNames
  } satisfies OptionNames<VerbOptions>,
  pages: {
    ...file,
    schema: true,
    method: true,
    body: true,
    next: true,
    from: true,
    maxEmptyPages: true,
    maxBytes: true,
    ...callOptionNames
  } satisfies OptionNames<PagesOptions<unknown>>,
  download: {
    ...file,
    to: true,
    checksum: true,
    ...deliveryOptionNames,
    ...callOptionNames
  } satisfies OptionNames<DownloadOptions>
}

/** A kind of call. */
export type Kind = keyof typeof known

/** The options of `RestClient.make`. */
export const clientOptions: OptionNames<ClientOptions> = { ...callOptionNames, honoursIdempotencyKeys: true }

/** Throws a `RestError` on an option that a call would ignore. */
export const checkCallOptions = (kind: Kind, options: object, caller: Caller): void => {
  if ("auth" in options || "bearer" in options)
    throw invalid("INVALID_REQUEST", "A call takes no credentials. Give them to RestClient.implement, as auth.")
  const problem = caller.checksRequests ? optionsProblem("The call", options, known[kind]) : undefined
  if (problem !== undefined) throw invalid("INVALID_OPTION", problem)
}
