// Refuses an option that a call does not have, since it may be a misspelt safeguard.
import * as Effect from "effect/Effect"
import { checkOptionNames, optionsProblem, unknownOption } from "../../internal/options.ts"
import { rulesIn } from "../../runtime/model/CurrentRun.ts"
import { callOptionNames, type CallOptions, callOptionsOf } from "../../runtime/model/definition.ts"
import { SftpError } from "../../runtime/model/ServiceErrors.ts"
import { deliveryOptionNames } from "../transfer/calls.ts"

type Names = Readonly<Record<string, true>>

const delivery = { ...deliveryOptionNames, window: true } as const
const copy = { from: true, to: true, ...delivery, ...callOptionNames } as const
const folder = { pattern: true, recursive: true, ...copy } as const
const asked = { checksum: true, reply: true } as const
const onPath = { path: true, ...callOptionNames } as const

const known = {
  file: { expected: true, window: true },
  read: { as: true, encoding: true, maxBytes: true, expected: true, ...onPath },
  write: { content: true, ...asked, ...delivery, ...onPath },
  stream: { offset: true, window: true, expected: true, ...onPath },
  writeStream: { content: true, ...asked, ...delivery, ...onPath },
  upload: { ...copy, ...asked },
  download: { expected: true, checksum: true, ...copy },
  uploadFolder: { reply: true, ...folder },
  downloadFolder: folder,
  list: { pattern: true, recursive: true, sort: true, descending: true, skipUnreadable: true, ...onPath },
  stat: onPath,
  exists: onPath,
  waitFor: { pattern: true, stableFor: true, every: true, timeout: true, newerThan: true, ...onPath },
  remove: { ifExists: true, ...onPath },
  rename: { from: true, to: true, overwrite: true, createDirectories: true, reply: true, ...callOptionNames },
  makeDirectory: onPath
} as const

/** An entry of a listing has a `path`, so it may be passed whole. */
const withoutEntry = (options: object): object => {
  if (!("modifiedAt" in options && "path" in options)) return options
  const {
    etag: _etag,
    modifiedAt: _time,
    name: _name,
    size: _size,
    type: _type,
    ...rest
  } = options as Record<string, unknown>
  return rest
}

/** The names of an operation's options, less some. */
export const withoutNames = (operation: keyof typeof known, left: ReadonlyArray<string>): Names =>
  Object.fromEntries(Object.entries(known[operation]).filter(([name]) => !left.includes(name)))

/** Fails if a call has an option that is not among the `names`. `protocol` begins the error's message. */
export const checkAmong = (
  protocol: string,
  operation: keyof typeof known,
  options: object,
  names: Names = known[operation]
): Effect.Effect<void, SftpError> => {
  const [owner, given] = [`${protocol}'s ${operation}`, withoutEntry(options)]
  const unknown = unknownOption(given, names)
  const message =
    unknown !== undefined && Object.hasOwn(known[operation], unknown)
      ? `${owner} has no option "${unknown}", which only SFTP has. Leave it out.`
      : optionsProblem(owner, given, names)
  return message === undefined
    ? Effect.void
    : Effect.fail(new SftpError({ category: "VALIDATION", code: "INVALID_OPTION", message, noEffect: true }))
}

/** Fails if a call of an SFTP client has an unknown option. */
export const checkNames = (operation: keyof typeof known, options: object): Effect.Effect<void, SftpError> =>
  Effect.withFiber(({ context }) =>
    rulesIn(context).checksRequests ? checkAmong("SFTP", operation, options) : Effect.void
  )

/** An operation that checks the names of its options first. `run` also gets those that are for `execute`. */
export const checked =
  <Options extends object, A, E, R>(
    operation: keyof typeof known,
    run: (options: Options, call: CallOptions) => Effect.Effect<A, E, R>
  ) =>
  (options: Options): Effect.Effect<A, E | SftpError, R> =>
    Effect.flatMap(checkNames(operation, options), () => run(options, callOptionsOf(options)))

/** Throws a `RangeError` if a client's defaults have an unknown option. */
export const checkDefaults = (client: string, defaults: CallOptions | undefined): void =>
  checkOptionNames(`The SFTP client "${client}"`, defaults, callOptionNames)
