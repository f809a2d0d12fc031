import * as ByteSize from "effect/ByteSize"
import * as Schema from "effect/Schema"
import { counted } from "../../internal/text.ts"

const count = Schema.Int.check(Schema.isGreaterThanOrEqualTo(0))

/** Recognises the checkpoints of our file transfers. */
const isOfFile = Schema.is(
  Schema.Struct({ bytes: count, total: Schema.optionalKey(count), stage: Schema.String, generation: count })
)
const isOfFolder = Schema.is(Schema.Struct({ bytes: count, files: count, skipped: count, after: Schema.String }))

const isUnreported = Schema.is(Schema.Struct({ onTransferError: Schema.String }))

const size = (bytes: number): string => ByteSize.format(ByteSize.bytes(bytes))

/** How far a transfer has come. It has a `share` if the whole size is known. */
export interface Progress {
  readonly words: string
  /** A shorter form of `words`, for use inside another sentence. */
  readonly inShort: string
  readonly share?: number
}

/** The progress in a checkpoint, if the checkpoint is a transfer's. */
export const transferOf = (checkpoint: unknown): Progress | undefined => {
  if (isOfFolder(checkpoint)) {
    const files = counted(checkpoint.files, "file")
    return { words: `${files} with ${size(checkpoint.bytes)} copied`, inShort: `${files} copied` }
  }
  if (!isOfFile(checkpoint)) return undefined
  const { bytes, total } = checkpoint
  if (isUnreported(checkpoint))
    return { words: `delivered, but onTransfer fails: ${checkpoint.onTransferError}`, inShort: "onTransfer fails" }
  if (!total) return { words: `${size(bytes)} copied`, inShort: `${size(bytes)} copied` }
  const percent = `${Math.floor((100 * bytes) / total)}%`
  return {
    words: `${size(bytes)} of ${size(total)} copied (${percent})`,
    inShort: `${percent} copied`,
    share: bytes / total
  }
}
