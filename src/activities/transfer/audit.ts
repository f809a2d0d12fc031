// Tells a handler's `onTransfer` of each delivered file.
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import { shortHash } from "../../internal/ids.ts"
import { messageOf, oneLine } from "../../internal/text.ts"
import type { Attempt } from "../../runtime/model/attempt.ts"
import { type LiveAttempt, outerAttempts } from "../../runtime/supervisor/LiveAttempt.ts"
import { keepingAlive } from "../../runtime/supervisor/waits.ts"
import type { Checkpoint } from "./checkpoint.ts"

/** One delivered or renamed file. An absent value is `null`, so that the record can go into a table as it is. */
export type TransferRecord = {
  /** The key is the same each time that this delivery is reported, and different for any other delivery. */
  readonly key: string
  readonly client: string
  readonly tenant: string | null
  /** The id of the workflow or job that made the call. */
  readonly run: string | null
  /** A write, a stream and a copy from another client are uploads. A rename may be what hands a draft to its receiver. */
  readonly direction: "upload" | "download" | "rename"
  /** The file's path on the server. */
  readonly path: string
  /** The path that a renamed file had, by which the record of its upload is found. */
  readonly source: string | null
  /** The file's size, or `null` for a rename. */
  readonly bytes: number | null
  /** The checksum in hex. It is `null` for a rename, and for a copy made by a worker that had no `onTransfer` and did not finish the call. */
  readonly sha256: string | null
  /** When the file got its name, in milliseconds since the epoch by the worker's clock. */
  readonly at: number
}

/**
 * Runs at least once for each delivered or renamed file, before its call ends. If the function fails or takes over 20 seconds,
 * the error and the record are logged and it runs again, until it succeeds. The file is not sent again. A workflow whose call is
 * cancelled or times out meanwhile also waits for the record. A download inside a handler is reported just before its rename.
 */
export type OnTransfer = (record: TransferRecord) => Effect.Effect<unknown, unknown>

/** What a record takes from a checkpoint. */
type Delivered = Pick<Checkpoint, "deliveredAt" | "sha256" | "tag"> & Pick<TransferRecord, "bytes">

/** Reports one file. */
export interface Reporter {
  /** Returns once `onTransfer` has succeeded. `onFailure` gets the message of each failure. */
  readonly report: (file: Delivered, onFailure?: (message: string) => Effect.Effect<void>) => Effect.Effect<void>
  /** Set if no checkpoint would outlive the worker. The complete copy is then reported just before its rename. */
  readonly isEarly: boolean
}

/** Gives the `Reporter` of a file, by its path on the server. */
export type Audit = (direction: TransferRecord["direction"], path: string, source?: string) => Reporter

/** The pauses between tries of `onTransfer` double from 100 ms to 30 seconds, and never run out. */
const untilRecorded = Schedule.min([Schedule.exponential("100 millis"), Schedule.spaced("30 seconds")])

/** The `Audit` of one attempt. */
export const auditOf =
  (onTransfer: OnTransfer, whose: Pick<TransferRecord, "client" | "tenant">, attempt: Attempt): Audit =>
  (direction, path, source) => ({
    // The retry of a handler keeps nothing of an unfinished download, since it may run on another worker's disk.
    isEarly: direction === "download" && (attempt as LiveAttempt).outer !== undefined,
    report: Effect.fnUntraced(
      function* ({ bytes, deliveredAt, sha256 = null, tag }, onFailure) {
        // A call that is made again after a failure may have the tag of the first, and deliver a second file.
        const key = shortHash(`${tag} ${deliveredAt} ${sha256}`)
        const at = deliveredAt ?? (yield* Clock.currentTimeMillis)
        const record = {
          key,
          ...whose,
          run: attempt.run?.id ?? null,
          direction,
          path,
          source: source ?? null,
          bytes,
          sha256,
          at
        }
        const oneTry = Effect.timeout(
          Effect.suspend(() => onTransfer(record)),
          "20 seconds"
        )
        const { run, unreported } = outerAttempts(attempt as LiveAttempt).at(-1) ?? (attempt as LiveAttempt)
        const waiting = { run: run?.id ?? "" }
        yield* Effect.addFinalizer(() => Effect.sync(() => unreported?.delete(waiting)))
        const noteFailure = Effect.fnUntraced(function* (cause: Cause.Cause<unknown>) {
          unreported?.add(waiting)
          const problem = oneLine(messageOf(Cause.squash(cause)), 500)
          const message = `onTransfer has failed for ${JSON.stringify(path)}, and its call waits until it succeeds: ${problem}`
          yield* Effect.annotateLogs(Effect.logError(message), { transfer: record })
          if (onFailure) yield* onFailure(problem)
        })
        // Failing the call would invite its caller to send the file again, and the policy may have no retries left.
        yield* oneTry.pipe(Effect.sandbox, Effect.tapError(noteFailure), Effect.retry(untilRecorded), Effect.orDie)
      },
      (reporting) => keepingAlive(attempt as LiveAttempt, Effect.scoped(reporting))
    )
  })

/** Lets `onTransfer` run with its handler's services. With the caller's, it could join a transaction that is rolled back. */
export const withOwnServices = (onTransfer: OnTransfer | undefined): Effect.Effect<OnTransfer | undefined> =>
  Effect.map(
    Effect.context<never>(),
    (services) => onTransfer && ((record) => Effect.setContext(onTransfer(record), services))
  )
