// The operations that deliver a file, together with the handler's hooks and the record of earlier replies for
// `newerThan`.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { defined } from "../../internal/options.ts"
import type { Attempt } from "../../runtime/model/attempt.ts"
import { callKeyOf } from "../../runtime/supervisor/ownerKeys.ts"
import type { Checkpoint, Destination } from "../transfer/checkpoint.ts"
import { deliver } from "../transfer/deliver.ts"
import { deliverFolder, type FolderCheckpoint, type FolderTransferred, type Reach } from "../transfer/folder.ts"
import { localVolume } from "../transfer/localVolume.ts"
import type { ReplyPlace, Sent, Transferred } from "../transfer/results.ts"
import type { Delivery } from "../transfer/Transfer.ts"
import { reportIfDelivered, type Unreported } from "../transfer/unreported.ts"
import type { FileError } from "../transfer/Volume.ts"
import { rename, type Renaming } from "./changes.ts"
import { Renamed } from "./definitions.ts"
import { type Access, useFor } from "./remote.ts"
import { notingReplies } from "./replies.ts"

type Outcome<A, E = never> = Effect.fn.Return<A, E | FileError, Scope.Scope>

/** Delivers one file to the server. */
export const send = Effect.fnUntraced(function* <E>(
  { audit, borrow, onProgress }: Access,
  attempt: Attempt<Checkpoint>,
  given: Omit<Delivery<E>, "attempt" | "onProgress">
): Outcome<Transferred, E> {
  const { reply, to } = given.destination
  const delivery = { ...given, attempt, onProgress, reporter: (yield* audit)?.("upload", to) }
  if (reply === undefined) return yield* deliver(delivery)
  return yield* notingReplies(reply, borrow("small"), attempt, (noting, beforeRename) =>
    deliver({ ...delivery, attempt: noting, beforeRename })
  )
})

/** Copies a folder to the server or from it. */
export const copyFolder = Effect.fnUntraced(function* (
  direction: "upload" | "download",
  payload: { from: string; pattern?: string; recursive?: boolean; destination: Destination },
  { audit, borrow, onProgress }: Access,
  attempt: Attempt<FolderCheckpoint>
): Outcome<FolderTransferred> {
  const { destination, from, pattern, recursive } = payload
  const volume = yield* localVolume
  const disk: Reach = () => Effect.succeed(volume)
  const server: Reach = (size, beat) => borrow(useFor(size, destination.window), beat)
  const isUpload = direction === "upload"
  const [source, target] = isUpload ? [disk, server] : [server, disk]
  const listing = defined({ path: from, pattern, recursive })
  const delivery = { listing, destination, isUpload, source, target, attempt, onProgress, audit: yield* audit }
  if (destination.reply === undefined) return yield* deliverFolder(delivery)
  return yield* notingReplies(destination.reply, borrow("small"), attempt, (noting) =>
    deliverFolder({ ...delivery, attempt: noting })
  )
})

type RenameStage = "sent" | typeof Renamed.Type

/** Renames a file, and tells `onTransfer` of that. */
export const renameAndReport = Effect.fnUntraced(function* (
  renaming: Renaming,
  { audit, borrow, watchedAt }: Access,
  attempt: Attempt<RenameStage>
): Outcome<void> {
  const { from, to } = renaming
  const [reporter, stage] = [(yield* audit)?.("rename", to, from), Option.getOrUndefined(attempt.checkpoint)]
  const earlier = stage === "sent" ? undefined : stage
  if (earlier === undefined)
    yield* Effect.scoped(
      Effect.flatMap(borrow("small"), (remote) => rename(remote, renaming, attempt as Attempt<"sent">, watchedAt(from)))
    )
  if (reporter === undefined) return
  const renamedAt = earlier?.renamedAt ?? (yield* Clock.currentTimeMillis)
  const tag = earlier?.tag ?? callKeyOf(attempt)
  yield* attempt.heartbeat({ renamedAt, tag }, { flush: true })
  yield* reporter.report({ tag, deliveredAt: renamedAt, bytes: null }, (onTransferError) =>
    attempt.heartbeat({ renamedAt, tag, onTransferError })
  )
})

/**
 * Delivers a file that is already on the server, by renaming it. Any checkpoint means that the rename has been sent.
 */
export const sendByRename = (
  renaming: Renaming & { readonly reply: ReplyPlace },
  access: Access,
  attempt: Attempt<object>
): Effect.Effect<Sent, FileError, Scope.Scope> =>
  notingReplies(renaming.reply, access.borrow("small"), attempt, (noting) => {
    const once: Attempt<RenameStage> = {
      ...noting,
      checkpoint: Option.map(noting.checkpoint, (stage) => (Schema.is(Renamed)(stage) ? stage : "sent")),
      heartbeat: (stage, options) => noting.heartbeat(stage === "sent" ? {} : stage, options)
    }
    return Effect.as(renameAndReport(renaming, access, once), {})
  })

/** Reports the files that a call delivered although it failed or was cancelled. */
export const report = Effect.fnUntraced(function* (
  { files }: { readonly files: ReadonlyArray<Unreported> },
  { audit, borrow }: Access
) {
  const [found, targets] = [yield* audit, { upload: borrow("small"), download: localVolume }]
  if (found === undefined) return
  yield* Effect.forEach(files, (file) => reportIfDelivered(found, targets, file), { concurrency: "unbounded" })
})
