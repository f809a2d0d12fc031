import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { settleAside } from "./move.ts"
import { hasPlace, namedAfter, NamePattern } from "./names.ts"
import { abortUpload } from "./objects/abort.ts"
import { Upload } from "./objects/Uploads.ts"
import { LastReplyAt, ReplyPlace } from "./results.ts"
import { FileError, folderOf, ifAllowed, type Volume } from "./Volume.ts"

/** A transfer's progress. It is stored before any file that it names is made. */
export const Checkpoint = Schema.Struct({
  /** How much is copied without a gap. */
  bytes: Schema.Finite,
  total: Schema.optionalKey(Schema.Finite),
  version: Schema.optionalKey(Schema.String),
  /**
   * At `checking` a resumed copy is written, and is being read back. At `renaming` the copy is complete. At `marking` it
   * is delivered, and only its `doneFile` may be missing.
   */
  stage: Schema.Literals(["opening", "copying", "checking", "renaming", "marking"]),
  /**
   * Set at `renaming`. With `maybe`, a missing temporary file means that the file was delivered, so nothing else may
   * remove the temporary file. Format 1 did not set this field.
   */
  renamed: Schema.optionalKey(Schema.Literals(["maybe", "no"])),
  /** Tells this transfer's temporary names from any other's. */
  tag: Schema.String,
  /**
   * Numbers the temporary names. Each attempt takes a new generation, so that an abandoned attempt cannot publish its
   * file.
   */
  generation: Schema.Int,
  /** The first generation whose file held this version. */
  since: Schema.Int,
  /** How many resumes in a row have begun, and got no further than their first write. */
  unansweredResumes: Schema.optionalKey(Schema.Int),
  /** The CRC-32 of the source's first `bytes`. A copy from the worker's disk has it only at `checking`. */
  checksum: Schema.optionalKey(Schema.Int),
  /** At `checking`: how much of the copy has been read back, and the CRC-32 of that. */
  checked: Schema.optionalKey(Schema.Struct({ bytes: Schema.Finite, checksum: Schema.Int })),
  /** Set while the source is on a server, which may have removed it once it was read. */
  mayBeOnlyCopy: Schema.optionalKey(Schema.Boolean),
  /** For an object store: the multipart upload that holds the copy. */
  upload: Schema.optionalKey(Upload),
  /** The SHA-256 of a complete copy, if the call or `onTransfer` wants it. */
  sha256: Schema.optionalKey(Schema.String),
  /** With `onTransfer`: when the copy got its name. */
  deliveredAt: Schema.optionalKey(Schema.Finite),
  /** At `marking`: nothing is left to do but `onTransfer`. */
  isFinished: Schema.optionalKey(Schema.Boolean),
  /** Why `onTransfer` has last failed, for an operator to read. */
  onTransferError: Schema.optionalKey(Schema.String),
  lastReplyAt: Schema.optionalKey(LastReplyAt),
  /** Format 2 stored this, and the replay of a clean-up passes it on. Nothing reads it. */
  samples: Schema.optionalKey(Schema.Int)
})
export type Checkpoint = typeof Checkpoint.Type

/** A retry has to open the partial file again, so its owner must be able to read and write it. */
const Mode = Schema.Int.check(
  Schema.makeFilter((mode) => (mode >= 0o600 && mode <= 0o777) || "Expected an octal mode from 0o600 to 0o777")
)

/** Files that shared one temporary name would be written into each other. */
const TemporaryName = NamePattern.check(
  Schema.makeFilter((pattern) => hasPlace(pattern) || 'Expected a pattern with {name} in it, such as "{name}.part"')
)

/** Where a transfer goes, and how. */
export const Destination = Schema.Struct({
  to: Schema.String,
  overwrite: Schema.optionalKey(Schema.Boolean),
  createDirectories: Schema.optionalKey(Schema.Boolean),
  temporaryName: Schema.optionalKey(Schema.Union([Schema.Boolean, TemporaryName])),
  fsync: Schema.optionalKey(Schema.Boolean),
  mode: Schema.optionalKey(Mode),
  window: Schema.optionalKey(Schema.Int.check(Schema.isBetween({ minimum: 1, maximum: 1024 }))),
  resume: Schema.optionalKey(Schema.Boolean),
  doneFile: Schema.optionalKey(NamePattern),
  checksum: Schema.optionalKey(Schema.Boolean),
  reply: Schema.optionalKey(ReplyPlace)
})
export type Destination = typeof Destination.Type

