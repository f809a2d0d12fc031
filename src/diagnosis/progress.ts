import * as ByteSize from "effect/ByteSize"
import * as Schema from "effect/Schema"
import { counted } from "../internal/text.ts"

const count = Schema.Int.check(Schema.isGreaterThanOrEqualTo(0))

/** What tells the checkpoints of our transfers from any other. */
const isOfFile = Schema.is(
  Schema.Struct({ bytes: count, total: Schema.optionalKey(count), stage: Schema.String, generation: count })
)
const isOfFolder = Schema.is(Schema.Struct({ bytes: count, files: count, skipped: count, after: Schema.String }))

const size = (bytes: number): string => ByteSize.format(ByteSize.bytes(bytes))

/** How far a transfer has come, if a checkpoint is one of a transfer. It has a `share` if the whole size is known. */
export const transferOf = (checkpoint: unknown): { words: string; share?: number } | undefined => {
  if (isOfFolder(checkpoint))
    return { words: `${counted(checkpoint.files, "file")} with ${size(checkpoint.bytes)} copied` }
  if (!isOfFile(checkpoint)) return undefined
  const { bytes, total } = checkpoint
  return total
    ? { words: `${size(bytes)} of ${size(total)} copied (${Math.floor((100 * bytes) / total)}%)`, share: bytes / total }
    : { words: `${size(bytes)} copied` }
}
