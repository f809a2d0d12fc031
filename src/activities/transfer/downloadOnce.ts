import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { defined } from "../../internal/options.ts"
import type { Attempt } from "../../runtime/model/attempt.ts"
import { onceAcrossRetries } from "../../runtime/supervisor/innerRecords.ts"
import type { Transferred } from "./calls.ts"
import { localVolume } from "./localVolume.ts"
import { versionOf } from "./Volume.ts"

/**
 * Runs a download, unless an earlier attempt of the enclosing activity has left the file on this disk unchanged. The
 * check is needed because the retry may run on another worker, or the handler may have changed or removed the file.
 */
export const downloadOnce = <Checkpoint, E, R>(
  attempt: Attempt<Checkpoint>,
  to: string,
  work: () => Effect.Effect<Transferred, E, R>
): Effect.Effect<Transferred, E, R> => {
  const found = Effect.flatMap(localVolume, (disk) => Effect.orElseSucceed(disk.stat(to), () => undefined))
  return onceAcrossRetries(attempt, work, {
    subject: to,
    resumes: false,
    keep: ({ sha256 }) =>
      Effect.map(found, (file) => file && (sha256 ? `${versionOf(file)} ${sha256}` : versionOf(file))),
    recall(kept: string) {
      const [version, sha256] = kept.split(" ")
      return Effect.map(found, (file) =>
        file && versionOf(file) === version ? Option.some(defined({ bytes: file.size, sha256 })) : Option.none()
      )
    }
  })
}