/**
 * Whether each generation has its own temporary name. Otherwise all generations write under the final name, or under
 * the caller's `temporaryName`.
 */
export const hasOwnNames = ({ temporaryName = true }: Destination): boolean => temporaryName === true

/**
 * The name under which one generation writes. The default name is hidden, and has no extension that a receiver looks
 * for.
 */
export const partialPath = ({ temporaryName, to }: Destination, tag: string, generation: number): string =>
  temporaryName === false
    ? to
    : typeof temporaryName === "string"
      ? namedAfter(temporaryName, to)
      : `${folderOf(to)}.pulse-${tag}-${generation}.part`

/** The names of all generations up to this one. */
export const partialPaths = (destination: Destination, tag: string, generation: number): ReadonlySet<string> =>
  new Set(Array.from({ length: generation }, (_, index) => partialPath(destination, tag, index + 1)))

/** Fails if any two of the names that some transfers write to are the same. */
export const checkApart = (destinations: Iterable<Destination>): Effect.Effect<void, FileError> => {
  const owners = new Map<string, string>()
  for (const { doneFile, temporaryName, to } of destinations) {
    const patterns = [doneFile, temporaryName].filter((pattern) => typeof pattern === "string")
    for (const path of [to, ...patterns.map((pattern) => namedAfter(pattern, to))]) {
      const other = owners.get(path)
      owners.set(path, to)
      if (other === undefined) continue
      const message =
        other === to
          ? `${JSON.stringify(to)}, its temporaryName and its doneFile must all be different names.`
          : `${JSON.stringify(other)} and ${JSON.stringify(to)} would both use the name ${JSON.stringify(path)}. Give a temporaryName and a doneFile that keep them apart.`
      return Effect.fail(new FileError({ category: "VALIDATION", code: "INVALID_OPTION", path: to, message }))
    }
  }
  return Effect.void
}

/** The name under which a file waits while it is being replaced. */
export const asidePath = (to: string, tag: string): string => `${folderOf(to)}.pulse-${tag}.old`

/** Whether a name is one that `partialPath` or `asidePath` gives. */
export const isTemporaryName = (name: string): boolean => /^\.pulse-[\da-f]{16}(-\d+\.part|\.old)$/.test(name)

/** Removes the files of all generations up to this one. */
export const removePartials = (
  volume: Volume,
  destination: Destination,
  tag: string,
  generation: number
): Effect.Effect<void, FileError> =>
  Effect.forEach(partialPaths(destination, tag, generation), (path) => ifAllowed(volume.remove(path)), {
    discard: true
  })

/** The path of a complete copy whose source may have been removed by its server, if there is such a copy. */
export const findOnlyCopy = Effect.fnUntraced(function* (
  volume: Volume,
  destination: Destination,
  { generation, mayBeOnlyCopy, stage, tag, total, upload }: Checkpoint
) {
  if (!mayBeOnlyCopy || stage === "opening") return undefined
  if (upload !== undefined) return stage === "renaming" ? `the multipart upload ${upload.id}` : undefined
  const path = partialPath(destination, tag, generation)
  const found = yield* ifAllowed(volume.stat(path))
  return found !== undefined && (stage !== "copying" || found.size >= (total || Infinity)) ? path : undefined
})

/** The payload of the activity that clears up after a failed transfer. */
export const Leftovers = Schema.Struct({ destination: Destination, checkpoint: Checkpoint })

/** Removes what a failed transfer has left behind. */
export const discard = Effect.fnUntraced(function* (
  volume: Volume,
  { checkpoint, destination }: typeof Leftovers.Type
) {
  const { generation, renamed, stage, tag, upload } = checkpoint
  if (stage === "marking") return
  // Until this transfer has opened the final name, a file under that name belongs to someone else.
  if (destination.temporaryName === false && stage === "opening") return
  // The copy must stay, because a resumed run would take a missing copy for a delivered file.
  const mayBeRenamed = stage === "renaming" && renamed === "maybe"
  const isUnneeded = !mayBeRenamed && (yield* findOnlyCopy(volume, destination, checkpoint)) === undefined
  if (upload && volume.uploads)
    return yield* isUnneeded ? abortUpload(volume.uploads, destination.to, upload) : Effect.void
  if (isUnneeded) yield* removePartials(volume, destination, tag, generation)
  if (stage === "renaming") yield* settleAside(volume, { to: destination.to, aside: asidePath(destination.to, tag) })
})
