import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import { shortHash } from "../../internal/ids.ts"
import type { Attempt } from "../../runtime/model/attempt.ts"
import { ownerKeysOf } from "../../runtime/supervisor/ownerKeys.ts"
import type { Reporter } from "./audit.ts"
import { type Checkpoint, type Destination, partialPath } from "./checkpoint.ts"
import type { Source } from "./sources.ts"
import type { FileError, Volume } from "./Volume.ts"

/** How far a transfer has come. */
export interface Progress {
  /** The destination's path. */
  readonly to: string
  readonly bytes: number
  /** The source's size, if the source states it. */
  readonly total: number | undefined
}

/** Called with a transfer's progress. It is called often, and the transfer waits for it. */
export type OnProgress = (progress: Progress) => Effect.Effect<void> | void

/** Where a transfer keeps its checkpoint: in its own attempt, or in the attempt that copies its folder. */
export interface CheckpointHolder extends Pick<Attempt<Checkpoint>, "checkpoint" | "heartbeat"> {
  /** The keys that distinguish one file of a folder from the other files. */
  readonly ownerKeys?: ReadonlyArray<string>
}

/** One attempt at a transfer. */
export interface Delivery<E> {
  readonly source: Source<E>
  /**
   * Set for a source on the worker's disk or in its memory. Any other source may be removed by its server once it is
   * read.
   */
  readonly isSourceLocal?: boolean | undefined
  /** A volume, or how to connect to one. */
  readonly target: Volume | Effect.Effect<Volume, FileError, Scope.Scope>
  readonly destination: Destination
  readonly attempt: CheckpointHolder
  /** The time to give the file, where the volume lets us. */
  readonly modifiedAt?: number | undefined
  /** The version that an object stands for, since a bucket cannot keep its time. */
  readonly copyOf?: string | undefined
  /** Sees the complete copy before it is renamed. The copy is then made even if its name is taken. */
  readonly inspect?: ((path: string) => Effect.Effect<void, E>) | undefined
  /** Runs just before the first try at the rename. */
  readonly beforeRename?: ((target: Volume) => Effect.Effect<void, FileError>) | undefined
  readonly onProgress: OnProgress | undefined
  /** Set if the handler has an `onTransfer`. */
  readonly reporter?: Reporter | undefined
}

/** The state of a transfer during one attempt, which may take several connections. */
export class Transfer {
  readonly destination: Destination
  /** Tells this transfer's temporary names from any other's. */
  readonly tag: string
  /** The tags under which earlier attempts of the enclosing activity may have left a partial file. */
  readonly earlierTags: ReadonlyArray<string>
  /** Shows that the attempt is alive. */
  readonly beat: Effect.Effect<void>
  /** The newest checkpoint, from this attempt or an earlier one. */
  checkpoint: Checkpoint | undefined
  /** Whether the checkpoint of a complete copy must have its `sha256`. */
  readonly wantsSha256: boolean
  readonly #isReported: boolean
  readonly #attempt: CheckpointHolder
  readonly #onProgress: OnProgress | undefined

  constructor({ attempt, destination, onProgress, reporter }: Delivery<unknown>) {
    this.#isReported = reporter !== undefined
    this.wantsSha256 = this.#isReported || destination.checksum === true
    this.destination = destination
    this.checkpoint = Option.getOrUndefined(attempt.checkpoint)
    const [key, ...earlier] = attempt.ownerKeys ?? ownerKeysOf(attempt as Attempt<Checkpoint>)
    this.tag = this.checkpoint?.tag ?? shortHash(key!)
    this.earlierTags = earlier.map(shortHash)
    this.beat = attempt.heartbeat()
    this.#attempt = attempt
    this.#onProgress = onProgress
  }

  /** The path of the partial file that the newest checkpoint names. */
  get pathOfCopy(): string {
    return partialPath(this.destination, this.tag, this.checkpoint!.generation)
  }

  /** Returns once the checkpoint is stored. */
  save(checkpoint: Checkpoint): Effect.Effect<void> {
    const { deliveredAt, stage } = checkpoint
    const isDated = this.#isReported && (stage === "renaming" || (stage === "marking" && deliveredAt === undefined))
    return Effect.flatMap(Clock.currentTimeMillis, (now) => {
      this.checkpoint = isDated ? { ...checkpoint, deliveredAt: now } : checkpoint
      return this.#attempt.heartbeat(this.checkpoint, { flush: true })
    })
  }

  /** Sets a checkpoint without waiting for it to be stored. Losing this checkpoint would only repeat some copying. */
  note(checkpoint: Checkpoint): Effect.Effect<void> {
    return Effect.suspend(() => this.#attempt.heartbeat((this.checkpoint = checkpoint)))
  }

  /** Notes that the file which `started` names is written up to `bytes` without a gap. */
  confirm(started: Checkpoint, bytes: number, checksum?: number): Effect.Effect<void> {
    return Effect.suspend(() => {
      const beat = this.note({ ...started, stage: "copying", bytes, ...(checksum !== undefined && { checksum }) })
      const reported = this.#onProgress?.({ to: this.destination.to, bytes, total: started.total })
      return Effect.isEffect(reported) ? Effect.andThen(beat, reported) : beat
    })
  }

  /** Notes that the copy is known to have its temporary name still. If that note is lost, the copy is only kept longer. */
  notRenamed(): Effect.Effect<void> {
    return Effect.suspend(() => this.note({ ...this.checkpoint!, renamed: "no" }))
  }

  /** Stores a progress of zero bytes, so that the next try starts a new file. */
  discardProgress(): Effect.Effect<void> {
    return Effect.suspend(() => this.save({ ...this.checkpoint!, stage: "copying", bytes: 0 }))
  }
}
