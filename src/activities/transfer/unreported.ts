// Tells `onTransfer` of the files that a call delivered although it failed or was cancelled.
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type { Audit } from "./audit.ts"
import { Leftovers, partialPath } from "./checkpoint.ts"
import { isStillThere } from "./compare.ts"
import { type FileError, ifAllowed, type Volume } from "./Volume.ts"

/** A file whose record may be missing. `path` is on the server. */
export const Unreported = Schema.Union([
  Schema.Struct({ direction: Schema.Literals(["upload", "download"]), path: Schema.String, ...Leftovers.fields }),
  Schema.Struct({
    direction: Schema.Literal("rename"),
    path: Schema.String,
    source: Schema.String,
    tag: Schema.String,
    deliveredAt: Schema.Finite
  })
])
export type Unreported = typeof Unreported.Type

type Reach = Effect.Effect<Volume, FileError, Scope.Scope>

/**
 * Checks whether a rename that got no reply has happened. The check is brief, because a server that is down must not
 * delay the call's own error.
 */
const wasRenamed = Effect.fnUntraced(
  function* (reach: Reach, { checkpoint, destination }: typeof Leftovers.Type) {
    const [volume, { bytes, generation, tag, upload }] = [yield* reach, checkpoint]
    if (upload) return (yield* ifAllowed(volume.stat(destination.to)))?.mark === upload.mark
    if (yield* isStillThere(volume, partialPath(destination, tag, generation))) return false
    return (yield* ifAllowed(volume.stat(destination.to)))?.size === bytes
  },
  Effect.scoped,
  Effect.timeout("5 seconds"),
  Effect.orElseSucceed(() => false)
)

/** Reports a file if it has been delivered. `targets` says where the files of each direction go. */
export const reportIfDelivered = Effect.fnUntraced(function* (
  audit: Audit,
  targets: Record<"upload" | "download", Reach>,
  file: Unreported
) {
  if (file.direction === "rename")
    return yield* audit("rename", file.path, file.source).report({ ...file, bytes: null })
  const reporter = audit(file.direction, file.path)
  if (reporter.isEarly) return
  if (file.checkpoint.stage === "marking" || (yield* wasRenamed(targets[file.direction], file)))
    yield* reporter.report(file.checkpoint)
})
