// The caller's side of `stream` and `writeStream`. Each is one call in this process, whose payload holds a function.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Queue from "effect/Queue"
import * as Stream from "effect/Stream"
import { defined } from "../../internal/options.ts"
import { none } from "../../policy/RetryPolicy.ts"
import type { Executor } from "../../runtime/model/activity.ts"
import type { ActivityError } from "../../runtime/model/ActivityError.ts"
import { CurrentRun } from "../../runtime/model/CurrentRun.ts"
import { callOptionsOf } from "../../runtime/model/definition.ts"
import { SftpError } from "../../runtime/model/ServiceErrors.ts"
import { attemptIn } from "../../runtime/supervisor/LiveAttempt.ts"
import { expectedBy, toDestination, type Transferred } from "../transfer/calls.ts"
import type { ChecksumOption, ReplyOption } from "../transfer/results.ts"
import type { Supply } from "../transfer/sources.ts"
import { checkNames } from "./checkCall.ts"
import { afterFile } from "./cleanUps.ts"
import type { Definitions } from "./definitions.ts"
import type { StreamOptions, WriteStreamOptions } from "./options.ts"

const outsideWorkflows = (operation: string, path: string): Effect.Effect<void, SftpError> =>
  Effect.contextWith((context) =>
    Context.getOrUndefined(context, CurrentRun) === undefined
      ? Effect.void
      : new SftpError({
          category: "VALIDATION",
          code: "STREAM_IN_WORKFLOW",
          path,
          message: `A workflow cannot store a stream. Call ${operation} inside an activity's handler.`
        })
  )

/**
 * Sends a heartbeat for the enclosing handler. The call itself ends before its reader has taken the last bytes, so the
 * reading has to count as progress.
 */
const beatOuter = Effect.withFiber(({ context }) => attemptIn(context)?.heartbeat() ?? Effect.void)

/** A file's bytes. */
export const stream = (
  activities: Definitions,
  options: StreamOptions
): Stream.Stream<Uint8Array, SftpError | ActivityError, Executor> =>
  Stream.callback<Uint8Array, SftpError | ActivityError, Executor>(
    (queue) => {
      const { offset = 0, path, window } = options
      const sink = (bytes: Uint8Array): Effect.Effect<boolean> => Queue.offer(queue, bytes)
      const message = `${JSON.stringify(path)} may have changed while it was read, so the stream cannot go on.`
      return outsideWorkflows("stream", path).pipe(
        Effect.andThen(checkNames("stream", options)),
        Effect.andThen(
          activities.stream.execute(
            defined({ path, offset, window, sink, expected: expectedBy(options) }),
            callOptionsOf(options)
          )
        ),
        Effect.flatMap((isSame) =>
          isSame ? Effect.void : new SftpError({ category: "SERVER_ERROR", code: "SOURCE_CHANGED", path, message })
        ),
        Queue.into(queue)
      )
    },
    { bufferSize: 1 }
  ).pipe(Stream.tap(() => beatOuter))

/** Writes a stream to a file. If the stream's own error ends the call, the caller gets that as it is. */
export const writeStream = Effect.fnUntraced(function* <E, R>(
  activities: Definitions,
  options: WriteStreamOptions<E, R> & ChecksumOption & ReplyOption
): Effect.fn.Return<Transferred, E | SftpError | ActivityError, R | Executor> {
  const { content: given, path } = options
  yield* outsideWorkflows("writeStream", path)
  yield* checkNames("writeStream", options)
  const isOnce = Stream.isStream(given)
  const invalid = (message: string): SftpError =>
    new SftpError({ category: "VALIDATION", code: "INVALID_OPTION", path, message })
  if (!isOnce && typeof given !== "function")
    return yield* invalid("content must be an Effect Stream, or a function that gives one.")
  if (isOnce && options.retry !== undefined)
    return yield* invalid("A Stream may not give its bytes a second time. To retry, pass content: () => stream.")
  if (isOnce && options.resume)
    return yield* invalid("A Stream cannot start at an offset. To resume, pass content: (offset) => stream.")
  let failure: { readonly error: E } | undefined
  const from = (offset: number): Stream.Stream<Uint8Array, E | SftpError, R> => {
    failure = undefined
    const bytes = isOnce ? given : given(offset)
    return bytes.pipe(
      Stream.tapError((error) => Effect.sync(() => (failure = { error }))),
      Stream.mapArrayEffect((chunks) =>
        chunks.every(Predicate.isUint8Array)
          ? Effect.succeed(chunks)
          : invalid("content must give Uint8Arrays. For text, add Stream.encodeText.")
      )
    )
  }
  // The attempt has the caller's services.
  const content = { from, canResume: options.resume === true } as Supply<E>
  const destination = toDestination(path, options)
  return yield* Effect.mapError(
    activities.writeStream.execute(
      { destination, content },
      callOptionsOf(isOnce ? { ...options, retry: none } : options),
      afterFile(activities, destination, options)
    ),
    (error) =>
      failure !== undefined && error._tag === "ActivityError" && error.reason._tag === "Failed" ? failure.error : error
  )
})
