// Which files of a folder earlier attempts have finished. A receiver may have taken the copies, so only the checkpoint
// can tell. The checkpoint holds positions in the sorted names, and not every name.
import * as Schema from "effect/Schema"
import { counted, quoted } from "../../internal/text.ts"
import { Checkpoint } from "./checkpoint.ts"
import type { Contents } from "./folderFiles.ts"
import { Transferred } from "./results.ts"
import { FileError, parentOf } from "./Volume.ts"

/** What a folder's transfer gives. */
export const FolderTransferred = Schema.Struct({
  /** How many files it has copied. */
  files: Schema.Int,
  bytes: Schema.Finite,
  /** How many files were skipped because the destination had them already. */
  skipped: Schema.Int,
  /** Always 0, except in a result stored by format 2. A file that cannot be found now fails the call. */
  missing: Schema.Int,
  reply: Transferred.fields.reply
})
export type FolderTransferred = typeof FolderTransferred.Type

/**
 * Files are copied in the order of their names. The files up to `after` are done and counted, except the files in
 * `refused`. The files in `open` have begun.
 */
export const FolderCheckpoint = Schema.Struct({
  ...FolderTransferred.fields,
  after: Schema.String,
  lastReplyAt: Checkpoint.fields.lastReplyAt,
  refused: Schema.optionalKey(Schema.Array(Schema.String)),
  /** Each folder or link that a listing has left out, with an `after` of its own for the files at or below it. */
  gaps: Schema.optionalKey(Schema.Array(Schema.Tuple([Schema.String, Schema.String]))),
  open: Schema.Array(Schema.Tuple([Schema.String, Checkpoint]))
})
export type FolderCheckpoint = typeof FolderCheckpoint.Type

/** A name itself or the nearest folder above it, whichever is first among some names. */
const nearestIn = (names: Pick<ReadonlySet<string>, "has" | "size">, name: string): string | undefined => {
  if (names.size === 0) return undefined
  for (let each: string | undefined = name; each; each = parentOf(each)) if (names.has(each)) return each
  return undefined
}

/** The files that are done, during one attempt. */
export class FolderProgress {
  #after: string
  readonly #refused: Set<string>
  readonly #gaps: Map<string, string>
  readonly #leftOut: ReadonlySet<string>

  /** `leftOut` names the folders and links that this attempt's listing has left out. */
  constructor({ after, gaps, refused }: FolderCheckpoint, leftOut: ReadonlyArray<string>) {
    this.#after = after
    this.#refused = new Set(refused)
    this.#gaps = new Map(gaps)
    this.#leftOut = new Set(leftOut)
    for (const name of leftOut) this.#gaps.set(name, this.#afterFor(name))
  }

  #afterFor(name: string): string {
    const gap = nearestIn(this.#gaps, name)
    return gap === undefined ? this.#after : this.#gaps.get(gap)!
  }

  /** Whether this attempt is to copy a file. The files of a folder whose listing broke off wait for a whole listing. */
  isDue(name: string): boolean {
    return (name > this.#afterFor(name) || this.#refused.has(name)) && nearestIn(this.#leftOut, name) === undefined
  }

  /** Records how a file has ended. Files must be recorded in the order of their names. */
  record(name: string, isRefused: boolean): void {
    if (isRefused) this.#refused.add(name)
    else this.#refused.delete(name)
    const gap = nearestIn(this.#gaps, name)
    if (gap !== undefined && name > this.#gaps.get(gap)!) this.#gaps.set(gap, name)
    if (name > this.#after) this.#after = name
  }

  /**
   * Finds files that failed earlier and were then renamed, so that they now sort among the finished files. A name with
   * no copy becomes due if the count of finished files proves that it was never copied. If the count cannot prove that,
   * the result is an error that lists those names.
   */
  findRenamed(
    folder: string,
    source: Contents,
    copies: Contents["files"] | undefined,
    doneCount: number
  ): Array<FileError> {
    const { files, folders } = source
    const gone = [...this.#refused, ...this.#gaps.keys()].filter((name) => !files.has(name) && !folders.has(name))
    if (gone.length === 0 || this.#leftOut.size > 0) return []
    const passed = [...files.keys()].filter((name) => !this.isDue(name))
    const [uncopied, surplus] = [passed.filter((name) => !copies?.has(name)), passed.length - doneCount]
    if (surplus === 0 || uncopied.length === 0) return []
    if (surplus === uncopied.length) {
      for (const name of uncopied) this.#refused.add(name)
      return []
    }
    const message = `${quoted(gone, 3)} may have been renamed, and ${counted(uncopied.length, "file has", "files have")} no copy: ${quoted(uncopied, 20)}. A receiver may have taken some of those, so copy the missing ones with a new call.`
    return [new FileError({ category: "CLIENT_ERROR", code: "NO_SUCH_FILE", path: folder, message })]
  }

  /** The fields of the checkpoint that hold this progress. */
  get stored(): Pick<FolderCheckpoint, "after" | "refused" | "gaps"> {
    return { after: this.#after, refused: [...this.#refused], ...(this.#gaps.size > 0 && { gaps: [...this.#gaps] }) }
  }
}
