import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { defined } from "../../internal/options.ts"
import { asSentence } from "../../internal/text.ts"
import type { Reporter } from "./audit.ts"
import { checkApart, findOnlyCopy, hasOwnNames, partialPaths } from "./checkpoint.ts"
import { notAFile } from "./move.ts"
import { namedAfter } from "./names.ts"
import { deliverObject } from "./objects/deliverObject.ts"
import { copyToPartial, setTime } from "./partial.ts"
import { markDone, publish, publishAgain } from "./publish.ts"
import { checkWhole, ResumeFailed } from "./resume.ts"
import type { Transferred } from "./results.ts"
import type { Source } from "./sources.ts"
import { type Delivery, Transfer } from "./Transfer.ts"
import { FileError, isMissing, isRefusal, type Volume } from "./Volume.ts"

/** Takes a transfer from the stage in its checkpoint to the delivery of its file. */
const carryOn = Effect.fnUntraced(function* <E>(transfer: Transfer, delivery: Delivery<E>, target: Volume) {
  const { doneFile, fsync, temporaryName, to } = transfer.destination
  const stage = transfer.checkpoint?.stage
  const isDelivered = stage === "marking" || (stage === "renaming" && (yield* publishAgain(transfer, target)))
  if (!isDelivered) {
    const isChecked = stage !== "checking" && (yield* copyToPartial(transfer, delivery, target))
    if (transfer.checkpoint!.stage === "checking") {
      yield* checkWhole(transfer, target)
      yield* setTime(transfer, target, delivery.modifiedAt)
    }
    if (delivery.inspect) yield* delivery.inspect(transfer.pathOfCopy)
    const { beforeRename, reporter } = delivery
    if (reporter?.isEarly) yield* reporter.report(transfer.checkpoint!)
    if (temporaryName !== false) {
      if (beforeRename) yield* beforeRename(target)
      yield* publish(transfer, target, isChecked && !beforeRename)
    }
  }
  const syncName = fsync === false ? undefined : target.syncName
  if (syncName) yield* syncName(to)
  if (doneFile === undefined) return
  const marker = namedAfter(doneFile, to)
  yield* markDone(transfer, target, marker)
  if (syncName) yield* syncName(marker)
})

/** After a refusal, a complete copy is discarded only if its source is still there. Otherwise the error names it. */
const keepIfOnlyCopy = Effect.fnUntraced(function* <E>(
  transfer: Transfer,
  source: Source<E>,
  target: Volume,
  refusal: FileError
) {
  const { checkpoint, destination } = transfer
  const path = checkpoint && (yield* findOnlyCopy(target, destination, checkpoint))
  if (path === undefined) return yield* refusal
  const reopened = yield* Effect.result(Effect.scoped(source(undefined, target.requestSize)))
  if (Result.isSuccess(reopened)) yield* transfer.note({ ...checkpoint!, mayBeOnlyCopy: false })
  if (Result.isSuccess(reopened) || !isMissing(reopened.failure)) return yield* refusal
  const { category, code, message } = refusal
  const kept = `The source has left its server, so its only copy is kept as ${path}`
  return yield* new FileError({
    category,
    code,
    path: destination.to,
    message: `${asSentence(message)} ${kept}`
  })
})

/** The codes with which a server may turn down a name. */
const nameRefusals = ["PERMISSION_DENIED", "NO_SUCH_FILE", "FAILURE"]

/**
 * Rewrites an error to name the destination, since the caller does not know the temporary name. The temporary name is
 * still shown if the server may have refused that name itself.
 */
const namingDestination = <E>(error: E | FileError, { checkpoint, destination, tag }: Transfer): E | FileError => {
  if (!(error instanceof FileError) || !hasOwnNames(destination)) return error
  const name = (): string => `the temporary file for ${JSON.stringify(destination.to)}`
  let { message, path } = error
  for (const partial of partialPaths(destination, tag, (checkpoint?.generation ?? 0) + 1)) {
    message = message.replace(JSON.stringify(partial), name).replace(`'${partial}'`, name)
    if (path !== partial) continue
    path = destination.to
    if (nameRefusals.includes(error.code))
      message = `${message.replace(/\.$/, "")}. That file is ${JSON.stringify(partial)}. If the server allows only certain names, pass temporaryName: false.`
  }
  return new FileError(defined({ category: error.category, code: error.code, noEffect: error.noEffect, message, path }))
}

/**
 * Reports a file once its checkpoint says that it is delivered, so that no retry sends it again. The file is reported
 * even if its `doneFile` fails.
 */
const thenReport = Effect.fnUntraced(function* <E>(transfer: Transfer, work: Effect.Effect<void, E>, to: Reporter) {
  const report = Effect.suspend(() =>
    to.report(transfer.checkpoint!, (onTransferError) => transfer.note({ ...transfer.checkpoint!, onTransferError }))
  )
  yield* Effect.tapError(work, () => (transfer.checkpoint?.stage === "marking" ? report : Effect.void))
  yield* transfer.save({ ...transfer.checkpoint!, stage: "marking", isFinished: true })
  yield* report
})

/** Copies a source to a temporary name and renames it, carrying on from wherever an earlier attempt got to. */
export const deliver = Effect.fnUntraced(function* <E>(
  delivery: Delivery<E>
): Effect.fn.Return<Transferred, E | FileError> {
  const { destination, reporter } = delivery
  if (/(^|\/)\.{0,2}$/.test(destination.to)) return yield* notAFile(destination.to)
  yield* checkApart([destination])
  const transfer = new Transfer(delivery)
  const onOneConnection = Effect.gen(function* () {
    const target = Effect.isEffect(delivery.target) ? yield* delivery.target : delivery.target
    yield* Effect.catch(
      target.uploads ? deliverObject(transfer, delivery, target, target.uploads) : carryOn(transfer, delivery, target),
      (error): Effect.Effect<never, E | FileError | ResumeFailed> =>
        error instanceof FileError && isRefusal(error)
          ? keepIfOnlyCopy(transfer, delivery.source, target, error)
          : Effect.fail(error)
    )
  }).pipe(Effect.scoped)
  // This loop ends, because a failed resume either discards the progress or counts against `maxUnansweredResumes`.
  const untilDone: Effect.Effect<void, E | FileError> = Effect.catch(onOneConnection, (error) =>
    error instanceof ResumeFailed ? untilDone : Effect.fail(namingDestination(error, transfer))
  )
  const rest = transfer.checkpoint?.isFinished ? Effect.void : untilDone
  yield* reporter && !reporter.isEarly ? thenReport(transfer, rest, reporter) : rest
  const { bytes, sha256 } = transfer.checkpoint!
  return destination.checksum ? { bytes, sha256: sha256! } : { bytes }
})
