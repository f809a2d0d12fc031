// PGP, gzip and CSV as stages of a Stream. Each holds only a few chunks, and passes on the errors of its input as they are.
import { Duplex } from "node:stream"
import { parse } from "csv-parse"
import { Data, Effect, Schema, Stream } from "effect"
import * as Pgp from "openpgp"

/** The bytes are not what a stage expects, so no retry would help. */
export class BadFile extends Data.TaggedError("BadFile")<{ readonly message: string }> {
  readonly category = "VALIDATION"
}

type Bytes = ReadableStream<Uint8Array<ArrayBuffer>>

/** Makes a stage out of a function on web streams. */
const stage =
  <A>(convert: (input: Bytes) => ReadableStream<A> | Promise<ReadableStream<A>>) =>
  <E, R>(input: Stream.Stream<Uint8Array, E, R>): Stream.Stream<A, E | BadFile, R> =>
    Stream.unwrap(
      Effect.gen(function* () {
        // A library may wrap the error of its input, which would hide that a lost connection is worth a retry.
        let failure: E | undefined
        const onError = (error: unknown) => failure ?? new BadFile({ message: String(error) })
        const ended = yield* Effect.acquireRelease(Effect.succeed(Promise.withResolvers<void>()), ({ resolve }) =>
          Effect.sync(resolve)
        )
        const bytes = yield* input.pipe(
          Stream.tapError((error) => Effect.sync(() => (failure = error))),
          Stream.interruptWhen(Effect.promise(() => ended.promise)),
          Stream.toReadableStreamEffect()
        )
        const output = yield* Effect.tryPromise({ try: async () => convert(bytes as Bytes), catch: onError })
        return Stream.fromReadableStream({ evaluate: () => output, onError })
      })
    )

export const gzip = stage((input) => input.pipeThrough(new CompressionStream("gzip")))

export const encrypt = (encryptionKeys: Pgp.PublicKey) =>
  stage<Uint8Array>(async (binary) =>
    Pgp.encrypt({ message: await Pgp.createMessage({ binary }), encryptionKeys, format: "binary" })
  )

/** Gives bytes before it has seen that the file is genuine, and fails at its end if it is not. */
export const decrypt = (decryptionKeys: Pgp.PrivateKey) =>
  stage<Uint8Array>(async (binaryMessage) => {
    const config = { allowUnauthenticatedStream: true }
    const message = await Pgp.readMessage({ binaryMessage, config })
    return (await Pgp.decrypt({ message, decryptionKeys, format: "binary", config })).data
  })

const csvOptions = { columns: true, trim: true, skip_empty_lines: true, record_delimiter: ["\r\n", "\n", "\r"] }

const records = stage((input) =>
  input
    .pipeThrough(new TextDecoderStream("utf-8", { fatal: true }))
    .pipeThrough(Duplex.toWeb(parse(csvOptions)) as ReadableWritablePair<unknown, string>)
)

/** Reads a file in UTF-8, with commas, whose first line names its columns. */
export const parseCsv =
  <A>(row: Schema.Codec<A, unknown>) =>
  <E, R>(input: Stream.Stream<Uint8Array, E, R>) =>
    Stream.mapEffect(records(input), (record) => Schema.decodeUnknownEffect(row)(record))
